"""Which metrics the tables of a queued run or a packing show, and under which headings."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from dcsim.model.metrics import METRICS
from dcsim.report.numbers import cluster_figure, short
from dcsim.study.results import Basis

Values = Mapping[str, float]  # a row's metrics and, where they are counted, `jobs` and `lost`


class Topic(NamedTuple):
    name: str
    columns: dict[str, str]
    caption: str


WAITS = Topic(
    "waits",
    {
        "jobs": "jobs",
        "lost": "never fit",
        "wait_mean_s": "mean wait",
        "wait_p50_s": "median",
        "wait_p95_s": "p95",
        "wait_max_s": "longest",
        "slowdown": "slowdown",
        "late_share": "late",
        "offloaded_share": "offloaded",
        "evictions": "evictions",
        "stranded": "stranded",
    },
    "A job waits from its submission to the start of the run that it finishes. It is late if it "
    "misses its deadline or, without one, waits longer than arrivals.slack.",
)
RESOURCES = Topic(
    "resources",
    {
        "utilisation": "cores used",
        "memory_utilisation": "memory used",
        "gpu_utilisation": "GPUs used",
        "wasted": "wasted",
        "background_unserved": "services unserved",
        "kwh": "kWh",
        "energy_cost": "cost",
        "co2_kg": "kg CO2",
        "reward": "reward",
    },
    "Use is a mean over the time that counts.",
)
PACKED = Topic(
    "resources",
    {
        "gpu_allocated": "GPUs allocated",
        "utilisation": "cores used",
        "memory_utilisation": "memory used",
        "jobs": "jobs",
        "jobs_served_share": "jobs placed",
        "offloaded_share": "offloaded",
        "reward": "reward",
    },
    "Use is measured once all jobs have come.",
)
SWEPT = {  # the few that have room beside a sweep's keys
    "wait_mean_s": "mean wait",
    "wait_p95_s": "p95 wait",
    "late_share": "late",
    "stranded": "stranded",
    "background_unserved": "services unserved",
    "co2_kg": "kg CO2",
}
SWEPT_PACKED = {key: PACKED.columns[key] for key in ("gpu_allocated", "jobs_served_share")}
IN_CORE_HOURS = {
    "wasted": "What evictions wasted is in core-hours.",
    "background_unserved": "Unserved services are in core-hours.",
}
LEFT_OUT_AT_ZERO = (
    *("lost", "offloaded_share", "evictions", "stranded", "energy_cost", "co2_kg", "utilisation"),
    *IN_CORE_HOURS,
)


def applying(columns: Mapping[str, str], rows: Sequence[Values]) -> dict[str, str]:
    return {
        key: title
        for key, title in columns.items()
        if all(key in row for row in rows)
        and (key not in LEFT_OUT_AT_ZERO or any(row[key] for row in rows))
    }


def topics(result: Basis, rows: Sequence[Values]) -> list[Topic]:
    """Return the tables for these rows. In each, all amounts are over the same time."""
    found = []
    for name, wanted, caption in [PACKED] if result.stay else [WAITS, RESOURCES]:
        columns = applying(wanted, rows)
        caption = " ".join([caption, *(IN_CORE_HOURS[k] for k in columns if k in IN_CORE_HOURS)])
        if "reward" in columns and all(row["reward"] < 0 for row in rows):
            caption += " A reward below 0 is a cost: the nearer to 0, the better."
        if any(key not in METRICS or METRICS[key].is_amount for key in columns):
            caption += f" Amounts are {'totals over the span' if result.record else 'per episode'}."
        found.append(Topic(name, columns, caption))
    return found


def cell(key: str, value: float) -> str:
    return cluster_figure(METRICS[key], value) if key in METRICS else short(value)
