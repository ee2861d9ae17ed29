"""Carrying a steward's changes into the workspace's folders of predictions."""

import json
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from lusdata.disk import UNFINISHED, locked, remove, replacing, write_durably
from lusdata.errors import LusError
from lusdata.labels.coco_writer import write_coco
from lusdata.manifests import predictions as names
from lusdata.manifests.frames import clip_id_of, frame_id_of
from lusdata.manifests.table import plain_values
from lusdata.study.score_files import remove_scores

_ID = re.compile(rb"[CP][0-9a-f]{12,16}")


def update_zones_and_phases(
    folder: Path, visits: Mapping[str, str | None], zones: Mapping[str, str | None], phases: Mapping[str, str | None]
) -> bool:
    """Write the new zones and phases into a folder of predictions, and say whether that worked."""
    path = folder / names.CLIPS_FILE
    with suppress(LusError, OSError), locked(folder / names.LOCK, folder, if_busy=LusError("A prediction is writing.")):
        rows = names.SCORED_CLIPS.read(path)
        clip_ids = rows["clip_id"].tolist()
        stored = {name: plain_values(rows[name]) for name in ("visit", "site", "phase")}
        if stored.pop("visit") != [visits.get(c, "") for c in clip_ids]:
            return False
        now = {"site": [zones[c] for c in clip_ids], "phase": [phases[c] for c in clip_ids]}
        if now != stored:
            remove_scores(folder)
            rows["site"], rows["phase"] = now["site"], now["phase"]
            write_durably(path, names.SCORED_CLIPS.encode(rows))
        return True
    return False


def remove_patients(
    folder: Path, patient_ids: Collection[str], clip_ids: Collection[str], others: Collection[str]
) -> bool:
    """Remove every row, picture and chart of these patients and clips, and say whether the folder had any.

    `others` are the clips that are now someone else's, whatever pseudonym the folder still gives them.

    Raises:
        LusError: A prediction is writing to the folder, or one of its files cannot be read or replaced.
    """
    try:
        with locked(folder / names.LOCK, folder, if_busy=LusError(f"A prediction is writing to {folder}.")):
            for unfinished in (UNFINISHED, names.STAGED_RESULTS):
                remove(folder / unfinished)
            return (folder / names.CLIPS_FILE).exists() and _remove_rows(folder, patient_ids, clip_ids, others)
    except (OSError, ValueError, KeyError, TypeError, pa.ArrowException) as error:
        raise LusError(f"Cannot clear {folder} ({error}).") from error


def remove_overlays(folder: Path, clip_ids: Collection[str]) -> None:
    """Delete the pictures and videos of these clips."""
    for path in (*folder.glob(f"{names.PICTURES}/C*"), *folder.glob(f"{names.VIDEOS}/C*")):
        if (name := names.OVERLAY_NAME.fullmatch(path.name)) and name[1] in clip_ids:
            path.unlink()


def without_lines_of(table: bytes, ids: Collection[str]) -> bytes:
    """A CSV file without the lines that have one of these clip ids or pseudonyms."""
    lines = table.splitlines(keepends=True)
    return b"".join(line for line in lines if not any(found.decode() in ids for found in _ID.findall(line)))


def _remove_rows(
    folder: Path, patient_ids: Collection[str], clip_ids: Collection[str], others: Collection[str]
) -> bool:
    """Rewrite the folder's tables. clips.parquet goes last, so a call that is cut short can be repeated."""
    clips = names.SCORED_CLIPS.read(folder / names.CLIPS_FILE, ["clip_id", "patient_id", "n_frames"])
    theirs = clips[
        clips["clip_id"].isin(clip_ids) | clips["patient_id"].isin(patient_ids) & ~clips["clip_id"].isin(others)
    ]
    gone = {*clip_ids, *theirs["clip_id"]}

    def is_their_file(sha256: str | None) -> bool:
        return sha256 is not None and clip_id_of(sha256) in gone

    # A held file has a row here alone. A folder from lus 0.2 has private tables too.
    tables = (*folder.glob(names.FILES_FILE), *folder.glob("private/*.parquet"))
    changed = [_drop_rows(path, "source_sha256", is_their_file) for path in tables]
    for path in folder.glob("private/*.csv"):
        write_durably(path, without_lines_of(path.read_bytes(), gone))
    if theirs.empty:
        return any(changed)
    remove_overlays(folder, gone)
    remove_scores_of(folder, set(theirs["patient_id"]))
    _drop_coco(
        folder, {frame_id_of(c, index) for c, n in theirs[["clip_id", "n_frames"]].to_numpy() for index in range(n)}
    )
    for path in (*folder.glob(names.DETECTIONS_FILE), folder / names.CLIPS_FILE):
        _drop_rows(path, "clip_id", gone.__contains__)
    return True


def remove_scores_of(folder: Path, patient_ids: Collection[str]) -> None:
    """Remove these patients from what `lus score` wrote into a folder."""
    for patient_id in patient_ids:
        remove(folder / names.CHARTS / f"{Path(patient_id).name}.png")
    for path in (*folder.glob(names.SCORES_CSV), *folder.glob(names.ANALYSIS_CSV)):
        write_durably(path, without_lines_of(path.read_bytes(), patient_ids))
    for path in folder.glob(names.SCORES_FILE):
        _drop_rows(path, "patient_id", patient_ids.__contains__)


def _drop_coco(folder: Path, frame_ids: Collection[int]) -> None:
    def kept(entries: Iterable[dict[str, object]], key: str) -> list[dict[str, object]]:
        return [entry for entry in entries if entry[key] not in frame_ids]

    for path in folder.glob(names.COCO_RESULTS):
        write_coco(path, kept(json.loads(path.read_bytes()), "image_id"))
    for path in folder.glob(names.COCO_IMAGES):
        document = json.loads(path.read_bytes())
        write_coco(path, document | {"images": kept(document["images"], "id")})


def _drop_rows(path: Path, column: str, should_drop: Callable[[str], bool]) -> bool:
    """Remove rows a batch at a time, keeping the file's columns and format version. Says whether any were removed."""
    with path.open("rb") as stream, pq.ParquetFile(stream) as file:
        if not any(map(should_drop, file.read([column])[column].unique().to_pylist())):
            return False
    with (
        replacing(path) as target,
        path.open("rb") as stream,
        pq.ParquetFile(stream) as file,
        pq.ParquetWriter(target, file.schema_arrow, compression="zstd") as writer,
    ):
        for batch in file.iter_batches():
            writer.write_batch(batch.filter([not should_drop(value) for value in batch[column].to_pylist()]))
    return True
