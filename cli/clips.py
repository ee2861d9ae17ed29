"""lus clips."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import lusdata
from lusdata.advice import Advice, Command, Option, Placeholder
from lusdata.errors import LusError
from lusdata.wording import count

from .ingest import finish
from .options import HERE, JsonOption, WorkspaceOption, next_step, print_json, worded

if TYPE_CHECKING:
    from lusdata.stewardship.assigning import Assignment
    from lusdata.stewardship.masking import Affected

app = typer.Typer()

_CORNERS = "X0,Y0,X1,Y1"
Clips = Annotated[list[str], typer.Argument(metavar="CLIP", help="The clips, by their ids or their source files.")]


@app.command()
def held(workspace: WorkspaceOption = HERE, json: JsonOption = False) -> None:
    """List the clips that were held back as unsafe.

    A clip is held if lus cannot be sure that its frames would show no identifier. Each has a picture under private/,
    from which you can read the area or masks for `lus clips release`.
    """
    clips = lusdata.held_clips(workspace=workspace)
    if json:
        print_json([asdict(clip) for clip in clips])
        return
    for clip in clips:
        typer.echo(f"{clip.clip_id} ({clip.screen}): {clip.reason}\n  file: {clip.file}\n  picture: {clip.picture}")
    typer.echo(f"{count(len(clips), 'clip')} held.")
    if clips:
        by_hand = Command.CLIPS_RELEASE(Placeholder("CLIP"), area=Placeholder(_CORNERS))
        next_step(
            "mark each clip's scan area in {}, or run {}. You may also leave a clip held.", Command.REVIEW, by_hand
        )
    else:
        next_step("{} names the next step.", Command.STATUS)


@app.command()
def release(
    clip: Annotated[str, typer.Argument(metavar="CLIP", help="The held clip, by its id or its source file.")],
    workspace: WorkspaceOption = HERE,
    area: Annotated[
        str | None,
        typer.Option(
            metavar=_CORNERS,
            help="The rectangle to keep: its left, top, right and bottom edge, in the pixels of the source file.",
        ),
    ] = None,
    mask: Annotated[
        list[str] | None,
        typer.Option(
            metavar=_CORNERS, help="A rectangle to erase, in the pixels of the source file. It can be repeated."
        ),
    ] = None,
    save_rule: Annotated[
        bool,
        typer.Option(
            "--save-rule",
            help="Use this area and these masks for all later clips from this scanner with this picture size.",
        ),
    ] = False,
    json: JsonOption = False,
) -> None:
    """Ingest a held clip with your own scan area or masks."""
    corners, masks = _corners(area) if area else None, [_corners(one) for one in mask or ()]
    finish(lusdata.release_clip(clip, workspace=workspace, area=corners, masks=masks, save_rule=save_rule), json=json)


@app.command()
def mask(
    clips: Clips,
    mask: Annotated[
        list[str],
        typer.Option(
            metavar=_CORNERS,
            help="A rectangle to erase: its left, top, right and bottom edge, in the pixels of the stored frames. It "
            "can be repeated.",
        ),
    ],
    workspace: WorkspaceOption = HERE,
) -> None:
    """Erase rectangles from the frames of ingested clips.

    Their labels stay, and they must be signed off again.
    """
    _print_erased("Masked", lusdata.mask_clips(clips, [_corners(one) for one in mask], workspace=workspace))


@app.command()
def exclude(clips: Clips, workspace: WorkspaceOption = HERE) -> None:
    """Leave clips out of training, exports and shared copies.

    Their frames are blacked out. `lus clips restore` brings them back.
    """
    _print_erased("Excluded", lusdata.exclude_clips(clips, workspace=workspace))


@app.command()
def restore(clips: Clips, workspace: WorkspaceOption = HERE) -> None:
    """Bring excluded clips back, with their frames."""
    typer.echo(f"Restored {count(len(lusdata.restore_clips(clips, workspace=workspace)), 'clip')}.")
    next_step("look at the result in {}.", Command.REVIEW)


@app.command()
def assign(
    order: Annotated[
        str | None,
        typer.Option(
            metavar="ZONES",
            help="Give each visit's clips these zones, in the order in which they were scanned, such as R1-R4,L1-L4.",
        ),
    ] = None,
    pre_post: Annotated[
        bool,
        typer.Option(
            "--pre-post", help="Where a patient has two visits on one day, call the first pre and the second post."
        ),
    ] = False,
    overwrite: Annotated[
        bool,
        typer.Option(
            "--overwrite", help="Also replace the zones that clips already have, where they differ from --order."
        ),
    ] = False,
    workspace: WorkspaceOption = HERE,
    json: JsonOption = False,
) -> None:
    """Assign zones, and pre and post, by the time of recording.

    A visit that does not fit, such as one with a clip too many, is listed and left as it is. The exit status is then 1.
    """
    result = lusdata.assign_by_time(order, pre_post=pre_post, overwrite=overwrite, workspace=workspace)
    if json:
        print_json(asdict(result))
    else:
        typer.echo(result)
        next_step(_after_assigning(result))
    raise typer.Exit(1 if result.left else 0)


def _after_assigning(result: "Assignment") -> Advice:
    steps = [Advice("{} brings that folder up to date.", Command.PREDICT(out=f)) for f in result.outdated_predictions]
    if any(visit.reason == "other_zones" for visit in result.left):
        steps.append(Advice("{} replaces the zones that differ.", Option("overwrite", True)))
    if result.left:
        steps.append(Advice("{} writes a table in which to settle those visits.", Command.CLIPS_TEMPLATE))
    if result.predictions:
        steps.append(Advice("{} sums the zones.", Command.SCORE(result.predictions[-1])))
    elif not result.outdated_predictions:
        steps.append(Advice("{} counts the B-lines.", Command.PREDICT(out="predictions")))
    return Advice.joined(steps)


@app.command()
def template(workspace: WorkspaceOption = HERE) -> None:
    """Write a table in which to fill in visits and zones.

    Open it in a spreadsheet, and read it back with `lus clips describe`.
    """
    path = lusdata.write_clip_template(workspace=workspace)
    typer.echo(f"Wrote {path}.")
    next_step(
        "fill in the missing zones in the column `site`, and change `visit` only where it is wrong. Then run {}.",
        Command.CLIPS_DESCRIBE(path),
    )


@app.command()
def describe(
    table: Annotated[Path, typer.Argument(metavar="FILE.csv", help="The table from `lus clips template`, filled in.")],
    workspace: WorkspaceOption = HERE,
) -> None:
    """Read the clips' visits, zones and modes from a table."""
    from lusdata.study.workspaces import prediction_folders
    from lusdata.workspace.workspace import Workspace

    typer.echo(f"Changed {count(lusdata.describe_clips(table, workspace=workspace), 'clip')}.")
    if folders := prediction_folders(Workspace.open(workspace)):
        sentence = (
            "{} sums the counts by the new zones and visits. If you changed a mode, or want the folder's table "
            "of clips up to date, run {} first."
        )
        next_step(sentence, Command.SCORE(folders[-1]), Command.PREDICT(out=folders[-1]))
    else:
        next_step("{} names the next step.", Command.STATUS)


def print_affected(affected: "Affected") -> None:
    if affected.runs:
        typer.echo(f"These runs used them, so train them again or delete them: {', '.join(affected.runs)}.")
    for folder in affected.cleared:
        typer.echo(f"Removed them from the predictions in {folder}. Recall any copy of that folder.")
    exports = (export for export in affected.exports if export.path not in affected.cleared)
    for export in {(export.kind, export.path): export for export in exports}.values():
        again = Advice("clear with {}", Command.PREDICT(out=export.path))
        if not Path(export.path).exists():
            again = Advice("clear with {} where it is now", Command.PREDICT(out=Placeholder("DIR")))
        remedy = worded(again) if export.kind == "prediction" else "delete"
        if beside := {"export": "images", "scores": "scores.parquet and charts"}.get(export.kind):
            remedy += f", with any {beside}/ beside it"
        typer.echo(f"The {export.kind} of {export.time[:10]} had them, to recall or {remedy}: {export.path}")


def _print_erased(verb: str, affected: "Affected") -> None:
    typer.echo(f"{verb} {count(len(affected.clip_ids), 'clip')}.")
    print_affected(affected)
    next_step("look at the result in {}.", Command.REVIEW)


def _corners(text: str) -> list[int]:
    try:
        return [int(number) for number in text.split(",")]
    except ValueError:
        raise LusError(f"{text!r} is not a rectangle.", "Give whole pixels, such as 40,20,600,470.") from None
