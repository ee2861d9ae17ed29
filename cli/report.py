"""lus report."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

import lusdata
from lusdata.advice import Advice
from lusdata.errors import LusError

from .options import HERE, JsonOption, WorkspaceOption, next_step, print_json, remember_workspace, worded
from .score import ClinicalOption, KeepOption

app = typer.Typer()

_MOST_NOTES = 20


@app.command()
def report(
    folder: Annotated[
        Path | None,
        typer.Argument(
            metavar="DIR", help="The --out folder of `lus predict`.", show_default="the workspace's only one"
        ),
    ] = None,
    predictions: Annotated[Path | None, typer.Option(metavar="DIR", help="Another way to give DIR.")] = None,
    out: Annotated[
        Path,
        typer.Option(
            "--out",
            "-o",
            metavar="DIR",
            help="The folder for the page, its tables and its figures. An earlier report there is replaced.",
        ),
    ] = Path("report"),
    clinical: ClinicalOption = None,
    against: Annotated[
        str | None,
        typer.Option(
            metavar="COLUMN",
            help="Compare the change in B-line score with this clinical column. Give its heading, or some words of "
            "it. It is not needed if only one column holds numbers.",
        ),
    ] = None,
    keep: KeepOption = None,
    protocol: Annotated[
        str | None,
        typer.Option(
            metavar="ZONES",
            help="The zones to sum: the protocol with 4, 6 (BLUE), 8, 12 or 28 zones, or your own, such as "
            "R1-R5,L1-L5.",
            show_default="the study's, or else 8",
        ),
    ] = None,
    labeller: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help="The rater whose B-line scores stand beside the model's. It can be repeated, with the best rater "
            "first.",
            show_default="every person",
        ),
    ] = None,
    model: Annotated[
        str | None,
        typer.Option(
            metavar="RUN",
            help="The detector whose training and test results are reported.",
            show_default="the predictions', or else finetune",
        ),
    ] = None,
    workspace: WorkspaceOption = HERE,
    json: JsonOption = False,
) -> None:
    """Write the study's tables, figures and methods.

    The report is one web page, and holds no identifier. It describes the cohort and its exclusions. As far as the study
    has them, it gives the detector's results, the agreement between raters, and the change in B-line score from before
    to after treatment.
    """
    if folder and predictions:
        raise LusError("The predictions are named twice.", "Give DIR or --predictions.")
    result = lusdata.write_report(
        folder or predictions,
        out=out,
        clinical=clinical or None,
        against=against,
        keep=keep or (),
        protocol=protocol,
        labeller=labeller or None,
        model=model,
        workspace=workspace,
    )
    if result.workspace != workspace.absolute():
        remember_workspace(result.workspace)
    if json:
        print_json(asdict(result) | {"missing": list(map(worded, result.missing))})
        return
    for note in result.clinical_notes[:_MOST_NOTES]:
        typer.echo(note)
    if (more := len(result.clinical_notes) - _MOST_NOTES) > 0:
        typer.echo(f"... and {more:,} more. The JSON output has them all.")
    for text, stand_in in result.withheld.items():
        typer.echo(f"The page says `{stand_in}` for {text!r}, which holds a name or id from the scans.")
    typer.echo(result)
    next_step(Advice.joined([Advice("open {} in a browser.", result.page), *result.missing]))
