"""Who and when, from a DICOM header."""

import re
from datetime import date

from pydicom.dataset import Dataset

from lusdata.sources.clip import UNIX_EPOCH, Subject, is_placeholder_date
from lusdata.sources.dicom import tags

_YEARS_IN = {"D": 1 / 365.25, "W": 7 / 365.25, "M": 1 / 12, "Y": 1.0, "": 1.0}
_LONGEST_LIFE_YEARS = 120


def read_subject(dataset: Dataset) -> Subject:
    moments = ((_date(tags.text(dataset, day)), tags.text(dataset, time)) for day, time in tags.DATES_AND_TIMES)
    study_date, study_time = next((pair for pair in moments if pair[0]), (None, tags.text(dataset, "StudyTime")))
    birth_date = _date(tags.text(dataset, "PatientBirthDate"))
    identifiers = [value for keyword in tags.OTHER_IDENTIFIERS for value in tags.texts(dataset, keyword)]
    identifiers += [tags.text(item, "PatientID") for item in tags.items(dataset, "OtherPatientIDsSequence")]
    sex = tags.text(dataset, "PatientSex").upper()
    return Subject(
        patient_id=tags.text(dataset, "PatientID"),
        issuer=tags.text(dataset, "IssuerOfPatientID"),
        name=tags.text(dataset, "PatientName").rstrip("^= "),
        birth_date=None if _is_placeholder(birth_date) else birth_date,
        sex=sex[0] if sex in ("F", "M", "O", "FEMALE", "MALE", "OTHER") else "",
        age_years=_age_years(tags.text(dataset, "PatientAge"), birth_date, study_date),
        institution=tags.text(dataset, "InstitutionName"),
        study_uid=tags.text(dataset, "StudyInstanceUID"),
        study_date=study_date,
        study_time_s=_seconds(study_time),
        descriptions=tuple(filter(None, (tags.text(dataset, keyword) for keyword in tags.SITE_DESCRIPTIONS))),
        other_identifiers=tuple(dict.fromkeys(value for value in identifiers if value.strip("^= "))),
    )


def _date(text: str) -> date | None:
    """`19970424`, or with separators as before DICOM 3. A date with the year last is ambiguous, and is not read."""
    match = re.match(r"((?:18|19|20)\d\d)[-./]?(\d\d)[-./]?(\d\d)", text)
    try:
        return date(*map(int, match.groups())) if match else None
    except ValueError:
        return None


def _seconds(text: str) -> float | None:
    match = re.fullmatch(r"([01]\d|2[0-3])(?::?([0-5]\d)(?::?((?:[0-5]\d|60)(?:\.\d*)?))?)?", text)
    return int(match[1]) * 3600 + int(match[2] or 0) * 60 + float(match[3] or 0) if match else None


def _is_placeholder(birth_date: date | None) -> bool:
    return birth_date is not None and birth_date != UNIX_EPOCH and is_placeholder_date(birth_date)


def _age_years(text: str, birth_date: date | None, study_date: date | None) -> float | None:
    stated, counted = _stated_age_years(text), None
    if birth_date and study_date and birth_date <= study_date:
        before_birthday = (study_date.month, study_date.day) < (birth_date.month, birth_date.day)
        counted = float(study_date.year - birth_date.year - before_birthday)
    if _is_placeholder(birth_date) and stated == counted:
        return None  # The scanner worked the age out from the placeholder.
    # Unix's first day is also some people's birthday: it can tie their ids, but cannot vouch for an age.
    if _is_placeholder(birth_date) or birth_date == UNIX_EPOCH:
        counted = None
    return next((age for age in (stated, counted) if age is not None and age <= _LONGEST_LIFE_YEARS), None)


def _stated_age_years(text: str) -> float | None:
    """Scanners write `000Y` for an age that nobody typed in."""
    match = re.fullmatch(r"(\d{1,3}) ?([DWMY]?)", text.upper())
    return int(match[1]) * _YEARS_IN[match[2]] if match and int(match[1]) else None
