"""One row for each dialysis treatment: the scores before and after it, their change, and the clinical values."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import fields
from datetime import date, timedelta
from pathlib import Path

import pandas as pd

from lusdata.identity.treatments import Scans, treatments_of, visits_by_patient
from lusdata.labels.count_tables.matching import Study
from lusdata.manifests.schemas import Phase
from lusdata.study.clinical import ClinicalValues
from lusdata.study.results import ClinicalJoin, Treatment, VisitScore
from lusdata.workspace.cohort import UNKNOWN_IDENTITIES

_DAY_0 = date(1970, 1, 1)
"""Stands for each patient's first day, since predictions have days and no dates."""


def analyse(
    visits: Sequence[VisitScore], clips: pd.DataFrame, study: Study | None, tables: Sequence[Path], keep: Sequence[str]
) -> tuple[list[Treatment], ClinicalJoin | None]:
    """The treatments that have a count or a row in one of the clinical `tables`. `clips` are those of `Counts`."""
    scanned, clinical = _scanned_treatments(clips), None
    if study:
        numbers = {(scans.patient_id, scans.visit): number for number, group in scanned for scans in group}
        clinical = ClinicalValues(study, numbers, keep=keep, taken={field.name for field in fields(Treatment)})
        clinical.read(tables)
    scores = {(visit.patient_id, visit.visit or ""): visit for visit in visits}
    treatments = []
    for number, group in scanned:
        patient_id = group[0].patient_id
        counted = [score for scans in group if (score := scores.get((patient_id, scans.visit)))]
        if counted or (clinical and clinical.has_row(patient_id, number)):
            values = clinical.of(patient_id, number) if clinical else {}
            treatments.append(_treatment(number, group[0], counted, values))
    return treatments, clinical.outcome((one.patient_id, one.treatment) for one in treatments) if clinical else None


def _scanned_treatments(clips: pd.DataFrame) -> list[tuple[int, list[Scans]]]:
    """By patient, each treatment's number and visits. They are the same whoever has counted which of them."""
    clips = clips[~clips["identity"].isin(UNKNOWN_IDENTITIES)].dropna(subset="patient_id")
    clips = clips.sort_values(["day", "time_s"]).drop_duplicates(["patient_id", "visit"])
    dates = pd.to_datetime(clips["day"].astype(float), unit="D", origin=pd.Timestamp(_DAY_0)).dt.date
    by_patient = visits_by_patient(clips.assign(shifted_date=dates), defaultdict(timedelta))
    return [one for _, visits in sorted(by_patient.items()) for one in enumerate(treatments_of(visits), 1)]


def _treatment(number: int, first: Scans, visits: Sequence[VisitScore], clinical: dict[str, float | str]) -> Treatment:
    pre, post = (_only([visit for visit in visits if visit.phase is phase]) for phase in (Phase.PRE, Phase.POST))
    changes = [post.counts[zone] - n for zone, n in pre.counts.items() if zone in post.counts] if pre and post else []
    lone = _only(visits)
    return Treatment(
        patient_id=first.patient_id,
        treatment=number,
        day=(first.day - _DAY_0).days if first.day else None,
        pre_score=pre.score if pre else None,
        post_score=post.score if post else None,
        change=sum(changes) if changes else None,
        paired_zones=len(changes),
        complete=bool(pre and post and pre.complete and post.complete),
        pre_positive_zones=pre.positive_zones if pre else None,
        post_positive_zones=post.positive_zones if post else None,
        pre_mean_percent=pre.mean_percent if pre else None,
        post_mean_percent=post.mean_percent if post else None,
        score=lone.score if lone and not lone.phase else None,
        pre_visit=pre.visit if pre else None,
        post_visit=post.visit if post else None,
        n_visits=len(visits),
        clinical=clinical,
    )


def _only(visits: Sequence[VisitScore]) -> VisitScore | None:
    """A treatment's one visit of this phase. If it has two, nothing says which is meant, so there is none."""
    return visits[0] if len(visits) == 1 else None
