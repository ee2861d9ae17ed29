import hashlib

import numpy as np
import pytest
from PIL import Image, PngImagePlugin

from lusdata.manifests import schemas
from lusdata.preprocess.frames import encode_png
from tests.lusdata.audit.cohorts import A, B, C, D, clip_of, edit, findings, frame_of, update
from tests.workspaces import add_clips, texture


def relative(workspace, path):
    return path.relative_to(workspace.root).as_posix()


def test_missing_changed_and_stray_files(sound):
    frame_of(sound, A).unlink()
    frame_of(sound, B, 1).write_bytes(encode_png(texture(99)))
    (sound.root / "frames/copy.png").write_bytes(b"")
    (sound.root / "frames/.DS_Store").write_bytes(b"\0")
    (sound.root / "data_manifests/old.parquet").write_bytes((sound.root / schemas.SPLITS.path).read_bytes())
    assert {check: (finding.level, *finding.items) for check, finding in findings(sound).items()} == {
        "frame_missing": ("error", relative(sound, frame_of(sound, A))),
        "frame_changed": ("error", relative(sound, frame_of(sound, B, 1))),
        "stray_file": ("error", "frames/copy.png"),
        "desktop_file": ("warning", "frames/.DS_Store"),
        "stray_table": ("warning", "data_manifests/old.parquet"),
    }


def test_paths_stay_inside_frames_even_with_the_right_hash(sound):
    for patient, path in ((A, "private/a.png"), (B, "frames/../b.png"), (C, str(sound.root / "c.png"))):
        frame_of(sound, patient).rename(sound.root / path)
        update(sound, schemas.FRAMES, {"clip_id": clip_of(sound, patient), "frame_index": 0}, path=path)
    frame_of(sound, D).symlink_to(frame_of(sound, D).rename(sound.root / "d.png"))
    found = findings(sound)
    assert (set(found), found["frame_path"].count) == ({"frame_path"}, 4)


@pytest.mark.parametrize("fault", ["size", "text", "tail"])
def test_a_frame_is_a_bare_picture_even_with_the_right_hash(sound, fault):
    path, text = frame_of(sound, A), PngImagePlugin.PngInfo()
    text.add_text("Comment", "Vukotic", zip=True)
    if fault == "tail":
        path.write_bytes(path.read_bytes() + b"more")
    else:
        picture = Image.fromarray(texture(1)[: 100 if fault == "size" else None])
        picture.save(path, pnginfo=text if fault == "text" else None)
    update(sound, schemas.FRAMES, {"path": relative(sound, path)}, sha256=hashlib.sha256(path.read_bytes()).hexdigest())
    found = findings(sound)
    assert found["frame_format"].items == (relative(sound, path),)
    assert ("identifier" in found) == (fault == "text")


def test_a_clip_that_lost_a_frame_with_its_row(sound):
    path = frame_of(sound, B, 1)
    path.unlink()
    edit(sound, schemas.FRAMES, lambda rows: rows[rows["path"] != relative(sound, path)])
    assert findings(sound)["frame_count"].items == (clip_of(sound, B),)


def test_blank_and_frozen_frames_are_warnings(tmp_path):
    black = np.zeros((480, 616), np.uint8)
    clips = [
        [black, black, texture(1)],
        [texture(2)] * 2,
        [texture(3), *[texture(4)] * 10],
        [texture(5), texture(5), texture(6)],
        [texture(7)],
    ]
    workspace, ids = add_clips(tmp_path, [{"patient_id": A, "frames": pictures} for pictures in clips])
    found = findings(workspace)
    assert {finding.level for finding in found.values()} == {"warning"}
    assert found["blank_frames"].items == (f"{ids[0]}: 2 of 3 frames",)
    assert set(found["frozen_frames"].items) == {f"{ids[1]}: 2 of 2 frames", f"{ids[2]}: 10 of 11 frames"}
