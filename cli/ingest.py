"""lus ingest and lus merge."""

import typer

app = typer.Typer()
