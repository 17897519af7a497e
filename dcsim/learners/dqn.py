"""DQN, the central baseline: sites ship every decision, and one network learns at the combiner."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from agents import ssd
from agents.heads import ADVANTAGES, PLAIN
from agents.schedule import Round
from agents.state import Stateful
from agents.transitions import Steps, chain
from dcsim.learners.acting import CENTRAL
from dcsim.learners.protocol import Experience, Update, gather, place_of, post
from dcsim.learners.q_parts import first_weights, learn_round
from dcsim.model.features import RawFeatures
from dcsim.policies.spec import Context
from dcsim.policies.weights import Arrays, Weights


class Decisions(NamedTuple):
    episode: np.ndarray
    tick: np.ndarray
    state: np.ndarray
    legal: np.ndarray
    action: np.ndarray
    reward: np.ndarray


class DqnSite:
    def __init__(self, context: Context) -> None:
        self.config, self.features = context.config, RawFeatures(context.scenario)
        self.memory: Mapping[str, Stateful] = {}

    def learn(self, round_: Round, experience: Experience, weights: Weights) -> Update:
        obs, reward = experience.obs, experience.rewards
        if self.config.problem.reward or self.config.queues:
            reward = reward - experience.penalties
        elif self.config.holds:  # count a job's value only up to priority 1, as SSD-RL does
            reward = reward - obs.work * (obs.priority - 1) - experience.penalties
        decisions = Decisions(
            episode=place_of(experience.ids),
            tick=obs.tick.astype(np.int32),
            state=self.features(obs),
            legal=obs.legal.astype(np.uint8),
            action=experience.actions.astype(np.uint8),
            reward=reward.astype(np.float32),
        )
        return Update(sent=post("transitions", decisions))


class DqnCombiner:
    def __init__(self, context: Context, parameters: int) -> None:
        self.config = config = context.config
        # This head takes the first feature for the work, and rewards to grow with it.
        built_in = not (config.problem.features or config.problem.reward)
        head = ADVANTAGES if config.holds and built_in else PLAIN
        problem = ssd.Problem(RawFeatures(context.scenario).count, config.actions, 1, head)
        self.learner = ssd.dqn_learner(
            problem, parameters, config.learning, first_weights(config.seed)
        )
        self.memory: Mapping[str, Stateful] = {"learner": self.learner}

    def learn(self, round_: Round, received: Sequence[Arrays], networks: Weights) -> Update:
        settings = self.config.learning
        unordered = gather("transitions", Decisions, received)
        order = np.lexsort((unordered.tick, unordered.episode))
        made = Decisions(*(column[order] for column in unordered))
        continues = np.diff(made.episode, append=-1) == 0
        discount = settings.discount ** (np.diff(made.tick, append=0) * continues)
        bonus = np.where(made.legal, 0, -np.inf)
        steps = Steps(made.state, bonus, made.action, made.reward, discount, continues)
        self.learner.replay.add(chain(steps, settings.return_steps))
        return learn_round(self.learner, CENTRAL, round_, self.config.seed)
