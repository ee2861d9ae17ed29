"""`lus labels agreement`: each two raters compared by frame, by clip or zone, and by visit."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path

import pandas as pd

from lusdata.b_line_count import HIGHEST_COUNT
from lusdata.disk import StrPath, normalised
from lusdata.errors import LusError
from lusdata.identity.known import Known, read_known
from lusdata.identity.visit_names import name_order
from lusdata.ingestion.inputs import is_workspace
from lusdata.labels.agreement import (
    Agreement,
    Unit,
    count_agreement,
    counted_by_both,
    frame_agreement,
    paired,
    rating_agreement,
)
from lusdata.labels.reviews import read_reviews
from lusdata.labels.zone_counts import ZONE_AT_A_VISIT
from lusdata.manifests.predictions import NOT_VALIDATED
from lusdata.manifests.schemas import LabellerKind
from lusdata.statistics.bootstrap import Bootstrap, few_patients_caution, linked_as_one, unidentified_caution
from lusdata.study.agreement_output import Comparison, write_agreement
from lusdata.study.raters import Raters, read_raters
from lusdata.study.workspaces import workspace_of
from lusdata.wording import count
from lusdata.workspace.workspace import Workspace

_COUNTS = ["b_line_count", "b_line_count_other"]

_log = logging.getLogger(__name__)


def label_agreement(
    *,
    workspace: StrPath = ".",
    predictions: StrPath | Iterable[StrPath] | None = None,
    reference: str | None = None,
    out: StrPath | None = None,
) -> tuple[Agreement, ...]:
    """Compare each two raters who have frames, clips or zones in common.

    Args:
        predictions: Folders of predictions, each of which is one more rater. By default it is the workspace's, if it
            has just one. Patients whom a model has learnt from are left out of its figures.
        reference: The rater whom the others are measured against. By default a consensus comes before people,
            people before models, and equals go by name.
        out: A folder for the figures as CSV, and the plots as PNG and SVG.

    >>> _ = lusdata.import_labels("labels.json", workspace="study", labeller="second rater")
    >>> lusdata.label_agreement(workspace="study")[0].f1
    1.0
    """
    named = [predictions] if isinstance(predictions, str | PathLike) else predictions
    folders = None if named is None else list(dict.fromkeys(map(normalised, named)))
    opened = Workspace.open(workspace_for(workspace, folders or ()))
    comparisons = opened.at_one_version(lambda: compare_raters(read_known(opened), folders, reference=reference))
    if out is not None and comparisons:
        write_agreement(Path(out), comparisons)
    return tuple(comparison.agreement for comparison in comparisons)


def workspace_for(workspace: StrPath, folders: Sequence[Path]) -> StrPath:
    """The workspace that was named, or outside any workspace, that of the predictions."""
    if folders and Path(workspace) == Path() and not is_workspace(Path()):
        return workspace_of(normalised(folders[0])) or workspace
    return workspace


def compare_raters(
    known: Known, folders: Sequence[Path] | None = None, *, reference: str | None = None
) -> tuple[Comparison, ...]:
    """As `label_agreement`, with the counts behind each pair's figures."""
    reviews, raters = read_reviews(known.workspace), read_raters(known, folders)
    if reference is not None and reference not in raters.names:
        remedy = f"Name one of {', '.join(raters.names)}." if raters.names else "Import a rater's counts first."
        raise LusError(f"Nobody called {reference!r} has rated a clip or a zone.", remedy)
    names = sorted(raters.names, key=lambda name: name != reference)
    found = [_compare(raters, pair, "clip", rows) for pair, rows in paired(raters.of_clips, ["clip_id"], names)]
    if raters.with_tables:
        for pair, rows in paired(raters.of_zones, ZONE_AT_A_VISIT, names):
            if raters.with_tables.intersection(pair):
                found.append(_compare(raters, pair, "zone", rows))
    return (*map(Comparison, frame_agreement(reviews)), *filter(None, found))


def _compare(raters: Raters, names: tuple[str, str], unit: Unit, rows: pd.DataFrame) -> Comparison | None:
    """Compare two raters. It warns and returns None if nothing is left to compare."""
    models = [raters.models[name] for name in names if name in raters.models]
    seen = rows["patient_id"].isin({patient_id for model in models for patient_id in model.seen})
    seen_patients, rows = rows.loc[seen, "patient_id"].nunique(), rows[~seen]
    assessable = rows["assessable"] & rows["assessable_other"]
    not_assessable, rows = int((~assessable).sum()), rows[assessable]
    cautions = []
    if seen_patients:
        cautions.append(f"Left out: {count(seen_patients, 'patient')} whom the model has seen.")
    if not_assessable:
        cautions.append(f"Left out: {count(not_assessable, unit)} that one of the two could not assess.")
    if rows.empty:
        _log.warning("%s and %s cannot be compared. %s", *names, " ".join(cautions))
        return None
    if models:
        # A prediction's count stops at 10, so a rater's 12 is no error of the model's.
        rows = rows.assign(**{name: rows[name].clip(upper=HIGHEST_COUNT) for name in _COUNTS})
    links, counted = linked_as_one(raters.links, raters.unidentified), counted_by_both(rows)
    visits = _visit_sums(counted)
    if any(model.old_rule for model in models):
        cautions.append("The predictions were counted by the old rule, which takes a white lung for one line.")
    cautions += _cautions(raters, names, counted, visits, Bootstrap(counted["patient_id"], links).patients)
    agreement = replace(
        rating_agreement(names, unit, rows, links),
        by_zone={str(zone): count_agreement(at_zone, links) for zone, at_zone in _by_zone(counted)},
        by_visit=count_agreement(visits, links, positive_from=None) if len(visits) else None,
        not_assessable=not_assessable,
        seen_patients_left_out=seen_patients,
        cautions=(*cautions, *[NOT_VALIDATED] * bool(models)),
    )
    return Comparison(agreement, counted[_COUNTS].to_numpy(float), visits[_COUNTS].to_numpy(float))


def _by_zone(counted: pd.DataFrame) -> list[tuple[object, pd.DataFrame]]:
    """The rows of each zone, with L2 before L10."""
    return sorted(counted.groupby("zone"), key=lambda group: name_order(str(group[0])))


def _visit_sums(counted: pd.DataFrame) -> pd.DataFrame:
    """A row for each visit, with both raters' sums and the number of `zones` in them.

    Of a zone's clips, the highest count stands for it. A patient's clips that name no visit are taken as one, unless
    they repeat a zone.
    """
    rows = counted.dropna(subset="zone")
    repeats = rows["visit"].isna() & rows.duplicated(ZONE_AT_A_VISIT)
    rows = rows[rows["visit"].notna() | ~rows["patient_id"].isin(rows.loc[repeats, "patient_id"])]
    zones = rows.groupby(ZONE_AT_A_VISIT, dropna=False, as_index=False)[_COUNTS].max().assign(zones=1)
    return zones.groupby(["patient_id", "visit"], dropna=False, as_index=False)[[*_COUNTS, "zones"]].sum()


def _cautions(
    raters: Raters, names: tuple[str, str], counted: pd.DataFrame, visits: pd.DataFrame, patients: int
) -> Iterator[str]:
    if counted.empty:
        return
    for name, kinds in zip(names, ("labeller_kind", "labeller_kind_other"), strict=True):
        if name not in raters.models and (counted[kinds] == LabellerKind.MODEL).any():
            yield f"The counts of {name} are model-rated, and lus cannot tell whom that model has learnt from."
    if visits["zones"].nunique() > 1:
        yield (
            f"A visit's sum is over the {visits['zones'].min()} to {visits['zones'].max()} zones that both have "
            "counted there. Sums over unequal numbers of zones differ more, which raises their ICC."
        )
    if unidentified := len(set(raters.unidentified).intersection(counted["patient_id"].unique())):
        yield unidentified_caution(unidentified)
    if caution := few_patients_caution(patients):
        yield caution
