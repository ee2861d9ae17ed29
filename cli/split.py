"""lus split."""

import typer

app = typer.Typer()
