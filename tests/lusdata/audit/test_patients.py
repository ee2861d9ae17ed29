import pandas as pd

from lusdata.audit import job
from lusdata.manifests import schemas
from lusdata.manifests.frames import read_frame
from tests.lusdata.audit.cohorts import (
    FIRST_SUBJECT,
    A,
    B,
    C,
    D,
    clip_of,
    edit,
    error_checks,
    findings,
    frame_of,
    update,
)
from tests.workspaces import add_clips, append, texture


def link(one, other):
    return {"patient_id": one, "other_patient_id": other, "reason": "same_id"}


def test_linked_patients_on_two_sides(sound):
    append(sound, schemas.LINKS, [link(A, D)])
    assert findings(sound) == {}
    append(sound, schemas.LINKS, [link(C, D)])
    leak = findings(sound)["split_leak"]
    assert (leak.level, leak.items) == ("error", (f"{A} in train, {C} in test, {D} in pretrain",))


def test_one_patient_in_two_splits(sound):
    edit(sound, schemas.SPLITS, lambda rows: pd.concat([rows, rows.head(1).assign(split="test")]))
    assert findings(sound)["split_leak"].items == (f"{A} in train, {A} in test",)


def test_a_duplicate_that_the_split_has_not_seen_yet(sound):
    add_clips(sound.root, [{"patient_id": C, "frames": [read_frame(frame_of(sound, A, index)) for index in (0, 1)]}])
    found = findings(sound)
    assert set(found) == {"split_leak", "duplicate_recording"}
    assert clip_of(sound, A) in found["duplicate_recording"].items[0]


def test_one_person_under_two_ids_whose_link_was_lost(sound):
    person = {name: FIRST_SUBJECT[name] for name in ("name", "birth_date")}
    update(sound, schemas.SUBJECTS, {"patient_id": C}, **person)
    assert error_checks(sound) == {"split_leak", "link_missing"}


def test_a_frame_that_two_strangers_have(tmp_path, monkeypatch):
    monkeypatch.setattr(job, "find_duplicates", lambda _: schemas.LINKS.rows())
    clips = [[texture(1), texture(2), texture(3)], [texture(4), texture(5), texture(1)]]
    workspace, ids = add_clips(
        tmp_path, [{"patient_id": one, "frames": pictures} for one, pictures in zip((A, B), clips, strict=True)]
    )
    found = findings(workspace)
    assert found["identical_frames"].items == (" and ".join(sorted(ids)),)
    assert found["not_split"].items == (A, B)


def test_doubts_and_unknown_patients_are_warnings_until_one_is_in_a_split(sound):
    update(sound, schemas.PATIENTS, {"patient_id": A}, doubt="two_birth_dates")
    update(sound, schemas.PATIENTS, {"patient_id": B}, identity="study")
    assert {check: (finding.level, *finding.items) for check, finding in findings(sound).items()} == {
        "doubtful_identity": ("warning", f"{A}: two birth dates"),
        "unknown_patient": ("warning", B),
        "unknown_patient_in_split": ("error", B),
    }


def test_a_split_or_fold_that_has_lost_its_patients(sound):
    update(sound, schemas.SPLITS, {"patient_id": B}, split="train")
    assert findings(sound)["empty_split"].items == ("val",)
    update(sound, schemas.SPLITS, {}, val_share=0.0)
    assert findings(sound) == {}
    update(sound, schemas.CLIPS, {"patient_id": C}, excluded=True)
    update(sound, schemas.SPLITS, {}, folds=2, fold=0)
    assert findings(sound)["empty_split"].items == ("test", "fold 1")


def test_a_leak_is_found_though_the_headers_cannot_be_read(sound):
    append(sound, schemas.LINKS, [link(A, C)])
    (sound.root / schemas.SUBJECTS.path).write_bytes(b"PAR1 cut short")
    assert error_checks(sound) == {"manifest_damaged", "split_leak"}
