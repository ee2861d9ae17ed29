"""What the name of a visit says about time: the date in it, and whether it comes before another name."""

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from enum import Enum, auto
from functools import lru_cache

from lusdata.identity.names import words
from lusdata.manifests.schemas import Phase

_MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec".split()  # noqa: SIM905
_MONTH = (
    r"(?<![a-z])(?P<month>jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)"
)
_CENTURY, _DAY, _GAP = r"(?:19|20)\d\d", r"(?P<day>\d\d?)(?:st|nd|rd|th)?", r"[-/._, ]{0,2}"
_YEAR = rf"(?P<year>{_CENTURY}|\d\d)"
_DATES = [
    re.compile(rf"(?<!\d){form}(?![\d:])", re.IGNORECASE | re.ASCII)
    for form in (
        rf"(?P<year>{_CENTURY})(?P<gap>[-/._ ])(?P<month>\d\d?)(?P=gap){_DAY}",
        rf"(?P<year>{_CENTURY})(?P<month>\d\d)(?P<day>\d\d)",
        rf"(?P<year>{_CENTURY}){_GAP}{_MONTH}{_GAP}{_DAY}",
        rf"{_DAY}{_GAP}{_MONTH}{_GAP}{_YEAR}",
        rf"{_MONTH}{_GAP}{_DAY}[-/._, ]{{1,2}}{_YEAR}",
        # In these two, the month and the day may be the other way round.
        rf"{_DAY}(?P<either>[-/._ ]) ?(?P<month>\d\d?)(?P=either) ?{_YEAR}",
        rf"(?P<day>\d\d)(?P<either>)(?P<month>\d\d)(?P<year>{_CENTURY})",
    )
]
_TIMES = [
    re.compile(form, re.IGNORECASE)
    for form in (
        r"(?<!\d)(?P<hour>[01]?\d|2[0-3])[:h](?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d))?(?!\d)"
        r"(?: ?(?P<half>[ap])m\b)?",
        r"(?<![a-z\d.:])(?P<hour>1[0-2]|0?[1-9])(?P<half>[ap])m\b",
        # In `visit 2 am`, the number is the visit's.
        r"(?<![a-z][ _])(?<![a-z\d/.:-])(?P<hour>1[0-2]|0?[1-9]) (?P<half>[ap])m\b",
    )
]
_UNREAD_DATE = re.compile(r"(?<![\d/.-])(\d\d?/\d+|\d\d[.-]\d\d+|\d{6}(?!\d))")

_UNITS_S = {"min(?:ute)?s?": 60, "h(?:r|our)?s?": 3600, "d(?:ays?)?": 24 * 3600, "w(?:k|eek)?s?": 7 * 24 * 3600}
_DURATION = re.compile(rf"(?<!\d)(\d{{1,6}}(?:[.,]\d+)?)[ _]?({'|'.join(_UNITS_S)})(?![a-z]|[ _-]?\d)", re.IGNORECASE)
_MINUS = re.compile(r"(?<![^\s_(])[-\N{MINUS SIGN}](?=\d)")
_SIGN = re.compile(rf"{_MINUS.pattern}|\+(?=\d)")
_HYPHEN_OR_MINUS = re.compile(r"[a-z]-\d", re.IGNORECASE)
_UNIT_LETTERS = ("m", "y")

_FIRST_VISITS = ("baseline", "admission", "screening")
_STAGES = (
    ("pre", "before", "am", "morning", "first"),
    ("during", "mid", "afternoon", "second"),
    ("post", "after", "pm", "evening", "third"),
)
_STAGE_OF = {word: place for place, stage in enumerate(_STAGES) for word in stage}
_DIALYSIS = r"(?:i?hdf?|dial|(?:ha?emo)?dialy(?:sis|se|tic))"
_JOINED_STAGE = re.compile(rf"(?<![a-z])(pre|post|before|after)({_DIALYSIS}|op)(?![a-z])")
_PHASES = {"pre": Phase.PRE, "before": Phase.PRE, "post": Phase.POST, "after": Phase.POST}
_PHASE_WORD = re.compile(rf"(?<![a-z])({'|'.join(_PHASES)})", re.IGNORECASE)
_AROUND_DIALYSIS = re.compile(rf"\b({'|'.join(_PHASES)}) {_DIALYSIS}\b")
_PLAIN_WORD = re.compile(
    rf"\d+|.{{1,2}}|{_DIALYSIS}|lus|lungs?|ultrasound|scan|exam|study|visit|session|day|week|seconds|patient"
)

_NameKey = tuple[tuple[int, int, str], ...]


class DateOrder(Enum):
    DAY_FIRST = auto()
    MONTH_FIRST = auto()


@dataclass(frozen=True)
class VisitName:
    """A visit's name, as a path or a steward gave it.

    >>> name = VisitName.parse("01/03/2024 pre")
    >>> name.day(None), name.day(DateOrder.DAY_FIRST).isoformat()
    (None, '2024-03-01')
    """

    readings: dict[DateOrder, date]
    """The date in it, under each order that makes it one."""
    time_s: float | None
    rest: str
    """Without the date."""

    @classmethod
    @lru_cache(maxsize=4096)
    def parse(cls, name: str) -> "VisitName":
        time = next(filter(None, (form.search(name) for form in _TIMES)), None)
        for match in filter(None, (form.search(name) for form in _DATES)):
            if readings := _readings(match):
                rest = f"{name[: match.start()]} {name[match.end() :]}".strip()
                return cls(readings, _seconds(time) if time else None, rest)
        return cls({}, _seconds(time) if time else None, name)

    def day(self, order: DateOrder | None) -> date | None:
        """None if it has no date, or one that reads two ways and no `order`."""
        if len(days := set(self.readings.values())) == 1:
            return days.pop()
        return self.readings.get(order) if order else None


def date_order(names: Iterable[str]) -> DateOrder | None:
    """The order that these names show, as `28/02/2024` does. None if none does, or if they disagree."""
    shown = {order for name in set(names) if len(found := VisitName.parse(name).readings) == 1 for order in found}
    return shown.pop() if len(shown) == 1 else None


@lru_cache(maxsize=4096)
def phase_of(name: str) -> Phase | None:
    """Whether a visit's name says pre or post.

    >>> [str(phase_of(name)) for name in ("Pre-HD", "2024-03-01 after dialysis", "preliminary", "pre/post")]
    ['pre', 'post', 'None', 'None']
    """
    phases = {_PHASES[part] for part in _parts(name) if part in _PHASES}
    return phases.pop() if len(phases) == 1 else None


def without_phase(name: str) -> str:
    """A visit's name without the words that say pre or post.

    >>> without_phase("Day 2 preHD"), without_phase("After"), without_phase("preliminary")
    ('Day 2 HD', '', 'preliminary')
    """
    return _PHASE_WORD.sub("", name).strip() if phase_of(name) else name


def find_phase(texts: Iterable[str]) -> Phase | None:
    """From the first description or part of a path that is about pre or post, as `LUS pre` and `2_postHD` are.

    Among other words `post` may be a surname, the back of the chest or `post transplant`, unless dialysis follows it.
    """
    for text in texts:
        if phase := phase_of(text):
            parts = _parts(text)
            plain = "op" not in parts and all(part in _PHASES or _PLAIN_WORD.fullmatch(part) for part in parts)
            could_be_back = "post" in parts and not {"l", "r", "lt", "rt"}.isdisjoint(words(text))
            if _AROUND_DIALYSIS.search(" ".join(parts)) or (plain and not could_be_back):
                return phase
    return None


@lru_cache(maxsize=4096)
def name_order(name: str) -> _NameKey:
    """A key that sorts numbers by their value, `pre` before `post`, and `baseline` before all else."""
    keys = []
    for part in _parts(name):
        if part.lstrip("-").isdecimal():
            keys.append((1, int(part[:18]), ""))
        else:
            keys.append((2, _STAGE_OF[part], "") if part in _STAGE_OF else (0 if part in _FIRST_VISITS else 3, 0, part))
    return tuple(keys)


@lru_cache(maxsize=4096)
def comes_before(name: str, other: str) -> bool:
    """Whether the names alone show it. `day 7` and `week 1` do not, since the alphabet knows nothing of time.

    >>> comes_before("visit 2", "visit 10"), comes_before("baseline", "3 months"), comes_before("day 9", "week 1")
    (True, True, False)
    """
    keys = name_order(name), name_order(other)
    if not (all(keys) and keys[0] < keys[1]) or any(map(_UNREAD_DATE.search, (name, other))):
        return False
    if keys[0][0][0] == 0 and keys[1][0][0] != 0:
        return True
    if bool(_HYPHEN_OR_MINUS.search(name)) != bool(_HYPHEN_OR_MINUS.search(other)) and not _differ_in_stage(*keys):
        return False  # `D-1` may come before `D0`.
    ours, theirs = ([word for _, _, word in key if len(word) > 1 or word in _UNIT_LETTERS] for key in keys)
    differing = [(one, two) for one, two in zip(*keys, strict=False) if one != two]
    # The first difference must be between two numbers, two stages or two single letters.
    if ours != theirs or not differing or differing[0][0][0] != differing[0][1][0]:
        return False
    if _differ_in_stage(*keys):
        # `pre 2` and `post 1` may be of two treatments, unless the numbers are lengths of time.
        return "seconds" in ours or all(one < two for one, two in differing)
    return "seconds" not in ours or phase_of(name) != Phase.PRE  # `2h before` counts backwards.


def _differ_in_stage(key: _NameKey, other: _NameKey) -> bool:
    """Whether their first difference is as between `pre` and `post`."""
    return next((one[0] == two[0] == 2 for one, two in zip(key, other, strict=False) if one != two), False)


def signs(name: str) -> list[str]:
    """What tells `day -1` from `day 1`, which have the same words."""
    return _SIGN.findall(name)


def _parts(name: str) -> list[str]:
    """Its words and numbers. A time of day is one number, and a length of time is so many `seconds`."""
    for form in _TIMES:
        name = form.sub(lambda time: f" {_seconds(time)} ", name)
    name = _DURATION.sub(lambda match: f"{_duration_s(match)} seconds ", _MINUS.sub(" minus ", name))
    text = _JOINED_STAGE.sub(r"\1 \2", " ".join(words(name)))
    return re.findall(r"-?\d+|[^\d ]+", re.sub(r"\bminus (?=\d)", "-", text))


def _duration_s(match: re.Match[str]) -> int:
    unit_s = next(seconds for unit, seconds in _UNITS_S.items() if re.fullmatch(unit, match[2], re.IGNORECASE))
    return round(float(match[1].replace(",", ".")) * unit_s)


def _readings(match: re.Match[str]) -> dict[DateOrder, date]:
    year, day, either = int(match["year"]), int(match["day"]), match.groupdict().get("either")
    month = int(match["month"]) if match["month"].isdigit() else _MONTHS.index(match["month"][:3].lower()) + 1
    if year < 100 and either not in (None, "/", "."):
        return {}  # `24-03-01` may begin with its year.
    # Nobody writes the month first with dots.
    swapped = (month, day) if either in (None, ".") else (day, month)
    readings = {}
    for order, month_and_day in ((DateOrder.DAY_FIRST, (month, day)), (DateOrder.MONTH_FIRST, swapped)):
        with suppress(ValueError):
            readings[order] = date(year + 2000 * (year < 100), *month_and_day)
    return readings


def _seconds(time: re.Match[str]) -> int:
    hour, half, rest = int(time["hour"]), time["half"], time.groupdict()
    hour = hour % 12 + 12 * (half.lower() == "p") if half else hour
    return hour * 3600 + int(rest.get("minute") or 0) * 60 + int(rest.get("second") or 0)
