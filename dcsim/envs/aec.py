"""The model as a PettingZoo environment. It needs the `pettingzoo` extra."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces
from pettingzoo import AECEnv

from dcsim.envs import NoEpisodeError
from dcsim.envs.stepper import Stepper


class DataCenterAECEnv(AECEnv):
    """One agent a site, by its name or else `site_0` and so on. The next job's site has the turn.

    Observations, actions and episodes are those of `DataCenterEnv`. An agent earns the rewards of
    its own jobs, wherever they run, and pays for overload on its own machines. Out of turn it
    observes what it saw at its last turn. Its info has the `action_mask` that goes with that.
    """

    metadata = {"name": "dcsim_v0", "render_modes": [], "is_parallelizable": False}  # noqa: RUF012

    def __init__(
        self,
        config: str | Path = "regions",
        trace: str | Path | None = None,
        split: str = "train",
        overrides: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__()
        self._stepper = Stepper(1, config, trace, split, overrides)
        self.scenario, self.render_mode = self._stepper.scenario, None
        config_ = self.scenario.config
        numbered = (f"site_{site}" for site in range(config_.site_count))
        self.possible_agents = list(config_.sites.names or numbered)

    def observation_space(self, agent: str) -> spaces.Space:
        return self._stepper.observation_space

    def action_space(self, agent: str) -> spaces.Space:
        return self._stepper.action_space

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> None:
        self._stepper.reset([0], seed, np.random.default_rng(), (options or {}).get("episode"))
        self.agents = agents = list(self.possible_agents)
        self.rewards, self._cumulative_rewards = (dict.fromkeys(agents, 0.0) for _ in range(2))
        self.terminations, self.truncations = (dict.fromkeys(agents, False) for _ in range(2))
        actions = self.scenario.config.actions
        self.infos = {agent: {"action_mask": np.ones(actions, np.int8)} for agent in agents}
        self._seen = dict.fromkeys(agents, np.zeros_like(self._stepper.features[0]))
        self._earned = np.zeros(len(agents))
        self._pass_turn()

    def observe(self, agent: str) -> np.ndarray:
        self._stepper.require_reset()
        return self._seen[agent].copy()

    def step(self, action: Any) -> None:
        stepper = self._stepper
        stepper.require_reset()
        if not self.agents:
            raise NoEpisodeError("every agent is done: call reset() before the next step()")
        if self.truncations[self.agent_selection]:
            self._was_dead_step(action)
            return
        over = stepper.decide(action)
        earned = stepper.batch.world.states["earned"][0].copy()
        self.rewards = dict(zip(self.agents, (earned - self._earned).tolist(), strict=True))
        self._earned, self._cumulative_rewards[self.agent_selection] = earned, 0.0
        self._accumulate_rewards()
        if over:
            self.truncations = dict.fromkeys(self.agents, True)
        else:
            self._pass_turn()

    def _pass_turn(self) -> None:
        site = self._stepper.batch.world.clocks["site"][0]
        self.agent_selection = self.possible_agents[site]
        self._seen[self.agent_selection] = self._stepper.features[0].copy()
        mask = self._stepper.masks()[0].astype(np.int8)
        self.infos[self.agent_selection] = {"action_mask": mask}
