"""The settings that only pretraining has, and those that only fine-tuning has."""

import math
from itertools import pairwise
from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from lustrain.detections import DEFAULT_THRESHOLD
from lustrain.runs.settings import Layer, Settings, Share, Stage

Area = Annotated[float, Field(gt=0, le=1)]
BoxLoss = Literal["eiou", "iou", "smooth_l1"]
Side = Annotated[int, Field(ge=64, le=2048)]
Count = Annotated[int, Field(ge=4, le=4096)]
Sizes = Annotated[tuple[PositiveFloat, ...], Field(min_length=1)]

PATCHES = 9
"""In a jigsaw view."""
_LAST_STRIDE = 32
_THRESHOLD_AFTER_SIMULATION = 0.7
"""The simulator teaches fainter lines than labellers outline. `benchmarks.few_labels` shows F1 at other thresholds."""


class PretrainSettings(Settings):
    stage: ClassVar[Stage] = Stage.PRETRAIN

    use_train_frames: bool
    frames_per_clip: NonNegativeInt
    even_over_clips: bool
    positive_window: NonNegativeInt
    same_clip_negatives: bool

    cache_height: Annotated[int, Field(ge=16, le=480)]
    view_size: Annotated[int, Field(ge=48, le=1024)]
    patch_size: Annotated[int, Field(ge=16, le=1024)]
    min_view_area: Area
    min_jigsaw_area: Area
    jitter: Share

    embedding_size: Annotated[int, Field(ge=2, le=4096)]
    local_hidden_factor: Annotated[int, Field(ge=1, le=9)]
    head_norm: bool
    level_weights: tuple[NonNegativeFloat, NonNegativeFloat, NonNegativeFloat, NonNegativeFloat]
    temperature: PositiveFloat
    key_momentum: Share
    queue_size: Annotated[PositiveInt, Field(le=2**20)]
    fit_queue_to_data: bool

    @property
    def smallest_sub_batch(self) -> int:
        return 2 if self.head_norm else 1

    @property
    def picture_shape(self) -> tuple[int, int]:
        return self.view_size, self.view_size

    @property
    def pixels_per_frame(self) -> int:
        return self.view_size**2 + PATCHES * self.patch_size**2

    @property
    def awkward_sizes(self) -> dict[str, int]:
        return {"patch_size": _LAST_STRIDE} if self.patch_size < _LAST_STRIDE else {}

    @model_validator(mode="after")
    def _check_sizes(self) -> Self:
        if self.queue_size < self.batch_size:
            raise ValueError("`queue_size` must be at least `batch_size`")
        return self


class FinetuneSettings(Settings):
    stage: ClassVar[Stage] = Stage.FINETUNE
    added: ClassVar[Layer] = {
        **Settings.added,
        "labelled_frames": 0,
        "last_layer": 4,
        "confluence": False,
        "simulated_frames": 0,
        "simulated_start": 0,
        "label_repeats": 60,
    }

    labelled_frames: NonNegativeInt
    simulated_frames: Annotated[int, Field(ge=0, le=100_000)]
    simulated_start: Annotated[float, Field(ge=0, lt=1)]
    label_repeats: PositiveInt
    box_loss: BoxLoss
    iou_loss_weight: PositiveFloat
    masks: bool
    confluence: bool
    keep: Literal["best", "last"]
    threshold: Literal["validation"] | Annotated[float, Field(ge=0.05, lt=1)]

    input_width: Side
    input_height: Side
    rotation_degrees: Annotated[float, Field(ge=0, le=45)]
    zoom: tuple[PositiveFloat, PositiveFloat]
    stretch: Annotated[float, Field(ge=1, le=4)]
    shift: Annotated[float, Field(ge=0, le=0.5)]
    tone: NonNegativeFloat

    last_layer: Literal[3, 4]
    strides: Annotated[tuple[Literal[4, 8, 16, 32, 64], ...], Field(min_length=1)]
    pyramid_channels: Count
    anchor_sizes: tuple[Sizes, ...]
    anchor_ratios: Sizes
    anchor_iou: tuple[Share, Share]
    anchor_samples: Count
    candidates: Count
    proposals: Count
    test_proposals: Count
    box_samples: Count
    box_head_width: Count
    mask_samples: Annotated[int, Field(ge=1, le=1024)]
    mask_head_width: Count
    mask_head_depth: Annotated[int, Field(ge=1, le=8)]
    nms_iou: Share

    @property
    def usual_threshold(self) -> float:
        """The threshold where validation patients cannot choose one, and that which a few of them can only nudge."""
        return _THRESHOLD_AFTER_SIMULATION if self.simulated_frames else DEFAULT_THRESHOLD

    @property
    def simulated_steps(self) -> int:
        """How many of the first steps see simulated frames alone."""
        return int(self.simulated_start * self.total_steps) if self.simulated_frames else 0

    def labelled_in_batch(self, labelled: int, step: int) -> int:
        """How many of a step's frames are among the `labelled` ones. The others are simulated."""
        if not self.simulated_frames:
            return self.batch_size
        if not labelled or step < self.simulated_steps:
            return 0
        wanted = round(self.label_repeats * labelled / (self.total_steps - self.simulated_steps))
        return max(1, min(wanted, self.batch_size - 1))

    @property
    def uses_layer4(self) -> bool:
        return self.last_layer == 4 or self.strides[-1] > 16

    @property
    def picture_shape(self) -> tuple[int, int]:
        return self.input_height, self.input_width

    @property
    def awkward_sizes(self) -> dict[str, int]:
        stride = _LAST_STRIDE if self.uses_layer4 else _LAST_STRIDE // 2
        sides = {"input_width": self.input_width, "input_height": self.input_height}
        return {name: stride * math.ceil(side / stride) for name, side in sides.items() if side % stride}

    @model_validator(mode="after")
    def _check_pyramid(self) -> Self:
        if self.strides[0] == 64 or any(coarse != 2 * fine for fine, coarse in pairwise(self.strides)):
            raise ValueError("`strides` must start at 32 or less, and double each time")
        if len(self.anchor_sizes) != len(self.strides) or len(set(map(len, self.anchor_sizes))) != 1:
            raise ValueError("`anchor_sizes` needs one list for each of `strides`, all of one length")
        if self.zoom[0] > self.zoom[1] or self.anchor_iou[0] > self.anchor_iou[1]:
            raise ValueError("`zoom` and `anchor_iou` each take their lower value first")
        return self


STAGE_SETTINGS: dict[str, type[Settings]] = {kind.stage.value: kind for kind in (PretrainSettings, FinetuneSettings)}
