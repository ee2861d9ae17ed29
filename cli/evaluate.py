"""lus evaluate."""

from typing import Annotated

import typer

import lustrain
from lusdata.advice import Command, Placeholder

from .options import HERE, DeviceOption, FoldOption, JsonOption, WorkspaceOption, next_step, print_json

app = typer.Typer()


@app.command()
def evaluate(
    run: Annotated[
        str | None,
        typer.Argument(
            metavar="RUN",
            help="The detector: a run's name or folder, or a file from `lus export`.",
            show_default="finetune",
        ),
    ] = None,
    workspace: WorkspaceOption = HERE,
    name: Annotated[
        str | None, typer.Option("--name", "--model", metavar="RUN", help="Another way to give RUN.")
    ] = None,
    split: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="The patients to test on: test, val, train or all. Compare settings on val, and keep test for the "
            "end.",
            show_default="test; all if there is no split",
        ),
    ] = None,
    fold: FoldOption = None,
    clips: Annotated[
        bool, typer.Option(help="Also compare the rated clips with their ratings. This takes most of the time.")
    ] = True,
    leave_out_seen: Annotated[
        bool,
        typer.Option(
            "--leave-out-seen",
            help="If the detector has seen some of the patients, test it on the others instead of refusing.",
        ),
    ] = False,
    device: DeviceOption = "auto",
    as_json: JsonOption = False,
) -> None:
    """Test a detector on patients whom it has not seen.

    It gives precision, recall, F1 and average precision (AP) with 95% intervals, and pictures of hits and misses. The
    results go into the workspace's runs/ folder.
    """
    if run and name:
        raise typer.BadParameter("Name the run once.")
    run = run or name
    result = lustrain.evaluate(
        run, workspace=workspace, split=split, fold=fold, clips=clips, leave_out_seen=leave_out_seen, device=device
    )
    if as_json:
        print_json(result.to_json())
        return
    typer.echo(result)
    model = result.run if result.folder.parent.name == result.run else run
    next_step(
        "{} counts the B-lines in new scans with this detector.",
        Command.PREDICT(Placeholder("PATH"), model=model, out="predictions"),
    )
