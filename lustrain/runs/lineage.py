"""What a run descends from: the weights before it, and the sources, licences and labellers of its data.

All of it is names and counts, never a patient or a path.
"""

from contextlib import suppress
from dataclasses import asdict

import pandas as pd

from lusdata.errors import LusError
from lusdata.manifests.schemas import CLIPS
from lusdata.workspace.labels import chosen_labels
from lusdata.workspace.licences import clips_by_terms
from lusdata.workspace.workspace import Workspace
from lustrain.runs.folder import RunFolder
from lustrain.runs.provenance import FORMAT_VERSION, Origin, OriginKind, Record

TRAINING_DATA = "training_data.json"


class SourceCounts(Record):
    source: str
    scanner: str
    patients: int
    clips: int


class LicenceCounts(Record):
    """A licence's terms, as in `Terms`, and the clips that are under it."""

    name: str
    refusal: str | None
    conditions: tuple[str, ...]
    url: str | None
    clips: int
    sources: list[str]


class LabellerCounts(Record):
    name: str
    kind: str
    count: int


class TrainingData(Record):
    """What training_data.json holds. Untraced frames and labels are those that the workspace no longer has."""

    format_version: int
    lineage: list[str]
    """The backbone's origins, in words."""
    sources: list[SourceCounts]
    licences: list[LicenceCounts]
    untraced_frames: int
    labellers: list[LabellerCounts]
    untraced_labels: int


def lineage(run: RunFolder) -> tuple[Origin, ...]:
    """Where the run's backbone came from, then where that came from, and so on."""
    provenance = run.provenance()
    if provenance.backbone.lineage:
        return provenance.backbone.lineage
    # Runs of lus 0.2.0 and earlier stored words: for the whole chain, or only for its first link.
    if stored := _stored(run):
        return tuple(map(Origin.from_description, stored.lineage))
    origin = Origin.from_description(provenance.backbone.description)
    if origin.kind is OriginKind.RUN:
        earlier = RunFolder(run.path.parent / origin.name)
        with suppress(LusError):
            # A run of that name which began later has replaced the one that this run started from.
            if earlier != run and earlier.provenance().invocations[0].started <= provenance.invocations[0].started:
                return (origin, *lineage(earlier))
    return (origin,)


def backbone_unchecked(run: RunFolder) -> bool:
    """Whether the run goes back to weights that came with no record of their training data."""
    return lineage(run)[-1].kind is OriginKind.FILE


def training_data(run: RunFolder) -> TrainingData:
    """The record made when the run finished, since labels and licences change; or else one from its workspace now."""
    if stored := _stored(run):
        return stored
    data, workspace = run.data(), Workspace(run.path.absolute().parent.parent)
    in_workspace = (workspace.root / CLIPS.path).exists()
    clips = workspace.read(CLIPS) if in_workspace else CLIPS.rows()
    clips = clips[clips["clip_id"].isin(data["clip_id"])].fillna({"scanner": "not recorded"})
    sources, labellers = clips.set_index("clip_id")["source"], _labellers(workspace, data) if in_workspace else []
    by_scanner = clips.groupby(["source", "scanner"], as_index=False).agg(
        patients=("patient_id", "nunique"), clips=("clip_id", "size")
    )
    return TrainingData(
        format_version=FORMAT_VERSION,
        lineage=[str(origin) for origin in lineage(run)],
        sources=[SourceCounts.model_validate(row) for row in by_scanner.to_dict("records")],
        licences=[
            LicenceCounts(**asdict(terms), clips=len(clip_ids), sources=sorted(set(sources[clip_ids])))
            for terms, clip_ids in clips_by_terms(clips.assign(excluded=False)).items()
        ],
        untraced_frames=data.loc[~data["clip_id"].isin(clips["clip_id"]), "frame_id"].nunique(),
        labellers=labellers,
        untraced_labels=int(data["labels_sha256"].count()) - sum(labeller.count for labeller in labellers),
    )


def _stored(run: RunFolder) -> TrainingData | None:
    with suppress(OSError, ValueError):
        return TrainingData.model_validate_json((run.path / TRAINING_DATA).read_bytes())
    return None


def _labellers(workspace: Workspace, data: pd.DataFrame) -> list[LabellerCounts]:
    """Who labelled the run's frames. A frame whose labels have changed since the run counts for nobody."""
    labels, used = chosen_labels(workspace), data.dropna(subset="labels_sha256")
    unchanged = used.loc[used["frame_id"].map(labels.sha256_by_frame()) == used["labels_sha256"], "frame_id"]
    groups = labels.reviews[labels.reviews["frame_id"].isin(unchanged)].groupby(["labeller", "labeller_kind"])
    return [LabellerCounts(name=str(name), kind=str(kind), count=len(rows)) for (name, kind), rows in groups]
