"""Which pseudonym a new clip's patient gets."""

from collections import defaultdict
from collections.abc import Iterable, Set

from lusdata.identity.key import Key
from lusdata.identity.names import comparable_id, comparable_name, names_differ, words
from lusdata.manifests.table import Record


class Pseudonyms:
    """Records are rows of the private `subjects` table."""

    def __init__(self, key: Key, subjects: Iterable[Record]) -> None:
        self._key = key
        self._seen: dict[tuple[str, str], dict[str, list[Record]]] = defaultdict(dict)
        for subject in subjects:
            if subject["real_id"]:
                self._remember(subject, subject["patient_id"])

    def assign(self, subject: Record) -> str:
        """One id is one person, unless the headers show that two hospitals issued it."""
        source, real_id = _id_of(subject)
        if not real_id:
            origin = subject["study_uid"] if subject["identity"] == "study" else subject["clip_id"]
            return self._key.patient_id(source, subject["identity"], origin)
        if patient_id := self.existing(subject):
            return self._remember(subject, patient_id)
        patient_id = self._key.patient_id(source, "id", real_id, *words(subject["issuer"]))
        if patient_id in self._seen[source, real_id]:
            patient_id = self._key.patient_id(patient_id, *words(subject["institution"]))
        return self._remember(subject, patient_id)

    def existing(self, subject: Record) -> str | None:
        """The pseudonym that this patient already has."""
        for patient_id, earlier in sorted(self._seen[_id_of(subject)].items()):
            if not any(_from_two_hospitals(subject, other) for other in earlier):
                return patient_id
        return None

    def is_forgotten(self, subject: Record, forgotten_marks: Set[str]) -> bool:
        """A patient who is here under the same id is from another hospital."""
        return not marks(self._key, subject).isdisjoint(forgotten_marks) and not self.existing(subject)

    def _remember(self, subject: Record, patient_id: str) -> str:
        facts = {name: subject[name] for name in ("issuer", "institution", "name", "birth_date")}
        earlier = self._seen[_id_of(subject)].setdefault(patient_id, [])
        if facts not in earlier:
            earlier.append(facts)
        return patient_id


def marks(key: Key, subject: Record) -> set[str]:
    """Keyed hashes by which this clip, or a later one of its patient, is recognised after they were forgotten."""
    found = {key.digest("forgotten clip", subject["clip_id"])}
    if subject["real_id"]:
        found.add(key.digest("forgotten id", *_id_of(subject)))
    elif subject["study_uid"]:
        found.add(key.digest("forgotten study", subject["study_uid"]))
    if subject["birth_date"] and (name := comparable_name(subject["name"])):
        found.add(key.digest("forgotten person", *name, str(subject["birth_date"])))
    return found


def _id_of(subject: Record) -> tuple[str, str]:
    return subject["source"], comparable_id(subject["real_id"])


def _from_two_hospitals(one: Record, other: Record) -> bool:
    if one["issuer"] and other["issuer"]:
        return words(one["issuer"]) != words(other["issuer"])
    # One hospital's scanners spell its name in several ways, so the institution alone proves nothing.
    places = words(one["institution"]), words(other["institution"])
    births = one["birth_date"], other["birth_date"]
    two_people = names_differ(one["name"], other["name"]) or (all(births) and births[0] != births[1])
    return all(places) and places[0] != places[1] and two_people
