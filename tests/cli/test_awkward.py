"""Every command, in every awkward situation that a user meets."""

import builtins
import json
import os
import re
import shlex
import shutil
import tempfile
from contextlib import contextmanager, nullcontext
from pathlib import Path
from unittest.mock import MagicMock

import pytest
import typer

import lusdata
from luscli.main import app
from lusdata.ingestion import dispatch
from lusdata.manifests import schemas
from lusdata.spreadsheets import read_rows
from lusdata.workspace.workspace import Workspace
from lustrain.models.faster_rcnn.tracing import trace
from tests.exports import all_text, scan, table
from tests.lusdata.audit.cohorts import update
from tests.lustrain import stripes
from tests.workspaces import signed

SITUATIONS = {
    "missing": "neither the workspace nor the input exists",
    "empty": "both are empty folders",
    "no_input": "the input does not exist",
    "empty_input": "the input is an empty folder",
    "usual": "labelled, split and trained; every path has spaces and accents",
    "json": "the same, with --json",
    "read_only": "nothing in the workspace can be written",
    "not_mine": "nor can private/ be read",
    "no_output": "the output cannot be written",
    "one_patient": "labelled and split",
    "no_labels": "split",
    "shared": "a copy from `lus share`",
}
TINY = {
    stage: " ".join(f"--set {stage}.{key}={value}" for key, value in settings.items())
    for stage, settings in stripes.TINY.items()
}
TRAIN = "--preset demo --device cpu --steps 1 --name new"

# Each command's exit status in each of the situations, in that order. `-` does not apply, or is costly and
# tested with the command.
TABLE = {
    "demo": ("---- 2-2- -222", ""),
    "status": ("22-- 0000 -000", ""),
    "ingest": ("2222 0022 -002", "{scans}"),
    "merge pocus": ("2222 002- -002", "{pocus}"),
    "patients list": ("22-- 0000 -000", ""),
    "patients lookup": ("22-- 0002 -002", "H0"),
    "patients link": ("2222 0-2- -202", "{links}"),
    "patients unlink": ("22-- 0-2- -002", "H0"),
    "patients confirm": ("22-- 0-2- -002", "--all"),
    "patients forget": ("22-- 0-2- -000", "{patient} --yes"),
    "clips held": ("22-- 0002 -002", ""),
    "clips release": ("22-- 222- -222", "{clip} --area 0,0,100,100"),
    "clips mask": ("22-- 0-2- -000", "{clip} --mask 0,0,9,9"),
    "clips exclude": ("22-- 0-2- -000", "{clip}"),
    "clips restore": ("22-- 0-2- -000", "{clip}"),
    "clips assign": ("22-- 112- -112", "--pre-post"),
    "clips template": ("22-- 0-2- -002", ""),
    "clips describe": ("2222 0-2- -002", "{sites}"),
    "labels import": ("2222 002- -000", "{labels} --skip-unmatched"),
    "labels export": ("22-- 0022 2020", "--out {out}/labels.json"),
    "labels select": ("22-- 0022 2000", "--out {out}/to_label -n 2"),
    "labels agreement": ("22-- 0000 -000", ""),
    "labels correct": ("22-- 0-2- -000", "4 --clip {clip} --labeller Sam"),
    "review": ("22-- ---- ----", "--no-browser"),
    "split": ("22-- 002- -000", ""),
    "audit": ("22-- 0022 2000", "--html {out}/audit.html"),
    "signoff": ("2222 0-2- -000", "{page} --steward Sam"),
    "share": ("22-- 0022 2000", "{out}/copy"),
    "pretrain": ("22-- --2- -0--", f"{TRAIN} {TINY['pretrain'].replace('pretrain.', '')}"),
    "finetune": ("22-- 0-2- -02-", f"{TRAIN} {TINY['finetune'].replace('finetune.', '')}"),
    "evaluate": ("2222 002- -220", "{run} --device cpu"),
    "compare": ("22-- 0-2- -22-", f"{TRAIN} --arms random-eiou --seeds 1 {TINY['finetune'].rpartition(' --set')[0]}"),
    "predict": ("2222 0000 2--0", "{scans} --model {model} --out {out}/predictions --device cpu"),
    "score": ("2222 0020 2---", "{predictions} --out {out}/scores"),
    "report": ("22-- 002- 2000", "--out {out}/report"),
    "export": ("2222 ---- ----", "{run} --out {out}/backbone"),
    "log": ("22-- 0000 -000", ""),
    "diff": ("22-- 0000 -002", ""),
}
CASES = [
    pytest.param(command, situation, int(status), id=f"{command}-{situation}")
    for command, (statuses, _) in TABLE.items()
    for situation, status in zip(SITUATIONS, statuses.replace(" ", ""), strict=True)
    if status != "-"
]
NEED_TORCH = {"demo", "pretrain", "finetune", "evaluate", "compare", "predict", "export"}
NEEDS_PRIVATE = re.compile(
    r"lus (ingest|merge|patients (lookup|link|unlink|confirm)|clips (held|rele|assi|templ|descr))"
)
SAYS_WHAT_TO_DO = re.compile(r"`lus |\. (Ask|Check|Close|Give|Make|Name|Restore|Run|Use|Work|Nothing is lost:) ")
NOBODY = 65534


def leaves(command, name=""):
    if not hasattr(command, "commands"):
        return {name.strip(): command}
    return {
        path: leaf for word, own in command.commands.items() for path, leaf in leaves(own, f"{name} {word}").items()
    }


ROOT = typer.main.get_command(app)
COMMANDS = leaves(ROOT)


def options_of(command):
    return {option for parameter in COMMANDS[command].params for option in parameter.opts}


@pytest.fixture(scope="module")
def top():
    """Unlike pytest's own folders, one that another user can enter."""
    folder = Path(tempfile.mkdtemp(suffix=" l'étude"))
    folder.chmod(0o755)
    graphs = []

    def trace_once(model):
        """The runs here have one shape, and what they detect does not matter."""
        graphs.append(graphs[0] if graphs else trace(model))
        return graphs[0]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("lustrain.prediction.conversion.trace", trace_once)
        patch.setattr("lustrain.evaluation.output.Figure", MagicMock())
        patch.setattr(dispatch, "run_locally", lambda work, tasks, count: ((task, work(task)) for task in tasks))
        patch.setattr("lustrain.training.metrics.MetricsLog.draw", lambda self: None)
        patch.setattr("lusdata.report.page._svg", lambda plot: b"<svg/>")
        patch.setattr(typer.main, "get_command", lambda _: ROOT)  # Building it takes longer than most of the calls.
        yield folder
    for pattern in ("*/private", "**/"):
        for path in folder.glob(pattern):
            path.chmod(0o700)
    shutil.rmtree(folder)


@pytest.fixture(scope="module")
def given(top):
    """The workspaces and inputs, by the names that the table uses."""
    import lustrain

    paths = {name: top / name for name in ("usual", "one_patient", "no_labels", "shared", "predictions", "pocus")}
    paths |= {name: top / f"{name}.csv" for name in ("links", "sites")}
    paths |= {"labels": top / "labels.json", "page": top / "page.html", "scans": top / "new scans"}
    paths |= dict.fromkeys(["run", "model"], top / "usual/runs/finetune")
    for number in range(4):
        scan(top / f"dicom/{number}.dcm", f"H{number}", frames=3)
    scan(paths["scans"] / "new.dcm", "H9", SeriesDescription="L1")
    (top / "pocus/pocus_images").mkdir(parents=True)
    shutil.copy(paths["scans"] / "new.dcm", top / "pocus/pocus_images/a.png")
    (top / "pocus/dataset_metadata.csv").write_text(
        "Filename,Patient ID / Name,License,Current location\na,1,CC BY,data\n"
    )
    paths["links"].write_text("patient,same_as\nH1,H0\n")
    paths["sites"].write_text("file,site\n0.dcm,L1\n")

    lusdata.ingest(top / "dicom/0.dcm", workspace=paths["one_patient"])
    lusdata.ingest(top / "dicom", workspace=paths["no_labels"], key_file=paths["one_patient"] / "private/key")
    shutil.copytree(paths["no_labels"], paths["usual"])
    for name in ("usual", "one_patient"):
        frames = table(paths[name], "frames").query("frame_index < 2")["path"]
        images = [{"id": number, "file_name": path} for number, path in enumerate(frames)]
        lines = [{"image_id": image["id"], "category_id": 1, "bbox": [200, 100, 60, 300]} for image in images]
        paths["labels"].write_text(json.dumps({"images": images, "annotations": lines}))
        lusdata.import_labels(paths["labels"], workspace=paths[name])
    for name in ("usual", "one_patient", "no_labels"):
        lusdata.split_by_patient(workspace=signed(paths[name]))
    lusdata.audit_workspace(workspace=paths["usual"], html=paths["page"])
    lusdata.share_workspace(paths["shared"], workspace=paths["usual"])
    stripes.train("finetune", paths["usual"], steps=1)
    lustrain.predict([paths["scans"]], out=paths["predictions"], workspace=paths["usual"], device="cpu")

    for name in ("read_only", "not_mine"):
        paths[name] = shutil.copytree(paths["usual"], top / name, ignore=shutil.ignore_patterns("checkpoint.*"))
    for path in (top, *top.rglob("*")) if os.getuid() == 0 else ():
        os.chown(path, NOBODY, NOBODY)
    for name in ("read_only", "not_mine"):
        for path in (paths[name], *paths[name].rglob("*")):
            path.chmod(path.stat().st_mode & ~0o222)
    (paths["not_mine"] / "private").chmod(0)
    clip = table(paths["one_patient"], "clips").iloc[0]
    return paths | {"clip": clip["clip_id"], "patient": clip["patient_id"]}


@contextmanager
def unprivileged():
    """Permissions mean nothing to root."""
    root = os.getuid() == 0
    if root:
        os.setresuid(NOBODY, NOBODY, 0)
    try:
        yield
    finally:
        if root:
            os.setresuid(0, 0, 0)


@pytest.fixture
def imported(monkeypatch):
    """The names in each import statement that runs. Root's Python may lie where only root can read it."""
    names, real_import = set(), builtins.__import__

    def watched(name, *args, **options):
        names.add(name)
        if os.getresuid() != (NOBODY, NOBODY, 0):
            return real_import(name, *args, **options)
        os.seteuid(0)
        try:
            return real_import(name, *args, **options)
        finally:
            os.seteuid(NOBODY)

    monkeypatch.setattr(builtins, "__import__", watched)
    return names


def copy_or_link(old, new):
    return (os.link if old.endswith(".safetensors") else shutil.copy)(old, new)


@pytest.fixture
def scratch(top, monkeypatch):
    folder = Path(tempfile.mkdtemp(dir=top))
    folder.chmod(0o777)
    monkeypatch.chdir(folder)
    yield folder
    shutil.rmtree(folder)


def arrange(situation, given, scratch):
    """The workspace, and the values for the table's arguments."""
    values, workspace = given | {"out": scratch / "résultats 1"}, scratch / "mon étude"
    if situation in ("missing", "empty", "no_input", "empty_input"):
        values |= {
            name: scratch / "input" for name, path in given.items() if isinstance(path, Path) and name != "model"
        }
    if situation in ("empty", "empty_input"):
        (scratch / "input").mkdir()
    if situation == "empty":
        workspace.mkdir()
    elif situation in ("read_only", "not_mine", "no_output"):
        workspace = given["usual" if situation == "no_output" else situation]
        values |= {"run": workspace / "runs/finetune"} | (
            {"out": given["read_only"]} if situation == "no_output" else {}
        )
    elif situation != "missing":
        shutil.copytree(given.get(situation, given["usual"]), workspace, copy_function=copy_or_link)
    return workspace, values


def assert_pasteable(text, workspace):
    for line in re.findall(r"`lus ([^`]+)`", text) + re.findall(r"Next: lus (.+)", text):
        words = shlex.split(line)
        command = next(name for name in COMMANDS if words[: len(name.split())] == name.split())
        assert {word for word in words if word.startswith("-")} <= options_of(command), line
        assert words[-2:] in (["-w", str(workspace)], ["--workspace", str(workspace)]), line


def test_the_table_has_every_command_and_each_report_has_json():
    assert set(TABLE) == set(COMMANDS)
    for command, (statuses, _) in TABLE.items():
        assert "--workspace" in options_of(command)
        assert statuses[6] == "-" or "--json" in options_of(command)


@pytest.mark.parametrize(("command", "situation", "status"), CASES)
def test_a_command_ends_well(lus, given, scratch, imported, command, situation, status):
    workspace, values = arrange(situation, given, scratch)
    arguments = [word.format(**values) for word in TABLE[command][1].split()] + ["--json"] * (situation == "json")

    with unprivileged() if situation in ("read_only", "not_mine", "no_output") else nullcontext():
        result = lus(*command.split(), *arguments, "-w", workspace)

    text = result.out + result.err
    assert result.code == status, text
    assert not re.search(r"[\x1b\r━]|Traceback|Errno", text)
    if status == 2:
        assert result.out == ""
        assert SAYS_WHAT_TO_DO.search(result.err.partition("Error: ")[2]), result.err
        assert situation not in ("missing", "empty") or not list(workspace.glob("*"))
    elif situation == "json":
        json.loads(result.out)
    else:
        assert result.out.splitlines()[-1].startswith("Next: ")
    if command != "demo" and situation != "json":
        has_no_key = command == "predict" and situation in ("shared", "not_mine")
        assert_pasteable(text, values["out"] / "predictions-workspace" if has_no_key else workspace)
    if situation in ("shared", "not_mine"):
        assert not NEEDS_PRIVATE.search(text)
    if command not in NEED_TORCH:
        assert not {name.partition(".")[0] for name in imported} & {"torch", "lustrain"}


@pytest.mark.parametrize("by_name", [True, False])
def test_select_finds_its_model_as_evaluate_does(lus, given, scratch, by_name):
    workspace, _ = arrange("usual" if by_name else "shared", given, scratch)
    result = lus("labels", "select", "--model", "finetune" if by_name else given["run"], "--json", "-w", workspace)
    assert json.loads(result.out)["guessed_frames"] == 2
    assert "`lus finetune" in lus("labels", "select", "--model", "absent", "--out", "more", "-w", workspace).err


def test_the_report_says_how_far_a_detector_was_tested(lus, given, scratch):
    workspace, _ = arrange("usual", given, scratch)
    assert "`lus evaluate finetune -w " in lus("report", "-w", workspace).out
    assert lus("evaluate", "--device", "cpu", "-w", workspace).code == 0

    def tested_on():
        """The status of CLAIM's items on internal and on external data, and whether a leak is pointed out."""
        report = lusdata.write_report(workspace=workspace)
        statuses = {row.cells["item"]: row.cells["status"] for row in read_rows(report.tables[-1], ["item"])}
        return statuses["32"], statuses["33"], "leaks" in "".join(report.cautions)

    assert tested_on() == ("Answered", "For the authors", False)
    update(Workspace.open(workspace), schemas.SPLITS, {"split": "train"}, split="test")
    assert tested_on() == ("Answered", "For the authors", True)
    (workspace / "runs/other-external").mkdir()
    (workspace / "runs/finetune/evaluation").rename(workspace / "runs/other-external/evaluation-all")
    shutil.rmtree(workspace / "runs/finetune")
    assert tested_on() == ("No training", "In part", False)


def test_what_training_and_its_reports_write_passes_the_audit_and_can_be_forgotten(lus, given, scratch):
    workspace, _ = arrange("usual", given, scratch)
    for command in ("evaluate", "compare"):
        assert lus(command, *TABLE[command][1].format(run="finetune").split(), "-w", workspace).code == 0
    names = "Best Box Card Case Chance Day Field Frame Good Head Hope Large Lead Line Little Long Low Mark Max May Mean"
    names += " More Page Paper Path Price Read Rich Right Run Score Seed Sharp Short Small Strong True Will Young Yang"
    update(Workspace.open(workspace), schemas.SUBJECTS, {"real_id": "H1"}, name="^".join(names.split()))
    assert [finding.items for finding in lusdata.audit_workspace(workspace=workspace).errors] == []
    clips = table(workspace, "clips")
    lusdata.forget_patients(["H0", "H1", "H2", "H3"], workspace=workspace)
    for weights in workspace.rglob("*.safetensors"):
        weights.unlink()
    text = all_text(workspace, private=True)
    assert [name for name in clips[["patient_id", "clip_id", "source_sha256"]].to_numpy().flat if name in text] == []
