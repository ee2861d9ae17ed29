"""Which of a file's categories are B-lines."""

import re
from collections.abc import Collection

from lusdata.errors import LusError
from lusdata.spreadsheets import column_name

_B_LINE = r"b_?lines?"
_PLAIN = re.compile(rf"((single|separate|discrete|confluent|coalescent|merged)_)?{_B_LINE}(_?\d+)?")
_NEGATED = re.compile(rf"(no|non|not|without)_?{_B_LINE}")
_MENTIONED = re.compile(rf"(^|_){_B_LINE}")


def b_line_categories(used: Collection[str], chosen: Collection[str]) -> set[str]:
    """Those of `used` that the user chose, or else that are called B-lines. A lone number needs no name."""
    names = {category: column_name(category) for category in used}
    listed = ", ".join(f"`{category}`" for category in sorted(used)[:20])
    if chosen:
        wanted = {column_name(category) for category in chosen}
        found = {category for category, name in names.items() if name in wanted}
    else:
        found = {category for category, name in names.items() if _PLAIN.fullmatch(name)}
        found |= {category for category in used if len(used) == 1 and category.isdecimal()}
        doubtful = [name for name in names.values() if _MENTIONED.search(name) and not _NEGATED.fullmatch(name)]
        if any(not _PLAIN.fullmatch(name) for name in doubtful):
            found = set()
    if used and not found:
        raise LusError(
            f"Nothing was imported: it is not clear which shapes are B-lines. The categories are {listed}. "
            "Name each that is a B-line with `--category`."
        )
    return found


def says_reviewed(tag: str) -> bool:
    """Whether a tag or flag on a whole picture marks it as finished."""
    return column_name(tag) == "reviewed" or bool(_NEGATED.fullmatch(column_name(tag)))
