"""Sending inputs to workers, and gathering their receipts."""

import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from lusdata.disk import remove
from lusdata.display import progress
from lusdata.errors import LusError
from lusdata.ingestion.inputs import Input, Place
from lusdata.ingestion.receipts import INGESTED, SCRATCH, STAGING, Receipt, Task
from lusdata.ingestion.rules import read_rules
from lusdata.manifests.schemas import CLIPS
from lusdata.workspace.workspace import Change, Workspace


@dataclass(frozen=True)
class Runner:
    workspace: Workspace
    workers: int | None = None
    scheduler: str | None = None

    def __post_init__(self) -> None:
        if self.workers is not None and self.workers < 1:
            raise LusError(f"The number of workers must be at least 1, not {self.workers}.")

    def tasks(self, items: Iterable[Input]) -> list[Task]:
        job, rules = uuid.uuid4().hex, read_rules(self.workspace.root)
        return [Task(item, self.workspace.root, job, rules) for item in items]

    def run(self, tasks: Sequence[Task]) -> dict[Place, Receipt]:
        receipts = {task.item.place: Receipt.refusing(task.item.refusal) for task in tasks if task.item.refusal}
        # Largest first, so that no worker is left alone with a long file at the end.
        tasks = sorted((task for task in tasks if not task.item.refusal), key=lambda task: -task.item.size_bytes)
        if not tasks:
            return receipts
        self.workspace.folder(SCRATCH)
        ingested = self.workspace.read(CLIPS, ["source_sha256"])["source_sha256"]
        (self.workspace.root / INGESTED).write_text("\n".join(ingested))
        with progress("Ingesting", sum(task.item.effort for task in tasks)) as advance:
            for task, receipt in self._results(tasks):
                receipts[task.item.place] = receipt
                advance(task.item.effort)
        return receipts

    def _results(self, tasks: Sequence[Task]) -> Iterator[tuple[Task, Receipt]]:
        if self.scheduler:
            from lusdata.ingestion.cluster import run_on_cluster

            return run_on_cluster(tasks, self.scheduler)
        from lusdata.ingestion.pool import run_locally

        return run_locally(tasks, self.workers)


@contextmanager
def staging_change(workspace: Workspace) -> Iterator[Change]:
    """A change that stages frames. Half-done work is cleared away; finished files stay for the next run."""
    try:
        with workspace.change() as change:
            try:
                yield change
            finally:
                with suppress(OSError):
                    remove(workspace.root / SCRATCH)
                    (workspace.root / STAGING).rmdir()
    except OSError as error:
        raise LusError(
            f"Cannot write to {workspace.root}: {error.strerror or error}. Nothing is lost: make room or allow "
            "writing, and run the same command again."
        ) from error
