"""The model as a natively vectorised Gymnasium environment."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from dcsim.envs.stepper import Stepper
from dcsim.errors import UserError
from dcsim.model.observation import Observation
from dcsim.model.records import NONE


class DataCenterVectorEnv(VectorEnv):
    """`num_envs` copies of `DataCenterEnv`, stepped by one compiled call.

    The copies share one seed, and take its episodes in turn. A copy that was truncated restarts on
    the next step, which ignores its action and pays nothing.
    """

    def __init__(
        self,
        num_envs: int,
        config: str | Path = "regions",
        trace: str | Path | None = None,
        split: str = "train",
        overrides: Mapping[str, Any] | None = None,
        render_mode: None = None,
    ) -> None:
        self._stepper = Stepper(num_envs, config, trace, split, overrides)
        self.num_envs, self.scenario = num_envs, self._stepper.scenario
        self.metadata = {"autoreset_mode": AutoresetMode.NEXT_STEP}
        self.single_observation_space = self._stepper.observation_space
        self.single_action_space = self._stepper.action_space
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        self._stepper.seed(seed, self.np_random, (options or {}).get("episode"))
        for place in range(self.num_envs):
            self._stepper.restart(place)
        return self._stepper.features.copy(), {}

    def step(
        self, actions: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        stepper = self._stepper
        if not stepper.seeded:
            raise UserError("call reset() before step()")
        (ended,) = np.nonzero(stepper.rows == NONE)
        stepper.actions[:] = actions
        stepper.step(0, self.num_envs)
        for place in ended.tolist():
            stepper.restart(place)
        terminated, truncated = np.zeros(self.num_envs, bool), stepper.rows == NONE
        return stepper.features.copy(), stepper.rewards.copy(), terminated, truncated, {}

    @property
    def observation(self) -> Observation:
        """Each copy's waiting job, with named fields."""
        return self._stepper.observation()
