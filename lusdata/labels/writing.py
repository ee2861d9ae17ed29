"""The COCO files and pictures that leave a workspace."""

import hashlib
import json
import logging
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd

from lusdata.disk import write_durably
from lusdata.display import progress
from lusdata.errors import LusError
from lusdata.geometry import FRAME_HEIGHT, FRAME_WIDTH
from lusdata.manifests.schemas import B_LINE_CATEGORY_ID, CLIPS
from lusdata.workspace.cohort import usable_frames
from lusdata.workspace.journal import FOLDERS
from lusdata.workspace.licences import Terms, clips_by_terms
from lusdata.workspace.workspace import Workspace

IMAGES = "images"

_log = logging.getLogger(__name__)

Record = dict[str, object]


def licensed_frames(workspace: Workspace, *, all_modes: bool) -> pd.DataFrame:
    """`usable_frames`, with each one's licence as `terms`."""
    clips = workspace.read(CLIPS, ["clip_id", "source", "licence", "excluded"])
    terms = {clip_id: terms for terms, clip_ids in clips_by_terms(clips).items() for clip_id in clip_ids}
    frames = usable_frames(workspace, all_modes=all_modes)
    return frames.assign(terms=frames["clip_id"].map(terms))


def licences_of(frames: pd.DataFrame) -> list[Terms]:
    return sorted(set(frames["terms"]), key=lambda terms: terms.name)


def coco_document(
    frames: pd.DataFrame,
    *,
    info: Record,
    image_fields: Mapping[int, Record],
    annotations: Sequence[Record],
    with_images: bool,
) -> Record:
    """`frames` are rows of `licensed_frames`. A checksum in `info` shows later whether anyone has edited the file."""
    licences = {terms: number for number, terms in enumerate(licences_of(frames), 1)}
    columns = frames[["frame_id", "path", "terms", "clip_id", "frame_index", "patient_id"]]
    images = [
        {"id": frame_id, "file_name": path.rpartition("/")[2] if with_images else path}
        | {"width": FRAME_WIDTH, "height": FRAME_HEIGHT, "license": licences[licence]}
        | {"clip_id": clip_id, "frame_index": index, "patient_id": patient_id, **image_fields[frame_id]}
        for frame_id, path, licence, clip_id, index, patient_id in columns.to_numpy().tolist()
    ]
    document: Record = {
        "info": info,
        "licenses": [{"id": number, "name": terms.name, "url": terms.url or ""} for terms, number in licences.items()],
        "categories": [{"id": B_LINE_CATEGORY_ID, "name": "B-line", "supercategory": "artefact"}],
        "images": images,
        "annotations": [{"id": number} | annotation for number, annotation in enumerate(annotations, 1)],
    }
    return document | {"info": info | {"lus_sha256": _checksum(document)}}


def is_untouched(document: object, kind: str) -> bool:
    """Whether this is an `export` or a `selection` just as we wrote it."""
    if not isinstance(document, dict) or not isinstance(document.get("info"), dict):
        return False
    info = dict(document["info"])
    return info.get("lus_kind") == kind and info.pop("lus_sha256", None) == _checksum(document | {"info": info})


def write_document(path: Path, document: Record) -> None:
    write_durably(path, (json.dumps(document) + "\n").encode())


def copy_frames(workspace: Workspace, frames: pd.DataFrame, folder: Path) -> None:
    """Copies, not links: a tool that saves over a picture must not change the frame."""
    for terms in licences_of(frames):
        if terms.refusal:
            _log.warning("Do not pass on the pictures under `%s`: %s.", terms.name, terms.refusal)
    folder.mkdir(parents=True, exist_ok=True)
    with progress("Copying frames", len(frames)) as advance:
        for path in map(workspace.root.joinpath, frames["path"]):
            if not path.is_file():
                raise LusError(f"The frame {path} is missing. `lus audit` lists what is missing.")
            shutil.copyfile(path, folder / path.name)
            advance(1)


def require_own_place(workspace: Workspace, out: Path) -> None:
    if any(out.resolve().is_relative_to((workspace.root / name).resolve()) for name in FOLDERS - {"private", "runs"}):
        raise LusError(f"{out} lies in a folder that lus manages. Choose another place.")


def _checksum(document: Record) -> str:
    return hashlib.sha256(json.dumps(document, sort_keys=True).encode()).hexdigest()
