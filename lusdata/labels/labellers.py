"""Who or what made a label, as far as the user or the file says."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass

from lusdata.errors import LusError
from lusdata.manifests.schemas import LabellerKind

UNNAMED = "unnamed"
SOME_MODEL = "model"
"""Stands for a model whose name the file does not give."""

EXPORT_CREDIT = "Labellers by picture: "
"""Starts the `contributor` of our exports, which name a labeller on each picture."""

_MAX_NAME_LENGTH = 80
_ADDRESS_OR_PATH = re.compile(r"[@/\\\x00-\x1f]|\.(json|xml|csv|txt|zip|png|jpe?g|dcm|mp4)\b", re.IGNORECASE)
# Tools fill in their own name as the contributor, whoever uses them.
_NOBODY = re.compile(
    r"(label ?studio|labelme|labelbox|cvat|datumaro|roboflow|fiftyone|make ?sense|supervisely|coco)\b.*"
    r"|unknown|none|null|na|anonymous|contributor|\W*",
    re.IGNORECASE,
)
_MODEL_NAME = re.compile(r"(?<![a-z])(model|simulator|detector)(?![a-z])", re.IGNORECASE)
_MODEL_MADE = re.compile(r"(?<!not )\b(model|machine|auto|pseudo|ai)[- ](label|annotat|generat)", re.IGNORECASE)


def stated_name(text: object) -> str:
    """A labeller's name as a file gives it; empty if that names nobody, or is an e-mail address or a path."""
    name = re.sub(r"\S+@\S+", "", text) if isinstance(text, str) else ""
    name = _tidy(name).strip(" ,;")
    return "" if len(name) > _MAX_NAME_LENGTH or _ADDRESS_OR_PATH.search(name) or _NOBODY.fullmatch(name) else name


def stated_kind(contributor: object, description: object) -> str:
    """`model` if a file's header says so. A header is never evidence of a person."""
    return "model" if _MODEL_NAME.search(str(contributor)) or _MODEL_MADE.search(str(description)) else ""


def checked_name(name: str) -> str:
    """A name that the user chose, fit for the manifests."""
    name = _tidy(name)
    if not 0 < len(name) <= _MAX_NAME_LENGTH or _ADDRESS_OR_PATH.search(name):
        raise LusError(
            f"{name!r} cannot name a labeller: the name is shared with the labels. Use up to {_MAX_NAME_LENGTH} "
            "characters, such as `rater-1`, and no e-mail address, path or file name."
        )
    return name


def _tidy(name: str) -> str:
    return " ".join(unicodedata.normalize("NFC", name).split())


def checked_kind(kind: str) -> str:
    if kind not in tuple(LabellerKind):
        raise LusError(f"A labeller's kind is one of {', '.join(LabellerKind)}, not {kind!r}.")
    return kind


@dataclass(frozen=True)
class Attribution:
    """The user's word comes first, then the file's, then what the workspace knows of the labeller."""

    labeller: str | None
    kind: str | None
    known_names: dict[str, str]
    """By their case-folded form, so that `Ann` and `ann` are one labeller."""
    known_kinds: dict[str, str]

    @classmethod
    def of(cls, labeller: str | None, kind: str | None, earlier: Iterable[tuple[str, str]]) -> "Attribution":
        """`earlier` gives the labeller and kind of the work that is there."""
        known = sorted(set(earlier), key=lambda pair: list(LabellerKind).index(pair[1]), reverse=True)
        return cls(
            None if labeller is None else checked_name(labeller),
            None if kind is None else checked_kind(kind),
            {name.casefold(): name for name, _ in known},
            {name: own for name, own in known if name != UNNAMED and own != "unknown"},
        )

    def name(self, stated: str) -> str:
        name = self.labeller or stated or UNNAMED
        return self.known_names.setdefault(name.casefold(), name)

    def kind_of(self, name: str, stated: str) -> str:
        return self.kind or stated or self.known_kinds.get(name, "unknown")


def refuse_overwrite(labeller: str, count: int, noun: str) -> LusError:
    return LusError(
        f"Nothing was imported: `{labeller}` has already labelled {count:,} of these {noun} differently, and the "
        "input does not show that this is the same labeller's work. For another rater, add `--labeller NAME`; "
        "for a correction, add `--replace`."
    )
