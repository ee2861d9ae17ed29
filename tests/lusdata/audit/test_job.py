import json
import shutil

import pandas as pd

from lusdata.audit.job import audit_workspace
from lusdata.ingestion.job import ingest
from lusdata.manifests import schemas
from lusdata.workspace.workspace import Workspace
from tests.lusdata.audit.cohorts import A, B, C, add_run, edit, findings, frame_of, update
from tests.workspaces import append


def test_a_sound_workspace_exits_0_and_is_left_as_it_was(sound, lus):
    add_run(sound, "finetune", A)
    before = {path: path.read_bytes() for path in sound.root.rglob("*") if path.is_file()}
    result = lus("audit", "-w", sound.root, "--json")
    report = json.loads(result.out)
    assert (result.code, report["ok"], report["not_checked"]) == (0, True, [])
    assert [finding["check"] for finding in report["findings"]] == ["pixels_unreviewed"]
    assert "Pixels are unreviewed" in report["verdict"]
    assert before == {path: path.read_bytes() for path in sound.root.rglob("*") if path.is_file()}


def test_an_error_exits_1_and_says_what_to_do(sound, lus):
    frame_of(sound, A).unlink()
    result = lus("audit", "-w", sound.root)
    assert result.code == 1
    assert frame_of(sound, A).name in result.out
    assert "lus ingest --repair" in result.out


def test_a_folder_that_is_no_workspace_is_a_wrong_call(tmp_path, lus):
    result = lus("audit", "-w", tmp_path)
    assert (result.code, "lus ingest" in result.err) == (2, True)


def test_an_empty_workspace_has_an_audit_and_a_page(tmp_path):
    audit = audit_workspace(workspace=Workspace.create(tmp_path), html=tmp_path / "audit.html")
    assert (audit.findings, audit.pixels_reviewed) == ((), False)


def test_without_private_it_says_what_it_could_not_check(sound):
    shutil.rmtree(sound.private)
    audit = audit_workspace(workspace=sound, html=sound.root / "audit.html")
    assert audit.ok
    assert {gap.topic for gap in audit.not_checked} == {"identifiers", "identities"}
    assert not sound.private.exists()


def test_clips_whose_identifiers_are_lost_are_not_passed_in_silence(sound):
    (sound.root / schemas.SUBJECTS.path).unlink()
    assert "4 clips" in audit_workspace(workspace=sound).not_checked[0].reason


def test_the_other_checks_go_on_past_missing_and_damaged_manifests(sound):
    frame_of(sound, A).write_bytes(b"x")
    (sound.root / schemas.CLIPS.path).write_bytes(b"PAR1 cut short")
    (sound.root / schemas.SPLITS.path).unlink()
    audit = audit_workspace(workspace=sound, html=sound.root / "audit.html")
    assert {finding.check for finding in audit.errors} == {"manifest_damaged", "manifest_missing", "frame_changed"}
    assert {"leaks", "licences"} <= {gap.topic for gap in audit.not_checked}


def test_departures_from_the_schemas(sound):
    edit(sound, schemas.PATIENTS, lambda rows: rows.drop(columns="identity"))
    edit(sound, schemas.FILES, lambda rows: rows.assign(size_bytes="12"))
    edit(sound, schemas.REVIEWS, lambda rows: rows.assign(labeller=None))
    edit(sound, schemas.FRAMES, lambda rows: rows.assign(frame_index=2**40))
    audit = audit_workspace(workspace=sound)
    assert {finding.check for finding in audit.errors} == {"schema"}
    faults = sorted(item.split(" ")[0] for finding in audit.errors for item in finding.items)
    assert faults == ["frame_index", "identity", "labeller", "size_bytes"]


def test_the_same_values_saved_by_pandas_are_no_error(sound):
    for manifest in schemas.PUBLIC:
        edit(sound, manifest, lambda rows: rows)
    edit(sound, schemas.CLIPS, lambda rows: rows.astype({"n_frames": "int64"}).assign(note="mine"))
    found = findings(sound)
    assert set(found) == {"edited_outside", "extra_column"}
    assert found["extra_column"].items == ("note",)


def test_keys_closed_sets_and_references(sound):
    edit(sound, schemas.FILES, lambda rows: pd.concat([rows, rows.head(1)]))
    update(sound, schemas.SPLITS, {"patient_id": B}, split="holdout")
    append(sound, schemas.SPLITS, [{"patient_id": "Peeeeeeeeeeee", "split": "test"}])
    found = findings(sound)
    assert found["key"].items == (sound.read(schemas.FILES)["file_id"][0],)
    assert found["value"].items == ("holdout",)
    assert found["reference"].items == ("Peeeeeeeeeeee",)
    assert {found[check].level for check in ("key", "value", "reference")} == {"error"}


def test_rows_that_others_depend_on(sound):
    lost = {"file_id": "Flost", "source_sha256": "0" * 64, "size_bytes": 1, "status": "ingested"}
    append(sound, schemas.FILES, [lost])
    edit(sound, schemas.FRAMES, lambda rows: rows.assign(frame_id=sound.read(schemas.REVIEWS)["frame_id"][0]))
    messages = " | ".join(finding.message for finding in audit_workspace(workspace=sound).errors)
    for words in ("have no clip", "whose frame_id is not"):
        assert words in messages


def test_held_and_failed_files_and_licences_are_warnings(sound):
    files = [
        {"file_id": f"F{status}", "size_bytes": 1, "status": status, "reason": "why"}
        for status in ("held", "failed", "skipped")
    ]
    append(sound, schemas.FILES, files)
    update(sound, schemas.CLIPS, {"patient_id": B}, licence="CC BY-NC-ND 4.0")
    update(sound, schemas.CLIPS, {"patient_id": C}, licence="CC BY-NC 4.0")
    found = findings(sound)
    assert set(found) == {"held_file", "failed_file", "licence_forbids", "licence_conditions"}
    assert {finding.level for finding in found.values()} == {"warning"}
    assert found["held_file"].items == ("Fheld: why",)
    assert "no commercial use" in found["licence_conditions"].items[0]


def test_real_scanner_headers_raise_no_false_alarm(real_data, tmp_path, in_process):
    small = sorted(real_data.glob("scanners/*"), key=lambda path: path.stat().st_size)[:8]
    ingest(small, workspace=tmp_path, workers=1)
    assert len(Workspace.open(tmp_path).read(schemas.SUBJECTS)) > 2
    assert audit_workspace(workspace=tmp_path).errors == ()
