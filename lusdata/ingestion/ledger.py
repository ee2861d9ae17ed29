"""The `files` manifest and its private twin: one row for every input, however often it is seen."""

import json
import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from lusdata.identity.key import Key
from lusdata.ingestion.inputs import Input, Place, stored_path
from lusdata.ingestion.provenance import Provenance
from lusdata.ingestion.receipts import Receipt
from lusdata.manifests.schemas import FILES, ORIGINS
from lusdata.manifests.table import Record
from lusdata.workspace.workspace import Change

FORGOTTEN_REASON = "its patient was forgotten"


class Ledger:
    """Each entry holds the columns of both tables."""

    def __init__(self, change: Change, key: Key) -> None:
        self._key = key
        origins = {origin["file_id"]: origin for origin in ORIGINS.records(change.read(ORIGINS))}
        self._entries = {
            row["file_id"]: origins.get(row["file_id"], {}) | row for row in FILES.records(change.read(FILES))
        }
        self._by_path: dict[tuple[str, str], list[Record]] = defaultdict(list)
        self._by_hash: dict[str | None, list[Record]] = defaultdict(list)
        for entry in self._entries.values():
            self._by_hash[entry["source_sha256"]].append(entry)
            if "path" in entry:
                self._by_path[entry["path"], entry["member"]].append(entry)
        self._moved: dict[str, list[Record]] = {}
        self._copies: dict[str, int] = defaultdict(int)

    @property
    def places(self) -> set[Place]:
        return {(e["path"], e["member"], e["stamp"]) for e in self._entries.values() if e.get("stamp")}

    def with_status(self, status: str) -> list[Record]:
        return [entry for entry in self._entries.values() if entry["status"] == status]

    def unchanged(self, item: Input) -> Record | None:
        """The entry from an earlier run, if the file has not been touched since."""
        same = (entry for entry in self._by_path[item.place[:2]] if item.stamp and entry["stamp"] == item.stamp)
        return next(same, None) or self._entries.get(self._forgotten_id(item))

    def record(self, item: Input, provenance: Provenance, receipt: Receipt, *, new_clip: bool) -> Record:
        sha256 = receipt.source_sha256
        entry = self._displace(item, sha256) or self._moved_entry(sha256) or self._new_entry(sha256)
        path, member, stamp = item.place
        entry.update(path=path, member=member, size_bytes=item.size_bytes)
        if entry.get("status") != "ingested":
            entry["options"] = json.dumps(asdict(provenance))
        # Without a hash, the fault may lie with the disk or the machine, so the next run tries again.
        entry["stamp"] = stamp if sha256 or item.refusal else ""
        if new_clip:
            for copy in self._by_hash[sha256]:
                copy.update(status="duplicate", reason="byte-identical to an ingested file")
            entry.update(status="ingested", reason=None)
        elif receipt.status not in ("ingested", "duplicate"):
            entry.update(status=receipt.status, reason=receipt.reason)
        elif entry.get("status") != "ingested":
            entry.update(status="duplicate", reason="byte-identical to an ingested file")
        return entry

    def record_forgotten(self, item: Input) -> Record:
        """Keeps neither the path nor the hash."""
        self._displace(item, "")
        file_id = self._forgotten_id(item)
        entry = {"file_id": file_id, "source_sha256": None, "size_bytes": 0, "status": "skipped"}
        return self._entries.setdefault(file_id, entry | {"reason": FORGOTTEN_REASON})

    def drop_vanished(self, roots: Sequence[Path]) -> None:
        """Files under these paths that gave no frames and have since been deleted."""
        named = set(roots)
        for entry in list(self._entries.values()):
            if entry["status"] != "ingested" and "path" in entry:
                path = stored_path(entry["path"])
                if not named.isdisjoint((path, *path.parents)) and not os.path.lexists(path):
                    del self._entries[entry["file_id"]]

    def write(self, change: Change) -> None:
        change.write(FILES, FILES.rows(self._entries.values()))
        change.write(ORIGINS, ORIGINS.rows(entry for entry in self._entries.values() if "path" in entry))

    def _forgotten_id(self, item: Input) -> str:
        return self._key.file_id("forgotten", *item.place)

    def _displace(self, item: Input, sha256: str | None) -> Record | None:
        """The entry for this content at this path. Entries for other content there go, unless they have frames."""
        same = None
        for entry in self._by_path.pop(item.place[:2], []) + self._by_path.pop((item.place[0], ""), []):
            if entry["source_sha256"] == sha256 and entry["member"] == item.place[1]:
                same = entry
            elif entry["status"] == "ingested":
                entry["stamp"] = ""
            else:
                del self._entries[entry["file_id"]]
                entry["source_sha256"] = None
        return same

    def _moved_entry(self, sha256: str | None) -> Record | None:
        """An entry for the same bytes whose file is gone: the folder was moved or renamed."""
        if sha256 is None:
            return None
        if sha256 not in self._moved:
            gone = [e for e in self._by_hash[sha256] if e["source_sha256"] and not stored_path(e["path"]).exists()]
            self._moved[sha256] = sorted(gone, key=lambda entry: entry["path"], reverse=True)
        return self._moved[sha256].pop() if self._moved[sha256] else None

    def _new_entry(self, sha256: str | None) -> Record:
        content = sha256 or "unread"
        while (file_id := self._key.file_id(content, self._copies[content])) in self._entries:
            self._copies[content] += 1
        entry = self._entries[file_id] = {"file_id": file_id, "source_sha256": sha256}
        self._by_hash[sha256].append(entry)
        return entry
