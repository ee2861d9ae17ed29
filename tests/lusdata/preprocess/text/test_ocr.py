import numpy as np

from lusdata.preprocess.text import ocr
from tests.lusdata.preprocess.screens import write


def test_an_answer_is_remembered_only_for_the_very_same_pixels(monkeypatch):
    runs, run = [], ocr._run
    monkeypatch.setattr(ocr, "_run", lambda task, picture: runs.append(task) or run(task, picture))
    label, other = np.zeros((2, 32, 96), np.uint8)
    write([label], "Gain 54", (4, 6), 18)
    write([other], "Gain 57", (4, 6), 18)
    answers = [(ocr.detect(picture, zoom=1), ocr.read(picture).text[-2:]) for picture in (label, label.copy(), other)]
    assert [text for _, text in answers] == ["54", "54", "57"]
    assert answers[0] == answers[1]
    assert runs == ["det", "rec"] * 2
