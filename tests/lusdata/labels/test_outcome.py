import shlex
from pathlib import Path

import pytest

from lusdata.labels.outcome import ingest_call


@pytest.mark.parametrize("named", [False, True])
def test_the_advice_to_ingest_several_folders_gives_them_as_one_argument(tmp_path, named):
    folders = [str(tmp_path.resolve() / name) for name in ("a", "b")]
    root = tmp_path / "study" if named else Path.cwd()
    call = ingest_call([Path(folder, "picture.png") for folder in folders], root)
    workspace = f", workspace={str(root)!r}" if named else ""
    assert call.for_python() == f"lusdata.ingest({folders!r}{workspace})"
    assert shlex.split(call.for_shell())[:4] == ["lus", "ingest", *folders]
