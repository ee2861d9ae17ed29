"""Time every command and its Python call, and print a Markdown table.

    python benchmarks/commands.py DATA [--cohorts demo,paper,tenfold] [--ways command,Python]

    demo     the simulated cohort, and a study of 384 clips
    paper    the videos, ratings and POCUS checkout in DATA, as for `make real`, and a study of 8,000 clips
    tenfold  ten replicas of those videos' clips and labels, and a study of 80,000 clips; nothing is trained

A command is timed as a whole process. Its Python call is timed in this process, on a workspace of its own, so only the
first call pays for imports. Training is cut to two steps and `predict` takes one clip, which shows what they cost
besides their main work. At the paper's size, that includes the scans that `finetune` simulates. A study is only tables,
as in study.py. Each input is made once, and each figure is printed as it is measured. Linux only.
"""

import argparse
import contextlib
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import pandas as pd
import study
from ingest import peak_mb, timed
from replica import replicate

import lusdata
import lustrain
from lusdata.wording import markdown_table
from lusdata.workspace.workspace import Workspace
from tests.lusdata.stewardship.test_holding import report_screen

PATTERN = r"patient_(?P<patient>\d+)_(?P<site>[LR]\d)"
LABELS = Path(__file__).absolute().parent / "labels/covid_blues.json"
ARMS = ["lus-eiou", "radon"]
HELD_SCAN_AREA = (0, 240, 154, 360)
ORDER = "R1-R4,L1-L4"
LUS = [sys.executable, "-m", "luscli"]


class Step(NamedTuple):
    name: str
    """It begins with the command, which a comma ends."""
    arguments: list[object]
    call: Callable[[], object] | None


class Inputs:
    """What both ways of timing start from."""

    def __init__(self, data, scratch):
        self.data, self.scratch, self.videos = data, scratch, data / "covid_blues/lus_videos"
        self.ingested = scratch / "ingested"

    @cached_property
    def simulated(self):
        return lusdata.simulate_cohort(self.scratch / "simulated")

    @cached_property
    def replica(self):
        if not self.ingested.exists():
            lusdata.ingest(self.videos, workspace=self.ingested, patient_pattern=PATTERN)
            lusdata.import_labels(LABELS, workspace=self.ingested)
        with contextlib.redirect_stdout(sys.stderr):
            replicate(Workspace.open(self.ingested), Workspace.create(self.scratch / "replica"), 10, "distinct", None)
        return self.scratch / "replica"

    def study(self, patients, treatments):
        """A fresh copy, always in the same place, since a folder of predictions records where its workspace is."""
        root, original = self.scratch / f"study-{patients}", self.scratch / f"study-{patients}-original"
        if original.exists():
            shutil.rmtree(root)
            shutil.copytree(original, root)
        else:
            study.prepare(root, patients, treatments, ingested=False)
            shutil.copytree(root, original)
        return root


def link_tree(source, target):
    """lus replaces files and never writes into them, so a copy may share them."""
    shutil.copytree(source, target, copy_function=lambda file, copy: Path(copy).hardlink_to(file), dirs_exist_ok=True)


def intake(scans, labels, ratings, pattern=None):
    options = [scans, *(["--patient-pattern", pattern] if pattern else [])]
    for name in ("ingest", "ingest, nothing new"):
        yield Step(name, options, lambda: lusdata.ingest(scans, patient_pattern=pattern))
    yield Step("labels import", [labels], lambda: lusdata.import_labels(labels))
    yield Step("labels import, ratings", [ratings], lambda: lusdata.import_labels(ratings))


def curation():
    yield Step("split", ["--by-patient"], lusdata.split_by_patient)
    yield Step("status", [], lusdata.workspace_status)
    yield Step("log", [], lusdata.list_versions)
    yield Step("diff", [], lusdata.diff_versions)
    yield Step("review, until its link", ["--no-browser"], lambda: lusdata.review_workspace(browser=False))
    yield Step("audit", [], lusdata.audit_workspace)
    yield Step("audit, with its page", ["--html", "audit.html"], lambda: lusdata.audit_workspace(html="audit.html"))
    yield Step("signoff", ["audit.html", "--steward", "A"], lambda: lusdata.sign_off("audit.html", steward="A"))
    yield Step("labels export", ["--out", "coco.json"], lambda: lusdata.export_labels("coco.json"))
    yield Step("labels select", [], lusdata.select_frames)
    yield Step("share", ["../shared"], lambda: lusdata.share_workspace("../shared"))
    shutil.rmtree("../shared")


def models(preset):
    short, options = {"preset": preset, "steps": 2}, ["--preset", preset, "--steps", "2"]
    yield Step("pretrain", options, lambda: lustrain.pretrain(**short))
    yield Step("finetune", options, lambda: lustrain.finetune(**short))
    yield Step("evaluate", ["--no-clips"], lambda: lustrain.evaluate(clips=False))
    if preset != "demo":  # Its backbone is not one of timm's.
        yield Step("export, a backbone", ["--out", "backbone"], lambda: lustrain.export_backbone(out="backbone"))
    yield Step("export, a detector", ["--detector", "--out", "detector.lus"], lustrain.export_detector)
    yield Step(
        "compare",
        [*options, "--pretrain-steps", "2", "--seeds", "1", "--arms", ",".join(ARMS), "--clip-frames", "1"],
        lambda: lustrain.compare(**short, pretrain_steps=2, seeds=1, arms=ARMS, clip_frames=1),
    )


def prediction(scan, pattern=None):
    options = [scan, "--out", "predictions", *(["--patient-pattern", pattern] if pattern else [])]
    yield Step("predict", options, lambda: lustrain.predict(scan, out="predictions", patient_pattern=pattern))


def stewardship():
    clips = pd.read_parquet("data_manifests/clips.parquet")
    clip, (one, other) = clips["clip_id"].iloc[0], clips["patient_id"].unique()[1:3]
    yield Step("patients list", [], lusdata.list_patients)
    yield Step("patients lookup", [one], lambda: lusdata.look_up(one))
    yield Step("patients link", [one, other], lambda: lusdata.link_patients([(one, other)]))
    yield Step("patients unlink", [one], lambda: lusdata.unlink_patient(one))
    yield Step("patients confirm", ["--all"], lusdata.confirm_patients)
    lusdata.ingest(report_screen(Path("../export/screen"), 1), workers=1)
    yield Step("clips held", [], lusdata.held_clips)
    held, area = lusdata.held_clips()[0].clip_id, ",".join(map(str, HELD_SCAN_AREA))
    yield Step("clips release", [held, "--area", area], lambda: lusdata.release_clip(held, area=HELD_SCAN_AREA))
    yield Step("clips template", [], lusdata.write_clip_template)
    yield Step("clips describe", ["private/clips.csv"], lambda: lusdata.describe_clips("private/clips.csv"))
    yield Step("clips mask", [clip, "--mask", "0,0,50,50"], lambda: lusdata.mask_clips([clip], [(0, 0, 50, 50)]))
    yield Step("clips exclude", [clip], lambda: lusdata.exclude_clips([clip]))
    yield Step("clips restore", [clip], lambda: lusdata.restore_clips([clip]))
    yield Step("patients forget", [other, "--yes"], lambda: lusdata.forget_patients([other]))


def dialysis(root):
    place, table = {"patient": "70420", "visit": "2026-03-02_pre", "zone": "R1"}, "clinical.xlsx"
    with contextlib.chdir(root):
        yield Step(
            "clips assign", ["--order", ORDER, "--pre-post"], lambda: lusdata.assign_by_time(ORDER, pre_post=True)
        )
        yield Step(
            "labels import, a workbook with a row for each zone",
            ["rows.xlsx", "--labeller", "A", "--kind", "human"],
            lambda: lusdata.import_labels("rows.xlsx", labeller="A", kind="human"),
        )
        yield Step("labels agreement", [], lusdata.label_agreement)
        yield Step(
            "labels correct",
            ["4", "--labeller", "A", *(f"--{name}={value}" for name, value in place.items())],
            lambda: lusdata.correct_count(4, labeller="A", **place),
        )
        yield Step(
            "score", ["predictions", "--clinical", table], lambda: lusdata.score_visits("predictions", clinical=table)
        )
        yield Step(
            "report",
            ["--clinical", table, "--against", "UF"],
            lambda: lusdata.write_report(clinical=table, against="UF"),
        )


def demo(inputs):
    cohort = inputs.simulated
    yield from intake(cohort.dicom, cohort.labels, cohort.ratings)
    yield from curation()
    yield from models("demo")
    yield from prediction(cohort.dicom / cohort.clips[0].file_name)
    yield from stewardship()
    yield from dialysis(inputs.study(12, 2))
    yield Step("demo, with 6 patients and 2 steps", ["-w", "../demo", "--patients", "6", "--steps", "2"], None)


def paper(inputs):
    yield from intake(inputs.videos, LABELS, inputs.data / "covid_blues/severity.csv", PATTERN)
    if not inputs.ingested.exists():
        link_tree(".", inputs.ingested)
    yield from curation()
    yield from models("small")
    yield from prediction(min(inputs.videos.glob("*.mp4")), PATTERN)
    yield from stewardship()
    yield Step("merge pocus", [inputs.data / "pocus"], lambda: lusdata.merge_pocus(inputs.data / "pocus"))
    yield from dialysis(inputs.study(50, 10))


def tenfold(inputs):
    link_tree(inputs.replica, ".")
    yield from curation()
    yield Step(
        "labels import", ["coco.json", "--labeller", "B"], lambda: lusdata.import_labels("coco.json", labeller="B")
    )
    yield from prediction(min(inputs.videos.glob("*.mp4")), PATTERN)
    yield from stewardship()
    yield from dialysis(inputs.study(500, 10))


def by_command(step):
    command = [*LUS, *step.name.partition(",")[0].split(), *step.arguments]
    seconds, main_mb, *_ = until_link(command) if step.name.startswith("review") else timed(command)
    return f"{seconds:.1f} ({main_mb:,})"


def until_link(command):
    """As `timed`, for the server, which never ends by itself."""
    began = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        if not any("http://" in line for line in server.stdout):
            sys.exit(f"{command} printed no link")
        result = time.perf_counter() - began, peak_mb(server.pid)
        server.terminate()
    return result


def by_python(step):
    if not step.call:
        return ""
    began = time.perf_counter()
    result = step.call()
    seconds = time.perf_counter() - began
    if step.name.startswith("review"):
        result.stop()
    return f"{seconds:.1f}"


COHORTS = {"demo": demo, "paper": paper, "tenfold": tenfold}
WAYS = {"command": by_command, "Python": by_python}


def measure(cohort, way, inputs, column):
    with tempfile.TemporaryDirectory(dir=inputs.scratch) as folder:
        (workspace := Path(folder, "workspace")).mkdir()
        with contextlib.chdir(workspace), contextlib.closing(COHORTS[cohort](inputs)) as steps:
            for step in steps:
                column[step.name] = WAYS[way](step)
                print(cohort, way, step.name, column[step.name], file=sys.stderr, flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--cohorts", default=",".join(COHORTS))
    parser.add_argument("--ways", default=",".join(WAYS))
    options, columns = parser.parse_args(), {}
    try:
        with tempfile.TemporaryDirectory() as scratch:
            inputs = Inputs(options.data.absolute(), Path(scratch))
            for cohort in options.cohorts.split(","):
                for way in options.ways.split(","):
                    measure(cohort, way, inputs, columns.setdefault(f"{cohort}, {way}", {}))
    finally:  # After an error or Ctrl-C too.
        names = dict.fromkeys(name for column in columns.values() for name in column)
        rows = ([name, *(column.get(name, "") for column in columns.values())] for name in names)
        print("Seconds, and in brackets the main process's peak memory in MB.\n")
        print(markdown_table(["", *columns], rows, "<" + ">" * len(columns)))


if __name__ == "__main__":
    main()
