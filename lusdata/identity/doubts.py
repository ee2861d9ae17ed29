"""Evidence in the headers that two patients may be one person, or one patient two people."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence

from lusdata.identity.names import comparable_id, comparable_name, names_differ
from lusdata.manifests.table import Record

MAX_IDS_IN_A_STUDY = 3
"""A study UID with more patient ids than this is a constant that an anonymiser wrote."""


def identity_links(subjects_by_patient: Mapping[str, Sequence[Record]]) -> list[Record]:
    """Rows of `links` for patients who have a person, an id, a study or a published case in common."""
    sharing: dict[tuple[str, Hashable], set[str]] = defaultdict(set)
    for patient_id, subjects in subjects_by_patient.items():
        for subject in subjects:
            for trait in _traits(subject):
                sharing[trait].add(patient_id)
    links = []
    for (reason, _), patients in sharing.items():
        first, *others = sorted(patients)
        if reason != "same_study" or len(patients) <= MAX_IDS_IN_A_STUDY:
            links += [{"patient_id": first, "other_patient_id": other, "reason": reason} for other in others]
    return links


def doubt_of(subjects: Sequence[Record], link_reasons: set[str]) -> str | None:
    """The `doubt` of a patient with these clips and these kinds of link."""
    if len({subject["birth_date"] for subject in subjects} - {None}) > 1:
        return "two_birth_dates"
    if link_reasons & {"same_name_and_birth", "same_study"}:
        return "two_ids"
    names = [subject["name"] for subject in subjects if comparable_name(subject["name"])]
    if "same_id" in link_reasons or any(names_differ(names[0], name) for name in set(names)):
        return "shared_id"
    return None


def _traits(subject: Record) -> Iterator[tuple[str, Hashable]]:
    if subject["birth_date"] and (name := comparable_name(subject["name"])):
        yield "same_name_and_birth", (name, subject["birth_date"])
    if subject["real_id"]:
        yield "same_id", (subject["source"], comparable_id(subject["real_id"]))
    if subject["study_uid"]:
        yield "same_study", (subject["study_uid"], subject["study_date"])
    if subject["case"]:
        yield "same_case", (subject["source"], subject["case"])
