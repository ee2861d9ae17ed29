"""Options and output that commands share."""

import json
import os
from contextvars import ContextVar
from pathlib import Path
from typing import Annotated

import typer

from lusdata.advice import Advice, Call

HERE = Path()

_named_workspace = ContextVar[Path | None]("named_workspace", default=None)


def remember_workspace(workspace: Path | None) -> Path | None:
    """Keep the workspace for `worded`, unless a command would find it without being told."""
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
        help="The folder in which lus keeps the study's data.",
        show_default="this folder",
        callback=remember_workspace,
    ),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
DeviceOption = Annotated[
    str,
    typer.Option(
        metavar="NAME",
        help="Where the detector runs: cpu, cuda or cuda:N for an NVIDIA GPU, or mps for Apple's. auto takes a "
        "GPU if there is one.",
    ),
]
FoldOption = Annotated[
    int | None,
    typer.Option(
        metavar="K",
        help="Use this cross-validation fold as the test set. Folds come from `lus split --folds`, and count from 0.",
    ),
]


def print_json(result: object) -> None:
    typer.echo(json.dumps(result, indent=2, default=str))


def worded(advice: Advice) -> str:
    """Advice for the shell, with this call's workspace in each command."""
    return advice.for_shell(_named_workspace.get())


def next_step(advice: str | Advice | Call, *parts: object) -> None:
    """Each command ends by naming the next one. `parts` are as for `Advice`. A bare call needs no backticks."""
    advice = Advice(advice, *parts) if isinstance(advice, str) else advice
    typer.echo(f"Next: {advice.for_shell(_named_workspace.get())}")
