"""What a site's queued jobs turned out to cost, as examples for the networks of `costing`."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dcsim.learners.costing import (
    ENDS,
    HOLD,
    PER_RATE,
    SITE_INPUTS,
    SLACK,
    WAIT_PENALTY,
    appraise,
    slack_input,
)
from dcsim.learners.protocol import Experience, place_of
from dcsim.model.observation import Observation
from dcsim.model.policy import Rule
from dcsim.policies.spec import Context
from dcsim.scenario.streams import Purpose

MOST_UNITS = 5  # that one example may cost
NEARBY_S = 3600  # before and after a run, in which the jobs turned away count toward its price


class Examples(NamedTuple):
    state: np.ndarray  # [n, inputs]
    target: np.ndarray
    weight: np.ndarray


class Crossings(NamedTuple):
    """Offloads as their origin saw them, and how they fared."""

    state: np.ndarray  # [n, CROSSING_INPUTS]
    destination: np.ndarray
    queued_h: np.ndarray  # from landing to the start of the run that each finished
    cost: np.ndarray  # of that wait, in units
    weight: np.ndarray


def lateness(state: np.ndarray, queued_h: np.ndarray, rng: np.random.Generator) -> Examples:
    """Few jobs are late, so each wait is also judged against another slack, drawn at random."""
    other = state.copy()
    other[:, SLACK] = rng.uniform(slack_input(0), state[:, SLACK].max(initial=-1), len(state))
    state = np.vstack([state, other])
    late = np.tile(slack_input(queued_h), 2) > state[:, SLACK] + 1e-4
    return Examples(state, late.astype(np.float32), np.ones(len(state)))


def mean_between(
    times: np.ndarray, values: np.ndarray, weights: np.ndarray, starts: np.ndarray, ends: np.ndarray
) -> np.ndarray:
    """Return the weighted mean of the values in each span of time, or NaN where it has none."""
    first, end = np.searchsorted(times, starts), np.searchsorted(times, ends)
    sums, totals = (np.append(0, np.cumsum(x, dtype=float)) for x in (values * weights, weights))
    return (sums[end] - sums[first]) / np.where(end > first, totals[end] - totals[first], np.nan)


@dataclass(frozen=True)
class _Rows:
    """Decisions or landings, with what the networks made of each and what became of its job."""

    state: np.ndarray
    forecast: np.ndarray
    appraisal: np.ndarray
    time: np.ndarray  # in ticks, with the episodes far apart
    duration: np.ndarray
    queued: np.ndarray  # ticks from then until it started
    kwh: np.ndarray
    charge: np.ndarray

    @classmethod
    def of(
        cls, rule: Rule, ids: np.ndarray, obs: Observation, actions: np.ndarray, runs: tuple
    ) -> "_Rows":
        start, kwh, charge = runs
        time = (place_of(ids).astype(np.int64) << 32) + obs.tick
        return cls(*appraise(rule, obs, actions), time, obs.duration, start - obs.tick, kwh, charge)

    def joined(self, rows: np.ndarray, other: "_Rows", others: np.ndarray) -> "_Rows":
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return _Rows(*(np.concatenate([own[rows], theirs[others]]) for own, theirs in pairs))

    @property
    def weight(self) -> np.ndarray:
        """Large jobs matter most, but weighting them in full would leave few examples."""
        return self.appraisal["unit"].astype(float) ** 0.7


class Hindsight:
    """One site's round. Jobs count only where the fleet around them was as busy as usual."""

    def __init__(self, context: Context, experience: Experience, rule: Rule) -> None:
        obs, landings, config = experience.obs, experience.landings, context.config
        assert experience.runs
        assert landings.runs
        self.obs, self.actions, self.count = obs, experience.actions, config.site_count
        self.tick_h, self.nearby = config.tick_s / 3600, config.to_ticks(NEARBY_S)
        self.per_rate, self.wait_penalty = rule.parameters[[PER_RATE, WAIT_PENALTY]]
        self.rows = _Rows.of(rule, experience.ids, obs, self.actions, experience.runs)

        timing, arrival = context.scenario.timing(Purpose.TRAIN), obs.tick - obs.waited
        first = max(timing.first // 2, -timing.after)
        self.counts = (first <= arrival) & (arrival < timing.ticks)
        self.is_new = (obs.waited == 0) & (obs.tick >= first) & obs.able[:, 0]
        sent = np.flatnonzero(self.actions < self.count)
        sent = sent[np.argsort(experience.ids[sent])]
        self.last = sent[np.searchsorted(experience.ids[sent], experience.ids)]  # of each job

        here, tick = np.zeros(len(landings.ids), np.int64), landings.obs.tick
        landed = _Rows.of(rule, landings.ids, landings.obs, here, landings.runs)
        within = (first <= tick) & (tick < timing.ticks + timing.after // 2)
        self.accepted = self.rows.joined(self.counts & (self.actions == 0), landed, within)

    def forecast_errors(self) -> Examples:
        """Each has its mirror image, so that a few weeks' trend does not pass for a bias."""
        rows = self.accepted
        error = (rows.charge / rows.kwh.clip(1e-12) - rows.appraisal["rate"]) * self.per_rate
        states, errors = np.vstack([rows.forecast, -rows.forecast]), np.append(error, -error)
        return Examples(states, errors, np.tile(rows.weight, 2))

    def own_costs(self) -> Examples:
        """A job waits, is evicted, or gets a machine that draws more or less than the average."""
        rows, expected = self.accepted, self.accepted.appraisal
        energy = (rows.kwh - expected["kwh"]) * expected["rate"] * (self.per_rate > 0)
        cost = (energy + rows.queued * self.wait_penalty) / expected["unit"]
        return Examples(rows.state[:, :SITE_INPUTS], cost, rows.weight)

    def prices(self) -> Examples:
        """Room is worth what the site's new jobs lost for the lack of it, while a job ran there."""
        rows, new, costs = self.accepted, self.is_new, self.rows.appraisal
        lost = ~self.obs.fits[new, 0] * (costs["cost"][self.last[new]] - costs["home"][new])
        spans = rows.time - self.nearby, rows.time + rows.duration + self.nearby
        weights = self.rows.weight[new]
        price = mean_between(self.rows.time[new], lost.clip(0, MOST_UNITS), weights, *spans)
        known = ~np.isnan(price)
        return Examples(rows.state[known, :SITE_INPUTS], price[known], rows.weight[known])

    def accepted_late(self, rng: np.random.Generator) -> Examples:
        rows = self.accepted
        return lateness(rows.state[:, :SITE_INPUTS], rows.queued * self.tick_h, rng)

    def holds(self) -> tuple[Examples, Examples]:
        """Return what held jobs cost more in the end than at the time, and which were late."""
        rows, held = self.rows, np.flatnonzero(self.counts & (self.actions >= self.count))
        costs, last, state = rows.appraisal, self.last[held], rows.state[held, : ENDS[HOLD][0]]
        waiting = (rows.time[last] - rows.time[held]) * self.wait_penalty / costs["unit"][held]
        more = costs["cost"][last] - costs["cost"][held] + waiting
        late = (rows.queued > self.obs.slack)[held].astype(np.float32)
        return Examples(state, more, rows.weight[held]), Examples(state, late, np.ones(len(held)))

    def crossings(self, most: int, rng: np.random.Generator) -> Crossings:
        rows, actions = self.rows, self.actions
        sent = rng.permutation(np.flatnonzero(self.counts & (actions % self.count > 0)))[:most]
        queued = rows.queued[sent] - self.obs.site_views["delay"][sent, actions[sent]]
        cost = queued * self.wait_penalty / rows.appraisal["unit"][sent]
        return Crossings(
            rows.state[sent],
            ((self.obs.site[sent] + actions[sent]) % self.count).astype(np.uint8),
            *(x.astype(np.float32) for x in (queued * self.tick_h, cost, rows.weight[sent])),
        )
