"""Taking patients out of the records of the past: stored versions, and what runs used."""

import hashlib
from collections.abc import Callable, Collection
from dataclasses import replace

import pandas as pd

from lusdata.manifests.schemas import CLIPS, PUBLIC, RUN_DATA, RUN_DATA_FILE
from lusdata.manifests.table import Manifest
from lusdata.workspace import history
from lusdata.workspace.workspace import Change, Workspace

FORGOTTEN_MARKER = "forgotten"


def earlier_pseudonyms(workspace: Workspace, clip_ids: Collection[str]) -> set[str]:
    """Those that their clips had in stored versions, before a link or a pattern."""
    found: set[str] = set()
    for sha256 in {version.manifests[CLIPS.name] for version in history.read_log(workspace.root)}:
        if (path := workspace.root / history.object_path(sha256)).exists():
            clips = CLIPS.read(path, ["clip_id", "patient_id"])
            found.update(clips["patient_id"][clips["clip_id"].isin(clip_ids)])
    return found


def rewrite_history(change: Change, without: Callable[[Manifest, pd.DataFrame], pd.DataFrame]) -> None:
    root, manifests = change.workspace.root, {manifest.name: manifest for manifest in PUBLIC}
    log = history.read_log(root)
    now_is = {}
    for name, sha256 in {item for version in log for item in version.manifests.items()}:
        now_is[sha256] = sha256
        if (path := root / history.object_path(sha256)).exists():
            data = manifests[name].encode(without(manifests[name], manifests[name].read(path)))
            now_is[sha256] = hashlib.sha256(data).hexdigest()
            change.write_file(history.object_path(now_is[sha256]), data)
    for sha256 in now_is.keys() - now_is.values():
        change.delete(history.object_path(sha256))
    log = [replace(v, manifests={name: now_is[sha256] for name, sha256 in v.manifests.items()}) for v in log]
    change.write_file(history.LOG, history.encode_log(log))


def rewrite_runs(change: Change, clip_ids: Collection[str]) -> None:
    """A run keeps a nameless row for each frame, so that the audit goes on saying that its weights saw them."""
    for path in change.workspace.runs.rglob(RUN_DATA_FILE):
        data = RUN_DATA.read(path)
        if (theirs := data["clip_id"].isin(clip_ids)).any():
            data.loc[theirs, ["clip_id", "patient_id", "source_sha256", "sha256"]] = FORGOTTEN_MARKER
            data.loc[theirs, "labels_sha256"] = None
            data.loc[theirs, "frame_id"] = min(0, data["frame_id"].min()) - theirs.cumsum()[theirs]
            change.write_file(path.relative_to(change.workspace.root).as_posix(), RUN_DATA.encode(data))
