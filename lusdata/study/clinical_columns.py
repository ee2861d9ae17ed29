"""Which columns of a clinical table may go into the analysis table, and their values.

Only what can be shown to be harmless goes: measurements, and categories in a closed list of words. A heading may hold
a column back, but no heading lets ids, names or dates through.
"""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from functools import lru_cache
from statistics import median

from lusdata.identity.names import words
from lusdata.identity.visit_names import VisitName
from lusdata.manifests.schemas import OLDEST_AGE
from lusdata.spreadsheets import column_name

Value = float | str | None

_MISSING = re.compile(
    r"[-?/.\u2013\u2014 ]*|#.*[!?]|#?n[./]?[ad]\.?|nan|null|missing|unknown|not (done|recorded)", re.I
)
_UNIT = r"%|k?g|lbs?|m?l|[cm]?m|mmhg|bpm|min|h|hrs?|hours|days|months|y|yrs?|years|[a-zμ]{1,4}/[a-z]{1,3}"
_NUMBER = re.compile(rf"([-+]?(?:\d[\d.,' \u2019]*?|[.,]\d+)(?:e[-+]?\d\d?)?) ?({_UNIT})?")
_GROUPED = {
    ".": re.compile(r"[-+]?([1-9]\d{0,2}([,' \u2019]\d{3})+|\d*)(\.\d*)?(e[-+]?\d+)?"),
    ",": re.compile(r"[-+]?([1-9]\d{0,2}([.' \u2019]\d{3})+|\d*)(,\d*)?(e[-+]?\d+)?"),
}
"""A number under each decimal mark, with any thousands apart."""
_PRESSURE = re.compile(r"([12]\d\d|[4-9]\d) ?/ ?(1\d\d|[2-9]\d)(?: ?mmhg)?", re.IGNORECASE)

_IDENTIFYING = re.compile(
    r"\b(id|pid|mrn|nhs|ssn|nr|code|zip|plz|tel|fax|dob|yob|born|initials|bed|room|chair|house|city|town|street"
    r"|lat|lon|lng|latitude|longitude|(?<!yes )(number|num|no)(?! of| yes))\b|^(year|month|day)$"
    r"|name|birth|geburt|naiss|nacim|\bdat[ea]\b|datum|nummer|numero|phone|telefon|mobile|address|postcode|postal"
    r"|insurance|accession|serial|\b(record|account|chart|case|subject|participant)\b"
)
_MEASURED = re.compile(
    r"\b(age|kg|g|ml|l|cm|mm|mmhg|[mnpuμ]g|[muμ]mol|min|hours|days|months|years|uf|ufv|idwg|bp|sbp|dbp|map|hr|bmi|pth"
    r"|ef|lvef)\b|bnp|ultrafilt|volume|fluid|weight|height|vintage|pressure|systolic|diastolic|pulse|platelet|ferritin"
    r"|creatinin|urea|dose|score|duration"
)
_IN_THOUSANDS = re.compile(
    r"\b(g|ml|cc|[mnpuμ]g|[uμ]mol|i?u|days|uf|ufv|ufr|idwg|pth)\b|bnp|ultrafilt|volume|fluid|platelet|ferritin|creatinin"
)
_IN_TENS_OF_THOUSANDS = re.compile(r"\b(pg|ng|i?u|plt|wbc)\b|bnp|platelet")
_LENGTH_OF_TIME = re.compile(r"duration|length|dauer|duree|\b(treatment|dialysis|session|hd) time\b")
_HOURS_AND_MINUTES = re.compile(r"0?([0-8]) ?[:h] ?([0-5]\d)(:00| ?min)?")
_AGE = re.compile(r"\b(age|alter|edad|idade|eta|leeftijd)\b(?!.*\b(days|weeks|months)\b)")
_CATEGORY_WORDS = frozenset(
    """
    yes no y n x true false ja nein oui non si m f w o d male female man woman other a b c 0 1 2 3 4 5
    none mild moderate severe low normal high positive negative pos neg present absent left right
    never former current ex nyha class grade stage type i ii iii iv v pre post before after
    control intervention treatment placebo morning afternoon evening night am pm
    hd hdf hf ihd pd online hemodialysis haemodialysis hemodiafiltration haemodiafiltration
    av avf avg arteriovenous fistula graft catheter cvc tunneled tunnelled permcath
    diabetes diabetic dm hypertension hypertensive htn glomerulonephritis gn polycystic pkd adpkd nephropathy
    """.split()  # noqa: SIM905
)
_LEAST_SHARE_OF_NUMBERS = 0.6
_SHORTEST_CODE = 1000
"""A smaller number is no postcode, telephone number or date."""
_LONGEST_MEASUREMENT = 1_000_000
_EXCEL_DAYS = (25_000, 60_000)
_YEARS = (1900, 2100)
_SAMPLE = 50


class Reason(StrEnum):
    """Why a column stays behind."""

    ID = "as ids"
    DATE = "as dates"
    HEADING = "since the heading suggests an identifier"
    CODE = "as numbers that may be ids, postcodes or dates"
    TEXT = "as free text"
    DECIMALS = "since nothing shows whether a number such as 2,500 or 2.500 has decimals; write it as 2500 or 2.5"
    EMPTY = "as empty"


@dataclass(frozen=True)
class Carried:
    """A column's values, one for each cell."""

    values: dict[str, list[Value]]
    """By the end of the column's name, which is empty unless it was split or converted, as `140/90` and `3:45` are."""
    numeric: bool
    unread: list[int] = field(default_factory=list)
    """The cells that are left empty, since they hold something else than the rest."""
    note: str = ""


def is_date(cell: str) -> bool:
    return bool(VisitName.parse(cell).readings)


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The mark that these cells show, as `72,5` does. None if none does, or if they disagree."""
    shown = {min(found) for cell in set(cells) if len(found := _readings(cell)[0]) == 1}
    return shown.pop() if len(shown) == 1 else None


def unambiguous(number: str) -> str:
    """For a number that is known to have a decimal point: `1.234` becomes `1.2340`, which cannot be a thousand."""
    return f"{number}0" if number[-4:-3] == "." and number[-1].isdecimal() else number


def read_column(
    heading: str,
    cells: Sequence[str],
    patients: Sequence[str],
    *,
    is_id_of: Callable[[str, str], bool],
    usual_mark: str | None,
    keep: bool,
) -> Carried | Reason:
    """`patients` says whose each cell is, and `is_id_of` whether a cell names that patient.

    `keep` is the user's word that the column is harmless. It does not let the patients' ids or any dates through.
    """
    title = " ".join(words(heading))
    filled = {row: cell for row, cell in enumerate(cells) if not _MISSING.fullmatch(cell)}
    if not filled:
        return Reason.EMPTY
    pairs_in_column = list(dict.fromkeys((cell, patients[row]) for row, cell in filled.items()))
    sample = pairs_in_column[:: 1 + len(pairs_in_column) // _SAMPLE]
    if _holds_ids(sample, is_id_of):
        return Reason.ID
    if 3 * sum(is_date(cell) for cell, _ in sample) > len(sample):
        return Reason.DATE
    if _IDENTIFYING.search(title) and not keep:
        return Reason.HEADING
    enough = _LEAST_SHARE_OF_NUMBERS * len(filled)
    if len(pairs := {row: m for row, cell in filled.items() if (m := _PRESSURE.fullmatch(cell))}) >= enough:
        parts = {"_systolic": 1, "_diastolic": 2}
        halves = {end: _by_row({row: float(m[n]) for row, m in pairs.items()}, cells) for end, n in parts.items()}
        return Carried(halves, True, sorted(filled.keys() - pairs.keys()))
    times = {row: m for row, cell in filled.items() if (m := _HOURS_AND_MINUTES.fullmatch(cell))}
    if len(times) >= enough and _LENGTH_OF_TIME.search(title):
        minutes = _by_row({row: 60.0 * int(m[1]) + int(m[2]) for row, m in times.items()}, cells)
        return Carried({"_minutes": minutes}, True, sorted(filled.keys() - times.keys()))
    if len(numeric := {row: cell for row, cell in filled.items() if _readings(cell)[0]}) < enough:
        return _categories(filled, cells, keep=keep)
    if (numbers := _numbers(numeric, heading, usual_mark)) is None:
        return Reason.DECIMALS
    if not keep:
        if _may_be_codes(title, numbers, cells, patients):
            return Reason.CODE
        numbers = {row: number for row, number in numbers.items() if abs(number) < _LONGEST_MEASUREMENT}
    unread, note = sorted(filled.keys() - numbers.keys()), ""
    if _AGE.search(title) and max(numbers.values(), default=0) > OLDEST_AGE:
        numbers = {row: min(number, float(OLDEST_AGE)) for row, number in numbers.items()}
        note = f"In `{heading}`, {OLDEST_AGE} stands for {OLDEST_AGE} and over."
    return Carried({"": _by_row(numbers, cells)}, True, unread, note)


def _holds_ids(sample: Sequence[tuple[str, str]], is_id_of: Callable[[str, str], bool]) -> bool:
    """Whether more cells are their own patient's id than chance explains. Patient 1 may well have a grade of 1."""
    ids = [cell for cell, patient in sample if is_id_of(cell, patient)]
    is_telling = len(set(ids)) > 1 or (len(ids) == len(sample) and len(ids[0]) > 1)
    return is_telling and 4 * len(ids) > len(sample)


def _by_row(values: dict[int, float] | dict[int, str], cells: Sequence[str]) -> list[Value]:
    return [values.get(row) for row in range(len(cells))]


def _categories(filled: dict[int, str], cells: Sequence[str], *, keep: bool) -> Carried | Reason:
    """Names and towns repeat in a table as categories do, so only known words pass. `M` and `m` are one."""
    spellings = {cell.casefold(): " ".join(cell.split()) for cell in reversed(filled.values())}
    if keep or all(map(_is_category, spellings)):
        return Carried({"": _by_row({row: spellings[cell.casefold()] for row, cell in filled.items()}, cells)}, False)
    return Reason.TEXT


def _is_category(text: str) -> bool:
    parts = words(text)
    may_be_initials = sum(len(part) == 1 for part in parts) > 1
    return _CATEGORY_WORDS.issuperset(parts) and not may_be_initials


@lru_cache(maxsize=65536)
def _readings(cell: str) -> tuple[dict[str, float], str]:
    """The number in a cell under each decimal mark that makes it one, and its unit."""
    if not (match := _NUMBER.fullmatch(unicodedata.normalize("NFKC", cell).replace("\u2212", "-").lower())):
        return {}, ""
    marks = [mark for mark, form in _GROUPED.items() if form.fullmatch(match[1])]
    plain = {mark: re.sub(rf"[^\de+{mark}-]", "", match[1]).replace(mark, ".") for mark in marks}
    return {mark: float(text) for mark, text in plain.items()}, match[2] or ""


def _numbers(cells: dict[int, str], heading: str, usual_mark: str | None) -> dict[int, float] | None:
    """None if some can be read two ways. One in another unit than the column's is left out."""
    own_marks = {min(found) for cell in set(cells.values()) if len(found := _readings(cell)[0]) == 1}
    mark = None if len(own_marks) > 1 else min(own_marks, default=usual_mark)
    usual_unit = Counter(_readings(cell)[1] for cell in cells.values()).most_common(1)[0][0]
    units = {"", usual_unit, *(() if usual_unit else re.findall(r"%|[^\W\d_]+(?:/[^\W\d_]+)?", heading.lower()))}
    numbers = {}
    for row, cell in cells.items():
        readings, unit = _readings(cell)
        if len(meanings := set(readings.values())) > 1 and not mark:
            return None
        if unit in units:
            numbers[row] = readings[mark] if mark and len(meanings) > 1 else meanings.pop()
    return numbers


def _may_be_codes(title: str, numbers: dict[int, float], cells: Sequence[str], patients: Sequence[str]) -> bool:
    """Whether these may be ids, postcodes, telephone numbers, coordinates, years, or dates that lost their format."""
    values = list(numbers.values())
    lowest, highest, typical = min(values), max(values), median(map(abs, values))
    whole = all(value.is_integer() for value in values)
    if typical >= _LONGEST_MEASUREMENT or any(re.fullmatch(r"0\d{2,}|\+\d{6,}", cells[row]) for row in numbers):
        return True
    if _YEARS[0] <= lowest and highest <= _YEARS[1] and any(value % 50 for value in values):
        return True
    if _EXCEL_DAYS[0] <= lowest and highest <= _EXCEL_DAYS[1] and any(value % 100 for value in values):
        return True
    of_patient = defaultdict(set)
    for row, number in numbers.items():
        of_patient[patients[row]].add(number)
    varies, different = any(len(theirs) > 1 for theirs in of_patient.values()), len(set(values))
    counts_up = whole and different > 3 and highest - lowest < 2 * different
    numbers_patients = counts_up and not varies and different == len(of_patient)
    numbers_rows = counts_up and values == sorted(values) and different == len(values) == highest - lowest + 1
    if numbers_patients or numbers_rows:
        return True
    large = _IN_THOUSANDS if typical < 10 * _SHORTEST_CODE else _IN_TENS_OF_THOUSANDS
    if (_MEASURED if typical < _SHORTEST_CODE else large).search(title):
        return False
    if typical >= _SHORTEST_CODE:
        return highest >= 10 * _SHORTEST_CODE or (whole and (not varies or counts_up))
    if varies:
        return counts_up and different == len(values)
    if not whole:  # The homes of a clinic's patients lie within a few degrees.
        return typical > 3 and highest - lowest < 3 and all(round(value, 3) != value for value in values)
    return different == len(of_patient) > 2 and (counts_up or len(values) > different or lowest >= _SHORTEST_CODE / 10)


def analysis_name(heading: str) -> str:
    """`EF (%)` is `ef_percent`."""
    return column_name(heading.replace("%", " percent "))
