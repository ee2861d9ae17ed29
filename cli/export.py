"""lus export."""

import dataclasses
from pathlib import Path
from typing import Annotated

import typer

import lustrain

from .options import HERE, JsonOption, WorkspaceOption, next_step, print_json

app = typer.Typer()


@app.command()
def export(
    run: Annotated[
        str | None,
        typer.Argument(
            metavar="RUN",
            help="The run to export, by its name or folder.",
            show_default="pretrain, or finetune for a detector",
        ),
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="PATH", help="The folder or file to write.", show_default="backbone, or detector.lus"),
    ] = None,
    detector: Annotated[
        bool, typer.Option("--detector", help="Export the detector as one file. This is implied if --out ends in .lus.")
    ] = False,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace an earlier export at that path.")] = False,
    workspace: WorkspaceOption = HERE,
    as_json: JsonOption = False,
) -> None:
    """Export a detector or a backbone for use elsewhere.

    A detector is one file, which another hospital gives to `lus predict --model`. A backbone is a folder that
    torchvision and timm can load. Each comes with its model card.
    """
    if detector or (out and out.suffix.lower() == ".lus"):
        file = lustrain.export_detector(
            run or "finetune", out=out or "detector.lus", workspace=workspace, overwrite=overwrite
        )
        if as_json:
            print_json(dataclasses.asdict(file))
            return
        typer.echo(f"Exported the detector to {file.path}, with a confidence threshold of {file.threshold:g}.")
        next_step(
            "read the licences in the run's MODEL_CARD.md before you hand the file on. Its recipient uses it "
            "with --model."
        )
        return
    result = lustrain.export_backbone(
        run or "pretrain", out=out or "backbone", workspace=workspace, overwrite=overwrite
    )
    if as_json:
        print_json(dataclasses.asdict(result))
        return
    typer.echo(f"Exported a {result.architecture} to {result.folder}. It takes ImageNet's normalisation.")
    typer.echo(f"Load it with timm.create_model({f'local-dir:{result.folder}'!r}, pretrained=True)")
    next_step(f"read the licences in {result.folder / 'README.md'} before you publish it.")
