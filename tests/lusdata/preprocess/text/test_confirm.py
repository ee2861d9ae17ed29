import pytest

from lusdata.geometry import Rect
from lusdata.preprocess.text import ocr
from lusdata.preprocess.text.confirm import Evidence, reads_clearly, weigh
from tests.lusdata.preprocess.screens import lung, write


def test_a_name_from_the_header_confirms_a_doubtful_reading(monkeypatch):
    monkeypatch.setattr(ocr, "read", lambda _: ocr.Transcript("walsk", (0.4,) * 5))
    picture, box = lung()[0], Rect(10, 10, 80, 30)
    assert reads_clearly(picture, box, ["KOWALSKI"])
    assert not reads_clearly(picture, box, ["NOWAK"])


def test_sharp_print_that_the_detector_is_sure_of_needs_no_reading(monkeypatch):
    monkeypatch.delattr(ocr, "read")
    frames = lung()
    box = write(frames, "Kowalski", (60, 170))
    assert weigh(frames[0], ocr.Line(box, 0.9), []) == Evidence.PROOF


@pytest.mark.parametrize("characters", ["", "一二三"])
def test_the_pleura_is_not_text_however_sure_the_networks_are(monkeypatch, characters):
    monkeypatch.setattr(ocr, "read", lambda _: ocr.Transcript(characters, (1.0,) * len(characters)))
    assert weigh(lung()[0], ocr.Line(Rect(60, 56, 160, 72), 0.95), []) != Evidence.PROOF
