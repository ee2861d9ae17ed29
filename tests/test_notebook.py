import warnings

import lusdata
from lusdata.display import progress
from tests.workspaces import add_clips


def shown(result):
    """As IPython asks for it."""
    return result._repr_mimebundle_(include=None, exclude=None)["text/plain"]


def test_progress_needs_no_widgets_and_leaves_a_clear_line(monkeypatch, capsys):
    monkeypatch.setattr("rich.console._is_jupyter", lambda: True)
    monkeypatch.setattr("lusdata.display._REFRESH_SECONDS", 1e-9)
    with warnings.catch_warnings(action="error"), progress("Ingesting", 4) as advance:
        advance(1)
    written = capsys.readouterr().err
    first, second, last = filter(None, written.split("\r"))
    assert first.startswith("Ingesting")
    assert "25%" in second
    assert last.isspace()
    assert not {"\n", "\x1b"} & set(written)


def test_a_result_shows_a_field_on_each_line(tmp_path):
    add_clips(tmp_path, [{"patient_id": "P1"}])
    status = lusdata.workspace_status(workspace=tmp_path)
    lines = shown(status).splitlines()
    assert "    unsplit_patients=1," in lines
    assert lines[-1] == f"Next: {status.next_step}"
    assert status.version.manifests["clips"] not in shown(status)
