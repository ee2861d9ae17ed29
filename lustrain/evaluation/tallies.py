"""Counts that add up over patients, and the ratios made from their sums."""

from collections.abc import Iterable, Sequence

import pandas as pd

from lustrain.data.labelled import Line
from lustrain.detection.detections import Detections
from lustrain.evaluation.bootstrap import divide
from lustrain.evaluation.matching import MATCH_IOU, match

STRICT_IOU = 0.75


def tally(
    found: Sequence[Detections], lines: Sequence[Sequence[Line]], threshold: float, patient_ids: Iterable[str]
) -> pd.DataFrame:
    """Each patient's sums, indexed by patient. All but `threshold` have one entry for each frame.

    Columns: `frames`; `tp`, `fp` and `fn` at IoU 0.5; `tp75`, `fp75` and `fn75` at IoU 0.75; and `miscounted`, the
    absolute difference between a frame's numbers of detections and of lines.
    """
    rows = []
    for own, true in zip(found, lines, strict=True):
        matches = [match(own.at_least(threshold), true, iou) for iou in (MATCH_IOU, STRICT_IOU)]
        rows.append([int(part.sum()) for one in matches for part in (one.hits, one.false_alarms, one.misses)])
    table = pd.DataFrame(rows, pd.Index(patient_ids, name="patient_id"), ["tp", "fp", "fn", "tp75", "fp75", "fn75"])
    return table.assign(frames=1, miscounted=(table["fp"] - table["fn"]).abs()).groupby("patient_id").sum()


def ratios(totals: pd.DataFrame) -> pd.DataFrame:
    """For each row of summed tallies. NaN where a ratio would divide by zero."""
    tp, fp, fn, tp75, fp75, fn75 = (totals[name] for name in ("tp", "fp", "fn", "tp75", "fp75", "fn75"))
    columns = {
        "precision": divide(tp, tp + fp),
        "recall": divide(tp, tp + fn),
        "accuracy": divide(tp, tp + fp + fn),
        "f1": divide(2 * tp, 2 * tp + fp + fn),
        "f1_75": divide(2 * tp75, 2 * tp75 + fp75 + fn75),
        "count_error": divide(totals["miscounted"], totals["frames"]),
        "count_bias": divide(fp - fn, totals["frames"]),
    }
    return pd.DataFrame(columns, totals.index)


def overall(tallies: pd.DataFrame) -> "pd.Series[float]":
    """The ratios over all patients."""
    return ratios(tallies.sum().to_frame().T).iloc[0]
