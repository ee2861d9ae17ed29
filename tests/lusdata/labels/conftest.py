import pytest

from tests.lusdata.labels.making import Lab


@pytest.fixture(scope="session")
def template(tmp_path_factory):
    return Lab.create(tmp_path_factory.mktemp("labels") / "workspace")


@pytest.fixture
def lab(template, tmp_path):
    return template.copy(tmp_path)
