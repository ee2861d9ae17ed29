"""The B-line scores, their change from before a treatment to after it, and that change against a clinical column."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import pandas as pd

from lusdata.b_line_count import POSITIVE_ZONE_COUNT
from lusdata.report import change_plots
from lusdata.report.correlation import slope, spearman
from lusdata.report.material import AUTOMATIC, Material
from lusdata.report.page import Cell, Estimate, Paragraph, Part, Plot, Section, Table
from lusdata.report.participants import level_title, number_and_percent, quartiles
from lusdata.statistics.bootstrap import Bootstrap, Values, few_patients_caution, or_none
from lusdata.study.results import Scores
from lusdata.wording import count

_FEWEST_FOR_A_CORRELATION = 3


@dataclass(frozen=True)
class Pairs:
    """The treatments that were scanned before and after, as one rater or the model counted them."""

    rows: pd.DataFrame
    """`patient_id`, `complete`, `zones`, `clinical`, and over the zones that both visits have: `before`, `after`,
    `change` and `positive_change`."""
    links: pd.DataFrame

    @classmethod
    def of(cls, scores: Scores, against: str | None, links: pd.DataFrame) -> "Pairs":
        counts, rows = {(visit.patient_id, visit.visit): visit.counts for visit in scores.visits}, []
        for one in (treatment for treatment in scores.treatments if treatment.change is not None):
            pre, post = counts[one.patient_id, one.pre_visit], counts[one.patient_id, one.post_visit]
            both = [zone for zone in pre if zone in post]
            positive = sum((post[zone] >= POSITIVE_ZONE_COUNT) - (pre[zone] >= POSITIVE_ZONE_COUNT) for zone in both)
            sums = sum(pre[zone] for zone in both), sum(post[zone] for zone in both), one.change
            rows.append((one.patient_id, one.complete, len(both), one.clinical.get(against or ""), *sums, positive))
        columns = ["patient_id", "complete", "zones", "clinical", "before", "after", "change", "positive_change"]
        return cls(pd.DataFrame(rows, columns=columns), links)

    def where(self, keep: "pd.Series[bool]") -> "Pairs":
        return Pairs(self.rows[keep], self.links)

    @cached_property
    def with_clinical(self) -> "Pairs":
        return self.where(self.rows["clinical"].notna())

    @cached_property
    def rho(self) -> Estimate:
        return self.association(spearman)

    @cached_property
    def bootstrap(self) -> Bootstrap:
        return Bootstrap(self.rows["patient_id"], self.links)

    def mean(self, column: str) -> Estimate:
        values = self.rows[column].to_numpy(float)
        return (
            Estimate(float(values.mean()), self.bootstrap.mean_interval(values), 1) if len(values) else Estimate(None)
        )

    def association(self, statistic: Callable[[Values, Values, Values], Values]) -> Estimate:
        """The correlation or slope of the change against the clinical column."""
        if len(self.rows) < _FEWEST_FOR_A_CORRELATION:
            return Estimate(None)
        x, y = self.rows[["clinical", "change"]].to_numpy(float).T
        if (value := or_none(statistic(x, y, np.ones((1, len(x))))[0])) is None:
            return Estimate(None)
        interval = self.bootstrap.interval(self.bootstrap.resample(partial(statistic, x, y)))
        # A slope for each millilitre is a thousandth of that for each litre.
        size = max(map(abs, (value, *(interval or ())))) if statistic is slope else 1
        return Estimate(value, interval, max(2, 1 - int(np.floor(np.log10(size or 1)))))


def paired_treatments(material: Material) -> dict[str, Pairs]:
    """The paired treatments of the model and of the raters, by title. A source that has none is left out."""
    pairs = {title: Pairs.of(scores, material.against, material.links) for title, scores in material.scores.items()}
    return {title: one for title, one in pairs.items() if len(one.rows)}


def scores_section(material: Material) -> Section | None:
    parts: list[Part] = []
    counts = material.clips.loc[material.clips["predicted"] & ~material.clips["excluded"], "b_line_count"]
    if scored := {title: scores for title, scores in material.scores.items() if scores.visits}:
        parts.append(_scores_table(material, scored))
        caption = "The mean count in each chest zone. Where visits are known as before or after, only those are shown."
        parts.append(Plot("zones", caption, partial(change_plots.zone_means, scored)))
    elif material.scores:
        parts.append(Paragraph("No visit has a score, since no clip has a count, a known patient and a chest zone."))
    if len(counts):
        caption = f"The automatic count of each of {count(len(counts), 'clip')}, before any person's correction."
        parts.append(Plot("clip_counts", caption, partial(change_plots.clip_counts, counts)))
    return Section("B-line scores", parts) if parts else None


def _scores_table(material: Material, scored: dict[str, Scores]) -> Table:
    columns = []
    for scores in scored.values():
        complete = [visit for visit in scores.visits if visit.complete]
        column: dict[str, Cell] = {
            "Patients": len({visit.patient_id for visit in scores.visits}),
            "Visits": len(scores.visits),
            f"Visits with all {count(len(scores.sites), 'zone')}": number_and_percent(
                len(complete), len(scores.visits)
            ),
        }
        for title, name in (
            ("B-line score", "score"),
            (f"Zones with {POSITIVE_ZONE_COUNT} or more B-lines", "positive_zones"),
            ("Percent of the pleura under B-lines", "mean_percent"),
        ):
            values = (getattr(visit, name) for visit in complete)
            column[f"{title}, median (IQR)"] = quartiles(value for value in values if value is not None)
        columns.append(column | {"Zones corrected by a person": sum(len(one.corrected_sites) for one in scores.visits)})
    rows = [[title, *(column[title] for column in columns)] for title in columns[0]]
    notes = ["IQR: interquartile range. The medians are of the visits with all zones, since a missing zone is no zero."]
    if material.seen_patients and AUTOMATIC in scored:
        notes.append(
            f"The detector behind the automatic count has learnt from {material.seen_patients:,} of the patients."
        )
    rows = rows if any(rows[-1][1:]) else rows[:-1]
    return Table("scores", "The B-line scores of visits, by who counted.", ["", *scored], rows, notes)


def change_section(material: Material, pairs: dict[str, Pairs]) -> Section | None:
    if not pairs:
        return None
    caption = (
        "The sum of the B-line counts before and after each treatment, over the zones that both visits have. Each grey "
        "line is a treatment, and the thick line joins the means."
    )
    parts: list[Part] = [
        _change_table(pairs),
        Plot("before_after", caption, partial(change_plots.before_after, {t: one.rows for t, one in pairs.items()})),
    ]
    if material.against:
        parts += _against(material, material.against, pairs)
    return Section("Before and after", parts, list(_findings(material, *next(iter(pairs.items())))))


def _findings(material: Material, title: str, pairs: Pairs) -> Iterator[str]:
    whose = "automatic" if title == AUTOMATIC else "raters'"
    change = pairs.mean("change").in_words()
    short = int((~pairs.rows["complete"]).sum())
    treatments = count(len(pairs.rows), "treatment") + f" ({short:,} with a zone missing)" * bool(short)
    yield f"Over {treatments}, the sum of the {whose} counts changed by a mean of {change}."
    if material.against and material.against_is_numeric and (rho := pairs.with_clinical.rho).value is not None:
        yield f"That change had a rank correlation of {rho.in_words()} with {material.heading(material.against)}."


def _with_complete(pairs: dict[str, Pairs]) -> dict[str, Pairs]:
    """Each source's pairs, and after them its complete pairs alone, where those are not all."""
    columns = {}
    for title, one in pairs.items():
        columns[title] = one
        if 0 < one.rows["complete"].sum() < len(one.rows):
            columns[f"{title}, all zones seen"] = one.where(one.rows["complete"])
    return columns


def _notes(pairs: dict[str, Pairs]) -> list[str]:
    fewest = min(one.bootstrap.patients for one in pairs.values())
    notes = ["CI: confidence interval, from resampling patients."]
    if caution := few_patients_caution(fewest):
        notes.append(f"{caution} That is the smallest group here." if len(pairs) > 1 else caution)
    return notes


def _change_table(pairs: dict[str, Pairs]) -> Table:
    columns = _with_complete(pairs)
    figures: dict[str, Callable[[Pairs], Cell]] = {
        "Treatments": lambda one: len(one.rows),
        "Patients": lambda one: one.rows["patient_id"].nunique(),
        "Zones in both visits": lambda one: Estimate(one.rows["zones"].mean(), decimals=1),
        "Sum before": lambda one: one.mean("before"),
        "Sum after": lambda one: one.mean("after"),
        "Change": lambda one: one.mean("change"),
        "Change in positive zones": lambda one: one.mean("positive_change"),
        "Median change (IQR)": lambda one: quartiles(one.rows["change"]),
        "The sum fell": lambda one: number_and_percent((one.rows["change"] < 0).sum(), len(one.rows)),
        "The sum rose": lambda one: number_and_percent((one.rows["change"] > 0).sum(), len(one.rows)),
    }
    rows = [[title, *map(figure, columns.values())] for title, figure in figures.items()]
    caption = (
        "The sum of the B-line counts before and after, as means (95% CI). It is over the zones that both visits have, "
        "and so equals the B-line score where no zone is missing."
    )
    return Table(
        "change", caption, ["", *columns], rows, _notes(columns), shows=["complete pairs"] * (len(columns) > len(pairs))
    )


def _against(material: Material, column: str, pairs: dict[str, Pairs]) -> Iterator[Part]:
    heading = material.heading(column)
    known = {title: one.with_clinical for title, one in pairs.items()}
    if not (known := {title: one for title, one in known.items() if len(one.rows)}):
        yield Paragraph(f"No treatment that was scanned before and after has a value for {heading}.")
        return
    rows: list[list[Cell]] = []
    points = {title: one.rows for title, one in known.items()}
    if material.against_is_numeric:
        headings = ["Spearman's rho (95% CI)", "Slope (95% CI)"]
        for title, one in (shown := _with_complete(known)).items():
            rows.append([title, *_sizes(one), one.rho, one.association(slope)])
        note = f"The slope is the change in the sum for each unit of {heading}, by least squares."
        legend = "Each dot is a treatment, and the line is that of least squares."
        draw = partial(change_plots.against_numbers, points, heading)
    else:
        headings = ["Mean change (95% CI)", "Median change (IQR)"]
        levels = sorted({level for some in points.values() for level in some["clinical"]}, key=str)
        titles = {level: level_title(material, level) for level in levels}
        shown = {}
        for title, one in known.items():
            groups = {titles[level]: one.where(one.rows["clinical"] == level) for level in levels}
            shown |= {f"{title}: {name}": group for name, group in groups.items()}
            rows.append([title])
            rows += [[name, *_sizes(g), g.mean("change"), quartiles(g.rows["change"])] for name, g in groups.items()]
        note, legend = "A patient may be in several groups.", "Each dot is a treatment, and each bar a mean."
        draw = partial(change_plots.against_groups, points, heading, titles)
    caption = f"The change in the sum of the B-line counts against {heading}."
    yield Table("against", caption, ["", "Treatments", "Patients", *headings], rows, [*_notes(shown), note])
    yield Plot("change_against", f"{caption} {legend}", draw)


def _sizes(pairs: Pairs) -> list[Cell]:
    return [len(pairs.rows), pairs.rows["patient_id"].nunique()]
