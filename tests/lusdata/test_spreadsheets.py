import pytest
from hypothesis import given
from hypothesis import strategies as st

from lusdata.errors import LusError
from lusdata.spreadsheets import read_rows, write_rows


@pytest.mark.parametrize(
    "text",
    [
        "patient id,site\n007,L1\n",
        "\ufeffPatient ID ; SITE\r\n\r\n 007 ; L1\r\n;\r\n",
        'Ward 3, March\n\n"Patient-Id"\t"Site"\n"007"\t"L1"',
        "patient_id|site\npatient_id|site\n007|L1|\n",
    ],
)
def test_tables_as_people_save_them(tmp_path, text):
    (tmp_path / "t.csv").write_bytes(text.encode())
    rows = read_rows(tmp_path / "t.csv", ["patient_id"], ["site"])
    assert [row.cells for row in rows] == [{"patient_id": "007", "site": "L1"}]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"a,b\n", "no header row"),
        (b"site\n\xe9\n", "not UTF-8"),
        (b"site,Site\n", "two columns"),
        (b"site\n1,2", "line 2"),
    ],
)
def test_what_cannot_be_read_is_named(tmp_path, data, message):
    (tmp_path / "t.csv").write_bytes(data)
    with pytest.raises(LusError, match=message):
        read_rows(tmp_path / "t.csv", ["site"])


@given(st.text('=+-@ab",;é', min_size=1))
def test_text_stays_text_and_comes_back(tmp_path_factory, text):
    path = tmp_path_factory.getbasetemp() / "round_trip.csv"
    write_rows(path, ["file", "n"], [[text, 1]])
    assert path.read_text("utf-8-sig").splitlines()[1].lstrip('"')[0] not in "=+-@"
    assert read_rows(path, ["file"])[0].cells["file"] == text
