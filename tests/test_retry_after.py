from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import pytest

from foreshock._backoff import read_retry_after


@pytest.mark.parametrize(
    ("value", "seconds"),
    [
        ("0", 0),
        ("120", 120),
        ("1.5", 1.5),
        ("9" * 5000, 3600),
        ("Fri Dec 31 23:59:59 2100", 3600),
        *[(junk, None) for junk in (None, "", ".", "-1", "soon", "nan", "inf", "²", "1, 2")],
        ("Sun, 06 Nov 1994 08:49:37 GMT", None),
        ("Sun, 99 Nov 2100 08:49:37 GMT", None),
        ("Sun, 06 Nov 99999999999999999999 08:49:37 GMT", None),
    ],
    ids=lambda value: ascii(value)[:40],
)
def test_a_value_gives_sane_seconds_or_none(value, seconds):
    assert read_retry_after(value) == seconds


def test_a_date_gives_the_time_until_then():
    date = format_datetime(datetime.now(UTC) + timedelta(seconds=600), usegmt=True)
    assert 500 < read_retry_after(date) <= 600
