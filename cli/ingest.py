"""lus ingest and lus merge."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import lusdata
from lusdata.advice import Advice, Command, Option, Placeholder
from lusdata.wording import count

from .options import HERE, JsonOption, WorkspaceOption, next_step, print_json

if TYPE_CHECKING:
    from lusdata.ingestion.intake import Refusal
    from lusdata.ingestion.job import IngestReport

app = typer.Typer()
merge = typer.Typer()
app.add_typer(merge, name="merge", no_args_is_help=True, help="Add a public data set to the workspace.")

PathsArgument = Annotated[
    list[Path],
    typer.Argument(
        metavar="PATH", help="The scans: DICOM files, videos or images, or folders or zip archives of them."
    ),
]
PatternOption = Annotated[
    str | None,
    typer.Option(
        metavar="REGEX",
        help="For files whose header has no patient id, a regular expression that finds it in the path, such as "
        "'patient_(?P<patient>\\d+)_(?P<zone>[LR]\\d)'. The id is the group `patient`, or else the first "
        "group. The groups `zone` (or `site`) and `visit` are optional. It is looked for in the path below "
        "the folder that you named, and then in the whole path.",
    ),
]
SourceOption = Annotated[
    str | None,
    typer.Option(
        metavar="NAME",
        help="A name for where the scans come from, such as a second hospital. The same patient id in two sources "
        "is taken as two people.",
        show_default="hospital",
    ),
]
KeyOption = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE",
        help="Another workspace's private/key file, so that patients get the same pseudonyms as there. Patients "
        "who were forgotten there stay out. Its links between patients are not taken over.",
    ),
]
WorkersOption = Annotated[
    int | None,
    typer.Option(metavar="N", min=1, help="How many files to work on at once.", show_default="one for each core"),
]
SchedulerOption = Annotated[
    str | None,
    typer.Option(
        metavar="ADDRESS",
        help="Do the work on the Dask cluster at this address. Its workers must see the same files at the same paths.",
    ),
]
RepairOption = Annotated[
    bool,
    typer.Option(
        "--repair", help="Write missing or changed frames again, and try the files that were refused once more."
    ),
]


@app.command()
def ingest(
    paths: PathsArgument,
    workspace: WorkspaceOption = HERE,
    patient_pattern: PatternOption = None,
    source: SourceOption = None,
    licence: Annotated[
        str | None,
        typer.Option(
            metavar="TEXT", help="The licence of data that is not your own, such as 'CC BY 4.0'. `lus share` obeys it."
        ),
    ] = None,
    key: KeyOption = None,
    workers: WorkersOption = None,
    scheduler: SchedulerOption = None,
    repair: RepairOption = False,
    json: JsonOption = False,
) -> None:
    """Read scans into the workspace, without their identifiers.

    Each clip is cut to its scan area, cleared of text and stored as frames under a pseudonym. Real identities stay in
    the workspace's private/ folder. Run it again to add new files. The exit status is 1 if a file failed, or was held
    back as unsafe.
    """
    report = lusdata.ingest(
        paths,
        workspace=workspace,
        patient_pattern=patient_pattern,
        source=source,
        licence=licence,
        key_file=key,
        workers=workers,
        scheduler=scheduler,
        repair=repair,
    )
    finish(report, json=json)


@merge.command()
def pocus(
    folder: Annotated[
        Path, typer.Argument(metavar="DIR", help="Your copy of the POCUS repository, or its data/ folder.")
    ],
    workspace: WorkspaceOption = HERE,
    workers: WorkersOption = None,
    repair: RepairOption = False,
    json: JsonOption = False,
) -> None:
    """Add the public POCUS data set.

    Each file comes with its patient, probe, diagnosis and licence.
    """
    finish(lusdata.merge_pocus(folder, workspace=workspace, workers=workers, repair=repair), json=json)


def finish(report: "IngestReport", *, json: bool) -> None:
    if json:
        print_json(asdict(report))
    else:
        print_report(report)
        next_step(_advice(report))
    raise typer.Exit(0 if report.ok else 1)


def print_refusals(refusals: Sequence["Refusal"]) -> None:
    for refusal in refusals:
        if refusal.status != "skipped":
            typer.echo(f"{refusal.status}: {refusal.path}: {refusal.reason}")
    skipped = Counter(refusal.reason for refusal in refusals if refusal.status == "skipped")
    for reason, number in skipped.most_common():
        typer.echo(f"skipped {count(number, 'file')}: {reason}")


def print_report(report: "IngestReport") -> None:
    print_refusals(report.refusals)
    files = {**report.files, "unchanged": report.unchanged}
    typer.echo(f"Files: {', '.join(f'{number:,} {status}' for status, number in files.items() if number)}.")
    typer.echo(
        f"Wrote {count(report.clips, 'clip')} with {count(report.frames, 'frame')}. "
        f"The workspace has {count(report.patients, 'patient')}."
    )
    for number, note in (
        (report.reassigned, "Earlier clips that now have another patient"),
        (
            report.other_modes,
            "Doppler, M-mode, dual-pane, 3D or elastography clips, which are not trained on or counted",
        ),
        (report.unknown_patients, "Unknown patients, who join no split until they are linked or confirmed"),
        (report.doubtful_patients, "Doubtful identities, each kept on one side of any split"),
    ):
        if number:
            typer.echo(f"{note}: {number:,}.")


def _advice(report: "IngestReport") -> Advice:
    path = Placeholder("PATH")
    if any(refusal.status == "held" for refusal in report.refusals):
        return Advice("{} shows the clips that could not be made safe.", Command.CLIPS_HELD)
    if not report.patients:
        return Advice("run {} on a folder of ultrasound DICOM files, videos or images.", Command.INGEST(path))
    if report.unknown_patients or report.doubtful_patients:
        doubtful = Command.PATIENTS_LIST(doubtful=True)
        return Advice(
            "see who is in doubt with {}, or ingest again with {}. Then run {}.",
            doubtful,
            Option("patient_pattern"),
            Command.SPLIT,
        )
    return Advice(
        "{} counts the B-lines. To train your own detector, run {}, or first {} if you have labels.",
        Command.PREDICT(out="predictions"),
        Command.SPLIT,
        Command.LABELS_IMPORT(path),
    )
