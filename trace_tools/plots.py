"""A series as a picture: a heat map of its machines, and its daily curve."""

from datetime import UTC
from pathlib import Path

import numpy as np
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure

from trace_tools.atomic import atomic_output
from trace_tools.durations import is_dated
from trace_tools.errors import TraceError
from trace_tools.machine import COVERAGE_BIN_S
from trace_tools.selection import DAY_S
from trace_tools.series import Series
from trace_tools.survey import HOUR_S, Survey

MOST_ROWS, MOST_COLUMNS, MOST_LABELS = 400, 1000, 24
FORMATS = ("png", "svg", "pdf")


def plot_series(series: Series, overview: Survey, path: Path, force: bool = False) -> None:
    """Draw to a PNG, SVG or PDF file. Neighbouring machines share a row where there are many."""
    kind = path.suffix.lower().lstrip(".")
    if kind not in FORMATS:
        raise TraceError(f"can't draw {path}: end its name in .{', .'.join(FORMATS)}")
    with atomic_output(path, force=force) as partial:
        heat, width_s, daily = _gather(series, overview)
        figure = Figure(figsize=(10, 7), layout="constrained")
        above, below = figure.subplots(2, height_ratios=[2, 1])

        dated, first_day = is_dated(overview.start_s), overview.start_s // DAY_S
        left = overview.start_s / DAY_S - (0 if dated else first_day)  # matplotlib's dates are days
        extent = (left, left + heat.shape[1] * width_s / DAY_S, overview.machines - 0.5, -0.5)
        image = above.imshow(
            heat, aspect="auto", interpolation="nearest", extent=extent, vmin=0, vmax=100
        )
        figure.colorbar(image, label="CPU (%); white has no sample")
        if dated:
            above.xaxis.set_major_locator(days := AutoDateLocator(UTC))
            above.xaxis.set_major_formatter(ConciseDateFormatter(days, UTC))
            above.set_xlabel("Time (UTC)")
        else:
            above.set_xlabel(f"Days after {first_day * DAY_S:,} s on the trace's clock")
        above.set_ylabel("Machine")
        if overview.machines <= MOST_LABELS:
            labels = [machine[:20] for machine in series.machine_ids]
            above.set_yticks(range(len(labels)), labels, parse_math=False)

        seen = ~np.isnan(daily).all(axis=0)
        spread = np.full((3, 24), np.nan)
        spread[:, seen] = np.nanpercentile(daily[:, seen], [10, 50, 90], axis=0)
        hours = np.arange(24) + 0.5
        below.fill_between(hours, *spread[::2], alpha=0.25, label="10th to 90th percentile")
        below.plot(hours, spread[1], marker=".", label="median machine")
        below.set_xlabel("Hour of the day (UTC)" if dated else "Hour of the day")
        below.set(ylabel="CPU (%)", xlim=(0, 24), ylim=(0, 100))
        below.set_xticks(range(0, 25, 3))
        below.legend(frameon=False, ncols=2)
        figure.savefig(partial, format=kind, dpi=120)


def _gather(series: Series, overview: Survey) -> tuple[np.ndarray, int, np.ndarray]:
    """Return the heat map, its columns' width, and each machine's mean by hour of the day."""
    bin_s, span_s = max(series.step_s, COVERAGE_BIN_S), overview.end_s - overview.start_s
    width_s = bin_s * -(-span_s // (bin_s * MOST_COLUMNS))
    rows, columns = min(MOST_ROWS, overview.machines), -(-span_s // width_s)
    heat, daily = np.zeros((2, rows, columns)), np.zeros((2, overview.machines, 24))
    for index, machine in enumerate(series.load(series.machine_ids)):
        for sums, row, column in (
            (
                heat,
                index * rows // overview.machines,
                (machine.time_s - overview.start_s) // width_s,
            ),
            (daily, index, machine.time_s % DAY_S // HOUR_S),
        ):
            sums[0, row] += np.bincount(column, machine.cpu_pct, sums.shape[2])
            sums[1, row] += np.bincount(column, minlength=sums.shape[2])
    with np.errstate(invalid="ignore"):
        return heat[0] / heat[1], width_s, daily[0] / daily[1]
