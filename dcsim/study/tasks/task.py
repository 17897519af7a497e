"""What a study needs of the thing that its policies play."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from dcsim.errors import UserError
from dcsim.learners.table import AnyPolicy, Untrained
from dcsim.model.metrics import REWARD, Metric
from dcsim.policies.weights import unflatten, weights_file
from dcsim.runtime.backends.inline import AnyPlan
from dcsim.scenario.scenario import Scenario
from dcsim.study.evaluation import Evaluation
from dcsim.study.results import Basis, Training
from dcsim.study.statistics import Sampling
from dcsim.study.work import Work


@dataclass(frozen=True)
class Task(ABC):
    scenario: Any

    floor: ClassVar[str]  # the policy that a learner's quality is measured from
    goal: ClassVar[float]  # the share of the way from there to the reference that counts as learnt

    @property
    @abstractmethod
    def learners(self) -> Sequence[str]: ...

    @property
    @abstractmethod
    def reference(self) -> str:
        """The policy that a learner's quality is measured against."""

    @property
    @abstractmethod
    def default_policies(self) -> Sequence[str]: ...

    @property
    def metrics(self) -> list[Metric]:
        return [REWARD]

    @property
    def parts(self) -> int:
        """How many episodes long the span is."""
        return 1

    @abstractmethod
    def parse(self, policy: object) -> AnyPolicy: ...

    @abstractmethod
    def plan(self, policy: AnyPolicy, **options: Any) -> AnyPlan: ...

    @abstractmethod
    def trained(self, policy: Untrained, run: Evaluation) -> AnyPolicy:
        """Return the policy that came of a training run."""

    @abstractmethod
    def validation_reward(self, policy: AnyPolicy) -> float:
        """Return what a policy earns where a learner's curve is measured."""

    @abstractmethod
    def notes(self, episodes: int | None = None) -> list[str]: ...

    @abstractmethod
    def quality(self, tuned: bool) -> str:
        """Describe the goal in words."""

    @abstractmethod
    def bound(self, best: np.ndarray, work: Work) -> tuple[float | None, str]:
        """Bound the reward and say how, given the best policy's [seeds, episodes]."""

    @abstractmethod
    def with_outcome(self, training: Training, run: Evaluation) -> Training:
        """Add how the trained policy fares."""

    def savings(self, metric: Metric, baseline: Evaluation, work: Work) -> dict[str, Any]:
        """Return the fields of a comparison that put a saving of energy in proportion."""
        return {}

    def digest(self, tallies: np.ndarray) -> str | None:
        return None

    def stated(self, episodes: int) -> int | None:
        """Return the `--episodes` that gives this many."""
        return None

    def check_seeds(self, seeds: int, policies: Sequence[AnyPolicy]) -> None:  # noqa: B027
        """Refuse too few for an interval."""

    @property
    def weights_fit(self) -> Scenario | None:
        """The scenario that trained weights are tied to."""
        return None

    def is_tuned(self, policy: AnyPolicy) -> bool:
        return False

    def judged(self, policies: Sequence[AnyPolicy], tunes: bool = False) -> Self:
        """Refuse a bad policy, and return the task with the days on which these can be compared."""
        return self

    def episodes(self, asked: int | None, default: int, least: int = 1) -> int:
        return 1

    def sampling(self, episodes: int) -> Sampling:
        return Sampling(np.zeros(1, int), exact=True)

    def basis(self, episodes: int, run: Evaluation) -> Basis:
        return Basis()

    def with_seed(self, seed: int) -> Self:
        return replace(self, scenario=self.scenario.with_config(seed=seed))

    def for_learner(self, policy: Untrained, episodes: int | None = None) -> Self:
        """Return the task with a learner's own settings, stretched or shrunk to these episodes."""
        if episodes is not None and episodes < 1:
            raise UserError("episodes must be at least 1")
        config = policy.configured(self.scenario.config)
        config = policy.kind_of_learner.lasting(config, episodes) if episodes else config
        return replace(self, scenario=self.scenario.with_config(**dict(config)))

    def weights_file(self, policy: Untrained, run: Evaluation) -> bytes:
        assert run.training
        return weights_file(unflatten(run.training.weights), policy.stored(), self.weights_fit)
