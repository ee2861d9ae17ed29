"""Exporting the reviewed frames as COCO."""

import json
from dataclasses import dataclass
from pathlib import Path

from lusdata.disk import StrPath
from lusdata.errors import LusError
from lusdata.labels import writing
from lusdata.labels.labellers import EXPORT_CREDIT
from lusdata.labels.work import coco_fields, work_of
from lusdata.manifests.schemas import ANNOTATIONS, REVIEWS
from lusdata.workspace.cohort import SIDES, require_sound_split
from lusdata.workspace.exports import record_export
from lusdata.workspace.labels import chosen_reviews
from lusdata.workspace.workspace import Workspace

_KINDS = {"human": "a person", "model": "model-labelled", "unknown": "not known to be a person"}


@dataclass(frozen=True)
class ExportResult:
    path: Path
    image_root: Path
    """The folder that each `file_name` starts from."""
    frames: int
    b_lines: int
    labellers: tuple[tuple[str, str], ...]
    """Each name and kind."""
    licences: tuple[str, ...]


def export_labels(
    out: StrPath,
    *,
    workspace: StrPath = ".",
    split: str | None = None,
    labeller: str | None = None,
    images: bool = False,
    overwrite: bool = False,
) -> ExportResult:
    """Write the reviewed frames, negatives included, as one COCO file.

    Args:
        split: Only this split's patients. As in training, `train` includes labelled `pretrain` patients.
        labeller: This labeller's work, instead of the work that trains.
        images: Copy the frames into `images/` beside the file.
        overwrite: Replace a file that is not an unedited export.
    """
    opened, out = Workspace.open(workspace), Path(out)
    _require_free(opened, out, overwrite)
    reviews = chosen_reviews(opened) if labeller is None else opened.read(REVIEWS)
    if reviews.empty:
        raise LusError("No frame is labelled yet. Run `lus labels select` and `lus labels import PATH` first.")
    if labeller is not None:
        names = ", ".join(sorted(set(reviews["labeller"])))
        if (reviews := reviews[reviews["labeller"].str.casefold() == labeller.casefold()]).empty:
            raise LusError(f"`{labeller}` has labelled no frame. The labellers are: {names}.")
    frames = writing.licensed_frames(opened, all_modes=True).merge(reviews, on="frame_id")
    if split is not None:
        if split not in SIDES:
            raise LusError(f"The split is one of {', '.join(SIDES)}, not {split!r}.")
        require_sound_split(opened)
        frames = frames[(frames["split"] == split) | (frames["split"].map(SIDES) == split)]
    if frames.empty:
        where = f"in `{split}`" if split else "outside excluded clips"
        raise LusError(f"There is no such labelled frame {where}. `lus status` shows where the labels are.")
    work = work_of(frames, opened.read(ANNOTATIONS))
    splits = dict(zip(frames["frame_id"], frames["split"].fillna(""), strict=True))
    labellers = tuple(sorted({(name, review.kind) for (_, name), review in work.items()}))
    annotations = [
        {"image_id": frame_id, **coco_fields(shape), "labeller": name, "labeller_kind": review.kind}
        | ({"labeller_kind": "model", "guessed_by": shape.guessed_by} if shape.guessed_by else {})
        for (frame_id, name), review in work.items()
        for shape in review.shapes
    ]
    credit = "; ".join(f"{name} ({_KINDS[kind]})" for name, kind in labellers)
    document = writing.coco_document(
        frames,
        info={
            "description": "B-lines in lung ultrasound.",
            "contributor": EXPORT_CREDIT + credit,
            "lus_kind": "export",
        },
        image_fields={
            frame_id: {"reviewed": True, "labeller": name, "labeller_kind": review.kind}
            | ({"split": splits[frame_id]} if splits[frame_id] else {})
            for (frame_id, name), review in work.items()
        },
        annotations=annotations,
        with_images=images,
    )
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        if images:
            writing.copy_frames(opened, frames, out.parent / writing.IMAGES)
        writing.write_document(out, document)
    except OSError as error:
        raise LusError(
            f"Cannot write {out}: {error.strerror}. Give --out a file in a folder that you can write to."
        ) from error
    record_export(opened, kind="export", path=out, clip_ids=frames["clip_id"])
    root = out.parent / writing.IMAGES if images else opened.root
    return ExportResult(
        out, root, len(frames), len(annotations), labellers, tuple(terms.name for terms in writing.licences_of(frames))
    )


def _require_free(workspace: Workspace, out: Path, overwrite: bool) -> None:
    if out.is_dir() or out.suffix.lower() != ".json":
        raise LusError(f"{out} is not the name of a JSON file. Give one such as labels.json.")
    writing.require_own_place(workspace, out)
    if overwrite or not out.exists() or not out.stat().st_size:
        return
    try:
        ours = writing.is_untouched(json.loads(out.read_bytes()), "export")
    except ValueError:
        ours = False
    if not ours:
        raise LusError(
            f"{out} may hold someone's work: it is not an unedited export. Choose another name, or add `--overwrite`."
        )
