"""lus status, lus log and lus diff."""

import typer

app = typer.Typer()
