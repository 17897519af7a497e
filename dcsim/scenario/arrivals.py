"""Where and when jobs arrive."""

from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple, Protocol

import numpy as np

from dcsim.errors import UserError
from dcsim.scenario.arrival_tables import JobMix, Poisson, Priorities, Switching
from dcsim.scenario.config import Config
from dcsim.scenario.fields import DAY_S, cycle
from dcsim.scenario.fleet import CORE_STEP, whole_steps
from dcsim.scenario.streams import Purpose, stream

MAX_DURATION_TICKS = 1_000_000_000  # a duration is kept in 32 bits
LONGEST_IN_MEANS = 20  # two geometric durations in a billion are cut to this


class Jobs(NamedTuple):
    """One site's jobs in one episode, by tick. The fields are those of `records.JOB`."""

    tick: np.ndarray
    cores: np.ndarray
    duration: np.ndarray
    priority: np.ndarray
    draw: np.ndarray
    needs: np.ndarray | None = None  # NEEDS, where a job is more than its cores

    def split(self, origins: np.ndarray, sites: Sequence[int]) -> list["Jobs"]:
        """Give each of these sites its share of one stream."""
        (tick, cores, duration, priority, draw, needs), shares = self, []
        for site in sites:
            (rows,) = (origins == site).nonzero()
            own = None if needs is None else needs.take(rows)
            shares.append(
                Jobs(tick[rows], cores[rows], duration[rows], priority[rows], draw[rows], own)
            )
        return shares


class Episode(NamedTuple):
    seed: int
    purpose: Purpose
    number: int

    def stream(self, site: int | None) -> np.random.Generator:
        return stream(self.seed, self.purpose, site, self.number)


class Extremes(NamedTuple):
    """What no job exceeds."""

    cores: float
    duration: int
    priority: float


class Arrivals(Protocol):
    extremes: Extremes
    per_tick: float  # the expected number of jobs at all sites
    mean_work: float  # of a job, in core-hours
    ticks_left: float  # that a held core stays held after this tick, on average
    needs: np.ndarray | None  # NEEDS that stand for those of all its jobs
    alterations: dict[str, float]  # how far the jobs depart from a recorded table

    def draw(
        self, episode: Episode, start_s: int, ticks: range, sites: Sequence[int]
    ) -> list[Jobs]:
        """Return these sites' jobs, which don't depend on what other sites are asked for.

        Tick 0 is at `start_s`.
        """


def offered_cores(config: Config, load: Sequence[float], cores: Sequence[float]) -> np.ndarray:
    """Return the cores that each site's jobs would hold on average if all were served."""
    return np.multiply(cores, cycle(load, config.site_count)) * config.job_scales


def ticks_left(duration: np.ndarray, cores: np.ndarray) -> float:
    return float(np.average((duration - 1) / 2, weights=cores * duration))


def draw_priorities(mix: Priorities, rng: np.random.Generator, count: int) -> np.ndarray:
    return 1 + (mix.high_priority - 1) * (rng.random(count) < mix.high_share)


def mean_cores(smallest: float, largest: float) -> float:
    """Return the mean of a uniform size once it is rounded to whole steps, at least one."""

    def integral(steps: Fraction) -> Fraction:
        nearest = round(steps)
        return nearest * steps - Fraction(nearest**2, 2) + min(steps, Fraction(1, 2))

    low, high = Fraction(smallest / CORE_STEP), Fraction(largest / CORE_STEP)
    steps = (integral(high) - integral(low)) / (high - low) if high > low else max(1, round(low))
    return float(steps) * CORE_STEP


class MadeUpJobs:
    """Draws the sizes, durations and priorities of a job mix."""

    def __init__(self, config: Config, mix: JobMix) -> None:
        self.config, self.mix = config, mix
        self.needs: np.ndarray | None = None
        self.alterations: dict[str, float] = {}
        most_ticks = MAX_DURATION_TICKS // (1 if mix.durations == "fixed" else LONGEST_IN_MEANS)
        if config.to_ticks(mix.duration_s) > most_ticks:
            raise UserError(
                f"arrivals.duration is over the limit of {most_ticks:,} ticks for {mix.durations} "
                "durations: shorten it, or lengthen the tick"
            )
        mean_ticks = max(1.0, (mix.duration_s or 0) / config.tick_s)
        self.fixed = mix.durations == "fixed" or mean_ticks == 1
        self.mean_ticks = config.to_ticks(mix.duration_s) if self.fixed else mean_ticks
        self.longest = round(self.mean_ticks * (1 if self.fixed else LONGEST_IN_MEANS))
        self.ticks_left = (self.mean_ticks - 1) / (2 if self.fixed else 1)
        self.extremes = Extremes(mix.cores[1] + CORE_STEP, self.longest, mix.high_priority)
        self.mean_core_ticks = mean_cores(*mix.cores) * self.mean_ticks
        self.mean_work = self.mean_core_ticks * config.tick_s / 3600

    def at(self, ticks: np.ndarray, rng: np.random.Generator) -> Jobs:
        count = len(ticks)
        cores = np.maximum(whole_steps(rng.uniform(*self.mix.cores, count)), CORE_STEP)
        if self.fixed:
            duration = np.full(count, self.longest)
        else:  # by inversion, which is quicker than Generator.geometric
            waits = rng.standard_exponential(count) / -np.log1p(-1 / self.mean_ticks)
            duration = np.minimum(np.floor(waits) + 1, self.longest)
        priority = draw_priorities(self.mix, rng, count)
        return Jobs(ticks, cores, duration, priority, rng.random(count, np.float32))


class SwitchingArrivals(MadeUpJobs):
    def __init__(self, config: Config, settings: Switching) -> None:
        super().__init__(config, settings)
        self.switch_probability = settings.switch_probability
        self.per_tick = 1.0

    def draw(
        self, episode: Episode, start_s: int, ticks: range, sites: Sequence[int]
    ) -> list[Jobs]:
        jobs, count = len(ticks), self.config.site_count
        rng = episode.stream(None)
        moves = (rng.random(jobs) < self.switch_probability) * rng.integers(1, count, jobs)
        origins = (rng.integers(count) + np.cumsum(moves)) % count
        return self.at(np.arange(ticks.start, ticks.stop), rng).split(origins, sites)


class PoissonArrivals(MadeUpJobs):
    def __init__(self, config: Config, settings: Poisson, site_cores: Sequence[float]) -> None:
        super().__init__(config, settings)
        self.settings = settings
        self.rates = offered_cores(config, settings.load, site_cores) / self.mean_core_ticks
        self.per_tick = float(self.rates.sum())
        self.shifts_s = [shift * config.tick_s for shift in config.shift_ticks]

    def draw(
        self, episode: Episode, start_s: int, ticks: range, sites: Sequence[int]
    ) -> list[Jobs]:
        return [self._draw_site(episode, start_s, ticks, site) for site in sites]

    def _draw_site(self, episode: Episode, start_s: int, played: range, site: int) -> Jobs:
        config, swing = self.config, self.settings.daily_swing
        rng = episode.stream(site)
        count = rng.poisson(self.rates[site] * (1 + swing) * len(played))
        ticks = np.sort(rng.integers(played.start, played.stop, size=count, dtype=np.int32))
        if swing:  # thin out arrivals drawn at the peak rate
            peak_s = (self.settings.peak_s + self.shifts_s[site] - start_s) % DAY_S
            shape = np.cos(2 * np.pi / DAY_S * (ticks * float(config.tick_s) - peak_s))
            ticks = ticks[rng.random(count) * (1 + swing) < 1 + swing * shape]
        return self.at(ticks, rng)
