import json
import shutil

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lusdata.errors import LusError
from lusdata.manifests import schemas
from lusdata.workspace.diff import ChangedRow, Diff, ManifestDiff, describe_diff, diff_versions
from lusdata.workspace.workspace import Workspace
from tests.lusdata.audit.cohorts import add_predicted
from tests.workspaces import add_clips


def put(workspace, manifest, rows):
    with workspace.change() as change:
        change.write(manifest, manifest.rows(rows) if isinstance(rows, list) else rows)
        change.commit("test rows")


def line(number, x, outline=()):
    shape = {"bbox": [x, 2, 3, 4], "area": 12, "segmentation": list(outline), "iscrowd": 0, "category_id": 1}
    return shape | {"id": number, "image_id": 7, "labeller": "ann", "labeller_kind": "human"}


def said(*states, workspace):
    return [text for _, text in describe_diff(diff_versions(*states, workspace=workspace))]


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return add_clips(tmp_path_factory.mktemp("original"), [{"patient_id": "P1"}, {"patient_id": "P2"}])[0]


@pytest.fixture
def workspace(original, tmp_path):
    return Workspace.open(shutil.copytree(original.root, tmp_path / "étude 1"))


@pytest.fixture(scope="module")
def copies(tmp_path_factory):
    return [Workspace.create(tmp_path_factory.mktemp(name)).root for name in ("old", "new")]


SPLITS = st.dictionaries(
    st.sampled_from("abcde"), st.tuples(st.sampled_from(["train", "test"]), st.none() | st.integers(0, 1))
)


@settings(max_examples=20)
@given(SPLITS, SPLITS)
def test_the_diff_is_exactly_what_differs(copies, old, new):
    for folder, splits in zip(copies, (old, new), strict=True):
        rows = schemas.SPLITS.rows({"patient_id": p, "split": s, "fold": f} for p, (s, f) in splits.items())
        (folder / schemas.SPLITS.path).write_bytes(schemas.SPLITS.encode(rows))
    diff = diff_versions(*copies).manifests.get("splits", ManifestDiff((), (), ()))
    assert {key["patient_id"] for key in diff.added} == new.keys() - old.keys()
    assert {key["patient_id"] for key in diff.removed} == old.keys() - new.keys()
    assert {row.key["patient_id"] for row in diff.changed} == {p for p in old.keys() & new.keys() if old[p] != new[p]}


def test_moves_between_splits_and_the_defaults(workspace):
    put(workspace, schemas.SPLITS, [{"patient_id": "P1", "split": "val"}, {"patient_id": "P2", "split": "test"}])
    put(workspace, schemas.SPLITS, [{"patient_id": "P1", "split": "train"}, {"patient_id": "P2", "split": "test"}])
    assert said(workspace=workspace) == said(3, 4, workspace=workspace) == ["1 patient moved from val to train: P1"]
    assert said(4, 3, workspace=workspace) == ["1 patient moved from train to val: P1"]
    assert said(2, workspace=workspace) == ["2 patients added: P1, P2"]
    assert said(4, workspace=workspace) == []
    moved = ChangedRow({"patient_id": "P1"}, {"split": "val"}, {"split": "train"})
    assert diff_versions(workspace=workspace).manifests["splits"].changed == (moved,)


def test_replaced_frames_and_changed_clips(workspace):
    frames, clips = workspace.read(schemas.FRAMES), workspace.read(schemas.CLIPS)
    clip_id = clips["clip_id"][0]
    put(workspace, schemas.FRAMES, frames.assign(sha256=frames["sha256"].mask(frames["clip_id"] == clip_id, "new")))
    put(
        workspace,
        schemas.CLIPS,
        clips.assign(excluded=[True, False], masks_xyxy=[[[0, 0, 9, 9]], []], site=["L1", None]),
    )
    assert said(2, workspace=workspace) == [
        f"1 clip got other masks: {clip_id}",
        f"1 clip changed in site: {clip_id}",
        f"1 clip excluded: {clip_id}",
        f"2 frames replaced: in {clip_id}",
    ]


def test_labels_are_matched_by_their_box_and_not_their_number(workspace):
    put(workspace, schemas.ANNOTATIONS, [line(1, 10), line(2, 20), line(3, 30)])
    put(workspace, schemas.ANNOTATIONS, [line(1, 30), line(2, 30), line(3, 20, [[0, 0, 1, 1, 2, 0]]), line(4, 40)])
    assert said(workspace=workspace) == [
        "2 B-lines added: by ann",
        "1 B-line removed: by ann",
        "1 B-line redrawn: by ann",
    ]


def test_two_copies_need_no_workspace_history_or_private(workspace, tmp_path, lus, monkeypatch):
    shutil.copytree(workspace.root / "data_manifests", tmp_path / "2024/data_manifests")
    monkeypatch.chdir(tmp_path)
    assert "no differences" in lus("diff", "./2024", workspace.root).out
    add_clips(workspace.root, [{"patient_id": f"Q{n}"} for n in range(5)])
    result = lus("diff", "./2024", workspace.root)
    assert result.code == 0
    assert "5 patients added: Q0, Q1, Q2 and 2 more" in result.out
    removed = json.loads(lus("diff", "3", "./2024", "--json", "-w", workspace.root).out)["manifests"]["frames"][
        "removed"
    ]
    assert len(removed) == 10
    with pytest.raises(LusError, match="no log"):
        diff_versions(workspace="2024")


@pytest.mark.parametrize("manifest", schemas.PUBLIC, ids=lambda manifest: manifest.name)
def test_every_manifest_has_its_words(manifest):
    added = ManifestDiff((dict.fromkeys((*manifest.key, "labeller"), "x"),), (), ())
    ((name, text),) = describe_diff(Diff("a", "b", {manifest.name: added}))
    assert name == manifest.name
    assert " added: " in text


def test_a_state_that_is_not_there_is_named(workspace, tmp_path):
    with pytest.raises(LusError, match="no version 9; the latest is 2"):
        diff_versions(9, workspace=workspace)
    with pytest.raises(LusError, match="absent holds no data_manifests"):
        diff_versions(1, tmp_path / "absent", workspace=workspace)
    shutil.rmtree(workspace.root / "history/manifests")
    with pytest.raises(LusError, match=r"version 1: .* is missing"):
        diff_versions(1, workspace=workspace)


def test_a_prediction_adds_input_files_and_nothing_else(workspace):
    add_predicted(workspace)
    assert said(workspace=workspace) == ["2 input files added: Fduplicate, Fpredicted"]
