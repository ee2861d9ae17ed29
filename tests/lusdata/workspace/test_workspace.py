import json
import shutil
import subprocess
from types import SimpleNamespace

import pyarrow.parquet as pq
import pytest

from lusdata import disk
from lusdata.audit import frames
from lusdata.audit.job import audit_workspace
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


@pytest.mark.parametrize("commits", [1, 2])
def test_an_audit_that_a_commit_cuts_through_sees_one_version(sound, monkeypatch, commits):
    read_frame_files, left = frames.read_frame_files, list(range(commits))

    def after_a_commit(snapshot, **options):
        if left:
            add_clips(sound.root, [{"patient_id": f"P{left.pop()}"}])
        return read_frame_files(snapshot, **options)

    monkeypatch.setattr(frames, "read_frame_files", after_a_commit)
    audit = audit_workspace(workspace=sound)
    assert audit.errors == ()
    assert [finding.count for finding in audit.findings if finding.check == "pixels_unreviewed"] == [4 + commits]


def test_a_reader_that_meets_half_a_commit_reads_again(tmp_path, monkeypatch):
    workspace, _ = add_clips(tmp_path, [{"patient_id": "P1"}])
    allowed, move, sizes = iter(range(1)), shutil.move, []

    def read():
        if not sizes:
            with monkeypatch.context() as patch, pytest.raises((StopIteration, RuntimeError)):  # noqa: PT012
                patch.setattr(shutil, "move", lambda *paths: (next(allowed), move(*paths)))
                empty_out(workspace)
        sizes.append([len(workspace.read(manifest)) for manifest in (PATIENTS, CLIPS)])
        return sizes[-1]

    assert (workspace.at_one_version(read), sizes[0]) == ([0, 0], [0, 1])


class Windows:
    """Answers as icacls does, for a folder that inherits the right of all users to read it."""

    def __init__(self):
        self.granted, self.inherits, self.status = [], True, 0

    def run(self, command, **_):
        program, folder, *arguments = command
        assert (program, folder.endswith("private")) == ("icacls", True)
        if arguments and not self.status:
            self.granted, self.inherits = arguments[1:-1], arguments[-1] != "/inheritance:r"
        listing = [*self.granted, *["VORDEFINIERT\\Benutzer:(I)(OI)(CI)(RX)"] * self.inherits]
        return SimpleNamespace(returncode=self.status, stdout=f"{folder} {' '.join(listing)}".encode("cp850"))


@pytest.fixture
def windows(monkeypatch):
    monkeypatch.setattr(disk, "sys", SimpleNamespace(platform="win32"))
    monkeypatch.setattr(disk, "subprocess", system := Windows())
    monkeypatch.setenv("USERDOMAIN", "KLINIK")
    monkeypatch.setenv("LOGNAME", "jürgen m")
    return system


def test_on_windows_private_is_closed_by_its_access_list(sound, windows):
    def is_reported():
        return "private_open" in {finding.check for finding in audit_workspace(workspace=sound).findings}

    sound.private.chmod(0o777)  # As Windows gives it for every folder.
    assert is_reported()
    Workspace.create(sound.root)
    assert windows.granted == ["KLINIK\\jürgen m:(OI)(CI)F", "*S-1-5-18:(OI)(CI)F", "*S-1-5-32-544:(OI)(CI)F"]
    assert not is_reported()


def test_on_windows_a_disk_that_cannot_protect_private_is_refused(tmp_path, windows):
    windows.status = 1
    with pytest.raises(LusError, match="cannot keep other accounts out"):
        Workspace.create(tmp_path).folder("private")


def test_the_workspace_beside_a_folder_of_predictions_is_named(tmp_path):
    Workspace.create(tmp_path / "predictions-workspace")
    with pytest.raises(LusError, match="predictions-workspace"):
        Workspace.open(tmp_path)
