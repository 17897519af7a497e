"""DQN, the central baseline: sites ship every decision, and one network learns at the combiner."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from agents import ssd
from agents.heads import DUELING, PLAIN
from agents.schedule import Round
from agents.state import Stateful
from agents.transitions import Steps, chain
from dcsim.model.batch import Batch
from dcsim.model.config import Config
from dcsim.model.features import feature_count, features
from dcsim.policies.acting import CENTRAL, Networks
from dcsim.policies.learners.halves import (
    Arrays,
    Experience,
    Lesson,
    first_weights,
    gather,
    post,
    study,
)


class Decisions(NamedTuple):
    episode: np.ndarray
    tick: np.ndarray
    state: np.ndarray
    legal: np.ndarray
    action: np.ndarray
    reward: np.ndarray


class Site:
    def __init__(self, config: Config) -> None:
        self.config = config
        self.memory: Mapping[str, Stateful] = {}

    def learn(self, round_: Round, batch: Batch) -> Lesson:
        experience = Experience.of(batch, len(round_.episodes))
        jobs, obs = experience.jobs, experience.obs
        legal, reward = np.ones((len(jobs), self.config.actions), np.uint8), jobs["reward"]
        if self.config.holds:  # count what is lost, as SSD-RL's sites do
            legal[:, :-1] = obs.fits
            reward = reward - obs.work * obs.priority - experience.penalties
        decisions = Decisions(
            episode=jobs["episode"],
            tick=jobs["tick"],
            state=features(obs, self.config),
            legal=legal,
            action=experience.actions.astype(np.uint8),
            reward=reward.astype(np.float32),
        )
        return Lesson(post("transitions", decisions), {})


class Combiner:
    def __init__(self, config: Config, parameters: int) -> None:
        self.config = config
        head = DUELING if config.holds else PLAIN
        problem = ssd.Problem(feature_count(config), config.actions, 1, head)
        self.learner = ssd.dqn_learner(
            problem, parameters, config.learning, first_weights(config.seed)
        )
        self.memory: Mapping[str, Stateful] = {"learner": self.learner}

    def learn(self, round_: Round, received: Sequence[Arrays], networks: Networks) -> Lesson:
        settings = self.config.learning
        unordered = gather("transitions", Decisions, received)
        order = np.lexsort((unordered.tick, unordered.episode))
        made = Decisions(*(column[order] for column in unordered))
        continues = np.diff(made.episode, append=-1) == 0
        discount = settings.discount ** (np.diff(made.tick, append=0) * continues)
        bonus = np.where(made.legal, 0, -np.inf)
        steps = Steps(made.state, bonus, made.action, made.reward, discount, continues)
        self.learner.replay.add(chain(steps, settings.return_steps))
        return study(self.learner, CENTRAL, round_, self.config.seed)
