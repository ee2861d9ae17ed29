"""Text as a list of words and numbers, and which words could be anyone's."""

import re
import unicodedata
from functools import cache
from importlib.resources import files

Tokens = tuple[str, ...]

_UNSPACED = "\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
"""Scripts in which a name runs on into the next word, so that each character counts as one."""

_TOKEN = re.compile(
    rf"""
    (?<![^\W_])(?:19|20)\d{{6}}(?=\d{{4}}(?:\d\d)?(?![^\W_]))  # The date in a date and time.
    | (?<![^\W_])[a-z]?[0-9a-f]{{10,}}(?![^\W_])               # A hash or pseudonym, whole: its digits mean nothing.
    | \d+(?:\.\d+)*                                            # Nor do those of a decimal, version or UID.
    | [{_UNSPACED}]
    | [^\W\d_{_UNSPACED}]+
    """,
    re.VERBOSE,
)
_ACCENTS = re.compile("[\u0300-\u036f]")
_JSON_ESCAPE = re.compile(r"\\u([0-9a-fA-F]{4})")

GENERIC = frozenset(
    """
    anon anonymized anonymised anonymous blank case compressed default demo dummy emergency example female first
    firstname given last lastname male name new no noname none not null patient phantom pseudonym redacted removed
    model sample samples subject temp test testing unknown unnamed volunteer
    admin dr doctor md miss mr mrs ms operator physician prof sonographer user
    and de der for la of saint san st the van von
    cardiology care center centre central city clinic clinical college community county department dept general
    health healthcare hospital icu imaging institute institution intensive lab medical medicine memorial national
    cardiac children childrens dialysis heart internal kidney nephrology paediatric pediatric pulmonary renal
    respiratory surgery surgical teaching
    radiology regional research royal school site state station trust unit university ward
    aline alines bacterial bline blines chest covid echo healthy line lines lung lus normal pleura pneumonia pocus
    regular scan ultrasound us viral
    acuson alpinion aloka atl butterfly canon chison clarius co corp corporation esaote fujifilm ge hitachi inc konica
    ltd medison mindray minolta philips samsung siemens sonoscape sonosite supersonic system systems terason toshiba
    vingmed zonare affiniti aplio edge epiq logiq lumify mylab sequoia sparq turbo venue vivid voluson vscan xario
    ada amd apple cpu cuda geforce gold gpu intel linux nvidia matplotlib pandas products silver software
    tesla windows xeon
    """.split()  # noqa: SIM905
)
"""Placeholders, titles, and the words in the names of hospitals, scanners and computers."""


def tokens_of(text: str) -> Tokens:
    """Without case, accents or punctuation: `Müller^Zoë` and `muller_zoe` are the same."""
    text = _JSON_ESCAPE.sub(lambda escape: chr(int(escape[1], 16)), text)
    if not text.isascii():
        text = unicodedata.normalize("NFC", _ACCENTS.sub("", unicodedata.normalize("NFKD", text)))
    return tuple(_TOKEN.findall(text.casefold()))


def is_distinctive(word: str, *, typed: bool) -> bool:
    """Whether finding this word alone means that someone's name or id got there.

    In text that a user `typed`, `Small` or `Best` may be a name. Elsewhere it is one of lus's own words.
    """
    return len(word) >= 3 and word.isalpha() and word not in GENERIC and (typed or word not in _ordinary_words())


@cache
def _ordinary_words() -> frozenset[str]:
    lines = files(__package__).joinpath("ordinary_words.txt").read_text(encoding="utf-8").splitlines()
    return frozenset(word for line in lines if not line.startswith("#") for word in line.split())
