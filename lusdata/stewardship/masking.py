"""Erasing more of a clip that is already ingested, excluding it, and bringing it back."""

import json
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import numpy as np
import pandas as pd

from lusdata.advice import Command, Option
from lusdata.curation.duplicates import find_duplicates
from lusdata.disk import StrPath, remove
from lusdata.errors import LusError
from lusdata.geometry import FRAME, Grey, Rect
from lusdata.ingestion.job import staging_change
from lusdata.ingestion.rows import frame_columns, install_frames
from lusdata.ingestion.tasks import SCRATCH, STAGING
from lusdata.ingestion.worker import write_frames
from lusdata.manifests.frames import CLIP_ID, OVERVIEWS, SHARED_MAXIMA, SHARED_OVERVIEWS, overview_path, read_frame
from lusdata.manifests.schemas import CLIPS, FRAMES, LINKS, LinkReason
from lusdata.manifests.table import Record
from lusdata.preprocess.frames import erased
from lusdata.stewardship.directory import Directory
from lusdata.stewardship.predictions import remove_overlays
from lusdata.study.workspaces import prediction_folders
from lusdata.wording import count, listed
from lusdata.workspace.exports import ExportRecord, exports_locked, exports_with
from lusdata.workspace.runs import runs_using
from lusdata.workspace.signoff import drop_signoffs
from lusdata.workspace.undoing import PLACES
from lusdata.workspace.workspace import Change, Workspace

EXCLUDED = "private/excluded"
"""Has a folder for each excluded clip, with its frames as they were."""
MASKED = "private/masked"
"""Has a folder for each clip with a mask that can be taken off again, with its frames before that mask."""
_REMOVABLE = "masks.json"


@dataclass(frozen=True)
class Affected:
    """Clips that were changed or removed, and what was made from them before."""

    clip_ids: tuple[str, ...]
    runs: tuple[str, ...]
    exports: tuple[ExportRecord, ...]
    cleared: tuple[str, ...] = ()
    """The folders of predictions from which a forgotten patient was removed."""

    @classmethod
    def by(cls, workspace: Workspace, clip_ids: Sequence[str]) -> "Affected":
        return cls(tuple(clip_ids), tuple(runs_using(workspace, clip_ids)), tuple(exports_with(workspace, clip_ids)))


def mask_clips(
    clips: Sequence[str], masks: Sequence[Sequence[int]], *, workspace: StrPath = ".", removable: bool = False
) -> Affected:
    """Erase rectangles (x0, y0, x1, y1 in frame pixels) from every frame of these clips. Their labels stay.

    Args:
        removable: Keep the frames as they were under private/, so that `lus review` can take the masks off again.
            Otherwise these masks are for good, and so are the clips' earlier ones.

    >>> scan = min(Path("dicom").rglob("IM*"))
    >>> len(lusdata.mask_clips([str(scan)], [(0, 0, 120, 30)], workspace="study").clip_ids)
    1
    """
    if not masks:
        raise LusError("There is nothing to erase.", "Give {} as x0,y0,x1,y1 in the frame's pixels.", Option("masks"))
    opened, rects = Workspace.open(workspace), checked_rects(masks, FRAME)
    if removable and not opened.has_private:
        raise LusError("A shared copy may be handed on whole, so it cannot keep what a mask erases.")
    with _changing(opened, clips) as (change, chosen):
        for clip in chosen:
            if removable and not clip["excluded"]:
                _keep_unmasked(change, clip, rects)
            elif (opened.root / MASKED / clip["clip_id"]).exists():
                change.delete(f"{MASKED}/{clip['clip_id']}")
            masks_now = list(dict.fromkeys([*_drawn_masks(clip), *rects]))
            clip["masks_xyxy"] = [*masks_now, FRAME] if clip["excluded"] else masks_now
        frames = opened.read(FRAMES, ["clip_id", "path", "sha256"]).groupby("clip_id")
        stored = (_read_frames(opened, frames.get_group(clip["clip_id"])) for clip in chosen)
        _replace_frames(change, [(clip, erased(theirs, rects)) for clip, theirs in zip(chosen, stored, strict=True)])
        return _commit_erasure(change, chosen, "mask")


def removable_masks(workspace: Workspace, clip_id: str) -> list[Rect]:
    """Those of a clip's masks that `unmask_clip` can take off."""
    with suppress(OSError):
        return [Rect(*mask) for mask in json.loads((workspace.root / MASKED / clip_id / _REMOVABLE).read_bytes())]
    return []


def unmask_clip(clip_id: str, mask: Sequence[int], *, workspace: StrPath = ".", keep_signoffs: bool = False) -> None:
    """Take a removable mask off a clip. Its labels stay.

    Whoever signed the frames that come back may have missed what the mask hid, so by default they are unreviewed.
    """
    opened, rect, folder = Workspace.open(workspace), Rect(*mask), f"{MASKED}/{clip_id}"
    with _changing(opened, [clip_id]) as (change, (clip,)):
        removable, kept = removable_masks(opened, clip_id), sorted((opened.root / folder).glob("C*.png"))
        if clip["excluded"]:
            raise LusError(f"{clip_id} is excluded.", "Restore it first.")
        if rect not in removable or len(kept) != clip["n_frames"]:
            raise LusError(f"That mask cannot be taken off: {opened.root / folder} does not have what it erased.")
        clip["masks_xyxy"] = [Rect(*other) for other in clip["masks_xyxy"] if Rect(*other) != rect]
        (row,) = _replace_frames(change, [(clip, erased(map(read_frame, kept), clip["masks_xyxy"]))])
        if not keep_signoffs and row["frames_sha256"] != clip["frames_sha256"]:
            drop_signoffs(change, clip_id, row["frames_sha256"])
        if others := [other for other in removable if other != rect]:
            change.write_file(f"{folder}/{_REMOVABLE}", json.dumps(others).encode())
        else:
            change.delete(folder)
        change.commit("clips mask: took 1 mask off")


def _drawn_masks(clip: Record) -> list[Rect]:
    """The clip's masks, without the one over the whole frame that excluding it added."""
    masks = [Rect(*mask) for mask in clip["masks_xyxy"]]
    if clip["excluded"] and FRAME in masks:
        masks.remove(FRAME)
    return masks


def _keep_unmasked(change: Change, clip: Record, rects: Sequence[Rect]) -> None:
    earlier = removable_masks(change.workspace, clip["clip_id"])
    if new := [rect for rect in rects if list(rect) not in clip["masks_xyxy"]]:
        if not earlier:
            _keep_frames(change, clip["clip_id"], MASKED)
        change.write_file(f"{MASKED}/{clip['clip_id']}/{_REMOVABLE}", json.dumps(earlier + new).encode())


def _keep_frames(change: Change, clip_id: str, folder: str) -> None:
    # They are copied and not moved: a journal that is played twice would move the new frames over them.
    workspace, kept = change.workspace, f"{STAGING}/{SCRATCH}/kept/{clip_id}"
    with suppress(FileNotFoundError):
        shutil.copytree(workspace.root / "frames" / clip_id, workspace.folder(kept), dirs_exist_ok=True)
    change.move(kept, f"{folder}/{clip_id}")


def exclude_clips(clips: Sequence[str], *, workspace: StrPath = ".") -> Affected:
    """Turn these clips' frames black, and keep them out of training, exports and shares. Their labels stay.

    The frames are kept under private/, for `restore_clips`.

    >>> scan = min(Path("dicom").rglob("IM*"))
    >>> len(lusdata.exclude_clips([str(scan)], workspace="study").clip_ids)
    1
    """
    opened = Workspace.open(workspace)
    with _changing(opened, clips) as (change, chosen):
        new = [clip for clip in chosen if not clip["excluded"]]
        for clip in new:
            _keep_frames(change, clip["clip_id"], EXCLUDED)
            clip |= {"excluded": True, "masks_xyxy": [*clip["masks_xyxy"], FRAME]}
        black = np.zeros((FRAME.height, FRAME.width), np.uint8)
        _replace_frames(change, [(clip, [black] * clip["n_frames"]) for clip in new])
        links, clip_ids = change.read(LINKS), [clip["clip_id"] for clip in chosen]
        change.write(LINKS, links[~(links["clip_id"].isin(clip_ids) | links["other_clip_id"].isin(clip_ids))])
        return _commit_erasure(change, chosen, "exclude")


def restore_clips(clips: Sequence[str], *, workspace: StrPath = ".") -> tuple[str, ...]:
    """Undo the exclusion of these clips, and return their ids. What was masked, before or since, stays erased.

    >>> scan = str(min(Path("dicom").rglob("IM*")))
    >>> lusdata.exclude_clips([scan], workspace="study").clip_ids == lusdata.restore_clips([scan], workspace="study")
    True
    """
    return restore_with_links(Workspace.open(workspace), clips, find_duplicates)


def restore_with_links(
    opened: Workspace, clips: Sequence[str], duplicates: Callable[[Workspace], pd.DataFrame]
) -> tuple[str, ...]:
    """`restore_clips` for a caller who may know the clips' duplicates without a search."""
    with _changing(opened, clips) as (change, chosen):
        restored, rewritten = [clip for clip in chosen if clip["excluded"]], []
        for clip in restored:
            folder = f"{EXCLUDED}/{clip['clip_id']}"
            if len(kept := sorted((opened.root / folder).glob("C*.png"))) != clip["n_frames"]:
                raise LusError(
                    f"{opened.root / folder} does not have the frames of that clip, as when lus 0.2 excluded it.",
                    "Restore private/ from a backup, or run {} on its file into a new workspace.",
                    Command.INGEST,
                )
            masks = _drawn_masks(clip)
            clip |= {"excluded": False, "masks_xyxy": masks}
            rewritten.append((clip, erased(map(read_frame, kept), masks)))
            change.delete(folder)
        _replace_frames(change, rewritten)
        clip_ids = tuple(clip["clip_id"] for clip in restored)
        if change.commit(f"clips restore: {count(len(clip_ids), 'clip')}"):
            # Excluding cut their links to look-alikes. Without those, training would accept a split that leaks.
            found = duplicates(opened)
            theirs = found[found["clip_id"].isin(clip_ids) | found["other_clip_id"].isin(clip_ids)]
            change.put(LINKS, LINKS.records(theirs.assign(reason=LinkReason.DUPLICATE).sort_values("similarity")))
            change.commit(f"clips restore: linked {count(len(theirs), 'duplicate')} again")
    return clip_ids


def checked_rects(corners: Sequence[Sequence[int]], picture: Rect) -> tuple[Rect, ...]:
    for one in corners:
        if len(one) != 4 or Rect(*one).intersect(picture) != Rect(*one):
            raise LusError(
                f"{','.join(map(str, one))} is not a rectangle inside the {picture.width}x{picture.height} picture.",
                "Give x0,y0,x1,y1: its top left corner, then its bottom right.",
            )
    return tuple(Rect(*one) for one in corners)


@contextmanager
def _changing(workspace: Workspace, names: Sequence[str]) -> Iterator[tuple[Change, list[Record]]]:
    """A change, and the rows of the clips with these ids or source files."""
    with exports_locked(workspace), staging_change(workspace) as change:
        remove(workspace.root / STAGING / SCRATCH)
        rows = change.read(CLIPS)
        known = set(rows["clip_id"].tolist())
        others = [name for name in listed(names) if name not in known]
        found = map(Directory(workspace).clip, others) if others else ()
        clip_ids = sorted(known.intersection(listed(names)).union(found))
        clips = {clip["clip_id"]: clip for clip in CLIPS.records(rows[rows["clip_id"].isin(clip_ids)])}
        if only_predicted := [clip_id for clip_id in clip_ids if clip_id not in clips]:
            raise LusError(
                f"{only_predicted[0]} was only predicted, so it has no frames here.",
                "Run {} on its file first. The next prediction then uses what you erase.",
                Command.INGEST,
            )
        yield change, [clips[clip_id] for clip_id in clip_ids]


def _read_frames(workspace: Workspace, frames: pd.DataFrame) -> Iterator[Grey]:
    return (read_frame(workspace.root / path, sha256) for path, sha256 in frames[["path", "sha256"]].to_numpy())


def _replace_frames(change: Change, clips: Sequence[tuple[Record, Iterable[Grey]]]) -> list[Record]:
    """Store these rows of `clips`, each with its new frames, and return the rows as stored."""
    staged, rows, outdated = {}, [], []
    for clip, frames in clips:
        folder = f"{STAGING}/{SCRATCH}/{clip['clip_id']}"
        written = write_frames(frames, clip["clip_id"], change.workspace.folder(folder))
        staged[clip["clip_id"]] = folder, written
        rows.append(clip | frame_columns(written))
        if rows[-1]["frames_sha256"] != clip["frames_sha256"]:
            outdated.append(clip)
    if outdated:
        delete_pictures(change, outdated, spared=(OVERVIEWS, PLACES))
    change.put(CLIPS, rows)
    install_frames(change, staged)
    return rows


def _commit_erasure(change: Change, clips: Sequence[Record], command: str) -> Affected:
    clip_ids = [clip["clip_id"] for clip in clips]
    affected = Affected.by(change.workspace, clip_ids)
    for folder in prediction_folders(change.workspace):
        with suppress(OSError):  # The folder is named among the exports in any case.
            remove_overlays(folder, clip_ids)
    change.commit(f"clips {command}: {count(len(clip_ids), 'clip')}")
    return affected


def delete_pictures(change: Change, clips: Sequence[Record], *, spared: Sequence[str] = (OVERVIEWS,)) -> None:
    """Delete the runs' pictures of these clips, their overviews, and the other caches, which mix all clips."""
    workspace, clip_ids = change.workspace, {clip["clip_id"] for clip in clips}
    overviews = [workspace.root / overview_path(clip["frames_sha256"]) for clip in clips]
    caches = [path for path in workspace.private.glob("cache/*") if f"private/cache/{path.name}" not in spared]
    shared = [path for folder in (SHARED_OVERVIEWS, SHARED_MAXIMA) for path in workspace.root.glob(f"{folder}/*")]
    named = [*workspace.runs.rglob("*C*"), *shared]
    pictures = [path for path in named if clip_ids.intersection(CLIP_ID.findall(path.name))]
    for path in (*overviews, *caches, *pictures):
        change.delete(path.relative_to(workspace.root).as_posix())
