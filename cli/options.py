"""Options and output that commands share."""

import json
import os
import re
import shlex
from contextvars import ContextVar
from pathlib import Path
from typing import Annotated

import typer

from lusdata.advice import Advice

HERE = Path()

_COMMAND = re.compile(r"(?<=`)lus [a-z][^`]*(?=`)|\Alus [a-z][^`]*\Z")
_HAS_WORKSPACE = re.compile(r" (-w|--workspace)[ =]")
_named_workspace = ContextVar[Path | None]("named_workspace", default=None)


def remember_workspace(workspace: Path | None) -> Path | None:
    """Keep the workspace for `pasteable`, unless a command would find it without being told."""
    implied = os.path.realpath(os.environ.get("LUS_WORKSPACE") or HERE)
    _named_workspace.set(None if workspace is None or os.path.realpath(workspace) == implied else workspace)
    return workspace


WorkspaceOption = Annotated[
    Path,
    typer.Option(
        "--workspace",
        "-w",
        envvar="LUS_WORKSPACE",
        metavar="DIR",
        help="The workspace.",
        show_default="this folder",
        callback=remember_workspace,
    ),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
DeviceOption = Annotated[str, typer.Option(metavar="NAME", help="auto, cpu, cuda or cuda:N.")]
FoldOption = Annotated[int | None, typer.Option(metavar="K", help="Take fold K, from 0, as the test set.")]


def print_json(result: object) -> None:
    typer.echo(json.dumps(result, indent=2, default=str))


def worded(advice: Advice) -> str:
    """Advice for the shell, with this call's workspace in each command."""
    return advice.for_shell(_named_workspace.get())


def pasteable(text: str) -> str:
    """Add this call's workspace to each `lus` command in backticks, or to a text that is one command."""
    if (workspace := _named_workspace.get()) is None:
        return text
    option = f" -w {shlex.quote(str(workspace))}"
    return _COMMAND.sub(lambda command: command[0] + ("" if _HAS_WORKSPACE.search(command[0]) else option), text)


def next_step(advice: str | Advice, *parts: object) -> None:
    """Each command ends by naming the next one. `parts` are as for `Advice`."""
    typer.echo(f"Next: {pasteable(worded(advice if isinstance(advice, Advice) else Advice(advice, *parts)))}")
