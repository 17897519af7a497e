"""How trained networks choose a site. These rules are compiled into the simulation loop."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from agents.frozen import absent, evaluate, inputs, pack
from dcsim.model.batch import Rule
from dcsim.model.compiled import inlined
from dcsim.model.config import Config
from dcsim.model.features import write_features

Array = np.ndarray
Networks = Mapping[str, Mapping[str, Array]]  # each network's weights, by its name

CENTRAL, COMBINER = "central", "combiner"
LOCAL = 0


def site_name(site: int) -> str:
    return f"site{site}"


@inlined
def allowed(job: Any, sites: Array, action: int) -> bool:
    """Rule out the sites at which a held job does not seem to fit."""
    return not job.reject or action == job.reject or job.cores <= sites[action].room


@inlined
def explore(job: Any, sites: Array, epsilon: float) -> int:
    """Pick evenly among the allowed actions, given that the job's draw fell below ε."""
    actions, choices = len(sites) + (job.reject > 0), 0
    for action in range(actions):
        choices += allowed(job, sites, action)
    left = int(job.draw / epsilon * choices)
    for action in range(actions):
        left -= allowed(job, sites, action)
        if left < 0:
            return action
    return LOCAL


def best_value(job: Any, sites: Array, cpu: Array, given: Array, networks: Array) -> int:
    """Take the largest Q-value: of the origin's or the central network, then the combiner's."""
    if job.draw < given[0]:
        return explore(job, sites, given[0])
    network, combiner = networks[min(int(job.site), len(networks) - 2)], networks[-1]
    if absent(network):
        return LOCAL
    write_features(job, sites, cpu, inputs(network))
    values = evaluate(network)
    if not absent(combiner):
        for action in range(len(values)):
            inputs(combiner)[action] = values[action]
        values = evaluate(combiner)
    best = -1
    for action in range(len(values)):
        if allowed(job, sites, action) and (best < 0 or values[action] > values[best]):
            best = action
    return best


def learned_rule(networks: Networks, config: Config, epsilon: float = 0) -> Rule:
    """Act ε-greedily on these networks. Until it has one, a site keeps its jobs."""
    names = [CENTRAL] if CENTRAL in networks else list(map(site_name, range(config.site_count)))
    packed = pack([networks.get(name) for name in (*names, COMBINER)])
    return Rule(best_value, np.array([epsilon], np.float32), packed)
