"""The files and tables in a folder of predictions."""

import json
import re
from dataclasses import dataclass
from enum import StrEnum, auto
from pathlib import Path

import pyarrow as pa

from lusdata.advice import Command
from lusdata.disk import UNFINISHED
from lusdata.errors import LusError
from lusdata.manifests.schemas import CLIPS, FILES, PATIENTS
from lusdata.manifests.table import Column, Manifest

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
ANALYSIS_CSV = "analysis.csv"
CHARTS = "charts"
RATERS_SCORES = "scores"
"""The folder in a workspace for the scores of clinicians' counts."""

OVERLAY_NAME = re.compile(r"(C[0-9a-f]{16})(_\d{5,}\.png|\.webm)")
CHART_NAME = re.compile(r"P[0-9a-f]{12}\.png")

OWN_NAMES = frozenset(
    {MARKER, "private", CLIPS_FILE, DETECTIONS_FILE, FILES_FILE, COCO_RESULTS, COCO_IMAGES, PICTURES, VIDEOS}
    | {SCORES_FILE, SCORES_CSV, CHARTS}
)
"""All that lus writes there, with the `private` of format version 1. Anything else is the user's."""

LOCK = ".lus-predictions.lock"
STAGED_RESULTS = ".lus-staged"
HIDDEN_NAMES = frozenset({LOCK, STAGED_RESULTS, UNFINISHED})
"""What a run keeps there while it works, even before the folder has its `MARKER`."""

WORKSPACE_POINTER = ".lus-workspace"
"""Ends the name of a hidden file beside the folder, with the path of the workspace that knows its patients."""
LOOK_UP_TABLES = "private/predictions"
"""In that workspace: for each folder of predictions, a table of its clips with their files and real ids."""


SCORING_VERSION = 2
"""Goes up whenever the same weights give another count or probability, so that the two are never mixed."""
OLD_SCORING_VERSION = 1
"""It counted a detector's boxes, a white lung as one, and a clip without pleura as none."""
NOT_VALIDATED = "For research only: the count is not clinically validated."


class NotAssessable(StrEnum):
    """Why a clip has no count."""

    BLANK = auto()
    """No frame shows anything."""
    NO_PLEURA = auto()
    """Such as a liver, a heart, a large effusion or a probe in air."""


def _as_in(manifest: Manifest, *names: str) -> list[Column]:
    columns = {column.name: column for column in manifest.columns}
    return [columns[name] for name in names]


SCORED_FILES = Manifest(
    "files",
    "input file seen",
    ("file_id",),
    (
        *_as_in(FILES, "file_id", "source_sha256"),
        Column(
            "status", pa.string(), "What became of it.", values=("scored", "duplicate", "skipped", "held", "failed")
        ),
        Column("reason", pa.string(), "Why it was not scored.", nullable=True),
    ),
)

SCORED_CLIPS = Manifest(
    "clips",
    "cine or still that was scored",
    ("clip_id",),
    (
        *_as_in(CLIPS, "clip_id", "source_sha256", "patient_id"),
        *_as_in(PATIENTS, "identity", "doubt"),
        *_as_in(CLIPS, "visit", "visit_order", "phase"),
        Column("day", pa.int32(), "Days since the patient's first dated visit.", nullable=True),
        *_as_in(CLIPS, "site", "n_frames"),
        Column("b_line_count", pa.int32(), "From 0 to 10; null if the clip cannot be assessed.", nullable=True),
        Column(
            "b_line_percent", pa.float64(), "Pleura under B-lines in the key frame, 0 to 100.", nullable=True, since=2
        ),
        Column("separate_lines", pa.int32(), "How many separate lines are in the count.", nullable=True, since=2),
        Column("b_line_score", pa.float64(), "The probability that the clip has B-lines. It is not calibrated."),
        Column("confluent", pa.bool_(), "A confluent band is in the count."),
        Column("assessable", pa.bool_(), "The pleura is seen.", nullable=True, since=2),
        Column("reason", pa.string(), "Why it has no count.", nullable=True, values=tuple(NotAssessable), since=2),
        Column("blank", pa.bool_(), "No frame shows anything."),
        Column("scoring_version", pa.int32(), "The version of the rule for counting.", nullable=True, since=2),
        Column("key_frame_index", pa.int32(), "The frame in which the count is taken."),
        Column(
            "pleura",
            pa.list_(pa.list_(pa.float64())),
            "In the key frame, a line as x, y, x, y... in source pixels for each rib space.",
            nullable=True,
            since=2,
        ),
        Column("probe", pa.string(), "`convex`, `phased` or `linear`, by header or pixels.", nullable=True, since=2),
        *_as_in(CLIPS, "frame_rate_hz", "source_width", "source_height", "scale", "offset_x", "offset_y"),
        *_as_in(CLIPS, "pixel_aspect", "area_xyxy", "masks_xyxy"),
    ),
)

DETECTIONS = Manifest(
    "detections",
    "line or band that the model finds in a frame, however brief. With a trained detector, these are its detections",
    ("source_sha256", "frame_index", "rank"),
    (
        *_as_in(CLIPS, "source_sha256", "clip_id"),
        Column("frame_index", pa.int32(), "Position among the decoded frames, from 0."),
        Column("rank", pa.int32(), "Its place in the frame by confidence, from 0."),
        Column("bbox", pa.list_(pa.float64()), "x, y, width and height in source pixels."),
        Column("score", pa.float64(), "The confidence, from 0 to 1."),
        Column("outline", pa.list_(pa.float64()), "A polygon as x, y, x, y... in source pixels."),
        Column("centre_line", pa.list_(pa.float64()), "x and y of its top, then of its bottom, in source pixels."),
        Column("width", pa.float64(), "The outline's mean width in source pixels."),
        Column("confluent", pa.bool_(), "Several lines that have merged."),
        Column("track_id", pa.int32(), "The same for one line throughout its clip, from 0."),
        Column("lasting", pa.bool_(), "It is persistent: its track lasts long enough to count."),
    ),
)


@dataclass(frozen=True)
class ModelRecord:
    """What a folder of predictions says of the model that made it."""

    weights_sha256: str | None
    """A trained detector's. None where the built-in model counted alone."""
    built_in_sha256: str | None
    old_rule: bool
    """Whether it counted boxes, as lus 0.2 did."""


def read_model_record(folder: Path) -> ModelRecord:
    try:
        model = json.loads((folder / MARKER).read_bytes())["model"]
        hashes = model["weights_sha256"], model.get("built_in_sha256")
    except (OSError, ValueError, KeyError, TypeError) as error:
        problem = f"{folder} holds no predictions, or its {MARKER} cannot be read."
        raise LusError(problem, "Name a folder that {} wrote.", Command.PREDICT) from error
    return ModelRecord(*hashes, model.get("scoring_version", OLD_SCORING_VERSION) == OLD_SCORING_VERSION)
