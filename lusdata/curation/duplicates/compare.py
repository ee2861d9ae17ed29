"""Spending a bounded effort on the proposed pairs of clips, the most promising first."""

import logging
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

import numpy as np

from lusdata.curation.duplicates.align import Alignment, align
from lusdata.curation.duplicates.confirm import SAME_RECORDING, search_frames, similarity
from lusdata.curation.duplicates.propose import Ints, Pair
from lusdata.errors import LusError
from lusdata.geometry import Grey
from lusdata.preprocess.fingerprint import Landmarks

Reader = Callable[[str, int], Grey]
"""From a clip's id and a frame's index to its thumbnail."""

LISTED_IN_FULL = 200
"""Once this many pairs are found, one is worth comparing only if it could tie patients who are not tied yet."""

# Landmarks that agree at this many places always earn a look at the frames.
_SURE_PLACES = 35

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class SearchedClip:
    clip_id: str
    patient_id: str
    frames: list[int]
    """The indices of those that are not blank."""
    landmarks: Landmarks


@dataclass
class _Candidate:
    pair: Pair
    short: SearchedClip
    long: SearchedClip
    alignment: Alignment
    score: float | None = None
    """None until its frames are looked at."""


class Comparison:
    """Collects the pairs of `clips` that show one recording.

    `known` pairs were found before. New clips cannot crowd them out, and they stand if their frames cannot be read.
    `dismissed` pairs are never compared, and tie no one.
    """

    def __init__(
        self, clips: Sequence[SearchedClip], read: Reader, known: Mapping[Pair, float], dismissed: Collection[Pair]
    ) -> None:
        self.found: dict[Pair, float] = {}
        """With their similarity."""
        self._clips, self._read, self._known, self._dismissed = clips, read, known, dismissed
        self._patients = np.unique([clip.patient_id for clip in clips], return_inverse=True)[1]
        self._groups = self._patients.copy()
        self._aligned: set[Pair] = set()
        self._candidates: dict[Pair, _Candidate] = {}

    @property
    def owners(self) -> Ints:
        """A number for each clip. Two clips with one number are not worth comparing."""
        return self._patients if len(self.found) < LISTED_IN_FULL else self._groups

    def accept(self, pair: Pair, score: float) -> None:
        if score >= SAME_RECORDING and pair not in self._dismissed:
            self.found[pair] = score
            if (one := self._groups[pair[0]]) != (other := self._groups[pair[1]]):
                self._groups[self._groups == one] = other

    def offer(self, pairs: Iterable[Pair]) -> None:
        """Align each pair, and look at once at those that align well, since each may spare the work on many others."""
        for pair in pairs:
            if self._is_open(pair) and pair not in self._aligned:
                self._aligned.add(pair)
                short, long = sorted((self._clips[place] for place in pair), key=lambda clip: len(clip.frames))
                if alignment := align(short.landmarks, long.landmarks):
                    self._candidates[pair] = _Candidate(pair, short, long, alignment)
                    if alignment.places >= _SURE_PLACES:
                        self._look(self._candidates[pair])

    def settle_doubts(self) -> None:
        """The other pairs share an allowance for fruitless work, which bounds the time if all scans look alike."""
        spare_looks = 60 + len(self._clips) // 3
        for one in self._best_first(lambda one: one.alignment.places):
            if one.score is None and self._is_open(one.pair) and (spare_looks > 0 or one.pair in self._known):
                self._look(one)
                spare_looks -= one.pair not in self.found
        spare_frames = 120 + len(self._clips) // 6
        for one in self._best_first(lambda one: (one.score or 0) + one.alignment.places / 200):
            if one.score is not None and self._is_open(one.pair) and (spare_frames > 0 or one.pair in self._known):
                with self._unless_unreadable(one):
                    held = self._read(one.short.clip_id, one.alignment.frames[0])
                    read_long = partial(self._read, one.long.clip_id)
                    scores = search_frames(held, read_long, one.long.frames, one.alignment, one.score)
                    self.accept(one.pair, max(scores, default=0))
                    spare_frames -= len(scores) * (one.pair not in self.found)

    def _best_first(self, promise: Callable[[_Candidate], float]) -> list[_Candidate]:
        return sorted(self._candidates.values(), key=lambda one: (-promise(one), one.pair))

    def _is_open(self, pair: Pair) -> bool:
        return self.owners[pair[0]] != self.owners[pair[1]] and pair not in self.found and pair not in self._dismissed

    def _look(self, candidate: _Candidate) -> None:
        with self._unless_unreadable(candidate):
            held, other = map(self._read, (candidate.short.clip_id, candidate.long.clip_id), candidate.alignment.frames)
            candidate.score = similarity(held, other, candidate.alignment)
            self.accept(candidate.pair, candidate.score)

    @contextmanager
    def _unless_unreadable(self, candidate: _Candidate) -> Iterator[None]:
        try:
            yield
        except LusError as error:
            _log.warning("%s and %s could not be compared. %s", candidate.short.clip_id, candidate.long.clip_id, error)
            del self._candidates[candidate.pair]
            self.accept(candidate.pair, self._known.get(candidate.pair, 0))
