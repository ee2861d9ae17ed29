"""Joining a run's staged results to the earlier ones."""

from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from lusdata.disk import normalised, remove
from lusdata.errors import LusError
from lusdata.ingestion.receipts import SCRATCH, STAGING
from lusdata.manifests import predictions as layout
from lusdata.manifests.predictions import DETECTIONS, INPUTS, SCORED_CLIPS, SCORED_FILES
from lusdata.manifests.table import Record
from lusdata.spreadsheets import write_rows
from lusdata.study.charts import remove_charts
from lusdata.workspace.exports import exports_with, record_export
from lustrain.prediction import coco
from lustrain.prediction.folder import PredictionFolder
from lustrain.prediction.people import People
from lustrain.prediction.register import Register, file_name

LOOK_UP = "private/clips.csv"
_LOOK_UP_COLUMNS = ("file", "real_id", "patient_id", "clip_id", "visit_order", "site", "b_line_count", "b_line_score")
_OVERLAYS = {layout.PICTURES: "C*.png", layout.VIDEOS: "C*.webm"}
_ROWS_AT_ONCE = 4096


def drawn_clips(root: Path, kind: str) -> dict[Path, str]:
    """The files in `pictures` or `videos`, with the clip that each shows."""
    return {path: name[1] for path in (root / kind).glob("C*") if (name := layout.OVERLAY_NAME.fullmatch(path.name))}


def save(
    folder: PredictionFolder,
    register: Register,
    people: People,
    model: Mapping[str, object],
    earlier: Mapping[str, Record],
    new: Mapping[str, Record],
) -> dict[str, Record]:
    """Write every table, and return the clips by hash, with the private `file` and `real_id`.

    Files are made aside and then renamed, `clips.parquet` last. It decides which clips there are, so whatever a run
    that was cut short left in the other files is dropped by the next. Scores and charts go once it changes.
    """
    root, aside = folder.root, folder.root / SCRATCH
    described, clips = people.describe(register.subjects()), {}
    for sha256, entry in sorted(register.originals.items()):
        clip = new.get(sha256) or earlier[sha256]
        clips[sha256] = clip | described[clip["clip_id"]] | {"file": file_name(entry)}
    fresh, kept = sorted(clips.keys() & new.keys()), clips.keys() - new.keys()

    with (aside / layout.DETECTIONS_FILE).open("wb") as file:
        _write_detections(pq.ParquetWriter(file, DETECTIONS.schema, compression="zstd"), root, kept, fresh)
    detections = (row for batch in _batches(aside / layout.DETECTIONS_FILE) for row in batch.to_pylist())
    coco.write_results(aside / layout.COCO_RESULTS, detections, clips)
    coco.write_images(aside / layout.COCO_IMAGES, clips.values())
    entries = register.entries()
    (aside / "private").mkdir()
    for name, table, rows in (
        (INPUTS.path, INPUTS, entries),
        (layout.FILES_FILE, SCORED_FILES, entries),
        (layout.CLIPS_FILE, SCORED_CLIPS, list(clips.values())),
    ):
        (aside / name).write_bytes(table.encode(table.rows(rows)))
    by_file = sorted(clips.values(), key=lambda clip: clip["file"])
    write_rows(aside / LOOK_UP, _LOOK_UP_COLUMNS, ([clip[name] for name in _LOOK_UP_COLUMNS] for clip in by_file))

    if not folder.adding:
        remove(root / layout.CLIPS_FILE)
    if not folder.adding or (root / layout.CLIPS_FILE).read_bytes() != (aside / layout.CLIPS_FILE).read_bytes():
        remove(root / layout.SCORES_FILE)
        remove(root / layout.SCORES_CSV)
        remove_charts(root / layout.CHARTS)
    folder.remember(people, model)
    still_good = (clip for sha256, clip in earlier.items() if sha256 in clips and not people.recleaned(clip))
    _install_overlays(root, {clip["clip_id"] for clip in still_good}, fresh)
    tables = (layout.DETECTIONS_FILE, layout.COCO_RESULTS, layout.COCO_IMAGES, layout.FILES_FILE, layout.CLIPS_FILE)
    for name in (INPUTS.path, LOOK_UP, *tables):
        (aside / name).replace(root / name)
    _record_export(people, root, {clip["patient_id"] for clip in clips.values()})
    return clips


def _write_detections(writer: pq.ParquetWriter, root: Path, kept: Collection[str], fresh: Collection[str]) -> None:
    with writer:
        if kept:
            hashes = pa.array(list(kept))
            for batch in _batches(root / layout.DETECTIONS_FILE):
                writer.write_batch(batch.filter(pc.is_in(batch["source_sha256"], hashes)))
        for sha256 in fresh:
            for batch in _batches(root / STAGING / sha256 / layout.DETECTIONS_FILE):
                writer.write_batch(batch)


def _batches(path: Path) -> Iterator[pa.RecordBatch]:
    try:
        with path.open("rb") as stream, pq.ParquetFile(stream) as file:
            for batch in file.iter_batches(_ROWS_AT_ONCE, columns=DETECTIONS.schema.names):
                yield batch.cast(DETECTIONS.schema)
    except (ValueError, FileNotFoundError) as error:
        raise LusError(f"{path} cannot be read ({error}). Pass --overwrite to predict afresh.") from error


def _install_overlays(root: Path, kept_clip_ids: Collection[str], fresh: Collection[str]) -> None:
    for kind, pattern in _OVERLAYS.items():
        for path, clip_id in drawn_clips(root, kind).items():
            if clip_id not in kept_clip_ids:
                path.unlink()
        for path in (path for sha256 in fresh for path in (root / STAGING / sha256).glob(pattern)):
            (root / kind).mkdir(exist_ok=True)
            path.replace(root / kind / path.name)


def _record_export(people: People, root: Path, patient_ids: Collection[str]) -> None:
    """Under all of these patients' clips in the workspace, so that forgetting one of them names this folder."""
    clip_ids = {clip_id for clip_id, clip in people.ingested.items() if clip["patient_id"] in patient_ids}
    if people.workspace:
        for handout in exports_with(people.workspace, clip_ids):
            if handout.path == str(normalised(root)):
                clip_ids -= set(handout.clip_ids)
        if clip_ids:
            record_export(people.workspace, kind="prediction", path=root, clip_ids=clip_ids)
