"""Look-alike clips that a steward has judged to be two recordings. `fingerprints.distinct_from` stores them."""

from collections.abc import Callable, Iterable

import pandas as pd

from lusdata.advice import Command
from lusdata.errors import LusError
from lusdata.manifests.schemas import FINGERPRINTS

ClipPair = tuple[str, str]


def dismissed_pairs(fingerprints: pd.DataFrame) -> set[frozenset[str]]:
    """The dismissed pairs of clip ids in the `fingerprints` manifest."""
    rows = fingerprints[["clip_id", "distinct_from"]].dropna()
    return {frozenset((clip, other)) for clip, others in rows.itertuples(index=False) for other in others}


def pruned_dismissals(fingerprints: pd.DataFrame, stays: Callable[[str], bool]) -> pd.DataFrame:
    """The `fingerprints` manifest, with `distinct_from` naming only the clips that stay."""
    return FINGERPRINTS.rows(
        row | {"distinct_from": list(filter(stays, row["distinct_from"] or ())) or None}
        for row in FINGERPRINTS.records(fingerprints)
    )


def with_dismissals(
    fingerprints: pd.DataFrame, *, dismiss: Iterable[ClipPair], undismiss: Iterable[ClipPair]
) -> pd.DataFrame:
    """The `fingerprints` manifest with these pairs added and taken away, and without those of forgotten clips."""
    clips = set(fingerprints["clip_id"])
    added, removed = set(map(frozenset, dismiss)), set(map(frozenset, undismiss))
    for pair in added | removed:
        if len(pair) != 2 or not pair <= clips:
            problem = f"{':'.join(sorted(pair - {''}))} does not name two clips of this workspace."
            raise LusError(problem, "Give two clip ids as {} prints them.", Command.SPLIT)
    # Both clips carry the pair, so that it outlives the rewriting of either one's row.
    others: dict[str, list[str]] = {}
    for one, other in sorted(map(sorted, (dismissed_pairs(fingerprints) | added) - removed)):
        if one in clips and other in clips:
            others.setdefault(one, []).append(other)
            others.setdefault(other, []).append(one)
    column = pd.Series([others.get(clip) for clip in fingerprints["clip_id"]], fingerprints.index, dtype=object)
    return fingerprints.assign(distinct_from=column)
