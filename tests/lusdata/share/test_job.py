import errno
import re
import shutil
import threading
from pathlib import Path

import pytest

from lusdata import forget_patients, mask_clips, split_by_patient
from lusdata.audit import job as audit_job
from lusdata.audit import pictures
from lusdata.audit.job import audit_workspace
from lusdata.disk import UNFINISHED
from lusdata.errors import LusError
from lusdata.identity.study_protocol import remember_protocol, stated_protocol
from lusdata.manifests import schemas
from lusdata.manifests.frames import shared_overview_path
from lusdata.share import job
from lusdata.share.job import AuditFailedError, share_workspace
from lusdata.workspace.cohort import linked_groups
from lusdata.workspace.exports import read_exports
from lusdata.workspace.workspace import Workspace
from tests.exports import all_text
from tests.lusdata.audit.cohorts import PREDICTED_SHA256, A, B, C, D, add_predicted, add_run, clip_of, frame_of, update
from tests.workspaces import append, signed


@pytest.fixture(scope="module")
def signed_original(sound_original, tmp_path_factory):
    """Audited once, which fills the duplicate search's cache."""
    path = shutil.copytree(sound_original, tmp_path_factory.mktemp("signed") / "ws")
    audit_workspace(workspace=signed(path))
    return path


@pytest.fixture
def sound(signed_original, tmp_path):
    return Workspace.open(shutil.copytree(signed_original, tmp_path / "étude 1"))


def test_the_copy_holds_manifests_their_frames_and_nothing_else(sound, tmp_path, lus):
    update(sound, schemas.CLIPS, {"patient_id": A}, licence="CC BY-NC-ND 4.0")
    update(sound, schemas.CLIPS, {"patient_id": B}, excluded=True)
    update(sound, schemas.CLIPS, {"patient_id": C}, source="pocus", licence="CC BY-NC-SA 4.0", scanner="a|<b>")
    update(sound, schemas.FINGERPRINTS, {"clip_id": clip_of(sound, C)}, distinct_from=[clip_of(sound, A)])
    append(sound, schemas.FILES, [{"file_id": "Fheld", "size_bytes": 1, "status": "held"}])
    add_run(sound, "leaking", C)
    add_predicted(sound)
    (frame_of(sound, C).parent / "Vukotic.txt").write_text("")
    out = tmp_path / "für Kollegen"

    result = lus("share", out, "-w", sound.root)
    assert (result.code, "2 patients, 2 clips, 4 frames" in result.out) == (0, True)
    frames = [frame_of(sound, one, index).relative_to(sound.root).as_posix() for one in (C, D) for index in (0, 1)]
    files = {path.relative_to(out).as_posix(): path for path in out.rglob("*") if path.is_file()}
    hashes = sound.read(schemas.CLIPS).set_index("patient_id")["frames_sha256"]
    overviews = [shared_overview_path(clip_of(sound, one), hashes[one]) for one in (C, D)]
    assert set(files) == {"DATASHEET.md", "croissant.json", *frames, *overviews, *(one.path for one in schemas.PUBLIC)}
    assert all(path.stat().st_nlink == 1 and not path.is_symlink() for path in files.values())
    text = all_text(out, private=True)
    assert not any(gone in text for gone in (A, B, clip_of(sound, A), clip_of(sound, B), "Fheld", "rater one"))
    assert not any(gone in text for gone in ("Fpredicted", "Fduplicate", PREDICTED_SHA256[:16], "Peeeeeeeeeeee"))
    assert [gap.topic for gap in share_workspace(tmp_path / "on", workspace=out).audit.not_checked] == [
        "identifiers",
        "identities",
    ]
    sheet = files["DATASHEET.md"].read_text()
    for words in ("Born et al. (2021)", "no commercial use", "same licence", "signed it off", r"a\|\<b\>"):
        assert words in sheet
    (export,) = read_exports(sound)
    assert (export.path, set(export.clip_ids)) == (str(out), {clip_of(sound, C), clip_of(sound, D)})


def test_patients_tied_through_one_who_stays_behind_stay_tied(sound, tmp_path):
    update(sound, schemas.SPLITS, {}, split="train")
    update(sound, schemas.CLIPS, {"patient_id": A}, licence="none")
    links = [{"patient_id": A, "other_patient_id": other, "reason": "duplicate"} for other in (B, D)]
    append(sound, schemas.LINKS, links)
    copy = Workspace.open(share_workspace(tmp_path / "out", workspace=sound).path)
    split_by_patient(workspace=copy, reshuffle=True)
    assert linked_groups(copy.read(schemas.LINKS)) == {B: B, D: B}


def test_an_error_in_what_would_be_shared_stops_it(sound, tmp_path, lus):
    update(sound, schemas.CLIPS, {"patient_id": B}, scanner="H482915736")
    result = lus("share", tmp_path / "out", "-w", sound.root)
    assert (result.code, "Nothing was shared" in result.err) == (1, True)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("licence", ["CC BY 4.0", "none"])
def test_a_changed_frame_stops_it_and_is_never_written(sound, tmp_path, monkeypatch, licence):
    update(sound, schemas.CLIPS, {"patient_id": B}, licence=licence)
    changed, written, write = frame_of(sound, B, 1), [], job._write_verified
    changed.write_bytes(changed.read_bytes() + b"Vukotic")
    monkeypatch.setattr(job, "_write_verified", lambda path, data: written.append(path.name) or write(path, data))
    with pytest.raises(AuditFailedError, match=r"workspace.*frame_changed"):
        share_workspace(tmp_path / "out", workspace=sound)
    assert (changed.name in written, (tmp_path / "out").exists(), read_exports(sound)) == (False, False, [])


def test_a_frame_that_the_disk_garbles_stops_it(sound, tmp_path, monkeypatch):
    write = Path.write_bytes
    monkeypatch.setattr(Path, "write_bytes", lambda path, data: write(path, data[:-1]))
    with pytest.raises(LusError, match="does not read back"):
        share_workspace(tmp_path / "out", workspace=sound)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(("licence", "searches"), [("CC BY 4.0", 1), ("none", 2)])
def test_the_copy_is_searched_for_duplicates_unless_it_has_every_clip(sound, tmp_path, monkeypatch, licence, searches):
    update(sound, schemas.CLIPS, {"patient_id": B}, licence=licence)
    searched, search = [], audit_job.find_duplicates
    monkeypatch.setattr(audit_job, "find_duplicates", lambda where: searched.append(where) or search(where))
    share_workspace(tmp_path / "out", workspace=sound)
    assert len(searched) == searches


def test_a_copy_that_fails_its_audit_is_removed(sound, tmp_path, monkeypatch):
    monkeypatch.setattr(job, "datasheet", lambda *_, **__: "From Zoe Vukotic")
    (tmp_path / "out").mkdir()
    with pytest.raises(AuditFailedError, match=r"copy.*identifier"):
        share_workspace(tmp_path / "out", workspace=sound)
    assert list((tmp_path / "out").iterdir()) == []
    assert read_exports(sound) == []


def test_a_full_disk_leaves_nothing_and_neither_does_a_killed_run(sound, tmp_path, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    out = tmp_path / "out"
    with monkeypatch.context() as patch:
        patch.setattr(job, "_write_verified", full)
        with pytest.raises(LusError, match="No space"):
            share_workspace(out, workspace=sound)
    assert not out.exists()
    (out / UNFINISHED / "frames/old").mkdir(parents=True)
    share_workspace(out, workspace=sound)
    assert (len(list(out.glob("frames/*"))), len(list(out.iterdir()))) == (4, 5)


@pytest.mark.parametrize("name", [".", "frames/out", "private/out", "data_manifests/clips.parquet"])
def test_nothing_is_overwritten(sound, name):
    with pytest.raises(LusError, match="Name a"):
        share_workspace(sound.root / name, workspace=sound)


def test_a_title_with_an_identifier_or_nothing_to_share(sound, tmp_path):
    with pytest.raises(LusError, match="name holds the name of an institution"):
        share_workspace(tmp_path / "out", workspace=sound, name="Kelvinmoor lungs")
    update(sound, schemas.CLIPS, {}, licence="none")
    with pytest.raises(LusError, match="No clip may be shared"):
        share_workspace(tmp_path / "out", workspace=sound)
    assert not (tmp_path / "out").exists()


def test_a_copys_page_decodes_only_the_clips_whose_overview_is_unusable(sound, tmp_path, monkeypatch):
    def pictures_on_page(workspace):
        audit_workspace(workspace=workspace, html=tmp_path / "page.html")
        return re.findall(r"data:image/jpeg[^\"]+", (tmp_path / "page.html").read_text())

    copy, expected = share_workspace(tmp_path / "out", workspace=sound).path, pictures_on_page(sound)
    damaged = next(copy.glob(f"clip_overviews/{clip_of(sound, B)}*"))
    damaged.write_bytes(damaged.read_bytes()[:5000])
    read, read_frame = [], pictures.read_frame
    monkeypatch.setattr(pictures, "read_frame", lambda path: read.append(path) or read_frame(path))
    assert pictures_on_page(copy) == expected
    labelled = frame_of(sound, A).name
    assert {path.name for path in read if "frames" in path.parts} == {
        labelled,
        *(frame_of(sound, B, n).name for n in (0, 1)),
    }


def test_masking_or_forgetting_in_a_copy_deletes_the_overview_and_leaves_it_a_copy(sound, tmp_path):
    copy = Workspace.open(share_workspace(tmp_path / "out", workspace=sound).path)
    mask_clips([clip_of(sound, A)], [(0, 0, 50, 50)], workspace=copy)
    forget_patients([B], workspace=copy)
    assert {path.name[:17] for path in copy.root.glob("clip_overviews/*")} == {clip_of(sound, C), clip_of(sound, D)}
    assert not copy.has_private


def test_a_copys_audit_advises_nothing_that_needs_private(sound, tmp_path):
    update(sound, schemas.PATIENTS, {"patient_id": A}, doubt="two_ids")
    copy = Workspace.open(share_workspace(tmp_path / "out", workspace=sound).path)
    frame_of(copy, B).unlink()
    advice = {finding.check: finding.advice.for_shell() for finding in audit_workspace(workspace=copy).findings}
    assert advice["doubtful_identity"].startswith("Ask the steward")
    assert advice["frame_missing"].startswith("Restore them from a backup. Ask the steward")
    assert "mask and sign each clip in `lus review`" in advice["pixels_unreviewed"]


def test_a_share_is_on_record_before_its_first_file_and_forgetting_waits_for_it(sound, tmp_path, monkeypatch):
    def copy_frames(*arguments):
        assert [export.kind for export in read_exports(sound)] == ["share"]
        forgetting.start()
        forgetting.join(0.3)
        assert clip_of(sound, B)
        return copy(*arguments)

    results, copy = [], job._copy_frames
    forgetting = threading.Thread(target=lambda: results.append(forget_patients([B], workspace=sound)))
    sound.private.joinpath("subjects.parquet").unlink()  # These rows were made with no key.
    monkeypatch.setattr(job, "_copy_frames", copy_frames)
    share_workspace(tmp_path / "out", workspace=sound)
    forgetting.join()
    assert [export.path for export in results[0].affected.exports] == [str(tmp_path / "out")]


def test_the_copy_has_the_studys_protocol(sound, tmp_path):
    remember_protocol(sound, "blue")
    assert stated_protocol(Workspace(share_workspace(tmp_path / "copy", workspace=sound).path)) == 6
