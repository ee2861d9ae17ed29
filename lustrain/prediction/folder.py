"""Claiming a folder for predictions, so that nothing in it is lost and nothing in it is mixed up."""

import json
import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from lusdata.disk import StrPath, remove, write_durably
from lusdata.errors import LusError
from lusdata.identity.key import KEY_FILE, Key, open_key, read_key, write_key
from lusdata.ingestion.inputs import is_workspace, storable, stored_path
from lusdata.ingestion.receipts import SCRATCH, STAGING
from lusdata.manifests.predictions import CLIPS_FILE, INPUTS, MARKER, OWN_NAMES, SCORED_CLIPS
from lusdata.manifests.table import Record
from lusdata.workspace.workspace import Workspace
from lustrain.prediction.people import People

FORMAT_VERSION = 1
NOTICE = "For research only. Not a medical device."
_NAMING = "private/naming.json"
_ELSEWHERE = "Choose another --out, or pass --overwrite to replace them."


@dataclass(frozen=True)
class PredictionFolder:
    root: Path
    adding: bool
    """There are earlier predictions, and they stay."""

    def earlier_clips(self) -> dict[str, Record]:
        rows = SCORED_CLIPS.records(SCORED_CLIPS.read(self.root / CLIPS_FILE)) if self.adding else []
        return {row["source_sha256"]: row for row in rows}

    def earlier_inputs(self) -> list[Record]:
        return INPUTS.records(INPUTS.read(self.root / INPUTS.path)) if self.adding else []

    def require_model(self, model: Mapping[str, object]) -> None:
        """Two models' counts cannot be summed or followed over visits."""
        if self.adding and self._read(MARKER).get("model") != model:
            raise LusError(f"{self.root} holds the predictions of another model or way of scoring. {_ELSEWHERE}")

    def people(self, workspace: StrPath, key_file: StrPath | None) -> People:
        """From what is given; else as for the earlier predictions; else from a workspace in the current folder."""
        naming = self._read(_NAMING) if self.adding else {}
        opened = None
        if Path(workspace) != Path():
            opened = Workspace.open(workspace)
        elif naming.get("workspace") and is_workspace(earlier := stored_path(naming["workspace"])):
            opened = Workspace.open(earlier)
        elif is_workspace(Path()) and key_file is None and (not naming or naming["workspace"]):
            opened = Workspace.open()
        if opened and not opened.has_private:
            logging.getLogger(__name__).warning("%s has no key, so patients get other pseudonyms.", opened.root)
            opened = None
        if opened:
            read_key(opened.root / KEY_FILE)  # Where it is missing, `open_key` might make one.
            key = open_key(opened)
            if key_file is not None and read_key(Path(key_file)) != key:
                raise LusError(f"{key_file} is not the key of {opened.root}. Give --key or --workspace, not both.")
        else:
            path = Path(key_file or self.root / KEY_FILE)
            key = read_key(path) if key_file or path.exists() else Key.new()
        if naming and naming.get("key") != key.own_mark:
            origin = f"the key of {naming['workspace']}" if naming.get("workspace") else "another key"
            raise LusError(
                f"The pseudonyms in {self.root} were made with {origin}, so one patient would become two. "
                "Give the same --workspace or --key as before, or choose another --out."
            )
        return People(key, opened)

    def remember(self, people: People, model: Mapping[str, object]) -> None:
        """A workspace's key stays in the workspace."""
        if people.workspace is None:
            write_key(self.root / KEY_FILE, people.key)
        workspace = people.workspace and storable(str(people.workspace.root))
        _write(self.root / _NAMING, {"key": people.key.own_mark, "workspace": workspace})
        _write(self.root / MARKER, {"model": model, "notice": NOTICE})

    def _read(self, name: str) -> dict[str, Any]:
        try:
            document = dict(json.loads((self.root / name).read_bytes()))
        except (OSError, ValueError, TypeError) as error:
            raise LusError(f"Cannot add to the predictions in {self.root} without its {name}. {_ELSEWHERE}") from error
        if document.get("format_version", 0) > FORMAT_VERSION:
            raise LusError(f"{self.root} was written by a newer lus. Upgrade lus to add to it.")
        return document


@contextmanager
def claimed(root: Path, *, overwrite: bool) -> Iterator[PredictionFolder]:
    """Lock the folder and give it room to stage frames. A first run that ends in an error leaves nothing behind."""
    if is_workspace(root):
        raise LusError(f"{root} is a workspace. Give --out a folder of its own, such as {root / 'predictions'}.")
    existed, is_new = root.exists(), not (root / MARKER).exists()
    if is_new and (in_the_way := sorted(name for name in OWN_NAMES if (root / name).exists())):
        raise LusError(f"{root} has its own {in_the_way[0]}, a name that predictions need. Choose another --out.")
    try:
        root.mkdir(parents=True, exist_ok=True)
        if is_new:
            _write(root / MARKER, {})
        with FileLock(Workspace(root).folder("private") / ".lock", timeout=0):
            try:
                remove(root / STAGING)
                (root / SCRATCH).mkdir(parents=True)
                yield PredictionFolder(root, adding=(root / CLIPS_FILE).exists() and not overwrite)
            finally:
                remove(root / STAGING)
                if is_new and not (root / _NAMING).exists():
                    remove(root / "private")
                    remove(root / MARKER)
                    if not existed:
                        with suppress(OSError):
                            root.rmdir()
    except Timeout:
        raise LusError(f"Another `lus predict` is writing to {root}. Wait for it, or choose another --out.") from None
    except OSError as error:
        raise LusError(
            f"Cannot use {error.filename or root}: {error.strerror or error}. Make room or allow writing, "
            "or choose another --out."
        ) from error


def _write(path: Path, document: Mapping[str, object]) -> None:
    write_durably(path, (json.dumps({"format_version": FORMAT_VERSION, **document}, indent=2) + "\n").encode())
