"""A comparison's report: Markdown whose columns line up on a terminal too, a figure, and tables as files."""

import io
import textwrap
from collections.abc import Iterator
from itertools import starmap
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from lusdata.display import BLUE, GREEN, ORANGE, PURPLE, SKY_BLUE, VERMILION
from lusdata.manifests.schemas import LabellerKind
from lusdata.wording import count, markdown_table
from lustrain.comparison.arms import ARMS, Question
from lustrain.comparison.table import Comparison
from lustrain.evaluation.output import write_table
from lustrain.runs.folder import RunFolder

_QUESTIONS = {
    Question.REFERENCE: "Against the reference",
    Question.PRETRAINING: "Does pretraining help?",
    Question.LOSS: "Does EIoU help?",
    Question.SIMULATION: "Does simulation help?",
}
# Each number of labelled frames has a marker as well as a colour, for readers who cannot tell colours apart.
_STYLES = ((BLUE, "o"), (VERMILION, "s"), (GREEN, "^"), (PURPLE, "D"), (ORANGE, "v"), (SKY_BLUE, "P"))


def write_report(folder: RunFolder, result: Comparison) -> None:
    folder.write("table.md", f"{markdown(result)}\n".encode())
    for name, table in (("table", result.table), ("differences", result.differences), ("by_seed", result.by_seed)):
        write_table(folder.path / f"{name}.csv", table)
    folder.write("figure.png", draw(result))
    folder.write_json("table.json", result.to_json())


def markdown(result: Comparison) -> str:
    parts = [textwrap.fill(_what_was_run(result), 120)]
    for labels, rows in result.table.groupby("labels", sort=False):
        parts += [f"### {_budget_title(labels)}", _table_of_means(result, rows)]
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
    plain, spread = (
        {"precision": "Prec.", "recall": "Recall", "accuracy": "Acc.", "ap": "AP"},
        _headline_metrics(result),
    )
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
    metrics, rows = _headline_metrics(result), []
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
    if result.differences.loc[result.differences["metric"].isin(_headline_metrics(result)), "low"].isna().any():
        yield "There is none with under three patients, or where two arms agree on every patient."
    if "clip_auc" in _headline_metrics(result):
        frames = f"at most {result.clip_frames} evenly spaced frames" if result.clip_frames else "all of their frames"
        yield f"Confidence AUC ranks clips by the mean confidence of the best detection in {frames}."
    elif result.clips:
        yield "Confidence AUC needs rated test clips both with and without B-lines."
    for kinds, what in ((result.frame_labels, "frames"), (result.clip_labels, "clips")):
        if number := kinds.get(LabellerKind.MODEL):
            yield f"{number} of the test {what} are model-labelled: this is not clinical evidence."


def _number(value: float, form: str = ".3f") -> str:
    return "n/a" if pd.isna(value) else format(value, form)


def draw(result: Comparison) -> bytes:
    """A PNG with a column for each headline metric: the arms' means and seeds above, and their differences below."""
    metrics, budgets = _headline_metrics(result), result.table["labels"].unique().tolist()
    arms = result.table["arm"].unique().tolist()
    # The reference's differences can be read off the upper panels, and would dwarf those that answer a question.
    asked = result.differences[result.differences["question"] != Question.REFERENCE]
    asked = asked if len(asked) else result.differences
    pairs = list(dict.fromkeys(zip(asked["arm"], asked["against"], strict=True)))
    heights = [len(arms) + 1, *([len(pairs) + 1] if pairs else [])]
    size = 3.4 + 2.7 * len(metrics), 1.1 + sum(heights) * (0.22 + 0.08 * len(budgets))
    figure = Figure(figsize=size, layout="constrained")
    grid = figure.subplots(len(heights), len(metrics), sharey="row", squeeze=False, height_ratios=heights)
    for column, (metric, title) in enumerate(metrics.items()):
        above, below = grid[0, column], grid[-1, column]
        _label_rows(above, [ARMS[arm].title for arm in arms], "mean, and each seed")
        above.set_title(title)
        for place, labels in enumerate(budgets):
            colour, marker = _STYLES[place % len(_STYLES)]
            shift = 0.6 * ((place + 0.5) / len(budgets) - 0.5)
            seeds, means = (rows[rows["labels"] == labels] for rows in (result.by_seed, result.table))
            above.plot(seeds[metric], seeds["arm"].map(arms.index) + shift, "|", color=colour, alpha=0.6, markersize=9)
            above.plot(means[metric], np.arange(len(arms)) + shift, marker, color=colour, label=_budget_title(labels))
            if pairs:
                differences = asked[(asked["labels"] == labels) & (asked["metric"] == metric)]
                places = np.arange(len(pairs)) + shift
                below.hlines(places, differences["low"], differences["high"], color=colour)
                below.plot(differences["difference"], places, marker, color=colour)
        if pairs:
            names = [f"{ARMS[arm].title} vs {ARMS[against].title}" for arm, against in pairs]
            _label_rows(below, names, "difference, 95% interval")
            below.axvline(0, color="0.3", linewidth=0.8, zorder=1)
    figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside upper right", ncols=4, frameon=False)
    if result.model_labelled:
        figure.supxlabel("Scored against model-labelled data: not clinical evidence.", fontsize="small", color="0.35")
    picture = io.BytesIO()
    figure.savefig(picture, format="png", dpi=110)
    return picture.getvalue()


def _label_rows(axes: Axes, rows: list[str], meaning: str) -> None:
    axes.set_yticks(range(len(rows)), rows)
    axes.set(ylim=(len(rows) - 0.5, -0.5), xlabel=meaning)
    axes.tick_params(axis="y", length=0)
    axes.spines[["top", "right", "left"]].set_visible(False)
    axes.locator_params(axis="x", nbins=4)
    axes.grid(axis="x", color="0.9")
    for row in range(0, len(rows), 2):
        axes.axhspan(row - 0.5, row + 0.5, color="0.96", linewidth=0, zorder=0)


def _headline_metrics(result: Comparison) -> dict[str, str]:
    """The titles of the metrics that are drawn, and shown with their spread and differences."""
    clips = {"clip_auc": "Confidence AUC"} if result.table["clip_auc"].notna().any() else {}
    return {"f1": "F1", "f1_75": "F1 at IoU 0.75"} | clips


def _budget_title(labels: object) -> str:
    return f"{labels or 'All'} labelled frame{'' if labels == 1 else 's'}"
