"""The plan of a run on a gridworld, where every policy's return is exact."""

from functools import lru_cache
from typing import TYPE_CHECKING, Literal

import numpy as np

from dcsim.learners.table import Exact, Untrained
from dcsim.model.accounting import TALLY
from dcsim.runtime.events import BatchDone, Emit
from dcsim.runtime.messages import Scores
from dcsim.runtime.plan import Ask, Handle, Plan, SendAhead
from dcsim.scenario.grid import Grid
from dcsim.scenario.streams import Purpose, stream

if TYPE_CHECKING:  # these bring torch and Gymnasium, which data centers' heuristics do without
    from dcsim.learners.actors import GymTask


class GridPlan(Plan):
    task: Literal["grid"] = "grid"
    scenario: Grid

    @property
    def gym_task(self) -> "GymTask":
        assert isinstance(self.policy, Untrained)
        return gym_task(self.scenario, self.policy.name)

    @property
    def site_names(self) -> list[str]:
        from dcsim.learners.actors import actor_count

        learner = self.policy.name if isinstance(self.policy, Untrained) else None
        return [f"site {n}" for n in range(actor_count(learner, self.scenario.walkers))]

    @property
    def has_sites(self) -> bool:
        return self.policy.trains and len(self.site_names) > 1

    def site(self, number: int) -> Handle:
        from dcsim.runtime.actors import Actor

        return Actor(self.gym_task, number, self.checkpoints).handle

    def conduct(self, ask: Ask, emit: Emit, ahead: SendAhead | None = None) -> None:
        from dcsim.runtime.actors import train_actors

        trained = train_actors(self.gym_task, ask, emit, self.checkpoints, self.limits)
        emit(_exactly(trained.rounds[-1].validation_reward))

    def run_alone(self, emit: Emit) -> bool:
        if isinstance(self.policy, Exact):
            emit(_exactly(self.policy.reward))
        return not self.policy.trains


def _exactly(reward: float) -> BatchDone:
    tallies = np.zeros((1, 1), TALLY)
    tallies["reward"] = reward
    return BatchDone(Scores(tallies))


@lru_cache(maxsize=1)
def gym_task(grid: Grid, learner: str) -> "GymTask":
    from dcsim.envs import gridworlds
    from dcsim.learners.actors import GymTask, actor_count

    world = gridworlds.build(grid)
    rooms = world.rooms
    if grid.grid.split == "auto":
        from agents.decomposition import find_split

        rng = stream(grid.seed, Purpose.DISCOVERY, None, 0)
        split = find_split(world, grid.subspaces, grid.grid.discovery_steps, rng)
        rooms = np.array(list(map(split, world.observations)))
    room_of = dict(zip(map(bytes, world.observations), rooms.tolist(), strict=True))
    return GymTask(
        world,
        lambda observation: room_of[observation.tobytes()],
        grid.subspaces,
        learner,
        grid.learning,
        grid.seed,
        actor_count(learner, grid.walkers),
        lambda policy: world.expected_return(policy.for_states(world.observations, rooms)),
    )
