"""Clips as the duplicate search sees them: landmarks and thumbnails, plain or distorted."""

import logging
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import count, product

from lusdata.advice import Advice
from lusdata.curation.duplicates.propose import Ints, Pair, propose_any_way_up
from lusdata.curation.duplicates.views import Shape, View
from lusdata.errors import LusError
from lusdata.geometry import Grey
from lusdata.manifests.frames import frame_path, read_frame
from lusdata.manifests.schemas import CLIPS, FINGERPRINTS, FRAMES
from lusdata.preprocess.fingerprint import Landmarks, clip_landmarks, decode_fingerprint, flipped, key_frames, thumbnail
from lusdata.workspace.workspace import Workspace

ThumbnailReader = Callable[[str, int], Grey]
"""Takes a clip's id and a frame's index."""

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class SearchedClip:
    number: int
    """Its position among the clips that are searched."""
    clip_id: str
    patient_id: str
    frames: list[int]
    """The indices of the frames that are not blank."""
    landmarks: Landmarks
    cine_sha256: str | None
    """The hash of its frames. None if they never change, since such a picture may be a scanner's own screen."""
    view: View = field(default_factory=View)
    """The distortion under which its landmarks were found, and under which its frames are compared."""

    def flipped(self, flip: int) -> "SearchedClip":
        return replace(self, landmarks=flipped(self.landmarks, flip), view=replace(self.view, flip=flip))


def thumbnail_reader(workspace: Workspace) -> ThumbnailReader:
    @lru_cache(maxsize=1024)
    def read(clip_id: str, frame_index: int) -> Grey:
        return thumbnail(read_frame(workspace.root / frame_path(clip_id, frame_index)))

    return read


def searchable_clips(
    workspace: Workspace, read: ThumbnailReader, patient_ids: Container[str] | None = None
) -> Iterator[SearchedClip]:
    """The clips that are neither excluded nor wholly blank. By default, those of every patient."""
    fingerprints = workspace.read(FINGERPRINTS)
    frames = workspace.read(FRAMES, ["clip_id", "frame_index", "sha256", "blank"])
    by_clip = frames[~frames["blank"]].groupby("clip_id")
    shown, n_pictures = by_clip["frame_index"].unique().to_dict(), by_clip["sha256"].nunique().to_dict()
    stored = dict(zip(fingerprints["clip_id"], fingerprints["fingerprint"], strict=True))
    clips = workspace.read(CLIPS, ["clip_id", "patient_id", "frames_sha256", "excluded"])
    numbers = count()
    for clip_id, patient_id, sha256, excluded in clips.to_numpy():
        if excluded or clip_id not in shown or (patient_ids is not None and patient_id not in patient_ids):
            continue
        indices = shown[clip_id].tolist()
        landmarks = decode_fingerprint(stored.get(clip_id) or b"")
        # A fingerprint that is missing, of another format or of other frames is made afresh.
        if landmarks is None or not set(landmarks["frame"].tolist()) <= set(indices):
            try:
                landmarks = clip_landmarks({key: read(clip_id, key) for key in key_frames(indices, len(indices))})
            except LusError as error:
                _log.warning(Advice("{} could not be searched for duplicates. {}", clip_id, error.message))
                continue
        yield SearchedClip(
            next(numbers), clip_id, patient_id, indices, landmarks, sha256 if n_pictures[clip_id] > 1 else None
        )


def in_shapes(clip: SearchedClip, shapes: Iterable[Shape], read: ThumbnailReader, *, frames: int) -> list[SearchedClip]:
    """The clip as it is, then in each shape. No fingerprint holds those landmarks, so a few `frames` give them."""
    try:
        shown = {index: read(clip.clip_id, index) for index in key_frames(clip.frames, len(clip.frames), most=frames)}
    except LusError:
        return [clip]  # The audit names the frames that cannot be read.
    return [clip] + [
        replace(clip, landmarks=clip_landmarks({index: view.of(small) for index, small in shown.items()}), view=view)
        for view in map(View, shapes)
    ]


def distorted_pairs(
    views: Sequence[Sequence[SearchedClip]], owners: Ints, known: Iterable[Pair] = ()
) -> Iterator[tuple[SearchedClip, SearchedClip]]:
    """Pairs that may be alike once one clip is flipped or reshaped. `views` has each clip `in_shapes`.

    The `known` pairs come in every view.
    """
    pool = [view for of_clip in views for view in of_clip]
    proposed = propose_any_way_up([view.landmarks for view in pool], owners[[view.number for view in pool]])
    candidates = [(pool[one], pool[other], flip) for (one, other), flip in proposed]
    candidates += [candidate for one, other in known for candidate in product(views[one], views[other], range(4))]
    for one, other, flip in candidates:
        shapes = one.view.shape, other.view.shape
        if Shape.PLAIN in shapes and (flip or shapes[0] != shapes[1]):
            yield one, other.flipped(flip)
