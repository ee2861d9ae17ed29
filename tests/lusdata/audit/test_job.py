import json
import shutil

import lusdata
from lusdata.audit.job import audit_workspace
from lusdata.manifests import schemas
from lusdata.workspace.workspace import Workspace
from tests.lusdata.audit.cohorts import A, add_predicted, add_run, findings, frame_of


def test_a_sound_workspace_exits_0_and_is_left_as_it_was(sound, lus):
    add_run(sound, "finetune", A)
    before = {path: path.read_bytes() for path in sound.root.rglob("*") if path.is_file()}
    result = lus("audit", "-w", sound.root, "--json")
    report = json.loads(result.out)
    assert (result.code, report["ok"], report["not_checked"]) == (0, True, [])
    assert [finding["check"] for finding in report["findings"]] == ["pixels_unreviewed"]
    assert "Pixels are unreviewed" in report["verdict"]
    shutil.rmtree(sound.private / "cache")
    assert before == {path: path.read_bytes() for path in sound.root.rglob("*") if path.is_file()}


def test_an_error_exits_1_and_says_what_to_do(sound, lus):
    frame_of(sound, A).unlink()
    result = lus("audit", "-w", sound.root)
    assert result.code == 1
    assert frame_of(sound, A).name in result.out
    assert "`lus ingest PATH --repair -w " in result.out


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


def test_real_scanner_headers_raise_no_false_alarm(real_data, tmp_path, in_process):
    small = sorted(real_data.glob("scanners/*"), key=lambda path: path.stat().st_size)[:8]
    lusdata.ingest(small, workspace=tmp_path, workers=1)
    assert len(Workspace.open(tmp_path).read(schemas.SUBJECTS)) > 2
    assert audit_workspace(workspace=tmp_path).errors == ()


def test_advice_is_worded_for_python_and_in_json_for_the_shell(sound):
    (finding,) = audit_workspace(workspace=sound).findings
    assert "`lusdata.sign_off(FILE, steward=NAME)`" in str(finding.advice)
    assert "`lus signoff FILE --steward NAME`" in finding.as_dict()["advice"]


def test_predicted_files_are_no_fault_with_or_without_clips(sound, tmp_path):
    add_predicted(sound)
    assert findings(sound) == {}
    only_predicted = Workspace.create(tmp_path / "only predicted")
    add_predicted(only_predicted)
    audit = audit_workspace(workspace=only_predicted, html=tmp_path / "audit.html")
    assert (audit.findings, audit.not_checked) == ((), ())
    assert "1 predicted" in (tmp_path / "audit.html").read_text()
