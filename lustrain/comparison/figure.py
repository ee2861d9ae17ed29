"""A comparison as a figure: each arm's mean and seeds above, and the paired differences below."""

import io

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from lusdata.display import BLUE, GREEN, ORANGE, PURPLE, SKY_BLUE, VERMILION
from lustrain.comparison.arms import ARMS, Question
from lustrain.comparison.table import Comparison

# Each number of labelled frames has a marker as well as a colour, for readers who cannot tell colours apart.
_STYLES = ((BLUE, "o"), (VERMILION, "s"), (GREEN, "^"), (PURPLE, "D"), (ORANGE, "v"), (SKY_BLUE, "P"))


def headline_metrics(result: Comparison) -> dict[str, str]:
    """The titles of the metrics that are drawn, and shown with their spread and differences."""
    clips = {"clip_auc": "Confidence AUC"} if result.table["clip_auc"].notna().any() else {}
    return {"f1": "F1", "f1_75": "F1 at IoU 0.75"} | clips


def budget_title(labels: object) -> str:
    return f"{labels or 'All'} labelled frame{'' if labels == 1 else 's'}"


def draw(result: Comparison) -> bytes:
    """A PNG with a column for each headline metric."""
    metrics, budgets = headline_metrics(result), result.table["labels"].unique().tolist()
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
            above.plot(means[metric], np.arange(len(arms)) + shift, marker, color=colour, label=budget_title(labels))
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
