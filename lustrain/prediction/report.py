"""What a call of `predict` gives back, and how that reads on a terminal or in a notebook."""

from dataclasses import dataclass, field
from pathlib import Path

from lusdata.display import Displayed
from lusdata.ingestion.intake import Refusal
from lusdata.manifests.predictions import NOT_VALIDATED, PICTURES, VIDEOS
from lusdata.manifests.schemas import FileStatus
from lusdata.wording import count, text_table

_MOST_ROWS = 50


@dataclass(frozen=True)
class PredictedClip:
    """The main columns of a row of clips.parquet, and its file, whose path may identify the patient."""

    file: str = field(repr=False)
    clip_id: str
    source_sha256: str
    patient_id: str
    identity: str
    visit: str | None
    phase: str | None
    """`pre` or `post`, where the visit is known as one."""
    site: str | None
    """The chest zone."""
    n_frames: int
    b_line_count: int | None
    """From 0 to 10, or None if the clip cannot be assessed."""
    b_line_percent: float | None
    b_line_score: float
    """The probability that the clip has any B-lines."""
    confluent: bool
    assessable: bool
    reason: str | None
    """Why it cannot be assessed: `no_pleura` or `blank`."""
    blank: bool


@dataclass(frozen=True)
class Predictions(Displayed):
    """The result of `predict`. It can be passed wherever its folder can."""

    folder: Path
    clips: tuple[PredictedClip, ...]
    """Those among this run's inputs, each once."""
    files: dict[str, int]
    """This run's inputs by status."""
    refusals: tuple[Refusal, ...]
    reused: int
    """How many of `clips` an earlier run had counted."""
    total_clips: int
    """In the folder, from all runs."""
    model: str
    """The trained detector's name, or `built-in`."""
    workspace: Path
    """Knows who the patients are."""
    look_up_table: Path | None
    """In that workspace's private/: each clip's file, real id and results."""
    notice: str = NOT_VALIDATED
    unsigned_clips: int = 0
    """How many clips have a picture or a video in the folder, of frames that nobody has signed off."""

    def __fspath__(self) -> str:
        return str(self.folder)

    def _as_text(self) -> str:
        """Without the files' paths, since a notebook keeps what it shows."""
        return "\n".join([*self.table(paths=False), *self.totals()])

    def table(self, *, paths: bool) -> list[str]:
        """The first clips, as lines of text."""
        rows = []
        for clip in self.clips[:_MOST_ROWS]:
            note = clip.reason or "confluent" * clip.confluent
            name = (clip.file if paths else clip.clip_id) + (f" ({note.replace('_', ' ')})" if note else "")
            measured = [clip.b_line_count, f"{clip.b_line_percent:.0f}%"] if clip.assessable else ["-", "-"]
            rows.append([clip.patient_id, clip.site or "-", clip.n_frames, *measured, f"{clip.b_line_score:.2f}", name])
        headings = ["Patient", "Zone", "Frames", "Count", "Covered", "Probability", "File" if paths else "Clip"]
        lines = text_table(headings, rows, "<<>>>><").splitlines()
        if len(self.clips) > _MOST_ROWS:
            lines.append(f"... and {len(self.clips) - _MOST_ROWS:,} more, in {self.look_up_table or self.folder}")
        lines += [
            "The count runs from 0 to 10, which is a white rib space. Covered is the share of the pleura with B-lines.",
            "The probability, from 0 to 1, is that the clip has any B-lines at all.",
        ]
        if unassessed := sum(not clip.assessable for clip in self.clips):
            lines.append(f"{count(unassessed, 'clip')} cannot be assessed. Such a zone is missing, not dry.")
        lines.append(f"Model: {self.model}. {self.notice}")
        return lines if self.clips else []

    def totals(self) -> list[str]:
        """What became of the files, as lines of text."""
        reused = f" {count(self.reused, 'clip')} had been counted before." if self.reused else ""
        lines = [
            f"Files: {', '.join(f'{number:,} {status}' for status, number in self.files.items()) or 'none'}.",
            f"{self.folder} holds the predictions for {count(self.total_clips, 'clip')}.{reused}",
        ]
        if self.unsigned_clips:
            drawn = " and ".join(f"{kind}/" for kind in (PICTURES, VIDEOS) if (self.folder / kind).exists())
            lines.append(
                f"It shows frames of {count(self.unsigned_clips, 'clip')} that nobody has signed off. Before you hand "
                f"it on, look through {drawn} for text that identifies a patient, or delete {drawn}."
            )
        return lines

    @property
    def ok(self) -> bool:
        """No input failed or was held."""
        return all(refusal.status == FileStatus.SKIPPED for refusal in self.refusals)
