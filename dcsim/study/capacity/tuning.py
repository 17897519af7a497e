"""Fitting a policy's open parameters to the targets, on the training days."""

from dataclasses import replace

import numpy as np
from threadpoolctl import threadpool_limits

from dcsim.learners.search import FIRST_SPREAD
from dcsim.learners.table import AnyPolicy
from dcsim.policies.spec import Context
from dcsim.scenario.scenario import Scenario
from dcsim.study.capacity.demand import Demand
from dcsim.study.capacity.fleets import Fleet, Fleets
from dcsim.study.capacity.search import Search, together
from dcsim.study.capacity.trials import Trials


def tuned(trials: Trials, scenario: Scenario, fleet: Fleet) -> Search[AnyPolicy]:
    """Return the policy that stays furthest within its closest target, by CMA-ES.

    `scenario` still has its training days, which are played with other arrivals than those judged.
    """
    from cmaes import CMA  # slow to import

    (policy,), config = trials.policies, scenario.config
    parameters, budget = policy.free_parameters(Context(scenario)), config.search
    days = scenario.on_training_days().with_config(seed=config.seed + 1, outages=())
    episodes = days.episodes(None, budget.episodes)
    fleets = Fleets(Demand(days), keeps=True, survives=False)
    training = replace(trials, fleets=fleets, episodes=episodes, outage_s=None)

    def at(point: np.ndarray) -> AnyPolicy:
        pairs = zip(parameters.items(), point.tolist(), strict=True)
        return policy.with_parameters({name: float(f"{p.at(x):.5g}") for (name, p), x in pairs})

    start = np.array([parameter.start for parameter in parameters.values()])
    optimiser = CMA(
        start, 2 * FIRST_SPREAD, population_size=budget.population, seed=config.seed % 2**32
    )
    tried: list[tuple[np.ndarray, float]] = []
    for _ in range(budget.generations):
        with threadpool_limits(1):  # the last bits of the covariance depend on the threads
            points = [optimiser.ask() for _ in range(budget.population)]
        played = yield from together(training.of(at(point)).play(fleet) for point in points)
        tried += zip(points, (max(trial.excesses()) for trial in played), strict=True)
        with threadpool_limits(1):
            optimiser.tell(tried[-len(points) :])
    return at(min(tried, key=lambda pair: pair[1])[0])
