"""Checks that no identifier from private/ has turned up outside it, in a file's name or in its text."""

import json
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import date, timedelta
from functools import cache
from itertools import chain
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from PIL import Image

from lusdata.advice import Advice, Command
from lusdata.audit.findings import Finding, errors, warnings
from lusdata.audit.frames import FrameFault, FrameFiles, walk
from lusdata.audit.identifiers import Identifier, IdentifierKind, Identifiers, tokens_of
from lusdata.audit.manifests import RESTORE, Snapshot
from lusdata.disk import is_open_to_others
from lusdata.errors import LusError
from lusdata.manifests.frames import CLIP_ID, FRAME_STEM
from lusdata.manifests.predictions import MARKER
from lusdata.manifests.schemas import CLIPS, OLDEST_AGE, PUBLIC, SUBJECTS
from lusdata.workspace import history
from lusdata.workspace.journal import FOLDERS, PENDING

MIN_DIGITS_AMONG_COUNTS = 8
"""Runs and the log are full of steps, seeds and totals, so a bare number there must be this long to count."""

_MANIFEST_PATHS = frozenset(manifest.path for manifest in PUBLIC)
_MANIFEST_COLUMNS = frozenset(column.name for manifest in PUBLIC for column in manifest.columns)

_TEAM_COLUMNS = ("labeller", "steward", "guessed_by", "model")
_NAMESAKE_COLUMNS = {
    IdentifierKind.NAME_PART: _TEAM_COLUMNS,
    IdentifierKind.STAFF_OR_PLACE: (*_TEAM_COLUMNS, "source", "scanner"),
}
"""The columns that may hold each kind of identifier innocently, as when a labeller shares a patient's first name."""

_BLOCK_BYTES = 1 << 20
_MAX_HEADER_BYTES = 100_000_000
_HASH_OR_FRAME = rf"^([0-9a-f]{{64}}|{CLIP_ID.pattern}|frames/{CLIP_ID.pattern}/{CLIP_ID.pattern}_\d{{5}}\.png)$"
_PNG_TEXT = re.compile(b"tEXt|zTXt|iTXt|eXIf")
_BASE64 = re.compile(r"[A-Za-z0-9+/=]{200,}")
_ESCAPED_SPACE = re.compile(r"(?<!\\)\\[nrt]")


def check_exposure(
    snapshot: Snapshot, files: FrameFiles, identifiers: Identifiers, documents: Sequence[str]
) -> Iterator[Finding]:
    """Search everything that lus writes outside private/, and the files that `documents` names."""
    copied = _MANIFEST_PATHS.union(documents, files.is_regular.keys() - set(files.strays))
    innocent = {kind: _words_in(snapshot, columns) for kind, columns in _NAMESAKE_COLUMNS.items()}
    shared, local, namesakes, unread = set[str](), set[str](), set[str](), list[str]()
    for path, where, found in _search(snapshot, files, identifiers, documents, unread):
        if any(identifier.kind is IdentifierKind.NAME for identifier in found):
            found = {identifier for identifier in found if identifier.kind is not IdentifierKind.NAME_PART}
        for identifier in found:
            is_namesake = innocent.get(identifier.kind, set()).issuperset(identifier.tokens)
            item = ": ".join(filter(None, (path, where, identifier.kind)))
            (namesakes if is_namesake else shared if path in copied else local).add(item)
    yield from errors(
        "identifier",
        sorted(shared),
        "Identifiers in the manifests or frames",
        Advice("Import the labels, or ingest the files, again without them. If the file was edited: {}", RESTORE),
    )
    yield from errors(
        "identifier",
        sorted(local),
        "Identifiers in other files outside private/",
        "Delete or rename these files, or move them into private/.",
        stays_behind=True,
    )
    yield from warnings(
        "namesake",
        sorted(namesakes),
        "Names of labellers, stewards, sources or scanners that are in the headers too",
        "This is usually a namesake, or the operator who also labels. If it is a patient, replace it before sharing.",
    )
    yield from warnings(
        "unsearched_file",
        unread,
        "Files that could not be searched for identifiers",
        "They are damaged or cannot be opened. Restore or delete them.",
        stays_behind=True,
    )
    dated = snapshot.read(CLIPS).merge(snapshot.read(SUBJECTS, ["clip_id", "study_date"])).dropna(subset="study_date")
    unshifted = dated.loc[dated["shifted_date"] == dated["study_date"], "clip_id"]
    yield from errors("true_date", unshifted, "Clips that carry their true study date", RESTORE)


def check_safeguards(snapshot: Snapshot) -> Iterator[Finding]:
    """Find the risks to privacy that show without knowing any identifier."""
    is_open = False
    with suppress(OSError):
        is_open = is_open_to_others(snapshot.private)
    yield from warnings(
        "private_open",
        ["private/"] if is_open else [],
        "Folder of identifiers that other users can open",
        Advice("Its owner's next {} closes it.", Command.INGEST),
        stays_behind=True,
    )
    yield from warnings(
        "private_left",
        [] if snapshot.has_private else _private_folders_of_predictions(snapshot.root),
        "Folders of predictions that name patients, in a copy without private/",
        "They hold real ids and paths. If this copy is meant to name no one, delete them and tell the sender.",
        stays_behind=True,
    )
    tables = {f"data_manifests/{path.name}" for path in snapshot.root.glob("data_manifests/*.parquet")}
    yield from warnings(
        "stray_table",
        sorted(tables - _MANIFEST_PATHS),
        "Tables in data_manifests/ that are not manifests",
        "Move them elsewhere; into private/ if they came from there.",
        stays_behind=True,
    )
    clips = snapshot.read(CLIPS)
    old = clips.loc[(clips["age_years"] > OLDEST_AGE).fillna(False), "clip_id"]
    yield from errors("age_over_89", old, f"Clips that give an age over {OLDEST_AGE}", RESTORE)


def _private_folders_of_predictions(root: Path) -> Iterator[str]:
    """Predictions that lus 0.2 stored keep their patients' identities in a private/ of their own."""
    for folder, subfolders, files in os.walk(root):
        subfolders[:] = sorted(name for name in subfolders if not name.startswith(".") and name not in FOLDERS)
        if MARKER in files and os.access(private := Path(folder, "private"), os.R_OK):
            yield f"{private.relative_to(root)}/"


def _words_in(snapshot: Snapshot, columns: Sequence[str]) -> set[str]:
    """Every word in the columns of these names, in any public manifest, and in the names that the log gives."""
    tables = [rows for manifest, rows in snapshot.tables.items() if not manifest.private]
    values = {value for rows in tables for name in columns if name in rows for value in rows[name].dropna().unique()}
    with suppress(LusError, OSError):
        values.update(person for version in history.read_log(snapshot.root) for person in version.by)
    return {token for value in values for token in tokens_of(value)}


def _search(
    snapshot: Snapshot, files: FrameFiles, identifiers: Identifiers, documents: Sequence[str], unread: list[str]
) -> Iterator[tuple[str, str, set[Identifier]]]:
    """Yield a file, a place in it and the identifiers there. Files that cannot be read are added to `unread`."""
    find_cached, since = cache(identifiers.find), _first_day(snapshot)
    # A frame that passed its checks holds nothing but pixels, so only its name is searched.
    suspect = {*files.strays, *files.faults[FrameFault.CHANGED], *files.faults[FrameFault.FORMAT]}
    paths = {path: regular and path in suspect for path, regular in files.is_regular.items()}
    paths |= dict.fromkeys(documents, True)
    for folder in sorted(FOLDERS - {"frames", "private"}):
        paths |= {path: regular for path, regular in walk(snapshot.root, folder) if not path.startswith(PENDING)}
    for path, to_read in paths.items():
        is_record = path.startswith(("runs/", "history/")) or path in documents
        texts = chain([("its name", FRAME_STEM.sub("", path))], _texts_in(snapshot.root / path) if to_read else ())
        try:
            for where, text in texts:
                # Names and cells recur in every stored version, whereas blocks of plain text are too large to keep.
                found = find_cached(text) if where else identifiers.find(text)
                if found := {one for one in found if not (is_record and _may_be_chance(one, since))}:
                    yield path, where, found
        except (OSError, ValueError, SyntaxError, pa.ArrowException, Image.DecompressionBombError):
            # Other checks report damaged frames and manifests.
            if not path.startswith("frames/") and path not in _MANIFEST_PATHS:
                unread.append(path)


def _may_be_chance(identifier: Identifier, since: date) -> bool:
    """lus's records hold counts, and the days on which work was done. Either may equal an id or a study date."""
    if identifier.day:
        return identifier.day >= since
    return not any(map(str.isalpha, "".join(identifier.tokens))) and len(identifier.digits) < MIN_DIGITS_AMONG_COUNTS


def _first_day(snapshot: Snapshot) -> date:
    """The day on which the workspace was made, less one to allow for time zones."""
    first = date.today()
    with suppress(LusError, OSError, ValueError, IndexError):
        first = date.fromisoformat(history.read_log(snapshot.root)[0].time[:10])
    return first - timedelta(days=1)


def _texts_in(path: Path) -> Iterator[tuple[str, str]]:
    """Yield each place in a file and its text. Parquet, PNG, safetensors and plain text are read, and nothing else."""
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
                text = _ESCAPED_SPACE.sub(" ", text) if path.suffix in (".json", ".jsonl") else text
                yield "", FRAME_STEM.sub("", text)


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
        elif "string" in str(column.type) or not (name in _MANIFEST_COLUMNS or pa.types.is_floating(column.type)):
            values = set(map(str, column.drop_null().to_pylist()))
        else:
            # Measurements and shifted dates equal someone's id or true date by chance alone.
            continue
        yield from ((f"column {name}", value) for value in values)
