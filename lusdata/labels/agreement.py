"""How far labellers agree where they labelled the same frames or rated the same clips."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import TypeVar

from lusdata.disk import StrPath
from lusdata.labels.shapes import BLine, iou
from lusdata.labels.work import Work, read_work
from lusdata.manifests.schemas import RATINGS
from lusdata.workspace.workspace import Workspace

MATCH_IOU = 0.5

Value = TypeVar("Value")


@dataclass(frozen=True)
class Agreement:
    """Between two labellers. A figure is None where it is undefined."""

    labeller: str
    other_labeller: str
    unit: str
    """`frame` or `clip`."""
    shared: int
    """How many of those both have judged."""
    same_verdict: float
    """The share on which they agree whether there are B-lines."""
    kappa: float | None
    """Cohen's, for that verdict."""
    f1: float | None = None
    """Twice the pairs of boxes that match at IoU 0.5, over the boxes of both."""
    mean_iou: float | None = None
    """Of those pairs."""


def label_agreement(*, workspace: StrPath = ".") -> tuple[Agreement, ...]:
    """The agreement of each pair of labellers with frames or clips in common."""
    opened = Workspace.open(workspace)
    return frame_agreement(read_work(opened)) + clip_agreement(opened)


def frame_agreement(work: Work) -> tuple[Agreement, ...]:
    found = []
    for names, pairs in _pairs((frame_id, name, review.shapes) for (frame_id, name), review in work.items()):
        overlaps = [overlap for one, other in pairs for overlap in _matched_ious(one, other)]
        boxes = sum(len(one) + len(other) for one, other in pairs)
        same, kappa = _verdicts([(bool(one), bool(other)) for one, other in pairs])
        f1, mean_iou = 2 * len(overlaps) / boxes if boxes else None, sum(overlaps) / len(overlaps) if overlaps else None
        found.append(Agreement(*names, "frame", len(pairs), same, kappa, f1, mean_iou))
    return tuple(found)


def clip_agreement(workspace: Workspace) -> tuple[Agreement, ...]:
    ratings = workspace.read(RATINGS, ["clip_id", "labeller", "has_b_lines"]).dropna()
    verdicts = ((clip_id, name, bool(verdict)) for clip_id, name, verdict in ratings.itertuples(index=False))
    return tuple(Agreement(*names, "clip", len(pairs), *_verdicts(pairs)) for names, pairs in _pairs(verdicts))


def _pairs(judged: Iterable[tuple[object, str, Value]]) -> list[tuple[tuple[str, str], list[tuple[Value, Value]]]]:
    """For each two labellers, what they said of the things that both judged."""
    by_thing: dict[object, dict[str, Value]] = defaultdict(dict)
    for thing, labeller, value in judged:
        by_thing[thing][labeller] = value
    pairs = defaultdict(list)
    for said in by_thing.values():
        for one, other in combinations(sorted(said), 2):
            pairs[one, other].append((said[one], said[other]))
    return [(names, pairs[names]) for names in sorted(pairs)]


def _verdicts(pairs: Sequence[tuple[bool, bool]]) -> tuple[float, float | None]:
    same = sum(one == other for one, other in pairs) / len(pairs)
    p, q = (sum(side) / len(pairs) for side in zip(*pairs, strict=True))
    chance = p * q + (1 - p) * (1 - q)
    return same, (same - chance) / (1 - chance) if chance < 1 else None


def _matched_ious(one: Sequence[BLine], other: Sequence[BLine]) -> list[float]:
    """One to one, the closest pairs first."""
    overlaps = [(iou(a.box_xyxy, b.box_xyxy), i, j) for i, a in enumerate(one) for j, b in enumerate(other)]
    matched: dict[int, float] = {}
    taken = set()
    for overlap, i, j in sorted(overlaps, reverse=True):
        if overlap >= MATCH_IOU and i not in matched and j not in taken:
            matched[i] = overlap
            taken.add(j)
    return list(matched.values())
