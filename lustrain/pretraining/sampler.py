"""Which frames a pretraining step sees, and which views of them."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lustrain.data.cache import Pixels
from lustrain.data.loader import Arrays, shuffled_items, step_generator
from lustrain.pretraining.settings import PretrainSettings
from lustrain.pretraining.views import draw_global, draw_jigsaw
from lustrain.runs.ranks import Ranks

Rows = NDArray[np.int64]

_CLIP_GAP = 2**32
"""Puts the clips on one time line, too far apart for any window to span two."""


class Sampler:
    def __init__(self, frames: pd.DataFrame, pictures: Pixels, settings: PretrainSettings, ranks: Ranks) -> None:
        """`frames` is sorted by clip and frame index, and `pictures` holds one picture for each."""
        self._pictures, self._settings, self._ranks = pictures, settings, ranks
        _, self._clip_starts, self._clips, self._clip_sizes = np.unique(
            pd.factorize(frames["clip_id"])[0], return_index=True, return_inverse=True, return_counts=True
        )
        self._times = self._clips * _CLIP_GAP + frames["frame_index"].to_numpy(np.int64)

    def draw(self, step: int) -> Arrays:
        """This rank's queries, and its share of the whole batch's keys after shuffling them.

        `clips` and `key_places`, which undoes the shuffle, cover the whole batch.
        """
        settings, rng = self._settings, step_generator(self._settings.seed, step)
        count, own = settings.batch_size, self._ranks.share(settings.batch_size)
        queries = self._queries(rng, step)
        shuffle = rng.permutation(count)
        batch: Arrays = {"clips": self._clips[queries], "key_places": shuffle.argsort()}
        shape = (self._pictures.shape[1], self._pictures.shape[2])
        for side, rows in (("query", queries), ("key", self._positives(rng, queries)[shuffle])):
            batch[f"{side}_pictures"] = self._pictures[rows[own]]
            for kind, draw_views in (("global", draw_global), ("jigsaw", draw_jigsaw)):
                windows, tone = draw_views(rng, count, shape, settings)
                batch |= {f"{side}_{kind}_windows": windows[own], f"{side}_{kind}_tone": tone[own]}
        return batch

    def _queries(self, rng: np.random.Generator, step: int) -> Rows:
        seed, size = self._settings.seed, self._settings.batch_size
        if not self._settings.even_over_clips:
            return shuffled_items(len(self._clips), seed=seed, step=step, batch_size=size)
        clips = shuffled_items(len(self._clip_sizes), seed=seed, step=step, batch_size=size)
        return np.asarray(self._clip_starts[clips] + rng.integers(self._clip_sizes[clips]))

    def _positives(self, rng: np.random.Generator, queries: Rows) -> Rows:
        """For each query, a frame of its clip at most `positive_window` frames away; perhaps itself."""
        window, times = min(self._settings.positive_window, _CLIP_GAP // 4), self._times[queries]
        return rng.integers(self._times.searchsorted(times - window), self._times.searchsorted(times + window, "right"))
