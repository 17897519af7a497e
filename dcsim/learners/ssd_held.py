"""SSD-RL where jobs hold capacity. The formulation is ours, after Wong 2021, sections 10.1-10.2.

In stage 1 a site keeps to its sub-space: it accepts or declines its own jobs, and learns what
accepting one costs its future. In stage 2 jobs cross. The combiner joins the report on which each
was sent with the state in which it landed, and learns what such an offload is really worth.
A site that mostly hosts its peers' jobs sees them only then, and so its network goes on learning.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from agents import ssd
from agents.heads import ADVANTAGES, RESIDUAL
from agents.learner import QLearner
from agents.network import QNetwork, parameter_count
from agents.schedule import Round
from agents.state import Stateful
from agents.transitions import Transitions
from dcsim.errors import RunError
from dcsim.learners import valuing
from dcsim.learners.acting import COMBINER
from dcsim.learners.protocol import (
    Experience,
    Landings,
    Update,
    gather,
    place_of,
    post,
    site_network,
)
from dcsim.learners.q_parts import first_weights, learn_round
from dcsim.learners.valuing import ACCEPT, DECLINE, offload_states, site_states
from dcsim.learners.within_site import SiteNetwork, is_host, within_site
from dcsim.model.boundary import is_array
from dcsim.model.cluster.records import CLUSTER_JOB_VIEW, CLUSTER_SITE_VIEW
from dcsim.model.compiled import compiled
from dcsim.model.records import JOB_VIEW, SITE_VIEW
from dcsim.policies.spec import Context
from dcsim.policies.weights import Arrays, Weights
from dcsim.scenario.config import Config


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
    return ssd.Problem(valuing.SITE_INPUTS, 2, config.site_count, ADVANTAGES)


def combiner_sizes(config: Config) -> tuple[int, ...]:
    return (valuing.OFFLOAD_INPUTS, *config.learning.combiner_hidden, 1)


def parameters(context: Context) -> int:
    config = context.config
    subspace = parameter_count((valuing.SITE_INPUTS, *config.learning.hidden, 2))
    return config.site_count * subspace + parameter_count(combiner_sizes(config))


class HeldSite:
    def __init__(self, context: Context) -> None:
        self.config, self.site = context.config, context.site or 0
        settings = self.config.learning
        network = SiteNetwork(settings.hidden, first_weights(self.config.seed, self.site))
        batch = ssd.subspace_batch(problem(self.config), settings)
        self.learner = QLearner(network, [batch], settings)
        self.memory: Mapping[str, Stateful] = {"learner": self.learner}

    def learn(self, round_: Round, experience: Experience, weights: Weights) -> Update:
        config, site, update = self.config, self.site, Update()
        if round_.stage == 1 or is_host(experience):
            self.learner.replay.add(within_site(experience, config, site))
            update = learn_round(self.learner, site_network(site), round_, config.seed, site)
        if round_.stage == 1:
            return replace(update, moves=(len(experience.ids), 0))
        sent, landed = self._sent(experience), _landed(experience.landings)
        tables = post("transitions", sent) | post("transitions", landed)
        return replace(update, sent=tables, moves=(len(experience.ids), len(sent.job)))

    def _sent(self, experience: Experience) -> Sent:
        actions = experience.actions
        (rows,) = np.nonzero(actions % self.config.site_count)
        return Sent(experience.ids[rows], experience.obs.site_views[rows, actions[rows]])


def _landed(landings: Landings) -> Landed:
    ids, seen = landings.ids, landings.obs
    return Landed(ids, place_of(ids), seen.job_views, seen.site_views[:, 0].copy(), landings.served)


class HeldCombiner:
    def __init__(self, context: Context) -> None:
        self.config = config = context.config
        network = QNetwork(combiner_sizes(config), first_weights(config.seed), RESIDUAL)
        self.learner = QLearner(network, [config.learning.crossing_batch], config.learning)
        self.memory: Mapping[str, Stateful] = {"learner": self.learner}

    def learn(self, round_: Round, received: Sequence[Arrays], networks: Weights) -> Update:
        if round_.stage == 1:
            return Update()
        frozen = [QNetwork.of(networks[site_network(site)]) for site in range(len(received))]
        sent = gather("transitions", Sent, received)
        landed = gather("transitions", Landed, received)
        self.learner.replay.add(crossings(sent, landed, frozen))
        return learn_round(self.learner, COMBINER, round_, self.config.seed)


def _check_crossings(sent: Sent, landed: Landed, sites: int) -> None:
    columns = (*sent, *landed)
    rich = landed.job_view.dtype == CLUSTER_JOB_VIEW
    job, site = (CLUSTER_JOB_VIEW, CLUSTER_SITE_VIEW) if rich else (JOB_VIEW, SITE_VIEW)
    dtypes = (np.int64, site, np.int64, np.int32, job, site, np.float32)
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
