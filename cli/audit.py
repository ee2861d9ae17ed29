"""lus audit, lus signoff and lus share."""

import typer

app = typer.Typer()
