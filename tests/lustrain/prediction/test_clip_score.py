import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lustrain.detections import Detections
from lustrain.prediction.clip_score import beam_coherence, clip_probability, thumbnail

ROWS, COLUMNS = np.mgrid[:480, :616].astype(np.float32)


def clip(*, line=0, slide=20, slant=0.0, frames=12):
    """Thumbnails of changing speckle, with a line of this brightness that slides to and fro."""
    rng = np.random.default_rng(0)
    for phase in np.linspace(0, 2 * np.pi, frames, endpoint=False):
        speckle = np.kron(rng.integers(20, 60, (60, 77)), np.ones((8, 8)))
        centre = 308 + slant * (ROWS + 100) + slide * np.sin(phase)
        yield thumbnail((speckle + line * np.exp(-(((COLUMNS - centre) / 12) ** 2))).astype(np.uint8))


SPECKLE, SLIDING = list(clip()), list(clip(line=30))


def probability(thumbnails, confidence=0.0, rate_hz=25):
    found = Detections(np.zeros((0, 4)), np.zeros(0), best_confidence=confidence)
    return clip_probability([found] * len(thumbnails), thumbnails, rate_hz)


def test_only_a_line_that_moves_is_coherent_whatever_its_slant():
    assert beam_coherence(SPECKLE, 25) == pytest.approx(1 / 12, abs=0.04)
    assert beam_coherence(list(clip(line=30, slide=0)), 25) < 0.15
    assert beam_coherence(SLIDING, 25) > 0.5
    assert beam_coherence(list(clip(line=30, slant=0.3)), 25) > 0.5


def test_gain_and_a_black_frame_change_nothing():
    still_line = list(clip(line=60, slide=0))
    plain = beam_coherence(still_line, 25)
    assert beam_coherence([own * 2 for own in still_line], 25) == pytest.approx(plain, abs=1e-4)
    assert beam_coherence([still_line[0] * 0, *still_line], 25) == pytest.approx(plain)


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.integers(1, 12), st.integers(0, 11), st.sampled_from([2, 3, 50]), st.sampled_from([None, 1, 8, 60, 1e9]))
def test_looping_a_clip_from_any_frame_keeps_its_score(length, start, times, rate_hz):
    once = SLIDING[:length]
    looped = (once[start % length :] + once[: start % length]) * times
    assert probability(looped, 0.3, rate_hz) == pytest.approx(probability(once, 0.3, rate_hz), abs=1e-4)


def test_a_still_and_a_frozen_clip_go_by_their_detections():
    assert beam_coherence(SLIDING[:1] * 9, 25) is None
    assert probability(SLIDING[:1], 0.4) < 0.5 < probability(SLIDING[:1], 0.6)


def test_either_kind_of_evidence_lifts_a_clip_above_a_half():
    assert probability(SPECKLE) < 0.3
    assert probability(SPECKLE, 0.9) > 0.5
    assert 0.5 < probability(SLIDING) < probability(SLIDING, 0.9) < 1
