"""Whose clip it is, and of which visit and site: by ingest's rules, and without changing a workspace."""

from collections.abc import Mapping, Sequence
from datetime import date

from lusdata.identity.doubts import identity_links
from lusdata.identity.key import Key
from lusdata.identity.pseudonyms import Pseudonyms
from lusdata.identity.roster import clip_columns, group_by_patient, patient_rows, read_aliases
from lusdata.ingestion.ledger import FORGOTTEN_REASON
from lusdata.manifests.schemas import CLIPS, FORGOTTEN, SUBJECTS
from lusdata.manifests.table import Manifest, Record
from lusdata.workspace.cohort import UNKNOWN_IDENTITIES
from lusdata.workspace.workspace import Workspace

EXCLUDED_REASON = "a steward excluded it"


class People:
    """Subjects are rows of the private `subjects` table, with `site` added."""

    def __init__(self, key: Key, workspace: Workspace | None) -> None:
        def rows(manifest: Manifest) -> list[Record]:
            return manifest.records(workspace.read(manifest)) if workspace else []

        self.key, self.workspace = key, workspace
        self.ingested = {clip["clip_id"]: clip for clip in rows(CLIPS)}
        self._subjects = {subject["clip_id"]: subject for subject in rows(SUBJECTS)}
        self._forgotten = {row["mark"] for row in rows(FORGOTTEN)}
        self._stands_for = read_aliases(workspace) if workspace else {}
        self._pseudonyms = Pseudonyms(key, self._subjects.values())

    def objection(self, subject: Record) -> str | None:
        """Why the workspace's steward wants this clip left alone."""
        if clip := self.ingested.get(subject["clip_id"]):
            return EXCLUDED_REASON if clip["excluded"] else None
        return FORGOTTEN_REASON if self._pseudonyms.is_forgotten(subject, self._forgotten) else None

    def recleaned(self, scored: Record) -> bool:
        """Whether the workspace hides some of what this clip's frames showed when it was scored."""
        clip = self.ingested.get(scored["clip_id"], scored)
        return clip["area_xyxy"] != scored["area_xyxy"] or any(
            m not in scored["masks_xyxy"] for m in clip["masks_xyxy"]
        )

    def describe(self, subjects: Sequence[Record]) -> dict[str, Record]:
        """By clip, its patient, visit and site, and the private `real_id`. Give them in the order first seen."""
        pseudonyms = Pseudonyms(self.key, self._subjects.values())
        own = {subject["clip_id"]: self._settled(subject, pseudonyms) for subject in subjects}
        by_patient = group_by_patient((self._subjects | own).values(), self._stands_for)
        patients = {
            row["patient_id"]: row for row in patient_rows(by_patient, identity_links(by_patient), self._stands_for)
        }
        columns = clip_columns(self.key, by_patient)
        days = {clip_id: day for group in by_patient.values() for clip_id, day in _days(group, columns).items()}
        return {
            clip_id: patients[columns[clip_id]["patient_id"]]
            | columns[clip_id]
            | {"day": days.get(clip_id), "site": subject["site"], "real_id": subject["real_id"]}
            for clip_id, subject in own.items()
        }

    def _settled(self, subject: Record, pseudonyms: Pseudonyms) -> Record:
        """What the workspace knows of a clip holds, and the options fill its gaps."""
        known = self._subjects.get(subject["clip_id"])
        if known is None:
            return subject | {"patient_id": pseudonyms.assign(subject)}
        settled = known | {
            "visit_name": known["visit_name"] or subject["visit_name"],
            "site": self.ingested[subject["clip_id"]]["site"] or subject["site"],
        }
        if (
            subject["real_id"]
            and known["identity"] in UNKNOWN_IDENTITIES
            and known["patient_id"] not in self._stands_for
        ):
            settled |= {name: subject[name] for name in ("source", "real_id", "identity")}
            settled["patient_id"] = pseudonyms.assign(settled)
        return settled


def _days(subjects: Sequence[Record], columns: Mapping[str, Record]) -> dict[str, int]:
    dates: dict[str, date] = {s["clip_id"]: when for s in subjects if (when := columns[s["clip_id"]]["shifted_date"])}
    first = min(dates.values(), default=date.min)
    return {clip_id: (when - first).days for clip_id, when in dates.items()}
