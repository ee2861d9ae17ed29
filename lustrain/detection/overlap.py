"""The IoU of boxes outside the network, as COCO measures it. `boxes.iou` is the one that has a gradient."""

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pycocotools import mask


def xywh(boxes_xyxy: ArrayLike) -> NDArray[np.float64]:
    boxes = np.asarray(boxes_xyxy, np.float64).reshape(-1, 4)
    return np.hstack([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]])


def overlaps(found_xyxy: ArrayLike, true_xyxy: ArrayLike, crowd: ArrayLike = False) -> NDArray[np.float64]:
    """(found, true). For a `crowd` region it is the share of the found box that lies inside."""
    found, true = xywh(found_xyxy), xywh(true_xyxy)
    return np.reshape(mask.iou(found, true, np.full(len(true), crowd, np.uint8)), (len(found), len(true)))
