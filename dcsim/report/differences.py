"""The figure of each policy's paired difference from the baseline."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from dcsim.model.metrics import METRICS, Metric
from dcsim.report.blocks import Chart
from dcsim.report.canvas import (
    BLUE,
    GREY,
    INK,
    ORANGE,
    TIME_UNITS_S,
    WIDTH_IN,
    label,
    number,
    share,
    time_unit,
)
from dcsim.report.numbers import Scale
from dcsim.report.savings import less_work
from dcsim.report.tables import heading
from dcsim.study.results import Comparison, Row

CLOSE = 0.2  # of the widest difference: what lies within it is shown again, enlarged
MEANINGS = {BLUE: "better", GREY: "no detectable difference", ORANGE: "worse"}


def difference_chart(result: Comparison) -> Chart:
    metric = METRICS[result.metric]
    others = (r for r in result.policies if r.name != result.baseline)
    rows = sorted(others, key=lambda row: -metric.sign * row.metrics[metric.name].vs_baseline)
    if result.stay:  # a packing is the same on any day
        rows = [row.model_copy(update={"by_day": []}) for row in rows]
    reaches = np.abs([row.metrics[metric.name].vs_baseline_ci for row in rows]).max(axis=1)
    close = np.flatnonzero(reaches < CLOSE * reaches.max())
    views: dict[str, Sequence[int]] = {"All policies": range(len(rows))}
    if reaches[close].any():
        views["The closest, enlarged"] = close.tolist()
    names, days = [label(row.name) for row in rows], len(rows[0].by_day)
    row_in = max(0.3 + 0.05 * min(days, 10), *(0.17 * len(name.splitlines()) for name in names))

    figure = Figure((WIDTH_IN, 1.1 + row_in * len(rows)), layout="constrained")
    plots = figure.subplots(1, len(views), squeeze=False)[0]
    scale = Scale.of(result, result.baseline_row.metrics[metric.name])
    idle = {row.name for row in rows if less_work(result, row)}
    for axes, (title, places) in zip(plots, views.items(), strict=True):
        size, unit = scale.size, ", in points" if scale.kind == "points" else ""
        if scale.kind == "time":
            name = time_unit(reaches[list(places)].max())
            size, unit = TIME_UNITS_S[name], f", in {name}"
        _draw(axes, rows, places, size, metric, idle)
        axes.set_title(title if len(views) > 1 else "")
        axes.xaxis.set_major_formatter(share if scale.kind == "share" else number)
        axes.set_xlabel(f"{heading(result, metric)} against the baseline{unit}")
    plots[0].set_yticks(range(len(rows)), names)
    meanings = MEANINGS | ({INK: "does less work"} if idle else {})
    keys = [Line2D([], [], color=colour, marker="o", linewidth=2) for colour in meanings]
    figure.legend(keys, meanings.values(), loc="outside upper right", ncols=len(meanings))

    caption = f"Differences from {result.baseline} on the same episodes, with 95% intervals."
    if days > 1:
        caption += f" Under each, the thin lines are the {days} test days, the first on top."
    return Chart("differences", figure, caption)


def _draw(
    axes: Axes,
    rows: Sequence[Row],
    places: Sequence[int],
    unit: float,
    metric: Metric,
    idle: set[str],
) -> None:
    """`idle` names the policies that do less work, and so are not shown as better."""
    overall, daily = [], []
    for place in places:
        own, days = rows[place].metrics[metric.name], rows[place].by_day
        overall.append((place, own.vs_baseline, *own.vs_baseline_ci))
        if len(days) > 1:
            for depth, day in zip(np.linspace(0.22, 0.62, len(days) + 1), days, strict=False):
                daily.append((place + depth, day.mean, *day.ci))
    for estimates, width, size in ((overall, 2.2, 26), (daily, 0.8, 4)):
        if estimates:
            heights, means, lows, highs = np.divide(estimates, [1, unit, unit, unit]).T
            colours = [
                INK
                if rows[int(height)].name in idle
                else _colour(*sorted(metric.sign * np.array(ends)))
                for height, *ends in zip(heights, lows, highs, strict=True)
            ]
            axes.hlines(heights, lows, highs, colors=colours, linewidth=width)
            axes.scatter(means, heights, size, colours, linewidths=0, zorder=3)
    for place in range(1, len(rows), 2):
        axes.axhspan(place - 0.3, place + 0.7, color="#f4f6f8", linewidth=0, zorder=0)
    axes.axvline(0, color=INK, linewidth=0.8)
    axes.set(ylim=(len(rows) - 0.3, -0.3), yticks=[])
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)
    axes.locator_params(axis="x", nbins=6, steps=[1, 2, 5, 10])
    axes.grid(axis="x")


def _colour(low: float, high: float) -> str:
    return BLUE if low > 0 else ORANGE if high < 0 else GREY
