"""lus patients."""

import typer

app = typer.Typer()
