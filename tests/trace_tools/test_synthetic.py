from itertools import groupby

import numpy as np
import pytest

from trace_tools.resample import resample
from trace_tools.selection import DAY_S, choose
from trace_tools.series import Series
from trace_tools.synthetic import MEAN_BY_HOUR_PCT, SyntheticSeries, builtin_series
from trace_tools.synthetic_files import write_synthetic


def lag_one(values):
    return (values[1:] * values[:-1]).mean() / values.var()


def test_the_built_in_trace_has_the_real_clusters_statistics():
    series = builtin_series()
    grid = resample(series, series.machine_ids, 0, 8 * DAY_S, 300)
    assert (grid.cpu_pct.shape, grid.filled_share) == ((2_304, 16), 0)
    levels = grid.cpu_pct.mean(axis=0)
    assert ((levels > 31.5) & (levels < 47.5)).all()
    shared = (grid.cpu_pct - levels).mean(axis=1)
    own = grid.cpu_pct - levels - shared[:, None]
    assert [shared.std(), own.std()] == pytest.approx([10.2, 6.4], abs=0.5)
    assert [lag_one(shared), lag_one(own)] == pytest.approx([0.89, 0.52], abs=0.04)
    between = np.corrcoef(grid.cpu_pct.T)[np.triu_indices(16, 1)]
    assert between.mean() == pytest.approx(0.70, abs=0.05)
    by_hour = shared.reshape(8, 24, 12).mean(axis=(0, 2))
    assert np.corrcoef(by_hour, MEAN_BY_HOUR_PCT)[0, 1] > 0.95
    hour = choose(series, machines=10, length_s=3_600)
    busiest = resample(series, hour.machine_ids, hour.start_s, hour.end_s, 10)
    assert busiest.cpu_pct.mean() == pytest.approx(64, abs=2)


def test_a_machine_depends_on_the_seed_and_not_on_the_clusters_size():
    def second_machine(machines, seed):
        return next(SyntheticSeries(machines, 600, seed).load(["m_2"])).cpu_pct.tolist()

    assert second_machine(2, seed=1) == second_machine(50, seed=1) != second_machine(2, seed=2)


def test_raw_rows_come_in_nine_passes_and_import_as_the_series(tmp_path, run_import):
    series = SyntheticSeries(3, 7_200)
    for name in ("raw.csv", "series.parquet"):
        write_synthetic(tmp_path / name, series, force=False, progress=lambda done, total: None)
    rows = [line.split(",") for line in (tmp_path / "raw.csv").read_text().splitlines()]
    runs = [(m, [int(row[1]) for row in run]) for m, run in groupby(rows, lambda row: row[0])]
    assert [machine for machine, _ in runs] == ["m_1", "m_2", "m_3"] * 9
    assert all(times == sorted(times) and len(times) == 80 for _, times in runs)
    imported = Series.open(run_import(tmp_path / "raw.csv", step_s=10).path)
    assert imported.digest == Series.open(tmp_path / "series.parquet").digest == series.digest
