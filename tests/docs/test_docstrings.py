"""The examples in the source's docstrings run, and every public function has one."""

import doctest
import importlib
import inspect
import shutil
from contextlib import chdir
from pathlib import Path

import pytest

import lusdata
import lustrain
from tests.docs.pages import ROOT
from tests.exports import picture
from tests.lusdata.stewardship.test_holding import report_screen

MODULES = sorted(
    ".".join(path.relative_to(ROOT).with_suffix("").parts)
    for package in ("lusdata", "lustrain")
    for path in (ROOT / package).rglob("*.py")
    if ">>> " in path.read_text(encoding="utf-8")
)


@pytest.fixture(scope="module")
def given(tiny, tmp_path_factory):
    """The folder that the examples take as given."""
    with chdir(folder := tmp_path_factory.mktemp("examples")):
        cohort = lusdata.simulate_cohort(".")
        lusdata.ingest(cohort.dicom, workspace="study")
        lusdata.import_labels(cohort.labels, workspace="study")
        lusdata.split_by_patient(workspace="study")
        lustrain.pretrain(workspace="study", preset="demo")
        lustrain.finetune(workspace="study", preset="demo")
        lustrain.predict(out="predictions", workspace="study")
        report_screen(Path("screenshot.dcm"), 1)
        picture(Path("covid19_ultrasound/data/pocus_images/convex/one.png"))
        Path("covid19_ultrasound/data/dataset_metadata.csv").write_text(
            "Current location,Filename,License,Patient ID / Name\npocus_images/convex,one,CC BY 4.0,7\n"
        )
    return folder


@pytest.mark.parametrize("module", MODULES)
def test_the_examples_run(module, given, tmp_path):
    names = {"lusdata": lusdata, "lustrain": lustrain, "Path": Path}
    for number, example in enumerate(doctest.DocTestFinder().find(importlib.import_module(module), extraglobs=names)):
        if example.examples:
            assert "SKIP" not in example.docstring
            copy = shutil.copytree(given, tmp_path / str(number), ignore=shutil.ignore_patterns("checkpoint.*"))
            with chdir(copy):
                assert doctest.DocTestRunner().run(example).failed == 0, example.name


@pytest.mark.parametrize("package", [lusdata, lustrain], ids=lambda package: package.__name__)
def test_every_public_function_has_an_example(package):
    functions = [value for name in package.__all__ if inspect.isfunction(value := getattr(package, name))]
    assert functions
    assert [function.__name__ for function in functions if ">>> " not in (function.__doc__ or "")] == []
