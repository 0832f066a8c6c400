from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from scorer.competition.times import parse_timestamp
from scorer.errors import InputError

BERLIN = ZoneInfo("Europe/Berlin")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("2026-03-01 23:30", "2026-03-01T23:30+01:00"),
        ("2026-03-01T23:30:05Z", "2026-03-01T23:30:05+00:00"),
        ("March 1, 2026 11:30 PM GMT-5", "2026-03-01T23:30-05:00"),
        ("1 Mar 2026 11:30 PM GMT+1", "2026-03-01T23:30+01:00"),
        ("2026/02/01 10:00 +0530", "2026-02-01T10:00+05:30"),
        ("Mar 1st, 2026 at 12:05am", "2026-03-01T00:05+01:00"),
        ("2026-10-25 02:30:00 CET", "2026-10-25T02:30+01:00"),
        ("13/02/2026 10:00", "2026-02-13T10:00+01:00"),
        ("Thursday, 9 July 2020, 4:12 PM", "2020-07-09T16:12+02:00"),
        ("Montag, 2. März 2026, 09:05", "2026-03-02T09:05+01:00"),
        ("segunda-feira, 2 de março de 2026 às 09:05", "2026-03-02T09:05+01:00"),
        ("понедельник, 2 марта 2026, 09:05", "2026-03-02T09:05+01:00"),
        ("2026年03月2日 星期一 09:05", "2026-03-02T09:05+01:00"),
    ],
)
def test_time_is_read_exactly(text, expected):
    assert parse_timestamp(text, BERLIN).timestamp() == datetime.fromisoformat(expected).timestamp()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1 March 2026 11:30 PM EST", "EST is not the abbreviation"),
        ("01/02/2026 10:00", "could be 2026-01-02 or 2026-02-01"),
        ("2 listopada 2026, 10:00", "could be 2026-10-02 or 2026-11-02"),
        ("2026-10-25 02:30", "the clocks change"),
        ("2026-03-29 02:30", "the clocks change"),
        ("1 March 2026 13:30 AM", "from 1 to 12"),
        ("1 March 2026 10:00 +25", "UTC offset must be"),
        ("Friday, 9 January 2020, 4:12 PM", "expected a date and a time"),
        ("1 March 2026 10:00 Eastern", "expected a date and a time"),
        ("1 March 10:00", "expected a date and a time"),
        ("2026-03-01", "expected a date and a time"),
    ],
)
def test_ambiguous_or_incomplete_time_is_rejected(text, expected):
    with pytest.raises(InputError, match=expected):
        parse_timestamp(text, BERLIN)
