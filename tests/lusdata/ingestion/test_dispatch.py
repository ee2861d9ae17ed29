"""Crashes, kills, full disks and second writers, with real processes."""

import errno
import os
import signal
import sys
import time
from pathlib import Path

import pytest

from lusdata.errors import LusError
from lusdata.ingestion import dispatch, worker
from lusdata.ingestion.inputs import Input
from lusdata.ingestion.job import ingest
from lusdata.ingestion.tasks import FileResult, FileTask
from tests.exports import keyed, public_bytes, scan, table
from tests.processes import start_command


@pytest.fixture(scope="module")
def export(tmp_path_factory):
    folder = tmp_path_factory.mktemp("export")
    for number in range(12):
        scan(folder / f"clip{number}", f"H{number % 3}55", frames=25)
    return folder


@pytest.fixture(scope="module")
def expected(export, tmp_path_factory):
    workspace = keyed(tmp_path_factory.mktemp("unbroken"))
    ingest(export, workspace=workspace, workers=1)
    return public_bytes(workspace)


def start(export, workspace, *options):
    command = [sys.executable, "-m", "luscli", "ingest", export, "-w", workspace, *options]
    return start_command(command)


def wait_for_a_staged_file(workspace, job):
    while not any(workspace.glob("private/staging/*/result.json")):
        assert job.poll() is None, job.communicate()
        time.sleep(0.002)


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT])
def test_a_stopped_job_is_finished_by_the_next(export, expected, tmp_path, in_process, stop):
    job = start(export, keyed(tmp_path), "--workers", "2")
    wait_for_a_staged_file(tmp_path, job)
    (os.kill if stop == signal.SIGKILL else os.killpg)(job.pid, stop)
    assert "Traceback" not in job.communicate(timeout=60)[1]  # Returns once the workers have gone too.
    assert table(tmp_path, "clips").empty
    finished = len(list(tmp_path.glob("private/staging/*/result.json")))
    ingest(export, workspace=tmp_path)
    assert len(in_process) == 12 - finished
    assert public_bytes(tmp_path) == expected
    assert not (tmp_path / "private/staging").exists()


def test_two_writers_take_turns(export, expected, tmp_path):
    jobs = [start(export, workspace, "--workers", "2") for workspace in [keyed(tmp_path)] * 2]
    outputs = [job.communicate()[0] for job in jobs]
    assert [job.returncode for job in jobs] == [0, 0]
    assert sum("12 ingested" in output for output in outputs) == 1
    assert public_bytes(tmp_path) == expected


def test_a_full_disk_stops_the_job_and_loses_nothing(export, expected, tmp_path, in_process, monkeypatch):
    write_frames = worker.write_frames

    def fill_up(*arguments):
        if len(in_process) == 9:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return write_frames(*arguments)

    monkeypatch.setattr(worker, "write_frames", fill_up)
    with pytest.raises(LusError, match="No space left"):
        ingest(export, workspace=keyed(tmp_path))
    assert table(tmp_path, "files").empty
    ingest(export, workspace=tmp_path)
    assert len(in_process) == 13
    assert public_bytes(tmp_path) == expected


def tasks_named(folder, *names):
    return [FileTask(Input(folder / name, "", "", 0, name), folder, "job", {}) for name in names]


def misbehaving():
    def work(task):
        name = task.item.relative
        if name == "crashes" or (name == "unlucky" and not task.item.path.exists()):
            task.item.path.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        time.sleep(600 if name == "hangs" else 0)
        return FileResult("skipped", reason=name)

    return work


def test_a_decoder_that_kills_its_process_fails_one_file(tmp_path):
    results = dispatch.run_locally(misbehaving(), tasks_named(tmp_path, "a", "crashes", "unlucky", "b"), 2)
    reasons = {task.item.relative: result.reason for task, result in results}
    assert reasons == {"a": "a", "crashes": "crashed its decoder", "unlucky": "unlucky", "b": "b"}


def test_a_decoder_that_hangs_fails_its_file(tmp_path, monkeypatch):
    monkeypatch.setattr(dispatch, "BASE_TIMEOUT_S", 0)
    assert [result for _, result in dispatch.run_locally(misbehaving(), tasks_named(tmp_path, "hangs"), 1)] == [
        dispatch.TIMED_OUT
    ]


def test_a_dask_cluster_gives_the_same_bytes_though_a_worker_is_killed(export, expected, tmp_path):
    from distributed import Client, LocalCluster

    with (
        LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster,
        Client(cluster) as client,
    ):
        victim = min(client.run(os.getpid).values())
        job = start(export, keyed(tmp_path), "--scheduler", cluster.scheduler_address)
        wait_for_a_staged_file(tmp_path, job)
        os.kill(victim, signal.SIGKILL)
        assert len(list(tmp_path.glob("private/staging/*/result.json"))) < 12
        output = job.communicate()
    assert job.returncode == 0, output
    assert public_bytes(tmp_path) == expected
    assert not Path(tmp_path / "private/staging").exists()
