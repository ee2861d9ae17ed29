"""Options and output that commands share."""

import json
from pathlib import Path
from typing import Annotated

import typer

HERE = Path()

WorkspaceOption = Annotated[
    Path,
    typer.Option(
        "--workspace", "-w", envvar="LUS_WORKSPACE", metavar="DIR", help="The workspace.", show_default="this folder"
    ),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
DeviceOption = Annotated[str, typer.Option(metavar="NAME", help="auto, cpu, cuda or cuda:N.")]
FoldOption = Annotated[int | None, typer.Option(metavar="K", help="Take fold K, from 0, as the test set.")]


def print_json(result: object) -> None:
    typer.echo(json.dumps(result, indent=2, default=str))


def next_step(advice: str) -> None:
    """Each command ends by naming the next one."""
    typer.echo(f"Next: {advice}")
