"""How a manifest is described, read and written."""

import io
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from lusdata.errors import LusError

FORMAT_VERSION = 1
VERSION_KEY = b"lus_format_version"

Record = dict[str, Any]
"""One row, by column name."""


@dataclass(frozen=True)
class Column:
    name: str
    type: pa.DataType
    description: str
    nullable: bool = False
    values: tuple[str, ...] = ()
    """The closed set of values, if there is one."""
    refers_to: str | None = None
    """`manifest.column` that holds each of this column's values."""


@dataclass(frozen=True)
class Manifest:
    name: str
    row: str
    """What one row stands for."""
    key: tuple[str, ...]
    """The columns that identify a row. Rows are stored in their order."""
    columns: tuple[Column, ...]
    private: bool = False

    @property
    def path(self) -> str:
        """From the workspace."""
        return f"{'private' if self.private else 'data_manifests'}/{self.name}.parquet"

    @cached_property
    def schema(self) -> pa.Schema:
        fields = [pa.field(column.name, column.type, column.nullable) for column in self.columns]
        return pa.schema(fields, {VERSION_KEY: str(FORMAT_VERSION)})

    def rows(self, records: Iterable[Mapping[str, object]] = ()) -> pd.DataFrame:
        """Records as a table with this manifest's types. A column left out of a record is null."""
        return self._to_pandas(pa.Table.from_pylist(list(records), self.schema))

    def read(self, path: Path, columns: Sequence[str] | None = None) -> pd.DataFrame:
        try:
            with path.open("rb") as stream, pq.ParquetFile(stream) as file:
                stored = file.schema_arrow
                version = int((stored.metadata or {}).get(VERSION_KEY, FORMAT_VERSION))
                if version > FORMAT_VERSION:
                    raise LusError(f"{path} has format version {version}, from a newer lus. Upgrade lus to open it.")
                if missing := [name for name in columns or self.schema.names if name not in stored.names]:
                    raise LusError(f"{path} lacks the columns {', '.join(missing)}. Restore it from a copy.")
                return self._to_pandas(file.read(list(columns or self.schema.names)))
        except (pa.ArrowException, OSError) as error:
            raise LusError(f"{path} cannot be read as parquet ({error}). Restore it from a copy.") from error

    def encode(self, rows: pd.DataFrame) -> bytes:
        """The parquet file for these rows: the same rows in any order give the same bytes."""
        if rows.duplicated(list(self.key)).any():
            raise ValueError(f"{self.name} would hold two rows with one {', '.join(self.key)}")
        table = self._to_arrow(rows).sort_by([(name, "ascending") for name in self.key]).combine_chunks()
        file = io.BytesIO()
        pq.write_table(table.replace_schema_metadata(self.schema.metadata), file, compression="zstd")
        return file.getvalue()

    def decode(self, data: bytes) -> pd.DataFrame:
        return self._to_pandas(pq.ParquetFile(pa.BufferReader(data)).read())

    def records(self, rows: pd.DataFrame) -> list[Record]:
        """Rows as plain Python values, with None for null."""
        records: list[Record] = self._to_arrow(rows).to_pylist()
        return records

    def _to_arrow(self, rows: pd.DataFrame) -> pa.Table:
        return pa.Table.from_pandas(rows, self.schema, preserve_index=False) if len(rows) else self.schema.empty_table()

    def _to_pandas(self, table: pa.Table) -> pd.DataFrame:
        rows: pd.DataFrame = table.replace_schema_metadata().to_pandas()
        # Without this, one null would turn a column of integers into floats and one of booleans into objects.
        nullable = {pa.int32(): "Int32", pa.int64(): "Int64", pa.bool_(): "boolean"}
        return rows.astype(
            {c.name: nullable[c.type] for c in self.columns if c.nullable and c.type in nullable and c.name in rows}
        )
