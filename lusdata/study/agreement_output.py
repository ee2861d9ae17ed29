"""Agreement as tables and plots. None of them names a patient."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import numpy as np
import pandas as pd

from lusdata.advice import Option
from lusdata.display import BLUE, GREY, VERMILION
from lusdata.errors import LusError, os_cause
from lusdata.labels.agreement import Agreement
from lusdata.spreadsheets import write_rows
from lusdata.statistics.bootstrap import Values
from lusdata.statistics.counts import CountAgreement
from lusdata.wording import count, text_table

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

TABLE = "agreement.csv"
TITLES = {
    "icc": "ICC(2,1)",
    "weighted_kappa": "Weighted kappa",
    "bias": "Bias",
    "lower_limit": "Lower limit of agreement",
    "upper_limit": "Upper limit of agreement",
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
}
_LONGEST_NAME = 30


@dataclass(frozen=True, eq=False)
class Comparison:
    """Two raters' agreement, and their counts in two columns: the reference's, then the other's."""

    agreement: Agreement
    counts: Values = field(default_factory=lambda: np.empty((0, 2)))
    """Of single clips or zones."""
    visit_sums: Values = field(default_factory=lambda: np.empty((0, 2)))


def describe(pair: Agreement) -> str:
    """The figures and cautions, for the terminal."""
    if not pair.counted:
        return "\n".join([str(pair), *pair.cautions])
    parts = [f"{pair}\nThe reference is {pair.labeller}, and the bias is {pair.other_labeller} minus {pair.labeller}."]
    tables = [_figure_table(pair)]
    if len(pair.by_zone) > 1:
        tables.append(_zone_table(pair))
    return "\n\n".join(filter(None, [*parts, *(text_table(*table) for table in tables), "\n".join(pair.cautions)]))


def _figure_table(pair: Agreement) -> tuple[list[str], list[list[str]]]:
    """Headings and rows: each figure with its interval, for single clips or zones and for visits."""
    levels = {pair.unit: pair, **({"visit": pair.by_visit} if pair.by_visit else {})}
    headings = [
        f"{count(level.counted, unit)} of {count(level.patients or 0, 'patient')}" for unit, level in levels.items()
    ]
    rows = [[title, *(_cell(level, name) for level in levels.values())] for name, title in TITLES.items()]
    return ["Figure (95% interval)", *headings], rows


def _zone_table(pair: Agreement) -> tuple[list[str], list[list[str]]]:
    """Headings and rows: the main figures of each zone."""
    names = ("icc", "weighted_kappa", "bias")
    rows = [[zone, f"{at.counted:,}", *(_cell(at, name) for name in names)] for zone, at in pair.by_zone.items()]
    return ["Zone", "Counted", *(TITLES[name] for name in names)], rows


def _cell(figures: CountAgreement, name: str) -> str:
    if (value := getattr(figures, name)) is None:
        return "n/a"
    interval = figures.intervals.get(name)
    return f"{value:z.2f}" + (" ({:z.2f} to {:z.2f})".format(*interval) if interval else "")


def write_agreement(folder: Path, comparisons: Sequence[Comparison]) -> None:
    """The table, and each pair's plots as PNG and SVG."""
    from matplotlib import rc_context

    headings = ["labeller", "other_labeller", "unit", "zone", "n", "patients", "figure", "value", "low", "high"]
    taken: set[str] = set()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        write_rows(folder / TABLE, headings, (row for one in comparisons for row in _csv_rows(one.agreement)))
        for comparison in comparisons:
            if (pair := comparison.agreement).counted:
                names = (re.sub(r"\W+", "_", name)[:_LONGEST_NAME] for name in (pair.labeller, pair.other_labeller))
                stem = "-".join([*names, f"{pair.unit}s"])
                while stem.casefold() in taken:
                    stem += "_"
                taken.add(stem.casefold())
                figure = agreement_figure(comparison)
                figure.savefig(folder / f"{stem}.png", dpi=150, metadata={"Software": None})
                with rc_context({"svg.hashsalt": stem, "svg.fonttype": "none"}):
                    figure.savefig(folder / f"{stem}.svg", metadata={"Date": None, "Creator": None})
    except OSError as error:
        problem = f"Cannot write {error.filename or folder}: {os_cause(error)}."
        raise LusError(problem, "Name another folder with {}.", Option("out")) from error


def _csv_rows(pair: Agreement) -> Iterator[list[object]]:
    names = pair.labeller, pair.other_labeller
    for name in ("same_verdict", *(() if pair.counted else ("kappa", "f1", "mean_iou"))):
        if (value := getattr(pair, name)) is not None:
            yield [*names, pair.unit, None, pair.shared, None, name, value, None, None]
    levels = [(pair.unit, None, pair), ("visit", None, pair.by_visit)]
    for unit, zone, level in (*levels, *((pair.unit, zone, at) for zone, at in pair.by_zone.items())):
        for name in (*TITLES, "same_count", "mean_difference"):
            if level and (value := getattr(level, name)) is not None:
                low, high = level.intervals.get(name, (None, None))
                yield [*names, unit, zone, level.counted, level.patients, name, value, low, high]


def agreement_figure(comparison: Comparison) -> "Figure":
    """One rater's counts against the other's, beside the Bland-Altman plot. Visits get a second row."""
    from matplotlib.figure import Figure

    pair = comparison.agreement
    levels: list[tuple[Literal["frame", "clip", "zone", "visit"], CountAgreement, Values]]
    levels = [(pair.unit, pair, comparison.counts)]
    if pair.by_visit:
        levels.append(("visit", pair.by_visit, comparison.visit_sums))
    height = 4 * len(levels)
    figure = Figure(figsize=(9, height))
    figure.subplots_adjust(0.08, 0.55 / height, 0.98, 1 - 0.35 / height, wspace=0.25, hspace=0.3)
    first, second = pair.labeller[:_LONGEST_NAME], pair.other_labeller[:_LONGEST_NAME]
    for (left, right), (unit, figures, counts) in zip(
        figure.subplots(len(levels), 2, squeeze=False), levels, strict=True
    ):
        what, top = "B-line sum" if unit == "visit" else "B-lines", max(1, counts.max())
        left.plot([0, top], [0, top], color=GREY, linewidth=1)
        _scatter(left, counts, f"{what}: {first}", f"{what}: {second}")
        left.set_title(f"{count(figures.counted, unit)}: ICC {_cell(figures, 'icc')}", loc="left", fontsize=10)
        _scatter(right, counts @ [[0.5, -1], [0.5, 1]], f"{what}: mean of the two", f"{second} minus {first}")
        _draw_limits(right, figures)
    return figure


def _scatter(axes: "Axes", points: Values, x_label: str, y_label: str) -> None:
    """Counts coincide, so a dot's area grows with the number of points that it stands for."""
    from matplotlib.ticker import MaxNLocator

    dots = pd.DataFrame(points, columns=["x", "y"]).value_counts().reset_index(name="times")
    areas = np.maximum(6, dots["times"] * min(20, 250 / dots["times"].max(), 12_000 / len(points)))
    # Dots of one size share a shape, which keeps the SVG small and quick to write.
    for diameter, alike in dots.groupby(np.round(2 * np.sqrt(areas)) / 2):
        axes.plot(alike["x"], alike["y"], "o", markersize=diameter, markeredgewidth=0, color=BLUE, alpha=0.6)
    axes.set_xlabel(x_label, parse_math=False)
    axes.set_ylabel(y_label, parse_math=False)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(6, integer=True))
    axes.spines[["top", "right"]].set_visible(False)


def _draw_limits(axes: "Axes", figures: CountAgreement) -> None:
    """Each line lies in a band, which is its 95% interval."""
    for name, style in (("bias", "-"), ("lower_limit", "--"), ("upper_limit", "--")):
        if (value := getattr(figures, name)) is not None:
            axes.axhline(value, color=VERMILION, linestyle=style, linewidth=1)
        if interval := figures.intervals.get(name):
            axes.axhspan(*interval, color=VERMILION, alpha=0.1, linewidth=0)
    title = f"Bias {figures.bias:z.2f}"
    if figures.lower_limit is not None:
        title += f", limits of agreement {figures.lower_limit:z.2f} to {figures.upper_limit:z.2f}"
    axes.set_title(title, loc="left", fontsize=10)
