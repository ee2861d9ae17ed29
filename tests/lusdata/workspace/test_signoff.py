import shutil

import pytest

from lusdata.audit.job import audit_workspace
from lusdata.errors import LusError
from lusdata.manifests import schemas
from lusdata.preprocess.frames import encode_png
from lusdata.workspace.signoff import sign_off
from tests.lusdata.audit.cohorts import A, B, clip_of, frame_of, update
from tests.workspaces import add_clips, texture


@pytest.fixture(scope="module")
def original_page(sound_original, tmp_path_factory):
    copy = shutil.copytree(sound_original, tmp_path_factory.mktemp("page") / "study")
    audit_workspace(workspace=copy, html=copy / "audit.html")
    return copy / "audit.html"


@pytest.fixture
def page(original_page, sound):
    return shutil.copyfile(original_page, sound.root / "audit.html")


def test_a_sign_off_holds_until_a_frame_changes(sound, page, lus):
    result = lus("signoff", page, "--steward", "data steward", "-w", sound.root)
    assert (result.code, "4 clips; 0 unreviewed" in result.out) == (0, True)
    audit = audit_workspace(workspace=sound, html=page)
    assert (audit.pixels_reviewed, audit.findings) == (True, ())
    assert "by data steward" in page.read_text()

    frame_of(sound, A).write_bytes(encode_png(texture(60)))
    update(sound, schemas.SIGNOFFS, {"clip_id": clip_of(sound, B)}, frames_sha256="0" * 64)
    audit = audit_workspace(workspace=sound, html=page)
    assert not audit.pixels_reviewed
    assert set(audit.warnings[0].items) == {f"{clip_of(sound, one)}: changed since it was signed" for one in (A, B)}
    assert clip_of(sound, A) not in sign_off(page, steward="data steward", workspace=sound).signed


def test_only_what_the_page_showed_is_signed(sound, page):
    changed = clip_of(sound, A)
    one = sign_off(page, steward="steward", clip_ids=[clip_of(sound, B)], workspace=sound)
    assert one.signed == (clip_of(sound, B),)
    update(sound, schemas.CLIPS, {"patient_id": A}, frames_sha256="0" * 64)
    _, (new,) = add_clips(sound.root, [{"patient_id": B}])
    assert set(sign_off(page, steward="steward", workspace=sound).unreviewed) == {changed, new}
    with pytest.raises(LusError, match=f"does not show {new}"):
        sign_off(page, steward="steward", clip_ids=[new], workspace=sound)


@pytest.mark.parametrize(
    ("name", "steward", "message"),
    [("other.html", "steward", "shows none"), ("absent.html", "steward", "Cannot read"), ("other.html", " ", "name")],
)
def test_wrong_calls_sign_nothing(sound, name, steward, message):
    (sound.root / "other.html").write_text("<p>Another page</p>")
    with pytest.raises(LusError, match=message):
        sign_off(sound.root / name, steward=steward, workspace=sound)
    assert sound.read(schemas.SIGNOFFS).empty
