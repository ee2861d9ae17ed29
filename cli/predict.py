"""lus predict and lus score."""

import shlex
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import lusdata
import lustrain

from .ingest import KeyOption, PathsArgument, PatternOption, SourceOption, print_refusals
from .options import HERE, DeviceOption, JsonOption, WorkspaceOption, next_step, print_json

if TYPE_CHECKING:
    from lustrain import Predictions

app = typer.Typer()

_NAMING = (
    r"If the paths name them, predict again with a pattern such as --patient-pattern 'patient_(?P<patient>\d+)_"
    r"(?P<site>[LR]\d)'. If not, ingest the files, give sites with `lus clips template` and patients with "
    "`lus patients link`, and predict again with that workspace."
)


@app.command()
def predict(
    paths: PathsArgument,
    out: Annotated[Path, typer.Option(metavar="DIR", help="For the results. Earlier predictions in it stay.")],
    model: Annotated[str, typer.Option(metavar="RUN_DIR", help="A detector's run folder, or its name.")] = "finetune",
    workspace: WorkspaceOption = HERE,
    patient_pattern: PatternOption = None,
    source: SourceOption = None,
    key: KeyOption = None,
    pictures: Annotated[bool, typer.Option("--pictures", help="Draw the clearest frame of each clip.")] = False,
    video: Annotated[bool, typer.Option("--video", help="Draw every frame, with the count over time.")] = False,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the earlier predictions in DIR.")] = False,
    device: DeviceOption = "auto",
    workers: Annotated[
        int | None, typer.Option(min=1, help="Processes that decode.", show_default="one for each core, up to 16")
    ] = None,
    json: JsonOption = False,
) -> None:
    """Find and count the B-lines in new DICOM, videos or images. It needs no workspace."""
    result = lustrain.predict(
        paths,
        out=out,
        model=model,
        workspace=workspace,
        patient_pattern=patient_pattern,
        source=source,
        key_file=key,
        pictures=pictures,
        video=video,
        overwrite=overwrite,
        device=device,
        workers=workers,
    )
    if json:
        print_json(asdict(result))
    else:
        for line in result.table(paths=True):
            typer.echo(line)
        print_refusals(result.refusals)
        typer.echo("\n".join(result.totals()))
        next_step(_after_predicting(result, shlex.quote(str(out))))
    raise typer.Exit(0 if result.ok else 1)


def _after_predicting(result: "Predictions", out: str) -> str:
    from lusdata.workspace.cohort import UNKNOWN_IDENTITIES

    if any(refusal.status == "held" for refusal in result.refusals):
        return "ingest the held files, release them (`lus clips held`), and predict again with that workspace."
    if not result.total_clips:
        return "`lus predict PATH` with B-mode lung ultrasound as DICOM, videos or images."
    if any(not clip.site or clip.identity in UNKNOWN_IDENTITIES for clip in result.clips):
        return f"`lus score {out}`, which leaves out clips that have no patient or site. {_NAMING}"
    return f"`lus score {out}`"


@app.command()
def score(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="The --out folder of `lus predict`.")],
    sites: Annotated[str, typer.Option(metavar="LIST", help="The protocol's chest sites.")] = "L1,L2,L3,L4,R1,R2,R3,R4",
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="For the table and charts.", show_default="the predictions'")
    ] = None,
    all_charts: Annotated[bool, typer.Option("--all-charts", help="Also chart patients with one visit.")] = False,
    workspace: WorkspaceOption = HERE,
    json: JsonOption = False,
) -> None:
    """Sum the B-lines over chest sites for each patient and visit.

    It also charts each patient's visits.
    """
    result = lusdata.score_visits(folder, sites=sites.split(","), out=out, all_charts=all_charts)
    if json:
        print_json(asdict(result))
        return
    typer.echo(result)
    if any(clip.reason in ("unknown_patient", "no_site") for clip in result.left_out):
        next_step(f"give those clips their patient and site. {_NAMING}")
    elif result.charts:
        next_step(f"look at the charts in {result.charts[0].parent}")
    else:
        next_step(f"`lus predict PATH --out {shlex.quote(str(folder))}` adds a later visit.")
