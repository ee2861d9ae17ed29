"""`lus predict`. PyTorch is imported only once the workers have started, since that takes seconds."""

from collections import Counter
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, fields, replace
from pathlib import Path

from lusdata.disk import StrPath, normalised
from lusdata.display import Displayed, progress
from lusdata.errors import LusError
from lusdata.ingestion.inputs import Input, Place
from lusdata.ingestion.provenance import Provenance
from lusdata.ingestion.receipts import Receipt, Task
from lusdata.ingestion.report import Refusal
from lusdata.ingestion.request import Request
from lusdata.manifests.predictions import PICTURES, VIDEOS
from lusdata.manifests.table import Record
from lusdata.wording import count
from lusdata.workspace.workspace import Workspace
from lustrain.prediction.feed import start_preparing
from lustrain.prediction.folder import claimed
from lustrain.prediction.people import People
from lustrain.prediction.register import Register, subject_of
from lustrain.prediction.saving import drawn_clips, save
from lustrain.runs.folder import RunFolder

SCORING_VERSION = 1
"""Goes up whenever the same weights give another count or score, so that no folder mixes the two."""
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
    site: str | None
    n_frames: int
    b_line_count: int
    b_line_score: float
    confluent: bool
    blank: bool


@dataclass(frozen=True)
class Predictions(Displayed):
    """It can be passed wherever its folder can."""

    folder: Path
    clips: tuple[PredictedClip, ...]
    """Those among this run's inputs, each once."""
    files: dict[str, int]
    """This run's inputs by status."""
    refusals: tuple[Refusal, ...]
    reused: int
    """How many of `clips` an earlier run had scored."""
    total_clips: int
    """In the folder, from all runs."""

    def __fspath__(self) -> str:
        return str(self.folder)

    def _as_text(self) -> str:
        """Without the files' paths, since a notebook keeps what it shows."""
        return "\n".join([*self.table(paths=False), *self.totals()])

    def table(self, *, paths: bool) -> list[str]:
        """The first clips, as lines of text."""
        lines = [f"Patient        Site  Frames  Count  Score  {'File' if paths else 'Clip'}"]
        for clip in self.clips[:_MOST_ROWS]:
            note = " (blank)" if clip.blank else " (confluent)" if clip.confluent else ""
            lines.append(
                f"{clip.patient_id}  {clip.site or '-':4}  {clip.n_frames:6}  {clip.b_line_count:5}  "
                f"{clip.b_line_score:5.2f}  {clip.file if paths else clip.clip_id}{note}"
            )
        if len(self.clips) > _MOST_ROWS:
            lines.append(f"... and {len(self.clips) - _MOST_ROWS:,} more, in {self.folder / 'private/clips.csv'}")
        lines.append("Count is the most B-lines in view at once. Score, from 0 to 1, is the evidence for any at all.")
        return lines if self.clips else []

    def totals(self) -> list[str]:
        """What became of the files, as lines of text."""
        reused = f" {count(self.reused, 'clip')} had been scored before." if self.reused else ""
        return [
            f"Files: {', '.join(f'{number:,} {status}' for status, number in self.files.items())}.",
            f"{self.folder} holds the predictions for {count(self.total_clips, 'clip')}.{reused}",
        ]

    @property
    def ok(self) -> bool:
        """No input failed or was held."""
        return all(refusal.status == "skipped" for refusal in self.refusals)


def predict(
    paths: StrPath | Sequence[StrPath],
    *,
    out: StrPath,
    model: StrPath = "finetune",
    workspace: StrPath = ".",
    patient_pattern: str | None = None,
    source: str | None = None,
    key_file: StrPath | None = None,
    pictures: bool = False,
    video: bool = False,
    overwrite: bool = False,
    device: str = "auto",
    workers: int | None = None,
) -> Predictions:
    """Find and count the B-lines in the DICOM files, videos, images and zip archives under `paths`.

    Args:
        out: The folder for the results. Earlier predictions in it stay, and their clips are not scored again.
        model: A fine-tuning run's folder, or its name in the workspace.
        workspace: Gives its key, patients and steward's rulings. The current folder need not be one.
        patient_pattern: As for `lusdata.ingest`, and so are `source` and `key_file`.
        pictures: Draw the frame of each clip that shows its count best.
        video: Draw every frame, as a WebM video for each clip.
        overwrite: Replace the earlier predictions in `out`.
        workers: Processes that decode and clean; by default one for each core, up to 16.
    """
    request = Request.checked(paths, patient_pattern, source)
    run = RunFolder.find(Workspace(Path(workspace).absolute()), model)
    if not run.path.is_dir():
        raise LusError(f"There is no run {model}. Give --model the folder of a detector that `lus finetune` trained.")
    if workers is not None and workers < 1:
        raise LusError(f"The number of workers must be at least 1, not {workers}.")
    with claimed(normalised(out), overwrite=overwrite) as folder:
        people, earlier = folder.people(workspace, key_file), folder.earlier_clips()
        register = Register(folder.earlier_inputs(), earlier, people)
        inputs = request.inputs(people.workspace)
        done = {sha256 for sha256 in register.originals if not people.recleaned(earlier[sha256])}
        for kind in [PICTURES] * pictures + [VIDEOS] * video:
            drawn = set(drawn_clips(folder.root, kind).values())
            done = {sha256 for sha256 in done if earlier[sha256]["clip_id"] in drawn}
        receipts = {item.place: Receipt.refusing(item.refusal) for item, _ in inputs if item.refusal}
        items = [item for item, _ in inputs if not item.refusal]
        with closing(start_preparing(items, folder.root, people, done=done, workers=workers)) as results:
            from lustrain.prediction.detector import load_detector
            from lustrain.prediction.scoring import Scorer

            detector = load_detector(run.path, device=device)
            identity = {
                "weights_sha256": run.weights_sha256(),
                "threshold": detector.threshold,
                "scoring_version": SCORING_VERSION,
            }
            folder.require_model(identity)
            with closing(_clips_to_score(results, inputs, people, receipts)) as clips:
                scored = Scorer(detector, folder.root, pictures, video).score(clips)
                new = {clip["source_sha256"]: clip for clip in scored}
        entries = [register.record(item, provenance, receipts[item.place]) for item, provenance in inputs]
        saved = save(folder, register, people, identity, earlier, new)
    own = [saved[sha256] for sha256 in dict.fromkeys(entry["source_sha256"] for entry in entries) if sha256 in saved]
    return Predictions(
        folder=folder.root,
        clips=tuple(PredictedClip(**{field.name: clip[field.name] for field in fields(PredictedClip)}) for clip in own),
        files=dict(Counter(entry["status"] for entry in entries)),
        refusals=tuple(_refusals([item for item, _ in inputs], entries, receipts)),
        reused=sum(clip["source_sha256"] not in new for clip in own),
        total_clips=len(saved),
    )


def _clips_to_score(
    results: Iterable[tuple[Task, Receipt]],
    inputs: Sequence[tuple[Input, Provenance]],
    people: People,
    receipts: dict[Place, Receipt],
) -> Generator[Receipt]:
    """Each new clip once. Every input's receipt goes into `receipts`, without what it says of each frame."""
    provenances = {item.place: provenance for item, provenance in inputs}
    seen = set()
    with progress("Predicting", sum(item.effort for item, _ in inputs if not item.refusal)) as advance:
        for task, receipt in results:
            receipts[task.item.place] = replace(receipt, written=None)
            if (sha256 := receipt.source_sha256) and receipt.written and sha256 not in seen:
                subject = subject_of(sha256, receipt.subject, provenances[task.item.place])
                if not people.objection(subject):
                    seen.add(sha256)
                    yield receipt
            advance(task.item.effort)


def _refusals(
    items: Sequence[Input], entries: Sequence[Record], receipts: Mapping[Place, Receipt]
) -> Iterator[Refusal]:
    for item, entry in zip(items, entries, strict=True):
        if entry["status"] not in ("scored", "duplicate"):
            yield Refusal.of(item.name, entry["status"], entry["reason"], receipts[item.place].detail)
