"""What a run is to do. Every process of the run gets the same plan."""

from pydantic import BaseModel, ConfigDict

from dcsim.model import layout
from dcsim.model.arrivals import Episode
from dcsim.model.records import JOB
from dcsim.model.scenario import Scenario
from dcsim.model.streams import Purpose

BATCH_BYTES = 200_000_000
MAX_BATCH_EPISODES = 256


class Plan(BaseModel):
    """Train `policy` if `trains`, and then play `episodes` held-out episodes under it."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    scenario: Scenario
    policy: str
    episodes: int
    trains: bool = False
    keeps_log: bool = False  # whether the results have every tick and every job

    def test_batches(self, most: int = MAX_BATCH_EPISODES) -> list[list[Episode]]:
        """Divide the held-out episodes into batches, whose size follows from the config alone."""
        config = self.scenario.config
        arrivals = self.scenario.arrivals
        endings = (
            2
            * min(arrivals.extremes.duration, layout.end_tick(config))
            * sum(config.machine_counts)
        )
        episode_bytes = 3 * arrivals.per_episode * JOB.itemsize + 4 * endings
        episode_bytes += 100 * self.keeps_log * config.ticks * config.site_count
        size = max(1, min(most, int(BATCH_BYTES / episode_bytes)))
        episodes = [Episode(config.seed, Purpose.TEST, number) for number in range(self.episodes)]
        return [episodes[first : first + size] for first in range(0, self.episodes, size)]
