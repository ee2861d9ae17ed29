import json

import numpy as np
import pytest
import torch

import lustrain
from lusdata.errors import LusError
from lustrain.models.ranks import Ranks
from lustrain.runs.stage_settings import FinetuneSettings
from lustrain.training.labelled_batches import LabelledSampler
from tests.lustrain import stripes
from tests.workspaces import add_clips

SIMULATED = {"simulated_frames": 6, "simulated_start": 0.5, "label_repeats": 1}
WHITE = 255


def sampler(labelled, **changes):
    settings = FinetuneSettings.resolve([{"preset": "demo", "steps": 10, **stripes.FINETUNE, **SIMULATED, **changes}])
    pictures = np.full((labelled, settings.input_height, settings.input_width), WHITE, np.uint8)
    return LabelledSampler([[]] * labelled, pictures, settings, Ranks(torch.device("cpu")))


@pytest.mark.parametrize(("labelled", "later"), [(0, 0), (1, 1), (10, 2), (15, 3), (500, 3)])
def test_simulated_frames_come_first_and_then_give_way_to_the_labels(labelled, later):
    batches = list(map(sampler(labelled).draw, range(10)))
    assert [(batch["pictures"] == WHITE).all(axis=(1, 2)).sum() for batch in batches] == [0] * 5 + [later] * 5
    assert any(batch["is_line"].any() for batch in batches)
    assert len({tuple(part.shape for part in batch.values()) for batch in batches}) == 1


def test_a_batch_depends_on_the_seed_and_the_step_alone():
    used = sampler(3)
    for step in range(7):
        used.draw(step)
    np.testing.assert_equal(used.draw(7), sampler(3).draw(7))
    assert (used.draw(0)["pictures"] != sampler(3, seed=1).draw(0)["pictures"]).any()


def test_with_no_labels_and_no_split_a_detector_is_made_and_says_what_it_learnt_from(tmp_path, lus, no_curves):
    workspace, _ = add_clips(tmp_path, [{"patient_id": "P0", "frames": [stripes.striped([0, 0])[0]]}])
    settings = [f"--set={key}={value}" for key, value in (stripes.FINETUNE | SIMULATED).items()]
    result = lus("finetune", "-w", workspace.root, "--preset", "demo", "--steps", 2, *settings)
    assert result.code == 0
    assert "on 6 simulated frames alone" in result.out
    folder = workspace.runs / "finetune"
    assert "from simulated frames alone" in (folder / "MODEL_CARD.md").read_text()
    assert "train" not in json.loads((folder / "provenance.json").read_text())["data"]
    (found,) = lustrain.load_detector(folder).detect([stripes.striped([0, 0])[0]], min_score=0)
    assert len(found.scores)


def test_without_simulation_labels_are_needed(tmp_path):
    workspace, _ = add_clips(tmp_path, [{"patient_id": "P0", "frames": [stripes.striped([0, 0])[0]]}])
    stripes.set_splits(workspace, {"P0": "train"})
    with pytest.raises(LusError, match="No frame is labelled"):
        stripes.train("finetune", workspace)


def test_weights_that_have_seen_no_label_yet_cannot_be_the_best(template):
    task = stripes.trainer("finetune", template, steps=10, **SIMULATED)[0].task
    assert task.review(5, {}) == {}
    assert "validation/ap" in task.review(6, {})
