"""The settings that both stages share, and how a preset, a file and options combine."""

import difflib
import math
import tomllib
from collections.abc import Iterable, Mapping
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self, get_args

import tomli_w
from pydantic import BaseModel, ConfigDict, Field, NonNegativeFloat, NonNegativeInt, PositiveInt, ValidationError

from lusdata.advice import Option
from lusdata.errors import LusError

Preset = Literal["paper", "standard", "small", "demo"]
Precision = Literal["auto", "bfloat16", "float16", "float32"]
Architecture = Annotated[str, Field(pattern=r"^\w+(\.[\w-]+)?$")]
"""`NARROW_RESNET` or a name in timm, perhaps with a tag for its weights. It is never a path or an address."""
Share = Annotated[float, Field(ge=0, le=1)]
Layer = Mapping[str, Any]
"""Some settings by name, not yet checked, as a preset, a file or the options give them."""

PRESETS = Path(__file__).parents[1] / "presets"
NARROW_RESNET = "resnet10_narrow"
"""The one network that timm lacks, and that therefore has no ImageNet weights."""
TORCHVISION_RESNETS = ("resnet18", "resnet34", "resnet50")
"""These start as in torchvision, both from random and from ImageNet weights, and torchvision loads their exports."""

_DISPLACES = {"steps": "epochs", "epochs": "steps", "backbone": "backbone_sha256", "architecture": "backbone_sha256"}
"""A layer that gives the first of a pair cancels what earlier layers said about the second."""


class Stage(StrEnum):
    PRETRAIN = "pretrain"
    FINETUNE = "finetune"


class Settings(BaseModel):
    """The settings of both stages. presets/standard.toml explains them, and has their defaults."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)
    stage: ClassVar[Stage]
    added: ClassVar[Layer] = {"recompute": "auto"}
    """The settings that format version 1 lacks, with the values that its runs were made with."""

    preset: Preset
    seed: Annotated[int, Field(ge=0, lt=2**63)]
    fold: NonNegativeInt | None = None
    architecture: Architecture
    backbone: Annotated[str, Field(min_length=1)]
    backbone_sha256: str | None = None
    frozen_stages: Annotated[int, Field(ge=0, le=4)]

    steps: PositiveInt | None = None
    epochs: PositiveInt | None = None
    batch_size: Annotated[int, Field(ge=1, le=65_536)]
    sub_batches: PositiveInt
    optimiser: Literal["sgd", "adamw"]
    learning_rate: Annotated[float, Field(gt=0)]
    backbone_rate: NonNegativeFloat
    weight_decay: NonNegativeFloat
    schedule: Literal["cosine", "drops"]
    warmup: Share
    max_gradient_norm: NonNegativeFloat

    precision: Precision
    recompute: Literal["auto"] | bool
    strict: bool
    cuda_graphs: bool
    compile: bool
    reviews: PositiveInt
    checkpoint_seconds: NonNegativeFloat

    @property
    def total_steps(self) -> int:
        """The length of a run whose settings are resolved."""
        if self.steps is None:
            raise ValueError("The length of the run is still in epochs")
        return self.steps

    @property
    def smallest_sub_batch(self) -> int:
        """The fewest frames that BatchNorm can take statistics from."""
        return 1

    @property
    def uses_layer4(self) -> bool:
        return True

    @property
    def picture_shape(self) -> tuple[int, int]:
        """The rows and columns of the pictures that the backbone is trained on."""
        raise NotImplementedError

    @property
    def pixels_per_frame(self) -> int:
        """How many pixels the backbone learns from for each frame of a batch."""
        return math.prod(self.picture_shape)

    @property
    def awkward_sizes(self) -> dict[str, int]:
        """The settings for picture sizes that only some backbones take, each with a value that all of them take."""
        return {}

    def length_on(self, frames: int) -> Layer:
        """The run's length in steps, however it was given, when it learns from this many frames."""
        return {"steps": self.steps or math.ceil((self.epochs or 1) * frames / self.batch_size), "epochs": None}

    def check_batch(self, devices: int = 1, *, setting: str = "batch_size") -> None:
        """Raise unless the batch divides among the devices and sub-batches. The remedy calls its size `setting`."""
        parts = devices * max(1, self.sub_batches // devices)
        fitting = parts * max(self.smallest_sub_batch, math.ceil(self.batch_size / parts))
        if self.batch_size != fitting:
            raise LusError(
                f"A batch of {self.batch_size} cannot be dealt out to {parts} devices or sub-batches, evenly and with "
                f"at least {self.smallest_sub_batch} to each.",
                "Use {}.",
                Option("settings", {setting: fitting}),
            )

    def to_toml(self) -> str:
        return tomli_w.dumps({self.stage.value: self.model_dump(exclude_none=True)})

    @classmethod
    def resolve(cls, layers: Iterable[Layer], *, default_preset: Preset = "standard") -> Self:
        """Check and combine the preset's values and then each layer's. The last layer to name a preset chooses it."""
        layers = list(layers)
        preset = next((layer["preset"] for layer in reversed(layers) if "preset" in layer), default_preset)
        if preset not in get_args(Preset):
            raise LusError(f"There is no preset {preset!r}.", f"Choose one of {', '.join(get_args(Preset))}.")
        values: dict[str, Any] = {"preset": preset}
        for layer in [*(cls.read(PRESETS / f"{name}.toml") for name in ("standard", preset)), *layers]:
            if "steps" in layer and "epochs" in layer:
                raise LusError("Both `steps` and `epochs` are set.", "Give the run's length one way.")
            for key in layer.keys() & _DISPLACES.keys():
                values.pop(_DISPLACES[key], None)
            values |= layer
        try:
            return cls(**values)
        except ValidationError as error:
            faults = "; ".join(cls._explain(fault) for fault in error.errors())
            raise LusError(f"The settings for {cls.stage} are wrong: {faults}.") from None

    @classmethod
    def read(cls, path: Path) -> Layer:
        """Read a TOML file's top-level settings, and over them those of this stage's table."""
        document = read_toml(path)
        tables = {key: value for key, value in document.items() if isinstance(value, dict)}
        if tables and (cls.stage not in tables or tables.keys() - set(Stage)):
            problem = f"{path} has the tables [{'], ['.join(tables)}]."
            raise LusError(problem, f"Put these settings under [{cls.stage}].")
        layer = {key: value for key, value in document.items() if key not in tables} | tables.get(cls.stage, {})
        if str(layer.get("backbone")).startswith(("./", "../")):
            layer["backbone"] = str(path.absolute().parent / layer["backbone"])
        required = {name for name, field in cls.model_fields.items() if field.is_required()}
        # A file that names every other setting is a run's record, and must not pick up a preset's present values.
        return {**cls.added, **layer} if required - cls.added.keys() <= layer.keys() else layer

    @classmethod
    def _explain(cls, fault: Mapping[str, Any]) -> str:
        name = ".".join(map(str, fault["loc"]))
        if fault["type"] == "extra_forbidden":
            alike = difflib.get_close_matches(name, cls.model_fields, 1)
            return f"there is no setting `{name}`" + (f" (did you mean `{alike[0]}`?)" if alike else "")
        return f"`{name}` is {fault['input']!r} ({fault['msg']})" if name else str(fault["ctx"]["error"])


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise LusError(f"Cannot read the settings in {path} as UTF-8 TOML: {error}") from error
