"""How trained networks choose a site. These rules are compiled into the simulation loop."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from agents.frozen import absent, combined, inputs, misfit, pack
from dcsim.errors import UserError
from dcsim.model.batch import Rule
from dcsim.model.boundary import Setting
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
    setting, names = Setting.of(config), _deciding(networks, config)
    if unknown := sorted(networks.keys() - {*names, COMBINER}):
        raise UserError(f"the weights have a network {unknown[0][:40]!r}, which nothing here uses")
    if SEARCH in networks:
        weights = networks[SEARCH].get("weights", np.zeros(0))
        if weights.shape != (len(WEIGHTS),):
            raise UserError(f"{SEARCH} needs {len(WEIGHTS)} weights, not the shape {weights.shape}")
        return Rule(best_score, weights, setting=setting)
    if config.holds and CENTRAL not in networks:
        function, ends, combiner = best_advantage, (SITE_INPUTS, 2), (OFFLOAD_INPUTS, 1)
    else:
        function, ends = best_value, (feature_count(config), config.actions)
        combiner = (config.actions, config.actions)
    all_ends = dict.fromkeys(names, ends) | {COMBINER: combiner}
    for name in sorted(networks):
        if fault := misfit(networks[name], all_ends[name]):
            raise UserError(f"the network {name} {fault}")
    packed = pack([networks.get(name) for name in all_ends], list(all_ends.values()))
    return Rule(function, np.array([epsilon, at_home], np.float32), packed, setting)


def trained_rule(networks: Networks, config: Config, source: str) -> Rule:
    """Act on a finished run's networks. Only during training may a site be without its own."""
    try:
        if missing := [name for name in _deciding(networks, config) if name not in networks]:
            raise UserError(f"the network {missing[0]} is missing")
        return learned_rule(networks, config)
    except UserError as error:
        raise UserError(f"the weights in {source} can't be played: {error}. Train again") from None


def _deciding(networks: Networks, config: Config) -> list[str]:
    """Name the networks that come before the combiner's."""
    alone = [name for name in (SEARCH, CENTRAL) if name in networks]
    return alone[:1] or list(map(site_name, range(config.site_count)))
