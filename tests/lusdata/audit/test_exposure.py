import json
import shutil
from datetime import date

import pyarrow.parquet as pq
import pytest

from lusdata.audit.job import audit_workspace
from lusdata.manifests import schemas
from tests.lusdata.audit.cohorts import FIRST_SUBJECT, A, B, C, add_predicted, add_run, clip_of, edit, findings, update


def test_identifiers_are_found_everywhere_and_printed_nowhere(sound, lus, tmp_path):
    update(sound, schemas.CLIPS, {"patient_id": B}, scanner="Lumify Vukotic", site="H482915736", licence="AC55120984")
    edit(sound, schemas.PATIENTS, lambda rows: rows.assign(Vukotic=1, born=FIRST_SUBJECT["birth_date"]))
    splits = pq.read_table(sound.root / schemas.SPLITS.path)
    pq.write_table(splits.replace_schema_metadata({"by": "Kelvinmoor"}), sound.root / schemas.SPLITS.path)
    add_run(sound, "vukotic", C)
    (sound.folder("runs/one") / "notes.json").write_text(json.dumps({"seen": "first\nVukotić"}))
    header = json.dumps({"__metadata__": {"from": "/export/ward/Vukotic_4829"}}).encode()
    (sound.runs / "one/weights.safetensors").write_bytes(len(header).to_bytes(8, "little") + header + b"\0")
    (sound.root / "frames/H482915736.txt").write_text("")
    (sound.root / "data_manifests/list.csv").write_text("uid\n" + FIRST_SUBJECT["study_uid"])
    (sound.root / "dicom").mkdir()
    (sound.root / "dicom/Vukotic.txt").write_text("Vukotic")

    result = lus("audit", "-w", sound.root, "--json", "--html", tmp_path / "page.html")
    shared, local = (one["items"] for one in json.loads(result.out)["findings"] if one["check"] == "identifier")
    assert result.code == 1
    assert [item.removeprefix("data_manifests/").rpartition(": ")[0] for item in shared] == [
        *(f"clips.parquet: column {name}" for name in ("licence", "scanner", "site")),
        *("patients.parquet: column born", "patients.parquet: column names", "patients.parquet: metadata"),
        "splits.parquet: metadata",
    ]
    assert {item.partition(": ")[0] for item in local if not item.startswith("history/manifests/")} == {
        "data_manifests/list.csv",
        "frames/[withheld]",
        "runs/[withheld]/data.parquet",
        "runs/one/notes.json",
        "runs/one/weights.safetensors",
    }
    assert any(item.startswith("history/manifests/") for item in local)
    for text in (result.out, (tmp_path / "page.html").read_text()):
        for identifier in ("vukoti", "482915736", "55120984", "kelvinmoor", "1957-06", "3680043"):
            assert identifier not in text.casefold()


def test_the_terminal_names_the_file_to_remove(sound, lus):
    (sound.root / "frames/H482915736.txt").write_text("")
    assert "frames/H482915736.txt" in lus("audit", "-w", sound.root).out


def test_true_dates_and_great_ages(sound):
    update(sound, schemas.CLIPS, {"patient_id": A}, shifted_date=FIRST_SUBJECT["study_date"], age_years=89)
    update(sound, schemas.CLIPS, {"patient_id": B}, age_years=93)
    assert {check: finding.items for check, finding in findings(sound).items()} == {
        "true_date": (clip_of(sound, A),),
        "age_over_89": (clip_of(sound, B),),
    }


def test_coincidences_are_no_alarm(sound):
    update(sound, schemas.CLIPS, {"patient_id": B}, shifted_date=FIRST_SUBJECT["study_date"])
    update(sound, schemas.SUBJECTS, {"patient_id": B}, study_date=date.today(), real_id="00001", name="Test^Clips")
    update(sound, schemas.SUBJECTS, {"patient_id": C}, real_id="20874")
    (sound.folder(f"runs/{date.today():%Y%m%d}") / "provenance.json").write_text('{"frames": 20874}')
    assert findings(sound) == {}


def test_a_labeller_may_share_a_name_with_a_patient_but_not_be_one(sound):
    update(sound, schemas.REVIEWS, {}, labeller="zoe")
    update(sound, schemas.ANNOTATIONS, {}, labeller="zoe")
    assert {check: finding.level for check, finding in findings(sound).items()} == {"namesake": "warning"}
    update(sound, schemas.REVIEWS, {}, labeller="Zoe Vukotic")
    assert not audit_workspace(workspace=sound).ok


def test_private_that_others_can_open(sound):
    sound.private.chmod(0o755)
    assert set(findings(sound)) == {"private_open"}


@pytest.mark.parametrize("name", ["Small", "Best^Jo"])
def test_a_name_that_is_one_of_our_words_counts_in_free_text_alone(sound, tmp_path, name):
    update(sound, schemas.SUBJECTS, {"patient_id": B}, name=name)
    (sound.folder("runs/small") / "settings.toml").write_text('preset = "small"\nkeep = "best"')
    assert findings(sound) == {}
    update(sound, schemas.CLIPS, {"patient_id": C}, diagnosis=f"as for {name[:-3] if '^' in name else name}")
    audit = audit_workspace(workspace=sound, html=tmp_path / "page.html")
    assert audit.errors[0].items[0].startswith("data_manifests/clips.parquet: column diagnosis")
    assert "as for" not in (tmp_path / "page.html").read_text()


def test_a_cited_author_is_not_a_patient(sound):
    update(sound, schemas.SUBJECTS, {"patient_id": B}, name="Yang^Mei")
    card = sound.folder("runs/one") / "README.md"
    card.write_text("The method of Yang et al. (2023).")
    assert findings(sound) == {}
    card.write_text("The method of Yang et al. (2023), tried on Mrs Yang.")
    assert set(findings(sound)) == {"identifier"}


def test_a_copy_without_private_may_still_name_patients_in_its_predictions(sound):
    predictions = sound.root / "results/predictions"
    (predictions / "private").mkdir(parents=True)
    (predictions / "lus-predictions.json").write_text("{}")
    assert findings(sound) == {}
    shutil.rmtree(sound.private)
    assert findings(sound)["private_left"].items == ("results/predictions/private/",)


def test_a_predicted_patients_identifiers_are_searched_for_too(sound):
    add_predicted(sound)
    (sound.folder("runs/one") / "notes.txt").write_text("Ines Thorvaldsen, H730164259, /clinic/tuesday")
    (sound.folder("private/predictions") / "files.csv").write_text("/clinic/tuesday/IMG73016.dcm")
    kinds = ("a patient's id", "a patient's name", "a source file's path")
    assert findings(sound)["identifier"].items == tuple(f"runs/one/notes.txt: {kind}" for kind in kinds)
