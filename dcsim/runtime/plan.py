"""What a run is to do. Every process of the run gets the same plan."""

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter

from dcsim.model import layout
from dcsim.model.arrivals import Episode
from dcsim.model.grid import Grid
from dcsim.model.records import SITE_VIEW
from dcsim.model.scenario import Scenario
from dcsim.model.streams import Purpose

BATCH_BYTES = 200_000_000
MAX_BATCH_EPISODES = 256


class Care(BaseModel):
    """How a run is looked after. None of this has a bearing on its result."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    checkpoint_every_s: float = Field(15, ge=0)
    silence_s: float = Field(30, gt=0)  # without even a heartbeat: the process or its link is gone
    stall_s: float = Field(600, gt=0)  # on one message, and 20 times any before it: it hangs
    restarts: int = Field(5, ge=0)


class Plan(BaseModel):
    """Train `policy` if `trains`, and then play `episodes` held-out episodes under it."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    scenario: Scenario
    policy: str
    episodes: int
    trains: bool = False
    keeps_log: bool = False  # whether the results have every tick and every job
    checkpoints: str | None = None  # the folder
    care: Care = Care()

    @property
    def sites(self) -> int:
        return self.scenario.config.site_count

    def site_name(self, site: int) -> str:
        return self.scenario.config.site_names[site]

    def episode_bytes(self, learning: bool = False) -> float:
        """Estimate the memory that all sites together need for one episode of a batch."""
        scenario, purpose = self.scenario, Purpose.TRAIN if learning else Purpose.TEST
        config = scenario.config
        machines, sites = sum(config.machine_counts), config.site_count
        job_bytes = 0
        if learning:  # what each job's site saw, twice over while the learner reads it
            job_bytes += 3 * (SITE_VIEW.itemsize * sites + 4 * machines * (not config.holds))
        log_bytes = (
            100 * (self.keeps_log or learning) * len(scenario.timing(purpose).played) * sites
        )
        views_bytes = scenario.jobs_per_episode(purpose) * job_bytes
        return layout.episode_bytes(scenario, purpose) + views_bytes + log_bytes

    def batch_episodes(self, most: int = MAX_BATCH_EPISODES) -> int:
        """This follows from the config alone: a user's policy may notice the size of a batch."""
        return max(1, min(most, self.episodes, int(BATCH_BYTES / self.episode_bytes())))

    def test_batches(self, most: int = MAX_BATCH_EPISODES) -> list[list[Episode]]:
        size, seed = self.batch_episodes(most), self.scenario.config.seed
        episodes = [Episode(seed, Purpose.TEST, number) for number in range(self.episodes)]
        return [episodes[first : first + size] for first in range(0, self.episodes, size)]


class GridPlan(BaseModel):
    """Train `policy` on a gridworld. Only a decomposed learner can have several walkers."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    scenario: Grid
    policy: str
    trains: bool = True
    checkpoints: str | None = None
    care: Care = Care()

    @property
    def sites(self) -> int:
        return self.scenario.walkers if self.policy in ("ssd", "independent") else 1

    def site_name(self, site: int) -> str:
        return f"site {site}"


AnyPlan = Plan | GridPlan
parse_plan = TypeAdapter[AnyPlan](AnyPlan).validate_json
