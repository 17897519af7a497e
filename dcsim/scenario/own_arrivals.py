"""Arrivals from a user's function of a generator, a site and the times of an episode's ticks."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from dcsim.scenario.arrivals import MAX_DURATION_TICKS, Episode, Extremes, Jobs, ticks_left
from dcsim.scenario.config import MAX_JOBS, Config
from dcsim.scenario.fields import Span
from dcsim.scenario.fleet import CORE_STEP, whole_steps
from dcsim.scenario.problem import OwnFunction
from dcsim.scenario.streams import Purpose

COLUMNS = ("time_s", "cores", "duration_s", "priority")
SAMPLED_EPISODES = 4


class OwnArrivals:
    """The rate and the typical sizes come from a few episodes, the same ones for every seed."""

    extremes = Extremes(4096, MAX_DURATION_TICKS, 1e6)

    def __init__(self, own: OwnFunction, config: Config, span_s: Span) -> None:
        self.own, self.tick_s = own, config.tick_s
        self.alterations: dict[str, float] = {}
        last = max(0, (span_s[1] - span_s[0]) // config.episode_s - 1)
        starts_s = span_s[0] + config.episode_s * np.linspace(0, last, SAMPLED_EPISODES, dtype=int)
        sample = self._sample(config, starts_s.tolist())
        if not all(map(np.array_equal, sample, self._sample(config, starts_s.tolist()))):
            raise own.error(
                "gave other jobs when it was asked again, so policies would not meet the same "
                "ones: draw only from the generator that it is given, and keep no state"
            )
        _, cores, duration, priority, _ = sample
        self.per_tick = len(cores) / (SAMPLED_EPISODES * config.ticks)
        if not len(cores):
            cores = duration = priority = np.ones(1)
        self.typical = Extremes(float(cores.max()), int(duration.max()), float(priority.max()))
        self.mean_work = float(np.mean(cores * duration)) * config.tick_s / 3600
        self.ticks_left = ticks_left(duration, cores)

    def _sample(self, config: Config, starts_s: Sequence[int]) -> list[np.ndarray]:
        ticks, sites = range(config.ticks), range(config.site_count)
        drawn = [
            jobs
            for number, start_s in enumerate(starts_s)
            for jobs in self.draw(Episode(0, Purpose.VALIDATE, number), start_s, ticks, sites)
        ]
        return list(map(np.concatenate, zip(*drawn, strict=True)))

    def draw(
        self, episode: Episode, start_s: int, ticks: range, sites: Sequence[int]
    ) -> list[Jobs]:
        return [self._draw_site(episode.stream(site), start_s, ticks, site) for site in sites]

    def _draw_site(self, rng: np.random.Generator, start_s: int, ticks: range, site: int) -> Jobs:
        times_s = start_s + self.tick_s * np.arange(ticks.start, ticks.stop)
        checked = partial(self._checked, int(times_s[0]), int(times_s[-1]) + self.tick_s)
        time_s, cores, duration_s, priority = self.own.call(checked, rng, site, times_s)
        order = np.argsort(time_s, kind="stable")
        return Jobs(
            tick=(np.floor(time_s[order]).astype(np.int64) - start_s) // self.tick_s,
            cores=np.maximum(whole_steps(cores[order]), CORE_STEP),
            duration=np.maximum(np.ceil(duration_s[order] / self.tick_s), 1),
            priority=priority[order],
            draw=rng.random(len(order), np.float32),
        )

    def _checked(self, first_s: int, end_s: int, returned: Any) -> list[np.ndarray]:
        given = {"priority": 1} | dict(returned) if hasattr(returned, "keys") else {}
        if given.keys() != set(COLUMNS):
            found = f"the keys {list(returned.keys())}" if given else type(returned).__name__
            raise ValueError(
                f"{found}. Return a dict of time_s, cores, duration_s and, if you like, priority"
            )
        for name, values in given.items():
            if np.asarray(values).dtype.kind not in "iuf":
                raise ValueError(f"{name} is not made of plain numbers")
        time_s, *others = (np.asarray(given[name], float) for name in COLUMNS)
        if time_s.ndim != 1 or len(time_s) > MAX_JOBS:
            raise ValueError(f"time_s has shape {time_s.shape}: list up to {MAX_JOBS:,} jobs")
        if len(outside := time_s[~((first_s <= time_s) & (time_s < end_s))]):
            raise ValueError(
                f"time_s has {outside[0]}, and this episode runs from {first_s} to before {end_s}"
            )
        cores, duration, priority = self.extremes
        limits = cores, duration * self.tick_s, priority
        for name, values, most in zip(COLUMNS[1:], others, limits, strict=True):
            if values.shape not in ((), time_s.shape):
                raise ValueError(f"{name} has shape {values.shape} for {len(time_s):,} jobs")
            if len(outside := values[~((values > 0) & (values <= most))]):
                raise ValueError(f"{name} has {outside[0]}: keep it above 0, up to {most:,.0f}")
        return [np.broadcast_to(values, time_s.shape) for values in (time_s, *others)]
