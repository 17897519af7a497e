"""Jobs that are drawn from classes of sizes, and requests that fill a cluster and never leave."""

from collections.abc import Sequence
from statistics import NormalDist
from typing import Any

import numpy as np

from dcsim.errors import UserError
from dcsim.scenario.arrival_tables import JobClass, Poisson
from dcsim.scenario.arrivals import Episode, Extremes, Jobs, PoissonArrivals, draw_priorities
from dcsim.scenario.config import Config
from dcsim.scenario.config_tables import MAX_JOBS
from dcsim.scenario.fields import cycle
from dcsim.scenario.fleet import Machines
from dcsim.scenario.needs import Hardware, Tasks, scarcest, shape

POOL = 8000  # tasks, which stand for all of the classes' jobs
GOLDEN = (5**0.5 - 1) / 2


def tasks_of(classes: Sequence[JobClass], config: Config) -> Tasks:
    """Return tasks in the classes' shares, with durations at evenly spaced quantiles."""
    shares = np.array([each.share for each in classes])
    counts = np.maximum(1, np.rint(POOL * shares / shares.sum())).astype(int)
    normal = [NormalDist().inv_cdf((n + 0.5) / count) for count in counts for n in range(count)]

    def column(key: str) -> np.ndarray:
        values = (getattr(each, key) for each in classes)
        return np.repeat([config.arrivals.slack_s if v is None else v for v in values], counts)

    duration_s = np.minimum(
        column("duration_s") * np.exp(column("spread") * normal), column("longest_s")
    )
    return Tasks(
        duration_s=duration_s,
        cores=column("cores"),
        instances=column("pieces"),
        memory_gib=column("memory_gib"),
        gpus=column("gpus"),
        estimate_s=duration_s * column("overestimate") ** (np.arange(len(normal)) * GOLDEN % 1),
        gang=np.ones(len(normal), bool),
        slack_s=column("slack_s"),
    )


class ClassArrivals(PoissonArrivals):
    """Poisson arrivals that ask for `load` times the resource that they need most of."""

    def __init__(self, config: Config, settings: Poisson, fleet: Sequence[Machines]) -> None:
        super().__init__(config, settings, [machines.total_cores for machines in fleet])
        self.pool = pool = shape(
            tasks_of(settings.classes, config), config, Hardware.of(config, fleet)
        )
        evenly = np.full(len(pool.cores), 1 / len(pool.cores))
        loads = np.multiply(cycle(settings.load, len(fleet)), config.job_scales)
        self.rates = loads / [scarcest(pool, evenly, [machines]) for machines in fleet]
        self.per_tick, self.needs = float(self.rates.sum()), pool.needs
        self.mean_work = float(np.mean(pool.cores * pool.duration)) * config.tick_s / 3600
        self.ticks_left = float(
            np.average((pool.duration - 1) / 2, weights=pool.cores * pool.duration)
        )
        self.extremes = Extremes(pool.cores.max(), int(pool.duration.max()), settings.high_priority)

    def at(self, ticks: np.ndarray, rng: np.random.Generator) -> Jobs:
        pool, count = self.pool, len(ticks)
        rows = rng.integers(len(pool.cores), size=count)
        priority = draw_priorities(self.mix, rng, count)
        draws = rng.random(count, np.float32)
        return Jobs(
            ticks, pool.cores[rows], pool.duration[rows], priority, draws, pool.needs.take(rows)
        )


class Requests:
    """All the tasks in a random order and then draws from them, until they ask for `load` times
    the cluster's GPUs, or its cores if it has none (Weng et al. 2023, section 6.1)."""

    ticks_left = 0.0
    needs: Any

    def __init__(self, config: Config, tasks: Tasks, fleet: Sequence[Machines]) -> None:
        hardware, self.alterations = Hardware.of(config, fleet), dict[str, float]()
        pool, key = shape(tasks, config, hardware), "gpus" if hardware.has_gpus else "cores"
        if pool.copies.sum() > MAX_JOBS:
            raise UserError(f"arrivals.stay takes up to {MAX_JOBS:,} jobs: use fewer of them")
        if not pool.cores.any():
            raise UserError(
                "arrivals.stay fills the machines' GPUs, so it needs jobs, some of them with gpus: "
                "to pack cores, give a sites.inventory without GPUs"
            )
        self.sizes, self.needs = pool.cores.repeat(pool.copies), pool.needs.repeat(pool.copies)
        loads = np.multiply(
            cycle(getattr(config.arrivals, "load", ()), len(fleet)), config.job_scales
        )
        asked = loads * [machines.column(key).sum() for machines in fleet]
        self.asked, self.edges = asked.sum(), np.cumsum(asked)[:-1]
        self.per_tick = self.asked / self.sizes.mean()
        self.mean_work = float(self.sizes.mean()) * config.tick_s / 3600
        self.extremes = Extremes(float(self.sizes.max()), 1, 1)

    def draw(
        self, episode: Episode, start_s: int, ticks: range, sites: Sequence[int]
    ) -> list[Jobs]:
        rng, count = episode.stream(None), len(self.sizes)
        rows = rng.permutation(count)
        while (asked := np.cumsum(self.sizes[rows]))[-1] <= self.asked:
            rows = np.append(rows, rng.integers(count, size=len(rows)))
        rows = rows[: np.searchsorted(asked, self.asked, "right")]
        ones, draws = np.ones(len(rows)), rng.random(len(rows), np.float32)
        jobs = Jobs(0 * ones, self.sizes[rows], ones, ones, draws, self.needs.take(rows))
        return jobs.split(np.searchsorted(self.edges, rng.random(len(rows)) * self.asked), sites)
