"""lus predict."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import lustrain
from lusdata.advice import Advice, Command, Placeholder

from .ingest import KeyOption, PatternOption, SchedulerOption, SourceOption, print_refusals
from .options import HERE, DeviceOption, JsonOption, WorkspaceOption, next_step, print_json, remember_workspace
from .score import FILLING_IN, NAMING, score

if TYPE_CHECKING:
    from lustrain import Predictions

app = typer.Typer()


@app.command()
def predict(
    out: Annotated[
        Path,
        typer.Option(
            metavar="DIR", help="The folder for the results. Earlier predictions in it stay, and are not made again."
        ),
    ],
    paths: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="PATH",
            help="The scans: DICOM files, videos or images, or folders or zip archives of them.",
            show_default="the workspace's clips",
        ),
    ] = None,
    model: Annotated[
        str | None,
        typer.Option(
            metavar="RUN",
            help="`built-in` counts with the built-in model alone. A run's name or folder, or a file from `lus "
            "export`, adds that detector's lines to the built-in model's.",
            show_default="the workspace's finetune run, or else built-in",
        ),
    ] = None,
    workspace: WorkspaceOption = HERE,
    patient_pattern: PatternOption = None,
    source: SourceOption = None,
    key: KeyOption = None,
    pictures: Annotated[
        bool,
        typer.Option(
            "--pictures", help="Draw a picture of each clip: the frame that was counted, and its B-lines over time."
        ),
    ] = False,
    video: Annotated[
        bool,
        typer.Option(
            "--video",
            help="Make a WebM video of each clip, with its B-lines and count. This takes longer than the prediction.",
        ),
    ] = False,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace the earlier predictions in the --out folder.")
    ] = False,
    device: DeviceOption = "auto",
    workers: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            min=1,
            help="How many clips to work on at once.",
            show_default="one for each core; up to 4 with a GPU",
        ),
    ] = None,
    scheduler: SchedulerOption = None,
    json: JsonOption = False,
) -> None:
    """Count the B-lines in each clip.

    It needs no labels or training. Each clip gets a count from 0 to 10, or none if no pleura is seen. The results hold
    pseudonyms only. Real identities stay in the workspace, and if there is none, one is made beside --out. After an
    interruption, the same command goes on where it stopped.

    On a cluster, the workers must also see the model. Give --device if only some of them have a GPU.
    """
    result = lustrain.predict(
        paths or None,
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
        scheduler=scheduler,
    )
    if json:
        print_json(asdict(result))
    else:
        for line in result.table(paths=True):
            typer.echo(line)
        print_refusals(result.refusals)
        typer.echo("\n".join(result.totals()))
        if result.look_up_table:
            typer.echo(f"{result.look_up_table} gives each clip's file and patient. Never hand it on.")
        if result.workspace != workspace.absolute():
            remember_workspace(result.workspace)
        next_step(_after_predicting(result, out))
    raise typer.Exit(0 if result.ok else 1)


def _after_predicting(result: "Predictions", out: Path) -> Advice:
    from lusdata.workspace.cohort import UNKNOWN_IDENTITIES

    if any(refusal.status == "held" for refusal in result.refusals):
        return Advice("release the held files ({}), and predict again.", Command.CLIPS_HELD)
    if not result.total_clips:
        call = Command.PREDICT(Placeholder("PATH"), out=out)
        return Advice("run {} on B-mode lung ultrasound, as DICOM files, videos or images.", call)
    zoneless = [not clip.site for clip in result.clips]
    if any(clip.identity in UNKNOWN_IDENTITIES for clip in result.clips) or (zoneless and all(zoneless)):
        return Advice(
            "{} sums the counts, but leaves out clips that have no patient or zone. {}", Command.SCORE(out), NAMING
        )
    if any(zoneless):
        return Advice("{} sums the clips that have a zone. {}", Command.SCORE(out), FILLING_IN)
    return Advice("{} sums the counts to a B-line score for each visit.", Command.SCORE(out))


app.command()(score)
