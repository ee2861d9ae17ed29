"""Clips whose B-lines are bright bars, and a detector that finds exactly those."""

import zlib

import numpy as np
import pandas as pd
import torch

from lustrain.detections import Detections
from lustrain.prediction.clip_score import thumbnail
from tests.dicoms import write_dicom
from tests.exports import tissue

REGION = (20, 10, 174, 130)
TOP, BOTTOM, WIDTH = 40, 120, 10


def screens(lines, seed=0, width=WIDTH):
    """A 200x150 screen for each entry of `lines`, which lists the left edges of its bars in source pixels."""
    frames = tissue(seed, len(lines), (150, 200)) // 2
    for frame, edges in zip(frames, lines, strict=True):
        for x in edges:
            frame[TOP:BOTTOM, x : x + width] = 240
    return frames


def cine(path, count=1, *, patient="H100200", study=1, site=None, lines=None, width=WIDTH, **header):
    """Four frames of `count` steady lines, on tissue that depends on the file's name and study."""
    lines = lines or [[40 + 40 * n for n in range(count)]] * 4
    frames = screens(lines, zlib.crc32(f"{path.name}{study}".encode()), width)
    header = {"PatientID": patient, "StudyInstanceUID": f"2.25.{zlib.crc32(f'{patient}{study}'.encode())}"} | header
    return write_dicom(path, frames, region=REGION, SeriesDescription=site and f"Lung {site}", **header)


def table(folder, name="clips"):
    return pd.read_parquet(folder / f"{name}.parquet")


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


class BarFinder:
    """Each frame also has one detection that is below the threshold."""

    threshold = 0.5
    model = torch.nn.Linear(1, 1)

    def __init__(self):
        self.seen = []

    def detect(self, frames, *, min_score, masks):
        for frame in frames:
            self.seen.append(frame)
            edges = np.flatnonzero(np.diff(frame[300] > 150, prepend=False, append=False)).reshape(-1, 2)
            boxes = [[x0, 4 * (TOP - REGION[1]), x1, 4 * (BOTTOM - REGION[1])] for x0, x1 in edges]
            scores = np.array([0.9] * len(boxes) + [0.1])
            yield Detections(np.array([*boxes, [0, 0, 9, 9]], float), scores, thumbnail=thumbnail(frame))
