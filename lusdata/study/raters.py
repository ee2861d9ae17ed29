"""Each rater's ratings of clips and counts of zones, with a folder of predictions as one more rater."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from lusdata.advice import Advice, Command, Option, Placeholder
from lusdata.errors import LusError
from lusdata.identity.known import Known
from lusdata.labels.agreement import reference_first
from lusdata.labels.zone_counts import ZONE_AT_A_VISIT, clip_of_each_zone, zone_counts
from lusdata.manifests.predictions import CLIPS_FILE, SCORED_CLIPS, read_model_record
from lusdata.manifests.schemas import RATINGS, ZONE_RATINGS, LabellerKind
from lusdata.study.workspaces import prediction_folders
from lusdata.workspace.cohort import UNKNOWN_IDENTITIES
from lusdata.workspace.runs import record_of_weights, seen_patients
from lusdata.workspace.workspace import Workspace

_RATING_COLUMNS = ["labeller", "labeller_kind", "assessable", "has_b_lines", "b_line_count"]

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ModelRater:
    """A folder of predictions."""

    clips: pd.DataFrame
    """`clip_id`, `patient_id`, `visit`, `zone`, `is_still` and `b_line_count`, which is null if not assessable."""
    seen: frozenset[str]
    """The patients whom its model has learnt from or was tuned on."""
    old_rule: bool


@dataclass(frozen=True)
class Raters:
    names: tuple[str, ...]
    """The better reference first."""
    of_clips: pd.DataFrame
    """`clip_id`, and the columns of `of_zones`."""
    of_zones: pd.DataFrame
    """`patient_id`, `visit`, `zone`, `labeller`, `labeller_kind`, `assessable`, `has_b_lines` and `b_line_count`."""
    with_tables: frozenset[str]
    """The raters who have counted zones, and not only single clips."""
    models: dict[str, ModelRater]
    links: pd.DataFrame
    """The pairs of patients who may be one person."""
    unidentified: tuple[str, ...]
    """The patients who are only a file or a study."""


def read_raters(known: Known, folders: Sequence[Path] | None) -> Raters:
    """Everyone's counts. With None for `folders`, the workspace's folder of predictions is taken if it has just one."""
    workspace, clips, patients, links = known
    of_clips = workspace.read(RATINGS).dropna(subset=["has_b_lines", "assessable"], how="all")
    of_clips = of_clips.assign(assessable=of_clips["has_b_lines"].notna())
    of_clips = of_clips.merge(clips[["clip_id", *ZONE_AT_A_VISIT]], on="clip_id")
    with_tables = frozenset(workspace.read(ZONE_RATINGS, ["labeller"])["labeller"].unique())
    of_zones = zone_counts(workspace, clips)
    of_zones = of_zones.assign(has_b_lines=of_zones["b_line_count"] > 0)
    names = reference_first(pd.concat([of_clips, of_zones]))
    unidentified = tuple(sorted(patients.loc[patients["identity"].isin(UNKNOWN_IDENTITIES), "patient_id"]))

    models: dict[str, ModelRater] = {}
    for folder in (_only_folder(workspace) if names else []) if folders is None else folders:
        try:
            model = _read_model(workspace, folder, clips, links)
        except LusError as error:
            if folders is not None:
                raise
            _log.warning(Advice("The predictions are not compared. {}", error.message))
        else:
            name = folder.name
            while name in names or name in models:
                name += " (model)" if name in names else " (other)"
            models[name] = model
    predicted = [_as_ratings(model.clips, name) for name, model in models.items()]
    return Raters(
        names=(*names, *models),
        of_clips=pd.concat(rows[["clip_id", *ZONE_AT_A_VISIT, *_RATING_COLUMNS]] for rows in (of_clips, *predicted)),
        of_zones=pd.concat(
            rows[[*ZONE_AT_A_VISIT, *_RATING_COLUMNS]] for rows in (of_zones, *map(clip_of_each_zone, predicted))
        ),
        with_tables=with_tables,
        models=models,
        links=links,
        unidentified=unidentified,
    )


def _only_folder(workspace: Workspace) -> list[Path]:
    folders = prediction_folders(workspace)
    if len(folders) > 1:
        sentence = "There are several folders of predictions: {}. Name those to compare with {}."
        _log.warning(Advice(sentence, ", ".join(map(str, folders)), Option("predictions", Placeholder("DIR"))))
        return []
    return folders


def _read_model(workspace: Workspace, folder: Path, known: pd.DataFrame, links: pd.DataFrame) -> ModelRater:
    """A folder's counts, with the workspace's patients, visits and zones, which a steward may have corrected."""
    model = read_model_record(folder)
    scored = SCORED_CLIPS.read(folder / CLIPS_FILE, ["clip_id", "source_sha256", "n_frames", "b_line_count", "blank"])
    clips = scored.merge(known.loc[~known["excluded"], ["clip_id", *ZONE_AT_A_VISIT]], on="clip_id")
    if clips.empty:
        remedy = "Name the workspace of those predictions with {}."
        raise LusError(f"{workspace.root} knows none of the clips in {folder}.", remedy, Option("workspace"))
    seen: set[str] = set()
    if model.weights_sha256:
        if (record := record_of_weights(workspace, str(model.weights_sha256))) is None:
            raise LusError(
                f"{workspace.root} has no record of whom the detector behind {folder} has learnt from.",
                "Run {} to record it. If that detector is gone, predict with another.",
                Command.PREDICT(model=Placeholder("RUN"), out=folder),
            )
        seen = seen_patients(workspace, record, predicted=clips, links=links)
    clips = clips.assign(is_still=clips["n_frames"] == 1, b_line_count=clips["b_line_count"].mask(clips["blank"]))
    columns = ["clip_id", *ZONE_AT_A_VISIT, "is_still", "b_line_count"]
    return ModelRater(clips[columns], frozenset(seen), model.old_rule)


def _as_ratings(clips: pd.DataFrame, name: str) -> pd.DataFrame:
    counts, kind = clips["b_line_count"], LabellerKind.MODEL.value
    return clips.assign(labeller=name, labeller_kind=kind, assessable=counts.notna(), has_b_lines=counts > 0)
