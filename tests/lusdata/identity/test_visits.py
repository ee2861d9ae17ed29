import pytest

from lusdata.identity.visits import find_zone, parse_zone


@pytest.mark.parametrize(
    ("text", "site"),
    [
        ("Lung R2", "R2"),
        ("patient_10_l3", "L3"),
        ("left zone 04", "L4"),
        ("Lung L12-4", None),
        ("still1", None),
        ("R123456", None),
        ("L1 to L2", None),
    ],
)
def test_sites_in_free_text(text, site):
    assert find_zone([text]) == site


def test_a_given_site_may_be_a_code_but_never_free_text():
    assert [parse_zone(text) for text in (" rua", "7", "Right 1", "Roberts")] == ["RUA", "7", "R1", None]
