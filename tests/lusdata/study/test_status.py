import json
import shutil
from datetime import date

import pytest

import lusdata
from lusdata.manifests import schemas
from lusdata.manifests.frames import frame_id_of
from lusdata.manifests.schemas import RUN_DATA
from lusdata.study.status import RunStatus, Size, workspace_status
from lusdata.workspace.workspace import Workspace
from tests.lusdata.audit.cohorts import add_predicted
from tests.studies import make_study, scans
from tests.workspaces import add_clips, append


def label(workspace, clip_id, labeller="ann", kind="human", lines=1):
    frame_id, by = frame_id_of(clip_id, 0), {"labeller": labeller, "labeller_kind": kind}
    shape = {"image_id": frame_id, "category_id": 1, "bbox": [1, 2, 3, 4], "area": 12, "segmentation": [], "iscrowd": 0}
    first = len(workspace.read(schemas.ANNOTATIONS)) + 1
    with workspace.change() as change:
        change.put(schemas.REVIEWS, [by | {"frame_id": frame_id}])
        change.put(schemas.ANNOTATIONS, [by | shape | {"id": first + line} for line in range(lines)])
        change.commit("test labels")


def start_run(workspace, name, role):
    folder = workspace.folder(f"runs/{name}")
    used = {"role": role, "frame_id": 1} | dict.fromkeys(["clip_id", "patient_id", "source_sha256", "sha256"], "")
    (folder / "data.parquet").write_bytes(RUN_DATA.encode(RUN_DATA.rows([used])))
    return folder


def split(workspace, **splits):
    append(workspace, schemas.SPLITS, [{"patient_id": patient, "split": name} for patient, name in splits.items()])


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    workspace, clips = add_clips(
        tmp_path_factory.mktemp("étude 1"),
        [
            {"patient_id": "P1"},
            {"patient_id": "P1", "mode": "doppler"},
            {"patient_id": "P2", "source": "pocus"},
            {"patient_id": "P2", "source": "pocus", "excluded": True},
            {"patient_id": "P3", "identity": "file"},
        ],
    )
    split(workspace, P1="train", P2="test")
    label(workspace, clips[0], lines=2)
    label(workspace, clips[0], "a model", "model", lines=3)
    label(workspace, clips[2], lines=0)
    append(workspace, schemas.FILES, [{"file_id": s, "size_bytes": 1, "status": s} for s in ("held", "failed")])
    hashes = workspace.read(schemas.CLIPS).set_index("clip_id")["frames_sha256"]
    signed = {"steward": "Sam", "signed_on": date(2024, 1, 1)}
    seen = {clips[0]: hashes[clips[0]], clips[1]: "other frames"}
    append(workspace, schemas.SIGNOFFS, [signed | {"clip_id": c, "frames_sha256": sha} for c, sha in seen.items()])
    return workspace


def test_counts_by_source_and_split(mixed):
    status = workspace_status(workspace=mixed)
    assert status.total == Size(3, 5, 10, 2, 2)
    assert status.sources == {"hospital": Size(2, 3, 6, 1, 2), "pocus": Size(1, 2, 4, 1, 0)}
    assert status.splits == {"train": Size(1, 1, 2, 1, 2), "test": Size(1, 1, 2, 1, 0), "no split": Size(1, 1, 2, 0, 0)}
    assert status.files == {"ingested": 5, "predicted": 0, "duplicate": 0, "skipped": 0, "held": 1, "failed": 1}
    assert (status.unused_clips, status.unknown_patients, status.unsplit_patients, status.unsigned_clips) == (
        2,
        1,
        0,
        3,
    )


def test_the_command_names_what_needs_a_steward(mixed, lus):
    result = lus("status", "-w", mixed.root)
    assert result.code == 0
    for text in (
        "1 file held",
        "1 file failed",
        "1 unknown patient",
        "3 clips with unreviewed",
        "Next: `lus finetune -w ",
    ):
        assert text in result.out
    assert json.loads(lus("status", "--json", "-w", mixed.root).out)["sources"]["pocus"]["frames"] == 4


def test_the_manifests_alone_are_enough_and_nothing_is_written(mixed, tmp_path, lus):
    shutil.copytree(mixed.root / "data_manifests", tmp_path / "data_manifests", ignore=shutil.ignore_patterns(".*"))
    before = set(tmp_path.rglob("*"))
    status = workspace_status(workspace=tmp_path)
    assert (status.total.frames, status.version, status.has_private) == (10, None, False)
    assert "without private/" in lus("status", "-w", tmp_path).out
    assert set(tmp_path.rglob("*")) == before


def test_the_next_step_follows_the_pipeline(tmp_path):
    def advice():
        return workspace_status(workspace=tmp_path).next_step

    workspace = Workspace.create(tmp_path)
    assert advice().startswith("`lus ingest")
    append(workspace, schemas.FILES, [{"file_id": "F", "size_bytes": 1, "status": "held"}])
    assert advice().startswith("`lus clips held")
    add_clips(tmp_path, [{"patient_id": "P0", "identity": "study"}])
    assert "detector: `lus patients" in advice()
    _, clips = add_clips(tmp_path, [{"patient_id": "P1"}, {"patient_id": "P2"}])
    assert advice().startswith("`lus predict --out predictions` counts B-lines with the built-in model")
    assert "detector: `lus split" in advice()
    split(workspace, P1="train", P2="test")
    assert "`lus review` lets you label frames of the training patients" in advice()
    assert "lus labels select" not in advice(), "it refuses clips that are not signed off"
    label(workspace, clips[0])
    assert advice().startswith("`lus finetune`")
    folder = start_run(workspace, "my run", "pretrain")
    assert advice().startswith("`lus pretrain --resume --name 'my run'`")
    (folder / "weights.safetensors").touch()
    assert advice().startswith("`lus finetune --backbone 'my run'`")
    folder = start_run(workspace, "finetune", "train")
    (folder / "weights.safetensors").touch()
    assert advice().startswith("`lus review` lets you label frames of the test patients")
    label(workspace, clips[1])
    assert advice().startswith("`lus evaluate`")
    (workspace.folder("runs/finetune/evaluation") / "metrics.json").touch()
    assert advice().startswith("`lus predict PATH --model finetune")
    runs = workspace_status(workspace=tmp_path).runs
    assert runs == (RunStatus("finetune", "finetune", "evaluated"), RunStatus("my run", "pretrain", "finished"))
    append(workspace, schemas.LINKS, [{"patient_id": "P1", "other_patient_id": "P2", "reason": "same_id"}])
    assert "leak" in advice()


def test_a_detector_that_was_trained_with_no_labels_is_not_taken_for_a_backbone(tmp_path):
    workspace, clips = add_clips(tmp_path, [{"patient_id": "P1"}, {"patient_id": "P2"}])
    split(workspace, P1="train", P2="test")
    label(workspace, clips[1])
    folder = workspace.folder("runs/finetune")
    (folder / "data.parquet").write_bytes(RUN_DATA.encode(RUN_DATA.rows()))
    (folder / "provenance.json").write_text('{"stage": "finetune"}')
    (folder / "weights.safetensors").touch()
    status = workspace_status(workspace=tmp_path)
    assert status.runs == (RunStatus("finetune", "finetune", "finished"),)
    assert status.next_step.startswith("`lus evaluate`")


@pytest.mark.parametrize("command", ["status", "log", "diff"])
def test_a_folder_that_is_no_workspace_is_a_wrong_call(tmp_path, lus, command):
    result = lus(command, "-w", tmp_path / "absent")
    assert result.code == 2
    assert "lus ingest" in result.err


def test_many_runs_stay_readable_and_a_comparisons_are_not_the_users_own(mixed, tmp_path, lus):
    workspace = Workspace.open(shutil.copytree(mixed.root, tmp_path / "copy"))
    (workspace.folder("runs/table") / "comparison.json").touch()
    for number in range(40):
        (start_run(workspace, f"table.seed{number}.lus-eiou", "train") / "weights.safetensors").touch()
    for number in range(10):
        start_run(workspace, f"try{number}", "pretrain")
    out = lus("status", "-w", workspace.root).out
    assert "try5 (unfinished) and 4 more" in out
    assert "Comparison table: 40 runs\n" in out
    assert "seed" not in out
    assert "Next: `lus pretrain --resume --name try0" in out


def test_a_study_with_counts_is_led_to_its_scores_first_until_it_is_split_for_training(tmp_path):
    workspace, (clip,) = add_clips(tmp_path, [{"patient_id": "P1"}])
    label(workspace, clip)
    rating = {"clip_id": workspace.read(schemas.CLIPS)["clip_id"][0], "zone": "R1", "labeller": "Dr A"}
    append(
        workspace, schemas.ZONE_RATINGS, [rating | {"labeller_kind": "human", "assessable": False, "confluent": False}]
    )
    assert workspace_status(workspace=tmp_path).next_step.startswith("`lus score` sums the raters'")
    split(workspace, P1="train")
    assert workspace_status(workspace=tmp_path).next_step.startswith("`lus finetune`")
    assert "`lus score`" in workspace_status(workspace=tmp_path).next_step


def test_an_empty_split_is_no_dead_end(tmp_path):
    workspace, _ = add_clips(tmp_path, [{"patient_id": "P1", "source": "pocus"}])
    split(workspace, P1="pretrain")
    assert "`lus ingest PATH` adds patients" in workspace_status(workspace=tmp_path).next_step
    (start_run(workspace, "mine", "train") / "weights.safetensors").touch()
    assert "No patient is in test" in workspace_status(workspace=tmp_path).next_step


def test_a_workspace_that_has_only_predicted(tmp_path, lus):
    add_predicted(Workspace.create(tmp_path))
    status = workspace_status(workspace=tmp_path)
    assert (status.files["predicted"], status.total.clips, status.unknown_patients) == (1, 0, 0)
    assert status.next_step.startswith("`lus predict PATH --out predictions`"), "its folder of predictions is gone"
    assert str(status.advice).startswith("`lustrain.predict(PATH, out='predictions')`")
    assert "Files: 1 predicted, 1 duplicate" in lus("status", "-w", tmp_path).out


def test_a_copy_without_private_is_not_told_to_ingest(tmp_path):
    workspace, _ = add_clips(tmp_path, [{"patient_id": "P1", "source": "pocus"}])
    split(workspace, P1="pretrain")
    shutil.rmtree(workspace.private)
    advice = workspace_status(workspace=tmp_path).next_step
    assert advice.startswith("`lus predict --out predictions` counts")
    assert "lus ingest" not in advice
    assert "Ask the steward" in advice


def test_a_study_is_led_to_its_report_and_no_step_is_named_once_it_is_done(tmp_path, monkeypatch, lus):
    def advice():
        return workspace_status().next_step

    monkeypatch.setattr("lusdata.report.page._svg", lambda plot: b"<svg/>")
    monkeypatch.setattr("lusdata.study.score_files.MOST_CHARTS", 0)
    clips = [clip | {"site": None} for clip in scans(1, 1, ["R1", "L1"])]
    monkeypatch.chdir(make_study(tmp_path / "study", clips).root)
    assert advice().startswith("No clip has a zone yet. `lus clips assign --order ZONES`")
    lusdata.assign_by_time("R1,L1")
    assert advice().startswith("`lus score predictions` sums the model's counts")
    lusdata.score_visits("predictions", protocol="R1,L1")
    assert advice() == "`lus report` writes the study's tables and figures."
    lusdata.write_report(out="page")
    assert advice().startswith("The study's report is up to date")
    assert "`lus predict PATH --model built-in --out predictions` adds later visits" in advice()
    assert "Predictions: 4 clips in predictions, with B-line scores\nReport: page" in lus("status").out
    lusdata.correct_count(3, labeller="Dr A", clip=clips[0]["clip_id"])
    assert advice().startswith("`lus score predictions`")
    lusdata.score_visits("predictions", out="elsewhere")
    assert advice() == "`lus report` brings the report up to date."


def test_clips_that_were_ingested_after_predicting_are_to_be_added(tmp_path, monkeypatch):
    monkeypatch.chdir(make_study(tmp_path / "study", scans(1, 1, ["R1"]), ingested=True).root)
    assert "lus predict" not in workspace_status().next_step
    add_clips(tmp_path / "study", [{"patient_id": "P1"}])
    assert workspace_status().next_step.startswith("`lus predict --model built-in --out predictions` counts")
