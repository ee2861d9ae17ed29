"""Agreement between each two raters, of whom the model is one."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from lusdata.b_line_count import POSITIVE_ZONE_COUNT
from lusdata.labels.agreement import Agreement
from lusdata.manifests.predictions import NOT_VALIDATED
from lusdata.manifests.schemas import LabellerKind
from lusdata.report.material import AUTOMATIC, Material
from lusdata.report.page import Cell, Estimate, Part, Plot, Section, Table, quoted
from lusdata.statistics.counts import CountAgreement
from lusdata.study.agreement_output import TITLES, Comparison, agreement_figure
from lusdata.wording import count

MOST_PAIRS_IN_FULL = 6
"""Ten raters and the model make 55 pairs. Those after this many have a row each, and no plot."""
FEWEST_COUNTS_IN_FULL = 10
"""A pair with fewer counts in common also gets only a row, unless it is the largest pair."""
_MOST_FINDINGS = 3
_MAIN = ("icc", "weighted_kappa", "bias")
_MAIN_HEADINGS = [f"{TITLES[name]} (95% CI)" for name in _MAIN]


def agreement_section(material: Material) -> Section | None:
    comparisons = [replace(one, agreement=_renamed(material, one.agreement)) for one in material.comparisons]
    counted = [one for one in comparisons if one.agreement.counted]
    models = {rater.name for rater in material.raters.values() if rater.kind is LabellerKind.MODEL}
    counted.sort(key=lambda one: _rank(one.agreement, models))
    large = sum(one.agreement.counted >= FEWEST_COUNTS_IN_FULL for one in counted)
    in_full = min(max(large, 1), MOST_PAIRS_IN_FULL)
    parts: list[Part] = []
    for number, comparison in enumerate(counted[:in_full], 1):
        parts += _in_full(comparison, "" if number == 1 else f"_{number}")
    if len(counted) > in_full:
        parts.append(_in_brief([one.agreement for one in counted[in_full:]]))
    if uncounted := [one.agreement for one in comparisons if not one.agreement.counted]:
        parts.append(_of_verdicts(uncounted))
    findings = [
        f"Agreement of {_title(pair)} had an ICC of {estimate(pair, 'icc').in_words()} by {pair.unit}."
        for pair in (one.agreement for one in counted[: min(in_full, _MOST_FINDINGS)])
        if pair.icc is not None
    ]
    return Section("Agreement", parts, findings) if parts else None


def _rank(pair: Agreement, models: set[str]) -> tuple[int, ...]:
    """First come the automatic count's pairs with people, the largest first. Small pairs come last."""
    if pair.counted < FEWEST_COUNTS_IN_FULL:
        return 1, -pair.counted, pair.other_labeller != AUTOMATIC
    return 0, pair.other_labeller != AUTOMATIC, pair.labeller in models, -pair.counted


def estimate(figures: CountAgreement, name: str) -> Estimate:
    return Estimate(getattr(figures, name), figures.intervals.get(name))


def _renamed(material: Material, pair: Agreement) -> Agreement:
    """With the names that the report may show. A name that is no rater's is that of the folder of predictions."""
    stored = pair.labeller, pair.other_labeller
    names = {name: material.raters[name].name if name in material.raters else AUTOMATIC for name in stored}
    cautions = [caution for caution in pair.cautions if caution != NOT_VALIDATED]
    for name, shown in names.items():
        cautions = [caution.replace(f"counts of {name} are", f"counts of {shown} are") for caution in cautions]
    return replace(pair, labeller=names[stored[0]], other_labeller=names[stored[1]], cautions=tuple(cautions))


def _title(pair: Agreement) -> str:
    other = "the automatic count" if pair.other_labeller == AUTOMATIC else quoted(pair.other_labeller)
    return f"{other} with {quoted(pair.labeller)}"


def _in_full(comparison: Comparison, suffix: str) -> Iterator[Part]:
    pair = comparison.agreement
    levels = {f"By {pair.unit} (95% CI)": pair} | ({"By visit's sum (95% CI)": pair.by_visit} if pair.by_visit else {})
    rows: list[list[Cell]] = [
        ["Counted by both", *(level.counted for level in levels.values())],
        ["Patients", *(level.patients or 0 for level in levels.values())],
    ]
    rows += [[title, *(estimate(level, name) for level in levels.values())] for name, title in TITLES.items()]
    notes = (
        f"CI: confidence interval. ICC: intraclass correlation. The reference is {quoted(pair.labeller)}, so a bias "
        "above 0 means that the other counts more.",
        f"Sensitivity and specificity are for {POSITIVE_ZONE_COUNT} or more B-lines.",
        *pair.cautions,
    )
    yield Table(
        f"agreement{suffix}", f"Agreement of {_title(pair)}.", ["", *levels], rows, notes, shows=_topics([pair])
    )
    caption = (
        f"Agreement of {_title(pair)}. Left: the counts, with the line of equality. Right: Bland-Altman plots, with "
        "the bias (solid) and the limits of agreement (dashed), each in its 95% CI. A dot's area grows with the number "
        "of points on it."
    )
    yield Plot(f"bland_altman{suffix}", caption, partial(agreement_figure, comparison))
    if len(pair.by_zone) > 1:
        rows = [[zone, at.counted, *_main_figures(at)] for zone, at in pair.by_zone.items()]
        caption = f"Agreement of {_title(pair)}, zone by zone."
        yield Table(f"agreement_by_zone{suffix}", caption, ["Zone", "Counted", *_MAIN_HEADINGS], rows)


def _main_figures(figures: CountAgreement) -> list[Cell]:
    return [estimate(figures, name) for name in _MAIN]


def _topics(pairs: list[Agreement]) -> list[str]:
    """The names by which the CLAIM checklist points to a table of these pairs."""
    topics = ["agreement of raters"] * any(pair.other_labeller != AUTOMATIC for pair in pairs)
    return topics + ["agreement with the model"] * any(one.other_labeller == AUTOMATIC and one.counted for one in pairs)


def _cautions(pairs: list[Agreement]) -> list[str]:
    return [f"{pair.labeller} and {pair.other_labeller}: {' '.join(pair.cautions)}" for pair in pairs if pair.cautions]


def _in_brief(pairs: list[Agreement]) -> Table:
    rows = [
        [f"{one.labeller} and {one.other_labeller}", count(one.counted, one.unit), *_main_figures(one)] for one in pairs
    ]
    caption = "Agreement of the other pairs. The first of each is the reference."
    return Table(
        "agreement_of_others",
        caption,
        ["Raters", "Counted", *_MAIN_HEADINGS],
        rows,
        _cautions(pairs),
        shows=_topics(pairs),
    )


def _of_verdicts(pairs: list[Agreement]) -> Table:
    headings = ["Raters", "Judged by both", "Same verdict", "Cohen's kappa", "Box F1", "Mean IoU"]
    rows: list[list[Cell]] = [
        [
            *(f"{one.labeller} and {one.other_labeller}", count(one.shared, one.unit)),
            *map(Estimate, (one.same_verdict, one.kappa, one.f1, one.mean_iou)),
        ]
        for one in pairs
    ]
    width = len(headings) if any(one.unit == "frame" for one in pairs) else -2
    caption = "Agreement on whether there are any B-lines, where no count was given."
    return Table(
        "agreement_of_verdicts",
        caption,
        headings[:width],
        [row[:width] for row in rows],
        _cautions(pairs),
        shows=_topics(pairs),
    )
