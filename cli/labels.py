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
    path: Annotated[Path, typer.Argument(help="A label file, a folder or zip archive of them, or a table of counts.")],
    labeller: Annotated[
        str | None, typer.Option(metavar="NAME", help="Who or what made them; replaces their work on these frames.")
    ] = None,
    kind: Annotated[
        str | None, typer.Option(metavar="human|model|unknown", help="Whether the labeller is a person.")
    ] = None,
    replace: Annotated[bool, typer.Option("--replace", help="This corrects labels imported before.")] = False,
    empty_is_negative: Annotated[
        bool, typer.Option("--empty-is-negative", help="All pictures were looked at: no shapes means no B-lines.")
    ] = False,
    category: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME", help="One more category or value that is a B-line; or NAME=confluent, =pleura, =other."
        ),
    ] = None,
    line_width: Annotated[
        float | None, typer.Option(metavar="PIXELS", help="The width of B-lines that are drawn as lines.")
    ] = None,
    clip: Annotated[str | None, typer.Option(metavar="NAME", help="The video that numbered frames are from.")] = None,
    format: Annotated[
        str | None, typer.Option(metavar="NAME", help="coco, cvat, labelme, slicer, yolo or masks, of several.")
    ] = None,
    protocol: Annotated[
        str | None,
        typer.Option(metavar="4|6|8|12|28|ZONES", help="For a table that names zones otherwise than the clips do."),
    ] = None,
    skip_unmatched: Annotated[
        bool, typer.Option("--skip-unmatched", help="Leave out pictures and rows that match nothing here.")
    ] = False,
    skip_impossible: Annotated[
        bool, typer.Option("--skip-impossible", help="Leave out pictures and rows that cannot be right.")
    ] = False,
    as_json: JsonOption = False,
    workspace: WorkspaceOption = HERE,
) -> None:
    """Import COCO, CVAT XML, LabelMe, Slicer, YOLO, masks or a clinician's table of counts."""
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
            next_step("{} compares raters, and predictions with them.", Command.LABELS_AGREEMENT)
        else:
            next_step(workspace_status(workspace=workspace).advice)
    raise typer.Exit(1 if result.skipped else 0)


@app.command()
def export(
    out: Annotated[Path, typer.Option("--out", "-o", metavar="FILE.json", help="The COCO file to write.")],
    split: Annotated[str | None, typer.Option(metavar="train|val|test", help="Only this split.")] = None,
    labeller: Annotated[
        str | None, typer.Option(metavar="NAME", help="This labeller's work, instead of the work that trains.")
    ] = None,
    disputed: Annotated[bool, typer.Option("--disputed", help="Only the frames on which labellers disagree.")] = False,
    images: Annotated[bool, typer.Option("--images", help="Copy the frames into images/ beside the file.")] = False,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace a file that may hold other work.")] = False,
    as_json: JsonOption = False,
    workspace: WorkspaceOption = HERE,
) -> None:
    """Write the reviewed frames as COCO."""
    from lusdata.labels.exporting import export_labels

    result = export_labels(
        out, workspace=workspace, split=split, labeller=labeller, disputed=disputed, images=images, overwrite=overwrite
    )
    if as_json:
        print_json(asdict(result))
        return
    typer.echo(f"Wrote {count(result.b_lines, 'B-line')} on {count(result.frames, 'frame')} to {result.path}.")
    typer.echo(f"Labelled by: {_credit(result.labellers)}\nLicences: {'; '.join(result.licences)}")
    next_step("load it with {} as the image root, or see {}.", result.image_root, Command.STATUS)


@app.command()
def select(
    n: Annotated[int, typer.Option("-n", "--number", help="How many frames.")] = 84,
    out: Annotated[Path, typer.Option("--out", "-o", metavar="DIR", help="A new folder.")] = Path("to_label"),
    model: Annotated[
        Path | None, typer.Option(metavar="RUN", help="A detector's run or file, whose guesses are the start.")
    ] = None,
    seed: Annotated[int, typer.Option(help="Another seed gives other frames.")] = 0,
    as_json: JsonOption = False,
    workspace: WorkspaceOption = HERE,
) -> None:
    """Choose varied frames of the fine-tuning patients, and write a folder ready to label."""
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
            f"{out / 'labels.json'} has {count(result.guesses, 'guessed B-line')} on the "
            f"{count(result.guessed_frames, 'frame')} of training patients. Validation and test patients get none."
        )
    next_step(
        "draw each `B-line` on the pictures in {}, then run {} (or name your tool's export). "
        "Add `--empty-is-negative` once all are done. Or label the same frames beside their loops in {}.",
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
            f"On {count(result.outranked, 'frame')} another labeller's work trains: a consensus comes before people, "
            "people before unknown labellers and models, and among equals the most typical of a majority.",
        ),
        (
            result.disputed,
            f"On {count(result.disputed, 'frame')} the labellers disagree, so those neither train nor test. "
            "`lus labels agreement` says how to settle them.",
        ),
    ]
    for line in (*(note for applies, note in notes if applies), *map(str, result.agreement)):
        typer.echo(line)


def _credit(labellers: tuple[tuple[str, str], ...]) -> str:
    return ", ".join(f"{name} ({kind})" for name, kind in labellers)
