"""The index of files: one entry for every input that ingest or prediction has seen, however often it saw it."""

import json
import os
from collections import defaultdict
from collections.abc import Container, Iterable
from dataclasses import dataclass, field
from pathlib import Path

from lusdata.identity.key import Key
from lusdata.ingestion.inputs import Input, Place, stored_path
from lusdata.ingestion.request import PROVENANCE_JSON, FileProvenance
from lusdata.ingestion.tasks import FileResult
from lusdata.manifests.frames import clip_id_of
from lusdata.manifests.schemas import FILES, ORIGINS, FileStatus
from lusdata.workspace.workspace import Change, Workspace


@dataclass
class FileEntry:
    """A file's row in `files`, with its row in the private `origins`."""

    file_id: str
    source_sha256: str | None
    size_bytes: int = 0
    status: FileStatus = FileStatus.SKIPPED
    reason: str | None = None
    path: str = ""
    """Empty in a shared copy, and for a file of a forgotten patient."""
    member: str = ""
    stamp: str = ""
    provenance: FileProvenance = field(default_factory=FileProvenance)

    @property
    def clip_id(self) -> str:
        return clip_id_of(self.source_sha256) if self.source_sha256 else ""

    @property
    def name(self) -> str:
        return "/".join(filter(None, (self.path, self.member)))

    @property
    def is_original(self) -> bool:
        """Whether its clip was taken from this very file, and not from a copy."""
        return self.status in (FileStatus.INGESTED, FileStatus.PREDICTED)

    @property
    def has_clip(self) -> bool:
        return self.is_original or self.status == FileStatus.DUPLICATE


def read_entries(tables: Workspace | Change) -> list[FileEntry]:
    private = (tables.workspace if isinstance(tables, Change) else tables).has_private
    origins = {origin["file_id"]: origin for origin in ORIGINS.records(tables.read(ORIGINS))} if private else {}
    entries = []
    for row in FILES.records(tables.read(FILES)):
        row = origins.get(row["file_id"], {}) | row | {"status": FileStatus(row["status"])}
        provenance = PROVENANCE_JSON.validate_json(row.pop("options", "{}"))
        entries.append(FileEntry(**row, provenance=provenance))
    return entries


class FileIndex:
    def __init__(self, tables: Workspace | Change, key: Key) -> None:
        self._key = key
        self._entries = {entry.file_id: entry for entry in read_entries(tables)}
        self._by_path: dict[tuple[str, str], list[FileEntry]] = defaultdict(list)
        self._by_hash: dict[str | None, list[FileEntry]] = defaultdict(list)
        for entry in self._entries.values():
            self._by_hash[entry.source_sha256].append(entry)
            self._by_path[entry.path, entry.member].append(entry)
        self._moved: dict[str, list[FileEntry]] = {}
        self._copies: dict[str, int] = defaultdict(int)

    @property
    def places(self) -> set[Place]:
        return {(entry.path, entry.member, entry.stamp) for entry in self._entries.values() if entry.stamp}

    def with_status(self, status: FileStatus) -> list[FileEntry]:
        return [entry for entry in self._entries.values() if entry.status == status]

    def has_original(self, sha256: str) -> bool:
        return any(entry.is_original for entry in self._by_hash[sha256])

    def unchanged(self, item: Input) -> FileEntry | None:
        """The entry from an earlier run, if the file has not been touched since."""
        same = (entry for entry in self._by_path[item.place[:2]] if item.stamp and entry.stamp == item.stamp)
        return next(same, None) or self._entries.get(self._forgotten_id(item))

    def to_read(self, inputs: Iterable[Input], known_clip_ids: Container[str], *, retry: bool = False) -> list[Input]:
        """Those that are new or changed, or whose clip is not known. With `retry`, those that were refused too."""
        return [
            item
            for item in inputs
            if not (entry := self.unchanged(item)) or (entry.clip_id not in known_clip_ids if entry.has_clip else retry)
        ]

    def record(self, item: Input, provenance: FileProvenance, result: FileResult) -> FileEntry:
        """A result that is `ingested` or `predicted` makes this file its clip's original."""
        sha256 = result.source_sha256
        entry = self._clear_path(item, sha256) or self._moved_entry(sha256) or self._new_entry(sha256)
        entry.path, entry.member, stamp = item.place
        entry.size_bytes = item.size_bytes or entry.size_bytes
        # Without a hash, the fault may lie with the disk or the machine, so the next run tries again.
        entry.stamp = stamp if sha256 or item.refusal else ""
        if not entry.is_original:
            entry.provenance = provenance
        if result.status in (FileStatus.INGESTED, FileStatus.PREDICTED):
            for copy in self._by_hash[sha256]:
                if copy.is_original:
                    entry.provenance = copy.provenance  # The options may then correct the earlier provenance.
                copy.status, copy.reason = FileStatus.DUPLICATE, _copy_of(result.status)
            entry.status, entry.reason = result.status, None
        elif result.status != FileStatus.DUPLICATE:
            entry.status, entry.reason = result.status, result.reason
        elif not entry.is_original:
            original = next((copy.status for copy in self._by_hash[sha256] if copy.is_original), FileStatus.INGESTED)
            entry.status, entry.reason = FileStatus.DUPLICATE, _copy_of(original)
        return entry

    def record_forgotten(self, item: Input) -> FileEntry:
        """Keeps neither the path nor the hash."""
        self._clear_path(item, "")
        file_id = self._forgotten_id(item)
        return self._entries.setdefault(file_id, FileEntry(file_id, None, reason="its patient was forgotten"))

    def drop_vanished(self, roots: Iterable[Path]) -> None:
        """Drop the files under these paths that gave no clip and have since been deleted."""
        named = set(roots)
        for entry in list(self._entries.values()):
            if entry.path and not entry.is_original:
                path = stored_path(entry.path)
                if not named.isdisjoint((path, *path.parents)) and not os.path.lexists(path):
                    del self._entries[entry.file_id]

    def write(self, change: Change) -> None:
        entries = self._entries.values()
        change.write(FILES, FILES.rows(map(vars, entries)))
        origins = (vars(entry) | {"options": json.dumps(vars(entry.provenance))} for entry in entries if entry.path)
        change.write(ORIGINS, ORIGINS.rows(origins))

    def _forgotten_id(self, item: Input) -> str:
        return self._key.file_id("forgotten", *item.place)

    def _clear_path(self, item: Input, sha256: str | None) -> FileEntry | None:
        """The entry for this content at this path. Entries for other content there go, unless they are originals."""
        same = None
        for entry in self._by_path.pop(item.place[:2], []) + self._by_path.pop((item.place[0], ""), []):
            if entry.source_sha256 == sha256 and entry.member == item.place[1]:
                same = entry
            elif entry.is_original:
                entry.stamp = ""
            else:
                del self._entries[entry.file_id]
                entry.source_sha256 = None
        return same

    def _moved_entry(self, sha256: str | None) -> FileEntry | None:
        """An entry for the same bytes whose file is gone: the folder was moved or renamed."""
        if sha256 is None:
            return None
        if sha256 not in self._moved:
            gone = [e for e in self._by_hash[sha256] if e.source_sha256 and not stored_path(e.path).exists()]
            self._moved[sha256] = sorted(gone, key=lambda entry: entry.path, reverse=True)
        return self._moved[sha256].pop() if self._moved[sha256] else None

    def _new_entry(self, sha256: str | None) -> FileEntry:
        content = sha256 or "unread"
        while (file_id := self._key.file_id(content, self._copies[content])) in self._entries:
            self._copies[content] += 1
        entry = self._entries[file_id] = FileEntry(file_id, sha256)
        self._by_hash[sha256].append(entry)
        return entry


def _copy_of(status: FileStatus) -> str:
    return f"byte-identical to {'an ingested' if status == FileStatus.INGESTED else 'a predicted'} file"
