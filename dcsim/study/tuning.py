"""Tuning a heuristic or a user's policy."""

from typing import Any

from dcsim.errors import UserError
from dcsim.model.scenario import Scenario
from dcsim.policies.catalogue import free_parameters, load_policy, with_parameters
from dcsim.study.evaluation import Progress, no_progress
from dcsim.study.search import search


def tune(scenario: Scenario, policy: str, *, progress: Progress = no_progress) -> dict[str, Any]:
    """Fit the parameters that `policy` leaves open, and return what `dcsim tune --json` prints."""
    parameters = free_parameters(policy, scenario)
    if not parameters:
        raise UserError(
            f"{policy} has no parameter left to tune. `reserve` has some, and a class of your own "
            'declares its own as ranges = {"name": (low, high)}'
        )
    scenario.judged(fitted=True).check_training()
    history = []
    for generation in search(
        scenario, parameters, lambda values: load_policy(with_parameters(policy, values), scenario)
    ):
        history.append(generation)
        progress(len(history), scenario.config.search.generations + 1)
    first, last = history[0], history[-1]
    return {
        "policy": with_parameters(policy, last.values),
        "parameters": last.values,
        "validation_reward": last.validation_reward,
        "untuned_validation_reward": first.validation_reward,
        "episodes": last.episodes,
        "seconds": last.seconds,
    }
