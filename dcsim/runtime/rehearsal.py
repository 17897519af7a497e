"""The smallest run that calls all the compiled code."""

from dcsim.model.loading import load_scenario
from dcsim.runtime.inline import run_workers
from dcsim.runtime.plan import Plan

SMALLEST = {
    "episode": "1m",
    "trace.start": "0s",
    "sites.machines": [1, 1],
    "learning": {"episodes": 1, "stage1_episodes": 1, "validation_episodes": 1, "buffer": 10},
}


def rehearse(policy: str, trains: bool) -> None:
    scenario = load_scenario("thesis", overrides=SMALLEST)
    run_workers(Plan(scenario=scenario, policy=policy, episodes=1, trains=trains), lambda _: None)
