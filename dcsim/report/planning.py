"""Sweeps as tables of text."""

from dcsim.model.metrics import METRICS
from dcsim.report.cluster_columns import SWEPT, SWEPT_PACKED, applying
from dcsim.report.cluster_sentences import courses, troubles
from dcsim.report.numbers import amount, figure_in, is_cluster, is_queued, shortage
from dcsim.report.sentences import break_even, interval_scope, unserved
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
from dcsim.study.results import Sweep, SweepRow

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
            row.name,
            *point,
            figure_in(result, metric, own.mean),
            against(result, own, theirs[str(row.point)]),
            *([] if covers else [row.interval_covers]),
            *(figure_in(result, METRICS[key], row.totals[key]) for key in beside),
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
    caption = f"{interval_scope(result, covers)} ~ is no detectable difference. "
    caption += differs if demand else same
    header = [*result.vary, "policy", *sizes, *demand.values(), heading(result, metric)]
    header += [f"against {baseline}", *([] if covers else ["covers"]), *beside.values()]
    keys = len(result.vary) + 1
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
