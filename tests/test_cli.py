import json
import subprocess
import sys

import pytest

import lusdata
from tests.exports import all_text, table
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


@pytest.mark.parametrize(
    "command",
    ["split --by-patient", "labels export --out x.json", "audit", "status", "patients list", "clips held", "pretrain"],
)
def test_a_command_run_too_early_names_ingest(lus, tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    result = lus(*command.split())
    assert "lus ingest" in result.out + result.err
    assert list(tmp_path.iterdir()) == []


def test_the_demo_runs_every_stage_and_leaks_no_identity(lus, tmp_path, in_process):
    workspace = tmp_path / "démo"
    result = lus("demo", "-w", workspace, "--patients", 6, "--steps", 2, "--device", "cpu")
    assert result.code == 0, result.err
    metrics = json.loads((workspace / "runs/finetune/evaluation/metrics.json").read_text())
    assert metrics["tp"] + metrics["fn"] > 0
    assert len(table(workspace, "splits")) == 6
    people = [lusdata.look_up(p, workspace=workspace)[0] for p in table(workspace, "patients")["patient_id"]]
    text = "".join(all_text(workspace / name, private=False) for name in ("data_manifests", "history", "runs"))
    assert not [secret for person in people for secret in (*person.real_ids, *person.names) if secret in text]


def test_the_demo_leaves_other_data_alone(lus, tmp_path):
    add_clips(tmp_path, [{"patient_id": "P1"}])
    assert "holds other data" in lus("demo", "-w", tmp_path).err
    assert len(table(tmp_path, "clips")) == 1
