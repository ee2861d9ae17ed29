import pytest

from lusdata.errors import LusError
from tests.lusdata.labels.making import BOX, coco


@pytest.mark.parametrize(
    ("info", "expected"),
    [
        ({"contributor": "model-labelled"}, ("model-labelled", "model")),
        ({"contributor": "simulator"}, ("simulator", "model")),
        ({"description": "Model-labelled B-lines"}, ("unnamed", "model")),
        ({"contributor": "Rater 1 <one@example.org>", "description": "By experts"}, ("Rater 1", "unknown")),
        ({"contributor": "C:\\Users\\Jane Roe"}, ("unnamed", "unknown")),
        ({"contributor": "Zoe\u0308"}, ("Zoë", "unknown")),
        ({"contributor": "Label Studio"}, ("unnamed", "unknown")),
        ("anything", ("unnamed", "unknown")),
    ],
)
def test_what_a_header_is_evidence_of(lab, info, expected):
    assert lab.load(coco((lab.png(), BOX), info=info), "Jane Roe.json").labellers == (expected,)
    assert b"Roe" not in lab.state()["log.jsonl"]


def test_scored_shapes_are_a_models(lab):
    assert lab.load(coco((lab.png(), {"bbox": BOX, "score": 0.9}))).labellers == (("model", "model"),)


@pytest.mark.parametrize("options", [{"labeller": "a@example.org"}, {"labeller": " "}, {"kind": "expert"}])
def test_unfit_names_and_kinds_are_refused(lab, options):
    with pytest.raises(LusError, match="labeller"):
        lab.load(coco((lab.png(), BOX)), **options)
