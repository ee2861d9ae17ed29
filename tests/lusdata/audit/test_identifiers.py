import hashlib
from datetime import date

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lusdata.audit.identifiers import IdentifierKind, Identifiers
from lusdata.audit.manifests import Snapshot
from lusdata.manifests import schemas
from tests.lusdata.audit.cohorts import FIRST_SUBJECT, SUBJECT

OTHERS = [
    {"real_id": "7", "name": "Test^Patient", "institution": "General Hospital", "birth_date": date(1900, 1, 1)},
    {"real_id": "583920", "name": "Bline", "institution": "Philips Healthcare"},
    {"real_id": "000000", "name": "Small^Max", "other_identifiers": ["1.2.840.10008.5.1.4.1.1.3.1"]},
    {"real_id": "4471", "name": "山田^太郎"},
    {"real_id": "100000", "name": "O'Harrow-Quill^Jo"},
    {"real_id": "Northumbria_41256", "source": "pocus"},
]


@pytest.fixture(scope="module")
def identifiers(tmp_path_factory):
    rows = [SUBJECT | {"clip_id": str(n), "patient_id": "P"} | one for n, one in enumerate([FIRST_SUBJECT, *OTHERS])]
    origin = {"file_id": "F", "path": "/export/ward/2024.zip", "member": "bed4/IMG0007", "stamp": "", "options": ""}
    tables = {schemas.SUBJECTS: schemas.SUBJECTS.rows(rows), schemas.ORIGINS: schemas.ORIGINS.rows([origin])}
    return Identifiers(Snapshot(tmp_path_factory.mktemp("workspace"), tables))


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("seen ZOE VUKOTIC", IdentifierKind.NAME),
        ("ZoëVukotić.png", IdentifierKind.NAME),
        ("max_small", IdentifierKind.NAME),
        ("山田太郎様", IdentifierKind.NAME),
        ('{"note":"Vukoti\\u0107"}', IdentifierKind.NAME_PART),
        ("vukotic2021", IdentifierKind.NAME_PART),
        ("Mrs Quill", IdentifierKind.NAME_PART),
        ("patientH482915736_left", IdentifierKind.ID),
        ("no. 482915736", IdentifierKind.ID),
        ("583920.png", IdentifierKind.ID),
        ("MRN 4471", IdentifierKind.ID),
        ("19570623", IdentifierKind.BIRTH_DATE),
        ("born 23.06.1957.", IdentifierKind.BIRTH_DATE),
        ("6/23/1957", IdentifierKind.BIRTH_DATE),
        ("23 June 1957", IdentifierKind.BIRTH_DATE),
        ("2021-03-04T10:15:00", IdentifierKind.STUDY_DATE),
        ("scan_20210304101500", IdentifierKind.STUDY_DATE),
        ("at Kelvinmoor", IdentifierKind.STAFF_OR_PLACE),
        ("Dr Oyelaran", IdentifierKind.STAFF_OR_PLACE),
        ("ac55120984", IdentifierKind.NUMBER),
        ("1.2.826.0.1.3680043.8.498.7731.dcm", IdentifierKind.NUMBER),
        ("\\export\\ward\\2024.zip\\bed4", IdentifierKind.PATH),
        ("from IMG0007", IdentifierKind.FILE_NAME),
    ],
)
def test_spellings_that_are_found_and_withheld(identifiers, text, kind):
    assert kind in {identifier.kind for identifier in identifiers.find(text)}
    assert identifiers.withhold(f"runs/{text}: note") in ("runs/[withheld]: note", "[withheld]")


@pytest.mark.parametrize(
    "text",
    [
        "7 patients in test, 4471 frames, 100000 steps, 000000",
        "Test Patient, General Hospital, Bline, B-line",
        "Philips Healthcare Lumify",
        'preset = "small"\nsteps = "max"',
        "loss 0.583920 and 583920.5",
        "1900-01-01 1.2.840.10008.5.1.4.1.1.3.1",
        "Northumbria_41256",
        "vukotician, 15839201",
    ],
)
def test_text_that_could_be_anyones(identifiers, text):
    assert identifiers.find(text) == set()


@given(st.binary(), st.sampled_from(["583920", "19570623", "482915736"]))
def test_digits_inside_a_hash_or_pseudonym_mean_nothing(identifiers, seed, digits):
    hashed = hashlib.sha256(seed).hexdigest()
    assert identifiers.find(f"{hashed[:20]}e{digits}f{hashed[30:]} P{(digits + 'abcdef')[:12]}") == set()
