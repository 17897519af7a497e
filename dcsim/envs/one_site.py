"""What the environments share in which an agent takes over a decision within one site."""

import operator
from abc import abstractmethod
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np

from dcsim.envs.episodes import Episodes
from dcsim.errors import UserError
from dcsim.model import driving
from dcsim.model.batch import NO_NETWORKS, NO_PARAMETERS
from dcsim.model.boundary import illegal_action, whole_actions
from dcsim.model.records import BUDGET, NEVER, NONE


class SiteChoices(Episodes):
    """One site's episodes, from one choice to the next."""

    features: np.ndarray
    mask: np.ndarray  # [actions]

    def __init__(
        self,
        config: str | Path,
        trace: str | Path | None,
        split: str,
        overrides: Mapping[str, Any] | None,
    ) -> None:
        super().__init__(1, config, trace, split, overrides)
        if (sites := self.scenario.config.site_count) > 1:
            raise UserError(
                f"this environment has one site, and the config has {sites}: "
                "to choose among sites, use Fleet-v0"
            )
        if self.scenario.own("features"):
            raise UserError(
                "problem.features describes the choice of a site, which this environment does not "
                "make: remove it, and use an ObservationWrapper"
            )
        self.batch.world.counts[BUDGET], self.batch.world.rules["looks_ahead"] = NEVER, False
        self.routed, self._routes = np.full(1, NONE), np.zeros(1, np.int64)
        self.under_way = False

    def play(self, until: int, rule: int) -> None:
        """Run up to a tick. With no rule, stop at the next job, whose row is then in `routed`."""
        arrays, route = (self.batch.world, self.batch.cluster), (self.routed, self._routes)
        self.call(driving.play, *arrays, 0, until, *route, rule, NO_PARAMETERS, NO_NETWORKS)

    @abstractmethod
    def choose(self, action: int) -> None:
        """Carry out an action that is in range, and run to the next choice or to the end."""

    @property
    @abstractmethod
    def earned(self) -> float:
        """The episode's reward so far."""


class OneSiteEnv(gymnasium.Env[np.ndarray, np.int64]):
    """The Gymnasium form of `SiteChoices`. Episodes and seeds are those of `DataCenterEnv`."""

    def __init__(self, choices: SiteChoices, low: float, high: float, terminates: bool) -> None:
        self._choices, self._terminates, self._paid = choices, terminates, 0.0
        self.scenario = choices.scenario
        self.observation_space = gymnasium.spaces.Box(low, high, choices.features.shape)
        self.action_space = gymnasium.spaces.Discrete(len(choices.mask))

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        self._choices.reset([0], seed, self.np_random, (options or {}).get("episode"))
        self._paid = 0.0
        return self._choices.features.copy(), {}

    def step(self, action: np.int64) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        choices = self._choices
        if not choices.under_way:
            raise choices.ended()
        try:
            number = operator.index(action)
        except TypeError:
            number = whole_actions(action, 1).item()
        if not 0 <= number < len(choices.mask):
            raise illegal_action(number, len(choices.mask))
        choices.choose(number)
        choices.batch.check_rewards()
        earned, over = choices.earned, not choices.under_way
        reward, self._paid = earned - self._paid, earned
        ends = over and self._terminates, over and not self._terminates
        return choices.features.copy(), reward, *ends, {"totals": choices.totals(0)} if over else {}

    def action_masks(self) -> np.ndarray:
        """[actions] true for those that would be carried out as they are."""
        if not self._choices.under_way:
            self._choices.require_reset()
            return np.ones(len(self._choices.mask), bool)
        return self._choices.mask.copy()

    def _require_choice(self) -> None:
        if not self._choices.under_way:
            raise self._choices.ended()
