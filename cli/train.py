"""lus pretrain, lus finetune and lus evaluate."""

import typer

app = typer.Typer()
