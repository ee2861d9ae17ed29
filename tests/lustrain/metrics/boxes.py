"""Detections and labels in a frame: boxes 10 pixels wide, given by their left edge."""

import numpy as np

from lusdata.labels.shapes import BLine
from lustrain.detections import Detections


def box(x, width=10):
    return (x, 0, x + width, 100)


def found(*pairs):
    """Each pair is a left edge and a confidence."""
    boxes = np.array([box(x) for x, _ in pairs], float).reshape(-1, 4)
    return Detections(boxes, np.array([confidence for _, confidence in pairs], float))


def lines(*places):
    return [BLine(box(x)) for x in places]
