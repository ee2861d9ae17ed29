"""The settings of `lus pretrain`."""

from typing import Annotated, ClassVar, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from lustrain.runs.settings import Settings, Share

Area = Annotated[float, Field(gt=0, le=1)]


class PretrainSettings(Settings):
    stage: ClassVar[str] = "pretrain"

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

    @model_validator(mode="after")
    def _check_sizes(self) -> Self:
        if self.queue_size < self.batch_size:
            raise ValueError("`queue_size` must be at least `batch_size`")
        return self
