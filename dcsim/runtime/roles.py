"""Who plays a site and who the combiner, for each kind of plan. Only walkers need torch."""

from collections.abc import Callable

from dcsim.runtime import combiner
from dcsim.runtime.hub import Ask, Emit
from dcsim.runtime.messages import Message
from dcsim.runtime.plan import AnyPlan, Plan
from dcsim.runtime.site import SiteWorker


def site(plan: AnyPlan, number: int) -> Callable[[Message], Message]:
    if isinstance(plan, Plan):
        return SiteWorker(plan, number).handle
    from dcsim.runtime.walkers import WalkerWorker, grid_task

    return WalkerWorker(grid_task(plan.scenario, plan.policy), number, plan.checkpoints).handle


def conduct(plan: AnyPlan, ask: Ask, emit: Emit) -> None:
    if isinstance(plan, Plan):
        return combiner.conduct(plan, ask, emit)
    from dcsim.runtime.walkers import conduct_walks, grid_task

    return conduct_walks(
        grid_task(plan.scenario, plan.policy), ask, emit, plan.checkpoints, plan.care
    )
