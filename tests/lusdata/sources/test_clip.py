from datetime import date

import pytest

from lusdata.sources.clip import is_placeholder_date


@pytest.mark.parametrize("day", ["0001-01-01", "1858-11-17", "1900-01-01", "1901-01-01", "1904-01-01", "1970-01-01"])
def test_the_first_days_of_calendars_are_placeholders(day):
    assert is_placeholder_date(date.fromisoformat(day))


@pytest.mark.parametrize("day", ["1920-01-01", "1970-01-02", "2000-01-01"])
def test_other_days_are_real(day):
    assert not is_placeholder_date(date.fromisoformat(day))
