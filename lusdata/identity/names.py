"""Telling real ids and names from the placeholders that scanners and anonymisers write."""

import re
import unicodedata

_PLACEHOLDER = re.compile(
    r"0*|x+|(ano(n|nym(ous|i[sz]ed|e|o)?)|unk(nown)?|unbekannt|inconnu|sconosciuto|desconocido|unidentified|no(ne)?|na|nan|null|nil"
    r"|not(set|given|available|specified|applicable)|missing|empty|blank|default|dummy|removed|redacted|deleted"
    r"|deidentified|te?mp(orary)?|test|demo|emergency|new|patient|pid|id|mrn|name|(first|last)name)+"
)


def words(text: str) -> list[str]:
    """Lower case, without accents or punctuation."""
    plain = "".join(c for c in unicodedata.normalize("NFKD", text.casefold()) if not unicodedata.combining(c))
    return re.findall(r"[^\W_]+", plain)


def is_placeholder(text: str) -> bool:
    """`ANONYMOUS`, `no id` and `0000` are placeholders; `ANON017`, which tells patients apart, is not."""
    joined = "".join(words(text))
    return len(joined) <= 64 and _PLACEHOLDER.fullmatch(joined) is not None


def comparable_id(real_id: str) -> str:
    """Case and surrounding spaces do not matter. Leading zeros do."""
    return real_id.strip().casefold()


def comparable_name(name: str) -> tuple[str, ...]:
    """The first word of the family and of the given name, in either order; empty for a placeholder."""
    if is_placeholder(name):
        return ()
    parts = [found for part in name.split("=")[0].split("^")[:2] if (found := words(part))]
    return tuple(sorted(parts[0] if len(parts) == 1 else [part[0] for part in parts]))


def names_differ(one: str, other: str) -> bool:
    """Both are real, and they have no word in common."""
    return not (is_placeholder(one) or is_placeholder(other)) and set(words(one)).isdisjoint(words(other))
