"""What a run learnt from, as counts: sources, licences and labellers, and never a patient or a path."""

import json
from contextlib import suppress
from dataclasses import asdict
from typing import Any

import pandas as pd

from lusdata.errors import LusError
from lusdata.manifests.schemas import CLIPS
from lusdata.workspace.labels import chosen_labels
from lusdata.workspace.licences import clips_by_terms
from lusdata.workspace.workspace import Workspace
from lustrain.runs.folder import FORMAT_VERSION, RunFolder

FACTS = "training_data.json"

_A_RUN = "the run "


def training_facts(run: RunFolder) -> dict[str, Any]:
    """As recorded when the run finished, since labels and licences change; else as its workspace has them now."""
    if stored := _stored(run):
        return stored
    data, workspace = run.data(), Workspace(run.path.absolute().parent.parent)
    here = (workspace.root / CLIPS.path).exists()
    clips = workspace.read(CLIPS) if here else CLIPS.rows()
    clips = clips[clips["clip_id"].isin(data["clip_id"])].fillna({"scanner": "not recorded"})
    labellers = _labellers(workspace, data) if here else []
    return {
        "format_version": FORMAT_VERSION,
        "lineage": _lineage(run),
        "sources": [
            {"source": source, "scanner": scanner, "patients": own["patient_id"].nunique(), "clips": len(own)}
            for (source, scanner), own in clips.groupby(["source", "scanner"])
        ],
        "licences": [
            asdict(terms) | {"clips": len(ids), "sources": sorted(set(clips.loc[clips["clip_id"].isin(ids), "source"]))}
            for terms, ids in clips_by_terms(clips.assign(excluded=False)).items()
        ],
        "untraced_frames": data.loc[~data["clip_id"].isin(clips["clip_id"]), "frame_id"].nunique(),
        "labellers": labellers,
        "untraced_labels": int(data["labels_sha256"].count()) - sum(labeller["count"] for labeller in labellers),
    }


def backbone_unchecked(run: RunFolder) -> bool:
    """Whether it goes back to weights that came with no record of their training data."""
    return _lineage(run)[-1] == "weights from a file"


def _stored(run: RunFolder) -> dict[str, Any]:
    with suppress(OSError, ValueError):
        return dict(json.loads((run.path / FACTS).read_bytes()))
    return {}


def _lineage(run: RunFolder) -> list[str]:
    """Where the backbone came from, then where that came from, as far as the runs beside this one tell."""
    if stored := _stored(run):
        return list(stored["lineage"])
    own = run.provenance()
    start = own["backbone"]["from"]
    if start.startswith(_A_RUN):
        earlier = RunFolder(run.path.parent / start.removeprefix(_A_RUN))
        with suppress(LusError):
            # One that began later has taken its place.
            if earlier.provenance()["sittings"][0]["started"] <= own["sittings"][0]["started"]:
                return [start, *_lineage(earlier)]
    return [start]


def _labellers(workspace: Workspace, data: pd.DataFrame) -> list[dict[str, Any]]:
    """A frame whose labels have changed since counts for nobody."""
    labels, used = chosen_labels(workspace), data.dropna(subset="labels_sha256")
    unchanged = used.loc[used["frame_id"].map(labels.sha256_by_frame()) == used["labels_sha256"], "frame_id"]
    work = labels.reviews[labels.reviews["frame_id"].isin(unchanged)].groupby(["labeller", "labeller_kind"])
    return [{"name": name, "kind": kind, "count": len(own)} for (name, kind), own in work]
