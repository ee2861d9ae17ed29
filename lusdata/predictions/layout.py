"""The names in a folder of predictions."""

import re

MARKER = "lus-predictions.json"
"""Names the model, and tells a folder of predictions from any other."""
CLIPS_FILE = "clips.parquet"
DETECTIONS_FILE = "detections.parquet"
FILES_FILE = "files.parquet"
COCO_RESULTS = "coco_results.json"
COCO_IMAGES = "coco_images.json"
PICTURES = "pictures"
VIDEOS = "videos"
SCORES_FILE = "scores.parquet"
SCORES_CSV = "scores.csv"
CHARTS = "charts"

OVERLAY_NAME = re.compile(r"(C[0-9a-f]{16})(_\d{5,}\.png|\.webm)")
CHART_NAME = re.compile(r"P[0-9a-f]{12}\.png")

OWN_NAMES = frozenset(
    {MARKER, "private", CLIPS_FILE, DETECTIONS_FILE, FILES_FILE, COCO_RESULTS, COCO_IMAGES, PICTURES, VIDEOS}
    | {SCORES_FILE, SCORES_CSV, CHARTS}
)
"""All that lus writes there. Anything else is the user's."""
