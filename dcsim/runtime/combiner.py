"""The combiner's course through a plan for data centers."""

from dcsim.runtime.exchange import Exchange, merged_results
from dcsim.runtime.hub import Ask, Emit, Hub
from dcsim.runtime.messages import Message
from dcsim.runtime.plan import Plan


def conduct(plan: Plan, ask: Ask, emit: Emit) -> None:
    """Carry out a plan from start to end, and emit its results as they come."""
    episodes = plan.episodes + plan.trains * plan.scenario.config.learning.episodes
    hub = Hub(plan.sites, ask, emit, episodes)
    exchange = Exchange(plan.scenario, hub)
    if plan.trains:
        from dcsim.runtime.lessons import teach  # torch, which heuristics do without

        teach(plan, exchange)
    for batch in plan.test_batches():
        replies = exchange.play(batch, len(batch))
        filled = [reply.values["filled_share"] for reply in replies]
        busy_s = sum(reply.values["seconds"]["simulating"] for reply in replies)
        emit(
            Message(
                "batch", {"filled_shares": filled, "simulating_s": busy_s}, merged_results(replies)
            )
        )
    emit(Message("traffic", vars(hub.traffic)))
