"""lus labels."""

import typer

app = typer.Typer()
