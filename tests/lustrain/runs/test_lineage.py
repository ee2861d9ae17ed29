import json
import shutil

import pytest
from safetensors.torch import save_file

import lustrain
from lustrain.models.backbone import Backbone
from lustrain.runs.folder import RunFolder
from lustrain.runs.lineage import backbone_unchecked, lineage
from lustrain.runs.provenance import Origin, OriginKind
from tests.lustrain.stripes import train

pytestmark = pytest.mark.usefixtures("no_curves", "no_network")


def kinds(folder):
    return [origin.kind for origin in lineage(RunFolder(folder))]


def test_weights_from_a_bare_file_stay_unchecked_along_a_chain_of_runs(workspace, tmp_path):
    save_file(Backbone("resnet10_narrow").state_dict(), tmp_path / "bare.safetensors")
    first = train("pretrain", workspace, steps=1, backbone=tmp_path / "bare.safetensors")
    second = train("finetune", workspace, steps=1, backbone=shutil.move(first.folder, tmp_path / "outside"))
    shutil.rmtree(tmp_path / "outside")
    again = lustrain.finetune(workspace=workspace, config=second.folder / "settings.toml", name="again", device="cpu")
    for run in (second, again):
        assert kinds(run.folder) == [OriginKind.OUTSIDE_RUN, OriginKind.FILE]
        assert backbone_unchecked(RunFolder(run.folder))
        assert "may have seen the test patients" in (run.folder / "MODEL_CARD.md").read_text(encoding="utf-8")


def test_the_chain_of_an_older_run_is_read_from_its_words(trained_copy):
    folder = trained_copy.runs / "finetune"
    for path in trained_copy.runs.glob("*/provenance.json"):
        stored = json.loads(path.read_bytes())
        del stored["backbone"]["lineage"]
        path.write_text(json.dumps(stored))
    for _ in range(2):
        assert kinds(folder) == [OriginKind.RUN, OriginKind.RANDOM]
        assert not backbone_unchecked(RunFolder(folder))
        (folder / "training_data.json").unlink(missing_ok=True)


@pytest.mark.parametrize(
    ("words", "kind", "name"),
    [
        ("random weights", OriginKind.RANDOM, ""),
        ("ImageNet (resnet18.tv_in1k)", OriginKind.IMAGENET, "resnet18.tv_in1k"),
        ("the run weights from a file", OriginKind.RUN, "weights from a file"),
        ("a run given by its path", OriginKind.OUTSIDE_RUN, ""),
        ("weights from a file", OriginKind.FILE, ""),
    ],
)
def test_each_stored_description_is_understood(words, kind, name):
    origin = Origin.from_description(words)
    assert (origin.kind, origin.name, str(origin)) == (kind, name, words)
