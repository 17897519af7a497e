"""The metrics. A line here gives totals, JSON and Parquet columns, intervals and `--metric`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from dcsim.errors import UserError
from dcsim.model.records import OFFLOADED, REJECTED

Sum = Callable[[np.ndarray], np.ndarray]  # from TALLY [samples, sites] to [samples]


@dataclass(frozen=True)
class Metric:
    """An amount for each episode or, with `whole`, a share: the sum of `part` over that of it."""

    name: str
    title: str
    unit: str
    better: Literal["higher", "lower"] | None  # None describes a run, and ranks no policy
    part: Sum
    whole: Sum | None = None
    of_nothing: float = 1  # the share where the whole is 0
    target: str | None = None  # a shorter name for `capacity --target`
    needs_energy: bool = False

    @property
    def sign(self) -> int:
        return -1 if self.better == "lower" else 1

    def total(self, tallies: np.ndarray) -> float:
        as_one = tallies.reshape(1, -1)
        if self.whole is None:
            return self.part(as_one).item() / len(tallies)
        whole = self.whole(as_one).item()
        return max(0.0, self.part(as_one).item() / whole) if whole else self.of_nothing


def summed(field: str) -> Sum:
    return lambda tallies: tallies[field].reshape(len(tallies), -1).sum(axis=1)


def jobs(priority: int | slice = slice(None), outcome: int | slice = slice(None)) -> Sum:
    return lambda tallies: (
        tallies["jobs"][..., priority, outcome].reshape(len(tallies), -1).sum(axis=1)
    )


def served(placed: Sum) -> Sum:
    """Work on cores above a machine's limit is not served, and nor is that share of the jobs."""

    def part(tallies: np.ndarray) -> np.ndarray:
        own, work = placed(tallies), summed("work_served")(tallies).sum()
        return own - summed("overload")(tallies) * (own.sum() / work if work else 0)

    return part


def _amount(name: str, title: str, unit: str, better: Literal["higher", "lower"] | None) -> Metric:
    return Metric(name, title, unit, better, summed(name), needs_energy=name in _ENERGY)


_ENERGY = ("kwh", "energy_cost", "co2_kg")
_PLACED = slice(REJECTED)

METRICS = {
    metric.name: metric
    for metric in (
        _amount("reward", "reward", "", "higher"),
        _amount("work_arrived", "jobs' demand", "core-hours", None),
        _amount("work_served", "work placed", "core-hours", "higher"),
        _amount("link_cost", "link cost", "", "lower"),
        _amount("overload", "overload", "core-hours", "lower"),
        _amount("background", "services' demand", "core-hours", None),
        _amount("background_unserved", "services unserved", "core-hours", "lower"),
        _amount("kwh", "kWh", "kWh", "lower"),
        _amount("energy_cost", "energy cost", "", "lower"),
        _amount("co2_kg", "kg CO2", "kg", "lower"),
        Metric(
            "served_share",
            "served",
            "",
            "higher",
            served(summed("work_served")),
            summed("work_arrived"),
            target="served",
        ),
        Metric(
            "jobs_served_share",
            "jobs served",
            "",
            "higher",
            served(jobs(outcome=_PLACED)),
            jobs(),
            target="jobs",
        ),
        Metric(
            "high_served_share",
            "high served",
            "",
            "higher",
            served(jobs(1, _PLACED)),
            jobs(1),
            target="high",
        ),
        Metric(
            "offloaded_share",
            "offloaded",
            "",
            "lower",
            jobs(outcome=OFFLOADED),
            jobs(),
            of_nothing=0,
        ),
        Metric("utilisation", "utilisation", "", "higher", summed("busy"), summed("capacity")),
    )
}
REWARD = METRICS["reward"]


def metrics_of(metered: bool) -> list[Metric]:
    return [metric for metric in METRICS.values() if metered or not metric.needs_energy]


def ranking_metric(name: str, available: list[Metric]) -> Metric:
    """Return the metric that `--metric` names."""
    able = {metric.name: metric for metric in available if metric.better}
    key = name.strip().lower().replace("-", "_")
    if key in able:
        return able[key]
    cure = " It needs the config's [energy] table." if key in _ENERGY and len(able) > 1 else ""
    raise UserError(f"{name!r} is no metric to rank by here: use one of {', '.join(able)}.{cure}")
