"""Sweeps and capacity as tables of text."""

from dcsim.model.metrics import METRICS
from dcsim.report.sentences import (
    amount,
    break_even,
    figure,
    interval_scope,
    percent,
    shortage,
    unserved,
)
from dcsim.report.tables import ENERGY, SHARES, UNSERVED, Cells, Table, against, among
from dcsim.study.results import Capacity, Sized, Sweep, SweepRow

DEMAND = {"work_arrived": "jobs' demand", "background": "services' demand"}


def _differing_demand(result: Sweep) -> dict[str, str]:
    values = {key: [row.totals.get(key, 0) for row in result.points] for key in DEMAND}
    return {
        key: DEMAND[key] for key, own in values.items() if max(own) - min(own) > 1e-9 * max(own)
    }


def sweep_table(result: Sweep) -> Table:
    rows, baseline, metric = result.points, result.baseline, METRICS[result.metric]
    theirs = {str(row.point): row.metrics[metric.name] for row in rows if row.name == baseline}
    demand = _differing_demand(result)
    sizes = ["machines"] * (len({row.machines for row in rows}) > 1)
    short = UNSERVED if any(map(unserved, rows)) else {}
    beside = among({"reward": "reward"} | SHARES | short | ENERGY, rows[0])
    beside.pop(metric.name, None)

    def cells(row: SweepRow) -> list[str]:
        own = row.metrics[metric.name]
        return [
            *map(str, row.point.values()),
            *(f"{row.machines:,}" for _ in sizes),
            *(amount(row.totals[key]) for key in demand),
            row.name,
            figure(metric, own.mean),
            against(own, theirs[str(row.point)]),
            row.interval_covers,
            *(figure(METRICS[key], row.totals[key]) for key in beside),
        ]

    records: list[Cells] = [
        {
            **row.point,
            "policy": row.name,
            **row.totals,
            "vs_baseline": row.metrics[metric.name].vs_baseline,
        }
        for row in rows
    ]
    same = "Demand is the same at every point."
    differs = "Demand, in core-hours, differs between the points."
    caption = (
        f"{interval_scope(result)} ~ is no detectable difference. {differs if demand else same}"
    )
    header = [*result.vary, *sizes, *demand.values(), "policy", metric.title]
    header += [f"against {baseline}", "covers", *beside.values()]
    return Table("results", header, list(map(cells, rows)), caption, records)


def sweep_shortage(result: Sweep) -> list[str]:
    worst = max(result.points, key=unserved)
    where = ", ".join(f"{key} = {value}" for key, value in worst.point.items())
    return shortage(unserved(worst), worst.span_episodes, f" at {where}")


def sweep_verdict(result: Sweep) -> list[str]:
    said = [break_even(result, crossing) for crossing in result.break_even]
    if demand := _differing_demand(result):
        said.append(f"The points differ in the {' and the '.join(demand.values())}.")
    return said


def capacity_table(result: Capacity) -> Table:
    by_load, names = result.find == "load", result.site_names or []
    apart = result.each_site_searched

    def written(value: float | None) -> str:
        return "out of reach" if value is None else f"{value:.3g} ×" if by_load else f"{value:,}"

    def cells(row: Sized) -> list[str]:
        found = written(row.load_factor if by_load else row.machines)
        found = "over " * row.at_least + found
        interval = " to ".join(map(written, row.ci)) if any(row.ci) else ""
        cells = [row.name, found, interval, percent(row.achieved, 2)]
        if by_load:
            return cells
        split = [f"{count:,}" for count in row.by_site or ()] or [""] * len(names)
        saved = "" if row.saved is None else f"{row.saved:,}"
        return [*cells, *(split if apart else [" + ".join(filter(None, split))]), saved]

    header = ["policy", result.find, "95% interval", "achieved"]
    header += [] if by_load else [*(names if apart else ["by site"]), "saved"]
    rows = list(map(cells, result.policies))
    over = f"{result.episodes:,} episodes."
    over = f"one replay. Intervals are over its {result.blocks}." if result.blocks else over
    caption = f"For {result.target} and all of the services' demand, over {over} "
    if by_load:
        return Table("capacity", header, rows, f"{caption}The load is a multiple of the config's.")
    today = [f"{count:,}" for count in result.configured_by_site]
    rows.append(["(today)", f"{result.configured:,}", "", "", *(today if apart else [""]), ""])
    caption += "Demand stays the same, and each site keeps its mix of machines. "
    searched = "No site can lose one more." if apart else "Sites grow in proportion to their jobs."
    caption += searched if any(row.machines for row in result.policies) else ""
    return Table("capacity", header, rows, caption)
