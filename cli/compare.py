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
        typer.Option("--set", metavar="KEY=VALUE", help="One setting; pretrain.KEY or finetune.KEY for one stage."),
    ] = None,
    steps: Annotated[int | None, typer.Option(metavar="N", help="The length of each fine-tuning.")] = None,
    pretrain_steps: Annotated[int | None, typer.Option(metavar="N", help="The length of each pretraining.")] = None,
    arms: Annotated[
        list[str] | None,
        typer.Option(
            metavar="A,B,...",
            help="Of imagenet-smooth-l1, lus-smooth-l1, lus-iou, lus-eiou, radon, imagenet-eiou and random-eiou. "
            "The first is the reference.",
            show_default="all",
        ),
    ] = None,
    seeds: Annotated[int, typer.Option(metavar="N", help="Repeat everything with seeds 0 to N-1.")] = 3,
    labels: Annotated[
        list[str] | None,
        typer.Option(metavar="N,N,...", help="Numbers of labelled frames to train on.", show_default="all"),
    ] = None,
    folds: Annotated[bool, typer.Option("--folds", help="Pool the folds of `lus split --folds K`.")] = False,
    clip_frames: Annotated[int, typer.Option(metavar="N", help="Score a rated clip on N frames; 0 for all.")] = 8,
    backbone: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The ImageNet weights as safetensors, for use offline.")
    ] = None,
    name: Annotated[str, typer.Option("--name", metavar="NAME", help="The folder under runs/.")] = "compare",
    device: DeviceOption = "auto",
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Discard the comparison of this name.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Make the paper's table: train and score each arm alike. Run it again to go on, or twice at once to share."""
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
