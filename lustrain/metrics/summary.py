"""An evaluation's figures as records: stored in metrics.json, and worded alike for the terminal and the model card."""

from contextlib import suppress
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import TypeAdapter

from lusdata.display import Displayed
from lusdata.manifests.schemas import LabellerKind, Split
from lusdata.statistics.bootstrap import Interval, few_patients_caution, unidentified_caution
from lusdata.wording import count, markdown_table, markdown_text, text_table
from lustrain.metrics.detection import Metrics

METRICS = "metrics.json"
ALL_PATIENTS = "all"
"""In the place of a split's name: every patient of the workspace."""

_FORMAT_VERSION = 1
_TITLES = {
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
    "clip_icc": "ICC(2,1), clips",
    "clip_weighted_kappa": "Weighted kappa, clips",
    "clip_count_bias": "Bias, clips",
    "clip_lower_limit": "Lower limit of agreement",
    "clip_upper_limit": "Upper limit of agreement",
    "clip_sensitivity": "Sensitivity, 3 or more",
    "clip_specificity": "Specificity, 3 or more",
}
_RATED_BY = {"human": "rated by people", "model": "model-rated", "unknown": "rated by raters of unknown kind"}

Table = tuple[list[str], list[list[str]]]
"""Headings and rows, for `text_table` or `markdown_table`."""


@dataclass(frozen=True)
class GroupMetrics(Metrics):
    """The figures for a group of labelled frames and rated clips.

    It has the attributes that `Evaluation` lists from `tp` to `intervals`.
    """

    f1_75: float | None
    count_error: float | None
    count_bias: float | None
    frames: int
    patients: int
    clip_auc: float | None
    clip_count_error: float | None
    clip_count_bias: float | None
    rated_clips: int
    positive_clips: int
    counted_clips: int
    rated_patients: int
    intervals: dict[str, Interval]
    _: KW_ONLY
    clip_icc: float | None = None
    clip_weighted_kappa: float | None = None
    clip_lower_limit: float | None = None
    clip_upper_limit: float | None = None
    clip_sensitivity: float | None = None
    clip_specificity: float | None = None

    def _cell(self, name: str) -> str:
        if (value := getattr(self, name)) is None:
            return "n/a"
        interval = " ({:.2f} to {:.2f})".format(*self.intervals[name]) if name in self.intervals else ""
        return f"{value:.3f}{interval}" if name in _TITLES else f"{value:,}"


@dataclass(frozen=True)
class Evaluation(GroupMetrics, Displayed):
    """A detector's figures, and what they were measured on. All but `folder` are the keys of metrics.json.

    A figure is None where nothing measures it. On frames, detections from the threshold up are matched one to one with
    labelled B-lines, by falling confidence. On clips, the probability and the count are those of `predict`.

    Attributes:
        tp, fp, fn: Hits, false alarms and missed B-lines.
        precision, recall: TP / (TP + FP), and TP / (TP + FN).
        accuracy: The paper's: TP / (TP + FP + FN).
        f1, f1_75: 2 TP / (2 TP + FP + FN), and the same when boxes must overlap by an IoU of 0.75.
        ap, ap50, ap75: COCO's average precision of boxes: over IoU 0.5 to 0.95, at 0.5 and at 0.75.
        count_error: The mean absolute difference between a frame's numbers of detections and of B-lines.
        count_bias: The mean signed difference. Above 0, the detector counts too many.
        frames, patients: The labelled frames, and the patients who have them.
        clip_auc: The chance that a clip rated as having B-lines gets a higher probability than one rated as having
            none.
        clip_count_error, clip_count_bias: As for frames, against the raters' mean count. Clips that cannot be assessed
            are left out.
        clip_icc, clip_weighted_kappa: ICC(2,1) and weighted kappa between those counts.
        clip_lower_limit, clip_upper_limit: Their Bland-Altman limits of agreement.
        clip_sensitivity, clip_specificity: For a count of 3 or more, with the raters as the reference.
        rated_clips, rated_patients: The rated clips, and the patients who have them.
        positive_clips, counted_clips: Those rated as having B-lines, and those whose rating gives a count.
        intervals: Each figure's 95% interval, by its name. There is none where the patients are too few or too alike.
        by_source, by_scanner: All of the above, for each source and for each scanner.
        run, split, fold: The detector's name, and the patients that it was tested on.
        threshold, iou: The least confidence of a detection, and the least overlap of a hit.
        labels, ratings: How many frames and clips each kind of labeller gave: `human`, `model` or `unknown`.
        raters: The names of those who rated the clips.
        independent_patients: All patients who were tested, with linked ones counted as one.
        unidentified_patients: Files or studies with no known patient, which only the split `all` takes.
        seen_patients_left_out: Patients who were left out because the detector has seen them.
        lookalike_patients_left_out: Patients with a clip that looks like a copy of one that the detector has seen.
        backbone_unchecked: Whether the backbone came with no record of its training data.
        data_sha256, weights_sha256: The hashes of the labelled frames and of the detector's weights.
        network_dtype: The numbers in which the network ran: `float32` or `int8`.
        folder: Holds metrics.json, the precision-recall curve, pictures/ and clips/.
    """

    run: str
    split: str
    fold: int | None
    threshold: float
    iou: float
    labels: dict[str, int]
    ratings: dict[str, int]
    raters: list[str]
    independent_patients: int
    unidentified_patients: int
    backbone_unchecked: bool
    data_sha256: str
    weights_sha256: str
    by_source: dict[str, GroupMetrics]
    by_scanner: dict[str, GroupMetrics]
    folder: Path
    network_dtype: str = "float32"
    seen_patients_left_out: int = 0
    lookalike_patients_left_out: int = 0

    @classmethod
    def read(cls, folder: Path) -> Self:
        """The evaluation stored in a folder. Raises `OSError` if there is none, and `ValueError` if it is damaged."""
        stored = TypeAdapter(dict).validate_json((folder / METRICS).read_bytes())
        return TypeAdapter(cls).validate_python(stored | {"folder": folder})

    def to_json(self) -> dict[str, Any]:
        """What metrics.json holds. It has no path, which could name a patient outside private/."""
        fields = TypeAdapter(Evaluation).dump_python(self, mode="json", exclude={"folder"})
        derived = {"model_labelled": self.model_labelled, "cautions": self.cautions}
        return {"format_version": _FORMAT_VERSION, **fields, **derived}

    @property
    def model_labelled(self) -> bool:
        return LabellerKind.MODEL in self.labels

    @property
    def scope(self) -> list[str]:
        """A sentence about the frames that were scored, and one about the clips."""
        patient = "patient" if self.split == ALL_PATIENTS else f"{self.split} patient"
        sentences = []
        if self.frames:
            sentences.append(
                f"{count(self.frames, 'frame')} of {count(self.patients, patient)}, at confidence {self.threshold:g} "
                f"and IoU {self.iou:g}: TP {self.tp}  FP {self.fp}  FN {self.fn}"
            )
        if self.rated_clips:
            kinds = ", ".join(f"{clips:,} {_RATED_BY[kind]}" for kind, clips in self.ratings.items())
            sentences.append(
                f"{count(self.rated_clips, 'clip')} of {count(self.rated_patients, patient)}, "
                f"{self.positive_clips:,} with B-lines: {kinds} ({', '.join(self.raters)})"
            )
        return sentences

    @property
    def cautions(self) -> list[str]:
        """What a reader must know before quoting the figures."""
        cautions = []
        if frames := self.labels.get(LabellerKind.MODEL):
            cautions.append(f"{frames} of these frames are model-labelled: this is not clinical evidence.")
        if clips := self.ratings.get(LabellerKind.MODEL):
            cautions.append(f"{clips} of these clips are model-rated: this is not clinical evidence.")
        if self.split in (Split.TRAIN, Split.VAL):
            cautions.append("These patients shaped the model, so the figures are optimistic.")
        if self.backbone_unchecked:
            cautions.append("The backbone has no record of its training data, so it may have seen these patients.")
        if left_out := self.seen_patients_left_out:
            cautions.append(f"Left out: {count(left_out, 'patient')} whom the model has seen.")
        if left_out := self.lookalike_patients_left_out:
            cautions.append(f"Left out: {count(left_out, 'patient')} whose clips look like copies of the model's own.")
        if self.unidentified_patients:
            cautions.append(unidentified_caution(self.unidentified_patients))
        if caution := few_patients_caution(self.independent_patients):
            cautions.append(caution)
        if self.rated_clips and self.clip_auc is None:
            cautions.append("There is no clip AUC, since it needs clips both with and without B-lines.")
        return cautions

    def figure_table(self) -> Table:
        rows = [[title, self._cell(name)] for name, title in _TITLES.items() if getattr(self, name) is not None]
        return ["Figure", "Value (95% interval)"], rows

    def group_table(self, by: Literal["source", "scanner"]) -> Table:
        """A row for each source or scanner, without the columns that would be empty."""
        names = ["patients", "frames", "f1"] if self.frames else []
        names += ["rated_patients", "rated_clips", "clip_auc"] if self.rated_clips else []
        headings = [_TITLES.get(name, name.replace("_", " ").capitalize()) for name in (by, *names)]
        groups = self.by_source if by == "source" else self.by_scanner
        return headings, [[group, *map(metrics._cell, names)] for group, metrics in groups.items()]

    def markdown(self) -> str:
        """Its section of the model card."""
        title = "Test patients" if self.split == Split.TEST else "All patients of a workspace that it never saw"
        scope = "\n".join(f"- {markdown_text(sentence)}" for sentence in self.scope)
        tables = self.figure_table(), self.group_table("source"), self.group_table("scanner")
        notes = "\n".join(["Intervals come from a bootstrap over patients.", *self.cautions])
        return "\n\n".join([f"### {title}", scope, *(markdown_table(*table) for table in tables), notes])

    def __str__(self) -> str:
        by_group = [table for table in (self.group_table("source"), self.group_table("scanner")) if len(table[1]) > 1]
        scope = "\n".join(f"{self.run} on {sentence}" for sentence in self.scope)
        tables = [text_table(*table) for table in (self.figure_table(), *by_group)]
        return "\n\n".join([scope, *tables, "\n".join([*self.cautions, f"Figures and pictures: {self.folder}"])])

    def _as_text(self) -> str:
        return str(self)


def folder_name(split: str) -> str:
    return "evaluation" if split == Split.TEST else f"evaluation-{split}"


def held_out_evaluations(home: Path, weights_sha256: str) -> list[Evaluation]:
    """The readable evaluations of these weights on held-out patients. Runs from two places can share a name."""
    evaluations = []
    for split in (Split.TEST, ALL_PATIENTS):
        with suppress(OSError, ValueError):
            evaluations.append(Evaluation.read(home / folder_name(split)))
    return [evaluation for evaluation in evaluations if evaluation.weights_sha256 == weights_sha256]
