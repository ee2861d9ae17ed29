"""The duplicate search over a workspace, which spends a bounded effort on the most promising pairs of clips."""

import logging
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise

import numpy as np
import pandas as pd

from lusdata.advice import Advice
from lusdata.curation.duplicates.clips import (
    SearchedClip,
    ThumbnailReader,
    distorted_pairs,
    searchable_clips,
    thumbnail_reader,
)
from lusdata.curation.duplicates.compare import SAME_RECORDING, Alignment, align, search_frames, similarity
from lusdata.curation.duplicates.dismissals import dismissed_pairs
from lusdata.curation.duplicates.propose import Ints, Pair, obvious_pairs, propose
from lusdata.curation.duplicates.reshaping import reshaped_clips
from lusdata.curation.duplicates.views import View
from lusdata.display import progress
from lusdata.errors import LusError
from lusdata.geometry import Grey
from lusdata.manifests.schemas import FINGERPRINTS, LINKS
from lusdata.workspace.workspace import Workspace

LISTED_IN_FULL = 200
"""Once this many pairs are found, another is only compared if it could link patients who are not linked yet."""
_SURE_PLACES = 35
"""Clips whose landmarks agree at this many places always have their frames compared."""
_COLUMNS = {"clip_id": str, "other_clip_id": str, "patient_id": str, "other_patient_id": str, "similarity": float}

_log = logging.getLogger(__name__)


@dataclass(eq=False)
class _Candidate:
    pair: Pair
    short: SearchedClip
    long: SearchedClip
    alignment: Alignment
    similarity: float | None = None
    """Of the two aligned frames, once they have been compared."""


def find_duplicates(workspace: Workspace, patient_ids: Collection[str] | None = None) -> pd.DataFrame:
    """The pairs of clips that show one recording under two patients. It writes only a cache, and reads no identifier.

    Columns: `clip_id`, `other_clip_id`, their `patient_id` (the lesser) and `other_patient_id`, and `similarity`,
    from 0.5 to 1. Blank frames, excluded clips and dismissed pairs are left out. Beyond 200 pairs, the list may
    hold only enough of them to link the same patients. `patient_ids` limits the search to those patients.
    """
    fingerprints, read = workspace.read(FINGERPRINTS), thumbnail_reader(workspace)
    clips = list(searchable_clips(workspace, read, patient_ids))
    position = {clip.clip_id: number for number, clip in enumerate(clips)}

    def pair_of(one: str, other: str) -> Pair:
        return min(position[one], position[other]), max(position[one], position[other])

    stored = workspace.read(LINKS, ["clip_id", "other_clip_id", "similarity"]).dropna().itertuples(index=False)
    known = {pair_of(one, other): score for one, other, score in stored if one in position and other in position}
    dismissed = {pair_of(*pair) for pair in dismissed_pairs(fingerprints) if len(pair & position.keys()) == 2}
    search = _PairSearch(clips, read, known, dismissed)
    for pair in _identical_cines(clips):
        search.accept(pair, 1.0)
    with progress("Searching for duplicates", 4) as advance:
        # Plain copies come first: once their patients are linked, the full search passes over their many matches.
        for proposer in (obvious_pairs, propose):
            pairs = proposer([clip.landmarks for clip in clips], search.owners)
            search.align_pairs((clips[one], clips[other]) for one, other in pairs)
            advance(1)
        search.align_pairs((clips[one], clips[other]) for one, other in sorted(known))
        search.compare_weak_candidates()
        advance(1)
        views = reshaped_clips(workspace, clips, read, update_cache=patient_ids is None)
        search.align_pairs(distorted_pairs(views, search.owners, sorted(known.keys() - search.found.keys())))
        search.compare_weak_candidates()

    rows = []
    for pair, score in search.found.items():
        one, other = sorted((clips[number] for number in pair), key=lambda clip: clip.patient_id)
        rows.append((one.clip_id, other.clip_id, one.patient_id, other.patient_id, round(score, 2)))
    return pd.DataFrame(sorted(rows), columns=list(_COLUMNS)).astype(_COLUMNS)


def find_twins(workspace: Workspace, clip_id: str) -> list[str]:
    """The clips, of any patient, that are plain copies of this one's recording. Flipped or squashed ones are missed."""
    read = thumbnail_reader(workspace)
    # With one owner for all the others, only pairs with this clip are compared.
    clips = [replace(clip, patient_id=str(clip.clip_id == clip_id)) for clip in searchable_clips(workspace, read)]
    search = _PairSearch(clips, read, {}, ())
    search.align_pairs(
        (clips[one], clips[other]) for one, other in propose([c.landmarks for c in clips], search.owners)
    )
    search.compare_weak_candidates()
    return sorted({clips[number].clip_id for pair in search.found for number in pair} - {clip_id})


def _identical_cines(clips: Sequence[SearchedClip]) -> list[Pair]:
    """These are found without landmarks, and so however dark they are."""
    copies: dict[str, dict[str, int]] = {}
    for number, clip in enumerate(clips):
        if clip.cine_sha256:
            copies.setdefault(clip.cine_sha256, {}).setdefault(clip.patient_id, number)
    return [pair for by_patient in copies.values() for pair in pairwise(by_patient.values())]


class _PairSearch:
    """Collects in `found` the pairs of `clips` that show one recording, each with its similarity.

    `known` pairs were found before. New clips cannot crowd them out, and they stand if their frames cannot be read.
    `dismissed` pairs are never compared, and link no one.
    """

    def __init__(
        self,
        clips: Sequence[SearchedClip],
        read: ThumbnailReader,
        known: Mapping[Pair, float],
        dismissed: Collection[Pair],
    ) -> None:
        self.found: dict[Pair, float] = {}
        self._clips, self._read_plain, self._known, self._dismissed = clips, read, known, dismissed
        self._patients = np.unique([clip.patient_id for clip in clips], return_inverse=True)[1]
        self._groups = self._patients.copy()
        self._aligned: set[tuple[Pair, View, View]] = set()
        self._candidates: list[_Candidate] = []

    @property
    def owners(self) -> Ints:
        """For each clip, the number of its patient or of their linked group. One owner's clips are not compared."""
        return self._patients if len(self.found) < LISTED_IN_FULL else self._groups

    def accept(self, pair: Pair, score: float) -> None:
        """Record the pair if its similarity is high enough."""
        if score >= SAME_RECORDING and pair not in self._dismissed:
            self.found[pair] = score
            if (one := self._groups[pair[0]]) != (other := self._groups[pair[1]]):
                self._groups[self._groups == one] = other

    def align_pairs(self, pairs: Iterable[tuple[SearchedClip, SearchedClip]]) -> None:
        """Align each pair. Those that align well are compared at once, as each may spare the work on many others."""
        for one, other in pairs:
            pair = one.number, other.number
            if self._is_undecided(pair) and (pair, one.view, other.view) not in self._aligned:
                self._aligned.add((pair, one.view, other.view))
                short, long = sorted((one, other), key=lambda clip: len(clip.frames))
                if alignment := align(short.landmarks, long.landmarks):
                    self._candidates.append(_Candidate(pair, short, long, alignment))
                    if alignment.places >= _SURE_PLACES:
                        self._compare(self._candidates[-1])

    def compare_weak_candidates(self) -> None:
        """Compare the other aligned pairs. Comparisons that find nothing are limited, in case all scans look alike."""
        pairs_left = 60 + len(self._clips) // 3
        for one in self._best_first(lambda one: one.alignment.places):
            if one.similarity is None and self._is_undecided(one.pair) and (pairs_left > 0 or one.pair in self._known):
                self._compare(one)
                pairs_left -= one.pair not in self.found
        frames_left = 120 + len(self._clips) // 6
        for one in self._best_first(lambda one: (one.similarity or 0) + one.alignment.places / 200):
            if (
                one.similarity is not None
                and self._is_undecided(one.pair)
                and (frames_left > 0 or one.pair in self._known)
            ):
                with self._unless_unreadable(one):
                    fixed = self._read(one.short, one.alignment.frames[0])
                    read_long = partial(self._read, one.long)
                    scores = search_frames(fixed, read_long, one.long.frames, one.alignment, one.similarity)
                    self.accept(one.pair, max(scores, default=0))
                    frames_left -= len(scores) * (one.pair not in self.found)
        self._candidates.clear()

    def _read(self, clip: SearchedClip, frame_index: int) -> Grey:
        return clip.view.of(self._read_plain(clip.clip_id, frame_index))

    def _best_first(self, promise: Callable[[_Candidate], float]) -> list[_Candidate]:
        return sorted(self._candidates, key=lambda one: (-promise(one), one.pair))

    def _is_undecided(self, pair: Pair) -> bool:
        return self.owners[pair[0]] != self.owners[pair[1]] and pair not in self.found and pair not in self._dismissed

    def _compare(self, candidate: _Candidate) -> None:
        with self._unless_unreadable(candidate):
            one, other = map(self._read, (candidate.short, candidate.long), candidate.alignment.frames)
            candidate.similarity = similarity(one, other, candidate.alignment)
            self.accept(candidate.pair, candidate.similarity)

    @contextmanager
    def _unless_unreadable(self, candidate: _Candidate) -> Iterator[None]:
        try:
            yield
        except LusError as error:
            clip_ids = candidate.short.clip_id, candidate.long.clip_id
            _log.warning(Advice("{} and {} could not be compared. {}", *clip_ids, error.message))
            self._candidates.remove(candidate)
            self.accept(candidate.pair, self._known.get(candidate.pair, 0))
