import numpy as np
import pytest

from trace_tools.errors import TraceError
from trace_tools.resample import resample
from trace_tools.selection import DAY_S, Choice, choose

HOUR_S = 3_600
WEEK = np.arange(0, 7 * DAY_S, 300)


def without(start_s, length_s):
    return WEEK[(start_s > WEEK) | (start_s + length_s <= WEEK)]


@pytest.fixture(scope="module")
def cluster(make_series):
    """All have a hole on the second day, and `a_late_hole` one more on the sixth."""
    times = without(DAY_S + HOUR_S, 2 * HOUR_S)
    peak = np.where((times >= 3 * DAY_S + 900) & (times < 3 * DAY_S + 4_500), 70, 30)
    beside_hole = np.where(np.abs(times - DAY_S - 2 * HOUR_S) < 1.25 * HOUR_S, 100, peak)
    return make_series(
        300,
        a_idle=(times, 4),
        a_late_hole=(np.intersect1d(times, without(5 * DAY_S + HOUR_S, HOUR_S)), 40),
        a_partial=(times[times > 4 * DAY_S], 40),
        b=(times, beside_hole),
        c=(times, beside_hole),
        d=(times, beside_hole),
    )


def test_whole_days_with_machines_that_are_busy_and_well_covered(cluster):
    assert choose(cluster, machines=2) == Choice(("b", "c"), 2 * DAY_S, 7 * DAY_S)
    assert choose(cluster, machines=48) == Choice(("b", "c", "d"), 2 * DAY_S, 7 * DAY_S)
    assert choose(cluster, machines=None) == choose(cluster, machines=48)


def test_the_span_shrinks_only_to_reach_the_number_asked_for(cluster):
    expected = Choice(("a_late_hole", "b", "c", "d"), 2 * DAY_S, 5 * DAY_S)
    assert choose(cluster, machines=4) == expected


def test_the_busiest_hour_crosses_no_hole(cluster):
    choice = choose(cluster, machines=3, length_s=HOUR_S)
    assert choice == Choice(("b", "c", "d"), 3 * DAY_S + 900, 3 * DAY_S + 4_500)


def test_named_machines_come_first_whatever_they_are(cluster):
    choice = choose(cluster, machines=1, ids=["a_partial", "a_idle", "b"])
    assert choice == Choice(("a_partial", "a_idle", "b", "c"), 4 * DAY_S, 7 * DAY_S)


def test_a_given_start_is_kept(cluster):
    assert choose(cluster, machines=1, start_s=0).end_s == DAY_S
    choice = choose(cluster, machines=9, start_s=5 * DAY_S + 7, length_s=3 * HOUR_S)
    assert choice == Choice(("b", "c", "d"), 5 * DAY_S + 7, 5 * DAY_S + 7 + 3 * HOUR_S)


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"ids": ["a_idel"]}, "nearest is 'a_idle'"),
        ({"length_s": 6 * DAY_S}, "no span of 6d"),
        ({"ids": ["b"], "start_s": DAY_S}, "b has no samples from 90,000 s to 97,200 s"),
        ({"start_s": 9 * DAY_S, "length_s": 60}, "no samples after 604,800 s"),
        ({"length_s": 0}, "positive length"),
    ],
)
def test_impossible_choices_say_why(cluster, asked, message):
    with pytest.raises(TraceError, match=message):
        choose(cluster, machines=2, **asked)


def test_an_idle_or_short_trace_says_so(make_series):
    with pytest.raises(TraceError, match="idle"):
        choose(make_series(300, a=(WEEK, 2)), machines=1)
    with pytest.raises(TraceError, match="no whole day"):
        choose(make_series(300, a=(WEEK[:100], 50)), machines=1)


def test_whatever_is_chosen_loads(make_series):
    rng, loaded = np.random.default_rng(0), 0
    for _ in range(40):
        step_s = int(rng.choice([70, 300, 3_600]))
        machines = {}
        for name in "abcde":
            times = np.arange(0, 4 * DAY_S, step_s)
            for start_s in rng.integers(-HOUR_S, 4 * DAY_S, size=rng.integers(4)):
                times = times[(times < start_s) | (times > start_s + rng.integers(2 * HOUR_S))]
            machines[name] = times, rng.integers(101, size=len(times))
        series = make_series(step_s, **machines)
        for length_s in (None, 1_000, DAY_S):
            start_s = int(rng.integers(3 * DAY_S)) if rng.random() < 0.3 else None
            try:
                choice = choose(series, machines=3, ids=["e"], length_s=length_s, start_s=start_s)
            except TraceError:
                continue
            grid = resample(series, choice.machine_ids, choice.start_s, choice.end_s, 100)
            assert grid.cpu_pct.shape[0] * 100 == choice.end_s - choice.start_s
            assert start_s in (None, choice.start_s)
            loaded += 1
    assert loaded > 90
