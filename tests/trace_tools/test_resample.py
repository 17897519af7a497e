import numpy as np
import pytest

from trace_tools.errors import TraceError
from trace_tools.resample import resample


def test_ticks_average_their_bins_and_gaps_carry_the_last_one(make_series):
    series = make_series(10, a=([0, 20, 60, 70, 80], [10, 30, 1, 2, 6]))
    grid = resample(series, ["a"], 0, 90, 30)
    assert grid.cpu_pct.tolist() == [[20], [30], [3]]
    assert grid.filled_share == pytest.approx(1 / 3)


def test_a_bin_covers_its_whole_step(make_series):
    grid = resample(make_series(3_600, a=([0, 3_600], [10, 50])), ["a"], 0, 7_200, 1_200)
    assert grid.cpu_pct[:, 0].tolist() == [10, 10, 10, 50, 50, 50]
    assert grid.filled_share == 0


def test_agrees_with_a_second_by_second_mean_on_unaligned_ticks(make_series):
    rng = np.random.default_rng(1)
    time_s = np.sort(rng.choice(200, size=60, replace=False)) * 7
    cpu_pct = rng.integers(101, size=60)
    seconds = np.full(1_500, np.nan)
    for time, cpu in zip(time_s, cpu_pct, strict=True):
        seconds[time : time + 7] = cpu
    expected = []
    for start in range(100, 1_300, 12):
        tick = seconds[start : start + 12]
        expected.append(cpu_pct[time_s < start][-1] if np.isnan(tick).all() else np.nanmean(tick))
    series = make_series(7, a=(time_s, cpu_pct), b=([700], 99))
    alone = resample(series, ["a"], 100, 1_300, 12).cpu_pct[:, 0]
    np.testing.assert_allclose(alone, expected, rtol=1e-6)
    assert resample(series, ["b", "a"], 100, 1_300, 12).cpu_pct[:, 1].tolist() == alone.tolist()


def test_thirty_minutes_are_filled_and_no_more(make_series):
    series = make_series(10, a=([0, 1_810], 5), b=([0, 1_820], 5))
    assert (resample(series, ["a"], 0, 1_820, 10).cpu_pct == 5).all()
    with pytest.raises(TraceError, match="machine b has no samples from 10 s to 1,820 s"):
        resample(series, ["a", "b"], 0, 1_820, 10)


@pytest.mark.parametrize(("start_s", "missing"), [(0, "before 5,000 s"), (6_800, "after 5,010 s")])
def test_a_span_outside_the_machines_life_is_refused(make_series, start_s, missing):
    with pytest.raises(TraceError, match=missing):
        resample(make_series(10, a=([5_000], 5)), ["a"], start_s, start_s + 60, 10)
