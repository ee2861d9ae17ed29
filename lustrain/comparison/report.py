"""A comparison's report: Markdown whose columns line up on a terminal too, and the files beside it."""

import textwrap
from collections.abc import Iterator
from itertools import starmap
from typing import Any

import pandas as pd

from lusdata.manifests.schemas import LabellerKind
from lusdata.wording import count, markdown_table
from lustrain.comparison.arms import ARMS, Question
from lustrain.comparison.figure import budget_title, draw, headline_metrics
from lustrain.comparison.table import Comparison
from lustrain.evaluation.output import write_table
from lustrain.runs.folder import RunFolder

_QUESTIONS = {
    Question.REFERENCE: "Against the reference",
    Question.PRETRAINING: "Does pretraining help?",
    Question.LOSS: "Does EIoU help?",
}


def write_report(folder: RunFolder, result: Comparison) -> None:
    folder.write("table.md", f"{markdown(result)}\n".encode())
    for name, table in (("table", result.table), ("differences", result.differences), ("by_seed", result.by_seed)):
        write_table(folder.path / f"{name}.csv", table)
    folder.write("figure.png", draw(result))
    folder.write_json("table.json", result.to_json())


def markdown(result: Comparison) -> str:
    parts = [textwrap.fill(_what_was_run(result), 120)]
    for labels, rows in result.table.groupby("labels", sort=False):
        parts += [f"### {budget_title(labels)}", _table_of_means(result, rows)]
        by_question = result.differences[result.differences["labels"] == labels].groupby("question", sort=False)
        parts += [_table_of_differences(result, Question(str(question)), rows) for question, rows in by_question]
    return "\n\n".join([*parts, textwrap.fill(" ".join(_notes(result)), 120)])


def _what_was_run(result: Comparison) -> str:
    pretrain, finetune = result.settings["pretrain"], result.settings["finetune"]

    def length(stage: dict[str, Any]) -> str:
        return count(stage["steps"], "step") if "steps" in stage else count(stage["epochs"], "epoch")

    start = "ImageNet" if pretrain["backbone"] == "imagenet" else "random"
    frames = count(
        result.frames, "model-labelled frame" if set(result.frame_labels) == {LabellerKind.MODEL} else "frame"
    )
    clips = f" and {count(result.clips, 'rated clip')}" if result.clips else ""
    return (
        f"Preset {finetune['preset']} ({finetune['architecture']}), fine-tuned for {length(finetune)}; LUS is "
        f"{length(pretrain)} of pretraining from {start} weights. {count(result.seeds, 'seed')}. Tested on {frames} "
        f"with {count(result.lines, 'B-line')}{clips}, of "
        f"{count(result.patients, 'patient')}{f' in {result.folds} folds' if result.folds else ''}."
    )


def _table_of_means(result: Comparison, means: pd.DataFrame) -> str:
    plain, spread = {"precision": "Prec.", "recall": "Recall", "accuracy": "Acc.", "ap": "AP"}, headline_metrics(result)
    rows = [
        [
            ARMS[row["arm"]].title,
            *(_number(row[name], ".1f" if result.seeds > 1 else ".0f") for name in ("tp", "fp", "fn")),
            *(_number(row[name]) for name in plain),
            *(_number(row[name]) + (f" ± {_number(row[f'{name}_sd'])}" if result.seeds > 1 else "") for name in spread),
        ]
        for row in means.to_dict("records")
    ]
    return markdown_table(["Arm", "TP", "FP", "FN", *plain.values(), *spread.values()], rows)


def _table_of_differences(result: Comparison, question: Question, differences: pd.DataFrame) -> str:
    metrics, rows = headline_metrics(result), []
    for (arm, against), pair in differences.groupby(["arm", "against"], sort=False):
        shown = pair.set_index("metric").loc[list(metrics), ["difference", "low", "high"]]
        rows.append([f"{ARMS[str(arm)].title} vs {ARMS[str(against)].title}", *starmap(_difference, shown.values)])
    return markdown_table([_QUESTIONS[question], *metrics.values()], rows)


def _difference(difference: float, low: float, high: float) -> str:
    return _number(difference, "+.3f") + ("" if pd.isna(low) else f" ({low:+.3f}, {high:+.3f})")


def _notes(result: Comparison) -> Iterator[str]:
    yield "Counts and F1 are at IoU 0.5, and Acc. is TP / (TP + FP + FN)."
    if result.seeds > 1:
        yield "Values are means over seeds, ± their standard deviation. Intervals cover patients and seeds."
    else:
        yield "With one seed, the intervals cover patients alone and leave out the chance in training."
    yield "Each difference has its 95% interval. One that holds 0 does not show which arm is better."
    if result.differences.loc[result.differences["metric"].isin(headline_metrics(result)), "low"].isna().any():
        yield "There is none with under three patients, or where two arms agree on every patient."
    if "clip_auc" in headline_metrics(result):
        frames = f"at most {result.clip_frames} evenly spaced frames" if result.clip_frames else "all of their frames"
        yield f"Confidence AUC ranks clips by the mean confidence of the best detection in {frames}."
    elif result.clips:
        yield "Confidence AUC needs rated test clips both with and without B-lines."
    for kinds, what in ((result.frame_labels, "frames"), (result.clip_labels, "clips")):
        if number := kinds.get(LabellerKind.MODEL):
            yield f"{number} of the test {what} are model-labelled: this is not clinical evidence."


def _number(value: float, form: str = ".3f") -> str:
    return "n/a" if pd.isna(value) else format(value, form)
