"""A count of B-lines as a clinician types it into a cell."""

import re
import unicodedata
from functools import lru_cache
from typing import NamedTuple

from lusdata.b_line_count import HIGHEST_COUNT

HOW_TO_WRITE = "Write a count as 3, 2-3, >10, confluent, white lung, 60% or n/a. Leave what was not counted empty."
MAX_COUNT = 30
"""The usual scale ends at 10, though some raters count on. A larger number is a slip, or a code for missing."""

_NOTHING = re.compile(r"[-?/. ]*|#n/a|nan|null|n\.?d|missing|not (done|scanned|recorded|counted|rated)")
_NOT_ASSESSABLE = re.compile(
    r"n ?[./]? ?[aev]|(not |non-? ?|un)(assess[ai]ble|assessed|evaluable|visible|readable|interpretable|available)"
    r"|not applicable|no (pleura|window|view)|poor (window|view)"
)
_NONE = re.compile(r"none|nil|a[- ]?lines?( only)?|no b[- ]?lines?")
_CONFLUENT = re.compile(r"\b(confluent|confl|coalescent|coalescing|white[- ]?(lung|out)?)\b")
_UNIT = re.compile(r"\b(b[- ]?)?lines?\b|[()]|^[~+]|(?<=\D),|,(?=\D)")
_NUMBER = r"(\d+(?:[.,]\d*)?(?:e[-+]?\d\d?)?)"
_ONE_OR_RANGE = re.compile(rf"(?:{_NUMBER} ?%? ?(?:-|to|or) ?)?{_NUMBER} ?(%?)", re.ASCII)
_AT_LEAST = re.compile(r"(?:>=?|≥|more than|over) ?(\d\d)|(\d\d) ?(?:\+|or more)", re.ASCII)
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_AS_A_DATE = re.compile(r"\d{4}-(\d\d)-(\d\d)|(\d\d?)[-/.](\d\d?)[-/.]\d{4}", re.ASCII)


class UnreadableCountError(ValueError):
    """A cell that is not a count. It may stand for many B-lines, so it is never skipped."""


class TypedCount(NamedTuple):
    b_line_count: int | None
    """None if the rater could not assess the zone."""
    b_line_percent: float | None = None
    confluent: bool = False


@lru_cache(maxsize=4096)
def read_count(cell: str, *, as_percent: bool = False) -> TypedCount | None:
    """None for a cell that says nothing. `as_percent` is for a column whose heading has the percent sign.

    A range is its higher end, since the count is taken at the moment when most lines show.

    >>> [read_count(cell).b_line_count for cell in ("3", "2-3", ">10", "white lung", "confluent 60%", "n/a")]
    [3, 3, 10, 10, 6, None]
    """
    text = " ".join(re.sub("[\u2010-\u2015\u2212]", "-", unicodedata.normalize("NFKC", cell)).lower().split())
    if _NOTHING.fullmatch(text := text.removeprefix("'").removesuffix(".")):
        return None
    if _NOT_ASSESSABLE.fullmatch(text):
        return TypedCount(None)
    if _NONE.fullmatch(text):
        return TypedCount(0)
    confluent = bool(_CONFLUENT.search(text))
    text = _UNIT.sub("", _CONFLUENT.sub("", text)).strip()
    if confluent and not text:
        return TypedCount(HIGHEST_COUNT, None, True)
    if not as_percent and (least := _AT_LEAST.fullmatch(text)) and int(least[1] or least[2]) >= HIGHEST_COUNT:
        return TypedCount(HIGHEST_COUNT, None, confluent)
    if match := _ONE_OR_RANGE.fullmatch(_range_from_date(text) or text):
        ends = [float(end.replace(",", ".")) for end in match.groups()[:2] if end]
        # Without its sign, 0.6 may be a share that has lost its format.
        if (match[3] or (as_percent and not 0 < ends[-1] < 1)) and ends[0] <= ends[-1] <= 100:
            tenths = int(ends[-1] / 100 * HIGHEST_COUNT + 0.5 + 1e-9)
            return TypedCount(max(tenths, int(ends[-1] > 0)), ends[-1], confluent)
        if not match[3] and all(map(float.is_integer, ends)) and ends[0] <= ends[-1] <= MAX_COUNT:
            return TypedCount(int(ends[-1]), None, confluent)
    raise UnreadableCountError(f"{cell!r} is not a count")


def _range_from_date(text: str) -> str | None:
    """A spreadsheet turns `2-3` into 2 March or 3 February. Only neighbouring numbers are taken for such a range."""
    if named := re.fullmatch(r"(\d\d?)[-. ]+([a-z]{3})|([a-z]{3})[-. ]+(\d\d?)", text, re.ASCII):
        month = named[2] or named[3]
        ends = [int(named[1] or named[4]), _MONTHS.index(month) + 1] if month in _MONTHS else []
    else:
        match = _AS_A_DATE.fullmatch(text)
        ends = [int(end) for end in match.groups() if end] if match else []
    return f"{min(ends)}-{max(ends)}" if ends and 0 < max(ends) - min(ends) <= 3 else None
