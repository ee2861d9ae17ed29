"""lus status, lus log and lus diff."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import asdict, astuple
from datetime import datetime
from typing import TYPE_CHECKING, Annotated

import typer

from lusdata.advice import Advice, Command, Option, Placeholder
from lusdata.wording import count, text_table

from .options import HERE, JsonOption, WorkspaceOption, next_step, print_json, worded

if TYPE_CHECKING:
    from lusdata.study.progress import StudyProgress
    from lusdata.study.status import RunStatus, Size, Status
    from lusdata.workspace.history import Version

app = typer.Typer()

_MAX_RUNS = 6
_SIZE_HEADINGS = ("Patients", "Clips", "Frames", "Labelled frames", "B-lines")
_STATE = (
    "The earlier state: a version number from `lus log`, or the folder of a workspace or shared copy. "
    "Version 0 is the empty workspace. Write a folder called 2024 as ./2024."
)


@app.command()
def status(as_json: JsonOption = False, workspace: WorkspaceOption = HERE) -> None:
    """Show what the workspace holds, and what to do next."""
    from lusdata.study.status import workspace_status

    result = workspace_status(workspace=workspace)
    if as_json:
        print_json(asdict(result) | {"next_step": worded(result.advice)})
    else:
        _print_status(result)


@app.command()
def log(
    last: Annotated[
        int | None, typer.Option("--last", "-n", min=1, metavar="N", help="List only the latest N changes.")
    ] = None,
    as_json: JsonOption = False,
    workspace: WorkspaceOption = HERE,
) -> None:
    """List the changes to the workspace, oldest first."""
    from lusdata.workspace.diff import list_versions

    versions = list_versions(workspace=workspace)[-(last or 0) :]
    if as_json:
        print_json([asdict(version) for version in versions])
    elif versions:
        for version in versions:
            typer.echo(f"{version.number:>4}  {_entry(version)}")
        next_step("{} shows what changed between two of these versions.", Command.DIFF(*map(Placeholder, "AB")))
    else:
        typer.echo("This copy has no log of changes.")
        next_step("{} compares it with another copy.", Command.DIFF(Placeholder("DIR")))


@app.command()
def diff(
    before: Annotated[str | None, typer.Argument(metavar="A", help=_STATE)] = None,
    after: Annotated[str | None, typer.Argument(metavar="B", help="The later state, given in the same way.")] = None,
    as_json: JsonOption = False,
    workspace: WorkspaceOption = HERE,
) -> None:
    """Show what changed between two versions of the workspace.

    Without B, it compares A with the workspace as it is now. With neither, it shows the latest change. The exit status
    is 0 whether or not they differ.
    """
    from lusdata.workspace.diff import describe_diff, diff_versions

    states = (int(state) if state and state.isdecimal() else state for state in (before, after))
    result = diff_versions(*states, workspace=workspace)
    if as_json:
        print_json(asdict(result))
        return
    same = " no differences among the patients who remain." if result.forgettings else " no differences."
    typer.echo(f"From {result.before} to {result.after}:{'' if result.manifests else same}")
    for manifest, line in describe_diff(result):
        typer.echo(f"  {manifest:<14}{line}")
    for number in result.forgettings:
        typer.echo(
            f"Version {number} forgot patients. They were erased from all earlier versions, so no diff shows them."
        )
    every_row = Advice("{} shows every row, and ", Option("json")) if result.manifests else ""
    next_step("{}{} lists the versions.", every_row, Command.LOG)


def _entry(version: "Version") -> str:
    people = f", by {', '.join(version.by)}" if version.by else ""
    return f"{datetime.fromisoformat(version.time).astimezone():%Y-%m-%d %H:%M %Z}  {version.summary}{people}"


def _print_status(result: "Status") -> None:
    typer.echo(f"Workspace {result.workspace}{'' if result.has_private else ' (without private/)'}")
    if result.version:
        typer.echo(f"Version {result.version.number}, {_entry(result.version)}")
    if result.sources:
        typer.echo(f"\n{_sizes_table(result)}")
    files = ", ".join(f"{number:,} {state}" for state, number in result.files.items() if number)
    typer.echo(f"\nFiles: {files or 'none'}")
    if result.rated_clips:
        typer.echo(f"Rated: {count(result.rated_clips, 'clip')}")
    if result.counted_zones:
        raters = (f"{count(number, 'zone')} by {name}" for name, number in result.counted_zones.items())
        typer.echo(f"Counted: {', '.join(raters)}")
    if result.corrections:
        typer.echo(f"Corrected: {count(result.corrections, 'count')} of the model's")
    _print_runs(result.runs)
    _print_study(result.study)
    held = Advice(": {}", Command.CLIPS_HELD) if result.has_private else ""
    doubtful = Command.PATIENTS_LIST(doubtful=True)
    notes = (
        (result.leaks, "group", "of linked patients on two sides of the split, so training refuses it"),
        (result.files["held"], "file", Advice("held for a steward{}", held)),
        (result.files["failed"], "file", Advice("failed: {} says why", Command.AUDIT)),
        (result.unknown_patients, "unknown patient", Advice("kept out of every split: {}", doubtful)),
        (result.doubtful_patients, "patient", Advice("with a doubtful identity: {}", doubtful)),
        (result.unused_clips, "clip", "excluded or not B-mode, and left out of the table of splits"),
        (result.unsigned_clips, "clip", Advice("with unreviewed pixels: {}", Command.REVIEW)),
    )
    for number, noun, note in notes:
        if number:
            typer.echo(worded(Advice("- {} {}", count(number, noun), note)))
    next_step(result.advice)


def _sizes_table(result: "Status") -> str:
    """The sizes by source and by split, as one table so that their columns line up."""

    def rows(sizes: Iterable[tuple[str, "Size"]]) -> list[list[str]]:
        return [[name, *(f"{number:,}" for number in astuple(size))] for name, size in sizes]

    total = [("all", result.total)] if len(result.sources) > 1 else []
    splits = [[], ["Split", *_SIZE_HEADINGS], *rows(result.splits.items())] if result.splits else []
    return text_table(["Source", *_SIZE_HEADINGS], rows([*result.sources.items(), *total]) + splits, "<>>>>>")


def _print_runs(runs: Sequence["RunStatus"]) -> None:
    listed = [f"{run.name} ({run.state})" for run in runs if not run.comparison]
    more = f" and {len(listed) - _MAX_RUNS} more, which --json lists" if len(listed) > _MAX_RUNS else ""
    typer.echo(f"Runs: {', '.join(listed[:_MAX_RUNS]) or 'none'}{more}")
    for name, number in Counter(run.comparison for run in runs if run.comparison).items():
        unfinished = sum(run.comparison == name and run.state == "unfinished" for run in runs)
        typer.echo(f"Comparison {name}: {count(number, 'run')}{f', {unfinished} unfinished' if unfinished else ''}")


def _print_study(study: "StudyProgress") -> None:
    for one in study.predictions:
        typer.echo(f"Predictions: {count(one.clips, 'clip')} in {one.folder}{', with B-line scores' * one.scored}")
    if study.report:
        typer.echo(f"Report: {study.report}{'' if study.report_is_current else ', which is older than the data'}")
