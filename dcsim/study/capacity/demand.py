"""What the services and the jobs ask for over the span, whatever the machines and the policy."""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from dcsim.model.cluster.bound import work_by
from dcsim.model.layout import link_table
from dcsim.scenario.arrivals import Episode, Jobs
from dcsim.scenario.background import Services
from dcsim.scenario.config_tables import Outage
from dcsim.scenario.needs import CARD
from dcsim.scenario.scenario import Scenario
from dcsim.scenario.streams import Purpose
from dcsim.study.capacity.targets import Target
from trace_tools.durations import is_dated

RESOURCES = ("cores", "memory_gib", "gpus")
MOST_STEPS = 10_000  # of the curves
BUSIEST = (1, 1 / 2, 1 / 4, 1 / 16)  # the shares of the time that a bound looks at
MARKOV = 20  # at most one job in so many waits that many times the mean


def _sizes(jobs: Jobs) -> np.ndarray:
    """Return [RESOURCES, jobs]."""
    if (needs := jobs.needs) is None:
        return np.outer([1, 0, 0], jobs.cores)
    each = needs["each_cores"], needs["each_memory"], needs["each_gpus"] / CARD
    return np.array(each, float) * needs["pieces"]


class Demand:
    """Over the days that count. A job asks for its size from the moment that it arrives."""

    def __init__(self, scenario: Scenario) -> None:
        self.scenario, self.config = scenario, scenario.config
        span_s, services = scenario.span_s(Purpose.TEST), Services(scenario)
        self.load_step_s = scenario.load_step_s(span_s)
        cores = [services.demand(site, span_s) for site in range(self.config.site_count)]
        first = (scenario.test_s[0] - span_s[0]) // self.load_step_s
        self.services = np.column_stack(cores)[first:]  # [steps of the background, K] cores
        self.filled_shares = services.filled_shares

    @cached_property
    def step_s(self) -> int:
        (start_s, end_s), has_services = self.scenario.test_s, len(self.services) > 1
        finest_s = self.load_step_s if has_services else self.config.tick_s
        return finest_s * math.ceil((end_s - start_s) / finest_s / MOST_STEPS)

    @property
    def times_s(self) -> np.ndarray:
        return np.arange(*self.scenario.test_s, self.step_s)

    @property
    def service_curve(self) -> np.ndarray:
        """[steps, K] the most cores in each step."""
        rows = (self.times_s - self.times_s[0]) // self.load_step_s
        return np.maximum.reduceat(self.services, rows)

    @cached_property
    def job_curves(self) -> np.ndarray:
        """[RESOURCES, steps, K] the mean in each step, by the jobs' origin."""
        scenario, times_s, tick_s = self.scenario, self.times_s, self.config.tick_s
        curves = np.zeros((len(RESOURCES), len(times_s), self.config.site_count))
        ticks = scenario.timing(Purpose.TEST).ticks
        for number in range(1 if self.config.arrivals.stay else scenario.parts(Purpose.TEST)):
            begins = (times_s - scenario.start_s(Purpose.TEST, number)) // tick_s
            rows = (begins >= 0) & (begins < ticks)
            if not rows.any():
                continue
            edges = np.append(begins[rows], min(begins[rows][-1] + self.step_s // tick_s, ticks))
            for site, jobs in enumerate(self._jobs(number)):
                for curve, sizes in zip(curves, _sizes(jobs), strict=True):
                    if sizes.any():
                        work = work_by(edges, jobs.tick, jobs.duration, sizes)
                        curve[rows, site] = (np.diff(work) / np.diff(edges)).clip(0)
        return curves

    @property
    def curves(self) -> np.ndarray:
        """[RESOURCES, steps, K] the services' and the jobs' together."""
        return self.job_curves + np.multiply.outer([1, 0, 0], self.service_curve)

    def _jobs(self, number: int) -> list[Jobs]:
        scenario = self.scenario
        return scenario.arrivals.draw(
            Episode(self.config.seed, Purpose.TEST, number),
            scenario.start_s(Purpose.TEST, number),
            scenario.timing(Purpose.TEST).played,
            range(self.config.site_count),
        )

    def worst_start_s(self, duration_s: int, cores: float = math.inf) -> int:
        """Return the start of the stretch in which the services lack most on so many cores.

        If they lack none, it is their busiest stretch that has their peak in it. Without services,
        the jobs' cores decide.
        """
        total, step_s = self.services.sum(axis=1), self.load_step_s
        if not total.any():
            total, step_s, cores = self.job_curves[0].sum(axis=1), self.step_s, math.inf
        steps, peak, starts = max(1, duration_s // step_s), total.argmax(), np.arange(len(total))
        each = len(total) if self.scenario.record else max(1, self.config.episode_s // step_s)
        ends = np.minimum(starts + steps, np.minimum(starts - starts % each + each, len(total)))
        if total[peak] > cores:
            total = (total - cores).clip(0)
        else:
            has_peak = (starts <= peak) & (peak < ends)
            starts, ends = starts[has_peak], ends[has_peak]
        sums = np.append(0, total.cumsum())
        return self.scenario.test_s[0] + step_s * int(starts[np.argmax(sums[ends] - sums[starts])])

    def outage(self, site: int, start_s: int, duration_s: int) -> Outage:
        """Without dates or a record, every episode has the outage at that time."""
        scenario = self.scenario
        if scenario.record and not is_dated(start_s):
            start_s -= scenario.train_s[0]
        elif not is_dated(start_s):
            start_s = (start_s - scenario.test_s[0]) % self.config.episode_s
        return Outage.model_construct(site=site, start_s=start_s, duration_s=duration_s)

    def least_sizes(self, targets: Sequence[Target], episodes: int) -> np.ndarray:
        """Return [RESOURCES] what all sites together need to meet the targets, under any policy.

        In the busiest share of the time they must hold the services, and the work that each job
        does then however long a target lets it wait, less the largest jobs that the target excuses.
        """
        scenario, least = self.scenario, np.zeros(len(RESOURCES))
        if not self.config.holds or self.config.arrivals.stay:
            return least
        drawn = [jobs for number in range(episodes) for jobs in self._jobs(number)]
        sizes, ticks = np.hstack(list(map(_sizes, drawn))), scenario.timing(Purpose.TEST).ticks
        tick, duration = (
            np.concatenate([getattr(j, k) for j in drawn]) for k in ("tick", "duration")
        )
        starts = np.subtract(scenario.starts_s(Purpose.TEST, range(episodes)), scenario.test_s[0])
        starts //= self.config.tick_s
        origin = starts.repeat(self.config.site_count).repeat([len(jobs.tick) for jobs in drawn])
        counted, cores = (tick >= 0) & (tick < ticks), self.curves[0].sum(axis=1)
        for share in BUSIEST:
            busy = cores >= np.quantile(cores, 1 - share)
            length = self._summed(busy, starts, starts + ticks).sum()
            services = self._summed(busy * self._least_services, starts, starts + ticks).sum()
            for wait, jobs_excused, work_excused in self._allowances(targets, drawn, duration):
                ends = np.minimum(tick + duration + (wait if share == 1 else 0), ticks)
                work = sizes * self._summed(busy, origin + tick + wait, origin + ends).clip(0)
                work = np.sort(work[:, counted])
                kept = max(0, work.shape[1] - math.ceil(jobs_excused * work.shape[1]) - 1)
                done = work[:, :kept].sum(axis=1) - work_excused * (sizes @ duration)
                done = done.clip(0) * ([1, 0, 0] if work_excused else 1)
                least = np.maximum(least, np.add(done, [services, 0, 0]) / (length or 1))
        return least

    @property
    def _least_services(self) -> np.ndarray:
        rows = (self.times_s - self.times_s[0]) // self.load_step_s
        return np.minimum.reduceat(self.services.sum(axis=1), rows)

    def _summed(self, values: np.ndarray, first: np.ndarray, end: np.ndarray) -> np.ndarray:
        """Add up a value for each step over ranges of the span's ticks."""
        (start_s, end_s), tick_s = self.scenario.test_s, self.config.tick_s
        edges = (np.append(self.times_s, end_s) - start_s) / tick_s
        sums = np.append(0, np.cumsum(values * np.diff(edges)))
        return np.interp(end, edges, sums) - np.interp(first, edges, sums)

    def _allowances(
        self, targets: Sequence[Target], drawn: Sequence[Jobs], duration: np.ndarray
    ) -> Iterator[tuple[np.ndarray | float, float, float]]:
        """Yield the ticks that jobs may wait, and the shares of jobs and of work that need not."""
        config, delay = self.config, int(link_table(self.config)["delay"].max())
        for target in targets:
            name, limit = target.metric.name, target.limit
            if target.metric.quantile is not None:
                yield limit / config.tick_s, 1 - target.metric.quantile, 0
            elif name == "wait_mean_s":
                yield MARKOV * limit / config.tick_s, 1 / MARKOV, 0
            elif name == "late_share" and (
                needs := [j.needs for j in drawn if j.needs is not None]
            ):
                yield (np.concatenate(needs)["deadline"] - duration).clip(0), limit, 0
            elif name == "served_share" and not config.queues:
                yield delay, 0, 1 - limit
            elif name == "jobs_served_share" and not config.queues:
                yield delay, 1 - limit, 0
