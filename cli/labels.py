"""lus labels import, export and select."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from lusdata.advice import Command, Placeholder
from lusdata.wording import count

from .agreement import agreement
from .options import HERE, JsonOption, WorkspaceOption, next_step, print_json
from .score import correct

if TYPE_CHECKING:
    from lusdata.labels.outcome import ImportResult

app = typer.Typer()


@app.command("import")
def import_(
    path: Annotated[
        Path,
        typer.Argument(
            metavar="PATH",
            help="A label file, a folder or zip archive of label files, or a CSV or .xlsx table of counts.",
        ),
    ],
    labeller: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="The person or model that made the labels. Their earlier labels of the same frames are replaced.",
        ),
    ] = None,
    kind: Annotated[
        str | None,
        typer.Option(
            metavar="human|model|unknown",
            help="Whether the labeller is a person. Labels count as a person's only if you or the file say so.",
        ),
    ] = None,
    replace: Annotated[
        bool,
        typer.Option(
            "--replace", help="Say that this file corrects labels that were imported before, and may replace them."
        ),
    ] = False,
    empty_is_negative: Annotated[
        bool,
        typer.Option(
            "--empty-is-negative",
            help="Say that every picture was looked at, so that one with no shapes has no B-lines.",
        ),
    ] = False,
    category: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help="Take this category or mask value as a B-line too. NAME=confluent, NAME=pleura and NAME=other give "
            "it another meaning. It can be repeated.",
        ),
    ] = None,
    line_width: Annotated[
        float | None,
        typer.Option(
            metavar="PIXELS",
            help="The width of B-lines that were drawn as plain lines, in the pixels of the picture that was labelled.",
        ),
    ] = None,
    clip: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="The clip that the frames are from, where the labels only give frame numbers."
        ),
    ] = None,
    format: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="The format to read, where a folder holds several: coco, cvat, labelme, slicer, yolo or masks.",
        ),
    ] = None,
    protocol: Annotated[
        str | None,
        typer.Option(
            metavar="4|6|8|12|28|ZONES",
            help="The scanning protocol, for a table that names its zones otherwise than the clips do, such as Zone 1 "
            "to Zone 8.",
        ),
    ] = None,
    skip_unmatched: Annotated[
        bool,
        typer.Option(
            "--skip-unmatched",
            help="Import the rest if some pictures or rows match no clip in the workspace. The exit status is then 1.",
        ),
    ] = False,
    skip_impossible: Annotated[
        bool,
        typer.Option(
            "--skip-impossible",
            help="Import the rest if some pictures or rows have impossible shapes or counts. The exit status is then "
            "1.",
        ),
    ] = False,
    as_json: JsonOption = False,
    workspace: WorkspaceOption = HERE,
) -> None:
    """Import drawn B-lines, or a rater's table of counts.

    It reads COCO, CVAT XML, LabelMe, 3D Slicer, YOLO and mask images, and spreadsheets with the zones as columns or as
    rows.
    """
    from lusdata.labels.importing import import_labels
    from lusdata.study.status import workspace_status

    result = import_labels(
        path,
        workspace=workspace,
        labeller=labeller,
        kind=kind,
        replace=replace,
        empty_is_negative=empty_is_negative,
        categories=category or (),
        line_width=line_width,
        clip=clip,
        format=format,
        protocol=protocol,
        skip_unmatched=skip_unmatched,
        skip_impossible=skip_impossible,
    )
    for reason in result.skipped:
        typer.echo(f"Skipped: {reason}", err=True)
    if as_json:
        print_json(asdict(result))
    else:
        _print_import(result)
        if result.format == "counts":
            next_step("{} shows how well the raters and the predictions agree.", Command.LABELS_AGREEMENT)
        else:
            next_step(workspace_status(workspace=workspace).advice)
    raise typer.Exit(1 if result.skipped else 0)


@app.command()
def export(
    out: Annotated[Path, typer.Option("--out", "-o", metavar="FILE.json", help="The COCO file to write.")],
    split: Annotated[
        str | None,
        typer.Option(
            metavar="train|val|test",
            help="Export only this split. As in training, train includes the labelled pretrain patients.",
        ),
    ] = None,
    labeller: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="Export this labeller's work, instead of the labels that training would use."
        ),
    ] = None,
    disputed: Annotated[
        bool, typer.Option("--disputed", help="Export only the frames on which the labellers disagree.")
    ] = False,
    images: Annotated[
        bool,
        typer.Option(
            "--images",
            help="Also copy the frames into images/ beside the file, as CVAT needs. Their clips must be signed off. "
            "Without this, the images' paths start from the workspace.",
        ),
    ] = False,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace the file even if it has been edited, or is not an export.")
    ] = False,
    as_json: JsonOption = False,
    workspace: WorkspaceOption = HERE,
) -> None:
    """Write the labelled frames as a COCO file."""
    from lusdata.labels.exporting import export_labels

    result = export_labels(
        out, workspace=workspace, split=split, labeller=labeller, disputed=disputed, images=images, overwrite=overwrite
    )
    if as_json:
        print_json(asdict(result))
        return
    typer.echo(f"Wrote {count(result.b_lines, 'B-line')} on {count(result.frames, 'frame')} to {result.path}.")
    typer.echo(f"Labelled by: {_credit(result.labellers)}\nLicences: {'; '.join(result.licences)}")
    next_step("load it with {} as the image root. {} names the next step.", result.image_root, Command.STATUS)


@app.command()
def select(
    n: Annotated[int, typer.Option("-n", "--number", metavar="N", help="How many frames to choose.")] = 84,
    out: Annotated[Path, typer.Option("--out", "-o", metavar="DIR", help="A new folder for the frames.")] = Path(
        "to_label"
    ),
    model: Annotated[
        Path | None,
        typer.Option(
            metavar="RUN",
            help="Pre-annotate the frames of training patients with this detector: a run's name or folder, or a file "
            "from `lus export`.",
        ),
    ] = None,
    seed: Annotated[int, typer.Option(metavar="N", help="Another seed gives other frames.")] = 0,
    as_json: JsonOption = False,
    workspace: WorkspaceOption = HERE,
) -> None:
    """Write out frames to label in another program.

    The frames are spread over the train, val and test patients, their clips and time. Their clips must be signed off.
    To label in your browser instead, use `lus review`.
    """
    from lusdata.labels.labellers import MAX_NAME_LENGTH
    from lusdata.labels.selecting import select_frames
    from lusdata.workspace.workspace import Workspace

    if model is None:
        result = select_frames(out, workspace=workspace, n=n, seed=seed)
    else:
        from lustrain import load_detector
        from lustrain.runs.folder import RunFolder

        run = RunFolder.find(Workspace.open(workspace), model).path
        name = f"model {run.resolve().name}"[:MAX_NAME_LENGTH]
        result = select_frames(out, workspace=workspace, n=n, seed=seed, detector=load_detector(run), model=name)
    if as_json:
        print_json(asdict(result))
        return
    frames = count(len(result.frame_ids), "frame") + (" (all that are left)" if len(result.frame_ids) < n else "")
    typer.echo(f"Wrote {frames} from {count(result.clips, 'clip')} of {count(result.patients, 'patient')} to {out}.")
    if model is not None:
        typer.echo(
            f"{out / 'labels.json'} has {count(result.guesses, 'pre-annotation')} on the "
            f"{count(result.guessed_frames, 'frame')} of training patients. Validation and test patients get none."
        )
    next_step(
        "draw each `B-line` on the pictures in {}. Then run {}, or name your program's export there, and add "
        "`--empty-is-negative` if you have looked at them all. You can also label the same frames in {}.",
        out / "images",
        Command.LABELS_IMPORT(out, labeller=Placeholder("NAME"), kind="human"),
        Command.REVIEW,
    )


app.command()(agreement)
app.command()(correct)


def _print_import(result: "ImportResult") -> None:
    unit = {"ratings": "clip", "counts": "zone"}.get(result.format, "frame")
    what = f"{count(result.b_lines, 'B-line')} on {count(result.frames, 'frame')} ({result.negatives:,} with none)"
    what = (
        f"{what} from {result.format}"
        if unit == "frame"
        else count(result.ratings, "rating" if unit == "clip" else "zone count")
    )
    typer.echo(f"Imported {what}." if result.changed else f"Nothing changed: read {what}.")
    unknown = any(kind == "unknown" for _, kind in result.labellers)
    notes = [
        *((True, note) for note in result.notes),
        (result.not_assessable, f"Not assessable: {count(result.not_assessable, 'zone')}."),
        (result.labellers, f"Labelled by: {_credit(result.labellers)}"),
        (result.confluent, f"Confluent: {result.confluent:,} of the B-lines."),
        (result.crowd_regions, f"Marked `iscrowd`, and so not trained on: {result.crowd_regions:,} of the B-lines."),
        (result.pleura_marks, f"Also kept: {count(result.pleura_marks, 'pleura mark')}."),
        (unknown, "If a person made them, import again with `--kind human`."),
        (result.replaced, f"Replaced their earlier work on {count(result.replaced, unit)}."),
        (result.unedited_guesses, f"Still model-labelled: {count(result.unedited_guesses, 'unedited shape')}."),
        (result.other_categories, f"Not taken as B-lines: {', '.join(result.other_categories)}."),
        (
            result.unclear,
            f"Left out {count(result.unclear, 'picture')} whose only B-lines may be under a name that lus does not "
            f"know: {', '.join(result.unknown_categories)}. Add `--category NAME` for a B-line, or "
            "`--category NAME=other`.",
        ),
        (result.kept, f"On {result.kept:,} of those, this labeller's earlier B-lines stay until you do."),
        (
            result.only_tagged,
            f"Left out {count(result.only_tagged, 'picture')} tagged with B-lines that are not drawn.",
        ),
        (
            result.unreviewed,
            f"Left out {count(result.unreviewed, 'picture')} without B-lines that nothing marks as reviewed. "
            "If all were looked at, add `--empty-is-negative`.",
        ),
        (
            result.outranked,
            f"On {count(result.outranked, 'frame')} another labeller's work trains. A consensus outranks people, and "
            "people outrank unknown labellers and models. Among equals, the majority's most typical labels are used.",
        ),
        (
            result.disputed,
            f"On {count(result.disputed, 'frame')} the labellers disagree, so those are left out of training and "
            "testing. `lus labels agreement` says how to settle them.",
        ),
    ]
    for line in (*(note for applies, note in notes if applies), *map(str, result.agreement)):
        typer.echo(line)


def _credit(labellers: tuple[tuple[str, str], ...]) -> str:
    return ", ".join(f"{name} ({kind})" for name, kind in labellers)
