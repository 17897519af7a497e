"""A scenario's data, loaded for one site or for all, from which batches of episodes start."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from dcsim.model import layout, records
from dcsim.model.batch import Batch
from dcsim.model.boundary import is_array
from dcsim.model.compiled import compiled
from dcsim.model.layout import tariff_table
from dcsim.model.records import World
from dcsim.scenario.arrivals import Episode
from dcsim.scenario.background import ServiceLoad, Services
from dcsim.scenario.scenario import Scenario
from dcsim.scenario.streams import Purpose


def _ring(longest: int) -> int:
    return 1 << int(longest).bit_length()


class _Cache(dict[Any, Any]):
    """A function's results by argument. Unlike `functools.cache`, it can be copied and pickled."""

    def __init__(self, function: Callable[[Any], Any]) -> None:
        self.function = function

    def __missing__(self, argument: Any) -> Any:
        return self.setdefault(argument, self.function(argument))


class Simulator:
    """Runs every site of a scenario or, given `site`, only that one, on its own machines' data."""

    def __init__(self, scenario: Scenario, site: int | None = None) -> None:
        self.scenario = scenario
        self.config = config = scenario.config
        everyone, fleet = range(config.site_count), scenario.fleet
        self.sites = everyone if site is None else range(site, site + 1)
        self.arrivals, self.services = scenario.arrivals, Services.of(scenario)
        self._site_table = layout.site_table(scenario, self.sites if config.holds else everyone)
        self._links = layout.link_table(config)
        self.window = layout.window_ticks(config)
        self._rules = _Cache(partial(layout.rule_record, scenario, self.sites))
        self._outages = _Cache(partial(layout.outage_table, scenario))
        self._tariffs = _Cache(partial(tariff_table, config, fleet, scenario.signals))
        self._backgrounds = _Cache(partial(self.services.background, fleet, self.sites))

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
    ) -> Batch:
        """Draw the jobs of episodes that share a span. `background` stands in for its own."""
        purpose, count, hosted = episodes[0].purpose, len(episodes), len(self.sites)
        spare, demand = background or self.background(purpose)
        sites, machines = self.config.site_count, int(self._site_table["end_machine"][-1])
        typed = is_array(spare, np.float32, 2) and is_array(demand, float, 2) and len(spare)
        if not typed or (spare.shape[1], demand.shape) != (machines, (len(spare), sites)):
            raise ValueError(f"a background of shape {spare.shape} does not fit these sites")
        rules, timing = self._rules[purpose].copy(), self.scenario.timing(purpose)
        rules["keeps_views"] = keep_views

        clocks = np.zeros(count, records.CLOCK)
        states = np.zeros((count, sites), records.SITE_STATE)
        jobs = self._draw(episodes, clocks, states)

        longest = min(self.arrivals.extremes.duration, rules["end_tick"] - timing.first)
        lag = self._links["delay"].max() + self.window if rules["holds"] and sites > 1 else 0
        views, alone = len(jobs) if keep_views else count, hosted < sites
        world = World(
            rules=rules,
            counts=np.zeros(3, np.int64),
            sites=self._site_table,
            links=self._links,
            outages=self._outages[purpose],
            tariffs=self._tariffs[self.scenario.span_s(purpose)],
            spare=spare,
            demand=demand,
            clocks=clocks,
            states=states,
            meters=np.zeros((count, timing.blocks, hosted), records.METER),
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
            log=np.zeros((count, hosted, len(timing.played) * keep_log), records.TICK),
            job_views=np.zeros(views, records.JOB_VIEW),
            site_views=np.zeros((views, sites), records.SITE_VIEW),
            cpu_views=np.zeros((views, 0 if rules["holds"] else machines), np.float32),
        )
        numbers = [episode.number for episode in episodes]
        return Batch(world, self.arrivals.extremes, numbers, self.scenario.own("reward"))

    def replace(self, batch: Batch, place: int, episode: Episode) -> None:
        """Start another episode in one place of a batch, and leave the others as they are."""
        here = slice(place, place + 1)
        jobs = self._draw([episode], batch.world.clocks[here], batch.world.states[here])
        batch.restart_with(place, jobs)
        batch.numbers[place] = episode.number

    def _draw(
        self, episodes: Sequence[Episode], clocks: np.ndarray, states: np.ndarray
    ) -> np.ndarray:
        """Return the jobs by episode and site. Set each clock's start and each site's rows."""
        purpose = episodes[0].purpose
        first_s, ticks = self.scenario.span_s(purpose)[0], self.scenario.timing(purpose).played
        starts_s = [self.scenario.start_s(episode.purpose, episode.number) for episode in episodes]
        clocks["start"] = [(start_s - first_s) // self.config.tick_s for start_s in starts_s]
        lists = [
            jobs
            for episode, start_s in zip(episodes, starts_s, strict=True)
            for jobs in self.arrivals.draw(episode, start_s, ticks, self.sites)
        ]
        sizes = np.array([len(jobs.tick) for jobs in lists]).reshape(len(episodes), -1)
        ends, hosted = np.cumsum(sizes).reshape(sizes.shape), slice(self.sites[0], self.sites.stop)
        states["first_job"][:, hosted], states["end_job"][:, hosted] = ends - sizes, ends
        table = np.empty(ends[-1, -1], records.JOB)
        columns = (np.concatenate(column, dtype=float) for column in zip(*lists, strict=True))
        _fill(table, states, *columns)
        return table


@compiled
def _fill(
    table: np.ndarray,
    states: np.ndarray,
    tick: np.ndarray,
    cores: np.ndarray,
    duration: np.ndarray,
    priority: np.ndarray,
    draw: np.ndarray,
) -> None:
    for episode in range(states.shape[0]):
        for site in range(states.shape[1]):
            state = states[episode, site]
            for row in range(state.first_job, state.end_job):
                job = table[row]
                job.episode, job.origin, job.index = episode, site, row - state.first_job
                job.tick, job.cores, job.duration = tick[row], cores[row], duration[row]
                job.priority, job.draw = priority[row], draw[row]
                job.destination = job.machine = job.outcome = job.behind = records.NONE
                job.served = job.reward = 0
