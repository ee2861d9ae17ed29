"""Checks of the manifests against their schemas, and the snapshot of them that every other check reads."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from lusdata.audit.findings import Finding, errors, warnings
from lusdata.errors import LusError
from lusdata.identity.patients import header_links
from lusdata.manifests.frames import frame_id_of
from lusdata.manifests.schemas import CLIPS, FILES, FRAMES, PRIVATE, PUBLIC, FileStatus
from lusdata.manifests.table import Column, Manifest, stored_version
from lusdata.workspace.workspace import Workspace

RESTORE = (
    "Restore the manifests from a backup, or from history/manifests/, where history/log.jsonl gives each version's "
    "hashes. Change them through lus alone."
)


class UnusableManifestError(LusError):
    """A check needs a manifest that is missing or damaged."""


@dataclass(frozen=True)
class Snapshot(Workspace):
    """A workspace whose manifests are held in memory. Reading a damaged one raises `UnusableManifestError`."""

    tables: dict[Manifest, pd.DataFrame]
    """The usable manifests, with every stored row. `read` drops rows that repeat a key."""

    def read(self, manifest: Manifest, columns: Sequence[str] | None = None) -> pd.DataFrame:
        if manifest not in self.tables:
            raise UnusableManifestError(f"{manifest.path} is missing or damaged")
        return self._unique[manifest][list(columns)] if columns else self._unique[manifest].copy(deep=False)

    def read_or_empty(self, manifest: Manifest) -> pd.DataFrame:
        """As `read`, for work that can go on without a damaged manifest."""
        return self.read(manifest) if manifest in self.tables else manifest.rows()

    @cached_property
    def header_links(self) -> pd.DataFrame:
        """The links that the files' headers call for."""
        return header_links(self)

    @cached_property
    def _unique(self) -> dict[Manifest, pd.DataFrame]:
        return {
            manifest: rows.drop_duplicates(list(manifest.key)) if len(rows) > 1 else rows
            for manifest, rows in self.tables.items()
        }


def take_snapshot(workspace: Workspace) -> tuple[Snapshot, list[Finding]]:
    """Read every manifest, and check each one's columns, types, keys and closed sets of values."""
    tables, findings = {}, []
    for manifest in (*PUBLIC, *PRIVATE):
        path = workspace.root / manifest.path
        absent = (manifest.private or manifest.optional) and not path.exists()
        if absent or (manifest.private and not workspace.has_private):
            tables[manifest] = manifest.rows()
            continue
        try:
            faults, extra = _compare_with_schema(manifest, path)
            if not faults:
                tables[manifest] = workspace.read(manifest)
        except FileNotFoundError:
            findings += errors("manifest_missing", [manifest.path], "Missing manifest", RESTORE)
        except (pa.ArrowException, OSError, ValueError, LusError):
            findings += errors("manifest_damaged", [manifest.path], "Manifest that cannot be read", RESTORE)
        else:
            findings += errors("schema", faults, f"Departures from the schema of {manifest.path}", RESTORE)
            findings += warnings(
                "extra_column",
                extra,
                f"Columns of {manifest.path} that lus did not write",
                "Keep your own columns in a file of your own: lus drops these at its next change, and from a share.",
                stays_behind=True,
            )
    for manifest, rows in tables.items():
        findings += _check_values(manifest, rows) if len(rows) else []
    return Snapshot(workspace.root, tables), findings


def _compare_with_schema(manifest: Manifest, path: Path) -> tuple[list[str], list[str]]:
    """The faults that make the file unusable, and the names of columns that it should not have."""
    with path.open("rb") as stream, pq.ParquetFile(stream) as file:
        table = manifest.upgraded(file.read())
    if stored_version(table.schema) > manifest.version:
        return ["it is from a newer lus: upgrade lus to read it"], []
    faults = [f"{column.name} {fault}" for column in manifest.columns if (fault := _column_fault(column, table))]
    return faults, [name for name in table.column_names if name not in manifest.schema.names]


def _column_fault(column: Column, table: pa.Table) -> str | None:
    if table.column_names.count(column.name) != 1:
        return "is missing"
    values = table[column.name]
    if not column.nullable and (empty := pc.sum(values.is_null(nan_is_null=True)).as_py()):
        return f"is empty in {empty:,} rows"
    # Another program may have saved the same values in a wider type.
    stored, declared = _family(values.type), _family(column.type)
    whole_as_float = column.nullable and (stored, declared) == ("float", "integer")
    if values.null_count < len(values):
        try:
            values.cast(column.type)
            fits = stored == declared or whole_as_float or (stored, declared) == ("integer", "float")
        except pa.ArrowException:
            fits = False
        if not fits:
            return f"holds {values.type}, not {column.type}"
    return None


def _family(data_type: pa.DataType) -> str:
    name = str(data_type).removeprefix("large_").partition("<")[0]
    return "integer" if pa.types.is_integer(data_type) else "float" if pa.types.is_floating(data_type) else name


def _check_values(manifest: Manifest, rows: pd.DataFrame) -> Iterator[Finding]:
    key = list(manifest.key)
    if (repeated := rows.duplicated(key)).any():
        keys = (" ".join(map(str, values)) for values in rows.loc[repeated, key].drop_duplicates().to_numpy())
        yield from errors("key", keys, f"Values of {' and '.join(key)} with several rows in {manifest.path}", RESTORE)
    for column in manifest.columns:
        if column.values:
            strange = sorted(set(rows[column.name].dropna()) - set(column.values))
            message = f"Values of {manifest.name}.{column.name} other than {', '.join(column.values)}"
            yield from errors("value", strange, message, RESTORE)


def check_references(snapshot: Snapshot) -> Iterator[Finding]:
    """Find rows that refer to a row which is not there, and frames whose id does not follow from their place."""
    by_name = {manifest.name: rows for manifest, rows in snapshot.tables.items()}
    for manifest, rows in snapshot.tables.items():
        for column in manifest.columns:
            target, _, name = (column.refers_to or "").partition(".")
            if target in by_name and len(rows):
                dangling = sorted(set(rows[column.name].dropna().tolist()) - set(by_name[target][name].tolist()))
                message = f"Values of {manifest.name}.{column.name} that are not in {column.refers_to}"
                yield from errors("reference", dangling, message, RESTORE, stays_behind=manifest.private)
    clips, files = snapshot.read(CLIPS), snapshot.read(FILES)
    lost = files[(files["status"] == FileStatus.INGESTED) & ~files["source_sha256"].isin(clips["source_sha256"])]
    yield from errors("reference", lost["file_id"], "Ingested files that have no clip", RESTORE)
    frames = snapshot.read(FRAMES, ["frame_id", "clip_id", "frame_index"]).to_numpy()
    wrong = (
        f"{clip_id} frame {index}" for frame_id, clip_id, index in frames if frame_id != frame_id_of(clip_id, index)
    )
    yield from errors("key", wrong, "Frames whose frame_id is not the one that lus gives them", RESTORE)
