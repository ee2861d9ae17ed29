"""A workspace's versions, and what differs between two versions or copies, row by row and in words."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from lusdata.advice import Advice, Command, Placeholder
from lusdata.disk import StrPath
from lusdata.errors import LusError
from lusdata.manifests.schemas import ANNOTATIONS, CONFLUENT_CATEGORY_ID, PLEURA_CATEGORY_ID, PUBLIC
from lusdata.manifests.table import Manifest
from lusdata.wording import count
from lusdata.workspace.history import Version, VersionKind, object_path, read_log
from lusdata.workspace.workspace import Workspace

RowKey = dict[str, object]
"""The columns that identify a row, and their values."""

_RowValues = tuple[object, ...]

# An annotation's id is only its number in one workspace, so annotations are matched by who drew what where.
_ANNOTATION_KEY = ("image_id", "labeller", "category_id", "bbox")

_MAX_NAMED = 3

# For each manifest: what a row is called, the key column that names it, and the word before those names.
_ROW_WORDS = {
    "files": ("input file", "file_id", ""),
    "patients": ("patient", "patient_id", ""),
    "clips": ("clip", "clip_id", ""),
    "frames": ("frame", "clip_id", "in "),
    "annotations": ("B-line", "labeller", "by "),
    "reviews": ("labelled frame", "labeller", "by "),
    "guesses": ("pre-annotation", "frame_id", ""),
    "ratings": ("clip rating", "labeller", "by "),
    "zone_ratings": ("zone rating", "labeller", "by "),
    "corrections": ("correction", "clip_id", "of "),
    "splits": ("patient", "patient_id", ""),
    "links": ("link", "reason", "for "),
    "fingerprints": ("fingerprint", "clip_id", ""),
    "signoffs": ("sign-off", "clip_id", ""),
}
_CATEGORY_NOUNS: dict[object, str] = {CONFLUENT_CATEGORY_ID: "confluent B-line", PLEURA_CATEGORY_ID: "pleura mark"}
_CHANGE_WORDS = {
    ("files", "status"): "went from {before} to {after}",
    ("patients", "identity"): "went from identified by {before} to by {after}",
    ("clips", "patient_id"): "moved to another patient",
    ("clips", "frames_sha256"): "got new frames",
    ("clips", "masks_xyxy"): "got other masks",
    ("frames", "sha256"): "replaced",
    ("annotations", "segmentation"): "redrawn",
    ("annotations", "polylines"): "redrawn",
    ("splits", "split"): "moved from {before} to {after}",
    ("splits", "fold"): "moved to another fold",
    ("fingerprints", "fingerprint"): "recomputed",
    ("fingerprints", "distinct_from"): "with other dismissed look-alikes",
}


@dataclass(frozen=True)
class ChangedRow:
    key: RowKey
    before: dict[str, object]
    """The columns that differ. Bytes are given as their SHA-256."""
    after: dict[str, object]


@dataclass(frozen=True)
class ManifestDiff:
    added: tuple[RowKey, ...]
    removed: tuple[RowKey, ...]
    changed: tuple[ChangedRow, ...]


@dataclass(frozen=True)
class Diff:
    before: str
    after: str
    manifests: dict[str, ManifestDiff]
    """Only the manifests that differ."""
    forgettings: tuple[int, ...] = ()
    """The versions that erased patients from a version compared here. No difference can show those patients."""


def list_versions(*, workspace: StrPath = ".") -> tuple[Version, ...]:
    """List the workspace's changes, oldest first. A copy without history/ has none.

    >>> lusdata.list_versions(workspace="study")[0].summary
    'created the workspace'
    """
    return tuple(read_log(Workspace.open(workspace).root))


def diff_versions(
    before: int | StrPath | None = None, after: int | StrPath | None = None, *, workspace: StrPath = "."
) -> Diff:
    """Compare the public manifests of two states: versions of `workspace` by number, or folders by path.

    `after` defaults to `workspace` as it is now, and `before` to the version before its latest. Version 0 is empty.

    >>> clips = lusdata.diff_versions(0, workspace="study").manifests["clips"]
    >>> len(clips.added) > 0, clips.removed
    (True, ())
    """
    return Workspace(Path(workspace)).at_one_version(lambda: _diff(before, after, workspace))


def _diff(before: int | StrPath | None, after: int | StrPath | None, workspace: StrPath) -> Diff:
    if before is None:
        if not (versions := list_versions(workspace=workspace)):
            compare = Command.DIFF(Placeholder("DIR"))
            raise LusError("This workspace has no log of versions.", "Name a copy to compare with: {}.", compare)
        before = versions[-1].number - 1
    old_name, old_files = _manifest_files(before, workspace)
    new_name, new_files = _manifest_files(workspace if after is None else after, workspace)
    diffs = {}
    for manifest in PUBLIC:
        paths = old_files.get(manifest.name), new_files.get(manifest.name)
        if len({path and path.read_bytes() for path in paths}) > 1:
            diff = _compare(manifest, *paths)
            if diff.added or diff.removed or diff.changed:
                diffs[manifest.name] = diff
    numbers = [state for state in (before, after) if isinstance(state, int)]
    later = list_versions(workspace=workspace)[min(numbers) :] if numbers else ()
    return Diff(old_name, new_name, diffs, tuple(one.number for one in later if one.kind is VersionKind.FORGETTING))


def describe_diff(diff: Diff) -> Iterator[tuple[str, str]]:
    """Each kind of change, as its manifest's name and a line such as `2 patients moved from val to test: P1, P2`."""
    for manifest, rows in diff.manifests.items():
        usual_noun, naming_column, preposition = _ROW_WORDS[manifest]
        changes = [("added", key) for key in rows.added] + [("removed", key) for key in rows.removed]
        changes += [(_describe_change(manifest, column, row), row.key) for row in rows.changed for column in row.before]
        keys: dict[tuple[str, str], list[RowKey]] = defaultdict(list)
        for change, key in changes:
            keys[_CATEGORY_NOUNS.get(key.get("category_id"), usual_noun), change].append(key)
        for (noun, change), members in keys.items():
            names = list(dict.fromkeys(str(key[naming_column]) for key in members))
            more = f" and {len(names) - _MAX_NAMED:,} more" if len(names) > _MAX_NAMED else ""
            which = ", ".join(names[:_MAX_NAMED])
            yield manifest, f"{count(len(members), noun)} {change}: {preposition}{which}{more}"


def _describe_change(manifest: str, column: str, row: ChangedRow) -> str:
    if (manifest, column) == ("clips", "excluded"):
        return "excluded" if row.after[column] else "no longer excluded"
    words = _CHANGE_WORDS.get((manifest, column), f"changed in {column}")
    return words.format(before=row.before[column], after=row.after[column])


def _manifest_files(state: int | StrPath, workspace: StrPath) -> tuple[str, dict[str, Path]]:
    """The name of a version or folder, and the file of each of its manifests. One that is left out has no rows."""
    if isinstance(state, int):
        stored = {version.number: version.manifests for version in list_versions(workspace=workspace)}
        stored[0] = {}
        if state not in stored:
            latest = max(stored)
            known = Advice("the latest is {}: see {}", latest, Command.LOG) if latest else "this workspace has no log"
            problem = Advice("There is no version {}; {}.", state, known)
            raise LusError(problem, f"For a folder of that name, write ./{state}.")
        name = f"version {state}"
        files = {manifest: Path(workspace, object_path(sha256)) for manifest, sha256 in stored[state].items()}
    elif any(Path(state, manifest.path).exists() for manifest in PUBLIC):
        name = str(Workspace.open(state).root)
        there = (manifest for manifest in PUBLIC if not manifest.optional or Path(name, manifest.path).exists())
        files = {manifest.name: Path(name, manifest.path) for manifest in there}
    else:
        remedy = "Name the folder of a workspace or shared copy, or a version number from {}."
        raise LusError(f"{Path(state).absolute()} holds no data_manifests/.", remedy, Command.LOG)
    if missing := [path for path in files.values() if not path.is_file()]:
        raise LusError(f"Cannot compare {name}: {missing[0]} is missing.", "Restore it from a copy.")
    return name, files


def _compare(manifest: Manifest, before: Path | None, after: Path | None) -> ManifestDiff:
    key = _ANNOTATION_KEY if manifest is ANNOTATIONS else manifest.key
    others = [name for name in manifest.schema.names if name not in key + manifest.key]
    old, new = (_rows_by_key(manifest, path, key, others) if path else {} for path in (before, after))

    def named(identity: _RowValues) -> RowKey:
        return dict(zip(key, identity, strict=False))

    changed = []
    for identity, now in new.items():
        if (was := old.get(identity, now)) != now:
            differing = {name: place for place, name in enumerate(others) if was[place] != now[place]}
            values = ({name: row[place] for name, place in differing.items()} for row in (was, now))
            changed.append(ChangedRow(named(identity), *values))
    added = tuple(named(identity) for identity in new if identity not in old)
    removed = tuple(named(identity) for identity in old if identity not in new)
    return ManifestDiff(added, removed, tuple(changed))


def _rows_by_key(
    manifest: Manifest, path: Path, key: tuple[str, ...], others: list[str]
) -> dict[_RowValues, _RowValues]:
    """Each row's values in `others`. A count is appended to its key, which tells apart rows that have one key."""
    table = manifest.read(path)
    columns = (_plain_values(pa.array(table[name], from_pandas=True)) for name in (*key, *others))
    rows, seen = {}, Counter[_RowValues]()
    for values in zip(*columns, strict=True):
        identity = values[: len(key)]
        seen[identity] += 1
        rows[*identity, seen[identity]] = values[len(key) :]
    return rows


def _plain_values(column: pa.Array) -> list[object]:
    """The column as values that can be hashed and written as JSON."""
    values: list[object] = column.to_pylist()
    if pa.types.is_list(column.type):
        return [tuple(value) if isinstance(value, list) else value for value in values]
    if pa.types.is_binary(column.type):
        return [hashlib.sha256(value).hexdigest() if isinstance(value, bytes) else value for value in values]
    return values
