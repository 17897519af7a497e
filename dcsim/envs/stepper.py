"""Episodes taken one routing decision at a time."""

import operator
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces

from dcsim.envs.episodes import Episodes
from dcsim.model.boundary import illegal_action, whole_actions
from dcsim.model.driving import step_flat
from dcsim.model.features import Features, feature_count, write_masks
from dcsim.model.observation import Observation
from dcsim.model.own_features import mark_space
from dcsim.model.records import NONE


class Stepper(Episodes):
    """Episodes in which the agent sends each job to a site.

    After `step`, `features` holds each place's scaled observation, `rewards` what has settled
    since the last step, and `rows` NONE where the episode is over.
    """

    def __init__(
        self,
        count: int,
        config: str | Path,
        trace: str | Path | None,
        split: str,
        overrides: Mapping[str, Any] | None,
    ) -> None:
        super().__init__(count, config, trace, split, overrides)
        shown = Features(self.scenario)
        self.scale, self.observation_space = shown.scale, spaces.Box(shown.low, shown.high)
        mark_space(self.observation_space, shown.raw.own, shown.scale)
        self.action_space: spaces.Discrete = spaces.Discrete(self.scenario.config.actions)
        self.features = np.zeros((count, shown.count), np.float32)
        self.own_features = shown if shown.raw.own else None
        self._written = self.features  # by compiled code, which knows only the built-in features
        if shown.raw.own:
            self._written = np.zeros((count, feature_count(shown.config)), np.float32)
            self.scale = np.zeros(0, np.float32)
        self.rows, self.actions = np.full(count, NONE), np.zeros(count, np.int64)
        self.rewards, self.earned = np.zeros(count), np.zeros(count)

    def begin(self, place: int) -> bool:
        self.rows[place], self.earned[place] = NONE, 0
        self.step(place, place + 1)
        return self.rows[place] != NONE

    def decide(self, action: Any) -> bool:
        """Apply an action in the only place, and say whether that ended its episode."""
        if self.rows.item() == NONE:
            raise self.ended()
        try:
            self.actions[0] = operator.index(action)
        except (TypeError, OverflowError):
            self.actions[:] = whole_actions(action, 1)
        self.step(0, 1)
        return self.rows.item() == NONE

    def step(self, first: int, end: int) -> None:
        """Apply `actions` in the places from `first` up to `end`."""
        refused = self.call(
            step_flat,
            self.batch.world,
            self.batch.cluster,
            first,
            end,
            self.rows,
            self.actions,
            self.scale,
            self._written,
            self.rewards,
            self.earned,
        )
        if refused != NONE:
            raise illegal_action(self.actions[refused], self.scenario.config.actions)
        self.batch.check_rewards()
        if self.own_features:
            waiting = first + np.flatnonzero(self.rows[first:end] != NONE)
            self.features[waiting] = self.own_features(self.batch.observation(waiting))

    def observation(self) -> Observation:
        self.require_reset()
        return self.batch.observation(np.arange(self.count))

    def masks(self) -> np.ndarray:
        """Return the observation's `legal`, without copying all the rest of it."""
        self.require_reset()
        world, masks = self.batch.world, np.empty((self.count, self.action_space.n), bool)
        write_masks(world.job_views, world.site_views, masks)
        return masks
