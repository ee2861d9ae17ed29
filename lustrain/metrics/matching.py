"""Box IoU, under the name by which prediction/tracks.py imports it."""

from lusdata.labels.boxes import box_iou

overlaps = box_iou
