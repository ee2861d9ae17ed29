from lusdata.manifests import schemas
from lusdata.manifests.schemas import RUN_DATA
from lusdata.workspace import history
from lusdata.workspace.labels import chosen_labels
from tests.lusdata.audit.cohorts import A, B, C, D, add_run, findings, update


def test_runs_that_saw_patients_who_are_now_held_out(sound):
    add_run(sound, "tuned-on-val", B, role="val")
    add_run(sound, "learnt-val", B, role="pretrain")
    add_run(sound, "tuned-on-test", C, role="val")
    add_run(sound, "fine", D)
    leak = findings(sound)["run_leak"]
    assert leak.level == "error"
    assert leak.items == (f"runs/learnt-val: {B}, now in val", f"runs/tuned-on-test: {C}, now in test")


def test_runs_whose_frames_or_labels_have_changed(sound):
    add_run(sound, "labels", A, labels=chosen_labels(sound).sha256_by_frame())
    assert findings(sound) == {}
    update(sound, schemas.ANNOTATIONS, {"id": 1}, bbox=[90, 50, 40, 300])
    add_run(sound, "pixels", D)
    path = sound.runs / "pixels/data.parquet"
    used = RUN_DATA.read(path)
    path.write_bytes(RUN_DATA.encode(used.assign(sha256="0" * 64, frame_id=[-1, used["frame_id"][1]])))
    stale = findings(sound)["run_stale"]
    assert stale.level == "warning"
    assert stale.items == (
        "runs/labels: of its frames, 1 labelled differently",
        "runs/pixels: of its frames, 1 gone, 1 changed",
    )


def test_damaged_records(sound):
    (sound.folder("runs/cut") / "data.parquet").write_bytes(b"PAR1")
    (sound.root / history.LOG).write_text("{")
    assert set(findings(sound)) == {"run_damaged", "history_damaged", "unsearched_file"}


def test_a_run_from_another_workspace_is_known_by_its_source_files(sound):
    add_run(sound, "theirs", C)
    path = sound.runs / "theirs/data.parquet"
    path.write_bytes(RUN_DATA.encode(RUN_DATA.read(path).assign(patient_id="Pother", clip_id="Cother")))
    assert findings(sound)["run_leak"].items == (f"runs/theirs: {C}, now in test",)
