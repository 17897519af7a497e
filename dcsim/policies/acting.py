"""How trained networks choose a site. These rules are compiled into the simulation loop."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from agents.frozen import absent, combined, inputs, pack
from dcsim.model.batch import Rule
from dcsim.model.config import Config
from dcsim.model.features import feature_count, write_features
from dcsim.policies.exploring import allowed, explore
from dcsim.policies.scoring import WEIGHTS, best_score
from dcsim.policies.valuing import HOME, OFFLOAD_INPUTS, SITE_INPUTS, best_advantage

Array = np.ndarray
Networks = Mapping[str, Mapping[str, Array]]  # each network's weights, by its name

CENTRAL, COMBINER, SEARCH = "central", "combiner", "search"


def site_name(site: int) -> str:
    return f"site{site}"


def best_value(job: Any, sites: Array, cpu: Array, given: Array, networks: Array) -> int:
    """Take the largest Q-value: of the origin's or the central network, then the combiner's."""
    if job.draw < given[0]:
        return explore(job, sites, given[0])
    network, combiner = networks[min(int(job.site), len(networks) - 2)], networks[-1]
    if absent(network):
        return HOME
    write_features(job, sites, cpu, inputs(network))
    values = combined(network, combiner)
    best = -1
    for action in range(len(values)):
        if allowed(job, sites, action) and (best < 0 or values[action] > values[best]):
            best = action
    return best


def learned_rule(
    networks: Networks, config: Config, epsilon: float = 0, at_home: bool = False
) -> Rule:
    """Act ε-greedily on these networks. `at_home` keeps held jobs from being offloaded."""
    if SEARCH in networks:
        return Rule(best_score, networks[SEARCH]["weights"].reshape(len(WEIGHTS)))
    names = [CENTRAL] if CENTRAL in networks else list(map(site_name, range(config.site_count)))
    if config.holds and CENTRAL not in networks:
        function, ends, combiner = best_advantage, (SITE_INPUTS, 2), (OFFLOAD_INPUTS, 1)
    else:
        function, ends = best_value, (feature_count(config), config.actions)
        combiner = (config.actions, config.actions)
    packed = pack([networks.get(n) for n in (*names, COMBINER)], [ends] * len(names) + [combiner])
    return Rule(function, np.array([epsilon, at_home], np.float32), packed)
