"""The files of an evaluation. Whatever comes from one clip has its id in the name, so that forgetting finds it."""

import io

import numpy as np
import pandas as pd
import pyarrow as pa
from matplotlib.figure import Figure

from lusdata.manifests.frames import read_frame
from lusdata.manifests.table import Column, Manifest
from lusdata.spreadsheets import write_rows
from lusdata.workspace.workspace import Workspace
from lustrain.evaluation import pictures
from lustrain.evaluation.scores import Findings
from lustrain.metrics.matching import match
from lustrain.runs.folder import RunFolder

_MAX_PICTURES = 200

_CLIP_SCORES = Manifest(
    "clips",
    "rated clip",
    ("clip_id",),
    (
        Column("clip_id", pa.string(), "The clip."),
        Column("b_line_score", pa.float64(), "As `lus predict` gives it."),
        Column("b_line_count", pa.int32(), "As `lus predict` gives it."),
        Column("has_b_lines", pa.bool_(), "The raters' verdict."),
        Column("rated_count", pa.float64(), "The mean of their counts.", nullable=True),
        Column("labeller_kind", pa.string(), "Whether people or models rated it."),
    ),
)


def write_clips(results: RunFolder, clips: pd.DataFrame) -> None:
    """Parquet readers take the folder as one table."""
    for row, clip_id in enumerate(clips["clip_id"]):
        results.write(f"clips/{clip_id}.parquet", _CLIP_SCORES.encode(clips.iloc[[row]]))


def write_pictures(workspace: Workspace, results: RunFolder, findings: Findings) -> None:
    """Frames with mistakes come first, then those with hits."""
    labelled, found = findings.labelled, [own.at_least(findings.threshold) for own in findings.found]
    matches = [match(own, lines) for own, lines in zip(found, labelled.lines, strict=True)]
    outcomes = [pictures.outcome(one) for one in matches]
    dullness = [{"hit": 1, "clear": 2}.get(outcome, 0) for outcome in outcomes]
    for row in np.argsort(dullness, kind="stable")[:_MAX_PICTURES].tolist():
        frame = labelled.frames.iloc[row]
        picture = read_frame(workspace.root / frame["path"], frame["sha256"])
        results.write(
            f"pictures/{outcomes[row]}_{frame['clip_id']}_{frame['frame_index']:05}.png",
            pictures.draw(picture, found[row], labelled.lines[row], matches[row]),
        )


def write_curve(results: RunFolder, curve: pd.DataFrame, threshold: float) -> None:
    figure = Figure(figsize=(4.8, 4.4))
    figure.subplots_adjust(left=0.13, right=0.97, bottom=0.12, top=0.93)
    axes = figure.subplots()
    for (iou, points), style in zip(curve.groupby("iou"), ("-", "--"), strict=True):
        axes.plot(points["recall"], points["precision"], style, marker=".", markersize=4, label=f"IoU {iou}")
    away = (curve["threshold"] - threshold).abs()
    operating = curve[away == away.min()]
    axes.plot(operating["recall"], operating["precision"], "ko", fillstyle="none", label=f"Threshold {threshold:g}")
    axes.set(title="B-lines in labelled frames", xlabel="Recall", ylabel="Precision", xlim=(0, 1.03), ylim=(0, 1.03))
    axes.grid(alpha=0.3)
    axes.legend(loc="lower left")
    picture = io.BytesIO()
    figure.savefig(picture, format="png", dpi=120)
    results.write("precision_recall.png", picture.getvalue())
    cells = curve.astype(object).where(curve.notna(), None)
    write_rows(results.path / "precision_recall.csv", list(curve.columns), cells.itertuples(index=False))
