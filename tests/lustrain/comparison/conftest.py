import shutil

import pytest

import lustrain
from lusdata.manifests import schemas
from lusdata.workspace.workspace import Workspace
from lustrain.prediction.conversion import load_module
from lustrain.prediction.detector import TrainedDetector
from lustrain.runs.folder import RunFolder
from tests.lustrain import stripes
from tests.workspaces import append

SPLITS = {"P0": "pretrain", "P1": "train", "P2": "train", "P3": "val", "P4": "test", "P5": "test", "P6": "test"}
TINY = {f"{stage}.{key}": value for stage, tiny in stripes.TINY.items() for key, value in tiny.items()}
del TINY["finetune.backbone"]
TINY |= {"finetune.reviews": 1, "precision": "float32", "masks": False, "test_proposals": 4, "embedding_size": 8}


@pytest.fixture(scope="session")
def rated_stripes(tmp_path_factory):
    workspace = stripes.make_workspace(tmp_path_factory.mktemp("rated"), splits=SPLITS)
    rater = {"labeller": "stripes", "labeller_kind": "human"}
    clips = workspace.read(schemas.CLIPS)
    ratings = [{"clip_id": c.clip_id, "has_b_lines": c.patient_id != "P5", **rater} for c in clips.itertuples()]
    append(workspace, schemas.RATINGS, ratings)
    return workspace


@pytest.fixture
def workspace(rated_stripes, tmp_path):
    return Workspace.open(shutil.copytree(rated_stripes.root, tmp_path / "étude [one]"))


@pytest.fixture
def tiny():
    return TINY


@pytest.fixture
def bare_runs(monkeypatch, no_curves, no_network, no_card):
    """Runs without curves, cards or ONNX networks, which take longer to make than the runs train."""

    def load_detector(run, device):
        return TrainedDetector(load_module(run, device), RunFolder(run).detector().threshold)

    monkeypatch.setattr("lustrain.comparison.work.load_detector", load_detector)


@pytest.fixture
def compare(workspace, monkeypatch, bare_runs):
    """A tiny comparison, without its figure."""
    monkeypatch.setattr("lustrain.comparison.report.draw", lambda result: b"")

    def call(settings=None, **options):
        defaults = {"preset": "demo", "steps": 2, "pretrain_steps": 2, "seeds": 1, "arms": ["random-eiou"]}
        return lustrain.compare(
            workspace=workspace, device="cpu", settings=TINY | (settings or {}), **defaults | options
        )

    return call


@pytest.fixture
def trainings(monkeypatch):
    """The names of the runs that have been started, in order."""
    from lustrain.training.loop import Loop

    names, run = [], Loop.run

    def watched(loop, workers):
        names.append(loop._folder.path.name.partition(".")[2])
        return run(loop, workers)

    monkeypatch.setattr(Loop, "run", watched)
    return names
