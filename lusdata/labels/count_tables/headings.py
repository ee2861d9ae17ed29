"""Finding the header of a table of counts, and what each of its columns holds."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from itertools import zip_longest

from lusdata.identity.visit_names import VisitName, phase_of
from lusdata.identity.zones import parse_zone
from lusdata.spreadsheets import HEADER_WITHIN_ROWS, column_name


class Role(Enum):
    """What a column holds, if not counts."""

    PATIENT = auto()
    DATE = auto()
    VISIT = auto()
    ZONE = auto()
    RATER = auto()
    TOTAL = auto()


_NUMBERED = r"( ?(id|no|nr|num|number|code|identifier))*"
_EVENT = r"(scan|study|exam|examination|visit|dialysis|hd|session|treatment|us|lus|ultrasound)"
_RATER = r"(rater|reader|observer|labell?er|annotator|operator|examiner|sonographer|clinician|assessor|reviewer)"
_ROLES = {
    Role.PATIENT: rf"((hospital|study) )?(patient|pat|pt|subject|participant|case|mrn|pid|id|pseudonym){_NUMBERED}"
    r"( mrn)?|(hospital|study|record|medical record|chart|nhs) (id|no|nr|number)",
    Role.DATE: rf"({_EVENT} ?)?(date|datum|datetime)( of {_EVENT})?( (and )?time)?( (d+|m+|y+))*",
    Role.VISIT: rf"({_EVENT} )?(visit|session|treatment|exam|scan|time ?point|timing|time|phase|when|week|month|day"
    rf"|pre (or )?post|before (or )?after){_NUMBERED}( name| type| pre (or )?post)?( (hd|dialysis))?",
    Role.ZONE: rf"((lung|chest|lus) )?(zone|site|region|area|location|position){_NUMBERED}( name)?",
    Role.RATER: rf"{_RATER}{_NUMBERED}( name| initials)?|(rated|counted|read|scanned|scored) by",
    Role.TOTAL: r"(.* )?(total|sum)( .*)?",
}
_COUNT_WORDS = re.compile(r"\b(b ?lines?|counts?|(number|no|n) of|n(?= b)|percent(age)?|0 10)\b")
_VAGUE_COUNT = re.compile(r"score|value|result|rating|lines|number|n")
_NAMED_RATER = re.compile(rf"\b({_RATER}|dr|doctor|expert)( [^\W\d]+| ?\d+)\b|\bconsensus\b")
_NAMED_VISIT = re.compile(r"\b(visit|session|week|month|day|v) ?\d+\b|\bbaseline\b")
_PHASE = re.compile(r"\b(pre|post|before|after)( ?(hd|dialysis))?\b")
_MOST_WORDS = 12
_POSTERIOR = re.compile(r"\b(l|r|lt|rt|left|right) post (sup|inf|upper|lower)")
"""Here `post` is the back of the chest, and not the visit after dialysis."""


@dataclass(frozen=True)
class CountColumn:
    """What a heading says of the counts under it. The row says the rest."""

    index: int
    zone: str = ""
    visit: tuple[str, ...] = ()
    rater: str = ""
    as_percent: bool = False
    other_words: int = field(default=0, compare=False)
    """`R1` holds the counts if there is an `R1 effusion` too."""


@dataclass(frozen=True)
class TableHeader:
    end: int
    """How many rows there are down to the header's last."""
    headings: list[str]
    roles: dict[Role, list[int]]
    counts: list[CountColumn]
    alike: list[str]
    """Headings that cannot be told apart."""


def find_header(rows: Sequence[list[str]]) -> TableHeader | None:
    """The header of one row, or of two as when `Pre` and `Post` each stand over their zones."""
    for number, cells in enumerate(rows[:HEADER_WITHIN_ROWS]):
        header, above = _header(number + 1, cells), rows[number - 1] if number else []
        below = rows[number + 1] if number + 1 < len(rows) else []
        if header and sum(map(bool, (phase_of(cell) or rater_in(cell) for cell in below))) > 3:
            header = _header(number + 2, below, cells) or header
        elif (header and header.alike) or _stands_over_both_rows(above, cells):
            joined = _header(number + 1, cells, above)
            header = joined if joined and not (header and joined.alike) else header
        if header:
            return header
    return None


def role_of(heading: str) -> Role | None:
    text = _plain(heading)
    return next((role for role, pattern in _ROLES.items() if re.fullmatch(pattern, text)), None)


def rater_in(text: str) -> str:
    """`rater 2` in `R1 (Rater 2)`. A bare name is never taken for a rater's, since it may be a patient's."""
    return match[0] if (match := _NAMED_RATER.search(_COUNT_WORDS.sub("", _plain(text)))) else ""


def visit_in(text: str) -> tuple[str, ...]:
    """What a heading or a sheet's title says of the visit."""
    if VisitName.parse(text).readings:
        return (text,)
    plain = _plain(text)
    named, phase = _NAMED_VISIT.search(plain), None if _POSTERIOR.search(plain) else phase_of(plain)
    return tuple(filter(None, (named and named[0], phase)))


def _stands_over_both_rows(upper: list[str], lower: list[str]) -> bool:
    """Whether a heading such as `Patient` has nothing under it, as in a header of two rows."""
    return any(role_of(above) and below in ("", above) for above, below in zip_longest(upper, lower, fillvalue=""))


def _header(end: int, lower: list[str], upper: Sequence[str] = ()) -> TableHeader | None:
    # In a CSV file, a merged heading stands over its first column only.
    headings, roles, others, over = [], defaultdict(list), [], ""
    for index, (above, below) in enumerate(zip_longest(upper, lower, fillvalue="")):
        over = above or over
        group = over if below and over != below and not role_of(over) else ""
        headings.append(f"{group} {below or above}".strip())
        if role := role_of(below or above):
            roles[role].append(index)
        elif headings[-1]:
            others.append(index)
    columns = [_count_column(index, headings[index], in_rows=Role.ZONE in roles) for index in others]
    counts, alike = _plainest([column for column in columns if column])
    names_rows = roles.keys() & {Role.PATIENT, Role.DATE, Role.VISIT, Role.ZONE}
    if not (names_rows and counts) or (Role.ZONE not in roles and len(counts) + len(alike) < 2 and len(names_rows) < 2):
        return None
    alike += [index for role in (Role.RATER, Role.ZONE) for index in roles.get(role, [])[1:]]
    return TableHeader(end, headings, dict(roles), counts, [headings[index] for index in alike])


def _count_column(index: int, heading: str, *, in_rows: bool) -> CountColumn | None:
    """`in_rows` is for a table that has its zones in a column."""
    visit, rater = visit_in(heading), rater_in(heading)
    rest = _COUNT_WORDS.sub("", _plain(VisitName.parse(heading).rest))
    rest = _NAMED_VISIT.sub("", _NAMED_RATER.sub("", rest))
    rest = " ".join((rest.replace("post", "posterior") if _POSTERIOR.search(rest) else _PHASE.sub("", rest)).split())
    as_percent = "%" in heading or "percent" in heading.casefold()
    parts = rest.split()[:_MOST_WORDS]
    column = CountColumn(index, "", visit, rater, as_percent, len(parts) + as_percent)
    if not in_rows:
        if not (zone := parse_zone(rest)):
            return None
        needless = sum(parse_zone(" ".join(parts[:n] + parts[n + 1 :])) == zone for n in range(len(parts)))
        return replace(column, zone=zone, other_words=needless + as_percent)
    says_count = _COUNT_WORDS.search(_plain(heading)) or _VAGUE_COUNT.fullmatch(rest)
    return column if says_count or (not rest and (visit or rater or as_percent)) else None


def _plainest(columns: list[CountColumn]) -> tuple[list[CountColumn], list[int]]:
    """For each zone, visit and rater, the column with the fewest other words. Then the columns that tie with one."""
    best: dict[object, CountColumn] = {}
    alike = []
    for column in sorted(columns, key=lambda column: column.other_words):
        first = best.setdefault((column.zone, column.visit, column.rater), column)
        if first is not column and first.other_words == column.other_words:
            alike.append(column.index)
    return sorted(best.values(), key=lambda column: column.index), alike


def _plain(heading: str) -> str:
    return column_name(heading).replace("_", " ")
