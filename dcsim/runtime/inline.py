"""The runtime that keeps everything in the calling process."""

import operator
from contextlib import AbstractContextManager, nullcontext
from time import perf_counter

from dcsim.model.background import Services
from dcsim.model.batch import Rule
from dcsim.model.simulator import Simulator
from dcsim.policies.catalogue import load_policy
from dcsim.runtime import roles
from dcsim.runtime.hub import Emit
from dcsim.runtime.messages import Message
from dcsim.runtime.plan import AnyPlan, Plan
from dcsim.runtime.site import results

CACHE_SIZED_EPISODES = 16


def limited_threads(plan: AnyPlan) -> AbstractContextManager[None]:
    if not plan.trains:
        return nullcontext()
    from agents.threads import one_thread

    return one_thread()


def run(plan: AnyPlan, emit: Emit, services: Services | None = None) -> None:
    """`services` spares a caller who tries many fleets the reading of the trace for each."""
    if isinstance(plan, Plan) and not plan.trains:
        policy = load_policy(plan.policy, plan.scenario)
        if isinstance(policy, Rule):
            return _run_in_one_world(plan, policy, emit, services)
    return run_workers(plan, emit)


def run_workers(plan: AnyPlan, emit: Emit) -> None:
    """Call the site workers in a loop, with the messages that the sockets would carry."""
    with limited_threads(plan):
        sites = [roles.site(plan, site) for site in range(plan.sites)]
        roles.conduct(plan, lambda messages: list(map(operator.call, sites, messages)), emit)


def _run_in_one_world(plan: Plan, rule: Rule, emit: Emit, services: Services | None) -> None:
    """A rule keeps nothing between jobs, so one world can run all sites with no mail to route."""
    simulator = Simulator(plan.scenario, services=services)
    for episodes in plan.test_batches(CACHE_SIZED_EPISODES):
        started = perf_counter()
        batch = simulator.start(episodes, keep_log=plan.keeps_log)
        batch.run(rule)
        filled = simulator.services.filled_shares.tolist()
        arrays, busy_s = results(batch, plan), perf_counter() - started
        emit(Message("batch", {"filled_shares": filled, "simulating_s": busy_s}, arrays))
        emit(Message("progress", {"done": episodes[-1].number + 1, "total": plan.episodes}))
