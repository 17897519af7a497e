"""Imported by the fork server, so that the model is compiled or loaded once for all children."""

import gc

from dcsim.learners.table import parse_policy
from dcsim.runtime.backends import processes, workers  # noqa: F401
from dcsim.runtime.backends.children import restore_environment
from dcsim.runtime.backends.inline import run_sites
from dcsim.runtime.centers import CenterPlan
from dcsim.scenario.loading import load_scenario

SMALLEST = {
    "episode": "1m",
    "trace.start": "0s",
    "sites.machines": [1, 1],
    "learning": {"episodes": 1, "stage1_episodes": 1, "validation_episodes": 1, "buffer": 10},
}


def preload(policy: str) -> None:
    """Make the smallest run that calls all the compiled code."""
    scenario = load_scenario("thesis", overrides=SMALLEST)
    run_sites(CenterPlan(scenario=scenario, policy=parse_policy(policy)), lambda _: None)
    gc.freeze()  # or each child's collector would touch, and so copy, all that was loaded


restore_environment()
preload("local")
