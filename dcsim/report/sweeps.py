"""The report of a sweep."""

import numpy as np

from dcsim.model.metrics import METRICS, Metric
from dcsim.report.blocks import Chart, Report, Section
from dcsim.report.canvas import (
    INK,
    TIME_UNITS_S,
    label,
    line_style,
    number,
    panels,
    share,
    time_unit,
)
from dcsim.report.cluster_sentences import shown_beside
from dcsim.report.numbers import is_cluster
from dcsim.report.planning import sweep_shortage, sweep_table, sweep_verdict
from dcsim.report.provenance import assumed
from dcsim.report.stored import StoredRun
from dcsim.report.tables import heading
from dcsim.study.results import Sweep, magnitude

MOST_PANELS, MOST_TICKS = 8, 12


def sweep_report(run: StoredRun, result: Sweep) -> Report:
    short, said = sweep_shortage(result), sweep_verdict(result)
    lead = [" ".join(short)] if short else []
    first, *rest = [*lead, *said] or ["Policies over the values of the sweep."]
    sections = [
        assumed(run, result),
        Section("Curves", [*rest, _chart(result)]),
        Section("Results", [sweep_table(result)]),
    ]
    return Report("Sweep", first, sections)


def _unit(metric: Metric, values: list[float], as_points: bool = False) -> tuple[float, str]:
    """Return the size of an axis's unit, and its name."""
    if metric.unit == "s":
        name = time_unit(max(map(abs, values)))
        return TIME_UNITS_S[name], name
    return (0.01, "points") if metric.is_share and as_points else (1, "")


def _capital(text: str) -> str:
    return text if text[1].isdigit() else text[0].upper() + text[1:]  # p95 stays


def _chart(result: Sweep) -> Chart:
    key, grouped = next(iter(result.vary)), result.curves
    metric = METRICS[result.metric]
    beside, beside_title = METRICS["served_share"], "Work served"
    if is_cluster(result):
        beside = shown_beside(result)
        beside_title = _capital(heading(result, beside))
    differences = [row.metrics[metric.name].vs_baseline for row in result.points]
    gain_size, gain_unit = _unit(metric, differences, is_cluster(result))
    size, unit = _unit(beside, [row.totals[beside.name] for row in result.points])
    policies = list(dict.fromkeys(name for name, _ in grouped))
    settings = list(dict.fromkeys(others for _, others in grouped))
    figure, plots = panels(2 * len(settings[:MOST_PANELS]), 2.9, most_columns=2)
    for (name, others), rows in grouped.items():
        if (place := settings.index(others)) >= MOST_PANELS:
            continue
        gains, levels = plots[2 * place : 2 * place + 2]
        values = [row.point[key] for row in rows]
        sizes = [magnitude(value) for value in values]
        along = np.arange(len(values)) if None in sizes else np.array(sizes)
        paired = [row.metrics[metric.name] for row in rows]
        style = line_style(policies.index(name))
        (line,) = gains.plot(
            along, [own.vs_baseline / gain_size for own in paired], marker=".", **style
        )
        band = np.transpose([own.vs_baseline_ci for own in paired]) / gain_size
        gains.fill_between(along, *band, color=style["color"], alpha=0.15, linewidth=0)
        levels.plot(along, [row.totals[beside.name] / size for row in rows], marker=".", **style)
        line.set_label("" if place else f" {label(name)}")  # a leading _ would hide it
        title = f"{_capital(heading(result, metric))} against {label(result.baseline)}"
        gains.set(title=f"{title} {others}", xlabel=key, ylabel=gain_unit)
        levels.set(title=f"{beside_title} {others}", xlabel=key, ylabel=unit)
        gains.yaxis.set_major_formatter(number)
        levels.yaxis.set_major_formatter(share if beside.is_share else number)
        gains.grid(True, axis="y")
        levels.grid(True, axis="y")
        for axes in (gains, levels) if any(isinstance(v, str | list) for v in values) else ():
            shown = slice(None, None, -(-len(values) // MOST_TICKS))
            axes.set_xticks(along[shown], map(str, values[shown]))
    for crossing in result.break_even:
        if crossing.ci and (place := settings.index(crossing.where)) < MOST_PANELS:
            plots[2 * place].plot(crossing.value or 0, 0, "o", color=INK, fillstyle="none")
    figure.legend(loc="outside upper left", ncols=4)
    caption = "Bands are 95% intervals, and a ring marks a break-even."
    more = f" The first {MOST_PANELS} settings are drawn." * (len(settings) > MOST_PANELS)
    return Chart("curves", figure, caption + more)
