"""For the audit, until it uses `header_links`."""

from collections.abc import Mapping, Sequence

from lusdata.identity.patients import Roster
from lusdata.identity.pseudonyms import ClipSubject
from lusdata.manifests.table import Record


def identity_links(by_patient: Mapping[str, Sequence[Record]]) -> list[Record]:
    subjects = (ClipSubject(**row | {"patient_id": patient}) for patient, rows in by_patient.items() for row in rows)
    return [vars(link) for link in Roster(subjects, {}).header_links]
