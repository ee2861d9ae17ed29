import base64
import re
import shutil

import cv2
import numpy as np
import pandas as pd
import pytest

from lusdata.audit import job
from lusdata.audit.job import audit_workspace
from lusdata.errors import LusError
from lusdata.manifests import frames, schemas
from lusdata.preprocess.frames import encode_png
from lusdata.workspace.exports import read_exports
from tests.lusdata.audit.cohorts import A, B, C, D, clip_of, frame_of, update
from tests.workspaces import texture

HOSTILE = "</script><img src=x onerror='document.title=1'>\"{{ 7*7 }}"


def shown(workspace, patient):
    page = workspace.root / "audit.html"
    audit_workspace(workspace=workspace, html=page)
    clip_list = page.read_text(encoding="utf-8").partition('id="clip-list"')[2]
    found = re.findall(rf'data-clip="{clip_of(workspace, patient)}".*?base64,([^"]+)', clip_list, re.DOTALL)
    return [cv2.imdecode(np.frombuffer(base64.b64decode(data), np.uint8), cv2.IMREAD_GRAYSCALE) for data in found]


def alike(some, others):
    return len(some) == len(others) and cv2.absdiff(np.vstack(some), np.vstack(others)).mean() < 4


def test_every_scene_is_shown_and_from_the_cache_only_while_the_frames_are_unchanged(sound):
    first, second = (frames.read_frame(frame_of(sound, A, index)) for index in (0, 1))
    assert alike(shown(sound, A), [first, second])
    sha256 = sound.read(schemas.CLIPS).set_index("patient_id").loc[A, "frames_sha256"]
    (sound.root / frames.overview_path(sha256)).write_bytes(encode_png(texture(50)))
    assert alike(shown(sound, A), [texture(50)])
    frame_of(sound, A, 1).write_bytes(encode_png(texture(51)))
    assert alike(shown(sound, A), [first, texture(51)])
    export = read_exports(sound)[-1]
    assert (export.kind, len(export.clip_ids)) == ("report", 4)


@pytest.mark.parametrize("name", ["data_manifests/clips.parquet", "frames/audit.html", "private"])
def test_the_page_replaces_nothing_else(sound, name):
    with pytest.raises(LusError, match="page"):
        audit_workspace(workspace=sound, html=sound.root / name)


def test_in_a_browser(sound, tmp_path, monkeypatch):
    if not (chromium := shutil.which("chromium")):
        pytest.skip("Chromium is not installed")
    from playwright.sync_api import sync_playwright

    update(sound, schemas.CLIPS, {"patient_id": B}, scanner=HOSTILE, licence=HOSTILE, masks_xyxy=[[5, 5, 90, 30]])
    pair = {"patient_id": A, "other_patient_id": D, "clip_id": clip_of(sound, A), "other_clip_id": clip_of(sound, D)}
    monkeypatch.setattr(job, "find_duplicates", lambda _: pd.DataFrame([pair | {"similarity": 0.9}]))
    file = tmp_path / "a page.html"
    audit_workspace(workspace=sound, html=file)
    requests, complaints = [], []
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page()
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: complaints.append(message.text))
        page.on("pageerror", complaints.append)
        page.goto(file.as_uri())
        assert page.inner_text("h1") == "Not ready to share"
        assert "Once that is done, 3 of 4 clips may be shared" in page.inner_text("header")
        assert page.inner_text(".steps li").startswith("Watch and sign 3 clips, in lus review")
        assert "4 files seen: 4 ingested" in page.inner_text("#flow")
        assert page.locator("#flow tbody tr").last.inner_text().split() == ["hospital", "val", "1", "1", "2"]
        assert HOSTILE in page.inner_text("#cohort")
        assert [page.locator(one).count() for one in (".pair img", "#labels .label", "#clips .mask")] == [2, 1, 2]

        def search(text):
            page.fill("#search", text)
            visible = page.locator("#clip-list figure:visible")
            return visible.evaluate_all("all => [...new Set(all.map(one => one.dataset.clip))]")

        assert search("train") == [clip_of(sound, A)]
        assert search("TEST lumify") == [clip_of(sound, C)]
        assert search("nothing") == []
        assert (len(search("")), page.inner_text("#shown")) == (4, "4 of 4")
        page.locator("#clip-list button").first.click()
        page.keyboard.press("ArrowRight")
        assert "scene 2 of 2" in page.inner_text("#viewer")
        page.keyboard.press("ArrowRight")
        assert HOSTILE in page.inner_text("#viewer")
        widths = page.locator("#viewer img").evaluate(
            "async img => (await img.decode(), [img.naturalWidth, img.width])"
        )
        assert min(widths) >= 616
    assert [url for url in requests if not url.startswith("data:")] == [file.as_uri()]
    assert complaints == []
