"""What the Q-learners' parts share."""

from collections.abc import Callable, Mapping

import numpy as np

from agents import ssd
from agents.learner import QLearner
from agents.network import QNetwork
from agents.replay import Replay
from agents.schedule import Round
from agents.settings import Settings
from agents.state import Stateful
from agents.transitions import Transitions
from dcsim.learners.acting import COMBINER
from dcsim.learners.protocol import Update, site_network
from dcsim.policies.weights import Weights
from dcsim.scenario.streams import Purpose, stream


def learn_round(
    learner: QLearner, name: str, round_: Round, seed: int, site: int | None = None
) -> Update:
    """Make the round's updates to the network of this name."""
    before = learner.updates
    loss = learner.learn(round_, stream(seed, Purpose.REPLAY, site, round_.index))
    return Update({name: learner.network.weights()}, {}, loss, learner.updates - before)


def first_weights(seed: int, site: int | None = None) -> np.random.Generator:
    return stream(seed, Purpose.WEIGHTS, site, 0)


class Stage2:
    """Wong 2021, algorithm 3: the combining network learns on frozen Q-values."""

    def __init__(self, problem: ssd.Problem, settings: Settings, seed: int) -> None:
        self.problem, self.seed = problem, seed
        self.learner = ssd.combining_learner(problem, settings, first_weights(seed))
        self.early = Replay([0], settings.buffer, problem.inputs + 1, problem.actions)
        self.memory: Mapping[str, Stateful] = {"learner": self.learner, "early": self.early}
        self.frozen: list[QNetwork] = []

    def learn_from(
        self,
        round_: Round,
        crossings: Transitions,
        within: Callable[[int], Transitions],
        networks: Weights,
    ) -> Update:
        """Crossings' states have their sub-space as one more column. `within` gives Q-values."""
        if round_.stage == 1:  # crossings wait until the networks that will value them are frozen
            self.early.add(crossings)
            if not round_.closes_stage:
                return Update()
            crossings = self.early.held()
        parts = range(self.problem.subspaces)
        self.frozen = self.frozen or [QNetwork.of(networks[site_network(part)]) for part in parts]
        state, after = crossings.state, crossings.next_state
        plain = crossings._replace(state=state[:, :-1], next_state=after[:, :-1])
        keep_state = self.problem.combiner_reads_state
        valued = ssd.as_values(plain, self.frozen, state[:, -1], after[:, -1], keep_state)
        self.learner.replay.add(valued, part=len(parts))
        for part in parts:
            self.learner.replay.add(within(part), part)
        if round_.stage == 1:
            return Update()
        return learn_round(self.learner, COMBINER, round_, self.seed)
