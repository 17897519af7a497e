"""Episodes taken one decision at a time, which is all that the environments add to the model."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces

from dcsim.errors import UserError
from dcsim.model import accounting
from dcsim.model.arrivals import Episode
from dcsim.model.driving import step_flat
from dcsim.model.features import feature_ranges
from dcsim.model.loading import load_scenario
from dcsim.model.observation import Observation
from dcsim.model.records import NONE
from dcsim.model.simulator import Simulator
from dcsim.model.streams import Purpose

SPLITS = {"train": Purpose.TRAIN, "test": Purpose.TEST}
MOST_EMPTY_EPISODES = 1000


class Stepper:
    """Runs `count` episodes side by side. Each place takes the next episode when it restarts.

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
        if split not in SPLITS:
            raise UserError(f"split is {split!r}: use 'train' or 'test'")
        scenario = load_scenario(config, trace, overrides)
        whole = scenario.config.trace.evaluate == "whole"
        self.scenario = scenario.judged(fitted=False) if whole else scenario
        self.simulator = Simulator(self.scenario)
        self.upcoming = Episode(self.scenario.config.seed, SPLITS[split], 0)
        self.batch = self.simulator.start([self.upcoming] * count)
        self.seeded = False

        typical, low, high = feature_ranges(self.scenario)
        self.scale = 1 / typical
        self.observation_space = spaces.Box(low * self.scale, high * self.scale)
        self.action_space: spaces.Discrete = spaces.Discrete(self.scenario.config.actions)
        self.features = np.zeros((count, len(typical)), np.float32)
        self.rows, self.actions = np.full(count, NONE), np.zeros(count, np.int64)
        self.rewards, self.earned = np.zeros((2, count))

    def seed(self, seed: int | None, rng: np.random.Generator, episode: int | None) -> None:
        """Start over from this seed's first episode, or go to the episode of this number."""
        if seed is not None or not self.seeded:
            seed = int(rng.integers(2**62)) if seed is None else seed
            self.upcoming, self.seeded = self.upcoming._replace(seed=seed, number=0), True
        if episode is not None:
            self.upcoming = self.upcoming._replace(number=episode)

    def restart(self, place: int) -> None:
        """Put the next episode that has a job in this place, and run to its first decision."""
        for _ in range(MOST_EMPTY_EPISODES):
            self.simulator.replace(self.batch, place, self.upcoming)
            self.upcoming = self.upcoming._replace(number=self.upcoming.number + 1)
            self.rows[place], self.earned[place] = NONE, 0
            self.step(place, place + 1)
            if self.rows[place] != NONE:
                return
        raise UserError("no job arrives in this scenario: raise arrivals.load")

    def step(self, first: int, end: int) -> None:
        """Apply `actions` in the places from `first` up to `end`."""
        world, outputs = self.batch.world, (self.features, self.rewards, self.earned)
        if not step_flat(world, first, end, self.rows, self.actions, self.scale, *outputs):
            raise UserError(f"actions run from 0 to {self.action_space.n - 1}: got {self.actions}")

    def observation(self) -> Observation:
        return self.batch.observation(np.arange(len(self.rows)))

    def totals(self) -> dict[str, Any]:
        return accounting.totals(self.batch.tally()[0], self.scenario.config.energy is not None)
