"""lus status, lus log and lus diff."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, astuple
from datetime import datetime
from typing import TYPE_CHECKING, Annotated

import typer

from lusdata.wording import count

from .options import HERE, JsonOption, WorkspaceOption, next_step, pasteable, print_json

if TYPE_CHECKING:
    from lusdata.workspace.history import Version
    from lusdata.workspace.status import Run, Size, Status

app = typer.Typer()

_MAX_RUNS = 6
_STATE = "A version number from `lus log`, or the folder of a workspace or shared copy."


@app.command()
def status(as_json: JsonOption = False, workspace: WorkspaceOption = HERE) -> None:
    """Show what the workspace holds, and what comes next."""
    from lusdata.workspace.status import workspace_status

    result = workspace_status(workspace=workspace)
    if as_json:
        print_json(asdict(result) | {"next_step": pasteable(result.next_step)})
    else:
        _print_status(result)


@app.command()
def log(
    last: Annotated[int | None, typer.Option("--last", "-n", min=1, metavar="N", help="Only the latest N.")] = None,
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
        next_step("`lus diff A B` to see what changed between two of these versions.")
    else:
        typer.echo("This copy has no log of changes.")
        next_step("`lus diff DIR` to compare it with another copy.")


@app.command()
def diff(
    before: Annotated[str | None, typer.Argument(metavar="A", help=_STATE)] = None,
    after: Annotated[str | None, typer.Argument(metavar="B", help="The same.")] = None,
    as_json: JsonOption = False,
    workspace: WorkspaceOption = HERE,
) -> None:
    """Show what changed from A to B.

    Without B, it is the workspace as it is now. With neither, this shows the latest change.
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
    next_step(f"{'--json for every row, or ' if result.manifests else ''}`lus log` for the versions.")


def _entry(version: "Version") -> str:
    return f"{datetime.fromisoformat(version.time).astimezone():%Y-%m-%d %H:%M %Z}  {version.summary}"


def _print_status(result: "Status") -> None:
    typer.echo(f"Workspace {result.workspace}{'' if result.has_private else ' (without private/)'}")
    if result.version:
        typer.echo(f"Version {result.version.number}, {_entry(result.version)}")
    total = [("all", result.total)] if len(result.sources) > 1 else []
    _print_sizes({"Source": [*result.sources.items(), *total], "Split": list(result.splits.items())})
    files = ", ".join(f"{number:,} {state}" for state, number in result.files.items() if number)
    typer.echo(f"\nFiles: {files or 'none'}")
    if result.rated_clips:
        typer.echo(f"Rated: {count(result.rated_clips, 'clip')}")
    _print_runs(result.runs)
    notes = (
        (result.leaks, "group", "of linked patients on two sides of the split, so training refuses it"),
        (result.files["held"], "file", "held for a steward" + ": `lus clips held`" * result.has_private),
        (result.files["failed"], "file", "failed: `lus audit` says why"),
        (result.unknown_patients, "unknown patient", "kept out of every split: `lus patients list --doubtful`"),
        (result.doubtful_patients, "patient", "with a doubtful identity: `lus patients list --doubtful`"),
        (result.unused_clips, "clip", "excluded or not B-mode, and left out of the table of splits"),
        (result.unsigned_clips, "clip", "with unreviewed pixels: `lus audit --html audit.html`"),
    )
    for number, noun, note in notes:
        if number:
            typer.echo(pasteable(f"- {count(number, noun)} {note}"))
    next_step(result.next_step)


def _print_runs(runs: Sequence["Run"]) -> None:
    own = [f"{run.name} ({run.state})" for run in runs if not run.comparison]
    more = f" and {len(own) - _MAX_RUNS} more, which --json lists" if len(own) > _MAX_RUNS else ""
    typer.echo(f"Runs: {', '.join(own[:_MAX_RUNS]) or 'none'}{more}")
    for name, number in Counter(run.comparison for run in runs if run.comparison).items():
        unfinished = sum(run.comparison == name and run.state == "unfinished" for run in runs)
        typer.echo(f"Comparison {name}: {count(number, 'run')}{f', {unfinished} unfinished' if unfinished else ''}")


def _print_sizes(tables: dict[str, list[tuple[str, "Size"]]]) -> None:
    width = max([8, *(len(name) for sizes in tables.values() for name, _ in sizes)])
    row = ("{:<" + str(width) + "}{:>10}{:>9}{:>11}{:>17}{:>9}").format
    for heading, sizes in tables.items():
        if sizes:
            typer.echo("\n" + row(heading, "Patients", "Clips", "Frames", "Labelled frames", "B-lines"))
        for name, size in sizes:
            typer.echo(row(name, *(f"{number:,}" for number in astuple(size))))
