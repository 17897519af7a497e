"""How trained networks choose a site. These rules are compiled into the simulation loop."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from agents.frozen import absent, combined, inputs, misfit, pack
from dcsim.errors import UserError
from dcsim.learners.protocol import site_network
from dcsim.learners.valuing import OFFLOAD_INPUTS, SITE_INPUTS, best_advantage, explore
from dcsim.model.boundary import Setting, checked_views
from dcsim.model.compiled import inlined
from dcsim.model.features import RawFeatures, write_features
from dcsim.model.observation import Observation, allowed
from dcsim.model.policy import Policy, Rule
from dcsim.policies.heuristics import HOME
from dcsim.policies.spec import Context
from dcsim.policies.weights import Weights
from dcsim.scenario.config import Config

Array = np.ndarray

CENTRAL, COMBINER = "central", "combiner"


@inlined
def _best(
    job: Any, sites: Array, seen: Array, parameters: Array, networks: Array, own: bool
) -> int:
    """Take the largest Q-value: of the origin's or the central network, then the combiner's."""
    if job.draw < parameters[0]:
        return explore(job, sites, parameters[0])
    network, combiner = networks[min(int(job.site), len(networks) - 2)], networks[-1]
    if absent(network):
        return HOME
    if own:
        for i in range(len(seen)):
            inputs(network)[i] = seen[i]
    else:
        write_features(job, sites, seen, inputs(network))
    values = combined(network, combiner)
    best = -1
    for action in range(len(values)):
        if allowed(job, sites, action) and (best < 0 or values[action] > values[best]):
            best = action
    return best


def best_value(job: Any, sites: Array, cpu: Array, parameters: Array, networks: Array) -> int:
    return _best(job, sites, cpu, parameters, networks, False)


def best_own_value(
    job: Any, sites: Array, features: Array, parameters: Array, networks: Array
) -> int:
    return _best(job, sites, features, parameters, networks, True)


@dataclass(frozen=True)
class OnOwnFeatures:
    """Works out a user's features in Python, and hands them to `best_own_value`."""

    rule: Rule
    features: RawFeatures

    def act(self, obs: Observation) -> np.ndarray:
        jobs = obs.job_views.copy()
        jobs["draw"][jobs["draw"] == 1] = 0  # which marks a validation job, and is no fault
        jobs, sites, _ = checked_views(replace(obs, job_views=jobs), self.rule.setting)
        jobs["draw"] = obs.draw
        return self.rule.decide(jobs, sites, self.features(obs))


def learned_rule(
    networks: Weights, context: Context, epsilon: float = 0, at_home: bool = False
) -> Policy:
    """Act ε-greedily on these networks. `at_home` keeps held jobs from being offloaded."""
    config, features = context.config, RawFeatures(context.scenario)
    setting, names = Setting.of(config), _deciding(networks, config)
    if unknown := sorted(networks.keys() - {*names, COMBINER}):
        raise UserError(f"the weights have a network {unknown[0][:40]!r}, which nothing here uses")
    function: Callable[..., int]
    parameters = np.array([epsilon, at_home], np.float32)
    if config.holds and CENTRAL not in networks:
        function, ends, combiner = best_advantage, (SITE_INPUTS, 2), (OFFLOAD_INPUTS, 1)
    else:
        function = best_own_value if config.problem.features else best_value
        ends = features.count, config.actions
        combiner = (config.actions, config.actions)
    all_ends = dict.fromkeys(names, ends) | {COMBINER: combiner}
    for name in sorted(networks):
        if fault := misfit(networks[name], all_ends[name]):
            raise UserError(f"the network {name} {fault}")
    packed = pack([networks.get(name) for name in all_ends], list(all_ends.values()))
    rule = Rule(function, parameters, packed, setting)
    return OnOwnFeatures(rule, features) if function is best_own_value else rule


def trained_rule(networks: Weights, context: Context) -> Policy:
    """Act on a finished run's networks. Only during training may a site be without its own."""
    needed = _deciding(networks, context.config)
    if context.site is not None and len(needed) > 1 and not context.config.holds:
        needed = [needed[context.site]]  # an instant job is decided by its origin's alone
    if missing := [name for name in needed if name not in networks]:
        raise UserError(f"the network {missing[0]} is missing")
    return learned_rule(networks, context)


def _deciding(networks: Weights, config: Config) -> list[str]:
    """Name the networks that come before the combiner's."""
    return [CENTRAL] if CENTRAL in networks else list(map(site_network, range(config.site_count)))
