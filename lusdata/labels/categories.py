"""Which of a file's categories are B-lines."""

import re
from collections.abc import Collection

from lusdata.errors import LusError
from lusdata.spreadsheets import column_name

_B_LINE = r"b_?lines?"
_PLAIN = re.compile(rf"((single|separate|discrete|confluent|coalescent|merged)_)?{_B_LINE}(_?\d+)?")
_NEGATED = re.compile(rf"(no|non|not|without)_?{_B_LINE}")
_MENTIONED = re.compile(rf"(^|_){_B_LINE}")


def b_line_categories(used: set[str], declared: set[str], chosen: Collection[str]) -> set[str]:
    """The categories that the user chose, or else those that are called B-lines. A lone number needs no name."""
    names = {category: column_name(category) for category in used | declared}
    if chosen:
        wanted = set(map(column_name, chosen))
        found = {category for category, name in names.items() if name in wanted}
        clear = not used or wanted <= set(names.values())
    else:
        found = {key for key, name in names.items() if _PLAIN.fullmatch(name) or (len(names) == 1 and key.isdecimal())}
        others = (names[category] for category in used - found)
        doubtful = any(_MENTIONED.search(name) and not _NEGATED.fullmatch(name) for name in others)
        clear = not used or (bool(found) and not doubtful)
    if not clear:
        listed = ", ".join(f"`{category}`" for category in sorted(names)[:40])
        raise LusError(
            f"Nothing was imported: it is not clear which shapes are B-lines. The categories are {listed}. "
            "Name each that is a B-line with `--category`."
        )
    return found


def says_reviewed(tag: str) -> bool:
    """Whether a tag or flag on a whole picture marks it as finished."""
    return column_name(tag) == "reviewed" or bool(_NEGATED.fullmatch(column_name(tag)))
