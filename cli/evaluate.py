"""lus evaluate."""

from typing import TYPE_CHECKING, Annotated

import typer

import lustrain
from lusdata.wording import count

from .options import HERE, DeviceOption, FoldOption, JsonOption, WorkspaceOption, next_step, print_json

if TYPE_CHECKING:
    from lustrain import Evaluation

app = typer.Typer()


@app.command()
def evaluate(
    run: Annotated[str | None, typer.Argument(help="A run's name or folder.", show_default="finetune")] = None,
    workspace: WorkspaceOption = HERE,
    name: Annotated[str | None, typer.Option("--name", "--model", metavar="RUN", help="The same as RUN.")] = None,
    split: Annotated[str, typer.Option(metavar="NAME", help="test, val or train.")] = "test",
    fold: FoldOption = None,
    device: DeviceOption = "auto",
    as_json: JsonOption = False,
) -> None:
    """Score a detector on held-out patients, with pictures of hits and misses."""
    if run and name:
        raise typer.BadParameter("Name the run once.")
    result = lustrain.evaluate(run or name, workspace=workspace, split=split, fold=fold, device=device)
    if as_json:
        print_json(result.to_json())
        return
    print_evaluation(result)
    next_step(f"look at the hits and misses in {result.folder / 'pictures'}")


def print_evaluation(result: "Evaluation") -> None:
    def ratios(values: dict[str, float | None]) -> str:
        return "  ".join(f"{name} {'n/a' if value is None else f'{value:.3f}'}" for name, value in values.items())

    typer.echo(
        f"{result.run} on {count(result.frames, 'frame')} of {count(result.patients, f'{result.split} patient')}, "
        f"at score {result.threshold:g} and IoU {result.iou:g}"
    )
    typer.echo(f"TP {result.tp}  FP {result.fp}  FN {result.fn}")
    typer.echo(
        ratios({"Precision": result.precision, "Recall": result.recall, "Accuracy": result.accuracy, "F1": result.f1})
    )
    typer.echo(ratios({"COCO AP": result.ap, "AP50": result.ap50, "AP75": result.ap75}))
    if result.model_labelled:
        typer.echo(f"{result.labels['model']} of these frames are model-labelled: this is not clinical evidence.")
    if result.split != "test":
        typer.echo("These patients shaped the model, so the scores are optimistic.")
