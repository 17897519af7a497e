"""Each site's load over the days that count, averaged over the episodes."""

import numpy as np

from dcsim.model.scenario import Scenario
from dcsim.model.streams import Purpose

MOST_POINTS = 300


class LoadCurve:
    def __init__(self, scenario: Scenario) -> None:
        self.scenario, config = scenario, scenario.config
        parts, self.ticks = scenario.parts(Purpose.TEST), scenario.timing(Purpose.TEST).ticks
        self.edges = np.arange(0, self.ticks, -(-self.ticks * parts // MOST_POINTS))
        self.sums = np.zeros((2, parts, config.site_count, len(self.edges)))
        self.episodes = np.zeros(parts, int)

    def add(self, log: np.ndarray) -> None:
        """Take the TICK log of the next episodes."""
        numbers = range(first := int(self.episodes.sum()), first + len(log))
        parts = [self.scenario.part(Purpose.TEST, number) for number in numbers]
        np.add.at(self.episodes, parts, 1)
        for sums, name in zip(self.sums, ("background", "held"), strict=True):
            np.add.at(sums, parts, np.add.reduceat(log[name], self.edges, axis=2, dtype=float))

    def columns(self) -> dict[str, np.ndarray]:
        """Return the background and the jobs' cores as shares of each site's cores."""
        config, played = self.scenario.config, np.flatnonzero(self.episodes)
        part, site, point = np.indices(self.sums[0, played].shape).reshape(3, -1)
        part = played[part]
        cores = np.array([machines.total_cores for machines in self.scenario.fleet])
        whole = self.episodes[part] * np.diff(self.edges, append=self.ticks)[point] * cores[site]
        offset_s = part * config.episode_s + self.edges[point] * config.tick_s
        return {
            "site": site,
            "time_s": self.scenario.test_s[0] + offset_s,
            "background_share": self.sums[0, played].ravel() / whole,
            "held_share": self.sums[1, played].ravel() / whole,
        }
