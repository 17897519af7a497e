"""Data centers as a task to learn: the combiner's side of a round, and a site's."""

from collections.abc import Sequence

import numpy as np

from agents.schedule import Round
from dcsim.model import accounting
from dcsim.model.arrivals import Episode
from dcsim.model.batch import Batch, Rule
from dcsim.model.config import Config
from dcsim.model.streams import Purpose
from dcsim.policies.acting import COMBINER, Networks, learned_rule
from dcsim.policies.learners import table
from dcsim.policies.learners.halves import Arrays, Lesson
from dcsim.runtime.exchange import Exchange, merged_results
from dcsim.runtime.plan import Plan
from dcsim.runtime.student import Student
from dcsim.runtime.teacher import Played, Teacher


class Rounds:
    """Validation episodes are played along with each round's, at the end of the batch."""

    def __init__(self, config: Config, exchange: Exchange) -> None:
        self.seed, self.exchange, self.shares_weights = config.seed, exchange, config.holds
        numbers = range(config.learning.validation_episodes)
        self.validation = [Episode(config.seed, Purpose.VALIDATE, number) for number in numbers]

    def collect(self, round_: Round, briefings: Sequence[Arrays], networks: Networks) -> Played:
        episodes = [Episode(self.seed, Purpose.TRAIN, number) for number in round_.episodes]
        count = len(episodes)
        replies = self.exchange.play(episodes + self.validation, count, round_.index, briefings)
        tallies = merged_results(replies)["results/tallies"]
        rewards = tallies["reward"].sum(axis=1)
        return Played(
            replies,
            float(rewards[:count].mean()),
            float(rewards[count:].mean()),
            int(tallies["jobs"][:count].sum()),
            np.transpose([reply.values["moves"] for reply in replies]),
            accounting.digest(tallies),
        )

    def validate(self, briefings: Sequence[Arrays], networks: Networks) -> float:
        replies = self.exchange.play(self.validation, 0, briefings=briefings)
        return float(merged_results(replies)["results/tallies"]["reward"].sum(axis=1).mean())


def teach(plan: Plan, exchange: Exchange) -> None:
    agent, config = plan.policy, plan.scenario.config
    rounds, half = table.rounds(agent, config), table.combiner_half(agent, config)
    task = Rounds(config, exchange)
    Teacher(exchange.hub, task, rounds, half, plan.checkpoints, plan.care).train()


class SiteStudent(Student):
    def __init__(self, agent: str, config: Config, site: int) -> None:
        self.config, self.decomposed = config, agent != "dqn"
        self.rounds, self.half = table.rounds(agent, config), table.site_half(agent, config, site)
        super().__init__(self.half.memory)

    def policy(self, index: int | None, batch: Batch) -> Rule:
        """Return the policy of a training round, or with None the final, greedy one."""
        if index is None:
            return learned_rule(self.networks, self.config)
        round_, jobs = self.rounds[index], batch.own_jobs
        jobs["draw"][jobs["episode"] >= len(round_.episodes)] = 1  # validation never explores
        acting = {n: w for n, w in self.networks.items() if round_.combined or n != COMBINER}
        at_home = self.decomposed and round_.stage == 1
        return learned_rule(acting, self.config, round_.epsilon, at_home)

    def learn(self, index: int, batch: Batch) -> Lesson:
        lesson = self.half.learn(self.rounds[index], batch)
        self.networks |= lesson.networks
        return lesson
