"""Tune every learner of a config with one budget, and print the winners as its [learners] tables.

python -m scripts.tune_learners regions --trace ali.parquet

All learners try the same values, one key after another, on the training span only. A policy that is
fitted by CMA-ES has no settings to try, and spends as many episodes on its parameters.
"""

import argparse
import os
from collections.abc import Mapping, Sequence
from typing import Any

import tomli_w

import dcsim
from dcsim.learners.search import mean_reward, validation_batch
from dcsim.learners.table import AnyPolicy, Untrained
from dcsim.model.simulator import Simulator
from dcsim.policies.spec import Context
from dcsim.scenario.config_tables import Learners
from dcsim.study.studies import Entrant, Options, Point, run_study
from dcsim.study.tasks.centers import DataCenters
from dcsim.study.work import Work

Values = Mapping[str, Sequence[Any]]  # to try for each key, starting from the first

HELD: Values = {
    "settle": [True],
    "return_steps": [1, 8, 32, 64],
    "discount": [0.98, 0.95, 0.9, 0.8],
    "rate": [0.01, 0.003, 0.001],
    "min_exploration": [0.3, 0.1, 0.03],
    "hidden": [[16, 16], [32, 32]],
}
INSTANT: Values = {
    "rate": [0.005, 0.0015, 0.015],
    "min_exploration": [0.2, 0.6],
    "exploration_episodes": [600, 150],
    "batch": [256, 64],
}
QUEUED: Values = {
    "return_steps": [8],
    "rate": [0.01, 0.003, 0.03],
    "hidden": [[16], [32], [16, 16]],
    "discount": [0, 0.5, 0.9],
    "min_exploration": [0.1, 0.03, 0.3],
    "batch": [96, 256],
    "updates_per_episode": [150, 400],
    "buffer": [16_000, 60_000],
}
SEED, JUDGING_SEED = 100, 101  # neither is among a study's
JUDGING_EPISODES = 60
LEAST_GAIN = 0.02  # of the gap: about what one seed differs from the next


class Tuner:
    def __init__(self, task: DataCenters, workers: int) -> None:
        self.task, self.work = task.with_seed(SEED), Work(workers)
        judging = Simulator(task.with_seed(JUDGING_SEED).scenario)
        self.batch = validation_batch(judging, JUDGING_EPISODES)
        self.low, self.high = self.rewards([task.parse(task.floor), task.parse(task.reference)])

    def rewards(self, policies: Sequence[AnyPolicy]) -> list[float]:
        """Fit each policy as a study would, and play it on new arrivals of the training span."""
        rows = [Entrant(str(number), (policy,)) for number, policy in enumerate(policies)]
        (entries,) = run_study([Point(self.task, 1)], rows, Options(), self.work)
        context = Context(self.task.scenario)
        return [mean_reward(self.batch, e.played[0].build(context)) for e in entries.values()]

    def qualities(self, policies: Sequence[AnyPolicy]) -> list[float]:
        return [(reward - self.low) / (self.high - self.low) for reward in self.rewards(policies)]

    def winner(self, name: str, values: Values) -> dict[str, Any]:
        def tried(candidates: list[dict[str, Any]]) -> list[float]:
            scores = self.qualities(
                [Untrained(text=name, name=name, settings=c) for c in candidates]
            )
            for settings, score in zip(candidates, scores, strict=True):
                print(f"# {score:7.1%} {name} {settings}", flush=True)
            return scores

        best = {key: own[0] for key, own in values.items()}
        (most,) = tried([best])
        for key, (_, *others) in values.items():
            scores = tried(candidates := [best | {key: value} for value in others])
            if scores and max(scores) > most + LEAST_GAIN:
                best, most = candidates[scores.index(max(scores))], max(scores)
        return best


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("config")
    parser.add_argument("--trace")
    parser.add_argument("--workers", type=int, default=os.cpu_count())
    arguments = parser.parse_args()
    scenario = dcsim.load_scenario(arguments.config, arguments.trace)
    config = scenario.config
    values = QUEUED if config.queues else HELD if config.holds else INSTANT
    tries = 1 + sum(len(own) - 1 for own in values.values())
    episodes = tries * config.learning.episodes
    generations = max(1, episodes // (config.search.population * config.search.episodes))
    search = config.search.model_copy(update={"generations": generations})
    task = DataCenters(scenario.with_config(learners=Learners(), search=search))

    tuner = Tuner(task, arguments.workers)
    print(f"# Each has {episodes:,} episodes: {tries} tries, or {generations} generations.")
    print(f"# 0% is {task.floor}, {tuner.low:,.1f}. 100% is {task.reference}, {tuner.high:,.1f}.")
    if config.holds:
        print(f"# {tuner.qualities([task.parse('search')])[0]:7.1%} search")
    winners = {name: tuner.winner(name, values) for name in ("ssd", "independent", "dqn")}
    print(tomli_w.dumps({"learners": winners}))


if __name__ == "__main__":
    main()
