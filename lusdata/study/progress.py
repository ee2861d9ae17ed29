"""How far a study has come on its way from counts to B-line scores and the report, and which of these steps is next."""

import json
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from lusdata.advice import Advice, Call, Command, Placeholder
from lusdata.errors import LusError
from lusdata.manifests import predictions as names
from lusdata.manifests.schemas import CLIPS, CORRECTIONS, RATINGS, SUBJECTS, ZONE_RATINGS
from lusdata.study.workspaces import prediction_folders
from lusdata.wording import count
from lusdata.workspace.exports import read_exports
from lusdata.workspace.workspace import Workspace

_GIVE_ZONES = Advice(
    "No clip has a zone yet. {} gives zones by the order of scanning, and {} writes a table to fill in.",
    Command.CLIPS_ASSIGN(order=Placeholder("ZONES")),
    Command.CLIPS_TEMPLATE,
)


@dataclass(frozen=True)
class PredictionStatus:
    """A folder that `lus predict` has written."""

    folder: Path
    clips: int
    has_zones: bool
    scored: bool
    """Whether it has B-line scores that are newer than the last change to its clips' zones, visits and corrections."""
    missing_clips: int
    """If it holds some of the workspace's own clips, how many others it lacks."""
    model: str | None
    """The run that made it, or `built-in`. It is None for a detector from elsewhere."""


@dataclass(frozen=True)
class StudyProgress:
    predictions: tuple[PredictionStatus, ...]
    """The folder that was written last comes last."""
    has_counts: bool
    """Whether a rater has counted a zone, or a clip that has one."""
    counts_scored: bool
    report: Path | None
    """The page that `lus report` wrote last."""
    report_is_current: bool

    @property
    def has_begun(self) -> bool:
        return bool(self.predictions or self.has_counts)

    @property
    def advice(self) -> Advice:
        """The first step that is still to do, in a study that has begun."""
        latest = self.predictions[-1] if self.predictions else None
        if latest and latest.missing_clips:
            missing = count(latest.missing_clips, "clip")
            return Advice("{} counts the B-lines in the {} that the folder lacks.", _adding_to(latest), missing)
        if self.report_is_current:
            done = Advice("The study's report is up to date: open {} in a browser.", self.report)
            later = latest and Advice("{} adds later visits.", _adding_to(latest, Placeholder("PATH")))
            return Advice.joined([done, later or ""])
        if latest and not latest.has_zones:
            return _GIVE_ZONES
        if latest and not latest.scored:
            return Advice("{} sums the model's counts to a B-line score for each visit.", Command.SCORE(latest.folder))
        if self.has_counts and not self.counts_scored:
            return Advice("{} sums the raters' counts to a B-line score for each visit.", Command.SCORE)
        call = Command.REPORT(latest.folder) if latest and len(self.predictions) > 1 else Command.REPORT
        does = "brings the report up to date" if self.report else "writes the study's tables and figures"
        return Advice("{} {}.", call, does)


def study_progress(workspace: Workspace, usable_clips: set[str]) -> StudyProgress:
    """`usable_clips` are the ingested ones that can be counted. A result is current if it is newer than its inputs."""
    folders = sorted(prediction_folders(workspace), key=lambda folder: _changed_at([folder / names.CLIPS_FILE]))
    zones = pd.concat([workspace.read(table, ["clip_id", "site"]) for table in (CLIPS, SUBJECTS)])
    with_zone = set(zones.dropna()["clip_id"])
    counted = workspace.read(RATINGS, ["clip_id", "b_line_count"]).dropna()["clip_id"]
    records, raters_scores = read_exports(workspace), workspace.root / names.RATERS_SCORES / names.SCORES_CSV
    # The record does not say whose counts were summed into a folder of the user's choice.
    other_scores = {Path(record.path) for record in records if record.kind == "scores"}
    other_scores = {path for path in other_scores if path.parent not in (raters_scores.parent, *folders)}
    clip_tables = [workspace.root / table.path for table in (CLIPS, SUBJECTS)]
    model_inputs = [*clip_tables, workspace.root / CORRECTIONS.path]
    rater_inputs = [*clip_tables, *(workspace.root / table.path for table in (RATINGS, ZONE_RATINGS))]

    predictions = []
    for folder in folders:
        with suppress(OSError, ValueError, KeyError, LusError):  # It is unfinished or damaged.
            clip_ids = set(names.SCORED_CLIPS.read(folder / names.CLIPS_FILE, ["clip_id"])["clip_id"])
            model = json.loads((folder / names.MARKER).read_bytes())["model"]
            can_grow = model.get("scoring_version") == names.SCORING_VERSION and clip_ids & usable_clips
            status = PredictionStatus(
                folder=_shortened(folder),
                clips=len(clip_ids),
                has_zones=not clip_ids.isdisjoint(with_zone),
                scored=_is_newer(
                    [folder / names.SCORES_CSV, *other_scores], [*model_inputs, folder / names.CLIPS_FILE]
                ),
                missing_clips=len(usable_clips - clip_ids) if can_grow else 0,
                model=_model_name(workspace, model["weights_sha256"]),
            )
            predictions += [status] if clip_ids else []
    reports = {workspace.root / "report", *(Path(record.path) for record in records if record.kind == "report")}
    pages = [page for folder in reports if _changed_at([page := folder / "report.html"])]
    inputs = [*model_inputs, *rater_inputs, *(one.folder / names.CLIPS_FILE for one in predictions[-1:])]
    return StudyProgress(
        predictions=tuple(predictions),
        has_counts=len(workspace.read(ZONE_RATINGS, ["zone"])) > 0 or not with_zone.isdisjoint(counted),
        counts_scored=_is_newer([raters_scores, *other_scores], rater_inputs),
        report=_shortened(max(pages, key=lambda page: _changed_at([page]))) if pages else None,
        report_is_current=_is_newer(pages, inputs),
    )


def _adding_to(predictions: PredictionStatus, *paths: Placeholder) -> Call:
    """A folder takes further counts only from the model that made it."""
    return Command.PREDICT(*paths, model=predictions.model or Placeholder("RUN"), out=predictions.folder)


def _model_name(workspace: Workspace, weights_sha256: str | None) -> str | None:
    if weights_sha256 is None:
        return "built-in"
    records = sorted(workspace.runs.glob("*/network.json"))
    return next((path.parent.name for path in records if weights_sha256.encode() in path.read_bytes()), None)


def _is_newer(results: Iterable[Path], inputs: Iterable[Path]) -> bool:
    return _changed_at(results) >= max(_changed_at(inputs), 1)


def _changed_at(paths: Iterable[Path]) -> int:
    """When the newest of these files was written, in nanoseconds, or 0 if none is there."""
    times = [0]
    for path in paths:
        with suppress(OSError):
            times.append(path.stat().st_mtime_ns)
    return max(times)


def _shortened(path: Path) -> Path:
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path
