"""The tables and charts that `lus score` writes."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import fields, replace
from pathlib import Path

import pyarrow as pa

from lusdata.advice import Option
from lusdata.disk import remove, write_durably
from lusdata.errors import LusError
from lusdata.manifests.predictions import ANALYSIS_CSV, CHARTS, OLD_SCORING_VERSION, SCORES_CSV, SCORES_FILE
from lusdata.manifests.table import Column, Manifest
from lusdata.spreadsheets import write_rows
from lusdata.study.charts import remove_charts, write_charts
from lusdata.study.results import Scores, Treatment, VisitScore

MOST_CHARTS = 30
"""Unless all are asked for. Each takes about a tenth of a second."""
_TREATMENT_COLUMNS = [field.name for field in fields(Treatment) if field.name != "clinical"]


def write_scores(folder: Path, scores: Scores, *, all_charts: bool) -> Scores:
    """Returns the scores with the paths of their files."""
    analysis = folder / ANALYSIS_CSV if needs_analysis(scores) else None
    if analysis and analysis.exists() and not _is_our_analysis(analysis):
        raise LusError(f"{analysis} is not from lus.", "Move it, or name another folder with {}.", Option("out"))
    folder.mkdir(parents=True, exist_ok=True)
    _write_visits(folder, scores)
    if analysis:
        write_rows(analysis, *_analysis_rows(scores))
    elif _is_our_analysis(folder / ANALYSIS_CSV):
        remove(folder / ANALYSIS_CSV)
    charted = scores.visits if all_charts else _worth_a_chart(scores.visits)
    charts = write_charts(
        folder / CHARTS, charted, scores.sites, old_rule=scores.scoring_version == OLD_SCORING_VERSION
    )
    return replace(scores, table=folder / SCORES_CSV, analysis=analysis, charts=tuple(charts))


def remove_scores(folder: Path) -> None:
    """Delete the tables and charts in a folder of predictions, once its clips have changed."""
    remove(folder / SCORES_FILE)
    remove(folder / SCORES_CSV)
    if _is_our_analysis(folder / ANALYSIS_CSV):
        remove(folder / ANALYSIS_CSV)
    remove_charts(folder / CHARTS)


def needs_analysis(scores: Scores) -> bool:
    """Whether to write analysis.csv. With no clinical table and no pre and post, it would repeat the visits."""
    return scores.clinical is not None or any(visit.phase for visit in scores.visits)


def _analysis_rows(scores: Scores) -> tuple[list[str], list[list[object]]]:
    """The headings, and a row for each treatment."""
    clinical = list(scores.clinical.columns) if scores.clinical else []
    rows = [
        [*(getattr(one, name) for name in _TREATMENT_COLUMNS), *(_plain(one.clinical.get(name)) for name in clinical)]
        for one in scores.treatments
    ]
    return [*_TREATMENT_COLUMNS, *clinical], rows


def _plain(value: float | str | None) -> float | str | None:
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _is_our_analysis(path: Path) -> bool:
    """Whether lus wrote this analysis.csv. A user's own file may well have that name."""
    with suppress(OSError), path.open(encoding="utf-8-sig", errors="replace") as file:
        return file.readline().startswith(",".join(_TREATMENT_COLUMNS))
    return False


def _worth_a_chart(visits: Sequence[VisitScore]) -> list[VisitScore]:
    """The visits of the patients who have several, unless there are too many such patients."""
    followed = {patient for patient, number in Counter(visit.patient_id for visit in visits).items() if number > 1}
    return [visit for visit in visits if visit.patient_id in followed and len(followed) <= MOST_CHARTS]


def _write_visits(folder: Path, scores: Scores) -> None:
    text, number = pa.string(), pa.int32()
    types = {"patient_id": text, "visit": text, "visit_order": number, "day": number, "score": number}
    types |= {"n_sites": number, "complete": pa.bool_(), "missing_sites": text, **dict.fromkeys(scores.sites, number)}
    types |= {"confluent_sites": text, "n_clips": number, "doubt": text, "scoring_version": number, "phase": text}
    types |= {"positive_zones": number, "mean_percent": pa.float64(), "corrected_sites": text, "labellers": text}
    rows = [
        vars(visit)
        | visit.counts
        | {"n_sites": len(visit.counts), "scoring_version": scores.scoring_version}
        | {name: " ".join(getattr(visit, name)) for name in ("missing_sites", "confluent_sites", "corrected_sites")}
        | {"labellers": "; ".join(visit.labellers)}
        for visit in scores.visits
    ]
    write_rows(folder / SCORES_CSV, list(types), ([row.get(name) for name in types] for row in rows))
    columns = tuple(Column(name, kind, "", nullable=True) for name, kind in types.items())
    table = Manifest("scores", "patient and visit", ("patient_id", "visit_order", "visit"), columns)
    write_durably(folder / SCORES_FILE, table.encode(table.rows(rows)))
