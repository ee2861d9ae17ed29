import json
import shutil
import subprocess

import pyarrow.parquet as pq
import pytest

from lusdata.errors import LusError
from lusdata.manifests.schemas import CLIPS, FRAMES, PATIENTS, PUBLIC
from lusdata.manifests.table import VERSION_KEY
from lusdata.workspace import history, journal
from lusdata.workspace.workspace import Workspace
from tests.workspaces import add_clips


def empty_out(workspace):
    with workspace.change() as change:
        for manifest in (PATIENTS, CLIPS, FRAMES):
            change.write(manifest, manifest.rows())
        change.delete("frames")
        change.commit("emptied")


@pytest.mark.parametrize("renames", range(4))
def test_a_change_cut_short_is_finished_at_the_next_opening(tmp_path, monkeypatch, renames):
    workspace, _ = add_clips(tmp_path, [{"patient_id": "P1"}])
    allowed, move = iter(range(renames)), shutil.move
    with monkeypatch.context() as patch:
        patch.setattr(shutil, "move", lambda *paths: (next(allowed), move(*paths)))
        with pytest.raises((StopIteration, RuntimeError)):
            empty_out(workspace)
    reopened = Workspace.open(tmp_path)
    assert [len(reopened.read(manifest)) for manifest in (PATIENTS, CLIPS, FRAMES)] == [0, 0, 0]
    assert history.read_log(tmp_path)[-1].summary == "emptied"
    assert not (tmp_path / "frames").exists()


def test_a_change_that_never_reached_its_journal_leaves_nothing(tmp_path, monkeypatch):
    workspace, _ = add_clips(tmp_path, [{"patient_id": "P1"}])
    before = sorted(tmp_path.rglob("*"))
    monkeypatch.setattr(journal, "commit", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        empty_out(workspace)
    assert sorted(tmp_path.rglob("*")) == before
    assert len(workspace.read(CLIPS)) == 1


@pytest.mark.parametrize("path", ["../precious", "link/precious"])
def test_a_journal_cannot_reach_outside_its_workspace(tmp_path, path):
    workspace = Workspace.create(tmp_path / "ws")
    (tmp_path / "precious").touch()
    (workspace.root / "link").symlink_to(tmp_path)
    (workspace.root / journal.JOURNAL).write_text(json.dumps({"moves": [], "deletions": [path]}))
    with pytest.raises(LusError, match="outside"):
        Workspace.open(workspace)
    assert (tmp_path / "precious").exists()


def test_a_newer_format_is_refused(tmp_path):
    path = Workspace.create(tmp_path).root / CLIPS.path
    pq.write_table(pq.read_table(path).replace_schema_metadata({VERSION_KEY: "99"}), path)
    with pytest.raises(LusError, match="Upgrade lus"):
        Workspace.open(tmp_path).read(CLIPS)


def test_git_sees_nothing_of_a_workspace(tmp_path):
    add_clips(tmp_path, [{"patient_id": "P1"}])
    subprocess.run(["git", "init", "-q", tmp_path], check=True)
    assert subprocess.check_output(["git", "-C", tmp_path, "status", "--porcelain"]) == b""
    assert all((tmp_path / manifest.path).exists() for manifest in PUBLIC)
