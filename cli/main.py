"""The entry point. Commands import the libraries when they run, so that `lus --help` answers at once."""

import logging
import sys

import typer

from lusdata.errors import LusError

from . import audit, clips, demo, evaluate, history, ingest, labels, patients, split, train

app = typer.Typer(
    help="From lung ultrasound DICOM to an audited data set and a B-line detector.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for module in (demo, ingest, split, train, evaluate, audit, history):
    app.add_typer(module.app)
app.add_typer(labels.app, name="labels", no_args_is_help=True, help="Labels in and out, and what to label next.")
app.add_typer(patients.app, name="patients", no_args_is_help=True, help="Link, look up or forget patients.")
app.add_typer(clips.app, name="clips", no_args_is_help=True, help="Release, mask, exclude or describe clips.")


def run() -> None:
    for library in ("lusdata", "lustrain"):
        logging.getLogger(library).setLevel(logging.INFO)
        logging.getLogger(library).handlers = [logging.StreamHandler()]
    try:
        app(prog_name="lus")
    except (LusError, OSError) as error:
        typer.echo(f"Error: {error}", err=True)
        sys.exit(2)
