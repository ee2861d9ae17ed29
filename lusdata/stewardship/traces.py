"""Pictures and caches that were made from a clip's frames."""

import re
from collections.abc import Sequence

from lusdata.manifests.frames import maximum_path
from lusdata.manifests.table import Record
from lusdata.manifests.workspace import Change

_CLIP_ID = re.compile(r"C[0-9a-f]{16}")


def delete_pictures(change: Change, clips: Sequence[Record]) -> None:
    """Delete the runs' pictures of these clips, their cached maxima, and the training caches, which mix all clips."""
    workspace, clip_ids = change.workspace, {clip["clip_id"] for clip in clips}
    maxima = [workspace.root / maximum_path(clip["frames_sha256"]) for clip in clips]
    caches = [path for path in workspace.private.glob("cache/*") if path.name != "maxima"]
    pictures = [path for path in workspace.runs.rglob("*C*") if clip_ids.intersection(_CLIP_ID.findall(path.name))]
    for path in (*maxima, *caches, *pictures):
        change.delete(path.relative_to(workspace.root).as_posix())
