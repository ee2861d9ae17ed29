"""Predictions as COCO, with the image ids and the frame pixels of a workspace's exported labels."""

import json
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import TextIO

import numpy as np

from lusdata.geometry import FRAME_HEIGHT, FRAME_WIDTH, Placement
from lusdata.manifests.frames import frame_id_of, frame_path
from lusdata.manifests.schemas import B_LINE_CATEGORY_ID
from lusdata.manifests.table import Record


def write_results(path: Path, detections: Iterable[Record], clips: Mapping[str, Record]) -> None:
    """What `COCO.loadRes` reads. `clips` is by hash."""
    with path.open("w", encoding="ascii") as file:
        _write_list(file, (_result(row, clips[row["source_sha256"]]) for row in detections))


def write_images(path: Path, clips: Iterable[Record]) -> None:
    """A data set of every frame and no labels, since results can only be loaded into one."""
    head = {
        "info": {"description": "The frames that lus predict scored. Nobody has labelled them."},
        "categories": [{"id": B_LINE_CATEGORY_ID, "name": "B-line"}],
        "annotations": [],
    }
    with path.open("w", encoding="ascii") as file:
        file.write(json.dumps(head).removesuffix("}") + ', "images": ')
        _write_list(file, (image for clip in clips for image in _images(clip)))
        file.write("}\n")


def _result(row: Record, clip: Record) -> Record:
    placement = Placement(clip["scale"], clip["offset_x"], clip["offset_y"])
    box = [*placement.to_frame(row["bbox"][:2]), *np.multiply(row["bbox"][2:], placement.scale)]
    return {
        "image_id": frame_id_of(clip["clip_id"], row["frame_index"]),
        "category_id": B_LINE_CATEGORY_ID,
        "bbox": np.round(box, 2).tolist(),
        "score": row["score"],
        "segmentation": [placement.to_frame(np.reshape(row["outline"], (-1, 2))).round(2).ravel().tolist()],
    }


def _images(clip: Record) -> Iterator[Record]:
    for index in range(clip["n_frames"]):
        yield {
            "id": frame_id_of(clip["clip_id"], index),
            "file_name": frame_path(clip["clip_id"], index).rpartition("/")[2],
            "width": FRAME_WIDTH,
            "height": FRAME_HEIGHT,
            "reviewed": False,
        }


def _write_list(file: TextIO, items: Iterable[Record]) -> None:
    """An item at a time, so that the list is never in memory."""
    file.write("[")
    file.writelines(f"{',' if number else ''}\n{json.dumps(item)}" for number, item in enumerate(items))
    file.write("\n]\n")
