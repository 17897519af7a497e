"""The model as a Gymnasium environment."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np

from dcsim.envs.reward_parts import costs_so_far, parts_since
from dcsim.envs.stepper import Stepper
from dcsim.model.observation import Observation


class DataCenterEnv(gymnasium.Env[np.ndarray, np.int64]):
    """One agent decides on every job of every site, in the order (tick, site, job).

    - Action: 0 keeps the job at its origin, i sends it to site (origin + i) mod K and, where jobs
      hold capacity, K rejects it. Where they queue, K holds it for `service.retry`, and it is asked
      about again. K + n, which is outside the action space, holds it for n ticks, as heuristics do.
    - Observation: `model.features`, each divided by a typical size. `observation` has the same
      moment with named fields, as policies see it.
    - Reward: whatever has settled since the last step, so an offload pays when it lands. With
      `reward_parts`, `info` has the amounts that add up to it.
    - The end of the episode is `truncated`. It repeats the last observation, and its `info` has the
      episode's `totals`.

    `reset(seed=s)` starts episode 0 of that seed, and each later `reset()` the next one; with
    `split="test"` they are the episodes of `dcsim simulate --seed s`. `options={"episode": n}` goes
    to episode n. `overrides` is `--set`, as in `{"sites.count": 8}`.
    """

    def __init__(
        self,
        config: str | Path = "regions",
        trace: str | Path | None = None,
        split: str = "train",
        overrides: Mapping[str, Any] | None = None,
        render_mode: None = None,
        *,
        reward_parts: bool = False,
    ) -> None:
        self._stepper = Stepper(1, config, trace, split, overrides)
        self.scenario, self._shows_parts = self._stepper.scenario, reward_parts
        self.observation_space = self._stepper.observation_space
        self.action_space = self._stepper.action_space

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        self._stepper.reset([0], seed, self.np_random, (options or {}).get("episode"))
        return self._stepper.features.flatten(), {}

    def step(self, action: np.int64) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        stepper = self._stepper
        before = costs_so_far(stepper) if self._shows_parts else None
        over = stepper.decide(action)
        info = {"totals": stepper.totals(0)} if over else {}
        if before is not None:
            parts = parts_since(stepper, before)
            info["reward_parts"] = {name: part.item() for name, part in parts.items()}
        return stepper.features.flatten(), stepper.rewards.item(), False, over, info

    def action_masks(self) -> np.ndarray:
        """[actions] false where a held job does not seem to fit, or a queued one never could.

        Holding a queued job is masked once it has no slack left.
        """
        return self._stepper.masks()[0]

    @property
    def observation(self) -> Observation:
        """The waiting job, as a batch of one."""
        return self._stepper.observation()
