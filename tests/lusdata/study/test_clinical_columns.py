import pytest

from lusdata.study.clinical_columns import Reason, read_column


def read(heading, cells, patients="AABBCCDD", mark=None, keep=False):
    cells = cells.split("|")
    cells = cells if len(cells) == len(patients) else [cell for cell in cells for _ in range(2)]
    column = read_column(heading, cells, patients, is_id_of=lambda *_: False, usual_mark=mark, keep=keep)
    return column if isinstance(column, Reason) else next(iter(column.values.values()))


IDENTIFYING = {
    "names": "Ann Lee|Bo Ek|Cy Do|Di Fa",
    "initials": "A.B.|M.F.|C.D.|D.A.",
    "towns": "Leeds|Leeds|York|Leeds",
    "addresses": "12 Mill Lane|3 High Road|1 The Green|44 Park Row",
    "birth dates": "2/3/50|30/7/61|1/1/44|12/12/39",
    "compact dates": "19500302|19610730|19440101|19391212",
    "months of birth": "03/1950|07/1961|01/1944|12/1939",
    "years of birth": "1950|1961|1944|1939",
    "days since 1900": "46083|46097|46083|46099|46084|46085|46086|46090",
    "record numbers": "4410021|4410388|5120007|3999120",
    "padded numbers": "0017|0203|0048|0911",
    "telephones": "555 123 456|555 765 432|555 000 111|555 222 333",
    "postcodes": "8001|8048|8400|8001",
    "long postcodes": "10115|10437|12043|10115",
    "births since 1900": "18324|22492|16072|14591",
    "study numbers": "71|72|74|75",
    "row numbers": "1|2|3|4|5|6|7|8",
}
UNLESS_MEASURED = {
    "short numbers": "417|902|133|655",
    "latitudes": "53.80076|53.95996|53.79938|53.72097",
}


@pytest.mark.parametrize("heading", ["x", "Weight (kg)", "Age"])
@pytest.mark.parametrize("kind", IDENTIFYING)
def test_a_misleading_heading_does_not_let_an_identifier_through(kind, heading):
    assert isinstance(read(heading, IDENTIFYING[kind]), Reason)


@pytest.mark.parametrize("kind", UNLESS_MEASURED)
def test_numbers_that_may_be_codes_stay_behind_unless_the_user_keeps_them(kind):
    assert read("x", UNLESS_MEASURED[kind]) is Reason.CODE
    assert read("x", UNLESS_MEASURED[kind], keep=True)[0] == float(UNLESS_MEASURED[kind].split("|")[0])


@pytest.mark.parametrize(
    ("heading", "cells", "first"),
    [
        ("UF (ml)", "2500|1850|3100|2000", 2500),
        ("Entzug", "2500|1850|3100|2000|2600|2750|900|3300", 2500),
        ("NT-proBNP", "35000|12410|870|21006", 35000),
        ("Session length", "3:45|04:00:00|4h30|4:00", 225),
        ("Age", "67|71|58|80", 67),
        ("Dialysis vintage", "12|40|7|96", 12),
        ("EF", "55%|60%|n/a|35%", 55),
        ("Diabetes (yes/no)", "yes|No|no|YES", "yes"),
        ("No. of cramps", "0|1|0|2", 0),
        ("Access", "AV fistula|Tunnelled catheter|AVG|AV fistula", "AV fistula"),
        ("UF (ml)", "2.500|1.850,5|900|3.100", 2500),
        ("UF (ml)", "2,500|1,850.5|900|3,100", 2500),
        ("Balance", "\N{MINUS SIGN}0,5|1|2|3", -0.5),
    ],
)
def test_measurements_and_plain_categories_are_carried_over(heading, cells, first):
    assert read(heading, cells)[0] == first


def test_a_number_that_reads_two_ways_follows_the_table_or_is_not_guessed():
    cells = "2,500|1,850|900|3,100"
    assert [read("UF", cells, mark=mark)[0] for mark in ".,"] == [2500, 2.5]
    assert read("UF", cells) is Reason.DECIMALS


def test_short_numbers_that_tell_patients_apart_stay_behind_in_a_table_of_patients():
    assert read("Ref", "417|902|133|655", "ABCD") is Reason.CODE
    assert read("Charlson", "4|9|2|12", "ABCD") == [4, 9, 2, 12]


@pytest.mark.parametrize(
    ("ids", "cells", "are_ids"),
    [
        ("74 74", "74 74", True),
        ("74 52 88 61 99", "74 52 70.5 81.5 66", True),
        ("74 52 88 61 99", "74 58 70.5 81.5 66", False),
        ("1 1", "1 1", False),
    ],
)
def test_patients_own_small_ids_stay_behind_under_any_heading(ids, cells, are_ids):
    column = read_column("Weight", cells.split(), ids.split(), is_id_of=str.__eq__, usual_mark=None, keep=True)
    assert (column is Reason.ID) == are_ids


def test_a_stray_cell_among_measurements_is_left_empty():
    assert read("UF (L)", "2.5|2500 ml|5551234567|call Ann|2|2|2|2")[:5] == [2.5, None, None, None, 2]
