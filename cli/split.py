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
        bool,
        typer.Option(
            "--by-patient", help="Split by patient. lus never splits in another way, so you may leave this out."
        ),
    ] = True,
    seed: Annotated[
        int | None, typer.Option(metavar="N", help="Another seed gives another split. A new split uses 0.")
    ] = None,
    pretrain_share: Annotated[
        float | None,
        typer.Option(
            metavar="SHARE",
            help="The largest share of the hospital's patients that is set aside for pretraining. A new split uses a "
            "third.",
        ),
    ] = None,
    test_share: Annotated[
        float | None,
        typer.Option(metavar="SHARE", help="The share of the other patients that goes to test. A new split uses 0.3."),
    ] = None,
    val_share: Annotated[
        float | None,
        typer.Option(
            metavar="SHARE", help="The share of those left after test that goes to val. A new split uses 0.2."
        ),
    ] = None,
    folds: Annotated[
        int | None,
        typer.Option(metavar="K", help="Also divide the train, val and test patients into K cross-validation folds."),
    ] = None,
    reshuffle: Annotated[
        bool,
        typer.Option(
            "--reshuffle", help="Assign every patient afresh, and name the runs that must then be trained again."
        ),
    ] = False,
    move_to_train: Annotated[
        bool,
        typer.Option(
            "--move-to-train",
            help="Mend a leak by moving linked patients who lie on two sides of the split into train.",
        ),
    ] = False,
    dismiss: Annotated[
        list[str] | None,
        typer.Option(
            metavar="CLIP:CLIP",
            help="Say that two clips which look alike are different recordings, so that their patients need not stay "
            "together. It can be repeated.",
        ),
    ] = None,
    undismiss: Annotated[
        list[str] | None, typer.Option(metavar="CLIP:CLIP", help="Take an earlier --dismiss back.")
    ] = None,
    as_json: JsonOption = False,
    workspace: WorkspaceOption = HERE,
) -> None:
    """Divide the patients into training, validation and test sets.

    The splits are called pretrain, train, val and test. Linked patients, and patients who share a duplicate recording,
    stay on one side. When you run it again it adds the new patients and moves nobody, with the seed and shares that the
    split was made with.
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
        next_step("{} checks the workspace, and {} trains a detector.", Command.AUDIT, Command.FINETUNE)
    else:
        steps = Command.LABELS_SELECT, Command.REVIEW, Command.LABELS_IMPORT(Placeholder("PATH"))
        next_step("{} writes out frames to label, or you can label them in {}. If you have labels, run {}.", *steps)
