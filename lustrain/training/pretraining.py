"""Pretraining a backbone with DetCo: which frames it uses, which views of them a step sees, and its result."""

import logging
from collections.abc import Mapping
from functools import partial

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lusdata.advice import Advice, Option
from lusdata.disk import StrPath
from lusdata.errors import LusError
from lusdata.geometry import FRAME_HEIGHT, FRAME_WIDTH
from lusdata.manifests.schemas import Split
from lusdata.workspace.workspace import Workspace
from lustrain.data.roles import TRAINING_SPLITS, data_rows, evenly_spaced, split_frames
from lustrain.models.backbone import Backbone
from lustrain.models.detco.model import DetCo
from lustrain.models.detco.views import draw_global, draw_jigsaw
from lustrain.models.ranks import Ranks
from lustrain.models.tensors import encode_tensors
from lustrain.runs.folder import RunFolder
from lustrain.runs.provenance import LevelSummary, PretrainSummary
from lustrain.runs.stage_settings import PretrainSettings
from lustrain.training.batches import Arrays, shuffled_items, step_generator
from lustrain.training.cache import Pixels, cached_frames
from lustrain.training.stage import Plan, Request, Run, overrides, run_stage
from lustrain.training.trainer import Task

Rows = NDArray[np.int64]

_CLIP_GAP = 2**32
"""Puts the clips on one time line, too far apart for any window to span two."""
_COLLAPSED_BELOW = 0.25
"""The spread at which any two frames' vectors have a cosine of 0.97."""

_log = logging.getLogger(__name__)


def pretrain(
    *,
    workspace: StrPath = ".",
    preset: str | None = None,
    config: StrPath | None = None,
    name: str | None = None,
    backbone: StrPath | None = None,
    seed: int | None = None,
    steps: int | None = None,
    fold: int | None = None,
    settings: Mapping[str, object] | None = None,
    device: str = "auto",
    devices: int = 1,
    workers: int | None = None,
    resume: bool = False,
    overwrite: bool = False,
) -> Run:
    """Pretrain a backbone with DetCo on the frames of `pretrain` and `train` patients, into runs/NAME.

    The preset is `standard` on CUDA and `small` elsewhere unless named. `config`, then `settings`, then the named
    options override it. An unfinished run with the same settings and data is resumed.

    >>> run = lustrain.pretrain(workspace="study", name="short", preset="demo", steps=2, settings={"jitter": 0.2})
    >>> run.folder.name, run.backbone
    ('short', 'random weights')
    """
    given = overrides(settings, preset=preset, backbone=backbone, seed=seed, steps=steps, fold=fold)
    request = Request(workspace, config, name, given, device, devices, workers, resume, overwrite)
    return run_stage(PretrainSettings, plan_pretraining, request)


def plan_pretraining(workspace: Workspace, settings: PretrainSettings) -> Plan[PretrainSettings]:
    """Choose the frames."""
    frames = split_frames(workspace, settings.fold)
    splits = TRAINING_SPLITS if settings.use_train_frames else [Split.PRETRAIN]
    frames = frames[frames["split"].isin(splits) & ~frames["blank"]]
    if frames.empty:
        use_more = Advice(", or use {}", Option("settings", {"use_train_frames": "true"}))
        problem = f"No {' or '.join(splits)} patient has a frame to pretrain on."
        raise LusError(problem, "Ingest and split more{}.", "" if settings.use_train_frames else use_more)
    return plan_on_frames(workspace, frames, settings)


def plan_on_frames(workspace: Workspace, frames: pd.DataFrame, settings: PretrainSettings) -> Plan[PretrainSettings]:
    """Thin these frames out, and fit the run's length and its queue to them."""
    frames = evenly_spaced(frames, settings.frames_per_clip)
    fitted = dict(settings.length_on(len(frames)))
    if settings.fit_queue_to_data:
        fitted["queue_size"] = max(settings.batch_size, min(settings.queue_size, len(frames)))
    if frames["clip_id"].nunique() == 1 and not settings.same_clip_negatives:
        _log.warning("There is only one clip to pretrain on, so its own frames must serve as negatives.")
        fitted["same_clip_negatives"] = True
    return Plan(data_rows(frames, "pretrain"), fitted, partial(Pretraining, workspace, frames))


class Pretraining(Task):
    model: DetCo

    def __init__(
        self, workspace: Workspace, frames: pd.DataFrame, backbone: Backbone, settings: PretrainSettings, ranks: Ranks
    ) -> None:
        width = round(settings.cache_height * FRAME_WIDTH / FRAME_HEIGHT)
        pictures = cached_frames(workspace, frames, width, settings.cache_height)
        self.model, self.kept = DetCo(backbone, settings, ranks), {}
        self.draw = ViewSampler(frames, pictures, settings, ranks).draw

    def review(self, done: int, recent: Mapping[str, float]) -> dict[str, float]:
        return {f"review/{name}": recent[f"{name}/layer4"] for name in ("accuracy", "spread")}

    def finish(self, recent: Mapping[str, float], folder: RunFolder) -> tuple[bytes, PretrainSummary]:
        """Keep the last weights: accuracy can peak while the queues still hold noise, so it is no guide."""
        levels = {
            level: LevelSummary(
                loss=recent[f"level_loss/{level}"],
                accuracy=recent[f"accuracy/{level}"],
                spread=recent[f"spread/{level}"],
            )
            for level in ("layer1", "layer2", "layer3", "layer4")
        }
        if collapsed := levels["layer4"].spread < _COLLAPSED_BELOW:
            _log.warning("The encoder gives all frames nearly one vector. Train for longer, or lower learning_rate.")
        weights = encode_tensors(self.model.query_encoder.backbone.state_dict())
        return weights, PretrainSummary(loss=recent["loss"], levels=levels, collapsed=collapsed)


class ViewSampler:
    """Draws a step's pairs of frames, and the windows of their views."""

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
        count, share = settings.batch_size, self._ranks.share(settings.batch_size)
        queries = self._queries(rng, step)
        shuffle = rng.permutation(count)
        batch: Arrays = {"clips": self._clips[queries], "key_places": shuffle.argsort()}
        shape = (self._pictures.shape[1], self._pictures.shape[2])
        for side, rows in (("query", queries), ("key", self._positives(rng, queries)[shuffle])):
            batch[f"{side}_pictures"] = self._pictures[rows[share]]
            for kind, draw_views in (("global", draw_global), ("jigsaw", draw_jigsaw)):
                windows, tone = draw_views(rng, count, shape, settings)
                batch |= {f"{side}_{kind}_windows": windows[share], f"{side}_{kind}_tone": tone[share]}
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
        first, past_last = self._times.searchsorted(times - window), self._times.searchsorted(times + window, "right")
        return np.asarray(rng.integers(first, past_last))
