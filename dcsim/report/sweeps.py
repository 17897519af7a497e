"""The report of a sweep."""

import numpy as np

from dcsim.model.metrics import METRICS
from dcsim.report.blocks import Chart, Report, Section
from dcsim.report.canvas import INK, label, number, panels, share
from dcsim.report.planning import sweep_shortage, sweep_table, sweep_verdict
from dcsim.report.provenance import assumed
from dcsim.report.stored import StoredRun
from dcsim.study.results import Sweep, magnitude

MOST_PANELS, MOST_TICKS = 8, 12


def sweep_report(run: StoredRun, result: Sweep) -> Report:
    first, *rest = [*sweep_shortage(result), *sweep_verdict(result)] or [
        "Policies over the values of the sweep."
    ]
    sections = [
        assumed(run, result),
        Section("Curves", [*rest, _chart(result)]),
        Section("Results", [sweep_table(result)]),
    ]
    return Report("Sweep", first, sections)


def _chart(result: Sweep) -> Chart:
    key, grouped = next(iter(result.vary)), result.curves
    metric = METRICS[result.metric]
    settings = list(dict.fromkeys(others for _, others in grouped))
    figure, plots = panels(2 * len(settings[:MOST_PANELS]), 2.9, most_columns=2)
    for (name, others), rows in grouped.items():
        if (place := settings.index(others)) >= MOST_PANELS:
            continue
        gains, served = plots[2 * place : 2 * place + 2]
        values = [row.point[key] for row in rows]
        sizes = [magnitude(value) for value in values]
        along = np.arange(len(values)) if None in sizes else np.array(sizes)
        paired = [row.metrics[metric.name] for row in rows]
        (line,) = gains.plot(along, [own.vs_baseline for own in paired], ".-")
        gains.fill_between(along, *np.transpose([own.vs_baseline_ci for own in paired]), alpha=0.2)
        served.plot(along, [row.totals["served_share"] for row in rows], ".-")
        line.set_label("" if place else f" {label(name)}")  # a leading _ would hide it
        title = f"{metric.title[0].upper()}{metric.title[1:]} against {label(result.baseline)}"
        gains.set(title=f"{title} {others}", xlabel=key)
        served.set(title=f"Work served {others}", xlabel=key)
        gains.yaxis.set_major_formatter(number)
        served.yaxis.set_major_formatter(share)
        for axes in (gains, served) if any(isinstance(v, str | list) for v in values) else ():
            shown = slice(None, None, -(-len(values) // MOST_TICKS))
            axes.set_xticks(along[shown], map(str, values[shown]))
    for crossing in result.break_even:
        if crossing.ci and (place := settings.index(crossing.where)) < MOST_PANELS:
            plots[2 * place].plot(crossing.value or 0, 0, "o", color=INK, fillstyle="none")
    figure.legend(loc="outside upper left", ncols=4)
    caption = "Bands are 95% intervals, and a ring marks a break-even."
    more = f" The first {MOST_PANELS} settings are drawn." * (len(settings) > MOST_PANELS)
    return Chart("curves", figure, caption + more)
