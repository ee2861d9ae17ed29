"""Reading all that a report is made from. Any part of a study may be missing."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from lusdata.advice import Advice, Command, Option, Placeholder
from lusdata.disk import StrPath
from lusdata.errors import LusError
from lusdata.identity.known import Known, read_known
from lusdata.labels.agreement import reference_first
from lusdata.labels.zone_counts import zone_counts
from lusdata.manifests import schemas
from lusdata.manifests.schemas import OLDEST_AGE, LabellerKind
from lusdata.report.names import Names
from lusdata.report.runs import Detector, Predicted, choose_detector, read_predictions
from lusdata.simulate.people import ISSUER
from lusdata.sources.clip import is_placeholder_date
from lusdata.study.agreement import compare_raters
from lusdata.study.agreement_output import Comparison
from lusdata.study.clinical_columns import analysis_name
from lusdata.study.results import Scores
from lusdata.study.score import compute_scores
from lusdata.study.status import Status, workspace_status
from lusdata.workspace.cohort import UNKNOWN_IDENTITIES
from lusdata.workspace.history import VersionKind, read_log
from lusdata.workspace.runs import held_out_but_seen, record_of_weights, seen_patients
from lusdata.workspace.signoff import SIMULATED, is_simulated
from lusdata.workspace.workspace import Workspace

AUTOMATIC = "Automatic"
"""What the report calls a folder of predictions."""
MOST_LEVELS = 8
"""A column of text with more different values is no grouping."""

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Request:
    """The options of `write_report`."""

    predictions: Path | None
    model: str | None
    labeller: str | Sequence[str] | None
    protocol: int | str | Sequence[str] | None
    clinical: StrPath | Sequence[StrPath] | None
    against: str | None
    keep: Sequence[str]


@dataclass(frozen=True)
class Rater:
    name: str
    """As the report may show it."""
    kind: LabellerKind
    partly_model: bool
    """Whether some of this person's labels are a model's pre-annotations that nobody has edited."""
    frames: int
    clips: int
    zones: int
    """How many of each they have labelled."""
    unassessed_zones: int
    """How many of those zones they could not count."""


@dataclass(frozen=True)
class Material:
    status: Status
    clips: pd.DataFrame
    """Those that were ingested or predicted, as `_clips` gives them. `scored`: its visit is in `main_scores`."""
    splits: pd.DataFrame
    links: pd.DataFrame
    """The pairs of patients who may be one person."""
    unidentified: int
    """How many patients are only a file or a study."""
    erasures: int
    """How often patients were forgotten."""
    raters: dict[str, Rater]
    """By their names in the workspace."""
    predicted: Predicted | None
    detector: Detector | None
    leaked_patients: int
    """Held-out patients whom that detector has seen."""
    seen_patients: int
    """Patients in the predictions whom the detector behind them has learnt from."""
    comparisons: tuple[Comparison, ...]
    scores: dict[str, Scores]
    """By who counted, as the report calls them. The model comes first."""
    against: str | None
    """The clinical column to set the change against."""
    names: Names

    @property
    def main_scores(self) -> Scores | None:
        return next(iter(self.scores.values()), None)

    @property
    def against_is_numeric(self) -> bool:
        return any(self.against in scores.clinical.numeric for scores in self.scores.values() if scores.clinical)

    def heading(self, column: str) -> str:
        """A clinical column's heading, or a stand-in if it holds an identifier."""
        (join, *_) = (scores.clinical for scores in self.scores.values() if scores.clinical)
        return self.names.shown(join.columns[column], "Column")


def read_material(workspace: Workspace, request: Request) -> Material:
    status = workspace_status(workspace=workspace)
    predicted = read_predictions(request.predictions) if request.predictions else None
    known = read_known(workspace)
    clips, splits = _clips(workspace, known.clips, predicted), workspace.read(schemas.SPLITS)
    if predicted and len(predicted.clips) and not clips["predicted"].any():
        remedy = "Name the workspace of those predictions with {}."
        raise LusError(f"{workspace.root} knows none of the clips in {predicted.folder}.", remedy, Option("workspace"))
    if clips.empty:
        raise LusError(
            f"{workspace.root} has no clips to report on.",
            "Run {} first.",
            Command.PREDICT(Placeholder("PATH"), out="predictions"),
        )
    detector = choose_detector(workspace, request.model, predicted)
    names = Names(workspace)
    raters = _raters(workspace, names)
    scores = _scores(known, request, clips, raters)
    visits = [(visit.patient_id, visit.visit or "") for one in list(scores.values())[:1] for visit in one.visits]
    clips["scored"] = pd.MultiIndex.from_frame(clips[["patient_id", "visit"]].astype(object).fillna("")).isin(visits)
    return Material(
        status=status,
        clips=clips,
        splits=splits,
        links=known.links,
        unidentified=int(known.patients["identity"].isin(UNKNOWN_IDENTITIES).sum()),
        erasures=sum(version.kind is VersionKind.FORGETTING for version in read_log(workspace.root)),
        raters=raters,
        predicted=predicted,
        detector=detector,
        leaked_patients=_leaked_patients(workspace, detector, splits),
        seen_patients=_seen_patients(workspace, predicted, clips),
        comparisons=_comparisons(known, predicted) if raters else (),
        scores=scores,
        against=_clinical_column(request, scores),
        names=names,
    )


def _clips(workspace: Workspace, known: pd.DataFrame, predicted: Predicted | None) -> pd.DataFrame:
    """`known_clips`, with `ingested`, `predicted`, `b_line_count`, `split`, `sex`, and the columns of `described`."""
    described = ["source", "age_years", "scanner", "probe", "mode", "diagnosis", "frame_rate_hz"]
    clips = known.set_index("clip_id")
    ingested = workspace.read(schemas.CLIPS, ["clip_id", *described]).set_index("clip_id")
    clips = clips.join(ingested).assign(ingested=clips.index.isin(ingested.index), predicted=False, b_line_count=None)
    clips["sex"] = clips["patient_id"].map(workspace.read(schemas.PATIENTS).set_index("patient_id")["sex"])
    clips["split"] = clips["patient_id"].map(workspace.read(schemas.SPLITS).set_index("patient_id")["split"])
    if not clips["ingested"].all():
        clips = clips.astype({"sex": object}).fillna(_from_headers(workspace).drop(ingested.index, errors="ignore"))
    clips["simulated"] = is_simulated(clips)
    if predicted:
        counted = predicted.clips.set_index("clip_id").reindex(clips.index)
        clips["predicted"], clips["b_line_count"] = counted["source_sha256"].notna(), counted["b_line_count"]
        clips["b_line_count"] = clips["b_line_count"].mask(counted["blank"].eq(True))
        clips = clips.fillna(counted[["n_frames", "probe", "frame_rate_hz"]])
    return clips.reset_index()


def _from_headers(workspace: Workspace) -> pd.DataFrame:
    """By clip, what the public manifests lack of one that was only predicted."""
    subjects = workspace.read(schemas.SUBJECTS, ["clip_id", "source", "issuer", "sex", "birth_date", "study_date"])
    subjects = subjects.set_index("clip_id")
    born, scanned = (
        subjects[name].map(
            {day: int(f"{day:%Y%m%d}") for day in subjects[name].dropna().unique() if not is_placeholder_date(day)}
        )
        for name in ("birth_date", "study_date")
    )
    years = (scanned.astype(float) - born.astype(float)) // 10_000
    return subjects[[]].assign(
        # No scanner is kept for such a clip, so only its ids show that the simulator made it.
        source=subjects["source"].mask(subjects["issuer"] == ISSUER, SIMULATED),
        sex=subjects["sex"].where(subjects["sex"].isin(["F", "M", "O"])),
        age_years=years.where(years >= 0).clip(upper=OLDEST_AGE).astype("Int32"),
    )


def _raters(workspace: Workspace, names: Names) -> dict[str, Rater]:
    """Everyone who has labelled or counted: a consensus first, then people, then models."""
    manifests = (schemas.REVIEWS, schemas.RATINGS, schemas.ZONE_RATINGS, schemas.ANNOTATIONS)
    *tables, shapes = (workspace.read(manifest, ["labeller", "labeller_kind"]) for manifest in manifests)
    work, amounts = pd.concat(tables).drop_duplicates(), [table["labeller"].value_counts() for table in tables]
    with_model = {
        name for rows in (work, shapes) for name in rows["labeller"][rows["labeller_kind"] == "model"].unique()
    }
    of_zones = workspace.read(schemas.ZONE_RATINGS, ["labeller", "assessable"])
    amounts.append(of_zones.loc[~of_zones["assessable"], "labeller"].value_counts())
    raters = {}
    for name in reference_first(work):
        kind = min(map(LabellerKind, work["labeller_kind"][work["labeller"] == name]), key=list(LabellerKind).index)
        partly_model = kind is not LabellerKind.MODEL and name in with_model
        raters[name] = Rater(names.shown(name, "Rater"), kind, partly_model, *(int(n.get(name, 0)) for n in amounts))
    return raters


def _scores(known: Known, request: Request, clips: pd.DataFrame, raters: dict[str, Rater]) -> dict[str, Scores]:
    """The model's and the raters'. Raters who are models are scored only where no person has counted."""
    workspace, labellers = known.workspace, request.labeller
    if labellers is None:
        have_counted = set(zone_counts(workspace, clips)["labeller"].unique())
        counted = [name for name in raters if name in have_counted]
        people = [name for name in counted if raters[name].kind is not LabellerKind.MODEL]
        labellers = people or [name for name in counted if raters[name].zones] or counted

    def summed(folder: Path | None, labeller: str | Sequence[str] | None) -> Scores:
        return compute_scores(
            folder,
            workspace=workspace,
            labeller=labeller,
            protocol=request.protocol,
            clinical=request.clinical,
            keep=request.keep,
            known=known,
        )

    scores = {AUTOMATIC: summed(request.predictions, None)} if request.predictions else {}
    if labellers:
        by_raters = summed(None, labellers)
        title = raters[by_raters.labellers[0]].name if len(by_raters.labellers) == 1 else "Raters"
        scores |= {f"{title} (rater)" if title in scores else title: by_raters}
    return scores


def _clinical_column(request: Request, scores: dict[str, Scores]) -> str | None:
    """The column to set the change against: the one that was asked for, or else the only one of numbers."""
    if not (join := next((one.clinical for one in scores.values() if one.clinical), None)):
        if request.clinical:
            raise LusError(
                "There are no B-line counts to set the clinical table beside.",
                "Run {} or {} first.",
                Command.PREDICT(out="predictions"),
                Command.LABELS_IMPORT(Placeholder("COUNTS.xlsx")),
            )
        return None
    if request.against is None:
        return join.numeric[0] if len(join.numeric) == 1 else None
    wanted = analysis_name(request.against)
    if why := next((why for heading, why in join.left_out.items() if analysis_name(heading) == wanted), None):
        raise LusError(
            f"The clinical column {request.against!r} is left behind, {why}.",
            "Name another, or if it identifies nobody, add {}.",
            Option("keep", request.against),
        )
    fitting = [name for name in join.columns if name == wanted] or [
        name for name in join.columns if f"_{wanted}_" in f"_{name}_"
    ]
    if len(fitting) != 1:
        headings = ", ".join(repr(join.columns[name]) for name in fitting or join.columns)
        problem = f"The clinical table has {'several columns like' if fitting else 'no column'} {request.against!r}."
        raise LusError(problem, "Name one of {}.", headings or "its columns of numbers")
    levels = {one.clinical.get(fitting[0]) for some in scores.values() for one in some.treatments} - {None}
    if fitting[0] not in join.numeric and len(levels) > MOST_LEVELS:
        problem = f"The clinical column {request.against!r} has {len(levels):,} different values that are not numbers."
        raise LusError(problem, f"Name a column of numbers, or one of up to {MOST_LEVELS} groups.")
    return fitting[0]


def _comparisons(known: Known, predicted: Predicted | None) -> tuple[Comparison, ...]:
    """Predictions that cannot be compared cost the report only their own pairs."""
    try:
        return compare_raters(known, [predicted.folder] if predicted else [])
    except LusError as error:
        _log.warning(Advice("The predictions are not compared. {}", error.message))
        return compare_raters(known, [])


def _leaked_patients(workspace: Workspace, detector: Detector | None, splits: pd.DataFrame) -> int:
    """A fold's detector has rightly learnt from the test patients of the other folds."""
    if not (detector and detector.evaluation and detector.evaluation.fold is None):
        return 0
    record = record_of_weights(workspace, detector.weights_sha256)
    return 0 if record is None else len(held_out_but_seen(workspace, record, splits.set_index("patient_id")["split"]))


def _seen_patients(workspace: Workspace, predicted: Predicted | None, clips: pd.DataFrame) -> int:
    record = record_of_weights(workspace, predicted.weights_sha256) if predicted and predicted.weights_sha256 else None
    if predicted is None or record is None:
        return 0
    counted = predicted.clips.merge(clips[["clip_id", "patient_id"]], on="clip_id")
    return len(seen_patients(workspace, record, predicted=counted).intersection(counted["patient_id"]))
