"""The metrics. A line here gives totals, columns, intervals, `--metric` and its documentation."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from dcsim.errors import UserError
from dcsim.model.records import OFFLOADED, REJECTED
from dcsim.scenario.scenario import Scenario

Sum = Callable[[np.ndarray], np.ndarray]  # from TALLY [samples, sites] to [samples]
Better = Literal["higher", "lower"] | None
Need = Literal["energy", "queues", "memory", "gpus"]


@dataclass(frozen=True)
class Metric:
    """An amount for each episode or, with `whole`, a ratio: the sum of `part` over that of it.

    With `quantile` it is that of the waits of all jobs together.
    """

    name: str
    title: str
    meaning: str  # its line in docs/reference.md
    unit: str
    better: Better  # None describes a run, and ranks no policy
    part: Sum
    whole: Sum | None = None
    of_nothing: float = 1  # the share where the whole is 0
    target: str | None = None  # a shorter name for `capacity --target`
    needs: Need | None = None
    quantile: float | None = None

    @property
    def is_share(self) -> bool:
        return self.whole is not None and not self.unit

    @property
    def is_amount(self) -> bool:
        return self.whole is None and self.quantile is None

    @property
    def sign(self) -> int:
        return -1 if self.better == "lower" else 1

    def total(self, tallies: np.ndarray) -> float:
        if self.quantile is not None:
            waits_s, counts = wait_counts(tallies.reshape(1, -1))
            return quantile_of(waits_s, counts[0], self.quantile)
        as_one = tallies.reshape(1, -1)
        if self.whole is None:
            return self.part(as_one).item() / len(tallies)
        whole = self.whole(as_one).item()
        return max(0.0, self.part(as_one).item() / whole) if whole else self.of_nothing


def wait_counts(tallies: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return all waits that there were, ascending, and [samples, waits] how many jobs had each."""
    tables = tallies["waits"].reshape(len(tallies), -1)
    waits_s, jobs = np.hstack(list(tables.ravel()))
    distinct, place = np.unique(waits_s, return_inverse=True)
    sample = np.arange(len(tables)).repeat([sum(t.shape[1] for t in own) for own in tables])
    counts = np.bincount(sample * len(distinct) + place, jobs, len(tables) * len(distinct))
    return distinct, counts.reshape(len(tables), -1)


def quantile_of(values: np.ndarray, counts: np.ndarray, share: float) -> float:
    """Interpolate between neighbours, as numpy does."""
    if not (total := counts.sum()):
        return 0.0
    rank, rest = divmod(share * (total - 1), 1)
    low, high = values[np.searchsorted(counts.cumsum(), [rank, min(rank + 1, total - 1)], "right")]
    return float(low + rest * (high - low))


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


def _amount(
    name: str, title: str, meaning: str, unit: str, better: Better, needs: Need | None = None
) -> Metric:
    return Metric(name, title, meaning, unit, better, summed(name), needs=needs)


def _per_job(name: str, title: str, meaning: str, unit: str, field: str, target: str) -> Metric:
    return Metric(
        name, title, meaning, unit, "lower", summed(field), summed("ended"), 0, target, "queues"
    )


def _wait(name: str, title: str, meaning: str, share: float) -> Metric:
    part = summed("wait_s")
    return Metric(f"{name}_s", title, meaning, "s", "lower", part, None, 0, name, "queues", share)


def _use(name: str, title: str, meaning: str, part: str, whole: str, needs: Need) -> Metric:
    return Metric(name, title, meaning, "", "higher", summed(part), summed(whole), 0, needs=needs)


_PLACED = slice(REJECTED)

METRICS = {
    metric.name: metric
    for metric in (
        _amount(
            "reward",
            "reward",
            "What policies seek: see [the model](model.md#regions) and, for queued jobs, [what "
            "counts](clusters.md#what-counts).",
            "",
            "higher",
        ),
        _amount("work_arrived", "jobs' demand", "The work of all jobs.", "core-hours", None),
        _amount(
            "work_served",
            "work placed",
            "The work of the jobs that were placed.",
            "core-hours",
            "higher",
        ),
        _amount(
            "link_cost",
            "link cost",
            "What sending jobs to other sites took off the reward.",
            "",
            "lower",
        ),
        _amount(
            "overload", "overload", "The jobs' work above a machine's limit.", "core-hours", "lower"
        ),
        _amount(
            "background",
            "services' demand",
            "What the site's services asked for.",
            "core-hours",
            None,
        ),
        _amount(
            "background_unserved",
            "services unserved",
            "The part of that which found no room anywhere.",
            "core-hours",
            "lower",
        ),
        _amount("kwh", "kWh", "The energy used, for services and jobs.", "kWh", "lower", "energy"),
        _amount("energy_cost", "energy cost", "What that energy cost.", "", "lower", "energy"),
        _amount("co2_kg", "kg CO2", "The CO2 that it emitted.", "kg", "lower", "energy"),
        Metric(
            "served_share",
            "served",
            "(`work_served` − `overload`) / `work_arrived`. A site's overload is shared out among "
            "the sites that send jobs there, in proportion.",
            "",
            "higher",
            served(summed("work_served")),
            summed("work_arrived"),
            target="served",
        ),
        Metric(
            "jobs_served_share",
            "jobs served",
            "The share of jobs that were placed, less their part of the overload.",
            "",
            "higher",
            served(jobs(outcome=_PLACED)),
            jobs(),
            target="jobs",
        ),
        Metric(
            "high_served_share",
            "high served",
            "The same for the jobs with a priority above 1.",
            "",
            "higher",
            served(jobs(1, _PLACED)),
            jobs(1),
            target="high",
        ),
        Metric(
            "offloaded_share",
            "offloaded",
            "The share of jobs that were placed at another site.",
            "",
            "lower",
            jobs(outcome=OFFLOADED),
            jobs(),
            of_nothing=0,
        ),
        Metric(
            "utilisation",
            "utilisation",
            "The share of cores that services and jobs use, counted up to each machine's limit.",
            "",
            "higher",
            summed("busy"),
            summed("capacity"),
        ),
        _use(
            "memory_utilisation",
            "memory used",
            "The mean share of memory that jobs hold.",
            "memory_busy",
            "memory_capacity",
            "memory",
        ),
        _use(
            "gpu_utilisation",
            "GPUs used",
            "The mean share of GPUs that jobs hold.",
            "gpu_busy",
            "gpu_capacity",
            "gpus",
        ),
        _use(
            "gpu_allocated",
            "GPUs allocated",
            "The share of GPUs that jobs hold in the last tick that counts.",
            "gpus_held",
            "gpus",
            "gpus",
        ),
        _amount(
            "gpu_work", "jobs' GPU demand", "What all jobs asked for.", "GPU-hours", None, "gpus"
        ),
        _per_job(
            "wait_mean_s",
            "mean wait",
            "The mean time from a job's submission to the start of the run that it finishes.",
            "s",
            "wait_s",
            "wait_mean",
        ),
        _wait("wait_p50", "median wait", "Half of the jobs waited at most this long.", 0.5),
        _wait("wait_p95", "p95 wait", "95% waited at most this long.", 0.95),
        _wait("wait_p99", "p99 wait", "99% waited at most this long.", 0.99),
        _wait("wait_max", "longest wait", "The longest wait of any job.", 1),
        _per_job(
            "slowdown",
            "slowdown",
            "The mean of (wait + run) / run. It is at least 1, and a run counts as at least 10 s.",
            "×",
            "slowdown",
            "slowdown",
        ),
        _per_job(
            "late_share",
            "late",
            "The share of the jobs that ran which were late.",
            "",
            "late",
            "late",
        ),
        _amount("evictions", "evictions", "How often a job was evicted.", "", "lower", "queues"),
        _amount(
            "wasted",
            "work wasted",
            "The work that evicted jobs had done, and lost.",
            "core-hours",
            "lower",
            "queues",
        ),
        _amount(
            "stranded",
            "jobs stranded",
            "The jobs that ended only once the services were taken off.",
            "",
            "lower",
            "queues",
        ),
    )
}
REWARD = METRICS["reward"]


LACKING = {
    "energy": "the config's [energy] table",
    "queues": 'service.kind = "queued"',
    "memory": "machines with memory_gib in sites.inventory",
    "gpus": "machines with gpus in sites.inventory",
}


def metrics_of(scenario: Scenario) -> list[Metric]:
    config, types = scenario.config, [each for site in scenario.stock for each in site.types]
    has = {None: True, "energy": config.energy is not None, "queues": config.queues}
    has["memory"], has["gpus"] = any(t.memory_gib for t in types), any(t.gpus for t in types)
    return [metric for metric in METRICS.values() if has[metric.needs]]


def ranking_metric(name: str, available: list[Metric]) -> Metric:
    """Return the metric that `--metric` names."""
    able = {metric.name: metric for metric in available if metric.better}
    key = name.strip().lower().replace("-", "_")
    if key in able:
        return able[key]
    needs = METRICS[key].needs if key in METRICS and len(able) > 1 else None
    cure = f" It needs {LACKING[needs]}." if needs else ""
    raise UserError(f"{name!r} is no metric to rank by here: use one of {', '.join(able)}.{cure}")
