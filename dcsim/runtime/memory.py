"""Fitting runs into memory, before anything is started."""

from collections.abc import Sequence
from itertools import accumulate

import psutil

from dcsim.errors import UserError
from dcsim.limits import available_bytes
from dcsim.model.features import feature_count
from dcsim.model.streams import Purpose
from dcsim.runtime.plan import Plan

BASE_BYTES, PROCESS_BYTES = 400e6, 30e6  # the libraries are shared through the fork server
WORKER_BYTES = 200e6  # a study's worker loads more of them by itself


def needed_bytes(plan: Plan, processes: int) -> dict[str, float]:
    scenario, config = plan.scenario, plan.scenario.config
    span_s = scenario.whole_s[1] - scenario.whole_s[0]
    machines = max(sum(config.machine_counts), sum(config.recorded_counts))
    copies = 4 if config.holds else 4 + config.site_count  # instant jobs show all sites everything
    needs = {
        "processes": BASE_BYTES + processes * PROCESS_BYTES,
        "the trace": 4 * copies * span_s / config.tick_s * machines,
        "a batch of episodes": plan.batch_episodes() * plan.episode_bytes(),
    }
    if plan.trains:
        settings = config.learning
        episodes = settings.round_episodes + settings.validation_episodes
        needs["a batch of episodes"] += episodes * plan.episode_bytes(learning=True)
        central = plan.policy == "dqn"
        capacity = settings.buffer * (1 if central else config.site_count + 1)
        inputs = feature_count(config) if central or not config.holds else 8
        stored = min(capacity, settings.episodes * scenario.jobs_per_episode(Purpose.TRAIN))
        needs["replay buffers"] = 2 * stored * 4 * (2 * inputs + config.actions + 3)  # and a copy
    return needs


def _room_bytes() -> float:
    """The libraries count as a need, so what this process has loaded of them counts as room."""
    return available_bytes() + min(psutil.Process().memory_info().rss, BASE_BYTES)


def workers_that_fit(plans: Sequence[Plan], most: int) -> int:
    """Return how many of the largest of these runs fit at once, or refuse one that can't alone."""
    sizes = [sum(needed_bytes(plan, 0).values()) - BASE_BYTES for plan in plans]
    if plans:
        check_memory(plans[sizes.index(max(sizes))], 1)
    largest = [*sorted(sizes, reverse=True), *[0.0] * most][:most]  # a gridworld needs next to none
    room = available_bytes() - BASE_BYTES  # for the fork server
    return max(1, sum(total <= room for total in accumulate(s + WORKER_BYTES for s in largest)))


def check_memory(plan: Plan, processes: int) -> None:
    needs, available = needed_bytes(plan, processes), _room_bytes()
    if sum(needs.values()) > available:
        parts = ", ".join(f"{name} {size / 1e9:,.1f} GB" for name, size in needs.items())
        raise UserError(
            f"this run needs about {sum(needs.values()) / 1e9:,.1f} GB of memory ({parts}) and "
            f"{available / 1e9:,.1f} GB is available: use a longer tick or a shorter episode, "
            "or lower learning.round_episodes or learning.buffer"
        )
