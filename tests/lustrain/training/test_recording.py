import getpass
import json
import signal
import socket

import pandas as pd
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import lustrain
from lusdata.errors import LusError
from lusdata.manifests import schemas
from lustrain.runs.folder import RunFolder
from tests.lustrain import stripes
from tests.lustrain.stripes import train, weights

pytestmark = pytest.mark.usefixtures("no_curves", "no_network", "no_card")
both_stages = pytest.mark.parametrize("stage", ["pretrain", "finetune"])


def test_resuming_on_changed_labels_or_settings_is_refused(workspace, at_step):
    at_step(0, lambda _: signal.raise_signal(signal.SIGTERM))
    with pytest.raises(lustrain.RunStoppedError):
        train("finetune", workspace)
    with pytest.raises(LusError, match="seed was 0, now 1"):
        train("finetune", workspace, seed=1, resume=True)
    with pytest.raises(LusError, match="learning_rate was"):
        train("finetune", workspace, settings={"learning_rate": 0.1})
    stripes.replace(workspace, schemas.ANNOTATIONS, workspace.read(schemas.ANNOTATIONS).iloc[1:])
    with pytest.raises(LusError, match="labels or split have changed"):
        train("finetune", workspace, resume=True)
    assert train("finetune", workspace, overwrite=True).steps == 4


def test_nothing_is_overwritten_by_accident(trained_copy):
    before = (trained_copy.runs / "pretrain/weights.safetensors").read_bytes()
    with pytest.raises(LusError, match="finished run"):
        train("pretrain", trained_copy)
    with pytest.raises(LusError, match="no run or file"):
        train("pretrain", trained_copy, overwrite=True, backbone="absent")
    with pytest.raises(LusError, match="its own backbone"):
        train("finetune", trained_copy, name="pretrain", backbone="pretrain", overwrite=True)
    with RunFolder(trained_copy.runs / "pretrain").locked(), pytest.raises(LusError, match="Another command"):
        train("pretrain", trained_copy, overwrite=True)
    assert weights(train("pretrain", trained_copy, resume=True)) == before
    (trained_copy.folder("runs/notes") / "ideas.txt").touch()
    with pytest.raises(LusError, match="not a run's"):
        train("pretrain", trained_copy, name="notes")


@pytest.mark.parametrize("name", ["", "..", "../frames", "a/b", "/tmp", "imagenet"])
def test_a_name_stays_under_runs(template, name):
    with pytest.raises(LusError, match="cannot name a run"):
        train("pretrain", template, name=name, overwrite=True)


@both_stages
def test_a_run_folder_is_complete_and_names_no_path_host_or_patient(trained, stage):
    folder = trained.runs / stage
    provenance = json.loads((folder / "provenance.json").read_text())
    assert (provenance["format_version"], provenance["seed"]) == (1, 0)
    assert provenance["sittings"][0]["versions"]["torch"] == torch.__version__
    assert (folder / "curves.png").read_bytes().startswith(b"\x89PNG")
    events = EventAccumulator(str(folder / "tensorboard")).Reload().Scalars("loss")
    metrics = pd.read_parquet(folder / "metrics.parquet")
    assert [event.value for event in events] == pytest.approx(metrics[metrics["metric"] == "loss"]["value"].tolist())
    text = " ".join(path.name for path in folder.rglob("*"))
    text += (folder / "provenance.json").read_text() + (folder / "settings.toml").read_text()
    clips = trained.read(schemas.CLIPS)["clip_id"]
    assert not [
        word for word in (str(trained.root), f".{socket.gethostname()}", getpass.getuser(), *clips) if word in text
    ]
