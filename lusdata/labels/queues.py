"""What a clinician should label next. In each queue cines come before stills, since a B-line is judged as it moves."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

import pandas as pd

from lusdata.labels.clip_labels import (
    by_people,
    consensus_name,
    count_disputes,
    counts_in,
    for_a_third_person,
    frame_disputes,
    settled,
)
from lusdata.labels.zone_counts import ZONE_AT_A_VISIT
from lusdata.manifests.schemas import ANNOTATIONS, CLIPS, FRAMES, RATINGS, REVIEWS, SUBJECTS, ZONE_RATINGS
from lusdata.workspace.cohort import is_usable
from lusdata.workspace.labels import is_consensus
from lusdata.workspace.workspace import Workspace


@dataclass(frozen=True)
class Task:
    clip_id: str
    frame_index: int | None
    """The frame to mark. None where the clip is to be counted."""
    done: bool


def frames_to_mark(workspace: Workspace, chosen: pd.DataFrame) -> list[Task]:
    """The frames that `selecting.choose_frames` gave. One is done once anybody has labelled it.

    Patients take turns, so that a labeller who stops early has still seen many.
    """
    clips = _usable_clips(workspace)
    clips = clips[clips["clip_id"].isin(chosen["clip_id"])]
    clips = clips.assign(turn=clips.groupby(["patient_id", "still"]).cumcount())
    labelled = set(workspace.read(REVIEWS, ["frame_id"])["frame_id"].tolist())
    return _in_order(clips.sort_values(["still", "turn"], kind="stable"), _frame_tasks(chosen, labelled))


def clips_to_count(workspace: Workspace, person: str) -> list[Task]:
    """Every clip that can be counted, visit by visit. One is done once this person has counted it."""
    counts = counts_in(workspace.read(RATINGS))
    done = set(counts.loc[counts["labeller"] == person, "clip_id"].tolist())
    return [Task(clip_id, None, clip_id in done) for clip_id in _usable_clips(workspace)["clip_id"].tolist()]


def second_opinions(workspace: Workspace, person: str) -> list[Task]:
    """The frames and clips that another rater has labelled. One is done once this person has labelled it too."""

    def asked(judged: pd.DataFrame, item: str) -> tuple[list[object], set[object]]:
        people = by_people(judged)
        others = people[(people["labeller"] != person) & ~is_consensus(people)]
        # One who has settled a dispute has seen the others' work.
        seen = people.loc[people["labeller"] == consensus_name(person), item]
        mine = people.loc[people["labeller"] == person, item]
        return others.loc[~others[item].isin(seen), item].unique().tolist(), set(mine.tolist())

    return _tasks(workspace, *asked(workspace.read(REVIEWS), "frame_id"), *asked(_counts(workspace), "clip_id"))


def disagreements(workspace: Workspace, person: str) -> list[Task]:
    """The frames and counts that this person may settle. One is done once they have."""
    reviews, counts = workspace.read(REVIEWS), _counts(workspace)
    frames = for_a_third_person(frame_disputes(reviews, workspace.read(ANNOTATIONS)), reviews, "frame_id", person)
    clips = for_a_third_person(count_disputes(counts), counts, "clip_id", person)
    done_frames, done_clips = settled(reviews, "frame_id")["frame_id"], settled(counts, "clip_id")["clip_id"]
    return _tasks(workspace, frames, set(done_frames.tolist()), clips, set(done_clips.tolist()))


def labelled_clips(workspace: Workspace) -> set[str]:
    """The clips with a labelled frame or a rating, and those of a zone that was counted at their visit."""
    rated = [workspace.read(RATINGS, ["clip_id"])["clip_id"].tolist()]
    if len(counted := workspace.read(ZONE_RATINGS, ["clip_id", "zone"]).drop_duplicates()):
        clips = workspace.read(CLIPS, ["clip_id", "patient_id", "visit", "site"]).rename(columns={"site": "zone"})
        zones = counted.merge(clips.drop(columns="zone"), on="clip_id")[ZONE_AT_A_VISIT].drop_duplicates()
        rated.append(clips.merge(zones, on=ZONE_AT_A_VISIT)["clip_id"].tolist())
    frame_ids = workspace.read(REVIEWS, ["frame_id"])["frame_id"].tolist()
    return set(_frames(workspace, frame_ids)["clip_id"].tolist() if frame_ids else ()).union(*rated)


def clips_with_disputed_frames(workspace: Workspace) -> set[str]:
    """Those with a frame on which raters disagree, and which nobody has settled."""
    reviews = workspace.read(REVIEWS)
    frames = frame_disputes(reviews, workspace.read(ANNOTATIONS)).keys() - set(settled(reviews, "frame_id")["frame_id"])
    return set(_frames(workspace, frames)["clip_id"].tolist() if frames else ())


def clips_with_disputed_counts(workspace: Workspace) -> set[str]:
    """Those whose count raters disagree on, and which nobody has settled."""
    counts = _counts(workspace)
    return count_disputes(counts).keys() - set(settled(counts, "clip_id")["clip_id"])


def _counts(workspace: Workspace) -> pd.DataFrame:
    return counts_in(workspace.read(RATINGS))


def _usable_clips(workspace: Workspace) -> pd.DataFrame:
    """A visit's clips are in the order in which they were recorded, which tells their zones.

    A patient's visits are in the order of their keyed ids, which does not tell a rater which was first.
    """
    columns = ["clip_id", "patient_id", "visit", "site", "n_frames", "mode", "excluded"]
    clips = workspace.read(CLIPS, columns)
    clips = clips.assign(still=clips["n_frames"] == 1)[is_usable(clips)]
    times = workspace.read(SUBJECTS, ["clip_id", "scan_time_s"]) if workspace.has_private else SUBJECTS.rows()
    clips = clips.merge(times[["clip_id", "scan_time_s"]], how="left", on="clip_id")
    return clips.sort_values(["still", "patient_id", "visit", "scan_time_s", "site", "clip_id"])


def _frames(workspace: Workspace, frame_ids: Iterable[object]) -> pd.DataFrame:
    frames = workspace.read(FRAMES, ["frame_id", "clip_id", "frame_index"])
    return frames[frames["frame_id"].isin(list(frame_ids))]


def _frame_tasks(frames: pd.DataFrame, done: set[object]) -> list[Task]:
    rows = frames.sort_values("frame_index")[["clip_id", "frame_index", "frame_id"]].to_numpy().tolist()
    return [Task(clip_id, index, frame_id in done) for clip_id, index, frame_id in rows]


def _tasks(
    workspace: Workspace,
    frame_ids: Iterable[object],
    done_frames: set[object],
    clip_ids: Iterable[object],
    done_clips: set[object],
) -> list[Task]:
    """A clip's count comes before its frames."""
    counts = [Task(str(clip_id), None, clip_id in done_clips) for clip_id in clip_ids]
    return _in_order(_usable_clips(workspace), counts + _frame_tasks(_frames(workspace, frame_ids), done_frames))


def _in_order(clips: pd.DataFrame, tasks: Iterable[Task]) -> list[Task]:
    """Those that are of these clips, in their order."""
    by_clip = defaultdict(list)
    for task in tasks:
        by_clip[task.clip_id].append(task)
    return [task for clip_id in clips["clip_id"].tolist() for task in by_clip.get(clip_id, ())]
