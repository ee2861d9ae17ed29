"""Labels in and out, agreement between labellers, and which frames to label next."""

from lusdata.curation.labels.agreement import Agreement, label_agreement
from lusdata.curation.labels.exporting import ExportResult, export_labels
from lusdata.curation.labels.importing import import_labels
from lusdata.curation.labels.results import ImportResult
from lusdata.curation.labels.selecting import Guess, Guesser, Selection, select_frames

__all__ = [
    "Agreement",
    "ExportResult",
    "Guess",
    "Guesser",
    "ImportResult",
    "Selection",
    "export_labels",
    "import_labels",
    "label_agreement",
    "select_frames",
]
