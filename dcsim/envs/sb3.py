"""The model as a vector environment of Stable-Baselines3. It needs the `sb3` extra."""

import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env.base_vec_env import VecEnv, VecEnvIndices, VecEnvStepReturn

from dcsim.envs.episodes import whole_number
from dcsim.envs.reward_parts import costs_so_far, parts_since
from dcsim.envs.stepper import Stepper
from dcsim.errors import UserError
from dcsim.model.boundary import whole_actions
from dcsim.model.observation import Observation
from dcsim.model.records import NONE


class DataCenterVecEnv(VecEnv):
    """`num_envs` copies of `DataCenterEnv`, stepped by one compiled call.

    A copy restarts in the step that ends its episode. Its info then has `terminal_observation`,
    `TimeLimit.truncated`, `totals` and, as from a Monitor, `episode`. The copies share a seed and
    take its episodes in turn, so that agents with neighbouring seeds share no episode.
    """

    def __init__(
        self,
        num_envs: int,
        config: str | Path = "regions",
        trace: str | Path | None = None,
        split: str = "train",
        overrides: Mapping[str, Any] | None = None,
        *,
        reward_parts: bool = False,
    ) -> None:
        self.num_envs, self.render_mode = whole_number("num_envs", num_envs, least=1), None
        self._stepper = stepper = Stepper(self.num_envs, config, trace, split, overrides)
        super().__init__(self.num_envs, stepper.observation_space, stepper.action_space)
        self.scenario, self._shows_parts = stepper.scenario, reward_parts
        self._lengths, self._began_s = np.zeros(self.num_envs, int), time.time()

    def seed(self, seed: int | None = None) -> list[int | None]:
        self._seeds = [super().seed(seed)[0]] * self.num_envs
        return self._seeds

    def reset(self) -> np.ndarray:
        seed, options = self._seeds[0], self._options[0]
        if any(each != options for each in self._options):
            raise UserError("the copies take episodes in turn: give them all the same options")
        places, rng = range(self.num_envs), np.random.default_rng()
        self._stepper.reset(places, seed, rng, options.get("episode"))
        self._reset_seeds()
        self._reset_options()
        self._lengths[:] = 0
        return self._stepper.features.copy()

    def step_async(self, actions: np.ndarray) -> None:
        self._stepper.require_reset()
        self._stepper.actions[:] = whole_actions(actions, self.num_envs)

    def step_wait(self) -> VecEnvStepReturn:
        stepper = self._stepper
        before = costs_so_far(stepper) if self._shows_parts else None
        stepper.step(0, self.num_envs)
        self._lengths += 1
        rewards, ended = stepper.rewards.astype(np.float32), stepper.rows == NONE
        infos: list[dict[str, Any]] = [{"TimeLimit.truncated": over} for over in ended.tolist()]
        if before is not None:
            parts = parts_since(stepper, before)
            for place, info in enumerate(infos):
                info["reward_parts"] = {name: part.item(place) for name, part in parts.items()}
        for place in ended.nonzero()[0].tolist():
            infos[place] |= self._ending(place)
            self._lengths[place] = 0
            stepper.restart(place)
        return stepper.features.copy(), rewards, ended, infos

    def _ending(self, place: int) -> dict[str, Any]:
        stepper, elapsed_s = self._stepper, time.time() - self._began_s
        episode = {"r": stepper.earned.item(place), "l": self._lengths.item(place), "t": elapsed_s}
        return {
            "terminal_observation": stepper.features[place].copy(),
            "totals": stepper.totals(place),
            "episode": episode,
        }

    def action_masks(self) -> np.ndarray:
        """[copies, actions] each copy's mask, as in `DataCenterEnv`."""
        return self._stepper.masks()

    @property
    def observation(self) -> Observation:
        """Each copy's waiting job, with named fields."""
        return self._stepper.observation()

    def env_method(
        self, method_name: str, *method_args: Any, indices: VecEnvIndices = None, **options: Any
    ) -> list[Any]:
        if method_name != "action_masks":
            raise AttributeError(f"a copy has the method 'action_masks', and no {method_name!r}")
        return list(self.action_masks()[list(self._get_indices(indices))])

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        return [getattr(self, attr_name) for _ in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        raise AttributeError(f"the copies are rows of one model, with no {attr_name!r} to set")

    def env_is_wrapped(self, wrapper_class: type, indices: VecEnvIndices = None) -> list[bool]:
        """It stands in for a Monitor, whose statistics `evaluate_policy` then reads."""
        return [wrapper_class is Monitor for _ in self._get_indices(indices)]

    def close(self) -> None:
        """There is no process or file to close."""
