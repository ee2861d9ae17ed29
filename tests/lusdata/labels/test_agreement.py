import json

from lusdata.labels.agreement import label_agreement
from tests.lusdata.labels.making import BOX, OTHER, coco


def test_agreement_is_reported_after_an_overlapping_import_and_on_request(lab, lus):
    names = [lab.png(0), lab.png(1), lab.png(0, "video"), lab.png(1, "video")]
    first = coco((names[0], BOX, OTHER), (names[1], BOX), (names[2],), (names[3],))
    second = coco((names[0], [200, 100, 40, 240], BOX), (names[1],), (names[2],), (names[3],))
    assert lab.load(first, labeller="a", empty_is_negative=True).agreement == ()
    (pair,) = lab.load(second, labeller="b", empty_is_negative=True).agreement
    assert (pair.shared, pair.same_verdict, pair.kappa, pair.f1, pair.mean_iou) == (4, 0.75, 0.5, 0.4, 1)
    assert label_agreement(workspace=lab.workspace) == (pair,)
    assert "kappa 0.50, box F1 0.40" in lus("labels", "agreement", "-w", lab.workspace.root).out
    assert json.loads(lus("labels", "agreement", "--json", "-w", lab.workspace.root).out)[0]["f1"] == 0.4
