"""Which episode an environment plays next, and what the last one came to."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np

from dcsim.envs import NoEpisodeError
from dcsim.errors import UserError
from dcsim.model import accounting, layout
from dcsim.model.compiled import DirectCalls
from dcsim.model.metrics import metrics_of
from dcsim.model.records import QUEUE, REPORT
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
    background = (
        16 * (end_s - start_s) / scenario.load_step_s((start_s, end_s)) * machines
    )  # four float32 copies
    slots = 4 * int(layout.link_table(config)["delay"].max()) + 2  # of a ring, at most
    state = config.site_count * (500 + slots * (QUEUE.itemsize + REPORT.itemsize)) + 50 * machines
    drawing = layout.episode_bytes(scenario, purpose, scans=count > 1)
    each = drawing / 2 + state  # as only one episode is drawn at a time
    if (needed := background + drawing + count * each) > (available := available_bytes()):
        raise UserError(
            f"this needs about {needed / 1e9:,.1f} GB of memory (the trace {background / 1e9:,.1f} "
            f"GB, and {count:,} × {each / 1e6:,.1f} MB for episodes) and there are "
            f"{available / 1e9:,.1f} GB: use fewer copies, a longer tick or a shorter episode"
        )


class Episodes(ABC):
    """Runs `count` episodes side by side. Each place takes the next episode when it restarts.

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
        self.count, self.purpose = count, SPLITS[split]
        check_memory(self.scenario, self.purpose, count)
        self.simulator = Simulator(self.scenario, scans=count > 1)
        self.batch = self.simulator.start(
            [Episode(scenario.config.seed, self.purpose, 0)] * count, empty=True
        )
        self.batch.make_room(int(2 * count * self.scenario.jobs_per_episode(self.purpose)))
        self.upcoming: dict[int, Upcoming] = {}  # by place, from its first reset
        self.call = DirectCalls()

    @abstractmethod
    def begin(self, place: int) -> bool:
        """Run a place's new episode to its first decision, and say whether it has one."""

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
            seeded = [shared] * self.count
        elif np.ndim(seed) == 1 and len(seeds := list(seed)) == self.count:  # type: ignore[arg-type]
            seeded = [None if s is None else Upcoming(whole_number("a seed", s)) for s in seeds]
        else:
            raise UserError(f"seed is {seed!r}: use a whole number or a list of {self.count}")
        if len(places) < self.count:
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
        """Put the next episode that has a decision in this place, and run to that."""
        upcoming = self.upcoming[place]
        for _ in range(MOST_EMPTY_EPISODES):
            episode = Episode(upcoming.seed, self.purpose, upcoming.number)
            self.simulator.replace(self.batch, place, episode)
            upcoming.number += 1
            if self.begin(place):
                return
        raise UserError("no job arrives in this scenario: raise arrivals.load")

    def ended(self) -> NoEpisodeError:
        self.require_reset()
        return NoEpisodeError("the episode is over: call reset() before the next step()")

    def totals(self, place: int) -> dict[str, Any]:
        tallies, _ = self.batch.tally(slice(place, place + 1))
        metrics = metrics_of(self.scenario)
        counts = accounting.job_counts(tallies)._asdict()
        return {each.name: each.total(tallies) for each in metrics} | counts
