"""Clean frames for a model, from ingest's own workers."""

import uuid
from collections.abc import Collection, Generator, Sequence
from pathlib import Path

from loky import cpu_count

from lusdata.geometry import Rect
from lusdata.ingestion import pool
from lusdata.ingestion.inputs import Input
from lusdata.ingestion.receipts import AREAS_AND_MASKS, AS_INGESTED, INGESTED, Receipt, Task
from lusdata.ingestion.rules import read_rules
from lustrain.prediction.people import People

MOST_WORKERS = 16
"""By default. They clean frames faster than one process can pass them to a GPU."""


def start_preparing(
    items: Sequence[Input], root: Path, people: People, *, done: Collection[str], workers: int | None
) -> Generator[tuple[Task, Receipt]]:
    """Stage each clip's frames under `root`, unless its hash is in `done`. The work starts before this returns.

    A clip that the workspace has keeps its area and masks, those that a steward added among them.
    """
    as_ingested = {
        clip["source_sha256"]: (Rect(*clip["area_xyxy"]), tuple(Rect(*mask) for mask in clip["masks_xyxy"]))
        for clip in people.ingested.values()
    }
    (root / AS_INGESTED).write_bytes(AREAS_AND_MASKS.dump_json(as_ingested))
    (root / INGESTED).write_text("\n".join(done))
    job, rules = uuid.uuid4().hex, read_rules(people.workspace.root) if people.workspace else {}
    # Largest first, so that no worker is left alone with a long file at the end.
    tasks = [Task(item, root, job, rules, for_model=True) for item in sorted(items, key=lambda i: -i.size_bytes)]
    return pool.run_locally(tasks, workers or min(cpu_count(), MOST_WORKERS))
