"""The table as Markdown, whose columns line up on a terminal too, and the files of a report."""

import textwrap
from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd

from lusdata.spreadsheets import write_rows
from lusdata.wording import count
from lustrain.comparison.arms import ARMS
from lustrain.comparison.figure import budget_title, draw, headline_metrics
from lustrain.comparison.table import Comparison
from lustrain.runs.folder import RunFolder

_QUESTIONS = {"reference": "Against the reference", "pretraining": "Does pretraining help?", "loss": "Does EIoU help?"}


def write_report(folder: RunFolder, result: Comparison) -> None:
    folder.write("table.md", f"{markdown(result)}\n".encode())
    for name, table in (("table", result.table), ("differences", result.differences), ("by_seed", result.by_seed)):
        cells = table.astype(object).where(table.notna(), "")
        write_rows(folder.path / f"{name}.csv", list(table.columns), cells.itertuples(index=False))
    folder.write("figure.png", draw(result))
    folder.write_json("table.json", result.to_json())


def markdown(result: Comparison) -> str:
    parts = [textwrap.fill(_setting(result), 120)]
    for labels, rows in result.table.groupby("labels", sort=False):
        parts += [f"### {budget_title(labels)}", _table(list(_means(result, rows)))]
        if len(differences := result.differences[result.differences["labels"] == labels]):
            parts.append(_table(list(_differences(result, differences))))
    return "\n\n".join([*parts, textwrap.fill(" ".join(_notes(result)), 120)])


def _setting(result: Comparison) -> str:
    pretrain, finetune = result.settings["pretrain"], result.settings["finetune"]

    def length(stage: dict[str, Any]) -> str:
        return count(stage["steps"], "step") if "steps" in stage else count(stage["epochs"], "epoch")

    start = "ImageNet" if pretrain["backbone"] == "imagenet" else "random"
    frames = count(result.frames, "model-labelled frame" if set(result.frame_labels) == {"model"} else "frame")
    clips = f" and {count(result.clips, 'rated clip')}" if result.clips else ""
    return (
        f"Preset {finetune['preset']} ({finetune['architecture']}), fine-tuned for {length(finetune)}; LUS is "
        f"{length(pretrain)} of pretraining from {start} weights. {count(result.seeds, 'seed')}. Tested on {frames} "
        f"with {count(result.lines, 'B-line')}{clips}, of "
        f"{count(result.patients, 'patient')}{f' in {result.folds} folds' if result.folds else ''}."
    )


def _means(result: Comparison, rows: pd.DataFrame) -> Iterator[list[str]]:
    plain = {"precision": "Prec.", "recall": "Recall", "accuracy": "Acc.", "ap": "AP"}
    spread = headline_metrics(result)
    yield ["Arm", "TP", "FP", "FN", *plain.values(), *spread.values()]
    for row in rows.to_dict("records"):
        yield [
            ARMS[row["arm"]].title,
            *(_number(row[name], ".1f" if result.seeds > 1 else ".0f") for name in ("tp", "fp", "fn")),
            *(_number(row[name]) for name in plain),
            *(_number(row[name]) + (f" ± {_number(row[f'{name}_sd'])}" if result.seeds > 1 else "") for name in spread),
        ]


def _differences(result: Comparison, rows: pd.DataFrame) -> Iterator[list[str]]:
    metrics = headline_metrics(result)
    yield ["Difference [95% interval]", *metrics.values()]
    for question, asked in rows.groupby("question", sort=False):
        yield [f"*{_QUESTIONS[str(question)]}*", *[""] * len(metrics)]
        for (arm, against), own in asked.groupby(["arm", "against"], sort=False):
            shown = own.set_index("metric").loc[list(metrics), ["difference", "low", "high"]]
            yield [f"{ARMS[str(arm)].title} vs {ARMS[str(against)].title}", *(_interval(*row) for row in shown.values)]


def _interval(difference: float, low: float, high: float) -> str:
    return _number(difference, "+.3f") + ("" if pd.isna(low) else f" [{low:+.3f}, {high:+.3f}]")


def _notes(result: Comparison) -> Iterator[str]:
    yield "Counts and F1 are at IoU 0.5, and Acc. is TP / (TP + FP + FN)."
    if result.seeds > 1:
        yield "Values are means over seeds, ± their standard deviation. Intervals cover patients and seeds."
    else:
        yield "With one seed, the intervals cover patients alone and leave out the chance in training."
    yield "An interval that holds 0 does not show which arm is better."
    if result.differences.loc[result.differences["metric"].isin(headline_metrics(result)), "low"].isna().any():
        yield "There is none with under three patients, or where two arms agree on every patient."
    if "clip_auc" in headline_metrics(result):
        frames = f"at most {result.clip_frames} evenly spaced frames" if result.clip_frames else "all of its frames"
        yield f"A clip is scored on {frames}."
    elif result.clips:
        yield "Clip AUC needs rated test clips both with and without B-lines."
    for kinds, what in ((result.frame_labels, "frames"), (result.clip_labels, "clips")):
        if "model" in kinds:
            yield f"{kinds['model']} of the test {what} are model-labelled: this is not clinical evidence."


def _number(value: float, form: str = ".3f") -> str:
    return "n/a" if pd.isna(value) else format(value, form)


def _table(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    ruled = [rows[0], ["-" * width for width in widths], *rows[1:]]
    return "\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in ruled)
