import json
import shutil

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lusdata.curation.splits import split_by_patient
from lusdata.errors import LusError
from lusdata.manifests.schemas import ANNOTATIONS, CLIPS, FRAMES, LINKS, REVIEWS, RUN_DATA, RUN_DATA_FILE, SPLITS
from lusdata.workspace.cohort import leaks, require_sound_split, usable_frames
from lusdata.workspace.history import read_log
from lusdata.workspace.workspace import Workspace
from tests.lusdata.labels.making import refusal
from tests.workspaces import add_clips, append, texture

# It has no landmarks, which keeps these tests quick and the duplicate search out of them.
PLAIN = np.full((480, 616), 90, np.uint8)


def add(path, names, frames=1, **columns):
    return add_clips(path, [{"patient_id": name, "frames": [PLAIN] * frames, **columns} for name in names])[0]


def copied(workspace, folder):
    return Workspace(shutil.copytree(workspace.root, folder / "cohort"))


def people(count, prefix="H"):
    return [f"{prefix}{number:02}" for number in range(count)]


def column(workspace, name="split"):
    return workspace.read(SPLITS).set_index("patient_id")[name].to_dict()


def sizes(result):
    return [size.patients for size in result.splits.values()]


def first_in(workspace, split):
    return next(patient for patient, assigned in column(workspace).items() if assigned == split)


def link(workspace, *pairs):
    append(workspace, LINKS, [{"patient_id": min(p), "other_patient_id": max(p), "reason": "same_id"} for p in pairs])


def label(workspace, counts, positives=()):
    """Review this many frames of each patient, with a B-line in each frame of the positives."""
    frames = usable_frames(workspace)
    frames = frames[frames["frame_index"] < frames["patient_id"].map(counts)]
    who = {"labeller": "a", "labeller_kind": "human"}
    box = {"category_id": 1, "bbox": [1, 1, 5, 5], "area": 25, "segmentation": [], "iscrowd": 0}
    append(workspace, REVIEWS, [{"frame_id": frame} | who for frame in frames["frame_id"]])
    positive = frames.loc[frames["patient_id"].isin(positives), "frame_id"]
    append(workspace, ANNOTATIONS, [{"id": frame, "image_id": frame} | box | who for frame in positive])


def record_run(workspace, name, patients):
    frames = usable_frames(workspace).query("patient_id in @patients").assign(role="train", labels_sha256=None)
    (workspace.folder(f"runs/{name}") / RUN_DATA_FILE).write_bytes(RUN_DATA.encode(frames))


@pytest.fixture(scope="module")
def split_once(tmp_path_factory):
    workspace = add(tmp_path_factory.mktemp("split"), people(15))
    split_by_patient(workspace=workspace, seed=3)
    return workspace


@pytest.fixture
def cohort(split_once, tmp_path):
    """Fifteen hospital patients, split with seed 3."""
    return copied(split_once, tmp_path)


def test_pretrain_takes_unlabelled_pocus_and_a_third_of_every_other_source(root):
    sources = {"hospital": people(9), "covid_blues": people(6, "B"), "pocus": people(4, "P")}
    clips = [{"patient_id": p, "frames": [PLAIN], "source": source} for source in sources for p in sources[source]]
    workspace, _ = add_clips(root, clips)
    label(workspace, {"P00": 1, "H00": 1, "H01": 1})
    assert sizes(split_by_patient(workspace=workspace)) == [5 + 3, 6, 2, 3]
    splits = column(workspace)
    assert {splits[name] for name in ("P01", "P02", "P03")} == {"pretrain"}
    assert {splits[name] for name in ("P00", "H00", "H01")} == {"train", "val", "test"}


def test_labelled_frames_are_balanced_and_every_split_has_b_lines(root):
    workspace = add(root, people(12), frames=9)
    label(workspace, dict(zip(people(12), [9, 9, 8, 6, 5, 4, 3, 2, 1, 1, 1, 1], strict=True)), ["H00", "H05", "H11"])
    for seed in range(3):
        result = split_by_patient(workspace=workspace, seed=seed, reshuffle=True)
        assert result.splits["pretrain"].patients == 0
        assert result.splits["test"].labelled_frames == pytest.approx(15, abs=2)
        assert result.splits["val"].labelled_frames == pytest.approx(7, abs=2)
        assert all(result.splits[split].b_lines for split in ("train", "val", "test"))


@pytest.mark.parametrize(("count", "expected"), [(1, [0, 1, 0, 0]), (2, [0, 1, 0, 1]), (3, [0, 1, 1, 1])])
def test_a_tiny_cohort_fills_train_then_test_then_val(root, count, expected):
    result = split_by_patient(workspace=add(root, people(count)))
    assert sizes(result) == expected
    assert bool(result.warnings) == (count < 3)


def test_a_patient_with_nothing_usable_fills_no_share(root):
    add(root, people(3, "X"), excluded=True)
    workspace = add(root, people(3))
    split_by_patient(workspace=workspace)
    assert sorted(column(workspace)[name] for name in people(3)) == ["test", "train", "val"]


def test_the_same_files_and_seed_give_the_same_split_under_other_pseudonyms(cohort, root):
    names = people(15, "Z")[::-1]
    other = add(root, names)
    split_by_patient(workspace=other, seed=3)
    assert [column(other)[name] for name in names] == [column(cohort)[name] for name in people(15)]


def test_running_again_changes_nothing(cohort):
    log = read_log(cohort.root)
    result = split_by_patient(workspace=cohort)
    assert (result.added, result.moved, result.settings.seed) == (0, (), 3)
    assert read_log(cohort.root) == log


def test_newcomers_fill_towards_the_remembered_shares_and_move_no_one(root):
    workspace = add(root, people(4))
    split_by_patient(workspace=workspace, pretrain_share=0.5, test_share=0.5, val_share=0)
    before = column(workspace)
    result = split_by_patient(workspace=add(root, people(12, "N")))
    assert sizes(result) == [8, 4, 0, 4]
    assert before.items() <= column(workspace).items()


def test_labels_that_come_later_leave_a_pretrain_patient_there(cohort):
    before = column(cohort)
    label(cohort, {first_in(cohort, "pretrain"): 1}, people(15))
    assert "No B-line is labelled in test or val" in split_by_patient(workspace=cohort).warnings[0].for_shell()
    assert column(cohort) == before


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"seed": 4}, "made with --seed 3.*--reshuffle"),
        ({"test_share": 0.5}, "made with --test-share 0.3"),
        ({"test_share": 30, "reshuffle": True}, "Give a fraction"),
        ({"val_share": float("nan")}, "Give a fraction"),
        ({"seed": -1}, "whole number"),
        ({"folds": 1}, "2 or more"),
        ({"folds": 11}, "there are 10"),
        ({"dismiss": [("C1", "C2")]}, "does not name two clips"),
    ],
)
def test_settings_that_cannot_be_honoured_are_refused(cohort, options, message):
    before = column(cohort)
    with refusal(message):
        split_by_patient(workspace=cohort, **options)
    assert column(cohort) == before


def test_a_reshuffle_names_the_runs_whose_patients_moved(cohort):
    for patient in people(15):
        record_run(cohort, patient, [patient])
    before = column(cohort)
    result = split_by_patient(workspace=cohort, seed=4, reshuffle=True)
    now_held_out = {p for p, split in column(cohort).items() if split in ("val", "test") and before[p] != split}
    assert now_held_out
    assert now_held_out <= set(result.invalidated_runs) == set(result.moved) != set(people(15))


def test_unknown_patients_join_no_split_but_tie_others_together(root):
    workspace = add(root, ["U"], identity="file")
    with refusal("lus patients link"):
        split_by_patient(workspace=workspace)
    add(root, people(3))
    link(workspace, ("H00", "U"), ("H01", "U"))
    result = split_by_patient(workspace=workspace)
    assert column(workspace) == {"H00": "train", "H01": "train", "H02": "test"}
    assert result.unknown == 1
    assert "lus patients confirm" in result.warnings[0].for_shell()


def test_a_newcomer_follows_the_patient_that_they_are_linked_to(cohort):
    add(cohort.root, ["P"], source="pocus")
    link(cohort, ("P", first_in(cohort, "test")))
    split_by_patient(workspace=cohort)
    assert column(cohort)["P"] == "test"


def test_folds_are_even_keep_groups_whole_and_stay_put(cohort):
    splits = column(cohort)
    training = [patient for patient, split in splits.items() if split == "train"]
    link(cohort, training[:2])
    assert sorted(size.patients for size in split_by_patient(workspace=cohort, folds=3).folds) == [3, 3, 4]
    folds = column(cohort, "fold")
    assert column(cohort) == splits
    assert folds[training[0]] == folds[training[1]]
    assert all(pd.isna(folds[patient]) == (split == "pretrain") for patient, split in splits.items())

    result = split_by_patient(workspace=add(cohort.root, people(3, "N")))
    assert [size.patients for size in result.folds] == [4, 4, 4]
    assert not result.moved
    with refusal("made with --folds 3"):
        split_by_patient(workspace=cohort, folds=4)


def test_no_one_linked_to_pretrain_is_held_out_in_a_fold(cohort):
    split_by_patient(workspace=cohort, folds=3)
    patient = first_in(cohort, "train")
    link(cohort, (patient, first_in(cohort, "pretrain")))
    split_by_patient(workspace=cohort)
    assert pd.isna(column(cohort, "fold")[patient])


@pytest.fixture(scope="module")
def bridged_once(split_once, tmp_path_factory):
    cohort = copied(split_once, tmp_path_factory.mktemp("bridged"))
    patients = first_in(cohort, "train"), first_in(cohort, "test")
    _, clips = add_clips(cohort.root, [{"patient_id": patient, "frames": [texture(1)]} for patient in patients])
    with refusal(f"(?s){clips[0]}.*--move-to-train.*clips exclude.*--dismiss"):
        split_by_patient(workspace=cohort)
    return cohort, patients, clips


@pytest.fixture
def bridged(bridged_once, tmp_path):
    """One recording has come in under a training and a test patient, and the split has refused it."""
    return copied(bridged_once[0], tmp_path), *bridged_once[1:]


def test_a_bridge_is_stored_so_that_training_refuses_until_it_is_moved(bridged):
    workspace, (_, tested), _ = bridged
    with pytest.raises(LusError, match="leaks"):
        require_sound_split(workspace)
    before = column(workspace)
    assert split_by_patient(workspace=workspace, move_to_train=True).moved == (tested,)
    assert column(workspace) == before | {tested: "train"}
    require_sound_split(workspace)


def test_excluding_the_copy_ends_a_bridge(bridged):
    workspace, _, clips = bridged
    with workspace.change() as change:
        change.write(CLIPS, workspace.read(CLIPS).assign(excluded=lambda rows: rows["clip_id"] == clips[0]))
        change.commit("exclude")
    assert not split_by_patient(workspace=workspace).moved
    assert workspace.read(LINKS).empty


def test_a_dismissal_is_remembered_until_it_is_taken_back(bridged, lus):
    workspace, _, clips = bridged
    assert lus("split", "-w", workspace.root, "--dismiss", ":".join(clips)).code == 0
    assert not split_by_patient(workspace=workspace).duplicates
    require_sound_split(workspace)
    assert lus("split", "-w", workspace.root, "--undismiss", ":".join(clips[::-1])).code == 2


def test_a_bridge_outlasts_the_loss_of_its_frames(bridged):
    workspace, _, clips = bridged
    (workspace.root / workspace.read(FRAMES).set_index("clip_id").loc[clips[0], "path"]).unlink()
    with pytest.raises(LusError, match="two sides"):
        split_by_patient(workspace=workspace)


@pytest.fixture(scope="module")
def folded(split_once, tmp_path_factory):
    workspace = copied(split_once, tmp_path_factory.mktemp("folded"))
    split_by_patient(workspace=workspace, folds=2)
    return workspace


@settings(max_examples=6)
@given(pairs=st.sets(st.frozensets(st.sampled_from(people(15)), min_size=2, max_size=2), min_size=1, max_size=5))
def test_whatever_the_links_moving_to_train_ends_every_leak_and_holds_no_one_new_out(
    split_once, folded, tmp_path_factory, pairs
):
    workspace = copied(folded, tmp_path_factory.mktemp("links"))
    link(workspace, *pairs)
    split_by_patient(workspace=workspace, move_to_train=True)
    assert not leaks(workspace.read(SPLITS), workspace.read(LINKS))
    before = column(split_once)
    assert all(split in (before[patient], "train") for patient, split in column(workspace).items())


def test_the_command_prints_a_table_or_json_with_or_without_by_patient(cohort, lus):
    result = lus("split", "-w", cohort.root)
    assert result.out.splitlines()[1].split() == ["pretrain", "5", "5", "0", "0"]
    assert "Next: `lus labels select -w " in result.out
    result = lus("split", "--by-patient", "--json", "--folds", 2, "-w", cohort.root)
    assert [fold["patients"] for fold in json.loads(result.out)["folds"]] == [5, 5]


def test_a_warning_reaches_the_shell_and_json_as_commands_and_a_shared_copy_as_the_steward(root, lus):
    add(root, people(3))
    workspace = add(root, ["U"], identity="file")
    assert f"`lus patients link -w {root}`" in lus("split", "-w", root).err
    assert "`lus patients link`" in json.loads(lus("split", "--json", "-w", root).out)["warnings"][0]
    shutil.rmtree(workspace.private)
    assert "there are 1. Ask the steward" in str(split_by_patient(workspace=workspace).warnings[0])
