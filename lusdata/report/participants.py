"""Who was studied: the cohort table, and the clinical table in summary."""

from collections import Counter
from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd

from lusdata.manifests.schemas import OLDEST_AGE, Split
from lusdata.report.flow import flow_plots
from lusdata.report.material import MOST_LEVELS, Material
from lusdata.report.page import Cell, Estimate, Section, Table
from lusdata.workspace.cohort import is_usable

SPLIT_TITLES = {Split.PRETRAIN: "Pretraining", Split.TRAIN: "Training", Split.VAL: "Validation", Split.TEST: "Test"}
_SEXES = {"F": "Female", "M": "Male", "O": "Other"}
_NONE = "\N{EN DASH}"


def cohort_section(material: Material) -> Section:
    return Section("Cohort", [_cohort_table(material), *_clinical_table(material), *flow_plots(material)])


def quartiles(values: Iterable[float], digits: int = 3) -> str:
    """The median, with the first and third quartiles.

    All three have the same decimals: as many as give the largest so many `digits`, or fewer if none needs them.

    >>> quartiles([1.2, 1.5, 2.375, 2.375, 1.2]), quartiles([9.61, 9.61, 17.1, 24.1, 24.1]), quartiles([2, 3, 4, 5, 6])
    ('1.50 (1.20 to 2.38)', '17.1 (9.6 to 24.1)', '4 (3 to 5)')
    """
    if not (known := list(values)):
        return _NONE
    points = np.quantile(known, [0.5, 0.25, 0.75])
    most = max(0, digits - 1 - int(np.floor(np.log10(np.abs(points).max() or 1))))
    decimals = next((n for n in range(most) if np.allclose(points.round(n), points.round(most), atol=0)), most)
    median, low, high = points.tolist()
    return str(Estimate(median, (low, high), decimals))


def number_and_percent(part: int, whole: int) -> str:
    return f"{part:,} ({part / whole:.0%})" if whole else _NONE


def _cohort_table(material: Material) -> Table:
    clips = material.clips[~material.clips["excluded"]]
    in_data_set = clips[clips["ingested"] & is_usable(clips)]
    groups = {"All": clips} | {
        title: in_data_set[in_data_set["split"] == split] for split, title in SPLIT_TITLES.items()
    }
    groups |= {} if clips["scored"].all() else {"Scored visits": clips[clips["scored"]]}
    groups = {title: rows for title, rows in groups.items() if len(rows) or title == "All"}
    patients = [
        rows.groupby("patient_id").agg(age=("age_years", "min"), sex=("sex", "first")) for rows in groups.values()
    ]
    rows: list[list[Cell]] = [["Patients"], ["Number", *map(len, patients)]]
    if clips["age_years"].notna().any():
        rows.append(["Age in years, median (IQR)", *(quartiles(one["age"].dropna().tolist(), 2) for one in patients)])
        if patients[0]["age"].isna().any():
            rows.append(
                ["Age not recorded", *(number_and_percent(one["age"].isna().sum(), len(one)) for one in patients)]
            )
    rows += _shares([one["sex"].map(_SEXES) for one in patients], "Sex not recorded")
    visits = [len(one[["patient_id", "visit"]].dropna().drop_duplicates()) for one in groups.values()]
    rows += [["Scans"], ["Visits", *visits]] if any(visits) else [["Scans"]]
    rows += [
        ["Clips", *map(len, groups.values())],
        [
            "Frames",
            *(int(one["n_frames"].sum()) if one["n_frames"].notna().all() else _NONE for one in groups.values()),
        ],
    ]
    if material.status.total.labelled_frames:
        sizes = {"All": material.status.total} | {SPLIT_TITLES[s]: material.status.splits.get(s) for s in Split}
        for title, name in (("Labelled frames", "labelled_frames"), ("Labelled B-lines", "b_lines")):
            rows.append([title, *(getattr(sizes.get(group), name, _NONE) for group in groups)])
    for column in ("source", "scanner", "probe", "diagnosis"):
        shown = {text: material.names.shown(text, column.capitalize()) for text in clips[column].dropna().unique()}
        if len(shown) > (column == "source"):
            rows += [
                [f"Clips by {column}"],
                *_shares([one[column].map(shown) for one in groups.values()], "Not recorded"),
            ]
    notes = ["IQR: interquartile range. An age is that at the first scan."] * bool(clips["age_years"].notna().any())
    if material.clips["excluded"].any():
        notes.append("Clips that a steward excluded are not counted.")
    if (clips["age_years"] == OLDEST_AGE).any():
        notes.append(f"Ages over {OLDEST_AGE} count as {OLDEST_AGE}.")
    if clips["scanner"].notna().any() and not clips["ingested"].all():
        notes.append("lus keeps no scanner for a clip that it only counted.")
    return Table("cohort", "The patients and their scans.", ["", *groups], rows, notes)


def _shares(columns: list["pd.Series[str]"], if_missing: str) -> Iterator[list[Cell]]:
    """A row for each of the commonest values in the first column. There are none if it is empty throughout."""
    values = columns[0].value_counts().sort_index().sort_values(ascending=False, kind="stable").index.tolist()
    rows = {value: [value] for value in values[:MOST_LEVELS]} | {
        f"{len(values) - MOST_LEVELS} others": values[MOST_LEVELS:]
    }
    for title, some in rows.items():
        if some:
            yield [title, *(number_and_percent(column.isin(some).sum(), len(column)) for column in columns)]
    if values and columns[0].isna().any():
        yield [if_missing, *(number_and_percent(column.isna().sum(), len(column)) for column in columns)]


def _clinical_table(material: Material) -> Iterator[Table]:
    scores = material.main_scores
    if not (scores and (join := scores.clinical) and join.columns):
        return
    rows: list[list[Cell]] = []
    for column in join.columns:
        heading = material.heading(column)
        values = [treatment.clinical[column] for treatment in scores.treatments if column in treatment.clinical]
        if column in join.numeric and len(set(values)) > 2:
            rows.append([heading, len(values), quartiles(map(float, values))])
        elif len(levels := Counter(values)) <= MOST_LEVELS:
            rows += [
                [
                    f"{heading}: {level_title(material, level)}",
                    len(values),
                    number_and_percent(levels[level], len(values)),
                ]
                for level in sorted(levels, key=str)
            ]
    caption = f"The clinical table, over {len(scores.treatments):,} treatments."
    notes = ["A patient counts once for each treatment."]
    yield Table("clinical", caption, ["", "Recorded", "Median (IQR), or number"], rows, notes)


def level_title(material: Material, level: float | str) -> str:
    """One of a clinical column's values."""
    return material.names.shown(level if isinstance(level, str) else f"{level:g}", "Group")
