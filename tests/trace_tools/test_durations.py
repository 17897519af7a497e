import pytest

from trace_tools.durations import format_moment, parse_moment
from trace_tools.errors import TraceError

JUNE_8 = 19_516 * 86_400
AFTERNOON = JUNE_8 + 14 * 3_600 + 35 * 60


@pytest.mark.parametrize(
    ("text", "time_s"),
    [
        ("0", 0),
        ("1.5d", 129_600),
        ("2023-06-08", JUNE_8),
        ("2023-06-08 14:35", AFTERNOON),
        (" 2023-06-08 14:35 utc", AFTERNOON),
        ("2023-06-08T14:35:07.000Z", AFTERNOON + 7),
        ("2023-06-08T16:35:00+02:00", AFTERNOON),
        ("2023-06-08 09:35 -0500", AFTERNOON),
    ],
)
def test_a_moment_is_a_duration_or_a_date(text, time_s):
    assert parse_moment(text) == time_s


@pytest.mark.parametrize(
    "text", ["", "20230608", "2023-02-30", "08/06/2023", "2023-06-08+02:00", "2023-06-08 14:35 CET"]
)
def test_anything_else_gets_both_spellings(text):
    with pytest.raises(TraceError, match=r"2023-06-08 14:35.*2d"):
        parse_moment(text)


def test_only_times_since_1970_are_written_as_dates():
    assert format_moment(AFTERNOON) == "2023-06-08 14:35 UTC"
    assert format_moment(AFTERNOON + 7) == "2023-06-08 14:35:07 UTC"
    assert format_moment(10**8) == "100,000,000 s"
    assert format_moment(10**15) == "1,000,000,000,000,000 s"
    for time_s in (10**8 + 1, JUNE_8, AFTERNOON + 7, 2**32):
        assert parse_moment(format_moment(time_s)) == time_s
