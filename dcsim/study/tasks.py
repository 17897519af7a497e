"""The two tasks, data centers and gridworlds. Nothing else in a study tells them apart."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np

from dcsim.errors import UserError
from dcsim.learners import table
from dcsim.learners.search import validation_reward
from dcsim.learners.table import AnyPolicy, Exact, Trained, Untrained
from dcsim.model import bound
from dcsim.model.features import Features
from dcsim.model.metrics import REWARD, Metric, metrics_of
from dcsim.model.reward import reward_address
from dcsim.policies.spec import Context
from dcsim.policies.weights import unflatten, weights_file
from dcsim.runtime.backends.inline import AnyPlan
from dcsim.runtime.centers import CenterPlan
from dcsim.runtime.grids import GridPlan
from dcsim.scenario.assumptions import assumptions
from dcsim.scenario.grid import Grid
from dcsim.scenario.scenario import Scenario
from dcsim.scenario.streams import Purpose
from dcsim.storage.record import read_record, reading
from dcsim.study.evaluation import Evaluation
from dcsim.study.results import Basis
from dcsim.study.statistics import Sampling
from dcsim.study.work import Item, Work

INSTANT_POLICIES = ("local", "remote", "random", "overflow", "optimal")
HELD_POLICIES = (
    "local",
    "random",
    "round-robin",
    "least-loaded",
    "power-of-two",
    "nearest",
    "overflow",
    "reserve",
)
BOUND_EPISODES = 2


@dataclass(frozen=True)
class Task(ABC):
    scenario: Any

    learners: ClassVar[Sequence[str]]
    exact: ClassVar[bool]  # whether a policy's return is known without playing episodes
    floor: ClassVar[str]  # the policy that a learner's quality is measured from
    goal: ClassVar[float]  # the share of the way from there to the reference that counts as learnt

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

    def is_tuned(self, policy: AnyPolicy) -> bool:
        return False

    def judged(self, policies: Sequence[AnyPolicy], tunes: bool = False) -> Self:
        """Refuse a bad policy, and return the task with the days on which these can be compared."""
        return self

    def episodes(self, asked: int | None, default: int, least: int = 1) -> int:
        return 1

    def sampling(self, episodes: int) -> Sampling:
        return Sampling(np.zeros(1, int), exact=True)

    def setting(self, episodes: int, run: Evaluation) -> Basis:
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
        fits = None if self.exact else self.scenario
        return weights_file(unflatten(run.training.weights), policy.stored(), fits)


@dataclass(frozen=True)
class DataCenters(Task):
    scenario: Scenario

    learners = (*table.LEARNERS, "file.py:Name")
    exact, floor, goal = False, "local", 0.8

    @property
    def reference(self) -> str:
        if self.scenario.config.holds:
            return "reserve"
        return "overflow" if self.scenario.config.problem.reward else "optimal"

    @property
    def default_policies(self) -> Sequence[str]:
        config = self.scenario.config
        if not config.holds:
            known = [p for p in INSTANT_POLICIES if p != "optimal" or not config.problem.reward]
            return (*known, *table.COMPARED_ON_INSTANT_JOBS)
        return (
            *HELD_POLICIES,
            *(name for name, learner in table.LEARNERS.items() if not learner.obstacle(config)),
            *(("cheapest", "greenest") if config.energy else ()),
        )

    @property
    def metrics(self) -> list[Metric]:
        return metrics_of(self.scenario.config.energy is not None)

    @property
    def parts(self) -> int:
        return self.scenario.parts(Purpose.TEST)

    def parse(self, policy: object) -> AnyPolicy:
        return table.parse_policy(policy)

    def plan(self, policy: AnyPolicy, **options: Any) -> CenterPlan:
        return CenterPlan(scenario=self.scenario, policy=policy, **options)

    def trained(self, policy: Untrained, run: Evaluation) -> Trained:
        return Trained(text=policy.text, weights=self.weights_file(policy, run), file=policy.file)

    def validation_reward(self, policy: AnyPolicy) -> float:
        return validation_reward(policy, Context(self.scenario))

    def notes(self, episodes: int | None = None) -> list[str]:
        return assumptions(self.scenario, episodes)

    def quality(self, tuned: bool) -> str:
        reference = f"tuned {self.reference}" if tuned else self.reference
        return f"{self.goal:.0%} of the way from local to {reference} on the training span"

    def is_tuned(self, policy: AnyPolicy) -> bool:
        return bool(policy.free_parameters(Context(self.scenario)))

    def judged(self, policies: Sequence[AnyPolicy], tunes: bool = False) -> Self:
        config = self.scenario.config
        if config.problem.features or config.problem.feature_scale:
            Features(self.scenario)
        if reward := self.scenario.own("reward"):
            reward_address(reward)
        for policy in policies:
            if isinstance(policy, Untrained):
                if why := policy.kind_of_learner.obstacle(config):
                    raise UserError(f"{policy.name} {why}")
                self.for_learner(policy)
            else:
                policy.build(Context(self.scenario))
        if to_fit := any(each.trains or (tunes and self.is_tuned(each)) for each in policies):
            self.scenario.check_training()
        if any(each.trains for each in policies) and not self.scenario.arrivals.per_tick:
            raise UserError("no job arrives in this scenario: raise arrivals.load")
        return replace(
            self, scenario=self.scenario.judged(to_fit or any(p.fitted for p in policies))
        )

    def episodes(self, asked: int | None, default: int, least: int = 1) -> int:
        return self.scenario.episodes(asked, default, least)

    def sampling(self, episodes: int) -> Sampling:
        return Sampling.of(self.scenario, episodes)

    def setting(self, episodes: int, run: Evaluation) -> Basis:
        scenario = self.scenario
        return Basis(
            episodes=episodes,
            record=scenario.record,
            blocks=self.sampling(episodes).blocks,
            span_episodes=scenario.span_episodes(episodes),
            site_names=scenario.config.site_names,
            filled_share=run.filled_share,
            replay=scenario.arrivals.alterations or None,
        )

    def bound(self, best: np.ndarray, work: Work) -> tuple[float | None, str]:
        """Bound the first episodes, and carry their lead over the best policy to the mean of all."""
        if self.reference == "optimal":
            return float(best.mean()), "The gap runs from local to the exact optimum."
        if why := bound.obstacle(self.scenario):
            return None, f"No bound: {why}."
        count, plan = (
            min(max(BOUND_EPISODES, min(self.parts, 4)), best.shape[1]),
            self.plan(self.parse("local")),
        )
        solved = work.run([Item(verb="bound", plan=plan, number=n) for n in range(count)])
        value = float(best.mean() + np.mean(solved) - best[:, :count].mean())
        source = f", from {count} episodes," if count > 1 else ""
        return value, (
            f"No policy can earn more than about {value:,.0f}. That bound{source} is loose: it has "
            "hindsight, pools machines and divides jobs."
        )


@dataclass(frozen=True)
class Gridworld(Task):
    scenario: Grid

    learners = table.ACTOR_LEARNERS
    exact, floor, goal = True, "random", 0.99

    @property
    def reference(self) -> str:
        return "optimal"

    @property
    def default_policies(self) -> Sequence[str]:
        return (*table.COMPARED_ON_GRIDS, "random", "optimal")

    @cached_property
    def _returns(self) -> dict[str, float]:
        from dcsim.envs import gridworlds  # and with it Gymnasium

        world = gridworlds.build(self.scenario)
        return {"random": world.random_return(), "optimal": world.optimal_return()}

    def parse(self, policy: object) -> AnyPolicy:
        text = str(policy)
        if (name := text.partition(":")[0]) in table.ACTOR_LEARNERS:
            return Untrained(text=text, name=name, settings=table.parse_settings(text))
        if text in ("random", "optimal"):
            return Exact(text=text, reward=self._returns[text])
        if not Path(text).is_dir():
            known = ", ".join([*table.ACTOR_LEARNERS, "random", "optimal"])
            raise UserError(
                f"{text!r} is no policy for a gridworld and no folder. Policies: {known}"
            )
        return Exact(text=text, reward=self._stored_return(Path(text)))

    def _stored_return(self, run: Path) -> float:
        record = read_record(run)
        if record.kind != "train":
            raise UserError(f"{run} is no trained run: a study's are in its folder runs")
        trained_on, this = dict(getattr(record.scenario, "grid", ())), dict(self.scenario.grid)
        world_keys = this.keys() - {"split", "discovery_steps", "walkers"}
        if differing := [key for key in sorted(world_keys) if trained_on.get(key) != this[key]]:
            raise UserError(f"{run} was trained for another scenario: grid.{differing[0]} differs")
        with reading(run):
            return float(str(record.result["reward"]))

    def plan(self, policy: AnyPolicy, **options: Any) -> GridPlan:
        return GridPlan(scenario=self.scenario, policy=policy, **options)

    def trained(self, policy: Untrained, run: Evaluation) -> Exact:
        return Exact(text=policy.text, reward=REWARD.total(run.tallies))

    def validation_reward(self, policy: AnyPolicy) -> float:
        assert isinstance(policy, Exact)
        return policy.reward

    def notes(self, episodes: int | None = None) -> list[str]:
        return self.scenario.notes()

    def quality(self, tuned: bool) -> str:
        return f"{self.goal:.0%} of the way from a random policy to the optimum"

    def bound(self, best: np.ndarray, work: Work) -> tuple[float | None, str]:
        return self._returns["optimal"], "The gap runs from a random policy to the optimum."


TASKS: dict[type, type[Task]] = {Scenario: DataCenters, Grid: Gridworld}


def task_of(scenario: Scenario | Grid) -> Task:
    if type(scenario) not in TASKS:
        raise UserError(
            f"give a scenario from load_scenario or load_gridworld, not {scenario!r:.60}"
        )
    return TASKS[type(scenario)](scenario)
