from concurrent.futures import ThreadPoolExecutor
from functools import partial
from threading import Barrier

from filelock import FileLock

from lustrain.comparison import work


def jobs(folder, done, run):
    """`c` needs `a`."""
    return [
        work.Job(
            name,
            folder / name,
            partial(done.__contains__, name),
            partial(run, name),
            lambda name=name: name != "c" or "a" in done,
        )
        for name in "acbd"
    ]


def test_two_workers_share_the_jobs_and_do_each_once(tmp_path, monkeypatch):
    monkeypatch.setattr(work, "_POLL_SECONDS", 0.01)
    done, together = [], Barrier(2, timeout=30)

    def run(name):
        if name in "ab":
            together.wait()
        done.append(name)

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(work.work_through, [jobs(tmp_path, done, run) for _ in range(2)]))
    assert sorted(done) == list("abcd")
    assert done.index("a") < done.index("c")


def test_a_job_is_taken_over_when_its_holder_goes(tmp_path, monkeypatch):
    done, other = [], FileLock(tmp_path / "a")
    other.acquire()
    monkeypatch.setattr(work.time, "sleep", lambda seconds: other.release())
    work.work_through(jobs(tmp_path, done, done.append))
    assert done == list("bdac")
