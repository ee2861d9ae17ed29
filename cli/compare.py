"""lus compare."""

from pathlib import Path
from typing import Annotated

import typer

import lustrain

from .options import HERE, DeviceOption, JsonOption, WorkspaceOption, next_step, print_json
from .train import ConfigOption, PresetOption, exit_if_stopped, parse_assignments

app = typer.Typer()


@app.command()
def compare(
    workspace: WorkspaceOption = HERE,
    preset: PresetOption = None,
    config: ConfigOption = None,
    assignments: Annotated[
        list[str] | None,
        typer.Option(
            "--set",
            metavar="KEY=VALUE",
            help="Change one setting, or with pretrain.KEY or finetune.KEY one stage's. It can be repeated.",
        ),
    ] = None,
    steps: Annotated[int | None, typer.Option(metavar="N", help="The length of each fine-tuning.")] = None,
    pretrain_steps: Annotated[int | None, typer.Option(metavar="N", help="The length of each pretraining.")] = None,
    arms: Annotated[
        list[str] | None,
        typer.Option(
            metavar="A,B,...",
            help="The methods to compare, out of imagenet-smooth-l1, lus-smooth-l1, lus-iou, lus-eiou, radon, "
            "imagenet-eiou, random-eiou, lus-simulated (the default recipe) and imagenet-simulated. "
            "The first is the reference.",
            show_default="all",
        ),
    ] = None,
    seeds: Annotated[int, typer.Option(metavar="N", help="Repeat everything with the seeds 0 to N-1.")] = 3,
    labels: Annotated[
        list[str] | None,
        typer.Option(
            metavar="N,N,...",
            help="Train on these numbers of labelled frames. A seed's smaller sets lie within its larger ones, and "
            "the validation frames come on top.",
            show_default="all",
        ),
    ] = None,
    folds: Annotated[
        bool, typer.Option("--folds", help="Cross-validate over the folds of `lus split --folds K`, and pool them.")
    ] = False,
    clip_frames: Annotated[
        int, typer.Option(metavar="N", help="How many frames of each rated clip to use; 0 uses all.")
    ] = 8,
    backbone: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The ImageNet weights as safetensors, for use offline.")
    ] = None,
    name: Annotated[
        str, typer.Option("--name", metavar="NAME", help="The comparison's name, which is its folder under runs/.")
    ] = "compare",
    device: DeviceOption = "auto",
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Discard the comparison of this name.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Compare training methods, as in the paper's table.

    Each method, or arm, is trained and tested alike. Run it again to go on after an interruption, or twice at once to
    share the work.
    """
    budgets = [_frame_count(word) for word in _words(labels or ["all"])]
    from lustrain.comparison.report import markdown

    with exit_if_stopped():
        result = lustrain.compare(
            workspace=workspace,
            preset=preset,
            config=config,
            settings=parse_assignments(assignments),
            steps=steps,
            pretrain_steps=pretrain_steps,
            arms=_words(arms) if arms and arms != ["all"] else None,
            seeds=seeds,
            labels=budgets,
            folds=folds,
            clip_frames=clip_frames,
            backbone=backbone,
            name=name,
            device=device,
            overwrite=overwrite,
        )
    if as_json:
        print_json(result.to_json())
        return
    typer.echo(f"{markdown(result)}\n")
    next_step("look at {}. The tables lie beside it, as Markdown, CSV and JSON.", result.folder / "figure.png")


def _words(lists: list[str]) -> list[str]:
    return ",".join(lists).replace(",", " ").split()


def _frame_count(word: str) -> int:
    if word.lower() != "all" and not word.isdecimal():
        raise typer.BadParameter(f"{word!r} is not a number of frames or `all`.", param_hint="--labels")
    return int(word) if word.isdecimal() else 0
