"""One job's bookkeeping: receipts in, one change to the workspace out."""

import json
from dataclasses import asdict

from lusdata.identity.key import Key
from lusdata.identity.pseudonyms import Pseudonyms
from lusdata.identity.roster import settle_patients
from lusdata.ingestion import rows
from lusdata.ingestion.inputs import Input
from lusdata.ingestion.ledger import Ledger
from lusdata.ingestion.provenance import Provenance
from lusdata.ingestion.receipts import HELD, STAGING, Receipt, StagedFrames, Written
from lusdata.ingestion.report import Refusal
from lusdata.manifests.frames import clip_id_of
from lusdata.manifests.schemas import ALIASES, CLIPS, FORGOTTEN, SUBJECTS
from lusdata.manifests.table import Record
from lusdata.workspace.cohort import UNKNOWN_IDENTITIES
from lusdata.workspace.workspace import Change

_CLIP_FACTS = ("licence", "site", "probe", "diagnosis")


class Intake:
    """Call `accept` in the inputs' order, never in the order that workers finish, and then `write`."""

    def __init__(self, change: Change, key: Key) -> None:
        self.change, self.key = change, key
        self.ledger = Ledger(change, key)
        self.clips = {clip["clip_id"]: clip for clip in CLIPS.records(change.read(CLIPS))}
        self.staged: dict[str, tuple[str, StagedFrames]] = {}
        self.reassigned = 0
        self._subjects = {subject["clip_id"]: subject for subject in SUBJECTS.records(change.read(SUBJECTS))}
        self._pseudonyms = Pseudonyms(key, self._subjects.values())
        self._forgotten = set(change.read(FORGOTTEN)["mark"])
        self._ruled_on = set(change.read(ALIASES)["alias"])
        self._links: list[Record] = []

    def accept(self, item: Input, provenance: Provenance, receipt: Receipt) -> Record:
        """Returns the file's entry in the ledger."""
        sha256, header, written = receipt.source_sha256, receipt.header, receipt.written
        if sha256 is None:
            return self.ledger.record(item, provenance, receipt, new_clip=False)
        subject = rows.subject_row(sha256, receipt.subject, provenance)
        clip_id, folder = subject["clip_id"], f"{STAGING}/{sha256}"
        if header is not None:
            self.change.delete(folder)
        if clip_id in self.clips:
            return self.ledger.record(item, provenance, Receipt("duplicate", sha256), new_clip=False)
        if self._pseudonyms.is_forgotten(subject, self._forgotten):
            return self.ledger.record_forgotten(item)
        if header and written:
            self._subjects[clip_id] = subject | {"patient_id": self._pseudonyms.assign(subject)}
            clip = rows.clip_row(sha256, header, receipt.subject, written, provenance)
            self.clips[clip_id] = clip | {"patient_id": self._subjects[clip_id]["patient_id"]}
            self.staged[clip_id] = folder, written.frames
        elif receipt.status == "held":
            self.change.move(f"{folder}/held.png", f"{HELD}/{clip_id}.png")
            self.change.move(f"{folder}/receipt.json", f"{HELD}/{clip_id}.json")
        return self.ledger.record(item, provenance, receipt, new_clip=written is not None)

    def revisit(self, entry: Record, provenance: Provenance) -> Refusal | None:
        """Apply this run's options to a clip that is already here.

        Given for the file that the clip came from, they correct the earlier ones. Given for a copy, they fill gaps.
        """
        clip_id = clip_id_of(entry["source_sha256"])
        clip, subject, own = self.clips[clip_id], self._subjects[clip_id], entry["status"] == "ingested"
        earlier = json.loads(entry["options"])
        given = {name: value for name, value in asdict(provenance).items() if value}
        corrected = {name for name in given if own and given[name] != earlier[name]}
        for row, column, name in [*((clip, name, name) for name in _CLIP_FACTS), (subject, "visit_name", "visit")]:
            if name in given and (name in corrected or not row[column]):
                row[column] = given[name]
        named = subject | {"source": provenance.source or subject["source"]}
        if provenance.patient and subject["identity"] != "header":
            named |= {"real_id": provenance.patient, "identity": provenance.identity, "case": provenance.case}
        if named != subject:
            if self._pseudonyms.is_forgotten(named, self._forgotten):
                advice = f"belongs to a forgotten patient: run `lus patients forget {clip['patient_id']}`"
                return Refusal(entry["path"], "failed", advice)
            self._reassign(clip, named, by_correction=bool(corrected & {"patient", "source"}))
        entry["options"] = json.dumps(earlier | given)
        return None

    def _reassign(self, clip: Record, named: Record, *, by_correction: bool) -> None:
        subject, patient_id = self._subjects[clip["clip_id"]], self._pseudonyms.assign(named)
        was_unknown = subject["identity"] in UNKNOWN_IDENTITIES and named["real_id"]
        if (by_correction or was_unknown) and subject["patient_id"] not in self._ruled_on:
            self._subjects[clip["clip_id"]], clip["source"] = named | {"patient_id": patient_id}, named["source"]
            self.reassigned += 1
        else:
            # One recording is filed under two patients, and either could be the right one.
            link = {"patient_id": clip["patient_id"], "other_patient_id": patient_id}
            self._links.append(link | {"reason": "same_study"})

    def replace_frames(self, clip_id: str, written: Written) -> None:
        clip = self.clips[clip_id]
        self.staged[clip_id] = f"{STAGING}/{clip['source_sha256']}", written.frames
        clip |= rows.frame_columns(written.frames) | {"masks_xyxy": written.masks}

    def write(self) -> None:
        self.ledger.write(self.change)
        self.change.write(CLIPS, CLIPS.rows(self.clips.values()))
        self.change.write(SUBJECTS, SUBJECTS.rows(self._subjects.values()))
        rows.install_frames(self.change, self.staged)
        settle_patients(self.change, self.key, self._links)
        still_held = {clip_id_of(entry["source_sha256"]) for entry in self.ledger.with_status("held")}
        for path in (self.change.workspace.root / HELD).glob("C*"):
            if path.stem not in still_held:
                self.change.delete(f"{HELD}/{path.name}")
