"""Listing patients, and a steward's decisions on who is who: linking, unlinking and confirming them."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from lusdata.advice import Advice, Command
from lusdata.disk import StrPath
from lusdata.errors import LusError
from lusdata.identity.key import open_key
from lusdata.identity.names import is_placeholder
from lusdata.identity.patients import Roster, settle_patients
from lusdata.identity.pseudonyms import Pseudonyms
from lusdata.identity.spellings import restored_id
from lusdata.manifests.schemas import ALIASES, CLIPS, FORGOTTEN, LINKS, PATIENTS, SPLITS, SUBJECTS, Identity
from lusdata.spreadsheets import read_rows
from lusdata.stewardship.directory import Directory, only_match
from lusdata.wording import listed
from lusdata.workspace.cohort import UNKNOWN_IDENTITIES, linked_groups
from lusdata.workspace.workspace import Workspace

PATIENT_COLUMNS = ("patient", "patient_id", "id", "pseudonym", "file", "clip_id")
SAME_AS_COLUMNS = ("same_as", "other_id", "other_patient_id", "real_id")


@dataclass(frozen=True)
class Linked:
    renamed: dict[str, str]
    """Each pseudonym that is gone, and the patient whose clips its clips now are."""
    new_patients: tuple[str, ...]
    """Made for real ids that the workspace had not seen."""


def list_patients(*, workspace: StrPath = ".", doubtful: bool = False) -> pd.DataFrame:
    """`patients` with each one's split, clip counts and linked patients; or only the unknown and doubtful ones.

    With private/, it also lists the patients whose clips were only `predicted`.

    >>> lusdata.list_patients(workspace="study", doubtful=True).empty
    True
    """
    opened = Workspace.open(workspace)
    patients, clips = opened.read(PATIENTS), opened.read(CLIPS, ["clip_id", "patient_id"])
    roster, ingested = Roster.read(opened) if opened.has_private else Roster((), {}), set(clips["clip_id"])
    predicted = Counter(patient_id for clip_id, patient_id in roster.patient_of.items() if clip_id not in ingested)
    patients = pd.concat([patients, PATIENTS.rows(map(vars, roster.patients().values()))]).drop_duplicates("patient_id")
    patients = patients.merge(opened.read(SPLITS, ["patient_id", "split"]), on="patient_id", how="left")
    linked = defaultdict(set)
    for one, other in opened.read(LINKS, ["patient_id", "other_patient_id"]).itertuples(index=False):
        linked[one].add(other)
        linked[other].add(one)
    patients["clips"] = patients["patient_id"].map(Counter(clips["patient_id"]).__getitem__)
    patients["predicted"] = patients["patient_id"].map(predicted.__getitem__)
    patients["linked_to"] = [" ".join(sorted(linked[patient_id])) for patient_id in patients["patient_id"]]
    in_doubt = patients["doubt"].notna() | patients["identity"].isin(UNKNOWN_IDENTITIES)
    return patients[in_doubt] if doubtful else patients


def confirm_patients(patients: Sequence[str] | None = None, *, workspace: StrPath = ".") -> list[str]:
    """Record that unknown patients, by default all of them, are separate people. Returns their pseudonyms.

    >>> lusdata.confirm_patients(workspace="study")  # Every header has an id here.
    []
    """
    opened = Workspace.open(workspace)
    with opened.change() as change:
        directory, key = Directory(opened), open_key(opened)
        unknown = directory.roster.unknown_patients()
        confirmed = sorted(unknown if patients is None else unknown & set(map(directory.patient, listed(patients))))
        change.put(ALIASES, ({"alias": patient_id, "patient_id": patient_id} for patient_id in confirmed))
        settle_patients(change, key)
        change.commit(f"patients confirm: {len(confirmed)} confirmed as separate people")
    return confirmed


def link_patients(links: StrPath | Sequence[tuple[str, str]], *, workspace: StrPath = ".") -> Linked:
    """Make each pair one patient. `links` is pairs, or a table with the columns `patient` and `same_as`.

    Either may be a pseudonym, a real id, a clip id or a source file. For an unknown patient, `same_as` may also be
    a real id that the workspace has not seen. If any pair is wrong, nothing changes.

    >>> one, other, *_ = lusdata.list_patients(workspace="study")["patient_id"]
    >>> lusdata.link_patients([(one, other)], workspace="study").renamed == {one: other}
    True
    """
    pairs = _pairs(links)
    # One id with a leading zero shows that a table has kept them.
    from_table = isinstance(links, str | os.PathLike)
    zeros_may_be_lost = from_table and not any(re.fullmatch(r"0\d+", text) for _, *texts in pairs for text in texts)
    opened = Workspace.open(workspace)
    with opened.change() as change:
        directory, key = Directory(opened), open_key(opened)
        unknown = directory.roster.unknown_patients()
        pseudonyms = Pseudonyms(key, directory.roster.subjects.values())
        forgotten = set(change.read(FORGOTTEN)["mark"])
        resolved, named, problems = [], [], []
        for place, first, second in pairs:
            try:
                patient_id = directory.patient(first, zeros_may_be_lost=zeros_may_be_lost)
                found, real_id = directory.patients(second, zeros_may_be_lost=zeros_may_be_lost), restored_id(second)
                if Path(first).stem == second != first and not directory.with_id(second) & {patient_id}:
                    found -= {patient_id}  # The file is named after its patient's id.
                if patient_id in unknown and not found and _could_be_a_real_id(real_id):
                    subject = directory.roster.by_patient[patient_id][-1]
                    subject = replace(subject, real_id=real_id, identity=Identity.STEWARD)
                    if pseudonyms.is_forgotten(subject, forgotten):
                        raise LusError(f"{second!r} was forgotten.", "Run {}.", Command.PATIENTS_FORGET(patient_id))
                    named.append(pseudonyms.assign(subject))
                    other = named[-1].patient_id
                else:
                    other = only_match(found, second, "patient")
                resolved.append((patient_id, other))
            except LusError as error:
                problems.append(Advice("{}: {}", place, error.message))
        if problems:
            raise LusError(Advice.joined(["Nothing was linked.", *problems], "\n"))
        change.put(SUBJECTS, map(vars, named))
        survivor_of = _survivors(resolved, unknown)
        aliases = ALIASES.records(change.read(ALIASES))
        earlier = {row["alias"]: survivor_of.get(row["patient_id"], row["patient_id"]) for row in aliases}
        change.put(ALIASES, ({"alias": old, "patient_id": kept} for old, kept in (earlier | survivor_of).items()))
        settle_patients(change, key)
        renamed = {old: kept for old, kept in survivor_of.items() if old != kept}
        change.commit(f"patients link: {len(renamed)} joined to other patients")
    return Linked(renamed, tuple(sorted({subject.patient_id for subject in named})))


def unlink_patient(patient: str, *, workspace: StrPath = ".") -> list[str]:
    """Undo every link and confirmation that made this patient. Returns the patients that they come apart into.

    They stay in the split that the patient was in, except those who are unknown again, who leave it.

    >>> one, other, *_ = lusdata.list_patients(workspace="study")["patient_id"]
    >>> linked = lusdata.link_patients([(one, other)], workspace="study")
    >>> lusdata.unlink_patient(other, workspace="study") == [one, other]
    True
    """
    opened = Workspace.open(workspace)
    with opened.change() as change:
        directory, key, aliases = Directory(opened), open_key(opened), change.read(ALIASES)
        patient_id = directory.patient(patient)
        subjects = [
            Pseudonyms(key, ()).assign(subject.unidentified()) if subject.identity == Identity.STEWARD else subject
            for subject in directory.roster.by_patient[patient_id]
        ]
        change.put(SUBJECTS, map(vars, subjects))
        change.write(ALIASES, aliases[aliases["patient_id"] != patient_id])
        settle_patients(change, key)
        splits = change.read(SPLITS)
        change.write(SPLITS, splits[~splits["patient_id"].isin(Roster.read(change).unknown_patients())])
        change.commit("patients unlink: 1 patient")
    return sorted({subject.patient_id for subject in subjects})


def _pairs(links: StrPath | Sequence[tuple[str, str]]) -> list[tuple[str, str, str]]:
    """For each pair: where it was given, for messages, and its two patients."""
    if isinstance(links, Sequence) and not isinstance(links, str):
        return [(f"pair {number}", first, second) for number, (first, second) in enumerate(links, 1)]
    pairs = []
    for row in read_rows(Path(links), PATIENT_COLUMNS, SAME_AS_COLUMNS):
        first, second = (
            next(row.cells[c] for c in names if c in row.cells) for names in (PATIENT_COLUMNS, SAME_AS_COLUMNS)
        )
        if second:
            pairs.append((f"{links}, line {row.line}", first, second))
    return pairs


def _could_be_a_real_id(text: str) -> bool:
    """A remark, a name, a mistyped pseudonym or file, or a number that a spreadsheet rounded must not be a patient."""
    something_else = r"[PC][0-9a-f]{11,17}|[\d.,]+E\+\d+|.*\.[a-z]\w{1,3}|.*\s.*|\D*"
    return not is_placeholder(text) and not re.fullmatch(something_else, text, re.IGNORECASE)


def _survivors(pairs: Sequence[tuple[str, str]], unknown: set[str]) -> dict[str, str]:
    """The pseudonym that each group keeps: a known patient's if it has one, and then one named under `same_as`."""
    groups = linked_groups(pd.DataFrame(pairs, columns=["patient_id", "other_patient_id"]))
    firsts = {first for first, second in pairs if first != second}
    kept: dict[str, str] = {}
    for patient_id in sorted(groups, key=lambda p: (p in unknown, p in firsts, p)):
        kept.setdefault(groups[patient_id], patient_id)
    return {patient_id: kept[group] for patient_id, group in groups.items()}
