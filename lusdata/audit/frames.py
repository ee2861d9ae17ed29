"""Checks that each frame's file is there, unchanged and a bare picture, and that clips are neither blank nor frozen."""

import hashlib
import os
import struct
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from lusdata.advice import Advice, Command, Placeholder
from lusdata.audit.findings import Finding, errors, warnings
from lusdata.audit.manifests import RESTORE, Snapshot
from lusdata.disk import THREADS
from lusdata.display import progress
from lusdata.geometry import FRAME_HEIGHT, FRAME_WIDTH
from lusdata.manifests.frames import frame_path, frames_sha256
from lusdata.manifests.schemas import CLIPS, FRAMES

FROZEN_FRAMES = 10
"""A video made for a higher frame rate repeats each picture a few times; a frozen screen goes on repeating it."""

_MAX_FRAME_BYTES = 4 * FRAME_WIDTH * FRAME_HEIGHT
_PNG_START = b"\x89PNG\r\n\x1a\n" + struct.pack(">I4sIIBB", 13, b"IHDR", FRAME_WIDTH, FRAME_HEIGHT, 8, 0)
_PNG_HEADER_BYTES = 33
_PNG_END = b"\0\0\0\0IEND\xaeB`\x82"
_DESKTOP_FILES = (".DS_Store", "Thumbs.db", "desktop.ini")

_REINGEST = Advice("Or run {} on their source files.", Command.INGEST(Placeholder("PATH"), repair=True))
_REPAIR = Advice.joined(["Restore them from a backup.", _REINGEST])


class FrameFault(StrEnum):
    """What is wrong with a listed frame. The value is the check's name."""

    PATH = "frame_path"
    MISSING = "frame_missing"
    CHANGED = "frame_changed"
    FORMAT = "frame_format"


_MESSAGES = {
    FrameFault.PATH: "Frames that are links, or whose path is not their place in frames/",
    FrameFault.MISSING: "Frames that are missing or cannot be read",
    FrameFault.CHANGED: "Frames that have changed since they were ingested",
    FrameFault.FORMAT: f"Frames that are not bare {FRAME_WIDTH}x{FRAME_HEIGHT} 8-bit grey PNG files",
}


@dataclass(frozen=True)
class FrameFiles:
    """What lies in frames/. Paths are relative to the workspace."""

    is_regular: dict[str, bool]
    """For each entry but folders, whether it is a regular file. Nothing else is ever opened as a frame."""
    faults: dict[FrameFault, list[str]]
    strays: list[str]
    """Files that the manifest does not list."""
    miscounted_clips: list[str]
    """Clips whose `n_frames` or `frames_sha256` disagrees with their rows in `frames`."""
    verified_clips: frozenset[str]
    """Clips whose files are exactly those that their `frames_sha256` stands for."""


def walk(root: Path, folder: str) -> Iterator[tuple[str, bool]]:
    """Each file's path from `root`, and whether it is a regular file. Links are not followed."""
    try:
        with os.scandir(root / folder) as listing:
            entries = sorted(listing, key=lambda entry: entry.name)
    except OSError:
        return
    for entry in entries:
        if entry.is_dir(follow_symlinks=False):
            yield from walk(root, f"{folder}/{entry.name}")
        else:
            yield f"{folder}/{entry.name}", entry.is_file(follow_symlinks=False)


def read_frame_files(snapshot: Snapshot, *, open_frames: bool = True) -> FrameFiles:
    """List frames/, and hash every frame that the manifest names.

    Without `open_frames`, each frame that is there counts as intact. The caller must then `check_frame` each itself.
    """
    is_regular = dict(walk(snapshot.root, "frames"))
    frames = snapshot.read_or_empty(FRAMES).sort_values(list(FRAMES.key))
    by_clip: dict[str, list[tuple[int, str, str]]] = defaultdict(list)
    for clip_id, index, path, sha256 in frames[["clip_id", "frame_index", "path", "sha256"]].to_numpy().tolist():
        by_clip[clip_id].append((index, path, sha256))

    def faults_in(clip_id: str) -> Iterator[tuple[FrameFault, str]]:
        for index, path, sha256 in by_clip[clip_id]:
            if path != frame_path(clip_id, index) or not is_regular.get(path, True):
                yield FrameFault.PATH, path
            elif path not in is_regular:
                yield FrameFault.MISSING, path
            elif open_frames and isinstance(fault := check_frame(snapshot.root, path, sha256), FrameFault):
                yield fault, path

    faults: dict[FrameFault, list[str]] = {fault: [] for fault in FrameFault}
    intact = set(by_clip)
    with ThreadPoolExecutor(THREADS) as pool, progress("Checking frames", len(frames)) as advance:
        for clip_id, found in zip(by_clip, pool.map(lambda clip_id: list(faults_in(clip_id)), by_clip), strict=True):
            for fault, path in found:
                faults[fault].append(path)
                intact.discard(clip_id)
            advance(len(by_clip[clip_id]))
    clips = snapshot.read_or_empty(CLIPS)[["clip_id", "n_frames", "frames_sha256"]]
    miscounted = [
        clip_id
        for clip_id, n_frames, sha256 in clips.to_numpy()
        if len(rows := by_clip[clip_id]) != n_frames
        or any(place != row[0] for place, row in enumerate(rows))
        or frames_sha256(row[2] for row in rows) != sha256
    ]
    strays = sorted(is_regular.keys() - set(frames["path"].tolist()) - {"frames/.gitignore"})
    return FrameFiles(is_regular, faults, strays, miscounted, frozenset(intact.difference(miscounted)))


def check_frame(root: Path, path: str, sha256: str) -> bytes | FrameFault:
    """The bytes of an intact frame, or else what is wrong with it. `path` is from `root`."""
    try:
        # A Path for each frame would hold up the other threads.
        with open(f"{root}{os.sep}{path}", "rb", buffering=0) as file:  # noqa: PTH123
            data = file.readall() if os.fstat(file.fileno()).st_size <= _MAX_FRAME_BYTES else b""
    except OSError:
        return FrameFault.MISSING
    if hashlib.sha256(data).hexdigest() != sha256:
        return FrameFault.CHANGED
    # Any chunk but the pixels' own could hold text.
    position = _PNG_HEADER_BYTES
    while data[position + 4 : position + 8] == b"IDAT":
        position += int.from_bytes(data[position : position + 4]) + 12
    bare = data.startswith(_PNG_START) and position > _PNG_HEADER_BYTES and data[position:] == _PNG_END
    return data if bare else FrameFault.FORMAT


def check_frame_files(snapshot: Snapshot, files: FrameFiles) -> Iterator[Finding]:
    # This raises if the list of frames is damaged, when every file would pass for a stray.
    snapshot.read(FRAMES, ["path"])
    for fault, paths in files.faults.items():
        yield from errors(fault.value, paths, _MESSAGES[fault], RESTORE if fault is FrameFault.PATH else _REPAIR)
    yield from errors("frame_count", files.miscounted_clips, "Clips that disagree with their rows in frames", RESTORE)
    desktop = {path for path in files.strays if Path(path).name in _DESKTOP_FILES}
    yield from errors(
        "stray_file",
        (path for path in files.strays if path not in desktop),
        "Files in frames/ that no manifest lists",
        "Move them out of frames/, or delete them. Nobody has checked what they show.",
        stays_behind=True,
    )
    yield from warnings(
        "desktop_file", sorted(desktop), "Files that a file browser left in frames/", "Delete them.", stays_behind=True
    )


def check_content(snapshot: Snapshot) -> Iterator[Finding]:
    """Find clips that show nothing, or the same picture over and over."""
    clips, exclude = snapshot.read(CLIPS), Command.CLIPS_EXCLUDE
    frames = snapshot.read(FRAMES).merge(clips.loc[~clips["excluded"], ["clip_id", "n_frames"]])
    frames = frames.sort_values(list(FRAMES.key))
    blank = frames[frames["blank"]].groupby(["clip_id", "n_frames"]).size().reset_index()
    yield from warnings(
        "blank_frames",
        (f"{clip_id}: {count} of {n_frames} frames" for clip_id, n_frames, count in blank.to_numpy()),
        "Clips with blank frames",
        Advice("A few are normal at the start of a recording. Drop a clip that shows nothing with {}.", exclude),
    )
    stretch = (frames["sha256"] != frames["sha256"].shift()).cumsum()
    lengths = frames.assign(stretch=stretch)[~frames["blank"]].groupby(["clip_id", "n_frames", "stretch"]).size()
    longest = lengths.groupby(["clip_id", "n_frames"]).max().reset_index()
    yield from warnings(
        "frozen_frames",
        (
            f"{clip_id}: {length} of {n_frames} frames"
            for clip_id, n_frames, length in longest.to_numpy()
            if length >= FROZEN_FRAMES or length == n_frames > 1
        ),
        "Clips that freeze on one picture",
        Advice("Label one frame of a frozen stretch at most. Drop a clip that is of no use with {}.", exclude),
    )
