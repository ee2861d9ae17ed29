"""Deriving the public view of patients from the private tables."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from lusdata.identity.doubts import doubt_of, identity_links
from lusdata.identity.key import Key
from lusdata.identity.visits import visit_columns
from lusdata.manifests.schemas import ALIASES, CLIPS, LINKS, PATIENTS, SPLITS, SUBJECTS
from lusdata.manifests.table import Record
from lusdata.workspace.cohort import SIDES, UNKNOWN_IDENTITIES
from lusdata.workspace.workspace import Change, Workspace

_STRONGEST_FIRST = ("header", "table", "path", "steward", *UNKNOWN_IDENTITIES)
_MOST_LEARNT_FROM_FIRST = ("train", "pretrain", "val", "test")


def settle_patients(change: Change, key: Key, new_links: Iterable[Record] = ()) -> None:
    """Bring `patients`, `links`, `splits` and each clip's patient and visit into line with the private tables."""
    stands_for = read_aliases(change)
    by_patient = group_by_patient(SUBJECTS.records(change.read(SUBJECTS)), stands_for)
    derived = clip_columns(key, by_patient)
    clips = CLIPS.records(change.read(CLIPS))
    now_is = {clip["patient_id"]: derived[clip["clip_id"]]["patient_id"] for clip in clips}
    now_is = stands_for | now_is | {patient_id: patient_id for patient_id in by_patient}
    now_is = {old: new for old, new in now_is.items() if new in by_patient}
    successors: dict[str, set[str]] = defaultdict(set)
    for clip in clips:
        successors[clip["patient_id"]].add(derived[clip["clip_id"]]["patient_id"])
    change.write(CLIPS, CLIPS.rows(clip | derived[clip["clip_id"]] for clip in clips))

    links = _renamed_links([*LINKS.records(change.read(LINKS)), *new_links, *identity_links(by_patient)], now_is)
    change.write(LINKS, LINKS.rows(links))
    change.write(SPLITS, SPLITS.rows(_renamed_splits(SPLITS.records(change.read(SPLITS)), successors)))
    change.write(PATIENTS, PATIENTS.rows(patient_rows(by_patient, links, stands_for)))


def read_aliases(tables: Change | Workspace) -> dict[str, str]:
    """The patient whom each pseudonym stands for, where a steward has ruled on it."""
    aliases = tables.read(ALIASES)
    return dict(zip(aliases["alias"], aliases["patient_id"], strict=True))


def group_by_patient(subjects: Iterable[Record], stands_for: Mapping[str, str]) -> dict[str, list[Record]]:
    by_patient: dict[str, list[Record]] = defaultdict(list)
    for subject in subjects:
        pseudonym: str = subject["patient_id"]
        by_patient[stands_for.get(pseudonym, pseudonym)].append(subject)
    return by_patient


def clip_columns(key: Key, by_patient: Mapping[str, Sequence[Record]]) -> dict[str, Record]:
    """Each clip's patient and visit."""
    return {
        clip_id: columns | {"patient_id": patient_id}
        for patient_id, subjects in by_patient.items()
        for clip_id, columns in visit_columns(key, patient_id, subjects).items()
    }


def patient_rows(
    by_patient: Mapping[str, Sequence[Record]], links: Iterable[Record], stands_for: Mapping[str, str]
) -> list[Record]:
    reasons: dict[str, set[str]] = defaultdict(set)
    for link in links:
        reasons[link["patient_id"]].add(link["reason"])
        reasons[link["other_patient_id"]].add(link["reason"])
    return [
        _patient(patient_id, subjects, reasons[patient_id], ruled_on=patient_id in stands_for)
        for patient_id, subjects in by_patient.items()
    ]


def _patient(patient_id: str, subjects: Sequence[Record], link_reasons: set[str], *, ruled_on: bool) -> Record:
    best = min(subjects, key=lambda s: (s["patient_id"] != patient_id, _STRONGEST_FIRST.index(s["identity"])))
    sexes = {subject["sex"] for subject in subjects} & {"F", "M", "O"}
    return {
        "patient_id": patient_id,
        "source": best["source"],
        "identity": "steward" if ruled_on and best["identity"] in UNKNOWN_IDENTITIES else best["identity"],
        "doubt": doubt_of(subjects, link_reasons),
        "sex": sexes.pop() if len(sexes) == 1 else None,
    }


def _renamed_links(links: Iterable[Record], now_is: Mapping[str, str]) -> list[Record]:
    renamed = {}
    for link in links:
        one, other = now_is.get(link["patient_id"]), now_is.get(link["other_patient_id"])
        if one and other and one != other:
            if one > other:
                one, other = other, one
                link = link | {"clip_id": link.get("other_clip_id"), "other_clip_id": link.get("clip_id")}
            renamed[one, other, link["reason"]] = link | {"patient_id": one, "other_patient_id": other}
    return list(renamed.values())


def _renamed_splits(splits: Iterable[Record], successors: Mapping[str, set[str]]) -> list[Record]:
    """A split follows its clips. Two patients who turn out to be one take the split that has been learnt from."""
    kept: dict[str, Record] = {}
    for row in sorted(splits, key=lambda row: _MOST_LEARNT_FROM_FIRST.index(row["split"])):
        for patient_id in successors.get(row["patient_id"], ()):
            split = kept.setdefault(patient_id, row | {"patient_id": patient_id})["split"]
            if SIDES[split] != SIDES[row["split"]]:
                logging.getLogger(__name__).warning(
                    "%s leaves `%s` for `%s`, where the same person already was. Evaluate existing runs again.",
                    *(row["patient_id"], row["split"], split),
                )
    return list(kept.values())
