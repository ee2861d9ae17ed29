"""How a manifest is described, read and written."""

from __future__ import annotations

import io
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from lusdata.errors import LusError

if TYPE_CHECKING:
    import pandas as pd  # Workers import the schemas, and must start without it.

VERSION_KEY = b"lus_format_version"

_SMALL_FILE_BYTES = 100_000
_MANY_ROWS = 10_000
"""With fewer, starting threads costs more than it saves."""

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
    since: int = 1
    """The table's format version that added the column. In an older file it reads as null."""


@dataclass(frozen=True)
class Manifest:
    name: str
    row: str
    """What one row stands for."""
    key: tuple[str, ...]
    """The columns that identify a row. Rows are stored in their order."""
    columns: tuple[Column, ...]
    private: bool = False
    optional: bool = False
    """A workspace from an earlier release has no such file, which then reads as empty."""

    def __hash__(self) -> int:
        return hash(self.name)

    @property
    def path(self) -> str:
        """From the workspace."""
        return f"{'private' if self.private else 'data_manifests'}/{self.name}.parquet"

    @property
    def version(self) -> int:
        return max(column.since for column in self.columns)

    @cached_property
    def schema(self) -> pa.Schema:
        fields = [pa.field(column.name, column.type, column.nullable) for column in self.columns]
        return pa.schema(fields, {VERSION_KEY: str(self.version)})

    def rows(self, records: Iterable[Mapping[str, object]] = ()) -> pd.DataFrame:
        """Records as a table with this manifest's types. A column left out of a record is null."""
        if not (given := list(records)):
            return self._no_rows.copy()
        return self._to_pandas(pa.Table.from_pylist(given, self.schema))

    @cached_property
    def _no_rows(self) -> pd.DataFrame:
        return self._to_pandas(self.schema.empty_table())

    def read(self, path: Path, columns: Sequence[str] | None = None) -> pd.DataFrame:
        wanted = tuple(columns or self.schema.names)
        try:
            with path.open("rb") as stream:
                if os.fstat(stream.fileno()).st_size <= _SMALL_FILE_BYTES:
                    return _parse_small(self, stream.read(), wanted).copy()
                return self._parse(stream, wanted)
        except _OtherFormatError as error:
            raise LusError(f"{path} {error.problem}", error.remedy) from None
        except (pa.ArrowException, OSError) as error:
            raise LusError(f"{path} cannot be read as parquet ({error}).", "Restore it from a copy.") from error

    def _parse(self, stream: BinaryIO | pa.BufferReader, wanted: tuple[str, ...]) -> pd.DataFrame:
        with pq.ParquetFile(stream) as file:
            stored = file.schema_arrow
            if (version := stored_version(stored)) > self.version:
                raise _OtherFormatError(f"has format version {version}, from a newer lus.", "Upgrade lus to open it.")
            table = self.upgraded(file.read([name for name in wanted if name in stored.names]))
        if missing := [name for name in wanted if name not in table.column_names]:
            raise _OtherFormatError(f"lacks the columns {', '.join(missing)}.", "Restore it from a copy.")
        return self._to_pandas(table.select(list(wanted)))

    def upgraded(self, table: pa.Table) -> pa.Table:
        """A stored table with the columns that later versions added."""
        version = stored_version(table.schema)
        for column in self.columns:
            if column.since > version and column.name not in table.column_names:
                table = table.append_column(column.name, pa.nulls(len(table), column.type))
        return table

    def encode(self, rows: pd.DataFrame) -> bytes:
        """The parquet file for these rows: the same rows in any order give the same bytes."""
        if len(rows) > 1 and rows.duplicated(list(self.key)).any():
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
        rows: pd.DataFrame = table.replace_schema_metadata().to_pandas(use_threads=len(table) > _MANY_ROWS)
        # Without this, one null would turn a column of integers into floats and one of booleans into objects.
        nullable: dict[pa.DataType, Any] = {pa.int32(): "Int32", pa.int64(): "Int64", pa.bool_(): "boolean"}
        for column in self.columns:
            if column.nullable and column.type in nullable and column.name in rows:
                rows[column.name] = rows[column.name].astype(nullable[column.type])
        return rows


class _OtherFormatError(LusError):
    """Its `problem` continues a sentence that begins with the file's path."""


@lru_cache(maxsize=128)
def _parse_small(manifest: Manifest, data: bytes, columns: tuple[str, ...]) -> pd.DataFrame:
    """One command reads some tables many times, and even an empty one takes milliseconds to parse."""
    return manifest._parse(pa.BufferReader(data), columns)


def stored_version(schema: pa.Schema) -> int:
    return int((schema.metadata or {}).get(VERSION_KEY, 1))


def plain_rows(table: pd.DataFrame) -> list[tuple[Any, ...]]:
    """As Python values, with None for null."""
    return list(zip(*(plain_values(column) for _, column in table.items()), strict=True))


def plain_values(column: pd.Series[Any]) -> list[Any]:
    values: list[Any] = np.where(column.isna(), np.array(None), column.to_numpy(object)).tolist()
    return values
