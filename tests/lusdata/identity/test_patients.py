from datetime import date, timedelta

import pytest

from lusdata.ingestion.job import ingest
from tests.exports import clip_of, scan, table

pytestmark = pytest.mark.usefixtures("in_process")

ANN = {"PatientName": "Müller^Ann", "PatientBirthDate": "19500102"}
BOB = {"PatientName": "Okoro^Bob", "PatientBirthDate": "19610304"}


@pytest.mark.parametrize(
    ("one", "other", "patients", "links", "doubt"),
    [
        (("007", {}), ("7", {}), 2, [], None),
        (("h1/2:3", ANN), ("H1/2:3", ANN), 1, [], None),
        (("H1", ANN), ("H1", ANN | {"PatientBirthDate": "19500201"}), 1, [], "two_birth_dates"),
        (("H1", ANN), ("H2", ANN | {"PatientName": "MULLER^ANN^B"}), 2, ["same_name_and_birth"], "two_ids"),
        (("H1", {"StudyInstanceUID": "2.25.5"}), ("H2", {"StudyInstanceUID": "2.25.5"}), 2, ["same_study"], "two_ids"),
        (("H1", {"IssuerOfPatientID": "A"}), ("H1", {"IssuerOfPatientID": "B"}), 2, ["same_id"], "shared_id"),
        (("H1", ANN | {"IssuerOfPatientID": "A"}), ("H1", ANN), 1, [], None),
        (
            ("H1", ANN | {"InstitutionName": "North"}),
            ("H1", BOB | {"InstitutionName": "South"}),
            2,
            ["same_id"],
            "shared_id",
        ),
        (("H1", ANN | {"InstitutionName": "North"}), ("H1", ANN | {"InstitutionName": "N. Hosp"}), 1, [], None),
        (("H1", ANN | {"PatientName": "Anonymous"}), ("H2", ANN | {"PatientName": "Anonymous"}), 2, [], None),
    ],
)
def test_who_is_one_person(tmp_path, one, other, patients, links, doubt):
    for name, (patient_id, header) in (("one", one), ("other", other)):
        scan(tmp_path / name, patient_id, study=name, SpecificCharacterSet="ISO_IR 192", **header)
        ingest(tmp_path / name, workspace=tmp_path / "ws")
    assert table(tmp_path / "ws", "patients")["doubt"].fillna("").tolist() == [doubt or ""] * patients
    assert table(tmp_path / "ws", "links")["reason"].tolist() == links


def test_unknown_patients_are_kept_under_their_study_or_file(tmp_path):
    for name, patient_id, study in [
        ("a", "", "2.25.1"),
        ("b", None, "2.25.1"),
        ("c", "ANON", "2.25.2"),
        ("d", "0", None),
    ]:
        scan(tmp_path / "in" / name, patient_id, StudyInstanceUID=study)
    ingest(tmp_path / "in", workspace=tmp_path / "ws")
    assert sorted(table(tmp_path / "ws", "patients")["identity"]) == ["file", "study", "study"]


def test_a_visit_is_a_study_and_intervals_survive_the_shift(tmp_path):
    studies = [("20210304", "1500"), ("20210304", "0800"), ("20210414", "0900")]
    paths = [
        scan(tmp_path / f"in/{n}", study=n, StudyDate=day, StudyTime=time) for n, (day, time) in enumerate(studies)
    ]
    ingest(tmp_path / "in", workspace=tmp_path / "ws")
    clips = [clip_of(tmp_path / "ws", path) for path in paths]
    assert [clip["visit_order"] for clip in clips] == [2, 1, 3]
    assert len({clip["visit"] for clip in clips}) == 3
    assert clips[2]["shifted_date"] - clips[0]["shifted_date"] == timedelta(days=41)
    assert clips[0]["shifted_date"] <= date(2020, 3, 4)
