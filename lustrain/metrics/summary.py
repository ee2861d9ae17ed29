"""What metrics.json holds, in words. The terminal and the model card say the same."""

from collections.abc import Mapping
from typing import Any

from lusdata.wording import count
from lustrain.metrics.bootstrap import FEWEST_PATIENTS

Record = Mapping[str, Any]

METRICS = "metrics.json"

_ENOUGH_PATIENTS = 10
_FIGURES = {
    "precision": "Precision",
    "recall": "Recall",
    "accuracy": "Accuracy",
    "f1": "F1",
    "f1_75": "F1 at IoU 0.75",
    "ap": "COCO AP",
    "ap50": "AP50",
    "ap75": "AP75",
    "count_error": "Count error, frames",
    "clip_auc": "Clip AUC",
    "clip_count_error": "Count error, clips",
}
_RATED_BY = {"human": "rated by people", "model": "model-rated", "unknown": "rated by raters of unknown kind"}


def folder_name(split: str) -> str:
    return "evaluation" if split == "test" else f"evaluation-{split}"


def report(record: Record) -> str:
    """All of it as plain text, with the tables aligned."""
    lines = [f"{record['run']} on {sentence}" for sentence in scope(record)]
    by_group = [groups(record, column) for column in ("source", "scanner") if len(record[f"by_{column}"]) > 1]
    for table in (figures(record), *by_group):
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        lines += ["", *("  ".join(map(str.ljust, row, widths)).rstrip() for row in table)]
    return "\n".join([*lines, "", *record["cautions"]]).removesuffix("\n")


def scope(record: Record) -> list[str]:
    """A sentence about the frames, and one about the clips."""
    patient = "patient" if record["split"] == "all" else f"{record['split']} patient"
    sentences = []
    if record["frames"]:
        sentences.append(
            f"{count(record['frames'], 'frame')} of {count(record['patients'], patient)}, at score "
            f"{record['threshold']:g} and IoU {record['iou']:g}: "
            f"TP {record['tp']}  FP {record['fp']}  FN {record['fn']}"
        )
    if record["rated_clips"]:
        kinds = ", ".join(f"{clips:,} {_RATED_BY[kind]}" for kind, clips in record["ratings"].items())
        sentences.append(
            f"{count(record['rated_clips'], 'clip')} of {count(record['rated_patients'], patient)}, "
            f"{record['positive_clips']:,} with B-lines: {kinds} ({', '.join(record['raters'])})"
        )
    return sentences


def figures(record: Record) -> list[list[str]]:
    """A table under its headings."""
    rows = [[label, _figure(record, name)] for name, label in _FIGURES.items() if record[name] is not None]
    return [["Figure", "Value (95% interval)"], *rows]


def groups(record: Record, column: str) -> list[list[str]]:
    """The table by `source` or by `scanner`, without the columns that would be empty."""
    names = ["patients", "frames", "f1"] if record["frames"] else []
    names += ["rated_patients", "rated_clips", "clip_auc"] if record["rated_clips"] else []
    headings = [_FIGURES.get(name, name.replace("_", " ").capitalize()) for name in (column, *names)]
    rows = [
        [group, *(_figure(own, name) if name in _FIGURES else f"{own[name]:,}" for name in names)]
        for group, own in record[f"by_{column}"].items()
    ]
    return [headings, *rows]


def cautions(record: Record) -> list[str]:
    """What a reader must know before quoting the figures."""
    patients, made_by_model = record["independent_patients"], "this is not clinical evidence."
    labels, ratings = record["labels"].get("model"), record["ratings"].get("model")
    one_class = record["rated_clips"] and record["clip_auc"] is None
    applies = {
        f"{labels} of these frames are model-labelled: {made_by_model}": labels,
        f"{ratings} of these clips are model-rated: {made_by_model}": ratings,
        "These patients shaped the model, so the scores are optimistic.": record["split"] in ("train", "val"),
        "The backbone has no record of its training data, so it may have seen these patients.": (
            record["backbone_unchecked"]
        ),
        f"{record['unidentified_patients']:,} of these patients are only a file or a study. They may all be one "
        "person, so the intervals take them as one.": record["unidentified_patients"],
        f"With {count(patients, 'independent patient')} there are no intervals, and the figures say little about "
        "anyone else.": patients < FEWEST_PATIENTS,
        f"With {patients} independent patients, the intervals are rough.": FEWEST_PATIENTS
        <= patients
        < _ENOUGH_PATIENTS,
        "There is no clip AUC, since it needs clips both with and without B-lines.": one_class,
    }
    return [caution for caution, holds in applies.items() if holds]


def _figure(record: Record, name: str) -> str:
    if record[name] is None:
        return "n/a"
    interval = record["intervals"].get(name)
    return f"{record[name]:.3f}" + (f" ({interval[0]:.2f} to {interval[1]:.2f})" if interval else "")
