"""Visits and chest sites."""

import re
from collections.abc import Iterable, Sequence
from datetime import date

from lusdata.identity.key import Key
from lusdata.identity.names import words
from lusdata.manifests.table import Record

# `L12-4` is a probe, not a site.
_NUMBERED_SITE = re.compile(
    r"(?<![a-z0-9])(l|r|lt|rt|left|right)(?:[ _-]?(?:lung|zone|site|area))*[ _-]?0?(1[0-6]|[1-9])(?![a-z0-9]|[-.]\d)",
    re.IGNORECASE,
)
_SITE_CODE = re.compile(r"[LR][APLUSIM]{1,2}\d?|\d{1,2}")


def find_zone(texts: Iterable[str]) -> str | None:
    """The site in the first text that names exactly one, as in `Lung R2` or `left_zone_3`."""
    for text in texts:
        sites = {f"{side[0].upper()}{number}" for side, number in _NUMBERED_SITE.findall(text)}
        if len(sites) == 1:
            return sites.pop()
    return None


def parse_zone(text: str) -> str | None:
    """What a user calls a site: as `find_zone`, or a code such as `RUA` or `5`. Other text could be a name."""
    code = text.strip().upper()
    return find_zone([text]) or (code if _SITE_CODE.fullmatch(code) else None)


def visit_columns(key: Key, patient_id: str, subjects: Sequence[Record]) -> dict[str, Record]:
    """`visit`, `visit_order` and `shifted_date` for each of one patient's clips."""
    visits = {subject["clip_id"]: _visit_of(key, patient_id, subject) for subject in subjects}
    in_time = sorted((s for s in subjects if visits[s["clip_id"]] and (s["study_date"] or s["visit_name"])), key=_when)
    order = {visit: n for n, visit in enumerate(dict.fromkeys(visits[s["clip_id"]] for s in in_time), 1)}
    shift = key.date_shift(patient_id)
    return {
        subject["clip_id"]: {
            "visit": visits[subject["clip_id"]],
            "visit_order": order.get(visits[subject["clip_id"]]),
            "shifted_date": subject["study_date"] + shift if _plausible(subject["study_date"]) else None,
        }
        for subject in subjects
    }


def _visit_of(key: Key, patient_id: str, subject: Record) -> str | None:
    if subject["visit_name"]:
        return key.visit_id(patient_id, "name", *words(subject["visit_name"]))
    if subject["study_uid"]:
        return key.visit_id(patient_id, "study", subject["study_uid"], str(subject["study_date"]))
    if subject["study_date"]:
        return key.visit_id(patient_id, "time", str(subject["study_date"]), str(subject["study_time_s"]))
    return None


def _when(subject: Record) -> tuple[date, float, str, str]:
    name = re.sub(r"\d+", lambda digits: digits[0].zfill(12), subject["visit_name"].casefold())
    name = re.sub(r"\b(pre|before)\b", "!", " ".join(words(name)))  # Before dialysis sorts ahead of after.
    return subject["study_date"] or date.max, subject["study_time_s"] or 0.0, name, subject["clip_id"]


def _plausible(study_date: date | None) -> bool:
    """Anonymisers write dates such as 1900-01-01, and shifting a date that everyone knows would give the shift away."""
    return study_date is not None and study_date.year > 1970
