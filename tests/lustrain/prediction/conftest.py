import pytest

from lustrain.prediction.job import predict as predict_with
from tests.lustrain.prediction.clips import BarFinder


@pytest.fixture
def detector(monkeypatch, tmp_path, in_process):
    """Stands in for the run `model` in the current folder."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "model").mkdir()
    (tmp_path / "model/weights.safetensors").write_bytes(b"weights")
    finder = BarFinder()
    monkeypatch.setattr("lustrain.prediction.detector.load_detector", lambda run, device: finder)
    return finder


@pytest.fixture
def scans(tmp_path):
    return tmp_path / "scans été"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "résultats 100%d"


@pytest.fixture
def predict(detector, scans, out, tmp_path):
    return lambda paths=scans, **options: predict_with(paths, **({"out": out, "model": tmp_path / "model"} | options))
