"""The duplicate search: propose from fingerprints, align the landmarks, then confirm on the frames."""

import logging
from functools import lru_cache
from itertools import pairwise

import pandas as pd

from lusdata.curation.duplicates.compare import Comparison, Reader, SearchedClip
from lusdata.curation.duplicates.dismissals import dismissed_pairs
from lusdata.curation.duplicates.propose import Pair, obvious_pairs, propose
from lusdata.display import progress
from lusdata.errors import LusError
from lusdata.geometry import Grey
from lusdata.manifests.frames import frame_path, read_frame
from lusdata.manifests.schemas import CLIPS, FINGERPRINTS, FRAMES, LINKS
from lusdata.preprocess.fingerprint import clip_landmarks, decode_fingerprint, key_frames, thumbnail
from lusdata.workspace.workspace import Workspace

_COLUMNS = {"clip_id": str, "other_clip_id": str, "patient_id": str, "other_patient_id": str, "similarity": float}

_log = logging.getLogger(__name__)


def find_duplicates(workspace: Workspace) -> pd.DataFrame:
    """The pairs of clips that show one recording under two patients. Nothing is written, and private/ is not read.

    Columns: `clip_id`, `other_clip_id`, their `patient_id` (the lesser) and `other_patient_id`, and `similarity`,
    from 0.5 to 1. Blank frames, excluded clips and dismissed pairs are left out. Beyond 200 pairs, the list may
    hold only enough of them to tie the same patients.
    """

    @lru_cache(maxsize=1024)
    def read(clip_id: str, frame_index: int) -> Grey:
        return thumbnail(read_frame(workspace.root / frame_path(clip_id, frame_index)))

    fingerprints = workspace.read(FINGERPRINTS)
    clips = _searchable_clips(workspace, fingerprints, read)
    place = {clip.clip_id: number for number, clip in enumerate(clips)}

    def pair_of(one: str, other: str) -> Pair:
        return min(place[one], place[other]), max(place[one], place[other])

    stored = workspace.read(LINKS, ["clip_id", "other_clip_id", "similarity"]).dropna().itertuples(index=False)
    known = {pair_of(one, other): score for one, other, score in stored if one in place and other in place}
    dismissed = {pair_of(*pair) for pair in dismissed_pairs(fingerprints) if sum(c in place for c in pair) == 2}
    comparison = Comparison(clips, read, known, dismissed)
    for pair in _identical_cines(workspace, clips):
        comparison.accept(pair, 1.0)
    landmarks = [clip.landmarks for clip in clips]
    with progress("Searching for duplicates", 3) as advance:
        # Plain copies come first: once their patients are tied, the full search passes over their many matches.
        for search in (obvious_pairs, propose):
            comparison.offer(search(landmarks, comparison.owners))
            advance(1)
        comparison.offer(sorted(known))
        comparison.settle_doubts()

    rows = []
    for pair, score in comparison.found.items():
        one, other = sorted((clips[number] for number in pair), key=lambda clip: clip.patient_id)
        rows.append((one.clip_id, other.clip_id, one.patient_id, other.patient_id, round(score, 2)))
    return pd.DataFrame(sorted(rows), columns=list(_COLUMNS)).astype(_COLUMNS)


def _searchable_clips(workspace: Workspace, fingerprints: pd.DataFrame, read: Reader) -> list[SearchedClip]:
    frames = workspace.read(FRAMES, ["clip_id", "frame_index", "blank"])
    shown = frames[~frames["blank"]].groupby("clip_id")["frame_index"].unique().to_dict()
    stored = dict(zip(fingerprints["clip_id"], fingerprints["fingerprint"], strict=True))
    clips = []
    for clip_id, patient_id, excluded in workspace.read(CLIPS, ["clip_id", "patient_id", "excluded"]).to_numpy():
        if excluded or clip_id not in shown:
            continue
        indices = shown[clip_id].tolist()
        landmarks = decode_fingerprint(stored.get(clip_id) or b"")
        # A fingerprint that is missing, of another format or of other frames is made afresh.
        if landmarks is None or not set(landmarks["frame"].tolist()) <= set(indices):
            try:
                landmarks = clip_landmarks({key: read(clip_id, key) for key in key_frames(indices, len(indices))})
            except LusError as error:
                _log.warning("%s could not be searched for duplicates. %s", clip_id, error)
                continue
        clips.append(SearchedClip(clip_id, patient_id, indices, landmarks))
    return clips


def _identical_cines(workspace: Workspace, clips: list[SearchedClip]) -> list[Pair]:
    """These need no landmarks, however dark they are. A picture that never changes may be a scanner's own screen."""
    frames = workspace.read(FRAMES, ["clip_id", "sha256", "blank"])
    pictures = frames[~frames["blank"]].groupby("clip_id")["sha256"].nunique().to_dict()
    hashes = dict(workspace.read(CLIPS, ["clip_id", "frames_sha256"]).to_numpy())
    copies: dict[str, dict[str, int]] = {}
    for number, clip in enumerate(clips):
        if pictures[clip.clip_id] > 1:
            copies.setdefault(hashes[clip.clip_id], {}).setdefault(clip.patient_id, number)
    return [pair for by_patient in copies.values() for pair in pairwise(by_patient.values())]
