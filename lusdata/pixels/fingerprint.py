"""A small summary of a clip's frames, for the duplicate search.

Format 1 is the byte 1, then up to 448 `LANDMARK` records from a few frames spread over the clip. It holds no pixels.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from lusdata.geometry import Grey
from lusdata.pixels.landmarks import LANDMARK, Landmarks, distances, find_landmarks, thumbnail

_VERSION = b"\x01"
_FRAMES_PER_KEY = 18
_MAX_KEYS = 16
_MAX_KEPT = 48
_LANDMARKS_PER_KEY = 128
_MAX_LANDMARKS = 448
_REPEAT_BITS = 10


class Fingerprinter:
    """Give it each written frame in order. It keeps an evenly thinned sample, so its memory is bounded."""

    def __init__(self) -> None:
        self._frames = 0
        self._shown = 0
        self._stride = 4
        self._kept: list[tuple[int, Grey]] = []
        self._last: tuple[int, Grey] | None = None

    def add(self, frame: Grey, *, blank: bool) -> None:
        if not blank:
            if self._shown % self._stride == 0:
                self._kept.append((self._frames, thumbnail(frame)))
            if len(self._kept) > _MAX_KEPT:
                self._kept, self._stride = self._kept[::2], self._stride * 2
            self._last = self._frames, frame.copy()
            self._shown += 1
        self._frames += 1

    def result(self) -> bytes:
        kept = dict(self._kept)
        if self._last:
            kept[self._last[0]] = thumbnail(self._last[1])
        return _VERSION + clip_landmarks({key: kept[key] for key in key_frames(list(kept), self._shown)}).tobytes()


def key_frames(indices: Sequence[int], n_frames: int) -> list[int]:
    """A few of these frame indices, evenly spread, for a clip with this many frames that are not blank.

    The first and last are among them, since those are the frames most often saved as stills.
    """
    count = min(len(indices), 2 + n_frames // _FRAMES_PER_KEY, _MAX_KEYS)
    return [indices[round(place)] for place in np.linspace(0, len(indices) - 1, count)]


def clip_landmarks(thumbnails: Mapping[int, Grey]) -> Landmarks:
    """The landmarks of these frames, by index. Each frame adds what the earlier ones did not show."""
    marks = np.empty(0, LANDMARK)
    for done, (index, small) in enumerate(thumbnails.items()):
        found = find_landmarks(small, _LANDMARKS_PER_KEY)
        found["frame"] = index
        new = found[distances(found, marks).min(axis=1, initial=64) > _REPEAT_BITS]
        marks = np.concatenate([marks, new[: (_MAX_LANDMARKS - len(marks)) // (len(thumbnails) - done)]])
    return marks


def decode_fingerprint(fingerprint: bytes) -> Landmarks | None:
    """None unless it is whole and of this format."""
    size = len(fingerprint) - len(_VERSION)
    if not fingerprint.startswith(_VERSION) or size % LANDMARK.itemsize or size > _MAX_LANDMARKS * LANDMARK.itemsize:
        return None
    return np.frombuffer(fingerprint, LANDMARK, offset=len(_VERSION))
