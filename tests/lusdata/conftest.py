import shutil

import pytest

from lusdata.workspace.workspace import Workspace
from tests.lusdata.audit.cohorts import build


@pytest.fixture(scope="session")
def sound_original(tmp_path_factory):
    path = tmp_path_factory.mktemp("sound")
    build(path)
    return path


@pytest.fixture
def sound(sound_original, tmp_path):
    """A workspace of four patients, to damage."""
    return Workspace.open(shutil.copytree(sound_original, tmp_path / "étude 1"))
