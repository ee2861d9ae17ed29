"""lus demo."""

import typer

app = typer.Typer()
