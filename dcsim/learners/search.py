"""Fitting a policy's parameters on the training span, by CMA-ES."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from time import perf_counter

import msgspec
import numpy as np
from threadpoolctl import threadpool_limits

from agents.schedule import Round
from dcsim.errors import UserError
from dcsim.learners.protocol import Learner, RoundRecord
from dcsim.learners.scoring import QUEUE_WEIGHTS, WEIGHTS, best_score, lowest_price
from dcsim.model.batch import Batch
from dcsim.model.boundary import Setting
from dcsim.model.policy import Policy, Rule
from dcsim.model.simulator import Simulator
from dcsim.policies.spec import Context, Parameter, PolicySpec
from dcsim.policies.weights import SiteSize, Weights
from dcsim.scenario.arrivals import Episode
from dcsim.scenario.config import Config
from dcsim.scenario.scenario import Scenario
from dcsim.scenario.streams import Purpose, stream

SCORES = "search"  # the name of its weights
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


def generations(
    scenario: Scenario,
    parameters: Mapping[str, Parameter],
    make: Callable[[dict[str, float]], Policy],
    progress: Callable[[float, float], None] | None,
    *,
    only_ends: bool = False,
) -> Iterator[Generation]:
    """Yield the defaults and then each generation, or only the last, which saves validating.

    All of a generation meet the same new jobs or, on a queued record, all its training days. Those
    count as the episodes that they would fill.
    """
    from cmaes import CMA  # slow to import

    defaults = {name: parameter.default for name, parameter in parameters.items()}
    config, simulator = scenario.config, Simulator(scenario, policy=make(defaults))
    budget, seed = config.search, int(stream(config.seed, Purpose.SEARCH, None, 0).integers(2**32))
    start = np.array([parameter.start for parameter in parameters.values()])
    optimiser = CMA(start, FIRST_SPREAD, population_size=budget.population, seed=seed)
    validation = validation_batch(simulator, config.learning.validation_episodes)
    replay, each_plays = None, budget.episodes
    if scenario.record and config.queues:  # a queue remembers for weeks
        days = Simulator(scenario.on_training_days(), policy=make(defaults))
        replay = days.start([Episode(config.seed, Purpose.TEST, 0)])
        each_plays = scenario.parts(Purpose.TRAIN)
        validation = replay if only_ends else validation  # a curve is on every learner's episodes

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
            episodes = [Episode(config.seed, Purpose.TRAIN, n) for n in numbers]
            batch = replay or simulator.start(episodes)
            with threadpool_limits(1):  # the last bits of the covariance depend on the threads
                points = [optimiser.ask() for _ in range(budget.population)]
                optimiser.tell([(point, cost(batch, point)) for point in points])
            played += budget.population * each_plays
            decisions += budget.population * batch.own_count
        if not only_ends or generation in (0, budget.generations):
            centre = values(optimiser.mean)
            reward = mean_reward(validation, make(centre))
            yield Generation(centre, reward, played, decisions, perf_counter() - started)
        if progress:
            progress(generation + 1, budget.generations + 1)


class Fit(msgspec.Struct, frozen=True):
    values: dict[str, float]
    validation_reward: float
    untuned_validation_reward: float
    episodes: int
    seconds: float


def fit_parameters(
    policy: PolicySpec, context: Context, progress: Callable[[float, float], None] | None = None
) -> Fit:
    """Fit the parameters that a policy leaves open."""
    first, last = generations(
        context.scenario,
        policy.free_parameters(context),
        lambda values: policy.with_parameters(values).build(context),
        progress,
        only_ends=True,
    )
    return Fit(
        last.values, last.validation_reward, first.validation_reward, last.episodes, last.seconds
    )


def validation_reward(policy: PolicySpec, context: Context) -> float:
    count = context.config.learning.validation_episodes
    built = policy.build(context)
    return mean_reward(validation_batch(Simulator(context.scenario, policy=built), count), built)


def _weights(config: Config) -> Mapping[str, Parameter]:
    return QUEUE_WEIGHTS if config.queues else WEIGHTS


class PriceSearch(Learner):
    """Fits the prices of `scoring` in one process."""

    low_level = True
    settings_table, alone = "search", True

    def policy(self, context: Context, weights: Weights, round_: Round | None) -> Policy:
        prices = weights.get(SCORES, {}).get("weights", np.zeros(0))
        count = len(_weights(context.config))
        if prices.shape != (count,) or len(weights) > 1:
            raise UserError(f"{SCORES} needs {count} weights alone, not the shape {prices.shape}")
        queues, setting = context.config.queues, Setting.of(context.config)
        function = lowest_price if queues else best_score
        return Rule(function, prices, setting=setting, looks_ahead=False, reads_rates=queues)

    def fit(
        self, context: Context, progress: Callable[[float, float], None]
    ) -> tuple[list[RoundRecord], Weights]:
        def weights(values: dict[str, float]) -> Weights:
            return {SCORES: {"weights": np.array(list(values.values()), np.float32)}}

        def policy(values: dict[str, float]) -> Policy:
            return self.policy(context, weights(values), None)

        history = list(generations(context.scenario, _weights(context.config), policy, progress))
        rounds = [
            RoundRecord(
                episode=before.episodes,
                stage=1,
                validation_reward=before.validation_reward,
                episodes=after.episodes - before.episodes,
                decisions=after.decisions - before.decisions,
                updates=int(after is not before),
                seconds=after.seconds - before.seconds,
                simulating_s=after.seconds - before.seconds,
            )
            for before, after in pairwise([*history, history[-1]])
        ]
        return rounds, weights(history[-1].values)

    @classmethod
    def transferred(
        cls, context: Context, weights: Weights, trained_on: Sequence[SiteSize]
    ) -> Weights:
        return weights

    @staticmethod
    def lasting(config: Config, episodes: int) -> Config:
        budget = config.search
        count = -(-episodes // (budget.population * budget.episodes))
        return config.model_copy(
            update={"search": budget.model_copy(update={"generations": count})}
        )
