"""The plots of counts and their change, with a panel for the model and one for the raters.

A table of treatments has the columns of `change.Pairs.rows`.
"""

from collections.abc import Iterator, Mapping
from textwrap import fill, shorten
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from lusdata.b_line_count import HIGHEST_COUNT
from lusdata.display import BLUE, GREY, ORANGE, VERMILION
from lusdata.manifests.schemas import Phase
from lusdata.report.correlation import slope
from lusdata.study.results import Scores

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_CHANGE = "Change in the sum of B-lines"


def zone_means(scored: Mapping[str, Scores]) -> "Figure":
    figure, panels = _panels(scored, "Mean count", height=3)
    for axes, scores in panels:
        counts = pd.DataFrame([visit.counts for visit in scores.visits], columns=list(scores.sites), dtype=float)
        phases = pd.Series([visit.phase for visit in scores.visits], dtype=object)
        parts = {("Before", BLUE): counts[phases == Phase.PRE], ("After", ORANGE): counts[phases == Phase.POST]}
        parts = {style: part for style, part in parts.items() if len(part)} or {("All visits", BLUE): counts}
        places, width = np.arange(len(scores.sites)), 0.8 / len(parts)
        for number, ((title, colour), part) in enumerate(parts.items()):
            axes.bar(places - 0.4 + (number + 0.5) * width, part.mean(), width, color=colour, label=title)
        crowded = len(places) * len(scored) > 16
        axes.set_xticks(places, scores.sites, rotation=90 * crowded, size=7 if crowded else None)
        axes.margins(y=0.25)
        axes.legend(ncols=2, loc="upper left", fontsize=8, columnspacing=1, handlelength=1)
    return figure


def clip_counts(counts: "pd.Series[int]") -> "Figure":
    from matplotlib.figure import Figure
    from matplotlib.ticker import MaxNLocator

    figure = Figure(figsize=(5.6, 2.6), layout="constrained")
    axes, places = figure.subplots(), range(HIGHEST_COUNT + 1)
    axes.bar_label(axes.bar(places, [(counts == n).sum() for n in places], color=BLUE), fmt="{:,.0f}", size=8)
    axes.bar_label(axes.bar(HIGHEST_COUNT + 2, counts.isna().sum(), color=GREY), fmt="{:,.0f}", size=8)
    axes.set_xticks([*places, HIGHEST_COUNT + 2], [*map(str, places), "Not\nassessable"])
    axes.set(xlabel="B-lines", ylabel="Clips")
    axes.yaxis.set_major_locator(MaxNLocator(5, integer=True))
    return figure


def before_after(pairs: Mapping[str, pd.DataFrame]) -> "Figure":
    from matplotlib.collections import LineCollection

    figure, panels = _panels(pairs, "Sum of B-lines", width=3.2)
    for axes, rows in panels:
        # Equal treatments share a darker line, which keeps a large study's file small.
        lines = rows[["before", "after"]].value_counts().sort_index().reset_index(name="times")
        opacity = 1 - (1 - max(0.01, min(0.5, 15 / len(rows)))) ** lines["times"].to_numpy()
        ends = [[(0, before), (1, after)] for before, after in zip(lines["before"], lines["after"], strict=True)]
        axes.add_collection(LineCollection(ends, colors=[(0.35, 0.35, 0.35, alpha) for alpha in opacity], lw=0.8))
        axes.plot([0, 1], rows[["before", "after"]].mean(), "o-", color=BLUE, lw=2.5, clip_on=False)
        axes.set_xticks([0, 1], ["Before", "After"])
        axes.set_xlim(-0.25, 1.25)
    figure.axes[0].set_ylim(bottom=0)
    return figure


def against_numbers(pairs: Mapping[str, pd.DataFrame], heading: str) -> "Figure":
    figure, panels = _panels(pairs, _CHANGE)
    for axes, rows in panels:
        x, y = rows[["clinical", "change"]].to_numpy(float).T
        _dots(axes, x, y, heading)
        ends = np.array([x.min(), x.max()])
        axes.plot(ends, y.mean() + slope(x, y, np.ones((1, len(x)))) * (ends - x.mean()), color=VERMILION)
    return figure


def against_groups(pairs: Mapping[str, pd.DataFrame], heading: str, titles: Mapping[float | str, str]) -> "Figure":
    figure, panels = _panels(pairs, _CHANGE)
    for axes, rows in panels:
        places = rows["clinical"].map({level: place for place, level in enumerate(titles)})
        jitter = np.random.default_rng(0).uniform(-0.15, 0.15, len(rows))
        _dots(axes, places.to_numpy(float) + jitter, rows["change"].to_numpy(float), heading)
        means = rows["change"].groupby(places).mean()
        axes.hlines(means, means.index - 0.3, means.index + 0.3, color=VERMILION)
        labels = [fill(title, 40 // len(titles), max_lines=3, placeholder="...") for title in titles.values()]
        axes.set_xticks(range(len(titles)), labels)
        axes.set_xlim(-0.6, len(titles) - 0.4)
    return figure


def _dots(axes: "Axes", x: np.ndarray, y: np.ndarray, heading: str) -> None:
    many = len(x) > 300
    axes.axhline(0, color=GREY, lw=0.8)
    axes.plot(x, y, "o", color=BLUE, markeredgewidth=0, markersize=3 if many else 6, alpha=0.25 if many else 0.7)
    axes.set_xlabel(fill(heading, 50, max_lines=2))


def _panels[T](
    sources: Mapping[str, T], y_label: str, *, width: float = 4.2, height: float = 3.5
) -> tuple["Figure", Iterator[tuple["Axes", T]]]:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(width * max(len(sources), 1.3), height), layout="constrained")
    (panels,) = figure.subplots(1, len(sources), sharey=True, squeeze=False)
    panels[0].set_ylabel(y_label)
    for axes, title in zip(panels, sources, strict=True):
        axes.set_title(shorten(title, 45, placeholder="..."))
    return figure, zip(panels, sources.values(), strict=True)
