"""`lus score`: the sum, over a protocol's chest zones, of the B-lines counted at each."""

import os
from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from os import PathLike
from pathlib import Path

import pandas as pd

from lusdata.advice import Command, Option, Placeholder
from lusdata.disk import StrPath, normalised
from lusdata.errors import LusError
from lusdata.identity.known import Known, read_known
from lusdata.identity.study_protocol import evident_protocol, remember_protocol, stated_protocol
from lusdata.identity.zones import ZoneProtocol, zone_protocol
from lusdata.labels.count_tables.matching import Study
from lusdata.manifests.predictions import ANALYSIS_CSV, MARKER, RATERS_SCORES, SCORES_CSV
from lusdata.manifests.schemas import RATINGS, ZONE_RATINGS
from lusdata.study.analysis import analyse
from lusdata.study.counts import Counts, model_counts, placed_clips, predicted_zones, rater_counts
from lusdata.study.results import Scores
from lusdata.study.score_files import needs_analysis, write_scores
from lusdata.study.sums import visit_scores
from lusdata.study.workspaces import prediction_folders, require_none_forgotten, workspace_knowing, workspace_of
from lusdata.wording import listed
from lusdata.workspace.exports import exports_locked, read_exports, record_export
from lusdata.workspace.workspace import Workspace


def score_visits(
    folder: StrPath | None = None,
    *,
    workspace: StrPath = ".",
    labeller: str | Sequence[str] | None = None,
    protocol: int | str | Sequence[str] | None = None,
    sites: Sequence[str] | None = None,
    corrections: bool = True,
    clinical: StrPath | Iterable[StrPath] | None = None,
    keep: str | Sequence[str] = (),
    out: StrPath | None = None,
    all_charts: bool = False,
) -> Scores:
    """Score each patient and visit, give the change over each treatment, and chart those who have several visits.

    Args:
        folder: Predictions, whose counts are summed. Without it, the clinicians' counts in the workspace are, or if it
            has none, its only folder of predictions.
        labeller: The rater whose counts are summed. Of several, the first who has counted a zone is taken.
        protocol: 4, 6 or `blue`, 8, 12 or 28, or a study's own zones, such as `R1-R5,L1-L5`. The workspace keeps
            it. By default it is the one last named, here or to `assign_by_time`, or else 8.
        sites: A study's own zones, in place of `protocol`.
        corrections: Whether people's corrections take the place of the model's counts.
        clinical: Tables to join to the treatments, by the hospital's id and the date.
        keep: Their columns that are harmless, though they would stay behind as free text or as possible ids.
        out: Where the tables and charts go, if not into `folder`, or for clinicians into the workspace's `scores`.
        all_charts: Chart every patient: also those with one visit, and more than 30.

    >>> scores = lusdata.score_visits("predictions", protocol=["L1", "R1"])
    >>> all(visit.score == (sum(visit.counts.values()) if visit.complete else None) for visit in scores.visits)
    True
    """
    if sites is not None and protocol is not None:
        raise LusError("The zones are named twice.", "Give {} or {}.", Option("protocol"), Option("sites"))
    protocol = protocol if sites is None else listed(sites)
    source, opened = _source(folder, workspace, labeller)
    target = Path(out) if out is not None else source or Path(workspace) / RATERS_SCORES
    elsewhere = source is None or normalised(target) != normalised(source)
    if elsewhere and (target / MARKER).exists():
        raise LusError(f"{target} holds other counts than these.", "Name another folder with {}.", Option("out"))
    # A folder of predictions is on record already, so a read-only workspace does not keep it from being scored.
    recorder = opened if opened and (elsewhere or (opened.has_private and os.access(opened.private, os.W_OK))) else None
    with exports_locked(recorder) if recorder else nullcontext():
        scores = compute_scores(
            source,
            workspace=opened or workspace,
            labeller=labeller,
            protocol=protocol,
            corrections=corrections,
            clinical=clinical,
            keep=keep,
        )
        if recorder and (elsewhere or workspace_of(normalised(target)) != recorder.root.resolve()):
            _put_on_record(recorder, target, scores)
        try:
            scores = write_scores(target, scores, all_charts=all_charts)
        except OSError as error:
            raise LusError(
                f"Cannot write {error.filename or target}: {error.strerror}.",
                "Close it if it is open in a spreadsheet, or name another folder with {}.",
                Option("out"),
            ) from error
    if opened:
        remember_protocol(opened, protocol)
    return scores


def compute_scores(
    folder: StrPath | None = None,
    *,
    workspace: StrPath = ".",
    labeller: str | Sequence[str] | None = None,
    protocol: int | str | Sequence[str] | None = None,
    corrections: bool = True,
    clinical: StrPath | Iterable[StrPath] | None = None,
    keep: str | Sequence[str] = (),
    known: Known | None = None,
) -> Scores:
    """As `score_visits`, but it writes nothing. `known` saves reading the workspace's clips again."""
    named = None if protocol is None else zone_protocol(protocol)
    source, opened = _source(folder, workspace, labeller)
    tables = [Path(path) for path in ([clinical] if isinstance(clinical, str | PathLike) else clinical or ())]
    if keep and not tables:
        raise LusError("There is no table to keep a column of.", "Name one with {}.", Option("clinical"))
    if tables and not opened:
        problem = f"Only the workspace of {source} knows the patients' ids and dates, and it was not found."
        raise LusError(problem, "Name it with {}.", Option("workspace"))

    def read(current: Workspace) -> tuple[ZoneProtocol, Counts, Study | None]:
        clips = placed_clips(known if known and known.workspace == current else read_known(current))
        chosen = named or _default_protocol(current, clips)
        study = Study(current, clips) if tables else None
        if source:
            return chosen, model_counts(source, current, clips, chosen, corrections=corrections), study
        return chosen, rater_counts(current, clips, chosen, listed(labeller or ())), study

    if opened:
        chosen, counts, study = opened.at_one_version(lambda: read(opened))
    else:
        chosen = named or zone_protocol(evident_protocol(predicted_zones(Path(str(source)))))
        counts, study = model_counts(Path(str(source)), None, None, chosen, corrections=False), None
    if source:
        require_none_forgotten(source, opened, counts.clip_ids)
    visits, left_out = visit_scores(counts.rows, chosen.zones, by_model=source is not None)
    treatments, join = analyse(visits, counts.clips, study, tables, listed(keep))
    return Scores(
        sites=chosen.zones,
        visits=tuple(visits),
        left_out=tuple(left_out),
        table=None,
        charts=(),
        scoring_version=counts.scoring_version,
        zone_note=counts.zone_note,
        treatments=tuple(treatments),
        corrections=counts.corrections,
        clinical=join,
        folder=source,
        labellers=counts.labellers,
        clip_ids=counts.clip_ids,
    )


def _default_protocol(workspace: Workspace, known: pd.DataFrame) -> ZoneProtocol:
    """The study's protocol. It is the same for the model and for clinicians, so that their scores compare."""
    zones = pd.concat([known["zone"], workspace.read(ZONE_RATINGS, ["zone"])["zone"]]).dropna().unique()
    return zone_protocol(stated_protocol(workspace) or evident_protocol(zones))


def _source(
    folder: StrPath | None, workspace: StrPath, labeller: str | Sequence[str] | None
) -> tuple[Path | None, Workspace | None]:
    """The predictions to sum, or None for clinicians' counts, and the workspace that knows their patients."""
    if folder is not None:
        if labeller:
            problem = "One score sums either the model's counts or a clinician's."
            raise LusError(problem, "Leave out the folder, or {}.", Option("labeller"))
        return Path(folder), workspace_knowing(Path(folder), workspace)
    opened = Workspace.open(workspace)
    if labeller or len(opened.read(ZONE_RATINGS, ["zone"])) or opened.read(RATINGS)["b_line_count"].notna().any():
        return None, opened
    if len(folders := prediction_folders(opened)) > 1:
        problem = f"There are several folders of predictions: {', '.join(map(str, folders))}."
        raise LusError(problem, "Name one, as in {}.", Command.SCORE(folders[0]))
    if not folders:
        raise LusError(
            f"{opened.root} has no counts to sum.",
            "Import a clinician's with {}, or get the model's with {}.",
            *(Command.LABELS_IMPORT(Placeholder("PATH")), Command.PREDICT(out="predictions")),
        )
    return folders[0], opened


def _put_on_record(workspace: Workspace, target: Path, scores: Scores) -> None:
    """Record the tables as exports, so that forgetting a patient names them. The same clips add no second record."""
    records = read_exports(workspace)
    for path in (target / SCORES_CSV, *[target / ANALYSIS_CSV] * needs_analysis(scores)):
        known = {clip_id for one in records if one.path == str(normalised(path)) for clip_id in one.clip_ids}
        if new := set(scores.clip_ids) - known:
            record_export(workspace, kind="scores", path=path, clip_ids=new)
