"""Checks of who the patients are."""

from collections import defaultdict
from collections.abc import Iterator

import pandas as pd

from lusdata.audit.findings import Finding, errors, warnings
from lusdata.audit.manifests import RESTORE, Snapshot
from lusdata.identity.doubts import identity_links
from lusdata.manifests.schemas import CLIPS, LINKS, PATIENTS, SUBJECTS
from lusdata.manifests.table import Record
from lusdata.workspace.cohort import PLACE_UNKNOWN, UNKNOWN_IDENTITIES, linked_groups


def check_identities(snapshot: Snapshot) -> Iterator[Finding]:
    patients = snapshot.read(PATIENTS)
    yield from warnings(
        "unknown_patient",
        patients.loc[patients["identity"].isin(UNKNOWN_IDENTITIES), "patient_id"],
        "Patients with no usable id, who join no split",
        PLACE_UNKNOWN,
    )
    doubts = patients.dropna(subset="doubt")[["patient_id", "doubt"]].to_numpy()
    yield from warnings(
        "doubtful_identity",
        (f"{patient_id}: {doubt.replace('_', ' ')}" for patient_id, doubt in doubts),
        "Patients whose headers disagree about who they are",
        "Look them up with `lus patients lookup`. Join two ids of one person with `lus patients link`.",
    )
    groups = linked_groups(snapshot.read(LINKS))
    yield from errors(
        "link_missing",
        (
            f"{one} and {other}: {reason.replace('_', ' ')}"
            for one, other, reason in links_in_headers(snapshot)[list(LINKS.key)].to_numpy()
            if groups.get(one, one) != groups.get(other, other)
        ),
        "Patients who belong together by their headers, but whom no link keeps on one side",
        f"If they are one person, run `lus patients link`. Otherwise: {RESTORE}",
    )


def links_in_headers(snapshot: Snapshot) -> pd.DataFrame:
    patient_of = dict(snapshot.read(CLIPS, ["clip_id", "patient_id"]).to_numpy().tolist())
    by_patient: dict[str, list[Record]] = defaultdict(list)
    for subject in SUBJECTS.records(snapshot.read_or_empty(SUBJECTS)):
        if subject["clip_id"] in patient_of:
            by_patient[patient_of[subject["clip_id"]]].append(subject)
    return LINKS.rows(identity_links(by_patient))
