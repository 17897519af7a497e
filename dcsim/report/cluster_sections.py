"""The figures of a queued run's or a packing's report, in their sections."""

from collections.abc import Mapping, Sequence

import pandas as pd

from dcsim.model.metrics import METRICS
from dcsim.report.blocks import Block, Chart, Section
from dcsim.report.canvas import BLUE, PALE, label, line_style, panels, share
from dcsim.report.cluster_columns import PACKED
from dcsim.report.numbers import cluster_figure
from dcsim.report.schedule import schedule_charts
from dcsim.report.sites import FIRST_SEEDS, MOST_PANELS, load_charts, queue_chart
from dcsim.report.stored import StoredRun
from dcsim.report.tables import Table
from dcsim.report.waits import wait_chart
from dcsim.storage.tables import SCHEDULE, WAITS
from dcsim.study.results import Totals


def cluster_sections(
    run: StoredRun,
    policies: Mapping[str, Totals],
    loads: Mapping[str, pd.DataFrame],
    tables: Mapping[str, Sequence[Table]],
) -> list[Section]:
    """`loads` are those of the policies that are drawn over time. `tables` are by name."""
    config, resources = run.scenario.config, tables.get("resources", [])
    if config.arrivals.stay:
        return [Section("Use by resource", [*resources, _packing_chart(policies)])]
    names, waits = config.site_names, run.table(WAITS)
    distribution: list[Block] = ["No job waits."]
    if waits["wait_s"].any():
        distribution = [wait_chart(_curves(waits, list(policies), names))]
    queues = any(load["waiting"].any() for load in loads.values())
    colours = [line_style(list(policies).index(name))["color"] for name in loads]
    note = [FIRST_SEEDS] if len(policies) > len(loads) else []
    gantt = schedule_charts(run.table(SCHEDULE), names) if run.has(SCHEDULE) else []
    return [
        Section("Waits", [*tables.get("waits", []), *distribution]),
        Section("Queues", [*note, queue_chart(loads, names, colours)] if queues else []),
        Section("Use by resource", [*resources, *load_charts(loads, names, colours)]),
        Section("Schedule", gantt),
    ]


def _curves(
    waits: pd.DataFrame, policies: Sequence[str], names: Sequence[str]
) -> dict[str, pd.DataFrame]:
    if "policy" in waits:
        return {name: waits[waits["policy"] == name] for name in policies}
    apart = waits["site"].unique() if 1 < len(names) <= MOST_PANELS else ()
    return {"all jobs": waits} | {f"from {names[n]}": waits[waits["site"] == n] for n in apart}


def _packing_chart(policies: Mapping[str, Totals]) -> Chart:
    rows, names = list(policies.values()), [label(name) for name in policies]
    keys = [
        k for k in ("gpu_allocated", "utilisation", "memory_utilisation") if k in rows[0].totals
    ]
    row_in = max(0.3, *(0.17 * len(name.splitlines()) for name in names))
    figure, plots = panels(len(keys), 0.2 + row_in * len(rows))
    for axes, key in zip(plots, keys, strict=True):
        values, places = [row.totals[key] for row in rows], range(len(rows))
        whole = axes.barh(places, 1, 0.65, color=PALE)
        axes.barh(places, values, 0.65, color=BLUE)
        axes.bar_label(whole, [cluster_figure(METRICS[key], value) for value in values], padding=4)
        axes.set(title=PACKED.columns[key], xlim=(0, 1), ylim=(len(rows) - 0.5, -0.5), yticks=[])
        axes.set_xticks([0, 0.5, 1])
        axes.xaxis.set_major_formatter(share)
        axes.tick_params(axis="y", length=0)
        axes.spines["left"].set_visible(False)
    plots[0].set_yticks(range(len(rows)), names)
    return Chart("resources", figure, "The share of the cluster that is in use in the end.")
