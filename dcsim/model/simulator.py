"""A scenario's data, loaded for one site or for all, from which batches of episodes start."""

from collections import deque
from collections.abc import Callable, Sequence
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from dcsim.model import layout, records
from dcsim.model.batch import Batch
from dcsim.model.boundary import is_array
from dcsim.model.cluster import records as cluster_records
from dcsim.model.cluster.setup import ClusterPlan
from dcsim.model.compiled import compiled
from dcsim.model.layout import tariff_table
from dcsim.model.policy import needs_cluster
from dcsim.model.records import World
from dcsim.scenario.arrivals import Episode
from dcsim.scenario.background import ServiceLoad, Services
from dcsim.scenario.scenario import Scenario
from dcsim.scenario.streams import Purpose


class Records(NamedTuple):
    job: np.dtype
    state: np.dtype
    meter: np.dtype
    report: np.dtype
    tick: np.dtype
    job_view: np.dtype
    site_view: np.dtype


_NAMES = ("JOB", "STATE", "METER", "REPORT", "TICK", "JOB_VIEW", "SITE_VIEW")
PLAIN_KINDS = Records(
    records.JOB,
    records.SITE_STATE,
    records.METER,
    records.REPORT,
    records.TICK,
    records.JOB_VIEW,
    records.SITE_VIEW,
)
CLUSTER_KINDS = Records(*(getattr(cluster_records, f"CLUSTER_{name}") for name in _NAMES))


def _ring(longest: int) -> int:
    return 1 << int(longest).bit_length()


class _Cache(dict[Any, Any]):
    """A function's results by argument. Unlike `functools.cache`, it can be copied and pickled."""

    def __init__(self, function: Callable[[Any], Any]) -> None:
        self.function = function

    def __missing__(self, argument: Any) -> Any:
        return self.setdefault(argument, self.function(argument))


class Simulator:
    """Runs every site of a scenario or, given `site`, only that one, on its own machines' data.

    `policy` is what will be played, if its placement may need more than the config's does.
    `scans` gives up the index of a large site where it can, for a third of the memory.
    """

    def __init__(
        self,
        scenario: Scenario,
        site: int | None = None,
        policy: object = None,
        scans: bool = False,
    ) -> None:
        self.scenario = scenario
        self.config = config = scenario.config
        everyone, fleet = range(config.site_count), scenario.fleet
        self.sites = everyone if site is None else range(site, site + 1)
        self.arrivals, self.services = scenario.arrivals, Services(scenario)
        self._site_table = layout.site_table(scenario, self.sites if config.holds else everyone)
        self._links = layout.link_table(config)
        self.window = layout.window_ticks(config)
        self._rules = _Cache(partial(layout.rule_record, scenario, self.sites))
        self._outages = _Cache(partial(layout.outage_table, scenario))
        self._tariffs = _Cache(partial(tariff_table, scenario))
        self._backgrounds = _Cache(partial(self.services.background, fleet, self.sites))
        self.cluster_plan = None
        if layout.is_cluster(config, scans) or needs_cluster(policy):
            power = [layout.machine_kw(config, each, fleet[each]) for each in self.sites]
            self.cluster_plan = ClusterPlan(scenario, self.sites, power)

    @property
    def filled_share(self) -> float:
        """The share of its machines' CPU values so far that lay in gaps."""
        machines = np.take(self.config.recorded_counts, self.sites)
        return float(np.average(self.services.filled_shares[self.sites], weights=machines))

    def background(self, purpose: Purpose) -> ServiceLoad:
        """Return the background of the sites that this runs."""
        return self._backgrounds[self.scenario.span_s(purpose)]

    def start(
        self,
        episodes: Sequence[Episode],
        background: ServiceLoad | None = None,
        keep_views: bool = False,
        keep_log: bool = False,
        empty: bool = False,
    ) -> Batch:
        """Draw the jobs of episodes that share a span, unless they are to stay `empty`.

        `background` stands in for its own.
        """
        purpose, count, hosted = episodes[0].purpose, len(episodes), len(self.sites)
        spare, demand = background or self.background(purpose)
        sites, machines = self.config.site_count, int(self._site_table["end_machine"][-1])
        typed = is_array(spare, np.float32, 2) and is_array(demand, float, 2) and len(spare)
        if not typed or (spare.shape[1], demand.shape) != (machines, (len(spare), sites)):
            raise ValueError(f"a background of shape {spare.shape} does not fit these sites")
        rules, timing = self._rules[purpose].copy(), self.scenario.timing(purpose)
        rules["keeps_views"] = keep_views

        clocks = np.zeros(count, records.CLOCK)
        kinds, queues = CLUSTER_KINDS if self.cluster_plan else PLAIN_KINDS, self.config.queues
        states = np.zeros((count, sites), kinds.state)
        jobs = np.zeros(0, kinds.job) if empty else self._draw(episodes, clocks, states)

        longest = 0 if queues else min(self.arrivals.extremes.duration, layout.WHEEL - 1)
        lag = self._links["delay"].max() + self.window if rules["holds"] and sites > 1 else 0
        views, alone = len(jobs) if keep_views else count, hosted < sites
        posted = layout.longest_window(self.config, self.window, count) // rules["report_every"] + 1
        logged = timing.log_rows if queues else len(timing.played)
        small = 0 if self.cluster_plan else machines
        world = World(
            rules=rules,
            counts=np.zeros(len(records.COUNTS), np.int64),
            sites=self._site_table,
            links=self._links,
            outages=self._outages[purpose],
            tariffs=self._tariffs[self.scenario.span_s(purpose)],
            spare=spare,
            demand=demand,
            clocks=clocks,
            states=states,
            meters=np.zeros((count, timing.blocks, hosted), kinds.meter),
            held=np.zeros((count, small), np.float32),
            room=np.zeros((count, small), np.float32),
            ending=np.zeros((count, _ring(longest), sites), np.int32),
            landing=np.zeros((count, _ring(0 if queues else lag), sites), records.QUEUE),
            reports=np.zeros((count, _ring(lag // rules["report_every"] + 1), sites), kinds.report),
            jobs=jobs,
            offloads=np.zeros(len(jobs) if alone else 0, jobs.dtype),
            posted=np.zeros(count * posted if alone and rules["holds"] else 0, kinds.report),
            log=np.zeros((count, hosted, logged if keep_log else 0), kinds.tick),
            job_views=np.zeros(views, kinds.job_view),
            site_views=np.zeros((views, sites), kinds.site_view),
            cpu_views=np.zeros((views, 0 if rules["holds"] else machines), np.float32),
        )
        return Batch(world, self.cluster_plan, self.scenario, episodes)

    def replace(self, batch: Batch, place: int, episode: Episode) -> None:
        """Start another episode in one place of a batch, and leave the others as they are."""
        here = slice(place, place + 1)
        jobs = self._draw([episode], batch.world.clocks[here], batch.world.states[here])
        batch.restart_with(place, episode, jobs)

    def _draw(
        self, episodes: Sequence[Episode], clocks: np.ndarray, states: np.ndarray
    ) -> np.ndarray:
        """Return the jobs by episode and site. Set each clock's start and each site's rows."""
        purpose = episodes[0].purpose
        first_s, ticks = self.scenario.span_s(purpose)[0], self.scenario.timing(purpose).played
        starts_s = self.scenario.starts_s(purpose, [episode.number for episode in episodes])
        clocks["start"] = [(start_s - first_s) // self.config.tick_s for start_s in starts_s]
        lists = deque(
            jobs
            for episode, start_s in zip(episodes, starts_s, strict=True)
            for jobs in self.arrivals.draw(episode, start_s, ticks, self.sites)
        )
        sizes = np.array([len(jobs.tick) for jobs in lists]).reshape(len(episodes), -1)
        ends, hosted = np.cumsum(sizes).reshape(sizes.shape), slice(self.sites[0], self.sites.stop)
        states["first_job"][:, hosted], states["end_job"][:, hosted] = ends - sizes, ends
        table = np.empty(ends[-1, -1], (CLUSTER_KINDS if self.cluster_plan else PLAIN_KINDS).job)
        for episode, site in product(range(len(episodes)), self.sites):
            jobs = lists.popleft()  # which frees its memory as the table fills
            rows = table[states["first_job"].item(episode, site) :][: len(jobs.tick)]
            _fill(rows, episode, site, *(np.ascontiguousarray(own, float) for own in jobs[:5]))
            if self.cluster_plan:
                self.cluster_plan.add_needs(rows, jobs)
        return table


@compiled
def _fill(
    table: np.ndarray,
    episode: int,
    site: int,
    tick: np.ndarray,
    cores: np.ndarray,
    duration: np.ndarray,
    priority: np.ndarray,
    draw: np.ndarray,
) -> None:
    for row in range(len(table)):
        job = table[row]
        job.episode, job.origin, job.index = episode, site, row
        job.tick, job.cores, job.duration = tick[row], cores[row], duration[row]
        job.priority, job.draw = priority[row], draw[row]
        job.destination = job.machine = job.outcome = job.behind = records.NONE
        job.served = job.reward = 0
