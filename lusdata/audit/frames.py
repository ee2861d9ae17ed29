"""Checks of the frame files: that each is there, unchanged, and nothing but a picture."""

import hashlib
import os
import struct
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from lusdata.audit.findings import Finding, errors, warnings
from lusdata.audit.manifests import RESTORE, Snapshot
from lusdata.display import progress
from lusdata.geometry import FRAME_HEIGHT, FRAME_WIDTH
from lusdata.manifests.frames import frame_path, frames_sha256
from lusdata.manifests.schemas import CLIPS, FRAMES

THREADS = min(8, os.cpu_count() or 1)

_MAX_FRAME_BYTES = 4 * FRAME_WIDTH * FRAME_HEIGHT
_PNG_START = b"\x89PNG\r\n\x1a\n" + struct.pack(">I4sIIBB", 13, b"IHDR", FRAME_WIDTH, FRAME_HEIGHT, 8, 0)
_PNG_HEADER_BYTES = 33
_PNG_END = b"\0\0\0\0IEND\xaeB`\x82"
_DESKTOP_FILES = (".DS_Store", "Thumbs.db", "desktop.ini")

_REPAIR = "Restore them from a backup. Or run `lus ingest --repair PATH` on their source files."
_FAULTS = {
    "frame_path": ("Frames that are links, or whose path is not their place in frames/", RESTORE),
    "frame_missing": ("Frames that are missing or cannot be read", _REPAIR),
    "frame_changed": ("Frames that have changed since they were ingested", _REPAIR),
    "frame_format": (f"Frames that are not bare {FRAME_WIDTH}x{FRAME_HEIGHT} 8-bit grey PNG files", _REPAIR),
}


@dataclass(frozen=True)
class FrameFiles:
    """What lies in frames/. Paths are from the workspace."""

    plain: dict[str, bool]
    """Everything but folders, and whether it is a plain file. No other path is ever opened as a frame."""
    faults: dict[str, list[str]]
    """The listed frames that fail each check."""
    strays: list[str]
    miscounted_clips: list[str]
    verified_clips: frozenset[str]
    """Clips whose files are exactly those that their `frames_sha256` stands for."""


def walk(root: Path, folder: str) -> Iterator[tuple[str, bool]]:
    """Each file's path from `root`, and whether it is a plain file. Links are not followed."""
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


def read_frame_files(snapshot: Snapshot) -> FrameFiles:
    """Hash every listed frame."""
    plain = dict(walk(snapshot.root, "frames"))
    frames = snapshot.read_or_empty(FRAMES).sort_values(list(FRAMES.key))
    by_clip: dict[str, list[tuple[int, str, str]]] = defaultdict(list)
    for clip_id, index, path, sha256 in frames[["clip_id", "frame_index", "path", "sha256"]].to_numpy():
        by_clip[clip_id].append((index, path, sha256))

    def fault(clip_id: str, index: int, path: str, sha256: str) -> str | None:
        if path != frame_path(clip_id, index) or not plain.get(path, True):
            return "frame_path"
        return _file_fault(snapshot.root / path, sha256) if path in plain else "frame_missing"

    def clip_faults(clip_id: str) -> list[tuple[str, str]]:
        return [(found, row[1]) for row in by_clip[clip_id] if (found := fault(clip_id, *row))]

    faults: dict[str, list[str]] = {check: [] for check in _FAULTS}
    intact = set()
    with ThreadPoolExecutor(THREADS) as pool, progress("Checking frames", len(frames)) as advance:
        for (clip_id, rows), found in zip(by_clip.items(), pool.map(clip_faults, by_clip), strict=True):
            for check, path in found:
                faults[check].append(path)
            if not found:
                intact.add(clip_id)
            advance(len(rows))
    miscounted = [
        clip_id
        for clip_id, n_frames, sha256 in snapshot.read_or_empty(CLIPS)[
            ["clip_id", "n_frames", "frames_sha256"]
        ].to_numpy()
        if len(rows := by_clip[clip_id]) != n_frames
        or any(place != row[0] for place, row in enumerate(rows))
        or frames_sha256(row[2] for row in rows) != sha256
    ]
    strays = sorted(plain.keys() - set(frames["path"].tolist()) - {"frames/.gitignore"})
    return FrameFiles(plain, faults, strays, miscounted, frozenset(intact.difference(miscounted)))


def _file_fault(path: Path, sha256: str) -> str | None:
    try:
        data = path.read_bytes() if path.stat().st_size <= _MAX_FRAME_BYTES else b""
    except OSError:
        return "frame_missing"
    if hashlib.sha256(data).hexdigest() != sha256:
        return "frame_changed"
    position = _PNG_HEADER_BYTES
    while data[position + 4 : position + 8] == b"IDAT":
        position += int.from_bytes(data[position : position + 4]) + 12
    bare = data.startswith(_PNG_START) and position > _PNG_HEADER_BYTES and data[position:] == _PNG_END
    return None if bare else "frame_format"


def check_frame_files(snapshot: Snapshot, files: FrameFiles) -> Iterator[Finding]:
    # With no list of frames, every file would pass for a stray.
    snapshot.read(FRAMES, ["path"])
    for check, (message, advice) in _FAULTS.items():
        yield from errors(check, files.faults[check], message, advice)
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
