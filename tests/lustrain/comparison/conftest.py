import shutil

import pytest

import lustrain
from lusdata.manifests import schemas
from lusdata.workspace.workspace import Workspace
from tests.lustrain import stripes
from tests.workspaces import append

SPLITS = {"P0": "pretrain", "P1": "train", "P2": "train", "P3": "val", "P4": "test", "P5": "test", "P6": "test"}
TINY = {f"{stage}.{key}": value for stage, own in stripes.TINY.items() for key, value in own.items()}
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
def compare(workspace, monkeypatch):
    """Tiny runs without pictures, which take longer to draw than the runs train."""
    monkeypatch.setattr("lustrain.training.metrics.MetricsLog.draw", lambda self: None)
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
