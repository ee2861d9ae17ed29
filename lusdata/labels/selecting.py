"""Choosing the frames to label next, and writing them as a folder that a labelling tool opens."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from dataclasses import replace as changed
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lusdata.disk import StrPath
from lusdata.display import progress
from lusdata.errors import LusError
from lusdata.geometry import Grey
from lusdata.labels import shapes, writing
from lusdata.labels.guesses import remember_guesses
from lusdata.labels.labellers import SOME_MODEL, checked_name
from lusdata.labels.placing import clip_geometry
from lusdata.labels.work import coco_fields
from lusdata.manifests.frames import read_frame
from lusdata.manifests.schemas import REVIEWS
from lusdata.workspace.cohort import require_sound_split
from lusdata.workspace.exports import record_export
from lusdata.workspace.workspace import Workspace

STARTING_FILE = "labels.json"

_FINE_TUNING = ("train", "val", "test")
_CANDIDATES = 4
_THUMBNAIL = (22, 16)
_BATCH = 8
_OUTLINE_TOLERANCE_PIXELS = 3


@dataclass(frozen=True)
class Guess:
    """A B-line that a model proposes, in frame pixels."""

    box_xyxy: shapes.Box
    score: float
    mask: NDArray[np.float32] | None = None
    """The chance that each part of the box belongs to the line, on a grid of any size. It becomes an outline."""


Guesser = Callable[[Sequence[Grey]], Sequence[Sequence[Guess]]]
"""Gives the guesses for each of some frames."""


@dataclass(frozen=True)
class Selection:
    folder: Path
    frame_ids: tuple[int, ...]
    patients: int
    clips: int
    guesses: int
    guessed_frames: int
    """The frames that the model was shown: those of training patients."""


def select_frames(
    out: StrPath = "to_label",
    *,
    workspace: StrPath = ".",
    n: int = 84,
    seed: int = 0,
    guess: Guesser | None = None,
    model: str = SOME_MODEL,
) -> Selection:
    """Write `n` unlabelled frames, or as many as there are, to a new folder.

    They are spread evenly over the fine-tuning patients, then over each patient's clips, then over each clip's time.
    `guess` gives a starting point on training patients' frames, recorded under the name `model`. It has no say in
    which frames are chosen.
    """
    opened, out, model = Workspace.open(workspace), Path(out), checked_name(model)
    if n < 1 or seed < 0:
        raise LusError("The number of frames is at least 1, and the seed at least 0.")
    writing.require_own_place(opened, out)
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise LusError(f"{out} is not an empty folder, and may hold someone's work. Name a new one with `--out`.")
    require_sound_split(opened)
    frames = _choose(opened, n, np.random.default_rng(seed))
    shown = frames[frames["split"] == "train"] if guess else frames.iloc[:0]
    guesses = _guesses(opened, shown, guess, model) if guess else {}
    if any(guesses.values()):
        remember_guesses(opened, {frame_id: tuple(sorted(own)) for frame_id, own in guesses.items()})
    annotations = [
        {"image_id": frame_id, **coco_fields(shape), "score": score, "guessed_by": model}
        for frame_id, own in guesses.items()
        for shape, score in own.items()
    ]
    document = writing.coco_document(
        frames,
        info={"description": "Lung ultrasound frames to label.", "lus_kind": "selection"},
        image_fields={frame_id: {"reviewed": False} for frame_id in frames["frame_id"]},
        annotations=annotations,
        with_images=True,
    )
    try:
        writing.copy_frames(opened, frames, out / writing.IMAGES)
        (out / ".gitignore").write_text("*\n")
        writing.write_document(out / STARTING_FILE, document)
    except OSError as error:
        raise LusError(
            f"Cannot write to {out}: {error.strerror}. Give --out a folder that you can write to."
        ) from error
    record_export(opened, kind="selection", path=out, clip_ids=frames["clip_id"])
    patients, clips = frames["patient_id"].nunique(), frames["clip_id"].nunique()
    return Selection(out, tuple(frames["frame_id"].tolist()), patients, clips, len(annotations), len(shown))


def _choose(workspace: Workspace, n: int, random: np.random.Generator) -> pd.DataFrame:
    frames = writing.licensed_frames(workspace, all_modes=False)
    frames = frames[frames["split"].isin(_FINE_TUNING) & ~frames["blank"]]
    is_labelled = frames["frame_id"].isin(workspace.read(REVIEWS)["frame_id"])
    labelled = frames[is_labelled]
    # A frozen picture repeats in the file, and is worth labelling once.
    frames = frames[~frames["sha256"].isin(labelled["sha256"])].drop_duplicates("sha256")
    if frames.empty:
        raise LusError("The fine-tuning patients have no unlabelled frame left that is not blank. See `lus status`.")
    by_patient = frames.groupby("patient_id")
    done = Counter(labelled["patient_id"]) + Counter(labelled["clip_id"])
    chosen = []
    with progress("Choosing frames", min(n, len(frames))) as advance:
        for patient_id, share in _deal(n, Counter(frames["patient_id"]), done, random).items():
            own = by_patient.get_group(patient_id)
            seen: list[NDArray[np.float32]] = []
            for clip_id, count in _deal(share, Counter(own["clip_id"]), done, random).items():
                paths = own.loc[own["clip_id"] == clip_id, "path"].to_numpy()
                for stretch in np.array_split(paths, count):
                    chosen.append(_most_novel(workspace, random.permutation(stretch)[:_CANDIDATES].tolist(), seen))
                    advance(1)
    return frames[frames["path"].isin(chosen)]


def _deal(n: int, available: Mapping[str, int], done: Counter[str], random: np.random.Generator) -> Counter[str]:
    """Share `n` out like cards, starting with those that have the fewest labels."""
    waiting = sorted(random.permutation(sorted(available)).tolist(), key=done.__getitem__)
    shares: Counter[str] = Counter()
    while waiting and (left := n - shares.total()):
        shares.update(waiting[:left])
        waiting = [name for name in waiting if shares[name] < available[name]]
    return shares


def _most_novel(workspace: Workspace, paths: list[str], seen: list[NDArray[np.float32]]) -> str:
    """The frame that is least like the last ones seen, which it joins."""
    frames = (read_frame(workspace.root / path) for path in (paths if seen else paths[:1]))
    small = [cv2.resize(frame, _THUMBNAIL, interpolation=cv2.INTER_AREA).astype(np.float32) for frame in frames]
    best = int(np.argmax([min((np.abs(one - other).mean() for other in seen[-32:]), default=0) for one in small]))
    seen.append(small[best])
    return paths[best]


def _guesses(
    workspace: Workspace, frames: pd.DataFrame, guess: Guesser, model: str
) -> dict[int, dict[shapes.BLine, float]]:
    """Each frame's guesses, cut to the scan area as an import would cut them, and their scores."""
    geometry = clip_geometry(workspace)
    rows = frames[["frame_id", "clip_id", "path", "sha256"]].to_numpy().tolist()
    found: dict[int, dict[shapes.BLine, float]] = {}
    with progress("Guessing", len(rows)) as advance:
        for start in range(0, len(rows), _BATCH):
            batch = rows[start : start + _BATCH]
            guesses = guess([read_frame(workspace.root / path, sha256) for _, _, path, sha256 in batch])
            for (frame_id, clip_id, _, _), own in zip(batch, guesses, strict=True):
                found[frame_id] = {}
                for one in own:
                    # A guess in the padding is of no use to a labeller.
                    with suppress(shapes.ImpossibleShapeError):
                        shape = shapes.placed(_shape(one), (1, 1), (0, 0), geometry[clip_id].area_xyxy)
                        found[frame_id][changed(shape, guessed_by=model)] = round(float(one.score), 3)
            advance(len(batch))
    return found


def _shape(guess: Guess) -> shapes.BLine:
    """With few enough corners to drag by hand, and the box that a tool would take from them."""
    box = shapes.from_polygons([], guess.box_xyxy)
    if guess.mask is None:
        return box
    x, y, width, height = box.bbox
    inside = cv2.resize(guess.mask, (max(1, round(width)), max(1, round(height)))) >= 0.5
    contours, _ = cv2.findContours(inside.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    if not contours:
        return box
    corners = cv2.approxPolyDP(max(contours, key=cv2.contourArea), _OUTLINE_TOLERANCE_PIXELS, True)[:, 0]
    return shapes.from_polygons([np.add(corners, (x + 0.5, y + 0.5)).ravel().tolist()]) if len(corners) > 2 else box
