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
    run: Annotated[str, typer.Argument(help="A run's name or folder.")] = "pretrain",
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder to write.")] = Path("backbone"),
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace an earlier export there.")] = False,
    workspace: WorkspaceOption = HERE,
    as_json: JsonOption = False,
) -> None:
    """Export a backbone for torchvision and timm, with its model card."""
    result = lustrain.export_backbone(run, out=out, workspace=workspace, overwrite=overwrite)
    if as_json:
        print_json(dataclasses.asdict(result))
        return
    typer.echo(f"Exported a {result.architecture} to {result.folder}. It takes ImageNet's normalisation.")
    typer.echo(f"Load it with timm.create_model({f'local-dir:{result.folder}'!r}, pretrained=True)")
    next_step(f"read the licences in {result.folder / 'README.md'} before you publish it")
