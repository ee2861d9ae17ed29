import re
from pathlib import Path

from lusdata.manifests.dictionary import data_dictionary
from lusdata.manifests.schemas import SPLITS
from tests.workspaces import add_clips, append


def test_the_committed_dictionary_is_what_the_schemas_give():
    committed = (Path(__file__).parents[3] / "data_manifests/README.md").read_text(encoding="utf-8")
    assert committed == data_dictionary(), "Run: python -m lusdata.manifests.dictionary > data_manifests/README.md"


def test_every_link_within_the_page_has_a_heading():
    page = data_dictionary()
    headings = {heading.lower().replace(" ", "-") for heading in re.findall(r"^#+ (.+)$", page, re.MULTILINE)}
    assert {"clips", "runs"} <= set(re.findall(r"\]\(#(.+?)\)", page)) <= headings


def test_the_example_runs(tmp_path, monkeypatch):
    workspace, clip_ids = add_clips(tmp_path, [{"patient_id": "P1"}, {"patient_id": "P2"}])
    append(workspace, SPLITS, [{"patient_id": "P1", "split": "train"}, {"patient_id": "P2", "split": "test"}])
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(re.search(r"```python\n(.+?)```", data_dictionary(), re.DOTALL)[1], names)
    assert names["test_frames"]["clip_id"].tolist() == [clip_ids[1]] * 2
