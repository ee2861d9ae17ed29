"""The clips and patients that a workspace knows, ingested or only predicted, as tables.

The public manifests leave out what was only predicted, so that is worked out from the private ones.
"""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

import pandas as pd

from lusdata.identity.key import Key, open_key
from lusdata.identity.patients import Roster, read_aliases
from lusdata.identity.pseudonyms import DAY_S, past_midnight, subjects_in
from lusdata.identity.visit_names import phase_of
from lusdata.identity.visits import LONGEST_PAUSE_S
from lusdata.manifests.schemas import CLIPS, LINKS, PATIENTS, SUBJECTS
from lusdata.workspace.workspace import Workspace

_VISIT = ["visit", "visit_order", "phase", "shifted_date"]
_OF_THE_PATIENT = ["patient_id", "source", "identity", "real_id", "name", "birth_date", "case"]
_OF_THE_STUDY = ["patient_id", "study_uid", "study_date", "study_time_s", "visit_name", "phase"]


class Known(NamedTuple):
    """Everything that a study's figures need to know of its clips and patients."""

    workspace: Workspace
    clips: pd.DataFrame
    """As from `known_clips`."""
    patients: pd.DataFrame
    """`patient_id`, `identity` and `doubt`."""
    links: pd.DataFrame
    """The pairs of patients who may be one person."""


def read_known(workspace: Workspace) -> Known:
    """This takes a second in a large study, so a caller who needs it several times should pass it on."""
    clips = known_clips(workspace)
    return Known(workspace, clips, *_patients_and_links(workspace, clips))


def known_clips(workspace: Workspace) -> pd.DataFrame:
    """One row for each clip.

    Columns: `clip_id`, `patient_id`, `visit`, `visit_order`, `phase`, `shifted_date`, `zone`, `excluded`, `n_frames`
    (null for a clip that was only predicted), and from private/, `visit_name` and `time_s`, the time of day.
    """
    clips = workspace.read(CLIPS, ["clip_id", "patient_id", *_VISIT, "site", "n_frames", "excluded"])
    subjects = workspace.read(SUBJECTS) if workspace.has_private else SUBJECTS.rows()
    if len(subjects) > len(clips):
        stored = subjects[["clip_id", "site"]].merge(clips, on="clip_id", how="left", suffixes=("_predicted", ""))
        clips = clip_visits(subjects, read_aliases(workspace), open_key(workspace)).assign(
            site=stored["site"].where(stored["n_frames"].notna(), stored["site_predicted"]),
            n_frames=stored["n_frames"],
            excluded=stored["excluded"].eq(True),
        )
    time_s = subjects["scan_time_s"].fillna(subjects["study_time_s"]) % DAY_S
    clips = clips.merge(subjects[["clip_id", "visit_name"]].assign(time_s=time_s), on="clip_id", how="left")
    # A workspace from lus 0.2 has pre and post only in the names of its visits.
    named = {name: phase.value for name in subjects["visit_name"].unique() if (phase := phase_of(name))}
    if named:
        clips["phase"] = clips["phase"].where(clips["phase"].notna(), clips["visit_name"].map(named))
    return clips.astype({"visit_order": "Int32", "n_frames": "Int32"}).rename(columns={"site": "zone"})


def clip_visits(subjects: pd.DataFrame, stands_for: Mapping[str, str], key: Key) -> pd.DataFrame:
    """`clip_id`, `patient_id` and the fields of `Visit` for rows of `subjects`, in their order.

    `Roster.visits` decides, but for speed it is shown only some of the clips. Clips that differ only in their time,
    within an hour, always share a visit. So the first and the last of them stand for the rest, or only the first if
    they are a whole study.
    """
    subjects = subjects.reset_index(drop=True)
    times = past_midnight(subjects["scan_time_s"], subjects["study_time_s"])
    alike = subjects[_OF_THE_STUDY].assign(day=times // DAY_S).groupby([*_OF_THE_STUDY, "day"], dropna=False).ngroup()
    too_long = times.groupby(alike).transform("max") - times.groupby(alike).transform("min") > LONGEST_PAUSE_S
    runs = pd.DataFrame({"run": alike.mask(too_long, -1 - subjects.index.to_series()), "time": times})
    runs = runs.assign(clip_id=subjects["clip_id"]).sort_values(["run", "time", "clip_id"])
    in_study = runs["run"].groupby(subjects["study_uid"]).transform("nunique")
    whole_study = (in_study == 1) & (subjects["study_uid"] != "") & (subjects["visit_name"] == "")
    at_an_end = ~runs["run"].duplicated() | ~(runs["run"].duplicated(keep="last") | whole_study.reindex(runs.index))
    placed_as = runs["clip_id"].where(at_an_end).ffill().sort_index()
    roster = Roster(subjects_in(subjects[at_an_end.sort_index()]).values(), stands_for)
    visits = roster.visits(key, Counter(placed_as.tolist()))
    rows = [
        (c, roster.patient_of[c], one.visit, one.visit_order, one.phase and one.phase.value, one.shifted_date)
        for c, one in visits.items()
    ]
    placed = pd.DataFrame(rows, columns=["clip_id", "patient_id", *_VISIT]).set_index("clip_id").reindex(placed_as)
    placed = placed.astype({"visit_order": "Int32"}).reset_index(drop=True)
    return pd.concat([subjects["clip_id"], placed], axis="columns")


def _patients_and_links(workspace: Workspace, clips: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    patients, links = workspace.read(PATIENTS), workspace.read(LINKS)
    if clips["n_frames"].isna().any():
        # For speed, one clip stands for all that say the same of their patient. Only a shared study tells anything.
        subjects = workspace.read(SUBJECTS).drop_duplicates([*_OF_THE_PATIENT, "study_uid", "study_date"])
        shared = (subjects["study_uid"] != "") & subjects.duplicated("study_uid", keep=False)
        subjects = subjects[shared | ~subjects.duplicated(_OF_THE_PATIENT)]
        roster = Roster(subjects_in(subjects).values(), read_aliases(workspace))
        patients = PATIENTS.rows(map(vars, roster.patients().values()))
        links = pd.concat([links, LINKS.rows(map(vars, roster.header_links))])
    return patients[["patient_id", "identity", "doubt"]], links[["patient_id", "other_patient_id"]]
