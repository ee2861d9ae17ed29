"""The visit that a clip belongs to, and the chest zone that it shows."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date

from lusdata.identity.key import Key
from lusdata.identity.names import words
from lusdata.identity.pseudonyms import ClipSubject

_YEAR_BEFORE_ANY_SCAN = 1970
# `L12-4` is a probe, not a zone.
_NUMBERED_ZONE = re.compile(
    r"(?<![a-z0-9])(l|r|lt|rt|left|right)(?:[ _-]?(?:lung|zone|site|area))*[ _-]?0?(1[0-6]|[1-9])(?![a-z0-9]|[-.]\d)",
    re.IGNORECASE,
)
_ZONE_CODE = re.compile(r"[LR][APLUSIM]{1,2}\d?|\d{1,2}")


def find_zone(texts: Iterable[str]) -> str | None:
    """The zone in the first text that names exactly one, as in `Lung R2` or `left_zone_3`."""
    for text in texts:
        zones = {f"{side[0].upper()}{number}" for side, number in _NUMBERED_ZONE.findall(text)}
        if len(zones) == 1:
            return zones.pop()
    return None


def parse_zone(text: str) -> str | None:
    """What a user calls a zone: as `find_zone`, or a code such as `RUA` or `5`. Other text could be a name."""
    code = text.strip().upper()
    return find_zone([text]) or (code if _ZONE_CODE.fullmatch(code) else None)


@dataclass(frozen=True)
class Visit:
    """A clip's columns of these names in `clips`."""

    visit: str | None
    visit_order: int | None
    shifted_date: date | None


def visits_of(key: Key, patient_id: str, subjects: Sequence[ClipSubject]) -> Iterator[tuple[str, Visit]]:
    """The id and the visit of each of one patient's clips."""
    visit_ids = {subject.clip_id: _visit_id(key, patient_id, subject) for subject in subjects}
    in_time = sorted((s for s in subjects if visit_ids[s.clip_id] and (s.study_date or s.visit_name)), key=_when)
    order = {visit: n for n, visit in enumerate(dict.fromkeys(visit_ids[s.clip_id] for s in in_time), 1)}
    shift = key.date_shift(patient_id)
    for subject in subjects:
        visit_id, day = visit_ids[subject.clip_id], subject.study_date
        # An earlier date is a placeholder that everyone knows, so shifting it would give the shift away.
        shifted = day + shift if day and day.year > _YEAR_BEFORE_ANY_SCAN else None
        yield subject.clip_id, Visit(visit_id, order.get(visit_id), shifted)


def _visit_id(key: Key, patient_id: str, subject: ClipSubject) -> str | None:
    if subject.visit_name:
        return key.visit_id(patient_id, "name", *words(subject.visit_name))
    if subject.study_uid:
        return key.visit_id(patient_id, "study", subject.study_uid, str(subject.study_date))
    if subject.study_date:
        return key.visit_id(patient_id, "time", str(subject.study_date), str(subject.study_time_s))
    return None


def _when(subject: ClipSubject) -> tuple[date, float, str, str]:
    name = re.sub(r"\d+", lambda digits: digits[0].zfill(12), subject.visit_name.casefold())
    name = re.sub(r"\b(pre|before)\b", "!", " ".join(words(name)))  # Before dialysis sorts ahead of after.
    return subject.study_date or date.max, subject.study_time_s or 0.0, name, subject.clip_id
