"""What differs between two versions or copies of a workspace, row by row."""

import hashlib
import os
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from lusdata.curation.log import list_versions
from lusdata.errors import LusError
from lusdata.manifests.history import FORGETTING, object_path
from lusdata.manifests.schemas import ANNOTATIONS, PUBLIC
from lusdata.manifests.table import Manifest
from lusdata.manifests.workspace import StrPath, Workspace

Key = dict[str, object]
"""The columns that identify a row, and their values."""

_Values = tuple[object, ...]

# An annotation's id is only its number in one workspace, so annotations are matched by who drew which box where.
_ANNOTATION_KEY = ("image_id", "labeller", "bbox")


@dataclass(frozen=True)
class ChangedRow:
    key: Key
    before: dict[str, object]
    """The columns that differ. Bytes are given as their SHA-256."""
    after: dict[str, object]


@dataclass(frozen=True)
class ManifestDiff:
    added: tuple[Key, ...]
    removed: tuple[Key, ...]
    changed: tuple[ChangedRow, ...]


@dataclass(frozen=True)
class Diff:
    before: str
    after: str
    manifests: dict[str, ManifestDiff]
    """Only those that differ."""
    forgettings: tuple[int, ...] = ()
    """The versions that erased patients from a version compared here. No difference can show those patients."""


@dataclass(frozen=True)
class _State:
    name: str
    files: dict[str, Path]
    """By manifest. One that is left out has no rows."""


def diff_versions(
    before: int | StrPath | None = None, after: int | StrPath | None = None, *, workspace: StrPath = "."
) -> Diff:
    """Compare the public manifests of two states: versions of `workspace` by number, or folders by path.

    `after` defaults to `workspace` as it is now, and `before` to the version before its latest. Version 0 is empty.
    """
    if before is None:
        versions = list_versions(workspace=workspace)
        if not versions:
            raise LusError("This workspace has no log of versions. Name a copy to compare with: `lus diff DIR`.")
        before = versions[-1].number - 1
    old, new = _state(before, workspace), _state(workspace if after is None else after, workspace)
    diffs = {}
    for manifest in PUBLIC:
        paths = old.files.get(manifest.name), new.files.get(manifest.name)
        if len({path and path.read_bytes() for path in paths}) > 1:
            diff = _compare(manifest, *paths)
            if diff.added or diff.removed or diff.changed:
                diffs[manifest.name] = diff
    numbers = [which for which in (before, after) if isinstance(which, int)]
    later = list_versions(workspace=workspace)[min(numbers) :] if numbers else ()
    return Diff(old.name, new.name, diffs, tuple(one.number for one in later if one.summary.startswith(FORGETTING)))


def _state(which: int | StrPath, workspace: StrPath) -> _State:
    if not isinstance(which, int):
        if not any(Path(which, manifest.path).exists() for manifest in PUBLIC):
            raise LusError(
                f"{Path(which).absolute()} holds no data_manifests/. "
                "Name the folder of a workspace or shared copy, or a version number from `lus log`."
            )
        root = Workspace.open(which).root
        state = _State(os.fspath(root), {manifest.name: root / manifest.path for manifest in PUBLIC})
    else:
        stored = {version.number: version.manifests for version in list_versions(workspace=workspace)}
        stored[0] = {}
        if which not in stored:
            known = f"the latest is {max(stored)}: see `lus log`" if max(stored) else "this workspace has no log"
            raise LusError(f"There is no version {which}; {known}. For a folder of that name, write ./{which}.")
        files = {name: Path(workspace, object_path(sha256)) for name, sha256 in stored[which].items()}
        state = _State(f"version {which}", files)
    if missing := [path for path in state.files.values() if not path.is_file()]:
        raise LusError(f"Cannot compare {state.name}: {missing[0]} is missing. Restore it from a copy.")
    return state


def _compare(manifest: Manifest, before: Path | None, after: Path | None) -> ManifestDiff:
    key = _ANNOTATION_KEY if manifest is ANNOTATIONS else manifest.key
    others = [name for name in manifest.schema.names if name not in key + manifest.key]
    old, new = (_rows(manifest, path, key, others) for path in (before, after))

    def named(identity: _Values) -> Key:
        return dict(zip(key, identity, strict=False))

    changed = []
    for identity, now in new.items():
        if (was := old.get(identity, now)) != now:
            differing = [(name, a, b) for name, a, b in zip(others, was, now, strict=True) if a != b]
            changed.append(
                ChangedRow(named(identity), {n: a for n, a, _ in differing}, {n: b for n, _, b in differing})
            )
    return ManifestDiff(
        added=tuple(named(identity) for identity in new if identity not in old),
        removed=tuple(named(identity) for identity in old if identity not in new),
        changed=tuple(changed),
    )


def _rows(manifest: Manifest, path: Path | None, key: tuple[str, ...], others: list[str]) -> dict[_Values, _Values]:
    """Each row's other values, by its key and the number of times that this key has occurred."""
    if path is None:
        return {}
    table = manifest.read(path)
    columns = {name: _plain(pa.array(table[name], from_pandas=True)) for name in (*key, *others)}
    rows, seen = {}, Counter[_Values]()
    for values in zip(*columns.values(), strict=True):
        identity = values[: len(key)]
        seen[identity] += 1
        rows[*identity, seen[identity]] = values[len(key) :]
    return rows


def _plain(column: pa.Array) -> list[object]:
    """Values that can be hashed and written as JSON."""
    values: list[object] = column.to_pylist()
    if pa.types.is_list(column.type):
        return [tuple(value) if isinstance(value, list) else value for value in values]
    if pa.types.is_binary(column.type):
        return [hashlib.sha256(value).hexdigest() if isinstance(value, bytes) else value for value in values]
    return values
