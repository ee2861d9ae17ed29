"""The entry point. Commands import the libraries when they run, so that `lus --help` answers at once."""

import io
import logging
import sys
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from lusdata.advice import Advice
from lusdata.errors import LusError, os_cause

from . import (
    audit,
    clips,
    compare,
    demo,
    evaluate,
    export,
    history,
    ingest,
    labels,
    patients,
    predict,
    report,
    review,
    split,
    train,
)
from .options import remember_workspace, worded

JOBS = {
    "Start here": ("demo", "status"),
    "Measure a study": ("predict", "score", "report"),
    "Prepare and share data": ("ingest", "merge", "patients", "clips", "audit", "signoff", "share", "log", "diff"),
    "Label": ("review", "labels"),
    "Train and evaluate": ("split", "pretrain", "finetune", "evaluate", "compare", "export"),
}
"""The sections of `lus --help`."""


class _GroupedByJob(TyperGroup):
    def list_commands(self, ctx: Any) -> list[str]:
        return [name for names in JOBS.values() for name in names]

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, self.commands))
        for job, names in JOBS.items():
            rows = [(name.ljust(width), self.commands[name].get_short_help_str(formatter.width)) for name in names]
            with formatter.section(job):
                formatter.write_dl(rows)


app = typer.Typer(
    cls=_GroupedByJob,
    help="Count B-lines in lung ultrasound, prepare the scans for sharing, and train your own detector.",
    epilog="For a first result, run `lus predict PATH --out predictions`. `lus status` names the next step, and "
    "`lus COMMAND --help` explains a command.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for module in (demo, ingest, split, train, evaluate, compare, predict, report, export, review, audit, history):
    app.add_typer(module.app)
app.add_typer(
    labels.app, name="labels", no_args_is_help=True, help="Import, export, compare and correct labels and counts."
)
app.add_typer(patients.app, name="patients", no_args_is_help=True, help="List, look up, link or forget patients.")
app.add_typer(
    clips.app, name="clips", no_args_is_help=True, help="Give clips their zones, or mask, exclude or release them."
)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        typer.echo(f"lus {version('lus-toolkit')}")
        raise typer.Exit


@app.callback()
def _start(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    remember_workspace(None)


class _ShellWording(logging.StreamHandler):  # type: ignore[type-arg]
    def format(self, record: logging.LogRecord) -> str:
        return worded(record.msg) if isinstance(record.msg, Advice) else super().format(record)


def run() -> None:
    for stream in (sys.stdout, sys.stderr):
        # Windows gives redirected output a code page that lacks most of the world's letters.
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding=None if stream.isatty() else "utf-8", errors="backslashreplace")
    for library in ("lusdata", "lustrain"):
        logging.getLogger(library).setLevel(logging.INFO)
        logging.getLogger(library).handlers = [_ShellWording()]
    try:
        app(prog_name="lus")
    except LusError as error:
        typer.echo(f"Error: {worded(error.message)}", err=True)
        sys.exit(2)
    except OSError as error:
        cause = f"{error.filename}: {os_cause(error)}" if error.filename else error
        typer.echo(f"Error: {cause}. Check the path, its permissions and the free space, then try again.", err=True)
        sys.exit(2)
