"""lus labels agreement."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from lusdata.advice import Command, Placeholder
from lusdata.wording import count

from .options import HERE, JsonOption, WorkspaceOption, next_step, print_json


def agreement(
    predictions: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="DIR",
            help="Treat this folder of predictions as one more rater, under the folder's name. It can be repeated.",
            show_default="the workspace's only one",
        ),
    ] = None,
    reference: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="The rater whom the others are measured against. By default a consensus comes first, then people, "
            "unknown raters and models, and equals go by name.",
        ),
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(
            "--out", "-o", metavar="DIR", help="Write agreement.csv into this folder, with the plots as PNG and SVG."
        ),
    ] = None,
    as_json: JsonOption = False,
    workspace: WorkspaceOption = HERE,
) -> None:
    """Show how well raters and predictions agree.

    For counts it gives the intraclass correlation (ICC), weighted kappa and Bland-Altman limits, by zone and by visit,
    with 95% intervals. For drawn B-lines it shows how well the drawings match.
    """
    from lusdata.study.agreement import label_agreement, workspace_for
    from lusdata.study.agreement_output import TABLE, describe
    from lusdata.workspace.labels import HOW_TO_SETTLE, chosen_labels
    from lusdata.workspace.workspace import Workspace

    pairs = label_agreement(workspace=workspace, predictions=predictions or None, reference=reference, out=out)
    if as_json:
        print_json(
            [{"labeller": pair.labeller, "other_labeller": pair.other_labeller} | asdict(pair) for pair in pairs]
        )
        return
    if not pairs:
        typer.echo("No two raters have a frame, a clip or a zone in common.")
        another = Command.LABELS_IMPORT(Placeholder("PATH"), labeller=Placeholder("NAME"))
        next_step(
            "import a rater's work with {}. A folder from {} also counts as a rater.",
            another,
            Command.PREDICT(out="predictions"),
        )
        return
    counted = any(pair.counted for pair in pairs)
    typer.echo(("\n\n" if counted else "\n").join(map(describe, pairs)))
    if out is not None:
        typer.echo(f"Wrote {out / TABLE}{', with the plots beside it' if counted else ''}.")
    if disputed := chosen_labels(Workspace.open(workspace_for(workspace, predictions or ()))).disputed:
        typer.echo(f"Disputed, and left out of training and testing: {count(len(disputed), 'frame')}.")
        next_step(HOW_TO_SETTLE)
    elif counted and out is None:
        next_step("add `--out agreement` for the plots, and the figures as CSV.")
    elif counted:
        next_step("{} puts this on one page with the study's other results.", Command.REPORT)
    else:
        one_labeller = Command.LABELS_EXPORT(labeller=Placeholder("NAME"), out=Placeholder("FILE.json"))
        next_step("{} writes out one labeller's work for you to look through.", one_labeller)
