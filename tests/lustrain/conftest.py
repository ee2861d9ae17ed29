import shutil

import pytest

from lusdata.workspace.workspace import Workspace
from tests.lustrain import stripes


@pytest.fixture(scope="session")
def template(tmp_path_factory):
    return stripes.make_workspace(tmp_path_factory.mktemp("template"))


@pytest.fixture
def workspace(template, tmp_path):
    return Workspace.open(shutil.copytree(template.root, tmp_path / "étude one", ignore=shutil.ignore_patterns("*.u8")))


@pytest.fixture(scope="session")
def trained(template, tmp_path_factory):
    """A workspace with a pretraining run, and a detector that has learnt the stripes on that backbone."""
    workspace = Workspace.open(shutil.copytree(template.root, tmp_path_factory.mktemp("trained") / "workspace"))
    stripes.train("pretrain", workspace)
    stripes.train("finetune", workspace, steps=100, backbone="pretrain")
    return workspace


@pytest.fixture
def trained_copy(trained, tmp_path):
    return Workspace.open(shutil.copytree(trained.root, tmp_path / "copy"))


@pytest.fixture
def no_curves(monkeypatch):
    """Drawing takes longer than these runs train."""
    monkeypatch.setattr("lustrain.training.metrics.MetricsLog.draw", lambda self: None)


@pytest.fixture
def no_network(monkeypatch):
    """So does tracing the ONNX network. A run that is used after all gets it then."""
    monkeypatch.setattr("lustrain.training.finetuning.Finetuning._write_network", lambda *_: None)


@pytest.fixture
def no_card(monkeypatch):
    """For tests that train many times and read no model card."""
    monkeypatch.setattr("lustrain.training.stage.refresh_card", lambda folder: None)


@pytest.fixture
def at_step(monkeypatch):
    """`at_step(n, action)` calls `action(trainer)` once, before step n, from 0."""
    from lustrain.training.trainer import Trainer

    actions, step = {}, Trainer.step

    def watched(trainer, number, batch):
        if number in actions:
            actions.pop(number)(trainer)
        return step(trainer, number, batch)

    monkeypatch.setattr(Trainer, "step", watched)
    return actions.__setitem__
