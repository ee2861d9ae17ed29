import json
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lusdata.errors import DamagedFileError, LusError, UnsafeClipError
from lusdata.geometry import Placement, Rect
from lusdata.preprocess.frames import is_blank
from lusdata.preprocess.prepare import prepare
from lusdata.preprocess.text import ocr
from lusdata.sources.reader import open_clip
from tests.lusdata.preprocess.screens import erased_share, is_gone, lung, prepared, screen, write

EXACT = Rect(184, 75, 800, 555)


def page(lines, words=1):
    frames = [np.full((300, 400), 255, np.uint8)]
    return frames, write(frames, "\n".join(["Patient Doe 4471 " * words] * lines), (10, 10), level=0)


@pytest.fixture
def remembering_networks(monkeypatch):
    """For tests that prepare one page several times: the networks see each picture once."""
    run, outputs = ocr._run, {}

    def remembered(task, picture):
        if (key := (task, picture.shape, picture.tobytes())) not in outputs:
            outputs[key] = run(task, picture)
        return outputs[key]

    monkeypatch.setattr(ocr, "_run", remembered)


def test_a_region_of_the_frames_size_is_kept_pixel_for_pixel_apart_from_text():
    frames, _ = screen((800, 555), EXACT, 2)
    box = write(frames, "Kowalski", (300, 300))
    result = prepared(frames, region=EXACT)
    assert result.placement == Placement(1, -184, -75)
    assert is_gone(result, box)
    assert erased_share(result) < 0.01
    for source, frame in zip(frames, result.frames(), strict=True):
        expected = source[EXACT.slices].copy()
        for mask in result.masks:
            expected[mask.slices] = 0
        np.testing.assert_array_equal(frame, expected)


def test_a_region_that_is_the_whole_screen_is_not_believed():
    scan = Rect(170, 80, 630, 500)
    frames, text = screen((800, 600), scan)
    area = prepared(frames, region=Rect(0, 0, 800, 600)).area
    assert area.intersect(scan) == scan
    assert not any(area.intersect(box) for box in text)


def test_a_stewards_area_replaces_the_region_and_their_masks_add_to_those_found():
    frames = lung()
    box, mask, area = write(frames, "Kowalski", (60, 170)), Rect(250, 20, 500, 60), Rect(20, 10, 380, 300)
    result = prepared(frames, region=Rect(0, 0, 200, 200), area=area, masks=[mask, Rect(900, 900, 950, 950)])
    assert result.area == area
    assert is_gone(result, box)
    assert is_gone(result, mask)
    assert len(result.masks) == 2


def test_an_area_outside_the_picture_is_a_wrong_call():
    with pytest.raises(LusError, match="outside the 400x320 picture"):
        prepared(lung(), area=Rect(500, 0, 600, 100))


def test_giving_the_area_that_was_found_changes_nothing():
    frames, _ = screen((800, 600), Rect(170, 80, 630, 500), 2)
    write(frames, "Kowalski", (300, 300))
    found = prepared(frames)
    assert prepared(frames, area=found.area, reviewed=True) == found


@pytest.mark.parametrize(("lines", "words", "reason"), [(12, 3, "covers much"), (8, 1, "no scan")])
def test_a_screen_of_text_is_held_until_a_steward_releases_it(lines, words, reason, remembering_networks):
    frames, box = page(lines, words)
    with pytest.raises(UnsafeClipError, match=reason):
        prepared(frames)
    assert erased_share(prepared(frames, reviewed=True)) > 0.1
    assert is_gone(prepared(frames, masks=[box]), box)


@pytest.mark.parametrize("dark", [False, True])
def test_a_report_with_a_small_scan_in_it_is_held(dark):
    frames, _ = page(9, 3)
    frames = [255 - frames[0]] if dark else frames
    frames[0][200:, :130] = lung(1, 130, 100)[0]
    with pytest.raises(UnsafeClipError, match="covers much"):
        prepared(frames)
    assert prepared(frames, area=Rect(0, 200, 130, 300)).masks == ()


def test_a_scanners_screen_that_is_full_of_measurements_is_not_held(remembering_networks):
    frames = [np.zeros((200, 400), np.uint8)]
    frames[0][10:190, 10:200] = lung(1, 190, 180)[0]
    table = write(frames, "\n".join(["Umb-PS 58.72 cm/s"] * 9), (230, 10), 15)
    result = prepared(frames, region=Rect(0, 5, 400, 190))
    assert erased_share(result) > 0.25
    assert is_gone(result, table)


def test_a_scan_that_is_written_all_over_is_held():
    frames = lung(1, 300, 200)
    write(frames, "\n".join(["Patient Doe 4471 Patient Doe"] * 6), (10, 70))
    with pytest.raises(UnsafeClipError, match="covers much"):
        prepared(frames)


@given(st.integers(1, 70), st.integers(1, 70) | st.just(3000), st.booleans(), st.integers(1, 2))
def test_any_size_is_ingested(height, width, turned, count):
    frames = [frame.T.copy() if turned else frame for frame in lung(count, width, height)]
    assert [frame.shape for frame in prepared(frames).frames()] == [(480, 616)] * count


@pytest.mark.parametrize("level", [0, 255])
def test_a_blank_clip_is_ingested(level):
    assert [is_blank(frame) for frame in prepared([np.full((600, 800), level, np.uint8)] * 2).frames()] == [True] * 2


def test_a_readers_error_passes_through():
    def broken():
        yield from lung()
        raise DamagedFileError("cut short")

    with pytest.raises(DamagedFileError, match="cut short"):
        prepare(broken)
    with pytest.raises(DamagedFileError, match="no frames"):
        prepared([])


def test_a_long_clip_streams_and_gives_what_a_clip_in_memory_gives(monkeypatch):
    frames, calls = lung(10, 200, 160), []
    write(frames[5:], "Kowalski", (40, 90))

    def decode():
        calls.append(1)
        return (frames[index // 100].copy() for index in range(1000))

    kept = prepare(decode)
    last = list(kept.frames())[-1]
    assert len(calls) == 1
    monkeypatch.setattr("lusdata.preprocess.prepare.MEMORY_BYTES", 1_000_000)
    tracemalloc.start()
    streamed = prepare(decode)
    assert len(calls) == 1 + 2  # One pass for the area, and one for the text.
    same = sum(np.array_equal(frame, last) for frame in streamed.frames())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (streamed, same) == (kept, 100)
    assert peak < 1000 * frames[0].nbytes / 3


def test_real_scanners_lose_their_identifiers_and_keep_their_tissue(real_data):
    for name, known in json.loads((real_data / "scanners_regions.json").read_text()).items():
        clip = open_clip(real_data / "scanners" / name)
        first = next(clip.frames())
        result = prepared([next(clip.pictures())], region=clip.header.region)
        for box in (Rect(*box) for box in known["text"]):
            kept = box.intersect(result.area)
            assert is_gone(result, box) or np.ptp(first[kept.slices]) < 24, name
        if known["tissue"]:
            tissue = Rect(*known["tissue"])
            assert result.area.intersect(tissue) == tissue, name
            placed = Rect(*result.placement.to_frame([tissue[:2], tissue[2:]]).astype(int).ravel())
            lost = sum(both.width * both.height for mask in result.masks if (both := mask.intersect(placed)))
            assert lost <= 0.01 * placed.width * placed.height, name


def test_real_lung_is_kept_whole(real_data):
    paths = sorted(path for path in (real_data / "pocus").glob("*/*/*"))[::6]
    assert paths
    for path in paths:
        frames = list(open_clip(path).frames())
        result = prepared(frames)
        assert (result.area, result.masks) == (Rect(0, 0, *frames[0].shape[::-1]), ()), path.name
        assert not all(is_blank(frame) for frame in result.frames()), path.name
