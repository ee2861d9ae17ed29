"""lus pretrain and lus finetune."""

import atexit
import dataclasses
import gc
import tomllib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import lustrain
from lusdata.advice import Command, Placeholder
from lusdata.errors import LusError
from lusdata.wording import count

from .options import HERE, DeviceOption, FoldOption, JsonOption, WorkspaceOption, next_step, print_json, worded

if TYPE_CHECKING:
    from lustrain import Run

app = typer.Typer()

PresetOption = Annotated[
    str | None,
    typer.Option(
        metavar="NAME",
        help="The recipe: standard (the default on an NVIDIA GPU), small (the default elsewhere), paper or demo.",
    ),
]
ConfigOption = Annotated[
    Path | None, typer.Option(metavar="FILE.toml", help="A TOML file of settings that replace the preset's.")
]


@contextmanager
def exit_if_stopped() -> Iterator[None]:
    """If a signal stops training, exit with the status that a shell gives a command which that signal has ended."""
    try:
        yield
    except lustrain.RunStoppedError as stop:
        typer.echo(worded(stop.message), err=True)
        raise typer.Exit(128 + stop.signal_number) from None


def parse_assignments(assignments: list[str] | None) -> dict[str, object]:
    """The values of --set as settings. In KEY=VALUE, the value is TOML, or else a bare word."""
    settings = {}
    for assignment in assignments or []:
        key, equals, value = (part.strip() for part in assignment.partition("="))
        if not equals:
            raise LusError(f"--set takes KEY=VALUE, not {assignment!r}.")
        try:
            settings[key] = tomllib.loads(f"value = {value}")["value"]
        except tomllib.TOMLDecodeError:
            settings[key] = value
    return settings


def _load_pytorch() -> None:
    """That makes a million objects that last, and the garbage collector would spend a second looking through them."""
    gc.disable()
    try:
        import lustrain.training.stage  # noqa: F401
    finally:
        gc.freeze()
        gc.enable()
        atexit.register(gc.unfreeze)  # Or Triton would report its objects as leaked.


def _add_stage(stage: str, summary: str, report: Callable[["Run"], None]) -> None:
    """Both stages take the same options."""

    @app.command(stage, help=summary)
    def command(
        workspace: WorkspaceOption = HERE,
        preset: PresetOption = None,
        config: ConfigOption = None,
        assignments: Annotated[
            list[str] | None,
            typer.Option(
                "--set",
                metavar="KEY=VALUE",
                help="Change one setting. It can be repeated. The preset comes first, then --config, then --set, "
                "then --seed, --steps, --backbone and --fold.",
            ),
        ] = None,
        name: Annotated[
            str | None,
            typer.Option(
                "--name",
                metavar="NAME",
                help="The run's name, which is its folder under runs/. By default it is the command's name.",
            ),
        ] = None,
        backbone: Annotated[
            str | None,
            typer.Option(
                metavar="FROM",
                help="The weights to start from: imagenet, random, a run's name or folder, or a .safetensors file.",
            ),
        ] = None,
        seed: Annotated[int | None, typer.Option(metavar="N", help="Another seed gives another training run.")] = None,
        steps: Annotated[int | None, typer.Option(metavar="N", help="How many steps to train for.")] = None,
        fold: FoldOption = None,
        device: DeviceOption = "auto",
        devices: Annotated[
            int, typer.Option(metavar="N", help="Share each batch among N GPUs, counted from --device on.")
        ] = 1,
        workers: Annotated[
            int | None, typer.Option(metavar="N", help="How many threads load frames. It changes no result.")
        ] = None,
        resume: Annotated[
            bool,
            typer.Option(
                "--resume",
                help="Go on with an interrupted run, with its own settings. A run that does not exist is started, "
                "and a finished one is left alone.",
            ),
        ] = False,
        overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the run of this name.")] = False,
        as_json: JsonOption = False,
    ) -> None:
        _load_pytorch()
        from lustrain.models.ranks import Ranks

        with exit_if_stopped():
            run = (lustrain.pretrain if stage == "pretrain" else lustrain.finetune)(
                workspace=workspace,
                preset=preset,
                config=config,
                name=name,
                backbone=backbone,
                seed=seed,
                steps=steps,
                fold=fold,
                settings=parse_assignments(assignments),
                device=device,
                devices=devices,
                workers=workers,
                resume=resume,
                overwrite=overwrite,
            )
        if not Ranks.from_environment(device).leads:
            return
        if as_json:
            print_json(dataclasses.asdict(run))
        else:
            report(run)


def _report_pretraining(run: "Run") -> None:
    from lustrain.runs.folder import default_name

    typer.echo(f"Pretrained {_training(run)}")
    typer.echo("Blank frames are left out, and `frames_per_clip` thins long clips.")
    typer.echo("Level     Loss  Accuracy  Spread")
    for level, values in run.summary["levels"].items():
        typer.echo(f"{level}  {values['loss']:6.2f}  {values['accuracy']:8.1%}  {values['spread']:6.2f}")
    typer.echo(f"Weights and curves: {run.folder}")
    options = {
        "fold": run.fold,
        "preset": run.preset if run.preset in ("paper", "demo") else None,
        "backbone": None if run.folder.name == default_name(run.stage, run.fold) else run.folder.name,
    }
    next_step(Command.FINETUNE(**{name: value for name, value in options.items() if value is not None}))


def _report_finetuning(run: "Run") -> None:
    typer.echo(f"Fine-tuned {_training(run)}")
    typer.echo(f"Kept the {run.summary['weights']} weights. Confidence threshold: {run.summary['threshold']:g}")
    if validation := run.summary["validation"]:
        lines = count(validation["tp"] + validation["fn"], "B-line")
        typer.echo(f"On validation patients, with {lines}: F1 {validation['f1']:.3f}, AP {validation['ap']:.3f}")
    if precision := run.summary.get("prediction_precision"):
        typer.echo(f"Prediction on a CPU uses an ONNX network in {precision}.")
    typer.echo(f"Weights and curves: {run.folder}")
    if not run.frames:
        next_step(
            "try it with {}, or label frames in {} and train again.",
            Command.PREDICT(Placeholder("CLIPS"), model=run.folder),
            Command.REVIEW,
        )
        return
    next_step(Command.EVALUATE() if run.folder.name == "finetune" else Command.EVALUATE(run.folder.name))


def _training(run: "Run") -> str:
    real = f"{count(run.frames, 'frame')} of {count(run.patients, 'patient')}"
    simulated = count(run.simulated_frames, "simulated frame")
    learnt_from = (
        f"{simulated} alone" if not run.frames else f"{real} and {simulated}" if run.simulated_frames else real
    )
    return (
        f"for {count(run.steps, 'step')} on {learnt_from}, with the {run.preset} preset. Backbone from: {run.backbone}."
    )


_add_stage(
    "pretrain",
    "Learn from unlabelled frames before fine-tuning.\n\nIt pretrains the detector's backbone with DetCo.",
    _report_pretraining,
)
_add_stage(
    "finetune",
    "Train the B-line detector.\n\n"
    "It learns from the training patients' labelled frames and from simulated frames, or from simulated frames alone "
    "if nothing is labelled. It starts from the backbone of `lus pretrain` if that has been run, and from ImageNet "
    "weights otherwise.",
    _report_finetuning,
)
