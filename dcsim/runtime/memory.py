"""Refusing a run that could not fit in memory, before anything is started."""

from dcsim.errors import UserError
from dcsim.limits import available_bytes
from dcsim.model.features import feature_count
from dcsim.model.streams import Purpose
from dcsim.runtime.plan import Plan

BASE_BYTES, PROCESS_BYTES = 400e6, 30e6  # the libraries are shared through the fork server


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


def check_memory(plan: Plan, processes: int) -> None:
    needs, available = needed_bytes(plan, processes), available_bytes()
    if sum(needs.values()) > available:
        parts = ", ".join(f"{name} {size / 1e9:,.1f} GB" for name, size in needs.items())
        raise UserError(
            f"this run needs about {sum(needs.values()) / 1e9:,.1f} GB of memory ({parts}) and "
            f"this machine has {available / 1e9:,.1f} GB: use a longer tick or a shorter episode, "
            "or lower learning.round_episodes or learning.buffer"
        )
