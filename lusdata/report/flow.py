"""The flow of exclusions: from the files to the data set, and from the counted clips to the analysis."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from textwrap import wrap
from typing import TYPE_CHECKING

import pandas as pd

from lusdata.manifests.schemas import FileStatus, Split
from lusdata.report.material import Material
from lusdata.report.page import Plot, Row, Table
from lusdata.study.results import LEFT_OUT, Scores
from lusdata.wording import count
from lusdata.workspace.cohort import is_usable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_FILES_LEFT_OUT = {
    FileStatus.DUPLICATE: "with the same bytes as another",
    FileStatus.SKIPPED: "skipped, such as those that are not ultrasound",
    FileStatus.HELD: "held, since their text could not be erased",
    FileStatus.FAILED: "damaged, or past a size limit",
}
_LINE_INCHES, _PADDING_INCHES, _GAP_INCHES = 0.18, 0.1, 0.2
_LETTERS_AN_INCH = 15


@dataclass(frozen=True)
class Step:
    """A box of the diagram, and what was left out on the way to it."""

    number: int
    unit: str
    text: str
    """What follows the number and its unit."""
    left_out: Mapping[str, int] = field(default_factory=dict)
    """By reason, in the unit of the step before."""


def flow_plots(material: Material) -> Iterator[Plot]:
    """A diagram for the data set and one for the scores, as far as the study has them."""
    clips, files = material.clips, material.status.files
    start = [
        Step(sum(files.values()), "file", "read"),
        _clips_step(clips, "", {reason: files[status] for status, reason in _FILES_LEFT_OUT.items()}),
    ]
    flows = {}
    if len(material.splits) or not material.scores:
        flows["flow_data_set", "From the files to the data set"] = [*start, *_data_set_steps(clips)]
    if scores := material.main_scores:
        flows["flow_scores", "From the files to the B-line scores"] = [*start, *_score_steps(material, scores)]
    erased = " Patients who were erased, as when consent is withdrawn, are in none of these numbers."
    for (name, title), all_steps in flows.items():
        steps = _without_repeats(all_steps)
        numbers = Table(name, title, ["step", "unit", "description", "number"], list(_rows(steps)))
        yield Plot(name, f"{title}.{erased if material.erasures else ''}", partial(_diagram, steps), numbers)


def _without_repeats(steps: Sequence[Step]) -> list[Step]:
    """Where nothing is left out between two counts of clips, the later one stands for both."""
    kept = [steps[0]]
    for step in steps[1:]:
        if step.unit == kept[-1].unit == "clip" and not any(step.left_out.values()):
            step = replace(step, left_out=kept.pop().left_out)
        kept.append(step)
    return kept


def _rows(steps: Sequence[Step]) -> Iterator[Row]:
    for before, step in zip([None, *steps], steps, strict=False):
        yield from (("left out", before.unit, why, n) for why, n in step.left_out.items() if n and before)
        yield "kept", step.unit, step.text, step.number


def _clips_step(clips: pd.DataFrame, text: str, left_out: Mapping[str, int]) -> Step:
    return Step(len(clips), "clip", f"of {count(clips['patient_id'].nunique(), 'patient')}{text}", left_out)


def _data_set_steps(clips: pd.DataFrame) -> Iterator[Step]:
    usable, in_split = clips["ingested"] & is_usable(clips), clips["split"].notna()
    left_out = {
        "counted, but not added to the data set": ~clips["ingested"],
        "excluded by a steward": clips["excluded"],
        "in Doppler, M-mode or another mode": clips["ingested"] & ~clips["excluded"] & ~usable,
    }
    yield _clips_step(clips[usable], " in B-mode", {reason: int(rows.sum()) for reason, rows in left_out.items()})
    if in_split.any():
        sizes = clips[usable].groupby("split")["patient_id"].nunique()
        titles = dict(zip(Split, ("pretraining", "training", "validation", "testing"), strict=True))
        parts = ", ".join(f"{sizes[split]:,} for {title}" for split, title in titles.items() if split in sizes)
        unsplit = {"whose patient is unknown, or in no split": int((usable & ~in_split).sum())}
        yield _clips_step(clips[usable & in_split], f" in the split: {parts}", unsplit)


def _score_steps(material: Material, scores: Scores) -> Iterator[Step]:
    clips, complete = material.clips, sum(visit.complete for visit in scores.visits)
    if scores.folder:
        not_counted = {"not counted automatically": int((~clips["predicted"]).sum())}
        yield _clips_step(clips[clips["predicted"]], " counted automatically", not_counted)
        left_out = Counter(LEFT_OUT[clip.reason] for clip in scores.left_out)
    else:
        left_out = Counter({"of visits with no rater's count": int((~clips["scored"]).sum())})
    patients = count(len({visit.patient_id for visit in scores.visits}), "patient")
    text = f"of {patients} with a count, {complete:,} of them in all {count(len(scores.sites), 'zone')}"
    yield Step(len(scores.visits), "visit", text, left_out)
    if not (paired := [treatment for treatment in scores.treatments if treatment.change is not None]):
        return
    patients, whole = count(len({one.patient_id for one in paired}), "patient"), sum(one.complete for one in paired)
    unpaired = {"without a counterpart before or after": len(scores.visits) - 2 * len(paired)}
    yield Step(len(paired), "treatment", f"of {patients} scanned before and after, {whole:,} in all zones", unpaired)
    if material.against:
        known = [one for one in paired if material.against in one.clinical]
        patients = count(len({one.patient_id for one in known}), "patient")
        text = f"of {patients} with a value for {material.heading(material.against)}"
        yield Step(len(known), "treatment", text, {"with no value in the clinical table": len(paired) - len(known)})


def _diagram(steps: Sequence[Step]) -> "Figure":
    """The steps run down the left, and what was left out branches off to the right. Places are in inches."""
    from matplotlib.figure import Figure
    from matplotlib.patches import Rectangle

    figure, middle, bottom = Figure(), 1.85, 0.0
    axes = figure.add_axes((0, 0, 1, 1))
    axes.set_axis_off()

    def box(texts: Sequence[str], left: float, width: float, top: float, *, main: bool) -> float:
        """Draw a box of text, and return the place of its lower edge."""
        indent = "" if main else "   "
        lines = [line for text in texts for line in wrap(text, int(_LETTERS_AN_INCH * width), subsequent_indent=indent)]
        height = len(lines) * _LINE_INCHES + 2 * _PADDING_INCHES
        axes.add_patch(Rectangle((left, top), width, height, fc="#eaf2f8" if main else "white", ec="#333", lw=0.8))
        x, side = (left + width / 2, "center") if main else (left + 0.12, "left")
        for number, line in enumerate(lines):
            axes.text(x, top + _PADDING_INCHES + (number + 0.55) * _LINE_INCHES, line, ha=side, va="center", size=9)
        return top + height

    def arrow(start: tuple[float, float], end: tuple[float, float]) -> None:
        style = {"arrowstyle": "-|>", "color": "#333", "lw": 0.8, "shrinkA": 0, "shrinkB": 0}
        axes.annotate("", end, start, arrowprops=style)

    for before, step in zip([None, *steps], steps, strict=False):
        top = bottom + _GAP_INCHES * 1.5 * bool(before)
        if before and (reasons := [f"{count(n, before.unit)} {why}" for why, n in step.left_out.items() if n]):
            end = box(reasons, 4, 3.7, bottom + _GAP_INCHES / 2, main=False)
            level, top = (bottom + _GAP_INCHES / 2 + end) / 2, end + _GAP_INCHES
            arrow((middle, level), (4, level))
        if before:
            arrow((middle, bottom), (middle, top))
        bottom = box([f"{count(step.number, step.unit)} {step.text}"], 0.1, 3.5, top, main=True)
    width = 7.8 if any(any(step.left_out.values()) for step in steps) else 2 * middle
    figure.set_size_inches(width, bottom + 0.1)
    axes.set(xlim=(0, width), ylim=(bottom + 0.05, -0.05))
    return figure
