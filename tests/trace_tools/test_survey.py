import numpy as np
import pandas as pd
import pytest
from matplotlib.image import imread

from tests.worlds import write_series
from trace_tools import frames
from trace_tools.job_table import JobTable


@pytest.fixture
def series(tmp_path):
    """A day of three machines: all miss 2 hours, the second another, and the third is idle."""
    cpu_pct = np.repeat([[30.0], [50], [2]], 288, axis=1)
    cpu_pct[:, 24:48] = cpu_pct[1, 100:112] = np.nan
    cpu_pct[:2, 200:212] += 20
    return write_series(tmp_path / "series.parquet", cpu_pct)


def test_info_by_hand(dcsim, series):
    result = dcsim.json("trace", "info", series)
    assert (result.pop("holes"), result.pop("idle_machines")) == ([[7200, 14_400]], ["m_2"])
    assert result.pop("cores") is None
    assert result == pytest.approx(
        {
            "machines": 3,
            "step_s": 300,
            "start_s": 0,
            "end_s": 86_400,
            "mean_cpu_pct": (264 * 32 + 252 * 50 + 24 * 20) / 780,
            "coverage": 780 / 864,
            "machines_with_holes": 1,
            "busiest_hour_s": 60_000,
            "busiest_hour_cpu_pct": 60,
        }
    )


def test_info_finds_the_real_traces_hole_and_idle_machines(dcsim, alibaba):
    result = dcsim.json("trace", "info", alibaba)
    assert any(start < 142_000 and end > 160_000 for start, end in result["holes"])
    assert {"m_1933", "m_1946"} <= set(result["idle_machines"])


def test_a_plot_is_drawn_and_not_overwritten(dcsim, series, tmp_path):
    command = "trace", "info", series, "--plot", tmp_path / "plot.png"
    assert "m_2" in dcsim(*command).stdout
    assert imread(tmp_path / "plot.png").std() > 0.1
    assert "--force" in dcsim.error(*command)


def test_frames(series, tmp_path):
    stored = pd.read_parquet(series)
    raw = frames.read_usage(series.with_suffix(".csv"))
    assert raw.astype({"machine_id": str}).equals(stored[list(raw)])
    assert len(frames.read_series(series, ["m_1"])) == 252
    assert frames.read_machines(series)["long_holes"].to_dict() == {"m_0": 1, "m_1": 2, "m_2": 1}
    grid = frames.read_grid(series, machines=5, tick="30m", busiest="1h")
    assert grid.to_dict("index") == {time_s: {"m_0": 50, "m_1": 70} for time_s in (60_000, 61_800)}
    JobTable([5], [60], [2], [3]).write(tmp_path / "jobs.parquet")
    assert frames.read_jobs(tmp_path / "jobs.parquet").iloc[0].tolist() == [5, 60, 2, 3]
