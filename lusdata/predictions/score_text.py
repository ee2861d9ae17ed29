"""The scores in words, for the terminal and for notebooks."""

from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING

from lusdata.wording import count

if TYPE_CHECKING:
    from lusdata.predictions.score import Scores

_LEFT_OUT = {
    "blank": "with nothing in any frame",
    "unknown_patient": "whose patient is unknown",
    "no_site": "with no chest site",
    "other_site": "of other sites, which --sites can name",
}


def describe(result: "Scores") -> Iterator[str]:
    """Line by line."""
    if result.visits:
        yield f"Patient        Visit  Score  Sites  {' '.join(f'{site:>3}' for site in result.sites)}  Missing"
    for visit in result.visits:
        counts = (
            f"{visit.counts.get(site, '-')}{'*' * (site in visit.confluent_sites)}".rjust(3) for site in result.sites
        )
        seen = f"{len(visit.counts)}/{len(result.sites)}"
        yield (
            f"{visit.patient_id:13}  {visit.visit_order or '?':>5}  {visit.score:5}  "
            f"{seen:>5}  {' '.join(counts)}  {' '.join(visit.missing_sites)}".rstrip()
        )
    doubtful = sorted({visit.patient_id for visit in result.visits if visit.doubt})
    for applies, note in (
        (
            any(not v.complete for v in result.visits),
            "A missing site is not a zero: such a visit's true score may be higher.",
        ),
        (any(v.confluent_sites for v in result.visits), "* Confluent lines, which count as one each."),
        (
            any(v.visit is None for v in result.visits),
            "A patient's clips that name no visit are taken as one. A `visit` group in the pattern tells visits apart.",
        ),
        (bool(doubtful), f"Doubtful identities: {', '.join(doubtful)}."),
    ):
        if applies:
            yield note
    for reason, number in Counter(clip.reason for clip in result.left_out).items():
        others = sorted({clip.site or "" for clip in result.left_out if clip.reason == reason == "other_site"})
        yield f"Left out: {count(number, 'clip')} {_LEFT_OUT[reason]}{': ' * bool(others)}{', '.join(others)}."
    yield f"Wrote {result.table}, with {count(len(result.visits), 'visit')}, and {count(len(result.charts), 'chart')}."
