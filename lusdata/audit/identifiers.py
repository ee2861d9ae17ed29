"""The identifiers that private/ holds, and a search for all of them at once in linear time."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import date
from enum import StrEnum
from pathlib import PurePosixPath

from lusdata.audit.manifests import Snapshot
from lusdata.audit.words import GENERIC, Tokens, is_distinctive, tokens_of
from lusdata.manifests.schemas import FILES, ORIGINS, PUBLIC, SUBJECTS

WITHHELD = "[withheld]"
MIN_DIGITS = 5
"""A shorter number alone is as likely a count as an id."""

_TYPED = [
    (manifest, column.name)
    for manifest in PUBLIC
    for column in manifest.columns
    if column.type == "string"
    and not (column.values or column.name.endswith(("_id", "sha256", "path", "reason", "encoding")))
]
"""The columns of free text, which comes from users, their label files and their scanners."""

_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_PLACEHOLDER_DATES = (date(1, 1, 1), date(1900, 1, 1), date(1901, 1, 1), date(1970, 1, 1))
_STANDARD_UID = "1.2.840.10008."


class Kind(StrEnum):
    NAME = "a patient's name"
    NAME_PART = "part of a patient's name"
    ID = "a patient's id"
    BIRTH_DATE = "a date of birth"
    STUDY_DATE = "a true study date"
    STAFF_OR_PLACE = "the name of an institution or its staff"
    NUMBER = "a UID, accession or serial number"
    PATH = "a source file's path"
    FILE_NAME = "a source file's name"


@dataclass(frozen=True)
class Identifier:
    kind: Kind
    tokens: Tokens = field(repr=False)
    day: date | None = field(default=None, repr=False)

    @property
    def digits(self) -> str:
        return re.sub(r"\D", "", "".join(self.tokens))

    def is_telling(self, *, typed: bool) -> bool:
        """False for what could stand anywhere: `7`, `000000`, `Test^Patient`, `General Hospital`."""
        if self.day or self.kind is Kind.PATH:
            return True
        words = [token for token in self.tokens if token.isalpha()]
        if len(self.digits) >= MIN_DIGITS - bool(words) and len(set(self.digits.rstrip("0"))) > 1:
            return True
        if self.kind is Kind.NAME and sum(len(word) > 1 and word not in GENERIC for word in words) > 1:
            return True
        if sum(len(word) == 1 and not word.isascii() for word in words) > 1:
            return True
        personal = self.kind in (Kind.NAME, Kind.NAME_PART, Kind.ID)
        return any(is_distinctive(word, typed=typed and personal) for word in words)


@dataclass(slots=True)
class _Node:
    following: dict[str, "_Node"] = field(default_factory=dict)
    ending: tuple[Identifier, ...] = ()


class Identifiers:
    """A tree of identifiers, word by word: a search takes time for the text, however many patients there are."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._root = _Node()
        self._typed = {value for manifest, name in _TYPED for value in snapshot.read_or_empty(manifest)[name].unique()}
        for identifier in {*_of_subjects(snapshot), *_of_paths(snapshot)}:
            node = self._root
            for token in identifier.tokens:
                node = node.following.get(token) or node.following.setdefault(token, _Node())
            node.ending += (identifier,)

    def find(self, text: str, *, typed: bool = False) -> set[Identifier]:
        """A user `typed` the text, so that none of its words is lus's own. That goes for every value in `_TYPED`."""
        typed = typed or text in self._typed
        tokens, found = tokens_of(text), set[Identifier]()
        for start, token in enumerate(tokens):
            node, end = self._root.following.get(token), start + 1
            if node and not typed and tokens[end : end + 2] == ("et", "al"):
                continue  # The author of a paper that lus cites.
            while node:
                found.update(node.ending)
                node, end = node.following.get(tokens[end]) if end < len(tokens) else None, end + 1
        return {identifier for identifier in found if identifier.is_telling(typed=typed)}

    def withhold(self, text: str) -> str:
        """The text without those of its parts, between slashes and colons, that hold an identifier."""
        if not (found := self.find(text)):
            return text
        parts = re.split(r"(/|: )", text)
        in_parts = [self.find(part) for part in parts]
        if found - set().union(*in_parts):
            return WITHHELD
        return "".join(WITHHELD if hits else part for part, hits in zip(parts, in_parts, strict=True))


def _of_subjects(snapshot: Snapshot) -> Iterator[Identifier]:
    subjects = snapshot.read_or_empty(SUBJECTS)
    subjects = subjects[subjects["source"] != "pocus"]
    for name in set(subjects["name"]):
        yield from _of_name(name, Kind.NAME, Kind.NAME_PART)
    for real_id in set(subjects["real_id"]):
        yield from _of_number(real_id, Kind.ID)
    for kind, column in ((Kind.BIRTH_DATE, "birth_date"), (Kind.STUDY_DATE, "study_date")):
        for day in set(subjects[column].dropna()).difference(_PLACEHOLDER_DATES):
            yield from (Identifier(kind, tokens_of(spelling), day) for spelling in _spellings(day))
    others = {value for values in subjects["other_identifiers"] for value in values if value}
    for value in {*others, *subjects["study_uid"], *subjects["issuer"], *subjects["institution"]}:
        if len(re.findall(r"\d", value)) < MIN_DIGITS - 1:
            yield from _of_name(value, Kind.STAFF_OR_PLACE, Kind.STAFF_OR_PLACE)
        elif not value.startswith(_STANDARD_UID):
            yield from _of_number(value, Kind.NUMBER)


def _of_name(name: str, whole: Kind, part: Kind) -> Iterator[Identifier]:
    # DICOM writes family^given^middle, and puts = between the same name in other scripts.
    for spelling in name.split("="):
        components = [tokens for component in spelling.split("^") if (tokens := tokens_of(component))]
        if len(components) == 1 and len(components[0]) == 2:
            components = [(token,) for token in components[0]]
        yield Identifier(whole, tokens_of(spelling))
        for order in (components[:2], components[1::-1]):
            words = tuple(token for component in order for token in component)
            yield Identifier(whole, words)
            if not GENERIC.issuperset(words):
                yield Identifier(part if len(words) == 1 else whole, ("".join(words),))
        for component in components:
            yield Identifier(part, component)
            yield from (Identifier(part, (token,)) for token in component if token.isalpha())


def _of_number(value: str, kind: Kind) -> Iterator[Identifier]:
    tokens = tokens_of(value)
    yield Identifier(kind, tokens)
    if not GENERIC.issuperset(tokens):
        yield Identifier(kind, tokens_of("".join(tokens)))
    yield from (Identifier(kind, (digits,)) for digits in re.findall(r"(?<![\d.])\d{9,}(?![\d.])", value))
    if value.isdecimal() and len(value) == MIN_DIGITS - 1:
        yield from (Identifier(kind, (word, value)) for word in ("id", "mrn", "patient"))


def _spellings(day: date) -> Iterator[str]:
    year, month = f"{day.year:04}", _MONTHS[day.month - 1]
    yield from (f"{year}{day.month:02}{day.day:02}", day.isoformat())
    for width in (1, 2):
        d, m = f"{day.day:0{width}}", f"{day.month:0{width}}"
        yield from (f"{d}.{m}.{year}", f"{d}/{m}/{year}", f"{m}/{d}/{year}")
        for name in (month, month[:3]):
            yield from (f"{d} {name} {year}", f"{name} {d} {year}")


def _of_paths(snapshot: Snapshot) -> Iterator[Identifier]:
    files, subjects = snapshot.read_or_empty(FILES), snapshot.read_or_empty(SUBJECTS)
    # A skipped file may be a README or a table, whose name anything may have.
    unnamed = set(files.loc[files["status"] == "skipped", "file_id"])
    public = set(subjects.loc[subjects["source"] == "pocus", "clip_id"].str[1:])
    for file_id, sha256, path, member in snapshot.read_or_empty(ORIGINS)[
        ["file_id", "source_sha256", "path", "member"]
    ].to_numpy():
        if file_id not in unnamed:
            full = PurePosixPath(path, member.lstrip("/"))
            yield Identifier(Kind.PATH, tokens_of(str(full)))
            if len(full.parts) > 3 and not snapshot.root.is_relative_to(full.parent):
                yield Identifier(Kind.PATH, tokens_of(str(full.parent)))
            if str(sha256)[:16] not in public:
                yield Identifier(Kind.FILE_NAME, tokens_of(full.name))
                yield Identifier(Kind.FILE_NAME, tokens_of(f"{full.parent.name}/{full.name}"))
