import json
import shutil

from lusdata.workspace.history import Version, VersionKind, decode_log, encode_log
from tests.workspaces import add_clips


def test_the_log_lists_each_change_oldest_first(tmp_path, lus):
    add_clips(tmp_path, [{"patient_id": "P1"}])
    first, second, _ = lus("log", "-w", tmp_path).out.splitlines()
    assert (first.split()[0], second.split()[0]) == ("1", "2")
    assert second.endswith("test clips")
    assert [entry["number"] for entry in json.loads(lus("log", "-n", 1, "--json", "-w", tmp_path).out)] == [2]


def test_a_damaged_log_is_named_and_an_absent_one_is_no_error(tmp_path, lus):
    add_clips(tmp_path, [{"patient_id": "P1"}])
    (tmp_path / "history/log.jsonl").write_text('{"number": 1, "ti')
    result = lus("log", "-w", tmp_path)
    assert result.code == 2
    assert "log.jsonl is damaged" in result.err
    shutil.rmtree(tmp_path / "history")
    result = lus("log", "-w", tmp_path)
    assert result.code == 0
    assert "no log" in result.out


def test_a_forgetting_is_known_by_its_kind_or_in_an_older_log_by_its_summary():
    versions = [Version(1, "", "ingest", {}), Version(2, "", "any words", {}, VersionKind.FORGETTING)]
    assert decode_log(encode_log(versions)) == versions
    older = b'{"number": 1, "time": "", "summary": "patients forget: 1 patient", "manifests": {}}'
    assert decode_log(older)[0].kind is VersionKind.FORGETTING
