import shutil

import pytest

from lusdata.disk import file_sha256
from lusdata.errors import LusError
from lusdata.labels.names import ClipFinder, UnmatchedError
from lusdata.manifests.schemas import FILES, ORIGINS
from tests.lusdata.labels.making import BOX, coco
from tests.workspaces import add_clips, append


def test_frames_match_whatever_a_tool_added(lab):
    finder, png = ClipFinder(lab.workspace), lab.png(1)
    for name in (
        f"D:\\job 7\\{png.upper()}",
        f"upload/3/9f3a01bc-{png.lower()}",
        png.replace(".png", "_png.rf.1a.jpg"),
    ):
        match = finder.find([name])
        assert (match.clip_id, match.frame_index) == (lab.clips["cine"], 1)


def test_sources_match_by_the_longest_ending(lab):
    finder = ClipFinder(lab.workspace)
    names = {"E:\\copy\\JANE ROE\\l1.DCM": "cine", "John Doe/L1": "namesake", "x/sti\u0301ll.jpg": "still"}
    for name, clip in (names | {lab.clips["video"]: "video"}).items():
        assert finder.find([name]).clip_id == lab.clips[clip]
    with pytest.raises(UnmatchedError, match=r"(?=.*Jane Roe/L1\.dcm)(?=.*John Doe/L1\.dcm)"):
        finder.find(["L1.dcm"])


def test_duplicates_and_archive_members_match_and_a_held_file_is_not_its_namesake(lab):
    video = lab.column("source_sha256", FILES)[lab.column("file_id", FILES).index("F" + lab.clips["video"][1:])]
    rows = [("F1", video, "duplicate", "/x/all.zip", "c/again.mp4"), ("F2", "0" * 64, "held", "/export/c/scan.mp4", "")]
    for file_id, sha256, status, path, member in rows:
        file = {"file_id": file_id, "source_sha256": sha256}
        append(lab.workspace, FILES, [file | {"size_bytes": 1, "status": status}])
        append(lab.workspace, ORIGINS, [file | {"path": path, "member": member, "stamp": "", "options": ""}])
    assert ClipFinder(lab.workspace).find(["c/again.mp4"]).clip_id == lab.clips["video"]
    with pytest.raises(UnmatchedError, match="`held`"):
        ClipFinder(lab.workspace).find(["c/scan.mp4"])


def test_a_name_does_not_take_the_file_that_another_fits_better(lab):
    with pytest.raises(LusError, match=r"c/Stíll\.png is not /export/b/Stíll\.png"):
        lab.load(coco(("b/Stíll.png", BOX), ("c/Stíll.png", BOX)))


def test_a_name_does_not_take_the_namesake_of_a_file_that_was_never_ingested(lab):
    add_clips(lab.workspace, [{"patient_id": "P5", "path": str(lab.write("raw/a/IM1", "one"))}])
    lab.write("raw/b/IM1", "another")
    with pytest.raises(UnmatchedError, match="not been ingested"):
        ClipFinder(lab.workspace).find(["b/IM1"])


def test_an_unmatched_picture_is_named_and_may_be_skipped(lab, lus):
    path, before = lab.write("a.json", coco((lab.png(), BOX), ("stranger.png", BOX))), lab.state()
    refused = lus("labels", "import", path, "-w", lab.workspace.root)
    assert (refused.code, lab.state()) == (2, before)
    assert "stranger.png matches no ingested file" in refused.err
    assert lus("labels", "import", path, "--skip-unmatched", "-w", lab.workspace.root).code == 1
    assert lab.boxes() == [BOX]


def test_a_copy_without_private_takes_labels_on_frames(lab):
    shutil.rmtree(lab.workspace.private)
    assert lab.load(coco((lab.png(), BOX))).changed
    with pytest.raises(LusError, match="without private/"):
        lab.load(coco(("Stíll.png", BOX)))
    assert not lab.workspace.private.exists()


def test_an_ingested_mask_is_not_its_own_picture_on_windows(lab):
    _, (clip_id, _) = add_clips(
        lab.workspace, [{"patient_id": "P5", "path": f"C:\\{f}\\a.png"} for f in ("i", "masks")]
    )
    assert ClipFinder(lab.workspace, {"C:/masks/a.png"}).find(["C:\\masks\\a"]).clip_id == clip_id


def test_a_picture_that_was_only_predicted_is_to_be_ingested_even_if_it_has_a_copy(lab):
    picture = lab.write("a.png", b"scan")
    file = {"source_sha256": file_sha256(picture), "size_bytes": 4}
    append(
        lab.workspace,
        FILES,
        [file | {"file_id": "Fa", "status": "predicted"}, file | {"file_id": "Fb", "status": "duplicate"}],
    )
    with pytest.raises(UnmatchedError, match="has not been ingested") as raised:
        ClipFinder(lab.workspace).find(["a.png"], picture)
    assert raised.value.to_ingest == picture
