"""The report of a sweep."""

import numpy as np

from dcsim.study.break_even import curves, magnitude
from dcsim.study.planning_tables import sweep_shortage, sweep_table, sweep_verdict
from dcsim.study.presentation import Result
from dcsim.study.report.blocks import Chart, Report, Section
from dcsim.study.report.canvas import INK, label, number, panels, share
from dcsim.study.report.provenance import assumed
from dcsim.study.report.stored import StoredRun

MOST_PANELS, MOST_TICKS = 8, 12


def sweep_report(run: StoredRun) -> Report:
    first, *rest = [*sweep_shortage(run.result), *sweep_verdict(run.result)] or [
        "Policies over the values of the sweep."
    ]
    sections = [
        assumed(run, run.result),
        Section("Curves", [*rest, _chart(run.result)]),
        Section("Results", [sweep_table(run.result)]),
    ]
    return Report("Sweep", first, sections)


def _chart(result: Result) -> Chart:
    key, grouped = next(iter(result["vary"])), curves(result["points"])
    settings = list(dict.fromkeys(others for _, others in grouped))
    figure, plots = panels(2 * len(settings[:MOST_PANELS]), 2.9, most_columns=2)
    for (name, others), rows in grouped.items():
        if (place := settings.index(others)) >= MOST_PANELS:
            continue
        gains, served = plots[2 * place : 2 * place + 2]
        values = [row["point"][key] for row in rows]
        sizes = [magnitude(value) for value in values]
        along = np.arange(len(values)) if None in sizes else np.array(sizes)
        (line,) = gains.plot(along, [row["vs_baseline"] for row in rows], ".-")
        gains.fill_between(along, *np.transpose([r["vs_baseline_ci"] for r in rows]), alpha=0.2)
        served.plot(along, [row["served_share"] for row in rows], ".-")
        line.set_label("" if place else f" {label(name)}")  # a leading _ would hide it
        gains.set(title=f"Reward against {label(result['baseline'])} {others}", xlabel=key)
        served.set(title=f"Work served {others}", xlabel=key)
        gains.yaxis.set_major_formatter(number)
        served.yaxis.set_major_formatter(share)
        for axes in (gains, served) if any(isinstance(v, str | list) for v in values) else ():
            shown = slice(None, None, -(-len(values) // MOST_TICKS))
            axes.set_xticks(along[shown], map(str, values[shown]))
    for crossing in result["break_even"]:
        if crossing["ci"] and (place := settings.index(crossing["where"])) < MOST_PANELS:
            plots[2 * place].plot(crossing["value"], 0, "o", color=INK, fillstyle="none")
    figure.legend(loc="outside upper left", ncols=4)
    caption = "Bands are 95% intervals, and a ring marks a break-even."
    more = f" The first {MOST_PANELS} settings are drawn." * (len(settings) > MOST_PANELS)
    return Chart("curves", figure, caption + more)
