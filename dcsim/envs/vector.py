"""The model as a natively vectorised Gymnasium environment."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from dcsim.envs.episodes import whole_number
from dcsim.envs.reward_parts import costs_so_far, parts_since
from dcsim.envs.stepper import Stepper
from dcsim.errors import UserError
from dcsim.model.boundary import whole_actions
from dcsim.model.observation import Observation
from dcsim.model.records import NONE


class DataCenterVectorEnv(VectorEnv):
    """`num_envs` copies of `DataCenterEnv`, stepped by one compiled call.

    Given one seed, the copies share it and take its episodes in turn. Given a list, each plays its
    own seed's episodes, as a single environment would. `options={"reset_mask": mask}` resets only
    some. A copy that was truncated has its `totals` in `info`, and restarts on the next step, which
    ignores its action and pays nothing.
    """

    def __init__(
        self,
        num_envs: int,
        config: str | Path = "regions",
        trace: str | Path | None = None,
        split: str = "train",
        overrides: Mapping[str, Any] | None = None,
        render_mode: None = None,
        *,
        reward_parts: bool = False,
    ) -> None:
        num_envs = whole_number("num_envs", num_envs, least=1)
        self._stepper = Stepper(num_envs, config, trace, split, overrides)
        self.num_envs, self.scenario = num_envs, self._stepper.scenario
        self._shows_parts = reward_parts
        self.metadata = {"autoreset_mode": AutoresetMode.NEXT_STEP}
        self.single_observation_space = self._stepper.observation_space
        self.single_action_space = self._stepper.action_space
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)

    def reset(
        self,
        *,
        seed: int | Sequence[int | None] | None = None,
        options: dict[str, Any] | None = None,
    ) -> tuple[np.ndarray, dict[str, Any]]:
        options = options or {}
        mask = np.asarray(options.get("reset_mask", np.ones(self.num_envs, bool)))
        if mask.dtype != bool or mask.shape != (self.num_envs,):
            raise UserError(
                f"reset_mask needs {self.num_envs} booleans: got {mask.dtype} of shape {mask.shape}"
            )
        super().reset(seed=seed if isinstance(seed, int) else None)
        places = np.flatnonzero(mask).tolist()
        self._stepper.reset(places, seed, self.np_random, options.get("episode"))
        return self._stepper.features.copy(), {}

    def step(
        self, actions: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        stepper = self._stepper
        stepper.require_reset()
        (ended,) = np.nonzero(stepper.rows == NONE)
        stepper.actions[:] = whole_actions(actions, self.num_envs)
        before = costs_so_far(stepper) if self._shows_parts else None
        stepper.step(0, self.num_envs)
        info: dict[str, Any] = {}
        if before is not None:  # Gymnasium marks the copies that have a key under "_key"
            parts = parts_since(stepper, before)
            marks = {f"_{name}": np.ones(self.num_envs, bool) for name in parts}
            info = {"reward_parts": parts | marks, "_reward_parts": np.ones(self.num_envs, bool)}
        for place in ended.tolist():
            stepper.restart(place)
        terminated, truncated = np.zeros(self.num_envs, bool), stepper.rows == NONE
        for place in truncated.nonzero()[0].tolist():
            info = self._add_info(info, {"totals": stepper.totals(place)}, place)
        return stepper.features.copy(), stepper.rewards.copy(), terminated, truncated, info

    def action_masks(self) -> np.ndarray:
        """[copies, actions] each copy's mask, as in `DataCenterEnv`."""
        return self._stepper.masks()

    @property
    def observation(self) -> Observation:
        """Each copy's waiting job, with named fields."""
        return self._stepper.observation()
