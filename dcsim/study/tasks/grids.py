"""The task of crossing a gridworld, where every return is exact."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from dcsim.errors import UserError
from dcsim.learners import table
from dcsim.learners.table import AnyPolicy, Exact, Untrained
from dcsim.model.metrics import REWARD
from dcsim.runtime.grids import GridPlan
from dcsim.scenario.grid import Grid
from dcsim.storage.record import read_record, reading
from dcsim.study.evaluation import Evaluation
from dcsim.study.results import Training
from dcsim.study.tasks.task import Task
from dcsim.study.work import Work


@dataclass(frozen=True)
class GridTask(Task):
    scenario: Grid

    floor, goal = "random", 0.99

    @property
    def learners(self) -> Sequence[str]:
        return table.ACTOR_LEARNERS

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
        return {
            "random": world.random_return(),
            "optimal": world.optimal_return(),
            "discounted": world.expected_return(
                world.best_actions(self.scenario.learning.discount)
            ),
        }

    def _gap_closed(self, reward: float) -> float:
        low, high = self._returns["random"], self._returns["optimal"]
        return (reward - low) / (high - low)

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

    def with_outcome(self, training: Training, run: Evaluation) -> Training:
        return training.model_copy(update={"gap_closed": self._gap_closed(training.reward)})

    def check_seeds(self, seeds: int, policies: Sequence[AnyPolicy]) -> None:
        if seeds < 2 and any(policy.trains for policy in policies):
            raise UserError(
                "on a gridworld only seeds vary, so an interval needs at least 2 of them"
            )

    def notes(self, episodes: int | None = None) -> list[str]:
        notes = self.scenario.notes()
        if (closed := self._gap_closed(self._returns["discounted"])) < self.goal:
            notes.append(
                f"With a discount of {self.scenario.learning.discount:g}, even exact Q-values "
                f"close only {closed:.0%} of the gap: raise learning.discount."
            )
        return notes

    def quality(self, tuned: bool) -> str:
        return f"{self.goal:.0%} of the way from a random policy to the optimum"

    def bound(self, best: np.ndarray, work: Work) -> tuple[float | None, str]:
        return self._returns["optimal"], "The gap runs from a random policy to the optimum."
