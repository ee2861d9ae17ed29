"""Pictures and caches that were made from a clip's frames."""

from collections.abc import Sequence

from lusdata.manifests.frames import CLIP_ID, SHARED_MAXIMA, maximum_path
from lusdata.manifests.table import Record
from lusdata.workspace.workspace import Change


def delete_pictures(change: Change, clips: Sequence[Record]) -> None:
    """Delete the runs' pictures of these clips, their maxima, and the training caches, which mix all clips."""
    workspace, clip_ids = change.workspace, {clip["clip_id"] for clip in clips}
    maxima = [workspace.root / maximum_path(clip["frames_sha256"]) for clip in clips]
    caches = [path for path in workspace.private.glob("cache/*") if path.name != "maxima"]
    named = [*workspace.runs.rglob("*C*"), *workspace.root.glob(f"{SHARED_MAXIMA}/*")]
    pictures = [path for path in named if clip_ids.intersection(CLIP_ID.findall(path.name))]
    for path in (*maxima, *caches, *pictures):
        change.delete(path.relative_to(workspace.root).as_posix())
