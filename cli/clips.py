"""lus clips."""

import typer

app = typer.Typer()
