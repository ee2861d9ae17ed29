"""Running tasks on a Dask cluster that sees the inputs and the workspace at the same paths."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from lusdata.errors import LusError
from lusdata.ingestion.pool import CRASHED, Work, process
from lusdata.ingestion.receipts import INGESTED, Receipt, Task


def run_on_cluster(tasks: Sequence[Task], scheduler: str, work: Work = process) -> Iterator[tuple[Task, Receipt]]:
    try:
        from distributed import Client, KilledWorker, as_completed
    except ImportError as error:
        raise LusError("--scheduler needs Dask. Install lus with its extra: pip install '.[dask]'") from error
    try:
        client = Client(scheduler, set_as_default=False)
    except (OSError, ValueError) as error:
        raise LusError(f"Cannot reach a Dask scheduler at {scheduler}: {error}") from error
    with client:
        for path in (tasks[0].root / INGESTED, tasks[0].item.path):
            if not all(client.run(Path.exists, path).values()):
                raise LusError(
                    f"Some workers cannot see {path}. They need the inputs and the workspace at these paths."
                )
        futures = dict(zip(client.map(work, tasks, pure=False), tasks, strict=True))
        suspects = []
        for future in as_completed(futures, loop=client.loop):
            try:
                yield futures[future], future.result()
            except KilledWorker:
                suspects.append(futures[future])
        # Dask blames every task that shared a dying worker, so each suspect runs again alone.
        for task in suspects:
            try:
                yield task, client.submit(work, task, pure=False).result()
            except KilledWorker:
                yield task, CRASHED
