"""The list of clips as a page gets it: whole at first, and from then on the rows that have changed."""

import threading
from collections import defaultdict
from contextlib import suppress

from lusdata.labels import queues
from lusdata.manifests.schemas import ANNOTATIONS, CLIPS, FRAMES, RATINGS, REVIEWS, SIGNOFFS, SPLITS, ZONE_RATINGS
from lusdata.manifests.table import Record
from lusdata.review.routes import Call, Routes
from lusdata.review.state import Review
from lusdata.workspace import history
from lusdata.workspace.licences import clips_by_terms
from lusdata.workspace.signoff import needs_signoff

routes = Routes()

_AS_STORED = (
    *("clip_id", "version", "frames_sha256", "patient_id", "source", "diagnosis", "scanner", "mode"),
    *("n_frames", "frame_rate_hz", "masks_xyxy", "excluded"),
)


class Catalogue:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._state: object = None
        self._revision = 0
        self._rows: dict[str, Record] = {}
        self._changed_in: dict[str, int] = {}

    def since(self, review: Review, revision: int) -> dict[str, object]:
        with self._lock:
            state = [review.workspace.stamp(path) for path in (history.LOG, CLIPS.path)]
            if state != self._state:
                rows = review.workspace.at_one_version(lambda: _rows(review))
                self._revision += 1
                changed = (c for c in rows.keys() | self._rows.keys() if rows.get(c) != self._rows.get(c))
                self._changed_in |= dict.fromkeys(changed, self._revision)
                self._state, self._rows = state, rows
            clip_ids = [clip_id for clip_id, changed_in in self._changed_in.items() if changed_in > revision]
            return {
                "revision": self._revision,
                "clips": [self._rows[clip_id] for clip_id in clip_ids if clip_id in self._rows],
                "gone": [clip_id for clip_id in clip_ids if revision and clip_id not in self._rows],
            }


def prepare(review: Review) -> None:
    """Make the list while the browser starts. If that fails, the page's own request says why."""
    with suppress(Exception):
        review.part(Catalogue).since(review, 0)


@routes.get("clips")
def clips(call: Call) -> object:
    since = call.params.get("since", "")
    return call.review.part(Catalogue).since(call.review, int(since) if since.isdecimal() else 0)


def _rows(review: Review) -> dict[str, Record]:
    stewards = review.derived(_stewards, SIGNOFFS)
    labelled = review.queried(queues.labelled_clips, CLIPS, FRAMES, REVIEWS, RATINGS, ZONE_RATINGS)
    disputed = review.queried(queues.clips_with_disputed_frames, FRAMES, REVIEWS, ANNOTATIONS)
    disputed = disputed | review.queried(queues.clips_with_disputed_counts, RATINGS)
    return {
        clip_id: row
        | {
            "stewards": stewards.get((clip_id, row["frames_sha256"]), ()),
            "labelled": clip_id in labelled,
            "disputed": clip_id in disputed,
        }
        for clip_id, row in review.derived(_described, CLIPS, SPLITS).items()
    }


def _described(review: Review) -> dict[str, Record]:
    split_of = dict(review.table(SPLITS, "patient_id", "split").to_numpy().tolist())
    clips = review.table(CLIPS)
    kinds = clips_by_terms(clips.drop_duplicates(["source", "licence"]).assign(excluded=False))
    terms_of = {_kind(review.clips[clip_id]): terms for terms, clip_ids in kinds.items() for clip_id in clip_ids}
    to_sign = set(clips.loc[needs_signoff(clips), "clip_id"].tolist())
    return {
        clip_id: {name: clip[name] for name in _AS_STORED}
        | {"visit": _visit(clip), "zone": clip["site"], "split": split_of.get(clip["patient_id"])}
        | {"licence": terms_of[_kind(clip)].name, "refusal": terms_of[_kind(clip)].refusal}
        | {"needs_signoff": clip_id in to_sign}
        for clip_id, clip in review.clips.items()
    }


def _kind(clip: Record) -> tuple[str, str | None]:
    return clip["source"], clip["licence"]


def _visit(clip: Record) -> str | None:
    number = f"Visit {clip['visit_order']}" if clip["visit_order"] else None
    return " · ".join(filter(None, (number, clip["phase"]))) or None


def _stewards(review: Review) -> dict[tuple[str, str], list[str]]:
    found = defaultdict(list)
    for clip_id, sha256, steward in review.table(SIGNOFFS, "clip_id", "frames_sha256", "steward").to_numpy():
        found[clip_id, sha256].append(steward)
    return found
