"""Phrases that messages and pages share."""

import re

_MARKDOWN = re.compile(r"([\\`*_\[\]<>|&!#~$])")
_NEEDS_PRIVATE = re.compile(
    r"`lus (ingest|merge|patients (lookup|link|unlink|confirm)|clips (held|release|template|describe))\b"
)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def markdown_text(text: str) -> str:
    """On one line, and with nothing that Markdown would take for markup."""
    return _MARKDOWN.sub(r"\\\1", " ".join(text.split()))


def without_private(advice: str) -> str:
    """The advice for a shared copy: sentences that name a command which needs private/ give way to the steward."""
    sentences = re.split(r"(?<=\.) ", advice)
    kept = [sentence for sentence in sentences if not _NEEDS_PRIVATE.search(sentence)]
    if kept == sentences:
        return advice
    return " ".join([*kept, "Ask the steward of the original workspace for what needs private/."])
