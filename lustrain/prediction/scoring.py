"""From staged clips to staged results, several clips at a time."""

from collections.abc import Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Executor, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from lusdata.geometry import Placement
from lusdata.ingestion.provenance import Provenance
from lusdata.ingestion.receipts import RAW_FRAMES, STAGING, Receipt
from lusdata.ingestion.rows import clip_row
from lusdata.manifests.frames import frame_path
from lusdata.manifests.predictions import DETECTIONS, DETECTIONS_FILE, SCORED_CLIPS
from lusdata.manifests.table import Record
from lustrain.prediction.detector import TrainedDetector
from lustrain.prediction.overlays import Overlays
from lustrain.prediction.reading import Reading, network_threads, read_clip

_ROWS_AT_ONCE = 4096


@dataclass(frozen=True)
class Scorer:
    detector: TrainedDetector
    root: Path
    """The folder of predictions."""
    pictures: bool
    video: bool

    def score(self, receipts: Iterable[Receipt]) -> Iterator[Record]:
        """Each clip's row, still without its patient. Receipts are taken no faster than they are dealt with."""
        running: set[Future[Record]] = set()
        # The network's threads end first, which cuts short the clips that wait for them after an error or Ctrl-C.
        with ThreadPoolExecutor() as clips, network_threads(self.detector) as (network, threads):
            for receipt in receipts:
                running.add(clips.submit(self._score, receipt, network))
                done, running = wait(running, None if len(running) > threads else 0, FIRST_COMPLETED)
                yield from (future.result() for future in done)
            yield from (future.result() for future in running)

    def _score(self, receipt: Receipt, network: Executor) -> Record:
        sha256, header, written = receipt.source_sha256, receipt.header, receipt.written
        if not (sha256 and header and written):
            raise ValueError("Only a clip with staged frames can be scored")
        folder = self.root / STAGING / sha256
        reading = read_clip(self.detector, network, folder, written, header.frame_rate_hz)
        clip = clip_row(sha256, header, receipt.subject, written, Provenance())
        clip |= reading.columns() | {"blank": all(written.frames.blank)}
        rows = _detection_rows(clip, reading, written.placement)
        with (folder / DETECTIONS_FILE).open("wb") as file, pq.ParquetWriter(file, DETECTIONS.schema) as writer:
            while batch := list(islice(rows, _ROWS_AT_ONCE)):
                writer.write_table(pa.Table.from_pylist(batch, DETECTIONS.schema))
        if self.pictures or self.video:
            overlays, index = Overlays(folder, reading, header.frame_rate_hz), clip["key_frame_index"]
            if self.pictures:
                overlays.write_picture(folder / Path(frame_path(clip["clip_id"], index)).name, index)
            if self.video:
                overlays.write_video(folder / f"{clip['clip_id']}.webm")
        (folder / RAW_FRAMES).unlink()
        return {name: clip.get(name) for name in SCORED_CLIPS.schema.names}


def _detection_rows(clip: Record, reading: Reading, placement: Placement) -> Iterator[Record]:
    def on_source(points: NDArray[np.float64]) -> NDArray[np.float64]:
        """A box may reach into the frame's padding, which the source does not have."""
        return placement.to_source(points).clip(0, (clip["source_width"], clip["source_height"])).round(2)

    for index, (lines, shapes, ids) in enumerate(zip(reading.lines, reading.shapes, reading.tracks.ids, strict=True)):
        for rank, shape in enumerate(shapes):
            corner, opposite = on_source(lines.boxes_xyxy[rank].reshape(2, 2))
            yield {
                "source_sha256": clip["source_sha256"],
                "clip_id": clip["clip_id"],
                "frame_index": index,
                "rank": rank,
                "bbox": [*corner, *(opposite - corner).round(2)],
                "score": lines.scores[rank],
                "outline": on_source(shape.outline).ravel(),
                "centre_line": on_source(shape.centre_line).ravel(),
                "width": round(shape.width / placement.scale, 2),
                "confluent": shape.confluent,
                "track_id": ids[rank],
                "lasting": reading.tracks.persistent[ids[rank]],
            }
