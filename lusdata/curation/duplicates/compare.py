"""Spending a bounded effort on the proposed pairs of clips, the most promising first."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

from lusdata.curation.duplicates.align import Alignment, align
from lusdata.curation.duplicates.confirm import SAME_RECORDING, search_frames, similarity
from lusdata.errors import LusError
from lusdata.geometry import Grey
from lusdata.pixels.landmarks import Landmarks

Reader = Callable[[str, int], Grey]
"""From a clip's id and a frame's index to its thumbnail."""

Pair = tuple[int, int]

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
    score: float = 0.0


def confirmed_pairs(
    clips: Sequence[SearchedClip], proposed: Sequence[Pair], known: Mapping[Pair, float], read: Reader
) -> dict[Pair, float]:
    """The pairs of positions in `clips` that show one recording, with their similarity.

    `known` pairs were found before. They are always checked, so that new clips cannot crowd them out, and they stand
    if their frames cannot be read. The others share an allowance for fruitless work that grows with the number of
    clips, which bounds the time on a cohort whose scans all look alike.
    """
    candidates = []
    for pair in sorted({*proposed, *known}):
        short, long = sorted((clips[pair[0]], clips[pair[1]]), key=lambda clip: len(clip.frames))
        if alignment := align(short.landmarks, long.landmarks):
            candidates.append(_Candidate(pair, short, long, alignment))

    looked_at, spare_looks = [], 60 + len(clips) // 3
    for candidate in sorted(candidates, key=lambda candidate: -candidate.alignment.places):
        if spare_looks > 0 or candidate.pair in known or candidate.alignment.places >= _SURE_PLACES:
            with _unless_unreadable(candidate, known):
                held, aligned = map(read, (candidate.short.clip_id, candidate.long.clip_id), candidate.alignment.frames)
                candidate.score = similarity(held, aligned, candidate.alignment)
                looked_at.append(candidate)
            spare_looks -= candidate.score < SAME_RECORDING

    spare_frames = 120 + len(clips) // 6
    for candidate in sorted(looked_at, key=lambda candidate: -candidate.score - candidate.alignment.places / 200):
        if candidate.score < SAME_RECORDING and (spare_frames > 0 or candidate.pair in known):
            with _unless_unreadable(candidate, known):
                held = read(candidate.short.clip_id, candidate.alignment.frames[0])
                read_long = partial(read, candidate.long.clip_id)
                scores = search_frames(held, read_long, candidate.long.frames, candidate.alignment, candidate.score)
                candidate.score = max([candidate.score, *scores])
                spare_frames -= len(scores) * (candidate.score < SAME_RECORDING)
    return {candidate.pair: candidate.score for candidate in candidates if candidate.score >= SAME_RECORDING}


@contextmanager
def _unless_unreadable(candidate: _Candidate, known: Mapping[Pair, float]) -> Iterator[None]:
    try:
        yield
    except LusError as error:
        _log.warning("%s and %s could not be compared. %s", candidate.short.clip_id, candidate.long.clip_id, error)
        candidate.score = known.get(candidate.pair, 0)
