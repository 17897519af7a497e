"""SSD-RL where jobs hold capacity. The formulation is ours, after Wong 2021, sections 10.1-10.2.

In stage 1 a site keeps to its sub-space: it accepts or declines its own jobs, and learns what
accepting one costs its future. In stage 2 jobs cross. The combiner joins the report on which each
was sent with the state in which it landed, and learns what such an offload is really worth.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from agents import ssd
from agents.heads import DUELING, RESIDUAL
from agents.learner import QLearner
from agents.network import QNetwork, parameter_count
from agents.schedule import Round
from agents.state import Stateful
from agents.transitions import Steps, Transitions, chain
from dcsim.errors import RunError
from dcsim.model.batch import Batch
from dcsim.model.boundary import is_array
from dcsim.model.compiled import compiled
from dcsim.model.config import Config
from dcsim.model.records import JOB_VIEW, SITE_VIEW
from dcsim.policies import valuing
from dcsim.policies.acting import COMBINER, Networks, site_name
from dcsim.policies.learners.halves import (
    Arrays,
    Experience,
    Lesson,
    first_weights,
    gather,
    post,
    study,
)
from dcsim.policies.trained import flatten
from dcsim.policies.valuing import ACCEPT, DECLINE, offload_states, site_states


class Sent(NamedTuple):
    """Offloads as their origin saw them."""

    job: np.ndarray  # a number that both ends know it by
    report: np.ndarray  # SITE_VIEW of the destination


class Landed(NamedTuple):
    """Offloads as their destination saw them, by episode and in the order of landing."""

    job: np.ndarray
    episode: np.ndarray
    job_view: np.ndarray
    site_view: np.ndarray
    served: np.ndarray


def problem(config: Config) -> ssd.Problem:
    return ssd.Problem(valuing.SITE_INPUTS, 2, config.site_count, DUELING)


def combiner_sizes(config: Config) -> tuple[int, ...]:
    return (valuing.OFFLOAD_INPUTS, *config.learning.combiner_hidden, 1)


def parameters(config: Config) -> int:
    subspace = parameter_count((valuing.SITE_INPUTS, *config.learning.hidden, 2))
    return config.site_count * subspace + parameter_count(combiner_sizes(config))


def _numbers(jobs: np.ndarray) -> np.ndarray:
    episode, origin = (jobs[name].astype(np.int64) for name in ("episode", "origin"))
    return episode << 40 | origin << 32 | jobs["index"]


def within_site(experience: Experience, discount: float, return_steps: int) -> Transitions:
    """Count what a site loses, not what it earns: the best policy is the same, with less noise.

    What declining a job loses is known. So the network learns only what comes after the decision.
    """
    jobs, obs = experience.jobs, experience.obs
    declining, accepted = -obs.work * (obs.priority - obs.charge[:, 0]), jobs["machine"] >= 0
    known = np.where(accepted, 0, declining)
    steps = Steps(
        state=site_states(obs.job_views, obs.site_views[:, 0]),
        bonus=np.column_stack([declining, np.where(obs.fits[:, 0], 0, -np.inf)]),
        action=np.where(accepted, ACCEPT, DECLINE),
        reward=known - experience.penalties,
        discount=discount ** (np.diff(obs.tick, append=0) * experience.continues),
        continues=experience.continues,
    )
    batch = chain(steps, return_steps)
    return batch._replace(reward=batch.reward - known[experience.continues])


class Site:
    def __init__(self, config: Config, site: int) -> None:
        self.config, self.site = config, site
        rng = first_weights(config.seed, site)
        self.learner = ssd.subspace_learner(problem(config), config.learning, rng)
        self.memory: Mapping[str, Stateful] = {"learner": self.learner}

    def learn(self, round_: Round, batch: Batch) -> Lesson:
        settings, experience = self.config.learning, Experience.of(batch, len(round_.episodes))
        if round_.stage == 2:
            landed = post("transitions", self._landed(batch, len(round_.episodes)))
            sent = self._sent(experience)
            moves = len(experience.jobs), len(sent.job)
            return Lesson(post("transitions", sent) | landed, {}, moves=moves)
        self.learner.replay.add(within_site(experience, settings.discount, settings.return_steps))
        lesson = study(self.learner, site_name(self.site), round_, self.config.seed, self.site)
        return replace(
            lesson, sent=flatten(lesson.networks, "weights/"), moves=(len(experience.jobs), 0)
        )

    def _sent(self, experience: Experience) -> Sent:
        actions = experience.actions
        (rows,) = np.nonzero(actions % self.config.site_count)
        return Sent(_numbers(experience.jobs)[rows], experience.obs.site_views[rows, actions[rows]])

    def _landed(self, batch: Batch, episodes: int) -> Landed:
        jobs = batch.landed_jobs
        seen = batch.observation(batch.own_count + np.arange(len(jobs)))
        rows = np.lexsort((seen.tick, jobs["episode"]))[: np.sum(jobs["episode"] < episodes)]
        jobs, views = jobs.take(rows), (seen.job_views[rows], seen.site_views[rows, 0])
        return Landed(_numbers(jobs), jobs["episode"], *views, jobs["served"])


class Combiner:
    def __init__(self, config: Config) -> None:
        self.config = config
        network = QNetwork(combiner_sizes(config), first_weights(config.seed), RESIDUAL)
        self.learner = QLearner(network, [config.learning.crossing_batch], config.learning)
        self.memory: Mapping[str, Stateful] = {"learner": self.learner}

    def learn(self, round_: Round, received: Sequence[Arrays], networks: Networks) -> Lesson:
        if round_.stage == 1:
            return Lesson({}, {})
        frozen = [QNetwork.of(networks[site_name(site)]) for site in range(len(received))]
        sent, landed = (
            gather("transitions", Sent, received),
            gather("transitions", Landed, received),
        )
        self.learner.replay.add(crossings(sent, landed, frozen))
        return study(self.learner, COMBINER, round_, self.config.seed)


def _check_crossings(sent: Sent, landed: Landed, sites: int) -> None:
    columns = (*sent, *landed)
    dtypes = (np.int64, SITE_VIEW, np.int64, np.int32, JOB_VIEW, SITE_VIEW, np.float32)
    if not (
        all(is_array(column, dtype, 1) for column, dtype in zip(columns, dtypes, strict=True))
        and len(set(map(len, columns))) == 1
        and np.array_equal(np.sort(sent.job), np.sort(landed.job))
        and np.isin(landed.job_view["site"], range(sites)).all()
    ):
        raise RunError("the offloads that the sites sent are not those that landed")


def crossings(sent: Sent, landed: Landed, networks: Sequence[QNetwork]) -> Transitions:
    """An offload is worth its advantage where it fitted, less its link and what it crowded out."""
    _check_crossings(sent, landed, len(networks))
    job, order = landed.job_view, np.argsort(sent.job)
    report = sent.report[order[np.searchsorted(sent.job, landed.job, sorter=order)]]

    def advantages(site: np.ndarray) -> np.ndarray:
        values = ssd.subspace_values(networks, site_states(job, site), job["site"])
        return (
            (job["priority"] - site["charge"]) * job["work"]
            + values[:, ACCEPT]
            - values[:, DECLINE]
        )

    expected, crowded_out = advantages(report), np.zeros(len(job), np.float32)
    blind_ticks = report["age"] + report["delay"]
    _blame(landed, expected, blind_ticks, blind_ticks.max(initial=0), crowded_out)
    worth = (landed.served * advantages(landed.site_view) - crowded_out) / job["work"]
    state, zeros = offload_states(job, report, expected), np.zeros(len(job), np.float32)
    return Transitions(state, zeros, worth - report["cost"], zeros, state, zeros[:, None])


@compiled
def _blame(
    landed: Landed, expected: np.ndarray, blind_ticks: np.ndarray, longest: float, out: np.ndarray
) -> None:
    """Charge a placed offload with the first failed one that would have fitted without it.

    Only those count that were sent before a report could show it: senders herd to the same room.
    """
    for placed in range(len(out)):
        job = landed.job_view[placed]
        for later in range(placed + 1, len(out) if landed.served[placed] else 0):
            other = landed.job_view[later]
            waited = other.tick - job.tick
            same_place = other.site == job.site and landed.episode[later] == landed.episode[placed]
            if not same_place or waited >= min(longest, job.duration):
                break
            would_fit = landed.site_view[later].room + job.cores >= other.cores
            if would_fit and waited < blind_ticks[later] and not landed.served[later]:
                out[placed] = max(expected[later], 0)
                break
