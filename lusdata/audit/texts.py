"""The text in a file, whatever way it is stored."""

import json
import re
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from PIL import Image

from lusdata.manifests.frames import CLIP_ID
from lusdata.manifests.schemas import PUBLIC

_BLOCK_BYTES = 1 << 20
_MAX_HEADER_BYTES = 100_000_000
_HASH_OR_FRAME = rf"^([0-9a-f]{{64}}|{CLIP_ID.pattern}|frames/{CLIP_ID.pattern}/{CLIP_ID.pattern}_\d{{5}}\.png)$"
_PNG_TEXT = re.compile(b"tEXt|zTXt|iTXt|eXIf")
_BASE64 = re.compile(r"[A-Za-z0-9+/=]{200,}")
_ESCAPED_SPACE = re.compile(r"(?<!\\)\\[nrt]")
_DECLARED = frozenset(column.name for manifest in PUBLIC for column in manifest.columns)

UNREADABLE = (OSError, ValueError, SyntaxError, pa.ArrowException, Image.DecompressionBombError)
"""What `texts_in` raises on a damaged file."""


def texts_in(path: Path) -> Iterator[tuple[str, str]]:
    """Where in the file each piece of text is, and the text. Other binary formats than these yield nothing."""
    with path.open("rb") as file:
        start = file.read(_BLOCK_BYTES)
        file.seek(0)
        if start.startswith(b"PAR1"):
            with pq.ParquetFile(file) as parquet:
                yield from _table_texts(parquet)
        elif start.startswith(b"\x89PNG"):
            # Text may follow the pixels, so reading it means decoding them: few files are worth that.
            if len(start) == _BLOCK_BYTES or _PNG_TEXT.search(start):
                with Image.open(file) as picture:
                    picture.load()
                    yield from (("text chunk", f"{key} {value}") for key, value in picture.info.items())
        elif path.suffix == ".safetensors":
            header = json.loads(file.read(8 + min(int.from_bytes(start[:8], "little"), _MAX_HEADER_BYTES))[8:])
            yield "metadata", json.dumps(header.get("__metadata__"))
        elif b"\0" not in start:
            while lines := file.readlines(_BLOCK_BYTES):
                text = _BASE64.sub(" ", b"".join(lines).decode(errors="replace"))
                yield "", _ESCAPED_SPACE.sub(" ", text) if path.suffix in (".json", ".jsonl") else text


def _table_texts(parquet: pq.ParquetFile) -> Iterator[tuple[str, str]]:
    for key, value in (parquet.metadata.metadata or {}).items():
        if key != b"ARROW:schema":
            yield "metadata", b" ".join((key, value)).decode(errors="replace")
    table = parquet.read()
    for name, column in zip(table.column_names, table.columns, strict=True):
        yield "column names", name
        if pa.types.is_string(column.type) or pa.types.is_large_string(column.type):
            values = column.unique().drop_null()
            values = values.filter(pc.invert(pc.match_substring_regex(values, _HASH_OR_FRAME))).to_pylist()
        elif "string" in str(column.type) or not (name in _DECLARED or pa.types.is_floating(column.type)):
            values = set(map(str, column.drop_null().to_pylist()))
        else:
            # Measurements and shifted dates, which equal someone's id or true date by chance alone.
            continue
        yield from ((f"column {name}", value) for value in values)
