"""Fitting a policy's parameters on the training span, by CMA-ES."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from time import perf_counter

import numpy as np
from threadpoolctl import threadpool_limits

from dcsim.model.arrivals import Episode
from dcsim.model.batch import Batch, Policy
from dcsim.model.scenario import Scenario
from dcsim.model.simulator import Simulator
from dcsim.model.streams import Purpose, stream
from dcsim.policies.parameters import Parameter

FIRST_SPREAD = 0.1  # of each parameter's range


@dataclass(frozen=True)
class Generation:
    """The centre of the search after some generations, and what it took to get there."""

    values: dict[str, float]
    validation_reward: float
    episodes: int
    decisions: int
    seconds: float


def mean_reward(batch: Batch, policy: Policy) -> float:
    batch.restart()
    batch.run(policy)
    return float(batch.tally()[0]["reward"].sum(axis=1).mean())


def validation_batch(simulator: Simulator, count: int) -> Batch:
    seed = simulator.config.seed
    return simulator.start([Episode(seed, Purpose.VALIDATE, number) for number in range(count)])


def search(
    scenario: Scenario,
    parameters: Mapping[str, Parameter],
    make: Callable[[dict[str, float]], Policy],
) -> Iterator[Generation]:
    """Yield the defaults and then each generation. All of a generation meet the same new jobs."""
    from cmaes import CMA  # slow to import

    config, simulator = scenario.config, Simulator(scenario)
    budget, seed = config.search, int(stream(config.seed, Purpose.SEARCH, None, 0).integers(2**32))
    start = np.array([parameter.start for parameter in parameters.values()])
    optimiser = CMA(start, FIRST_SPREAD, population_size=budget.population, seed=seed)
    validation = validation_batch(simulator, config.learning.validation_episodes)

    def values(point: np.ndarray) -> dict[str, float]:
        positions = zip(parameters.items(), point.tolist(), strict=True)
        return {name: float(f"{p.at(position):.5g}") for (name, p), position in positions}

    def cost(batch: Batch, point: np.ndarray) -> float:
        """Charge a little for leaving the range, so that the search can't drift off on the flat."""
        reward = mean_reward(batch, make(values(point)))
        return -reward + 1e-3 * abs(reward) * float(np.sum((point - point.clip(0, 1)) ** 2))

    played = decisions = 0
    started = perf_counter()
    for generation in range(budget.generations + 1):
        if generation:
            numbers = range((generation - 1) * budget.episodes, generation * budget.episodes)
            batch = simulator.start([Episode(config.seed, Purpose.TRAIN, n) for n in numbers])
            with threadpool_limits(1):  # the last bits of the covariance depend on the threads
                points = [optimiser.ask() for _ in range(budget.population)]
                optimiser.tell([(point, cost(batch, point)) for point in points])
            played += budget.population * budget.episodes
            decisions += budget.population * batch.own_count
        centre = values(optimiser.mean)
        reward = mean_reward(validation, make(centre))
        yield Generation(centre, reward, played, decisions, perf_counter() - started)
