"""The runtime that keeps everything in the calling process."""

from contextlib import AbstractContextManager, nullcontext

from dcsim.model.batch import Rule
from dcsim.model.simulator import Simulator
from dcsim.policies.catalogue import load_policy
from dcsim.runtime.combiner import Emit, conduct
from dcsim.runtime.messages import Message
from dcsim.runtime.plan import Plan
from dcsim.runtime.site import SiteWorker, results

CACHE_SIZED_EPISODES = 16


def limited_threads(plan: Plan) -> AbstractContextManager[None]:
    if not plan.trains:
        return nullcontext()
    from agents.threads import one_thread

    return one_thread()


def run(plan: Plan, emit: Emit) -> None:
    policy = None if plan.trains else load_policy(plan.policy, plan.scenario)
    if isinstance(policy, Rule):
        _run_in_one_world(plan, policy, emit)
    else:
        run_workers(plan, emit)


def run_workers(plan: Plan, emit: Emit) -> None:
    """Call the site workers in a loop, with the messages that the sockets would carry."""
    with limited_threads(plan):
        workers = [SiteWorker(plan, site) for site in range(plan.scenario.config.site_count)]
        conduct(plan, lambda messages: list(map(SiteWorker.handle, workers, messages)), emit)


def _run_in_one_world(plan: Plan, rule: Rule, emit: Emit) -> None:
    """A rule keeps nothing between jobs, so one world can run all sites with no mail to route."""
    simulator = Simulator(plan.scenario)
    for episodes in plan.test_batches(CACHE_SIZED_EPISODES):
        batch = simulator.start(episodes, keep_log=plan.keeps_log)
        batch.run(rule)
        filled = [max(simulator.filled_shares.values())] * len(simulator.sites)
        emit(Message("batch", {"filled_shares": filled}, results(batch, plan)))
        emit(Message("progress", {"done": episodes[-1].number + 1, "total": plan.episodes}))
