"""A scenario's data, loaded for one site or for all, from which batches of episodes start."""

from collections.abc import Sequence

import numpy as np

from dcsim.model import layout, records
from dcsim.model.arrivals import Episode, Jobs, make_arrivals
from dcsim.model.batch import Batch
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
        self.arrivals = make_arrivals(config)
        self.filled_shares: dict[Span, float] = {}
        self._site_table = layout.site_table(config, self.sites if config.holds else everyone)
        self._links = layout.link_table(config)
        self._window = layout.window_ticks(config)
        self._rules = layout.rule_record(config, self.sites, scenario.train_s[0])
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

    def start_s(self, episode: Episode) -> int:
        """Return when an episode starts. Successive episodes take the span's parts in turn."""
        start_s, end_s = self.scenario.span_s(episode.purpose)
        parts = max(1, (end_s - start_s) // self.config.episode_s)
        return start_s + episode.number % parts * self.config.episode_s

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
        rules = self._rules.copy()
        rules["keeps_views"] = keep_views

        starts_s = [self.start_s(episode) for episode in episodes]
        clocks = np.zeros(count, records.CLOCK)
        clocks["start"] = np.subtract(starts_s, self.scenario.span_s(purpose)[0])
        clocks["start"] //= self.config.tick_s
        lanes = np.zeros((count, sites), records.LANE)
        drawn = [
            self.arrivals.draw(*each, self.sites) for each in zip(episodes, starts_s, strict=True)
        ]
        jobs = self._job_table(drawn, lanes)

        longest = min(self.arrivals.longest, rules["end_tick"])
        lag = self._links["delay"].max() + self._window if rules["holds"] else 0
        views, alone = len(jobs) if keep_views else count, hosted < sites
        world = World(
            rules=rules,
            counts=np.zeros(1, records.COUNTS)[0],
            sites=self._site_table,
            links=self._links,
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
            posted=np.zeros(count * self._window * alone, records.REPORT),
            log=np.zeros((count, hosted, self.config.ticks * keep_log), records.TICK),
            job_views=np.zeros(views, records.JOB_VIEW),
            site_views=np.zeros((views, sites), records.SITE_VIEW),
            cpu_views=np.zeros((views, 0 if rules["holds"] else machines), np.float32),
        )
        return Batch(world)

    def _job_table(self, drawn: Sequence[Sequence[Jobs]], lanes: np.ndarray) -> np.ndarray:
        """Lay out the jobs by episode and site, and tell each lane which are its own."""
        lists = [jobs for episode in drawn for jobs in episode]
        sizes = np.array([len(jobs.tick) for jobs in lists])
        ends = np.cumsum(sizes)
        hosted = lanes[:, self.sites.start : self.sites.stop]
        hosted["first_job"] = (ends - sizes).reshape(hosted.shape)
        hosted["end_job"] = ends.reshape(hosted.shape)

        table = np.zeros(ends[-1], records.JOB)
        for name, columns in zip(Jobs._fields, zip(*lists, strict=True), strict=True):
            np.concatenate(columns, out=table[name], casting="unsafe")
        episodes, origins = np.divmod(np.arange(len(lists)), len(self.sites))
        table["episode"] = np.repeat(episodes, sizes)
        table["origin"] = np.repeat(origins + self.sites.start, sizes)
        table["index"] = np.arange(len(table)) - np.repeat(ends - sizes, sizes)
        return table
