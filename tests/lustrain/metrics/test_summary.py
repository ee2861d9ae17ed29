import json
from dataclasses import replace
from pathlib import Path

import pytest

from lustrain.metrics.summary import held_out_evaluations

STORED = json.loads(Path(__file__).with_name("metrics_0_2_0.json").read_bytes())
"""What lus 0.2.0 stored for the demo."""


def stored(home, text):
    (home / "evaluation").mkdir(exist_ok=True)
    (home / "evaluation/metrics.json").write_text(text)
    return held_out_evaluations(home, STORED["weights_sha256"])


def test_a_released_evaluation_opens_whole(tmp_path):
    (evaluation,) = stored(tmp_path, json.dumps(STORED))
    added = {"network_dtype": "float32", "seen_patients_left_out": 0, "lookalike_patients_left_out": 0}
    figures = ("icc", "weighted_kappa", "lower_limit", "upper_limit", "sensitivity", "specificity")
    unknown = {f"clip_{name}": None for name in figures}
    groups = {by: {name: group | unknown for name, group in STORED[by].items()} for by in ("by_source", "by_scanner")}
    assert evaluation.to_json() == STORED | added | unknown | groups
    assert evaluation.by_source["simulated"].intervals["f1"] == tuple(STORED["intervals"]["f1"])
    for text in (str(evaluation), evaluation.markdown()):
        assert "84 frames of 6 test patients, at confidence 0.45 and IoU 0.5" in text
        assert "0.730 (0.69 to 0.77)" in text
        assert all(caution in text for caution in STORED["cautions"])


@pytest.mark.parametrize(
    "text", ["", "[]", '{"tp": 1}', json.dumps(STORED | {"weights_sha256": "0" * 64})], ids=range(4)
)
def test_a_damaged_evaluation_or_another_models_is_left_out(tmp_path, text):
    assert stored(tmp_path, text) == []


def test_names_stay_text_in_markdown(tmp_path):
    (evaluation,) = stored(tmp_path, json.dumps(STORED))
    text = replace(evaluation, raters=["<b>"], by_scanner={"a|b": evaluation}).markdown()
    assert r"(\<b\>)" in text
    assert r"| a\|b " in text
