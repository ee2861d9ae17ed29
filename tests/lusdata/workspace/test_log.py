import json
import shutil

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
