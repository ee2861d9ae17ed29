"""The manual's examples, taken from the pages and run as they are written."""

import json
import shlex
from functools import partial
from pathlib import Path

import pandas as pd
import pytest

import lusdata
import lustrain
from lusdata.simulate import dialysis
from tests.docs.pages import PAGES, code_blocks, code_spans

pytestmark = pytest.mark.usefixtures("tiny")


@pytest.fixture
def follow(lus, tmp_path, monkeypatch):
    """Runs lines of `lus` and `cd`, from an empty folder."""

    def run(script):
        for line in filter(None, script.splitlines()):
            program, *arguments = shlex.split(line, comments=True)
            if program == "cd":
                monkeypatch.chdir(*arguments)
            else:
                assert program == "lus"
                result = lus(*arguments)
                assert result.code == 0, f"{line}\n{result.out}{result.err}"

    monkeypatch.chdir(tmp_path)
    return run


def draw_with_labelme(picture):
    shape = {"label": "B-line", "shape_type": "polygon", "points": [[300, 150], [320, 150], [330, 400], [290, 400]]}
    document = {"imagePath": picture.name, "imageWidth": 616, "imageHeight": 480, "shapes": [shape]}
    picture.with_suffix(".json").write_text(json.dumps(document))


def test_the_tutorial_leads_to_a_report_and_a_detector(follow):
    page = "docs/tutorial.md"
    for block in code_blocks(page, "sh"):
        follow(block)
        if "labels select" in block:
            assert lusdata.workspace_status().total.labelled_frames == 0
            pictures = sorted(Path("to_label/images").glob("*.png"))
            for picture in pictures[1:]:
                draw_with_labelme(picture)
            follow(next(span for span in code_spans(page) if span.startswith("lus labels import to_label")))
            labelled = lusdata.workspace_status().total
            assert (labelled.labelled_frames, labelled.b_lines) == (len(pictures), len(pictures) - 1)

    assert list(pd.read_csv("predictions/scores.csv")["visit_order"]) == [1, 2]
    assert pd.read_csv("dialysis/predictions/analysis.csv")["uf_volume_l"].count() == 1
    assert lusdata.workspace_status().unsigned_clips == 0
    named = [span for span in code_spans(page) if span.endswith(("/", ".json", ".csv", ".html"))]
    assert "predictions/charts/" in named
    assert [path for path in named if not any(Path(folder, path).exists() for folder in ("..", ".", "dialysis"))] == []


def test_the_readmes_two_ways_in_work_in_one_folder(follow):
    lusdata.simulate_cohort(".")
    counting, training = (block for block in code_blocks("README.md", "sh") if block.startswith("lus "))
    follow(counting)
    assert pd.read_csv("predictions/scores.csv")["patient_id"].nunique() == 5
    follow(training)
    assert Path("runs/finetune/evaluation/metrics.json").exists()


def test_the_studys_commands_lead_to_a_report(follow):
    study = lusdata.simulate_dialysis(".")
    pd.read_csv(study.clinical, dtype=str, sep=None, engine="python").to_excel("clinical.xlsx", index=False)
    follow(code_blocks("docs/study.md", "sh")[0])
    assert "against UF volume (L)" in Path("report/report.html").read_text(encoding="utf-8")


def test_the_demo_ends_with_a_report_and_can_be_run_again(follow, monkeypatch):
    monkeypatch.setattr(dialysis, "simulate_dialysis", partial(dialysis.simulate_dialysis, sites=2))
    follow("lus demo\nlus demo --seed 2\ncd lus-demo")
    scores = pd.read_csv("predictions/scores.csv")
    assert list(scores["phase"]) == ["pre", "post"]
    assert not scores["patient_id"].isin(pd.read_parquet("data_manifests/patients.parquet")["patient_id"]).any()
    assert {path.stem for path in Path("predictions/charts").iterdir()} == set(scores["patient_id"])
    assert "against UF volume (L)" in Path("report/report.html").read_text(encoding="utf-8")


def test_the_api_pages_examples_run_one_after_another(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    first, *others = code_blocks("docs/python.md", "python")
    exec(first, names := {})
    assert names["visit"].visit_order == 2
    # The demo's network cannot be exported.
    lustrain.pretrain(workspace="study", settings={"architecture": "resnet18"}, steps=1, overwrite=True)
    for block in others:
        exec(block, {})


def test_no_other_page_has_python_that_is_not_run():
    """The data dictionary's example runs with that page's own tests."""
    assert [page for page in PAGES if code_blocks(page, "python")] == ["data_manifests/README.md", "docs/python.md"]
