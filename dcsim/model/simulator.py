"""A scenario's data, loaded for one site or for all, from which batches of episodes start."""

from collections.abc import Sequence
from functools import cache, partial

import numpy as np

from dcsim.model import layout, records
from dcsim.model.arrivals import Episode
from dcsim.model.batch import Batch
from dcsim.model.compiled import compiled
from dcsim.model.energy import tariff_table
from dcsim.model.records import World
from dcsim.model.scenario import Scenario, Span
from dcsim.model.streams import Purpose
from trace_tools.resample import resample


def _ring(longest: int) -> int:
    return 1 << int(longest).bit_length()


class Simulator:
    """Runs every site of a scenario or, given `site`, only that one, on its own machines' data."""

    def __init__(self, scenario: Scenario, site: int | None = None) -> None:
        self.scenario = scenario
        self.config = config = scenario.config
        everyone = range(config.site_count)
        self.sites = everyone if site is None else range(site, site + 1)
        self.arrivals = scenario.arrivals
        self.filled_shares: dict[Span, float] = {}
        self._site_table = layout.site_table(config, self.sites if config.holds else everyone)
        self._links = layout.link_table(config)
        self.window = layout.window_ticks(config)
        self._rules = layout.rule_record(config, self.sites, scenario.train_s[0])
        self._outages = layout.outage_table(config)
        self._tariffs = cache(partial(tariff_table, config, scenario.signals))
        self._spare: dict[Span, np.ndarray] = {}

    def spare(self, purpose: Purpose) -> np.ndarray:
        """Return the cores that the background leaves, [ticks of the span, own machines]."""
        span_s = self.scenario.span_s(purpose)
        if span_s not in self._spare:
            self._spare[span_s] = self._load(span_s)
        return self._spare[span_s]

    def _load(self, span_s: Span) -> np.ndarray:
        by_site = [self.scenario.machine_ids[site] for site in self.sites]
        ids = list(dict.fromkeys(machine for site in by_site for machine in site))
        grid = resample(self.scenario.open_series(), ids, *span_s, self.config.tick_s)
        self.filled_shares[span_s] = grid.filled_share
        columns = {machine: column for column, machine in enumerate(ids)}
        spare = []
        for site, machines in zip(self.sites, by_site, strict=True):
            idle = 1 - grid.cpu_pct[:, [columns[machine] for machine in machines]] / 100
            cores = records.whole_steps(idle * np.float32(self._site_table[site]["machine_cores"]))
            # Rotating within the span keeps test moments out of every site's training.
            spare.append(np.roll(cores, self.config.shift_ticks[site], axis=0))
        return np.ascontiguousarray(np.hstack(spare), np.float32)

    def start(
        self,
        episodes: Sequence[Episode],
        spare: np.ndarray | None = None,
        keep_views: bool = False,
        keep_log: bool = False,
    ) -> Batch:
        """Draw the jobs of episodes that share a span. `spare` stands in for `self.spare`."""
        purpose, count, hosted = episodes[0].purpose, len(episodes), len(self.sites)
        spare = self.spare(purpose) if spare is None else spare
        sites, machines = self.config.site_count, spare.shape[1]
        if not len(spare) or machines != self._site_table["end_machine"][-1]:
            raise ValueError(f"a background of shape {spare.shape} does not fit these sites")
        rules = self._rules.copy()
        rules["keeps_views"] = keep_views

        clocks = np.zeros(count, records.CLOCK)
        lanes = np.zeros((count, sites), records.LANE)
        jobs = self._draw(episodes, clocks, lanes)

        longest = min(self.arrivals.extremes.duration, rules["end_tick"])
        lag = self._links["delay"].max() + self.window if rules["holds"] else 0
        views, alone = len(jobs) if keep_views else count, hosted < sites
        world = World(
            rules=rules,
            counts=np.zeros(3, np.int64),
            sites=self._site_table,
            links=self._links,
            outages=self._outages,
            tariffs=self._tariffs(self.scenario.span_s(purpose)),
            spare=spare,
            clocks=clocks,
            lanes=lanes,
            held=np.zeros((count, machines), np.float32),
            room=np.zeros((count, machines), np.float32),
            ending=np.zeros((count, _ring(longest), machines), np.float32),
            landing=np.zeros((count, _ring(lag), sites), records.QUEUE),
            reports=np.zeros(
                (count, _ring(lag // rules["report_every"] + 1), sites), records.REPORT
            ),
            jobs=jobs,
            offloads=np.zeros(len(jobs) * alone, records.JOB),
            posted=np.zeros(count * self.window * alone, records.REPORT),
            log=np.zeros((count, hosted, self.config.ticks * keep_log), records.TICK),
            job_views=np.zeros(views, records.JOB_VIEW),
            site_views=np.zeros((views, sites), records.SITE_VIEW),
            cpu_views=np.zeros((views, 0 if rules["holds"] else machines), np.float32),
        )
        return Batch(world)

    def replace(self, batch: Batch, place: int, episode: Episode) -> None:
        """Start another episode in one place of a batch, and leave the others as they are."""
        here = slice(place, place + 1)
        jobs = self._draw([episode], batch.world.clocks[here], batch.world.lanes[here])
        batch.restart_with(place, jobs)

    def _draw(
        self, episodes: Sequence[Episode], clocks: np.ndarray, lanes: np.ndarray
    ) -> np.ndarray:
        """Return the jobs by episode and site. Set each clock's start and each lane's rows."""
        first_s = self.scenario.span_s(episodes[0].purpose)[0]
        starts_s = [self.scenario.start_s(episode.purpose, episode.number) for episode in episodes]
        clocks["start"] = [(start_s - first_s) // self.config.tick_s for start_s in starts_s]
        lists = [
            jobs
            for episode, start_s in zip(episodes, starts_s, strict=True)
            for jobs in self.arrivals.draw(episode, start_s, self.sites)
        ]
        sizes = np.array([len(jobs.tick) for jobs in lists]).reshape(len(episodes), -1)
        ends, hosted = np.cumsum(sizes).reshape(sizes.shape), slice(self.sites[0], self.sites.stop)
        lanes["first_job"][:, hosted], lanes["end_job"][:, hosted] = ends - sizes, ends
        table = np.empty(ends[-1, -1], records.JOB)
        columns = (np.concatenate(column, dtype=float) for column in zip(*lists, strict=True))
        _fill(table, lanes, *columns)
        return table


@compiled
def _fill(
    table: np.ndarray,
    lanes: np.ndarray,
    tick: np.ndarray,
    cores: np.ndarray,
    duration: np.ndarray,
    priority: np.ndarray,
    draw: np.ndarray,
) -> None:
    for episode in range(lanes.shape[0]):
        for site in range(lanes.shape[1]):
            lane = lanes[episode, site]
            for row in range(lane.first_job, lane.end_job):
                job = table[row]
                job.episode, job.origin, job.index = episode, site, row - lane.first_job
                job.tick, job.cores, job.duration = tick[row], cores[row], duration[row]
                job.priority, job.draw = priority[row], draw[row]
                job.destination = job.machine = job.outcome = job.behind = records.NONE
                job.served = job.reward = 0
