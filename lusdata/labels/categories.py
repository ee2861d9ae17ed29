"""What the names that labellers give their shapes mean: B-line, confluent B-lines, pleura, or something else."""

import re
from collections.abc import Collection
from enum import Enum, auto

from lusdata.advice import Option
from lusdata.errors import LusError
from lusdata.spreadsheets import column_name


class Meaning(Enum):
    B_LINE = auto()
    CONFLUENT = auto()
    PLEURA = auto()
    OTHER = auto()
    """Known not to be a B-line, and not stored."""


B_LINES = frozenset({Meaning.B_LINE, Meaning.CONFLUENT})
STORED = B_LINES | {Meaning.PLEURA}

# These match a name in lower case, without spaces and punctuation.
_B_LINE = "blines?"
_NO_B_LINE = f"(no|non|not|without){_B_LINE}"
_MERGED = "(confluen(t|ce)|coalesc(ent|ence|ed|ing)|merg(ed|ing)|fused)"
_SINGLE = f"(single|separated?|discrete|isolated|individual|no[nt]{_MERGED})"
_NAMES = {
    Meaning.B_LINE: f"{_SINGLE}?{_B_LINE}|{_B_LINE}{_SINGLE}",
    Meaning.CONFLUENT: f"(is)?{_MERGED}(b|b?lines?)?|{_B_LINE}{_MERGED}|whitelungs?",
    Meaning.PLEURA: "(normal|regular|irregular|thickened)?pleura[el]?(lines?)?",
    Meaning.OTHER: f"other|background|[aez]lines?|ribs?(shadows?)?|(subpleural)?consolidations?|(pleural)?effusions?"
    f"|airbronchograms?|diaphragm|liver|spleen|heart|{_NO_B_LINE}",
}
_MENTIONS_B_LINE = re.compile(r"(^|_)b_?lines?")
_YES = ("true", "yes", "1")


def meaning_of(name: str) -> Meaning | None:
    """What a name means in any case and spacing, and with any number after it. None if lus does not know it.

    >>> meaning_of("White lung").name, meaning_of("pleural_line 2").name, meaning_of("B-lien")
    ('CONFLUENT', 'PLEURA', None)
    """
    letters = _squeezed(name).rstrip("0123456789")
    return next((meaning for meaning, pattern in _NAMES.items() if re.fullmatch(pattern, letters)), None)


def says_confluent(attribute: str, value: object) -> bool:
    """Whether an attribute or flag marks its B-line as confluent, as `confluent: true` and `type: confluent` do."""
    if meaning_of(attribute) is Meaning.CONFLUENT and _squeezed(str(value)) in _YES:
        return True
    return meaning_of(str(value)) is Meaning.CONFLUENT


def says_reviewed(tag: str) -> bool:
    """Whether a tag or flag on a whole picture marks it as finished."""
    return bool(re.fullmatch(f"reviewed|{_NO_B_LINE}", _squeezed(tag)))


def says_b_lines(tag: str) -> bool:
    """Whether a tag or flag on a whole picture says that it shows B-lines, as `white lung` and `3+ B-lines` do."""
    if meaning := meaning_of(tag):
        return meaning in B_LINES
    return bool(_MENTIONS_B_LINE.search(column_name(tag)))


def find_meanings(
    used: set[str], declared: set[str], chosen: Collection[str], *, b_lines_optional: bool
) -> dict[str, Meaning]:
    """The meaning of each of an input's categories that has one. An input whose B-lines are in doubt is refused.

    Args:
        used: The categories that were drawn.
        declared: Those that the labeller could choose from, if the format lists them.
        chosen: The user's `NAME` for a B-line, or `NAME=MEANING`. These add to the names that lus knows.
        b_lines_optional: Accept an input with no category for B-lines, provided that all its names are known.
    """
    categories, stated = used | declared, dict(map(_stated, chosen))
    meanings = {name: meaning for name in categories if (meaning := stated.get(column_name(name), meaning_of(name)))}
    if len(categories) == 1 and not meanings:
        meanings = {name: Meaning.B_LINE for name in categories if name.isdecimal()}
    unknown = used - meanings.keys()
    # Where no B-line could be drawn, as in a job for the pleura alone, their absence says nothing.
    none_for_b_lines = B_LINES.isdisjoint(meanings.values()) and (unknown or not b_lines_optional)
    near_miss = not stated and any(_MENTIONS_B_LINE.search(column_name(name)) for name in unknown)
    not_there = stated.keys() - set(map(column_name, categories))
    if used and (none_for_b_lines or near_miss or not_there):
        listed = ", ".join(f"`{name}`" for name in sorted(categories)[:40])
        raise LusError(
            f"Nothing was imported: it is not clear which shapes are B-lines. The categories are {listed}.",
            "Name each that is a B-line with {}. For the rest, add `=confluent`, `=pleura` or `=other` to the name.",
            Option("categories"),
        )
    return meanings


def _stated(choice: str) -> tuple[str, Meaning]:
    """`2=confluent` as a name and its meaning. A bare name is a B-line, unless lus already stores it as more."""
    name, equals, word = choice.rpartition("=")
    meaning = meaning_of(word)
    if not equals:
        return column_name(choice), meaning if meaning in STORED else Meaning.B_LINE
    if meaning is None:
        raise LusError(f"In `{choice}`, `{word}` means nothing to lus.", "Use B-line, confluent, pleura or other.")
    return column_name(name), meaning


def _squeezed(name: str) -> str:
    return column_name(name).replace("_", "")
