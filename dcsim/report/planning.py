"""Sweeps and capacity as tables of text."""

from dcsim.model.metrics import METRICS
from dcsim.report.cluster_columns import SWEPT, SWEPT_PACKED, applying
from dcsim.report.cluster_sentences import courses, troubles
from dcsim.report.numbers import amount, figure, figure_in, is_cluster, is_queued, percent
from dcsim.report.sentences import break_even, interval_scope, shortage, unserved
from dcsim.report.tables import (
    ENERGY,
    SHARES,
    UNSERVED,
    Cells,
    Table,
    against,
    among,
    heading,
    shared_cover,
)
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
    if is_cluster(result):
        beside = applying(SWEPT_PACKED if result.stay else SWEPT, [row.totals for row in rows])
    beside.pop(metric.name, None)
    covers = shared_cover(result, rows)

    def cells(row: SweepRow) -> list[str]:
        own = row.metrics[metric.name]
        point = [*(f"{row.machines:,}" for _ in sizes), *(amount(row.totals[k]) for k in demand)]
        return [
            *map(str, row.point.values()),
            *ordered(point, row.name),
            figure_in(result, metric, own.mean),
            against(result, own, theirs[str(row.point)]),
            *([] if covers else [row.interval_covers]),
            *(figure_in(result, METRICS[key], row.totals[key]) for key in beside),
        ]

    def ordered(point: list[str], policy: str) -> list[str]:
        """Where the table may come in parts, the columns that name a row go first."""
        return [policy, *point] if is_cluster(result) else [*point, policy]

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
    caption = f"{interval_scope(result, covers)} ~ is no detectable difference. "
    caption += differs if demand else same
    header = [*result.vary, *ordered([*sizes, *demand.values()], "policy"), heading(result, metric)]
    header += [f"against {baseline}", *([] if covers else ["covers"]), *beside.values()]
    keys = len(result.vary) + 1 if is_cluster(result) else None
    return Table("results", header, list(map(cells, rows)), caption, records, keys)


def _point(row: SweepRow) -> str:
    return ", ".join(f"{key} = {value}" for key, value in row.point.items())


def sweep_shortage(result: Sweep) -> list[str]:
    worst = max(result.points, key=unserved)
    rows = {f"{row.name} at {_point(row)}": row for row in result.points}
    return [
        *shortage(unserved(worst), worst.span_episodes, f" at {_point(worst)}"),
        *(troubles(result, rows) if is_queued(result) else []),
    ]


def sweep_verdict(result: Sweep) -> list[str]:
    said = [break_even(result, crossing) for crossing in result.break_even]
    said += courses(result) if is_cluster(result) else []
    if demand := _differing_demand(result):
        said.append(f"The points differ in the {' and the '.join(demand.values())}.")
    return said


def capacity_table(result: Capacity) -> Table:
    by_load, names = result.find == "load", result.site_names or []
    apart = result.each_site_searched

    def written(value: float | None) -> str:
        return "out of reach" if value is None else f"{value:.3g} ×" if by_load else f"{value:,}"

    def achieved(name: str, value: float) -> str:
        return percent(value, 2) if METRICS[name].is_share else figure(METRICS[name], value)

    titles = [METRICS[name].title for name in result.policies[0].metrics]
    costs = any(row.cost for row in result.policies)

    def cells(row: Sized) -> list[str]:
        found = written(row.load_factor if by_load else row.machines)
        found = "over " * row.at_least + found
        interval = " to ".join(map(written, row.ci)) if any(row.ci) else ""
        cells = [row.name, found, interval, *(achieved(*each) for each in row.metrics.items())]
        if by_load:
            return cells
        split = [f"{count:,}" for count in row.by_site or ()] or [""] * len(names)
        saved = "" if row.saved is None else f"{row.saved:,}"
        cost = [amount(row.cost) if row.cost else ""] if costs else []
        return [*cells, *(split if apart else [" + ".join(filter(None, split))]), saved, *cost]

    header = ["policy", result.find, "95% interval", *(titles if len(titles) > 1 else ["achieved"])]
    header += (
        []
        if by_load
        else [*(names if apart else ["by site"]), "saved", *(["cost a year"] if costs else [])]
    )
    rows = list(map(cells, result.policies))
    over = f"{result.episodes:,} episodes."
    over = f"one replay. Intervals are over its {result.blocks}." if result.blocks else over
    caption = f"For {result.target} and all of the services' demand, over {over} "
    records: list[Cells] = [
        {
            "policy": row.name,
            "machines": row.machines,
            "load_factor": row.load_factor,
            **row.metrics,
        }
        for row in result.policies
    ]
    if by_load:
        caption += "The load is a multiple of the config's."
        return Table("capacity", header, rows, caption, records)
    today = [f"{count:,}" for count in result.configured_by_site]
    rows.append(
        [
            "(today)",
            f"{result.configured:,}",
            "",
            *([""] * len(titles)),
            *(today if apart else [""]),
        ]
    )
    rows[-1] += [""] * (len(header) - len(rows[-1]))
    caption += "Demand stays the same, and each site keeps its mix of machines. "
    searched = "No site can lose one more." if apart else "Sites grow in proportion to their jobs."
    caption += searched if any(row.machines for row in result.policies) else ""
    return Table("capacity", header, rows, caption, records)
