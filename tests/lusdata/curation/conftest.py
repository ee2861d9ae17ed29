import shutil

import pytest

from lusdata.workspace.workspace import Workspace


@pytest.fixture(scope="session")
def empty_workspace(tmp_path_factory):
    return Workspace.create(tmp_path_factory.mktemp("empty"))


@pytest.fixture
def root(empty_workspace, tmp_path):
    """The folder of an empty workspace, which is quicker to copy than to create."""
    return shutil.copytree(empty_workspace.root, tmp_path / "workspace")
