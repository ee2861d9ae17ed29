"""Finding patients and clips by whatever a steward has to hand: a pseudonym, a real id, a name or a file."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import PurePosixPath

from lusdata.disk import StrPath, normalised
from lusdata.errors import LusError
from lusdata.identity.names import comparable_id, comparable_name
from lusdata.manifests.frames import clip_id_of
from lusdata.manifests.schemas import CLIPS, ORIGINS, SUBJECTS
from lusdata.workspace.workspace import Workspace


@dataclass(frozen=True)
class Person:
    patient_id: str
    real_ids: tuple[str, ...]
    names: tuple[str, ...]
    birth_dates: tuple[str, ...]
    files: dict[str, str]
    """Each clip's id and its source file."""


class Directory:
    def __init__(self, workspace: Workspace) -> None:
        if not (workspace.has_private and (workspace.root / SUBJECTS.path).exists()):
            raise LusError(
                f"{workspace.root} has no private/ tables that you can read. Ask the steward of the original workspace."
            )
        clips = workspace.read(CLIPS, ["clip_id", "patient_id"])
        self.patient_of: dict[str, str] = dict(zip(clips["clip_id"], clips["patient_id"], strict=True))
        self.subjects = {subject["clip_id"]: subject for subject in SUBJECTS.records(workspace.read(SUBJECTS))}
        self.file_of: dict[str, str] = {}
        self._clips: dict[str, set[str]] = defaultdict(set)
        self._patients: dict[str, set[str]] = defaultdict(set)
        for origin in ORIGINS.records(workspace.read(ORIGINS).dropna(subset="source_sha256")):
            clip_id, path = clip_id_of(origin["source_sha256"]), PurePosixPath(origin["path"], origin["member"])
            self.file_of.setdefault(clip_id, str(path))
            for name in (
                clip_id,
                path.stem,
                *("/".join(path.parts[-n:]) for n in range(1, len(path.parts))),
                str(path),
            ):
                self._clips[name.casefold()].add(clip_id)
        for clip_id, subject in self.subjects.items():
            for name in filter(None, (subject["real_id"], subject["patient_id"], self.patient_of[clip_id])):
                self._patients[comparable_id(name)].add(self.patient_of[clip_id])

    def clips(self, text: str) -> set[str]:
        """By id, or by the end of the source file's path. Refused files have a clip id too."""
        path = PurePosixPath(text.strip().replace("\\", "/"))
        return self._clips.get(str(path).casefold()) or self._clips.get(normalised(path).as_posix().casefold(), set())

    def patients(self, text: str) -> set[str]:
        """By pseudonym or real id, or else by one of their clips."""
        by_clip = {self.patient_of[clip_id] for clip_id in self.clips(text) if clip_id in self.patient_of}
        return self._patients.get(comparable_id(text)) or by_clip

    def clip(self, text: str) -> str:
        return _only(self.clips(text) & self.patient_of.keys(), text, "clip")

    def patient(self, text: str) -> str:
        return _only(self.patients(text), text, "patient")

    def clips_of(self, patient_ids: Iterable[str]) -> list[str]:
        wanted = set(patient_ids)
        return [clip_id for clip_id, patient_id in self.patient_of.items() if patient_id in wanted]


def look_up(text: str, *, workspace: StrPath = ".") -> list[Person]:
    """The patients with this pseudonym, real id, name, clip or source file. The result identifies people."""
    directory = Directory(Workspace.open(workspace))
    name = comparable_name(text)
    named = {c for c, subject in directory.subjects.items() if name and comparable_name(subject["name"]) == name}
    found = directory.patients(text) | {directory.patient_of[clip_id] for clip_id in named}
    if not found:
        raise _not_found(text, "patient")
    people = []
    for patient_id in sorted(found):
        clips = directory.clips_of([patient_id])
        real_ids, names, birth_dates = (
            tuple(sorted({str(value) for clip_id in clips if (value := directory.subjects[clip_id][column])}))
            for column in ("real_id", "name", "birth_date")
        )
        people.append(Person(patient_id, real_ids, names, birth_dates, {c: directory.file_of[c] for c in clips}))
    return people


def _only(found: set[str], text: str, kind: str) -> str:
    if len(found) > 1:
        raise LusError(f"{text!r} fits {len(found)} {kind}s: {', '.join(sorted(found)[:8])}. Name one by that id.")
    if not found:
        raise _not_found(text, kind)
    return min(found)


def _not_found(text: str, kind: str) -> LusError:
    return LusError(f"No {kind} here has the id or file {text!r}. `lus patients list` shows who is here.")
