"""The learning side of a site."""

from agents.network import Weights
from agents.state import State, restore_all, state_of
from dcsim.model.batch import Batch, Rule
from dcsim.model.config import Config
from dcsim.policies.acting import COMBINER, learned_rule
from dcsim.policies.learners import table
from dcsim.policies.learners.halves import Lesson
from dcsim.policies.trained import flatten, unflatten


class Student:
    """Holds a site's half of a learner, and the networks that the site acts on."""

    def __init__(self, agent: str, config: Config, site: int) -> None:
        self.config, self.decomposed = config, agent != "dqn"
        self.rounds = table.rounds(agent, config)
        self.half = table.site_half(agent, config, site)
        self.networks: dict[str, Weights] = {}

    def policy(self, index: int | None, batch: Batch) -> Rule:
        """Return the policy of a training round, or with None the final, greedy one."""
        if index is None:
            return learned_rule(self.networks, self.config)
        round_, jobs = self.rounds[index], batch.own_jobs
        jobs["draw"][jobs["episode"] >= len(round_.episodes)] = 1  # validation never explores
        acting = {
            name: weights
            for name, weights in self.networks.items()
            if round_.combined or name != COMBINER
        }
        return learned_rule(
            acting, self.config, round_.epsilon, self.decomposed and round_.stage == 1
        )

    def learn(self, index: int, batch: Batch) -> Lesson:
        lesson = self.half.learn(self.rounds[index], batch)
        self.networks |= lesson.networks
        return lesson

    def state(self) -> State:
        return state_of(self.half.memory) | flatten(self.networks, "weights/")

    def restore(self, state: State) -> None:
        restore_all(self.half.memory, state)
        self.networks = dict(unflatten(state, "weights/"))
