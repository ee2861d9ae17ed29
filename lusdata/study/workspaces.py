"""Finding a workspace's folders of predictions, and the workspace that such a folder belongs to."""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from lusdata.advice import Command
from lusdata.disk import UNFINISHED, StrPath, normalised, remove
from lusdata.errors import LusError
from lusdata.identity.key import KEY_FILE, read_key
from lusdata.identity.withdrawals import forgotten_clips
from lusdata.ingestion.inputs import is_workspace, storable, stored_path
from lusdata.manifests.predictions import MARKER, WORKSPACE_POINTER
from lusdata.wording import count
from lusdata.workspace.exports import read_exports
from lusdata.workspace.workspace import Workspace


def workspace_beside(folder: Path) -> Path:
    """Where predictions that are made with no workspace get one."""
    return folder.with_name(f"{folder.name}-workspace")


def workspace_of(folder: Path) -> Path | None:
    """The workspace of the folder's last run, if it is still there. `folder` is absolute."""
    pointer = _pointer(folder)
    named = stored_path(pointer.read_text(encoding="utf-8")) if pointer.exists() else workspace_beside(folder)
    return path if is_workspace(path := (folder.parent / named).resolve()) else None


def prediction_folders(workspace: Workspace) -> list[Path]:
    """The workspace's folders of predictions: those on its record, and those in or beside it that point to it.

    One in or beside it that was renamed points nowhere, and is known by the key of its pseudonyms.
    A folder that another copy of the workspace has taken over is that copy's to change.
    """
    root = workspace.root.resolve()
    on_record = {Path(record.path) for record in read_exports(workspace) if record.kind == "prediction"}
    near = {marker.parent for top in (root, root.parent) for marker in top.glob(f"*/{MARKER}")}
    folders: dict[Path, Path] = {}
    for folder in (*sorted(on_record), *sorted(near)):
        with suppress(OSError):
            is_there = (folder / MARKER).exists() or (folder / UNFINISHED).exists()
            may_be_ours = is_there and (folder in on_record or _has_key_of(folder, root))
            if is_there and workspace_of(folder) in ((root, None) if may_be_ours else (root,)):
                folders.setdefault(folder.resolve(), folder)
    return list(folders.values())


def _has_key_of(folder: Path, workspace: Path) -> bool:
    with suppress(LusError, OSError):
        return read_key(workspace / KEY_FILE).fingerprint.encode() in (folder / MARKER).read_bytes()
    return False


def remember_workspace(folder: Path, workspace: Workspace) -> None:
    """Note the folder's workspace for the next run. The note lies beside it, since a path could name a person."""
    with suppress(OSError, ValueError):  # On Windows, no relative path leads to another drive.
        if workspace.root == workspace_beside(folder):
            remove(_pointer(folder))
        else:
            # Relative, so that a copy of both does not go on writing to the original.
            relative = os.path.relpath(workspace.root.resolve(), folder.parent.resolve())
            _pointer(folder).write_text(storable(relative), encoding="utf-8")


def workspace_knowing(folder: Path, named: StrPath) -> Workspace | None:
    """The workspace that knows the patients in a folder of predictions. None if it was handed on alone.

    Another workspace may have the same files under other pseudonyms, so the key decides before the name.
    """
    if is_workspace(Path(named)) and Path(named) != Path() and _has_key_of(folder, Path(named)):
        return Workspace.open(named)
    if root := workspace_of(normalised(folder)):
        return Workspace.open(root)
    return Workspace.open(named) if Path(named) != Path() or _has_key_of(folder, Path()) else None


def require_none_forgotten(folder: Path, workspace: Workspace | None, clip_ids: Sequence[str]) -> None:
    """Raise if the workspace, or one in the current folder, has forgotten some of these clips."""
    for known in filter(is_workspace, {workspace.root if workspace else Path.cwd(), Path.cwd()}):
        if gone := forgotten_clips(Workspace(known), clip_ids):
            raise LusError(
                f"{folder} still holds {count(len(gone), 'clip')} of patients who were forgotten in {known}.",
                "{} removes them.",
                Command.PREDICT(out=folder, workspace=known),
            )


def _pointer(folder: Path) -> Path:
    return folder.with_name(f".{folder.name}{WORKSPACE_POINTER}")
