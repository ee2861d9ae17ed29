"""What became of every file that a folder of predictions was given, over all its runs."""

import json
import logging
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import asdict

from pydantic import TypeAdapter

from lusdata.ingestion.inputs import Input, stored_path
from lusdata.ingestion.ledger import FORGOTTEN_REASON
from lusdata.ingestion.provenance import Provenance
from lusdata.ingestion.receipts import Receipt
from lusdata.ingestion.rows import site_of, subject_row
from lusdata.manifests.table import Record
from lusdata.sources.clip import Subject
from lustrain.prediction.people import People

_SUBJECT = TypeAdapter(Subject)


def subject_of(source_sha256: str, subject: Subject, provenance: Provenance) -> Record:
    """As `People` takes it."""
    return subject_row(source_sha256, subject, provenance) | {"site": site_of(subject, provenance)}


class Register:
    """Entries are rows of `inputs`. Each clip has one that is `scored`, from which its patient and visit follow."""

    def __init__(self, earlier: Iterable[Record], scored: Collection[str], people: People) -> None:
        self._people = people
        self.originals: dict[str, Record] = {}
        """The `scored` entries, by hash."""
        self._others: dict[tuple[str, str], Record] = {}
        self._objections: dict[str, str] = {}
        for entry in earlier:
            sha256 = entry["source_sha256"]
            if sha256 and (objection := people.objection(_subject(entry))):
                self._objections[sha256] = objection
            elif entry["status"] != "scored":
                self._others[entry["path"], entry["member"]] = entry
            elif sha256 in scored:
                self.originals[sha256] = entry

    def subjects(self) -> list[Record]:
        return [_subject(entry) for entry in self.originals.values()]

    def entries(self) -> list[Record]:
        """With their ids. Nothing is left of a forgotten patient's files."""
        entries = [
            entry
            for entry in (*self.originals.values(), *self._others.values())
            if self._objections.get(entry["source_sha256"]) != FORGOTTEN_REASON
        ]
        copies: Counter[str] = Counter()
        for number, entry in enumerate(entries):
            content = entry["source_sha256"] or "unread"
            entry.update(number=number, file_id=self._people.key.file_id(content, copies[content]))
            copies[content] += 1
        return entries

    def record(self, item: Input, provenance: Provenance, receipt: Receipt) -> Record:
        """Call it in the inputs' order, never in the order that workers finish."""
        sha256, (path, member, _) = receipt.source_sha256, item.place
        entry: Record = {"source_sha256": sha256, "status": receipt.status, "reason": receipt.reason}
        entry |= {"path": path, "member": member, "options": json.dumps(asdict(provenance))}
        entry["subject"] = _SUBJECT.dump_json(receipt.subject).decode()
        self._others.pop((path, member), None)
        self._others.pop((path, ""), None)
        original = self.originals.get(sha256 or "")
        own = original is not None and self._revisit(original, entry)
        if sha256 and (
            objection := self._objections.get(sha256) or self._people.objection(_subject(original or entry))
        ):
            self._objections[sha256] = objection
            self.originals.pop(sha256, None)
            entry.update(status="skipped", reason=objection)
        elif original and own:
            return original
        elif original:
            entry.update(status="duplicate", reason="byte-identical to a scored file", subject=original["subject"])
        elif sha256 and receipt.status == "ingested":
            return self.originals.setdefault(sha256, entry | {"status": "scored"})
        return self._others.setdefault((path, member), entry)

    def _revisit(self, original: Record, entry: Record) -> bool:
        """Options given for the file itself, also after a move, correct the earlier ones. A copy's fill gaps."""
        same = all(entry[name] == original[name] for name in ("path", "member"))
        own = same or not stored_path(original["path"]).exists()
        earlier, given = json.loads(original["options"]), json.loads(entry["options"])
        first, second = (given, earlier) if own else (earlier, given)
        original["options"] = json.dumps(
            {name: first.get(name) or second.get(name, value) for name, value in given.items()}
        )
        if own:
            original.update(path=entry["path"], member=entry["member"])
        elif any(
            earlier[name] and given[name] not in ("", None, earlier[name]) for name in ("patient", "visit", "site")
        ):
            logging.getLogger(__name__).warning(
                "%s is a copy of %s under another patient, visit or site. It counts for the latter alone.",
                *map(file_name, (entry, original)),
            )
        return own


def file_name(entry: Record) -> str:
    return "/".join(filter(None, (entry["path"], entry["member"])))


def _subject(entry: Record) -> Record:
    provenance = Provenance(**json.loads(entry["options"]))
    return subject_of(entry["source_sha256"], _SUBJECT.validate_json(entry["subject"]), provenance)
