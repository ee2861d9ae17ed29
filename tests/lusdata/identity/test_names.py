import pytest

from lusdata.identity.names import is_placeholder


@pytest.mark.parametrize("text", ["", " ", "-", "0000", "N/A", "No ID", "ANONYMOUS", "Anonymized^Patient", "XXXX", "?"])
def test_placeholders(text):
    assert is_placeholder(text)


@pytest.mark.parametrize("text", ["007", "ANON017", "12345", "Nadia", "Noor^Ida", "山田", "anon" * 30 + "7"])
def test_real_ids_and_names(text):
    assert not is_placeholder(text)
