"""What is stored about one clip: each labeller's marks on its frames, their counts, and where they disagree."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

import pandas as pd

from lusdata.b_line_count import HIGHEST_COUNT
from lusdata.errors import LusError
from lusdata.labels.reviews import Review, marks_in
from lusdata.labels.shapes import Mark
from lusdata.manifests.frames import frame_id_of
from lusdata.manifests.schemas import ANNOTATIONS, CLIPS, RATINGS, REVIEWS, LabellerKind
from lusdata.manifests.table import Record
from lusdata.workspace.labels import CONSENSUS, agreed_labels, deciding, is_consensus
from lusdata.workspace.workspace import Workspace

Count = int | Literal["n/a"]
"""From 0 to 10, or not assessable."""
NOT_ASSESSABLE: Literal["n/a"] = "n/a"


@dataclass(frozen=True)
class Work:
    """One labeller's marks on one frame."""

    marks: tuple[Mark, ...] = ()
    """The B-lines, then the pleura."""
    finished: bool = False
    """The frame is labelled, so that with no B-line it is a negative. Unfinished work trains nothing."""


@dataclass(frozen=True)
class ClipLabels:
    """Everyone's work on a clip. What one labeller may see of it is for `blinding.labeller_view` to say."""

    clip: Record
    """Its row of `clips`."""
    frame_indices: dict[int, int]
    """By frame id."""
    reviews: pd.DataFrame
    annotations: pd.DataFrame
    counts: pd.DataFrame
    """As `counts_in` gives them."""

    @classmethod
    def read(cls, workspace: Workspace, clip_id: str) -> "ClipLabels":
        clips = workspace.read(CLIPS)
        if not (found := CLIPS.records(clips[clips["clip_id"] == clip_id])):
            raise LusError(f"{workspace.root} has no ingested clip {clip_id}.")
        indices = {frame_id_of(clip_id, index): index for index in range(found[0]["n_frames"])}
        reviews, annotations, ratings = map(workspace.read, (REVIEWS, ANNOTATIONS, RATINGS))
        reviews = reviews[reviews["frame_id"].isin(list(indices))]
        annotations = annotations[annotations["image_id"].isin(list(indices))]
        return cls(found[0], indices, reviews, annotations, counts_in(ratings[ratings["clip_id"] == clip_id]))

    def work_of(self, labeller: str) -> dict[int, Work]:
        """By frame index."""
        finished = set(self.reviews.loc[self.reviews["labeller"] == labeller, "frame_id"].tolist())
        marks = marks_in(self.annotations[self.annotations["labeller"] == labeller])
        return {
            self.frame_indices[frame_id]: Work(in_order(marks[frame_id, labeller]), frame_id in finished)
            for frame_id in finished | {frame_id for frame_id, _ in marks}
        }

    def count_of(self, labeller: str) -> Count | None:
        return next(iter(self.counts.loc[self.counts["labeller"] == labeller, "count"]), None)

    def frames_to_settle(self, person: str) -> dict[int, list[str]]:
        """By frame index, the raters between whom this person may decide."""
        disputes = for_a_third_person(frame_disputes(self.reviews, self.annotations), self.reviews, "frame_id", person)
        return {self.frame_indices[frame_id]: raters for frame_id, raters in disputes.items()}

    def count_to_settle(self, person: str) -> list[str]:
        """The raters between whose counts this person may decide. It is empty if they may not."""
        return for_a_third_person(count_disputes(self.counts), self.counts, "clip_id", person).get(
            self.clip["clip_id"], []
        )


def in_order(marks: Iterable[Mark]) -> tuple[Mark, ...]:
    """Sort marks as they are stored, so that equal work compares equal."""
    return Review.of(LabellerKind.HUMAN, marks).marks


def counts_in(ratings: pd.DataFrame) -> pd.DataFrame:
    """Those of these rows of `ratings` that count their clip, with a `Count` in the column `count`."""
    rows = ratings[ratings["b_line_count"].notna() | ~ratings["assessable"].fillna(True)]
    counts = [NOT_ASSESSABLE if pd.isna(n) else min(int(n), HIGHEST_COUNT) for n in rows["b_line_count"].tolist()]
    return rows.assign(count=pd.Series(counts, rows.index, object))


def by_people(judged: pd.DataFrame) -> pd.DataFrame:
    """Those reviews or ratings that are not known to be a model's."""
    return judged[judged["labeller_kind"] != LabellerKind.MODEL]


def consensus_name(person: str) -> str:
    """The labeller under whom a person's consensus labels are stored."""
    return f"{CONSENSUS} ({person})"


def frame_disputes(reviews: pd.DataFrame, annotations: pd.DataFrame) -> dict[int, list[str]]:
    """By frame id, the raters who disagree, whether or not that has been settled since."""
    raters = _raters(reviews, "frame_id")
    return _names(raters, "frame_id", agreed_labels(raters, annotations).disputed) if len(raters) else {}


def count_disputes(counts: pd.DataFrame) -> dict[str, list[str]]:
    """By clip id, the raters of each clip on which no count has a majority."""
    raters = _raters(counts, "clip_id")
    clip_ids = raters["clip_id"].tolist()
    sizes, votes = Counter(clip_ids), Counter(zip(clip_ids, raters["count"].tolist(), strict=True))
    agreed = {clip_id for (clip_id, _), number in votes.items() if 2 * number > sizes[clip_id]}
    return _names(raters, "clip_id", sizes.keys() - agreed)


def settled(judged: pd.DataFrame, item: str) -> pd.DataFrame:
    """The consensus labels among these reviews or counts, as the columns `item` and `labeller`."""
    people = by_people(judged)
    return people.loc[is_consensus(people), [item, "labeller"]]


def for_a_third_person[Id](
    disputes: dict[Id, list[str]], judged: pd.DataFrame, item: str, person: str
) -> dict[Id, list[str]]:
    """The disputes in which this person has no part, and that nobody else has settled."""
    if not disputes or not person:
        return {}
    consensus = settled(judged, item)
    closed = set(consensus.loc[consensus["labeller"] != consensus_name(person), item].tolist())
    closed.update(judged.loc[judged["labeller"] == person, item].tolist())
    return {key: raters for key, raters in disputes.items() if key not in closed}


def _raters(judged: pd.DataFrame, item: str) -> pd.DataFrame:
    """The work that would decide if nobody had settled anything, where there is that of several."""
    people = by_people(judged)
    people = people[people.duplicated(item, keep=False)]
    return deciding(people[~is_consensus(people)], item) if len(people) else people


def _names[Id](raters: pd.DataFrame, item: str, disputed: Iterable[Id]) -> dict[Id, list[str]]:
    names: dict[Id, list[str]] = {key: [] for key in sorted(disputed)}  # type: ignore[type-var]
    for key, labeller in zip(raters[item].tolist(), raters["labeller"].tolist(), strict=True):
        names.get(key, []).append(labeller)
    return names
