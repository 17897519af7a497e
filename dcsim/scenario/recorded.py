"""A job table replayed as it was recorded: each job at its own site, time and size."""

from collections.abc import Sequence
from copy import copy
from functools import lru_cache
from pathlib import Path
from typing import Self

import numpy as np

from dcsim.errors import UserError
from dcsim.scenario.arrival_tables import TableJobs
from dcsim.scenario.arrivals import (
    MAX_DURATION_TICKS,
    Episode,
    Extremes,
    Jobs,
    draw_priorities,
    ticks_left,
)
from dcsim.scenario.config import Config
from dcsim.scenario.fields import DAY_S, Span, cycle
from dcsim.scenario.fleet import CORE_STEP, Machines, whole_steps
from dcsim.scenario.needs import Hardware, Tasks, shape
from dcsim.scenario.streams import Purpose, stream
from trace_tools.durations import is_dated
from trace_tools.job_table import JobTable
from trace_tools.machine import site_key

PIECE_SHARE = 0.25  # of the smallest machine: one with background never has room for a whole one
UNNAMED = -2  # as a task's site
# Past these, a difference of times would wrap around or a reward overflow float32.
LARGEST = {"arrival_s": 1e15, "duration_s": 1e19, "cores": 1e19, "priority": 1e19}
GOLDEN = (5**0.5 - 1) / 2

NOWHERE = -1


def open_table(path: str) -> JobTable:
    """Read a job table, or return the one just read if its file is unchanged."""
    file = Path(path).absolute()
    if not file.is_file():
        return JobTable.open(path)  # which says what is wrong
    return _open_table(file, file.stat().st_ctime_ns, file.stat().st_size)


@lru_cache(maxsize=1)
def _open_table(file: Path, changed_ns: int, size: int) -> JobTable:
    table = JobTable.open(file)
    for name, values in table.columns.items():
        farthest = max(float(values.min()), float(values.max()), key=abs)
        if name in LARGEST and abs(farthest) > LARGEST[name]:
            raise UserError(
                f"{file} has a task whose {name} is {farthest:g}, and the limit is "
                f"{LARGEST[name]:g}: remove it, or import the table with the right unit"
            )
    return table


def has_dates(table: JobTable) -> bool:
    return is_dated(int(table.arrival_s[len(table) // 2]))


def arrival_times_s(config: Config, table: JobTable) -> np.ndarray:
    """Return when each task arrives on the trace's clock."""
    start_s = getattr(config.arrivals, "start_s", None)
    if start_s is None:
        return table.arrival_s
    first_day_s = table.arrival_s[0] // DAY_S * DAY_S if has_dates(table) else 0
    return table.arrival_s - first_day_s + start_s


def extent_s(config: Config, table: JobTable) -> Span:
    arrival_s = arrival_times_s(config, table)
    return int(arrival_s[0]), int(arrival_s[-1]) + 1


def _within(arrival_s: np.ndarray, table: JobTable, span_s: Span) -> np.ndarray:
    """Say which tasks arrive in a span, or are still running when it starts."""
    running = arrival_s + table.duration_s > span_s[0]
    return (running | (arrival_s >= span_s[0])) & (arrival_s < span_s[1])


def history_s(config: Config, table: JobTable, span_s: Span) -> int:
    """Return how long before the span its first task arrives, in whole ticks."""
    arrival_s = arrival_times_s(config, table)
    before_s = span_s[0] - int(arrival_s[_within(arrival_s, table, span_s)].min(initial=span_s[0]))
    return before_s + -before_s % config.tick_s


def tasks_in(table: JobTable, rows: np.ndarray | slice, early_s: np.ndarray | int = 0) -> Tasks:
    """Return some rows of a table, whose ticks begin `early_s` after they arrive."""
    columns = {key: values[rows] for key, values in table.columns.items() if key in Tasks._fields}
    if table.deadline_s is not None:
        columns["deadline_s"] = columns["deadline_s"] - table.arrival_s[rows] - early_s
    return Tasks(**columns, gpu_model_names=table.gpu_model_names)


class RecordedArrivals:
    """Each instance of a task is a job. Only one that is larger than every machine is split.

    A held job arrives in the tick in which it was submitted. A queued one can't start before
    that moment, and so arrives at the start of the next.
    """

    def __init__(
        self,
        config: Config,
        settings: TableJobs,
        table: JobTable,
        sizes: Sequence[Sequence[float]],
        fleet: Sequence[Machines],
        span_s: Span,
    ) -> None:
        self.config, self.table, self.training_end_s = config, table, span_s[1]
        rng = stream(config.seed, Purpose.RECORD, None, 0)
        arrival_s = arrival_times_s(config, table)
        named, within = _named_sites(config, table), _within(arrival_s, table, span_s)
        edges = np.cumsum(list(map(sum, sizes)))
        drawn = np.searchsorted(edges[:-1], rng.random(len(table)) * edges[-1], "right")
        priority = draw_priorities(settings, rng, len(table))
        self.rows = np.flatnonzero(within & (named != NOWHERE))
        if not len(self.rows):
            raise UserError(f"{settings.table} has no job at these sites within the span")
        rows = self.rows if len(self.rows) < len(table) else slice(None)  # which copies nothing
        self.arrival_s = arrival_s[rows]
        self.site = np.where(named == UNNAMED, drawn, named)[rows].astype(np.int8)
        self.priority = (priority if table.priority is None else table.priority)[rows]
        del drawn, priority

        early_s = (span_s[0] - self.arrival_s) % config.tick_s * config.queues
        self.arrival_s, self.needs = self.arrival_s + early_s, None
        cores, instances = table.cores[rows], table.instances[rows]
        if config.has_resources:
            slack_s = (settings.slack_s - early_s).clip(0)  # what is left once its tick begins
            tasks = tasks_in(table, rows, early_s)._replace(slack_s=slack_s)
            shaped = shape(tasks, config, Hardware.of(config, fleet))
            self.cores, self.duration, jobs, self.needs, split = shaped
            self.needs["early_s"], cores = early_s, self.cores * jobs / instances
        else:
            pieces = _pieces(config, settings, sizes, cores)
            self.cores = np.maximum(whole_steps(cores / pieces), CORE_STEP)
            self.duration = np.maximum(1, np.ceil(table.duration_s[rows] / config.tick_s))
            jobs, split = instances * pieces, pieces > 1
        if self.duration.max() > MAX_DURATION_TICKS:
            raise UserError(
                f"{settings.table} has a job of decades: remove it, or lengthen the tick"
            )
        work = self.cores * self.duration * config.tick_s / 3600
        self.copies = _scaled(jobs, np.take(config.job_scales, self.site), self.site, work)

        ticks = (span_s[1] - min(span_s[0], self.arrival_s[0])) / config.tick_s
        self.per_tick = float(self.copies.sum()) / ticks
        self.ticks_left = ticks_left(self.duration, self.cores * jobs)
        top = max(1, float(self.priority.max()))
        self.extremes = Extremes(float(self.cores.max()), int(self.duration.max()), top)
        self._jobs, self._untils = jobs, dict[int, Self]()
        self.mean_work = self._mean_work()

        at_home = np.multiply(
            cycle(config.sites.cores or list(map(max, sizes)), len(sizes)), config.background.limit
        )
        at_home += CORE_STEP if config.background.source == "none" else 0
        too_large = self.cores >= np.take(at_home, self.site)
        recorded = cores * instances * table.duration_s[rows] / 3600
        whole = max(float(recorded.sum()), 1e-9)
        self.alterations = {
            "split_share": float(recorded[split].sum()) / whole,
            "rounded_up_share": float(work @ jobs) / whole - 1,
            "too_large": 0 if config.has_resources else int(np.count_nonzero(too_large)),
            "tasks": len(self.rows),
            "outside_span": int(np.count_nonzero(~within)),
            "at_other_sites": int(np.count_nonzero(within & (named == NOWHERE))),
            "without_site": int(np.count_nonzero(within & (named == UNNAMED))),
        }

    def _mean_work(self) -> float:
        rows = slice(int(np.searchsorted(self.arrival_s, self.training_end_s)) or None)
        work = self.cores[rows] * self.duration[rows] * self.config.tick_s / 3600
        return float(np.average(work, weights=self._jobs[rows]))

    def until(self, training_end_s: int) -> Self:
        """Return the same jobs, of which training sees only those before this moment."""
        if training_end_s not in self._untils:
            self._untils[training_end_s] = own = copy(self)
            own.training_end_s, own._untils = training_end_s, {}
            own.mean_work = own._mean_work()
        return self._untils[training_end_s]

    def arrive_within(self, span_s: Span) -> bool:
        first, end = np.searchsorted(self.arrival_s, span_s)
        return bool(first < end)

    def tasks(self, purpose: Purpose, start_s: int, ticks: range, site: int) -> np.ndarray:
        """Return the task, as a position in `rows`, of each of a site's jobs in an episode."""
        first_s, end_s = (start_s + tick * self.config.tick_s for tick in (ticks.start, ticks.stop))
        if purpose != Purpose.TEST:
            end_s = min(end_s, self.training_end_s)
        elif self.config.queues:  # those submitted in the last tick
            end_s += 1
        first, end = np.searchsorted(self.arrival_s, [first_s, end_s])
        own = first + np.flatnonzero(self.site[first:end] == site)
        if purpose != Purpose.TEST and self.needs is not None and self.config.queues:
            lives = self.duration[own] + self.needs["latest"][own].clip(0)
            own = own[self.arrival_s[own] + lives * self.config.tick_s >= start_s]  # still about
        return own.repeat(self.copies[own].astype(np.int64))

    def draw(
        self, episode: Episode, start_s: int, ticks: range, sites: Sequence[int]
    ) -> list[Jobs]:
        def jobs(site: int) -> Jobs:
            tasks = self.tasks(episode.purpose, start_s, ticks, site)
            return Jobs(
                tick=(self.arrival_s[tasks] - start_s) // self.config.tick_s,
                cores=self.cores[tasks],
                duration=self.duration[tasks],
                priority=self.priority[tasks],
                draw=episode.stream(site).random(len(tasks), np.float32),
                needs=None if self.needs is None else self.needs.take(tasks),
            )

        return list(map(jobs, sites))


def _pieces(
    config: Config, settings: TableJobs, sizes: Sequence[Sequence[float]], cores: np.ndarray
) -> np.ndarray:
    """Return the independent jobs that each instance makes, where jobs have only cores."""
    machines = config.sites.cores or [size for site in sizes for size in site]
    largest = settings.largest_cores or config.background.limit * max(machines)
    piece = settings.largest_cores or PIECE_SHARE * config.background.limit * min(machines)
    return np.where(cores > largest, np.ceil(cores / piece), 1)


def _named_sites(config: Config, table: JobTable) -> np.ndarray:
    """Return each task's site: UNNAMED if it has none, and NOWHERE if the scenario lacks it."""
    if table.site is None:
        return np.full(len(table), UNNAMED if config.site_count > 1 else 0)
    numbers = {"": UNNAMED} | {site_key(name): n for n, name in enumerate(config.site_names)}
    return np.take([numbers.get(site_key(name), NOWHERE) for name in table.site_names], table.site)


def _scaled(jobs: np.ndarray, scale: np.ndarray, site: np.ndarray, work: np.ndarray) -> np.ndarray:
    """Repeat or drop jobs evenly over each site's sizes. A larger scale keeps a smaller one's."""
    if np.all(scale == 1):
        return jobs
    phase = np.empty(len(jobs))
    phase[np.lexsort((work, site))] = (np.arange(len(jobs)) * GOLDEN + 0.5) % 1
    return np.floor(jobs * scale + phase)
