"""The backend that keeps everything in the calling process."""

import operator
from contextlib import AbstractContextManager, nullcontext
from typing import Annotated

from pydantic import Field, TypeAdapter

from dcsim.runtime.centers import CenterPlan
from dcsim.runtime.events import Emit
from dcsim.runtime.grids import GridPlan
from dcsim.runtime.plan import Plan

AnyPlan = Annotated[CenterPlan | GridPlan, Field(discriminator="task")]
parse_plan = TypeAdapter[AnyPlan](AnyPlan).validate_json


def limited_threads(plan: Plan) -> AbstractContextManager[None]:
    """Whatever acts through torch has one thread, as the last bits depend on their number."""
    if not (plan.policy.trains or (plan.policy.fitted and plan.policy.file)):
        return nullcontext()
    from agents.threads import one_thread

    return one_thread()


def run(plan: Plan, emit: Emit) -> None:
    with limited_threads(plan) if plan.has_sites else nullcontext():
        is_done = plan.run_alone(emit)
    if not is_done:
        run_sites(plan, emit)


def run_sites(plan: Plan, emit: Emit) -> None:
    """Call the sites in a loop, with the messages that the sockets would carry."""
    with limited_threads(plan):
        sites = [plan.site(number) for number in range(len(plan.site_names))]
        plan.conduct(lambda messages: list(map(operator.call, sites, messages)), emit)
