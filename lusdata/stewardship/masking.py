"""Erasing more of a clip that is already ingested, or all of it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lusdata.advice import Command, Option
from lusdata.disk import StrPath, remove
from lusdata.errors import LusError
from lusdata.geometry import FRAME, Rect
from lusdata.ingestion.intake import frame_columns, install_frames
from lusdata.ingestion.job import staging_change
from lusdata.ingestion.tasks import SCRATCH, STAGING
from lusdata.ingestion.worker import write_frames
from lusdata.manifests.frames import CLIP_ID, SHARED_MAXIMA, maximum_path, read_frame
from lusdata.manifests.schemas import CLIPS, FRAMES, LINKS
from lusdata.manifests.table import Record
from lusdata.preprocess.frames import erased
from lusdata.stewardship.directory import Directory
from lusdata.wording import listed
from lusdata.workspace.exports import ExportRecord, exports_with
from lusdata.workspace.runs import runs_using
from lusdata.workspace.workspace import Change, Workspace


@dataclass(frozen=True)
class Affected:
    """Clips that were changed or removed, and what was made from them before."""

    clip_ids: tuple[str, ...]
    runs: tuple[str, ...]
    exports: tuple[ExportRecord, ...]

    @classmethod
    def by(cls, workspace: Workspace, clip_ids: Sequence[str]) -> "Affected":
        return cls(tuple(clip_ids), tuple(runs_using(workspace, clip_ids)), tuple(exports_with(workspace, clip_ids)))


def mask_clips(clips: Sequence[str], masks: Sequence[Sequence[int]], *, workspace: StrPath = ".") -> Affected:
    """Erase rectangles (x0, y0, x1, y1 in frame pixels) from every frame of these clips. Their labels stay.

    >>> scan = min(Path("dicom").rglob("IM*"))
    >>> len(lusdata.mask_clips([str(scan)], [(0, 0, 120, 30)], workspace="study").clip_ids)
    1
    """
    if not masks:
        raise LusError("There is nothing to erase.", "Give {} as x0,y0,x1,y1 in the frame's pixels.", Option("masks"))
    return _erase(Workspace.open(workspace), listed(clips), checked_rects(masks, FRAME), exclude=False)


def exclude_clips(clips: Sequence[str], *, workspace: StrPath = ".") -> Affected:
    """Turn these clips' frames black, and keep them out of training, exports and shares. Their labels stay.

    >>> scan = min(Path("dicom").rglob("IM*"))
    >>> len(lusdata.exclude_clips([str(scan)], workspace="study").clip_ids)
    1
    """
    return _erase(Workspace.open(workspace), listed(clips), (FRAME,), exclude=True)


def checked_rects(corners: Sequence[Sequence[int]], picture: Rect) -> tuple[Rect, ...]:
    for one in corners:
        if len(one) != 4 or Rect(*one).intersect(picture) != Rect(*one):
            raise LusError(
                f"{','.join(map(str, one))} is not a rectangle inside the {picture.width}x{picture.height} picture.",
                "Give x0,y0,x1,y1: its top left corner, then its bottom right.",
            )
    return tuple(Rect(*one) for one in corners)


def _erase(workspace: Workspace, names: Sequence[str], masks: Sequence[Rect], *, exclude: bool) -> Affected:
    with staging_change(workspace) as change:
        clips = {clip["clip_id"]: clip for clip in CLIPS.records(change.read(CLIPS))}
        others = [name for name in names if name not in clips]
        found = map(Directory(workspace).clip, others) if others else ()
        clip_ids = sorted((clips.keys() & names).union(found))
        if only_predicted := [clip_id for clip_id in clip_ids if clip_id not in clips]:
            raise LusError(
                f"{only_predicted[0]} was only predicted, so it has no frames here.",
                "Run {} on its file first. The next prediction then uses what you erase.",
                Command.INGEST,
            )
        frames, staged, outdated = change.read(FRAMES), {}, []
        for clip_id in clip_ids:
            clip, folder = clips[clip_id], f"{STAGING}/{SCRATCH}/{clip_id}"
            pictures = (
                np.zeros((FRAME.height, FRAME.width), np.uint8)
                if exclude
                else read_frame(workspace.root / frame["path"], frame["sha256"])
                for frame in FRAMES.records(frames[frames["clip_id"] == clip_id])
            )
            remove(workspace.root / folder)
            written = write_frames(erased(pictures, masks), clip_id, workspace.folder(folder))
            staged[clip_id] = folder, written
            if frame_columns(written)["frames_sha256"] != clip["frames_sha256"]:
                outdated.append(dict(clip))
            all_masks = dict.fromkeys([*map(tuple, clip["masks_xyxy"]), *masks])
            clip |= frame_columns(written) | {"masks_xyxy": list(all_masks), "excluded": clip["excluded"] or exclude}
        if outdated:
            delete_pictures(change, outdated)
        change.write(CLIPS, CLIPS.rows(clips.values()))
        install_frames(change, staged)
        if exclude:
            links = change.read(LINKS)
            change.write(LINKS, links[~(links["clip_id"].isin(clip_ids) | links["other_clip_id"].isin(clip_ids))])
        affected = Affected.by(workspace, clip_ids)
        change.commit(f"clips {'exclude' if exclude else 'mask'}: {len(clip_ids)} clips")
    return affected


def delete_pictures(change: Change, clips: Sequence[Record]) -> None:
    """Delete the runs' pictures of these clips, their maxima, and the other caches, which mix all clips."""
    workspace, clip_ids = change.workspace, {clip["clip_id"] for clip in clips}
    maxima = [workspace.root / maximum_path(clip["frames_sha256"]) for clip in clips]
    caches = [path for path in workspace.private.glob("cache/*") if path.name != "maxima"]
    named = [*workspace.runs.rglob("*C*"), *workspace.root.glob(f"{SHARED_MAXIMA}/*")]
    pictures = [path for path in named if clip_ids.intersection(CLIP_ID.findall(path.name))]
    for path in (*maxima, *caches, *pictures):
        change.delete(path.relative_to(workspace.root).as_posix())
