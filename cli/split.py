"""lus split."""

from dataclasses import asdict, astuple
from typing import TYPE_CHECKING, Annotated

import typer

from lusdata.advice import Command, Placeholder
from lusdata.wording import count, text_table

from .options import HERE, JsonOption, WorkspaceOption, next_step, print_json, worded

if TYPE_CHECKING:
    from lusdata.curation.splits import SplitResult

app = typer.Typer()

_MAX_SHOWN = 10


@app.command()
def split(
    by_patient: Annotated[
        bool, typer.Option("--by-patient", help="Split by patient. It is the only kind, so this may be left out.")
    ] = True,
    seed: Annotated[int | None, typer.Option(help="Seed of the random choices. 0 for a new split.")] = None,
    pretrain_share: Annotated[
        float | None, typer.Option(help="The most of the hospital's patients that pretrain takes. At first a third.")
    ] = None,
    test_share: Annotated[float | None, typer.Option(help="Test's share of the fine-tuning set. At first 0.3.")] = None,
    val_share: Annotated[float | None, typer.Option(help="Validation's share of the rest. At first 0.2.")] = None,
    folds: Annotated[
        int | None, typer.Option(metavar="K", help="Also deal the fine-tuning patients into K folds.")
    ] = None,
    reshuffle: Annotated[
        bool, typer.Option("--reshuffle", help="Assign everyone afresh, and name the runs that this invalidates.")
    ] = False,
    move_to_train: Annotated[
        bool, typer.Option("--move-to-train", help="Move linked patients who lie on two sides to the training side.")
    ] = False,
    dismiss: Annotated[
        list[str] | None, typer.Option(metavar="CLIP:CLIP", help="These look-alikes are two recordings. Repeatable.")
    ] = None,
    undismiss: Annotated[list[str] | None, typer.Option(metavar="CLIP:CLIP", help="Take a dismissal back.")] = None,
    as_json: JsonOption = False,
    workspace: WorkspaceOption = HERE,
) -> None:
    """Assign patients to pretrain, train, val and test.

    Linked patients and duplicate recordings stay on one side. Run again, it adds new patients and moves no one,
    with the seed and shares that the split was made with.
    """
    from lusdata.curation.splits import split_by_patient

    result = split_by_patient(
        workspace=workspace,
        seed=seed,
        pretrain_share=pretrain_share,
        test_share=test_share,
        val_share=val_share,
        folds=folds,
        reshuffle=reshuffle,
        move_to_train=move_to_train,
        dismiss=_pairs(dismiss),
        undismiss=_pairs(undismiss),
    )
    if as_json:
        print_json(asdict(result) | {"warnings": [warning.for_shell() for warning in result.warnings]})
    else:
        _print(result, reshuffled=reshuffle)


def _pairs(texts: list[str] | None) -> list[tuple[str, str]]:
    return [text.partition(":")[::2] for text in texts or []]


def _print(result: "SplitResult", *, reshuffled: bool) -> None:
    sizes = result.splits | {f"fold {fold}": size for fold, size in enumerate(result.folds)}
    rows = [(name, *(f"{number:,}" for number in astuple(size))) for name, size in sizes.items()]
    typer.echo(text_table(["Split", "Patients", "Frames", "Labelled frames", "B-lines"], rows, "<>>>>"))
    typer.echo(f"Seed {result.settings.seed}: {count(result.added, 'patient')} added, {len(result.moved):,} moved.")
    if reshuffled and not result.moved and not result.added:
        typer.echo("The same seed and data give the same split. For another, add --seed.")
    if result.duplicates:
        typer.echo(f"One recording under two patients, who stay on one side ({count(len(result.duplicates), 'pair')}):")
        for pair in result.duplicates[:_MAX_SHOWN]:
            typer.echo(f"  {':'.join(pair)}")
        if len(result.duplicates) > _MAX_SHOWN:
            typer.echo("  and more: --json lists them all")
    if result.invalidated_runs:
        typer.echo(
            f"These runs used patients who moved, and must be trained again: {', '.join(result.invalidated_runs)}"
        )
    for warning in result.warnings:
        typer.echo(f"Warning: {worded(warning)}", err=True)
    if any(size.labelled_frames for size in result.splits.values()):
        next_step("{} to check the workspace, then {}.", Command.AUDIT, Command.PRETRAIN)
    else:
        steps = Command.LABELS_SELECT, Command.LABELS_IMPORT(Placeholder("PATH")), Command.PRETRAIN
        next_step("{} to choose frames to label, {}, or {}.", *steps)
