"""Episodes drawn from a table of real jobs, at random moments and scaled to a load."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dcsim.errors import UserError
from dcsim.scenario.arrival_tables import TableJobs
from dcsim.scenario.arrivals import (
    Episode,
    Extremes,
    Jobs,
    draw_priorities,
    offered_cores,
    ticks_left,
)
from dcsim.scenario.config import Config
from dcsim.scenario.config_tables import MAX_JOBS
from dcsim.scenario.fleet import CORE_STEP, Machines, whole_steps
from dcsim.scenario.needs import Hardware, scarcest, shape
from dcsim.scenario.recorded import PIECE_SHARE, tasks_in
from dcsim.scenario.streams import Purpose
from trace_tools.durations import format_moment
from trace_tools.job_table import JobTable

THINNEST_PART = 0.001  # of the tasks; scaling fewer up to the load would replay nothing real


@dataclass(frozen=True)
class Part:
    """The stretch of the table that training, or testing, replays over and over."""

    first_row: int
    period_s: int
    arrival_s: np.ndarray  # [tasks] from the start of the stretch
    due: np.ndarray  # [tasks + 1] how many jobs are due before each task, after scaling
    scale: float

    def due_by(self, time_s: int) -> float:
        laps, within_s = divmod(time_s, self.period_s)
        return float(laps * self.due[-1] + self.due[np.searchsorted(self.arrival_s, within_s)])


class ReplayedArrivals:
    """A task becomes equal jobs that a machine can hold, lasting whole ticks.

    Scaling keeps the same share of every burst: an episode takes the jobs at evenly spaced points,
    from a random first one, along the running count of jobs due.
    """

    def __init__(
        self,
        config: Config,
        settings: TableJobs,
        table: JobTable,
        sizes: Sequence[Sequence[float]],
        fleet: Sequence[Machines],
        test_share: float,
        longest: int,
    ) -> None:
        self.config, self.settings, self.priority = config, settings, table.priority
        self.tick_h = config.tick_s / 3600
        largest = settings.largest_cores or PIECE_SHARE * min(config.sites.cores or map(min, sizes))
        task_cores = table.cores * table.instances
        self.needs, pressure = None, 1.0  # on the scarcest resource, against that on the cores
        if config.has_resources:
            shaped = shape(tasks_in(table, slice(None)), config, Hardware.of(config, fleet))
            self.cores, rounded, self.pieces, self.needs, split = shaped
            task_cores, largest = self.cores * self.pieces, float(self.cores.max())
            longest = int(rounded.max()) if config.queues else longest
            pressure = scarcest(shaped, self.pieces, fleet) * sum(map(sum, sizes))
            pressure /= float(task_cores @ rounded)
        else:
            self.pieces = np.ceil(task_cores / largest)
            self.cores = np.maximum(whole_steps(task_cores / self.pieces), CORE_STEP)
            rounded = np.maximum(1, np.ceil(table.duration_s / config.tick_s))
            split = self.pieces > 1
        self.duration = np.minimum(rounded, longest)
        self.ticks_left = ticks_left(rounded, task_cores)
        self.work = self.pieces * self.cores * self.duration * self.tick_h

        site_cores = list(map(sum, sizes))
        offered = offered_cores(config, settings.load or [1], site_cores)
        if not offered.any():
            raise UserError("arrivals.load or scale is 0 at every site: there is nothing to replay")
        self.origin_edges = np.cumsum(offered / offered.sum())[:-1]
        first_s, end_s = int(table.arrival_s[0]), int(table.arrival_s[-1]) + 1
        middle_s = end_s - round(test_share * (end_s - first_s))
        self.growth = float(offered.sum() / sum(site_cores))  # of the table's own rate
        target = offered.sum() / pressure if settings.load else None
        self.test = self._part(table, middle_s, end_s, target)
        self.train = self._part(table, first_s, middle_s, target) if test_share < 1 else self.test

        top = settings.high_priority if table.priority is None else table.priority.max()
        self.extremes = Extremes(largest + CORE_STEP, int(self.duration.max()), max(1, float(top)))
        per_s = max(part.due[-1] / part.period_s for part in (self.train, self.test))
        self.per_tick = float(per_s * config.tick_s)
        training = slice(self.test.first_row or None)
        self.mean_work = float(self.work[training].sum() / self.pieces[training].sum())

        recorded = task_cores * table.duration_s / 3600
        whole = max(float(recorded.sum()), 1e-9)
        self.alterations = {
            "split_share": float(recorded[split].sum()) / whole,
            "rounded_up_share": max(0.0, float(task_cores @ rounded) * self.tick_h / whole - 1),
            "cut_share": float(task_cores @ (rounded - self.duration)) * self.tick_h / whole,
            "train_scale": self.train.scale,
            "test_scale": self.test.scale,
        }

    def _part(self, table: JobTable, start_s: int, end_s: int, cores: float | None) -> Part:
        rows = slice(*np.searchsorted(table.arrival_s, [start_s, end_s]).tolist())
        if (tasks := rows.stop - rows.start) <= len(table) * THINNEST_PART:
            raise UserError(
                f"{self.settings.table} can't be split in time for training and testing: "
                f"{format_moment(start_s)} to {format_moment(end_s)} holds only {tasks} of its "
                f"{len(table):,} tasks. It is too short, or a stray arrival time stretches it: "
                "remove such rows"
            )
        period_s = end_s - start_s
        work = float(self.work[rows].sum())
        scale = self.growth if cores is None else float(cores * period_s / 3600 / work)
        due = np.concatenate([[0], np.cumsum(self.pieces[rows]) * scale])
        return Part(rows.start, period_s, table.arrival_s[rows] - start_s, due, scale)

    def draw(
        self, episode: Episode, start_s: int, ticks: range, sites: Sequence[int]
    ) -> list[Jobs]:
        config, rng = self.config, episode.stream(None)
        part = self.test if episode.purpose == Purpose.TEST else self.train
        offset_s = int(rng.integers(part.period_s))
        first, end = (
            part.due_by(offset_s + tick * config.tick_s) for tick in (ticks.start, ticks.stop)
        )
        if end - first > MAX_JOBS:
            raise UserError(
                f"a burst in {self.settings.table} would give an episode {end - first:,.0f} jobs, "
                f"and the limit is {MAX_JOBS:,}: remove its tasks, or lower the load"
            )
        laps, points = np.divmod(np.arange(first + rng.random(), end), part.due[-1])
        tasks = np.searchsorted(part.due, points, side="right") - 1
        time_s = laps * part.period_s + part.arrival_s[tasks] - offset_s

        rows, count = part.first_row + tasks, len(tasks)
        drawn = draw_priorities(self.settings, rng, count)
        jobs = Jobs(
            tick=np.clip(time_s // config.tick_s, ticks.start, ticks.stop - 1),
            cores=self.cores[rows],
            duration=self.duration[rows],
            priority=drawn if self.priority is None else self.priority[rows],
            draw=rng.random(count, np.float32),
            needs=None if self.needs is None else self.needs.take(rows),
        )
        return jobs.split(np.searchsorted(self.origin_edges, rng.random(count), "right"), sites)
