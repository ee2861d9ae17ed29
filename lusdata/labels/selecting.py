"""Choosing the frames to label next, and writing them as a folder that a labelling tool opens."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lusdata.advice import Command, Option
from lusdata.disk import StrPath, is_occupied, staged_folder
from lusdata.display import progress
from lusdata.errors import LusError
from lusdata.labels import shapes
from lusdata.labels.coco_writer import Entry, annotation_entry
from lusdata.labels.exporting import licensed_frames, require_unmanaged, write_data_set
from lusdata.labels.labellers import UNNAMED_MODEL, checked_name
from lusdata.labels.placing import clip_geometry
from lusdata.labels.pre_annotations import PreAnnotator, as_pre_annotations, remember_drawings
from lusdata.manifests.frames import read_frame
from lusdata.manifests.schemas import REVIEWS, Split
from lusdata.workspace.cohort import require_sound_split
from lusdata.workspace.exports import exports_locked, recorded
from lusdata.workspace.signoff import require_signed
from lusdata.workspace.workspace import Workspace

USUAL_FRAMES = 84
_STARTING_FILE = "labels.json"
_CANDIDATES = 4
"""How many frames of each stretch of a clip are looked at, to pick the least familiar."""
_THUMBNAIL_SIZE = (22, 16)


@dataclass(frozen=True)
class Selection:
    folder: Path
    frame_ids: tuple[int, ...]
    patients: int
    clips: int
    guesses: int
    """The number of pre-annotations."""
    guessed_frames: int
    """The frames that the model was shown: those of training patients."""


def select_frames(
    out: StrPath = "to_label",
    *,
    workspace: StrPath = ".",
    n: int = USUAL_FRAMES,
    seed: int = 0,
    detector: PreAnnotator | None = None,
    model: str = UNNAMED_MODEL,
) -> Selection:
    """Write `n` unlabelled frames, or as many as there are, to a new folder.

    They are spread evenly over the fine-tuning patients, then over each patient's clips, then over each clip's time.
    Their clips must be signed off, unless they are published or simulated.

    Args:
        detector: Pre-annotates the frames of training patients. It has no say in which frames are chosen.
        model: The name under which its pre-annotations are recorded.

    >>> detector = lustrain.load_detector("study/runs/finetune")
    >>> selection = lusdata.select_frames("to_label", workspace="study", n=2, detector=detector)
    >>> len(list(selection.folder.glob("images/*.png")))
    2
    """
    opened, out, model = Workspace.open(workspace), Path(out), checked_name(model)
    if n < 1 or seed < 0:
        raise LusError("The number of frames is at least 1, and the seed at least 0.")
    if detector is not None and not hasattr(detector, "detect"):
        raise LusError(f"{detector!r} is not a loaded detector.", "Pass `detector=lustrain.load_detector(PATH)`.")
    require_unmanaged(opened, out)
    if is_occupied(out):
        problem = f"{out} is not an empty folder, and may hold someone's work."
        raise LusError(problem, "Name a new one with {}.", Option("out"))
    with exports_locked(opened):
        frames = choose_frames(opened, n, seed)
        if frames.empty:
            problem = "The fine-tuning patients have no unlabelled frame left that is not blank."
            raise LusError(problem, "See {}.", Command.STATUS)
        require_signed(opened, frames["clip_id"])
        return _write_selection(opened, out, frames, detector, model)


def choose_frames(workspace: Workspace, n: int = USUAL_FRAMES, seed: int = 0) -> pd.DataFrame:
    """The rows of `licensed_frames` that `select_frames` would write. There are none once all are labelled."""
    require_sound_split(workspace)
    return workspace.at_one_version(lambda: _choose(workspace, n, np.random.default_rng(seed)))


def _write_selection(
    opened: Workspace, out: Path, frames: pd.DataFrame, detector: PreAnnotator | None, model: str
) -> Selection:
    drawn = _pre_annotate(opened, frames[frames["split"] == Split.TRAIN], detector, model) if detector else {}
    if any(drawn.values()):
        remember_drawings(opened, {frame_id: tuple(sorted(b_lines)) for frame_id, b_lines in drawn.items()})
    annotations = [
        annotation_entry(frame_id, b_line, score=confidence, guessed_by=model)
        for frame_id, b_lines in drawn.items()
        for b_line, confidence in b_lines.items()
    ]
    info: Entry = {"description": "Lung ultrasound frames to label.", "lus_kind": "selection"}
    fields: dict[int, Entry] = {frame_id: {"reviewed": False} for frame_id in frames["frame_id"]}
    try:
        with (
            recorded(opened, kind="selection", path=out, clip_ids=frames["clip_id"]),
            staged_folder(out, last=_STARTING_FILE) as folder,
        ):
            (folder / ".gitignore").write_text("*\n")
            path = folder / _STARTING_FILE
            write_data_set(path, opened, frames, info=info, image_fields=fields, annotations=annotations, images=True)
    except OSError as error:
        remedy = "Give {} a folder that you can write to."
        raise LusError(f"Cannot write to {out}: {error.strerror}.", remedy, Option("out")) from error
    patients, clips = frames["patient_id"].nunique(), frames["clip_id"].nunique()
    return Selection(out, tuple(frames["frame_id"].tolist()), patients, clips, len(annotations), len(drawn))


def _choose(workspace: Workspace, n: int, rng: np.random.Generator) -> pd.DataFrame:
    frames = licensed_frames(workspace, all_modes=False)
    frames = frames[frames["split"].isin([Split.TRAIN, Split.VAL, Split.TEST]) & ~frames["blank"]]
    is_labelled = frames["frame_id"].isin(workspace.read(REVIEWS)["frame_id"])
    labelled = frames[is_labelled]
    # A frozen picture repeats in the file, and is worth labelling once.
    frames = frames[~frames["sha256"].isin(labelled["sha256"])].drop_duplicates("sha256")
    by_patient = frames[["patient_id", "clip_id", "path"]].groupby("patient_id")
    done = _sizes(labelled, "patient_id") + _sizes(labelled, "clip_id")
    chosen = []
    with progress("Choosing frames", min(n, len(frames))) as advance:
        for patient_id, share in _deal(n, _sizes(frames, "patient_id"), done, rng).items():
            candidates = by_patient.get_group(patient_id)
            seen: list[NDArray[np.float32]] = []
            for clip_id, count in _deal(share, _sizes(candidates, "clip_id"), done, rng).items():
                paths = candidates.loc[candidates["clip_id"] == clip_id, "path"].to_numpy()
                for stretch in np.array_split(paths, count):
                    chosen.append(_most_novel(workspace, rng.permutation(stretch)[:_CANDIDATES].tolist(), seen))
                    advance(1)
    return frames[frames["path"].isin(chosen)]


def _sizes(frames: pd.DataFrame, column: str) -> Counter[str]:
    """How many of the frames each patient or clip has."""
    sizes = frames[column].value_counts()
    return Counter(dict(zip(sizes.index.tolist(), sizes.tolist(), strict=True)))


def _deal(n: int, available: Mapping[str, int], done: Counter[str], rng: np.random.Generator) -> Counter[str]:
    """Share `n` out like cards, starting with those that have the fewest labels."""
    waiting = sorted(rng.permutation(sorted(available)).tolist(), key=done.__getitem__)
    shares: Counter[str] = Counter()
    while waiting and (left := n - shares.total()):
        shares.update(waiting[:left])
        waiting = [name for name in waiting if shares[name] < available[name]]
    return shares


def _most_novel(workspace: Workspace, paths: list[str], seen: list[NDArray[np.float32]]) -> str:
    """The frame that is least like the thumbnails last `seen`, to which its thumbnail is then added."""
    frames = (read_frame(workspace.root / path) for path in (paths if seen else paths[:1]))
    small = [cv2.resize(frame, _THUMBNAIL_SIZE, interpolation=cv2.INTER_AREA).astype(np.float32) for frame in frames]
    best = int(np.argmax([min((np.abs(one - other).mean() for other in seen[-32:]), default=0) for one in small]))
    seen.append(small[best])
    return paths[best]


def _pre_annotate(
    workspace: Workspace, frames: pd.DataFrame, detector: PreAnnotator, model: str
) -> dict[int, dict[shapes.BLine, float]]:
    """By frame id, the detector's B-lines with their confidences, cut to the scan area as an import would cut them."""
    geometry = clip_geometry(workspace)
    pictures = (read_frame(workspace.root / path, sha256) for path, sha256 in frames[["path", "sha256"]].to_numpy())
    rows = frames[["frame_id", "clip_id"]].to_numpy().tolist()
    drawn: dict[int, dict[shapes.BLine, float]] = {}
    with progress("Pre-annotating", len(rows)) as advance:
        for (frame_id, clip_id), found in zip(rows, detector.detect(pictures, masks=True), strict=True):
            drawn[frame_id] = as_pre_annotations(found, geometry[clip_id].area_xyxy, model)
            advance(1)
    return drawn
