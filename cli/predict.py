"""lus predict and lus score."""

import shlex
from collections import Counter
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import lusdata
import lustrain
from lusdata.wording import count

from .ingest import KeyOption, PathsArgument, PatternOption, SourceOption, print_refusals
from .options import HERE, DeviceOption, JsonOption, WorkspaceOption, next_step, print_json

if TYPE_CHECKING:
    from lusdata.predictions.score import Scores
    from lustrain import Predictions

app = typer.Typer()

_MOST_ROWS = 50
_PATTERN = r"--patient-pattern 'patient_(?P<patient>\d+)_(?P<site>[LR]\d)'"
_LEFT_OUT = {
    "blank": "with nothing in any frame",
    "unknown_patient": "whose patient is unknown",
    "no_site": "with no chest site",
    "other_site": "of other sites, which --sites can name",
}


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
        print_predictions(result)
        next_step(_after_predicting(result, shlex.quote(str(out))))
    raise typer.Exit(0 if result.ok else 1)


def print_predictions(result: "Predictions") -> None:
    if result.clips:
        typer.echo("Patient        Site  Frames  Count  Score  File")
    for clip in result.clips[:_MOST_ROWS]:
        note = " (blank)" if clip.blank else " (confluent)" if clip.confluent else ""
        typer.echo(
            f"{clip.patient_id}  {clip.site or '-':4}  {clip.n_frames:6}  {clip.b_line_count:5}  "
            f"{clip.b_line_score:5.2f}  {clip.file}{note}"
        )
    if len(result.clips) > _MOST_ROWS:
        typer.echo(f"... and {len(result.clips) - _MOST_ROWS:,} more, in {result.folder / 'private/clips.csv'}")
    print_refusals(result.refusals)
    typer.echo(f"Files: {', '.join(f'{number:,} {status}' for status, number in result.files.items())}.")
    reused = f" {count(result.reused, 'clip')} had been scored before." if result.reused else ""
    typer.echo(f"{result.folder} holds the predictions for {count(result.total_clips, 'clip')}.{reused}")


def _after_predicting(result: "Predictions", out: str) -> str:
    if any(refusal.status == "held" for refusal in result.refusals):
        return "ingest the held files, release them (`lus clips held`), and predict again with that workspace."
    if not result.total_clips:
        return "`lus predict PATH` with B-mode lung ultrasound as DICOM, videos or images."
    if any(not clip.site or clip.identity in ("study", "file") for clip in result.clips):
        return f"`lus score {out}`. To give clips their patient and site, first predict again, as with {_PATTERN}."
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
    """Sum the B-lines over chest sites for each patient and visit, and chart the visits."""
    result = lusdata.score_visits(folder, sites=sites.split(","), out=out, all_charts=all_charts)
    if json:
        print_json(asdict(result))
        return
    print_scores(result)
    if any(clip.reason in ("unknown_patient", "no_site") for clip in result.left_out):
        next_step(f"predict again with a pattern that finds the patient and site in each path, as in {_PATTERN}.")
    elif result.charts:
        next_step(f"look at the charts in {result.charts[0].parent}")
    else:
        next_step(f"`lus predict PATH --out {shlex.quote(str(folder))}` adds a later visit.")


def print_scores(result: "Scores") -> None:
    if result.visits:
        typer.echo(f"Patient        Visit  Score  Sites  {' '.join(f'{site:>3}' for site in result.sites)}  Missing")
    for visit in result.visits:
        counts = (
            f"{visit.counts.get(site, '-')}{'*' * (site in visit.confluent_sites)}".rjust(3) for site in result.sites
        )
        seen = f"{len(visit.counts)}/{len(result.sites)}"
        typer.echo(
            f"{visit.patient_id:13}  {visit.visit_order or '?':>5}  {visit.score:5}  "
            f"{seen:>5}  {' '.join(counts)}  {' '.join(visit.missing_sites)}".rstrip()
        )
    doubtful = sorted({visit.patient_id for visit in result.visits if visit.doubt})
    for applies, note in (
        (
            any(not v.complete for v in result.visits),
            "A missing site is not a zero: such a visit's true score may be higher.",
        ),
        (any(v.confluent_sites for v in result.visits), "* Confluent lines, which count as one each."),
        (
            any(v.visit is None for v in result.visits),
            "A patient's clips that name no visit are taken as one. A `visit` group in the pattern tells visits apart.",
        ),
        (bool(doubtful), f"Doubtful identities: {', '.join(doubtful)}."),
    ):
        if applies:
            typer.echo(note)
    for reason, number in Counter(clip.reason for clip in result.left_out).items():
        others = sorted({clip.site or "" for clip in result.left_out if clip.reason == reason == "other_site"})
        typer.echo(f"Left out: {count(number, 'clip')} {_LEFT_OUT[reason]}{': ' * bool(others)}{', '.join(others)}.")
    typer.echo(
        f"Wrote {result.table}, with {count(len(result.visits), 'visit')}, and {count(len(result.charts), 'chart')}."
    )
