import json
import shutil
import subprocess
import sys
from importlib.metadata import version

import pandas as pd
import pytest
import typer

import lusdata
from luscli.demo import _fix_key
from luscli.main import JOBS, app
from lusdata.simulate import cohort, dialysis
from lusdata.simulate.cohort import simulate_cohort
from lusdata.simulate.dialysis import simulate_dialysis
from tests.exports import all_text, table
from tests.studies import make_study, scans
from tests.windows import impose_file_rules
from tests.workspaces import add_clips


def imported_by(code):
    program = f"{code}\nimport sys; print(*sys.modules)"
    return set(subprocess.check_output([sys.executable, "-c", program], text=True).split())


def test_help_imports_no_heavy_library():
    assert not imported_by("import luscli.main") & {"numpy", "pandas", "cv2", "torch", "pydicom"}


def test_the_data_library_does_without_torch():
    modules = imported_by("from lusdata import *")
    assert "lusdata.ingestion.job" in modules
    assert "torch" not in modules


def test_help_groups_every_command_by_its_job(lus):
    listed = [name for names in JOBS.values() for name in names]
    assert sorted(listed) == sorted(typer.main.get_command(app).commands)
    out = lus("--help").out
    assert "Measure a study:\n  predict   Count the B-lines" in out
    assert [line.split()[0] for line in out.splitlines() if line[2:10].strip() in listed] == listed


def test_no_summary_is_cut_short_and_every_option_has_help(lus):
    commands = list(typer.main.get_command(app).commands.values())
    for group in [command for command in commands if hasattr(command, "commands")]:
        assert "...\n" not in lus(group.name, "--help").out.partition("Commands:")[2]
        commands += group.commands.values()
    assert [(one.name, option.name) for one in commands for option in one.params if not option.help] == []


def test_the_version(lus):
    assert lus("--version").out == f"lus {version('lus-toolkit')}\n"


def test_a_printed_command_names_the_workspace_only_where_it_must(lus, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "`lus ingest PATH -w 'a b'`" in lus("status", "-w", "a b").err
    assert "`lus ingest PATH`" in lus("status", "-w", tmp_path).err
    monkeypatch.setenv("LUS_WORKSPACE", "a b")
    assert "`lus ingest PATH`" in lus("status").err
    assert "`lus ingest PATH -w .`" in lus("status", "-w", ".").err


def test_the_demo_runs_every_stage_and_leaks_no_identity(lus, tmp_path, in_process, monkeypatch):
    short_clips = {"sites": 2, "frames": 2, "labelled_frames": 2}
    monkeypatch.setattr(cohort, "simulate_cohort", lambda out, **options: simulate_cohort(out, **options | short_clips))
    monkeypatch.setattr(
        dialysis, "simulate_dialysis", lambda out, **_: simulate_dialysis(out, patients=1, sites=2, frames=1)
    )
    monkeypatch.setattr("lusdata.report.page._svg", lambda plot: b"<svg/>")  # The report's own tests draw them.
    workspace = tmp_path / "démo 肺"
    if sys.platform == "linux":
        impose_file_rules(monkeypatch, workspace)
    result = lus("demo", "-w", workspace, "--patients", 6, "--steps", 2, "--device", "cpu")
    assert result.code == 0, result.err
    metrics = json.loads((workspace / "runs/finetune/evaluation/metrics.json").read_text())
    assert metrics["tp"] + metrics["fn"] > 0
    (detection,) = workspace.glob("report/*_detection.csv")
    reported = pd.read_csv(detection, index_col=0)["Value"]
    assert reported[["Missed", "F1"]].tolist() == pytest.approx([metrics["fn"], metrics["f1"]])
    page = (workspace / "report/report.html").read_text(encoding="utf-8")
    for words in ("The scans are simulated", "(DetCo) on", "for 2 steps of 8 frames", metrics["weights_sha256"][:12]):
        assert words in page
    assert len(table(workspace, "splits")) == 6
    people = [
        lusdata.look_up(p, workspace=workspace)[0] for p in lusdata.list_patients(workspace=workspace)["patient_id"]
    ]
    text = "".join(
        all_text(workspace / name, private=False) for name in ("data_manifests", "history", "runs", "report")
    )
    assert not [secret for person in people for secret in (*person.real_ids, *person.names) if secret in text]


def test_the_demo_leaves_other_data_alone(lus, tmp_path):
    add_clips(tmp_path, [{"patient_id": "P1"}])
    assert "holds other data" in lus("demo", "-w", tmp_path).err
    assert len(table(tmp_path, "clips")) == 1


@pytest.mark.parametrize("own_workspace", [True, False])
def test_the_demo_leaves_predictions_of_real_scans_alone(lus, tmp_path, own_workspace):
    _fix_key(tmp_path / "demo")
    make_study(tmp_path / ("demo" if own_workspace else "study"), scans(1, 1, ["R1"]))
    if not own_workspace:
        shutil.move(tmp_path / "study/predictions", tmp_path / "demo")
    assert "holds other data" in lus("demo", "-w", tmp_path / "demo").err
    assert (tmp_path / "demo/predictions/clips.parquet").exists()
