import numpy as np
import pytest

from trace_tools.errors import TraceError
from trace_tools.resample import long_holes, resample

HOUR, DAY = 3_600, 86_400
_ = np.nan


@pytest.fixture
def filled(make_series):
    """Fill machines given as one CPU value a step, and return them in the same form."""

    def fill(step_s=HOUR, span=None, **machines):
        rows = {name: np.array(cpu, float) for name, cpu in machines.items()}
        series = make_series(
            step_s, **{m: (np.flatnonzero(c >= 0) * step_s, c[c >= 0]) for m, c in rows.items()}
        )
        first, end = span or (0, len(rows["a"]))
        grid = resample(series, list(rows), first * step_s, end * step_s, step_s, fill_holes=True)
        return dict(zip(rows, grid.cpu_pct.T.round(3).tolist(), strict=True)), grid.filled_share

    return fill


def test_a_machine_follows_the_others_at_its_own_scale_up_to_full(filled):
    cpu, share = filled(a=[10, 30, 60, 20, 5], b=[20, _, _, 40, _])
    assert cpu == {"a": [10, 30, 60, 20, 5], "b": [20, 60, 100, 40, 10]}
    assert share == 0.3


def test_the_level_holds_when_the_busy_machine_is_missing_too(filled):
    cpu, _share = filled(a=[10, 10, 20, 10], b=[20, _, _, 20], busy=[_, 40, _, 40])
    assert (cpu["b"], cpu["busy"]) == ([20, 20, 40, 20], [40, 40, 80, 40])


def test_only_the_span_is_judged_and_a_stranger_takes_the_mean(filled):
    cpu, _share = filled(span=(2, 5), a=[50, 50, 10, 20, 5], b=[5, 5, 30, _, 15], c=[90, *[_] * 4])
    assert (cpu["b"], cpu["c"]) == ([30, 60, 15], [20, 40, 10])


def test_a_silent_site_repeats_its_other_days_or_else_its_mean(filled):
    a = [10, 20, _, 30, 10, _, _, 30, 10, 40, _, 10]
    cpu, _share = filled(step_s=6 * HOUR, a=a, b=[2 * value for value in a])
    assert cpu["a"] == [10, 20, 20, 30, 10, 30, 20, 30, 10, 40, 20, 10]
    assert cpu["b"][5:7] == [60, 40]


def test_an_idle_machine_does_not_steer_the_site(filled):
    assert filled(a=[0.5, 2, 0.5], b=[50, _, 50])[0]["b"] == [50, 50, 50]
    assert filled(a=[0, 0, 0], b=[0, _, 0])[0]["b"] == [0, 0, 0]
    assert filled(a=[0, _, 0], b=[40, 60, 50])[0]["a"] == [0, 0, 0]


def test_staggered_holes_are_recovered_and_a_replaced_machine_leaves_no_load(filled):
    rng = np.random.default_rng(0)
    truth = np.outer(rng.uniform(0.5, 1.5, 6), rng.uniform(20, 60, 35))
    known = np.full_like(truth, _)
    for machine in range(6):
        life = slice(5 * machine, 5 * machine + 10)
        known[machine, life] = truth[machine, life]
    cpu, _share = filled(**dict(zip("abcdef", known, strict=True)))
    there = truth.copy()
    there[0, 10:] = there[5, :25] = 0  # over a day from the site's ends
    np.testing.assert_allclose(list(cpu.values()), there, atol=0.01)
    known[:, [0, -1]] = truth[:, [0, -1]]
    cpu, _share = filled(**dict(zip("abcdef", known, strict=True)))
    np.testing.assert_allclose(list(cpu.values()), truth, atol=0.01)


def test_short_gaps_and_ticks_with_a_sample_stay_as_they_are(make_series):
    rng = np.random.default_rng(0)
    time_s = np.array([1_800, 1_860, 3_720, 3_900, 5_400, 7_140, 8_940])
    series = make_series(
        60, a=(time_s, rng.uniform(5, 90, 7)), b=([0, 600, 9_000], [11, 22, 33]), c=([0], 7)
    )
    grid = resample(series, ["a", "b"], 0, 10_800, 420, fill_holes=True).cpu_pct
    assert np.array_equal(grid[:, 0], resample(series, ["a"], 0, 10_800, 420).cpu_pct[:, 0])
    assert grid[[0, 1, 21, 22, 25], 1].tolist() == [11, 22, 33, 33, 33]
    assert np.ptp(grid[2:21, 1] / grid[2:21, 0]) < 1e-6


def test_a_span_without_any_sample_is_refused(make_series):
    series = make_series(60, a=([0, DAY], 5), b=([0], 5))
    with pytest.raises(TraceError, match=r"no machine .*a and 1 more.* from 3,600 s to 7,200 s"):
        resample(series, ["a", "b"], HOUR, 2 * HOUR, 60, fill_holes=True)


def test_long_holes_come_from_the_index_and_are_cut_to_the_span(make_series, monkeypatch):
    series = make_series(
        100,
        short=([2_800, 4_700, 6_600, 8_100], 5),
        late=([2_900, 4_700, 6_600, 8_100], 5),
        holed=([0, 2_000, 4_000, 20_000], 5),
        gone=([0], 5),
    )
    monkeypatch.setattr(series, "_read_group", lambda group: pytest.fail("bins were read"))
    assert long_holes(series, series.machine_ids, 1_000, 10_000) == {
        "late": 1_900,
        "holed": 1_000 + 1_900 + 5_900,
        "gone": 9_000,
    }
