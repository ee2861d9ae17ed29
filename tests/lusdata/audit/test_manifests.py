import pandas as pd

from lusdata.audit.job import audit_workspace
from lusdata.manifests import schemas
from tests.lusdata.audit.cohorts import B, edit, findings, update
from tests.workspaces import append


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
