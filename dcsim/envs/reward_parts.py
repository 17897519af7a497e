"""A step's reward, split into what jobs earned and what was taken off it."""

import numpy as np

from dcsim.envs.stepper import Stepper

COSTS = ("link_cost", "energy_charge", "overload_penalty")
QUEUE_COSTS = ("link_cost", "energy_charge", "wait_penalty", "late_penalty")


def _names(stepper: Stepper) -> tuple[str, ...]:
    return QUEUE_COSTS if stepper.scenario.config.queues else COSTS


def costs_so_far(stepper: Stepper) -> np.ndarray:
    """Return [costs, places], since each episode began."""
    states = stepper.batch.world.states
    return np.array([states[name] for name in _names(stepper)]).sum(axis=2)


def parts_since(stepper: Stepper, before: np.ndarray) -> dict[str, np.ndarray]:
    """Return the [places] amounts that add up to the last step's rewards. Costs are negative."""
    costs = before - costs_so_far(stepper)
    return {
        "jobs": stepper.rewards - costs.sum(axis=0),
        **dict(zip(_names(stepper), costs, strict=True)),
    }
