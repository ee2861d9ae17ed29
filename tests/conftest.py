import atexit
import gc
import logging
import os
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")


def pytest_collection_finish():
    """Spare the garbage collector the million objects that importing PyTorch and the tests has made."""
    gc.freeze()
    atexit.register(gc.unfreeze)


@pytest.fixture(scope="session", autouse=True)
def no_flushing():
    """Only a power cut would show the difference."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "fsync", lambda descriptor: None)
        yield


@pytest.fixture(scope="session")
def real_data():
    folder = os.environ.get("LUS_TEST_DATA")
    if not folder:
        pytest.skip("LUS_TEST_DATA does not name the folder of real data")
    return Path(folder).resolve()


@dataclass
class Result:
    code: int
    out: str
    err: str


@pytest.fixture
def lus(monkeypatch, capsys):
    """Run the command in this process: `lus("status", "-w", path)`."""
    from luscli.main import run

    def call(*arguments):
        capsys.readouterr()
        monkeypatch.setattr(sys, "argv", ["lus", *map(str, arguments)])
        with pytest.raises(SystemExit) as stopped:
            run()
        return Result(stopped.value.code or 0, *capsys.readouterr())

    for library in map(logging.getLogger, ("lusdata", "lustrain")):
        monkeypatch.setattr(library, "handlers", [])  # The command's own would outlive the captured stream.
    monkeypatch.delenv("LUS_WORKSPACE", raising=False)
    return call


@pytest.fixture
def in_process(monkeypatch):
    """Ingest without worker processes, which take a second to start. Yields the files that were decoded."""
    from lusdata.ingestion import dispatch, worker

    decoded, open_clip = [], worker.open_as_declared
    monkeypatch.setattr(dispatch, "run_locally", lambda work, tasks, count: ((task, work(task)) for task in tasks))
    monkeypatch.setattr(worker, "open_as_declared", lambda path: decoded.append(path.name) or open_clip(path))
    return decoded
