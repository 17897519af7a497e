"""Episodes taken one decision at a time, which is all that the environments add to the model."""

import operator
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces

from dcsim.envs import NoEpisodeError
from dcsim.errors import UserError
from dcsim.model import accounting, layout
from dcsim.model.boundary import illegal_action, whole_actions
from dcsim.model.driving import step_flat
from dcsim.model.features import Features, feature_count
from dcsim.model.metrics import metrics_of
from dcsim.model.observation import Observation
from dcsim.model.own_features import mark_space
from dcsim.model.records import NONE, QUEUE, REPORT
from dcsim.model.simulator import Simulator
from dcsim.resources import available_bytes
from dcsim.scenario.arrivals import Episode
from dcsim.scenario.loading import load_scenario
from dcsim.scenario.scenario import Scenario
from dcsim.scenario.streams import Purpose

SPLITS = {"train": Purpose.TRAIN, "test": Purpose.TEST}
MOST_EMPTY_EPISODES = 1000


@dataclass(eq=False)
class Upcoming:
    """A seed and its next episode. Places that share one take its episodes in turn."""

    seed: int
    number: int = 0


def whole_number(name: str, value: Any, least: int = 0) -> int:
    if not isinstance(value, Integral) or value < least:
        raise UserError(f"{name} is {value!r}: use a whole number from {least}")
    return int(value)


def check_memory(scenario: Scenario, purpose: Purpose, count: int) -> None:
    config, (start_s, end_s) = scenario.config, scenario.span_s(purpose)
    machines = max(sum(config.machine_counts), sum(config.recorded_counts))
    background = 16 * (end_s - start_s) / config.tick_s * machines  # four float32 copies
    slots = 4 * int(layout.link_table(config)["delay"].max()) + 2  # of a ring, at most
    state = config.site_count * (500 + slots * (QUEUE.itemsize + REPORT.itemsize)) + 50 * machines
    each = 2 * layout.episode_bytes(scenario, purpose) + state  # a restart needs rows of its own
    if (needed := background + count * each) > (available := available_bytes()):
        raise UserError(
            f"this needs about {needed / 1e9:,.1f} GB of memory (the trace {background / 1e9:,.1f} "
            f"GB, and {count:,} × {each / 1e6:,.1f} MB for episodes) and there are "
            f"{available / 1e9:,.1f} GB: use fewer copies, a longer tick or a shorter episode"
        )


class Stepper:
    """Runs `count` episodes side by side. Each place takes the next episode when it restarts.

    After `step`, `features` holds each place's scaled observation, `rewards` what has settled
    since the last step, and `rows` NONE where the episode is over.

    No array here is a view of another: a copy or a pickle would part the two.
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
        self.purpose = SPLITS[split]
        check_memory(self.scenario, self.purpose, count)
        self.simulator = Simulator(self.scenario)
        self.batch = self.simulator.start([Episode(scenario.config.seed, self.purpose, 0)] * count)
        self.upcoming: dict[int, Upcoming] = {}  # by place, from its first reset

        shown = Features(self.scenario)
        self.scale, self.observation_space = shown.scale, spaces.Box(shown.low, shown.high)
        mark_space(self.observation_space, shown.raw.own, shown.scale)
        self.action_space: spaces.Discrete = spaces.Discrete(self.scenario.config.actions)
        self.features = np.zeros((count, shown.count), np.float32)
        self.own_features = shown if shown.raw.own else None
        self._written = self.features  # by compiled code, which knows only the built-in features
        if shown.raw.own:
            self._written = np.zeros((count, feature_count(scenario.config)), np.float32)
            self.scale = np.zeros(0, np.float32)
        self.rows, self.actions = np.full(count, NONE), np.zeros(count, np.int64)
        self.rewards, self.earned = np.zeros(count), np.zeros(count)

    def reset(
        self,
        places: Sequence[int],
        seed: int | Sequence[int | None] | None,
        rng: np.random.Generator,
        episode: int | None,
    ) -> None:
        """Restart these places, from episode 0 of a new seed or from the episode of this number.

        They share a single seed. A list has one for each of all the places, or None to keep it.
        """
        if seed is None or isinstance(seed, Integral):
            shared = None if seed is None else Upcoming(whole_number("seed", seed))
            seeded = [shared] * len(self.rows)
        elif np.ndim(seed) == 1 and len(seeds := list(seed)) == len(self.rows):  # type: ignore[arg-type]
            seeded = [None if s is None else Upcoming(whole_number("a seed", s)) for s in seeds]
        else:
            raise UserError(f"seed is {seed!r}: use a whole number or a list of {len(self.rows)}")
        if len(places) < len(self.rows):
            self.require_reset()
        chosen = {place: seeded[place] or self.upcoming.get(place) for place in places}
        drawn = Upcoming(0 if all(chosen.values()) else int(rng.integers(2**62)))
        upcoming = {place: each or drawn for place, each in chosen.items()}
        if episode is not None:  # places that are not reset keep their own count
            number = whole_number("episode", episode)
            moved = {each: replace(each, number=number) for each in upcoming.values()}
            upcoming = {place: moved[each] for place, each in upcoming.items()}
        self.upcoming |= upcoming
        for place in places:
            self.restart(place)

    def require_reset(self) -> None:
        if not self.upcoming:
            raise NoEpisodeError("no episode has begun: call reset() first, for every copy")

    def restart(self, place: int) -> None:
        """Put the next episode that has a job in this place, and run to its first decision."""
        upcoming = self.upcoming[place]
        for _ in range(MOST_EMPTY_EPISODES):
            episode = Episode(upcoming.seed, self.purpose, upcoming.number)
            self.simulator.replace(self.batch, place, episode)
            upcoming.number += 1
            self.rows[place], self.earned[place] = NONE, 0
            self.step(place, place + 1)
            if self.rows[place] != NONE:
                return
        raise UserError("no job arrives in this scenario: raise arrivals.load")

    def decide(self, action: Any) -> bool:
        """Apply an action in the only place, and say whether that ended its episode."""
        if self.rows.item() == NONE:
            self.require_reset()
            raise NoEpisodeError("the episode is over: call reset() before the next step()")
        try:
            self.actions[0] = operator.index(action)
        except (TypeError, OverflowError):
            self.actions[:] = whole_actions(action, 1)
        self.step(0, 1)
        return self.rows.item() == NONE

    def step(self, first: int, end: int) -> None:
        """Apply `actions` in the places from `first` up to `end`."""
        refused = step_flat(
            self.batch.world,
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
        return self.batch.observation(np.arange(len(self.rows)))

    def totals(self, place: int) -> dict[str, Any]:
        tallies, _ = self.batch.tally(slice(place, place + 1))
        metrics = metrics_of(self.scenario.config.energy is not None)
        counts = accounting.job_counts(tallies)._asdict()
        return {each.name: each.total(tallies) for each in metrics} | counts
