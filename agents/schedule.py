"""The plan of a training run: its rounds, with the stage, ε and learning rate of each."""

from dataclasses import dataclass
from itertools import pairwise

from agents.settings import Settings

SECOND_START = 0.7  # equation 5.5


@dataclass(frozen=True)
class Round:
    """One batch of episodes and the learning that follows it."""

    index: int
    episodes: range
    stage: int  # 1 trains the sub-space networks (or DQN's), 2 the combining network
    closes_stage: bool
    combined: bool  # whether the combining network chooses the actions
    epsilon: float
    updates: int
    rate: float


def exploration(settings: Settings, episode: int, restart: int | None) -> float:
    """Return ε by equation 5.3, 5.4 or 5.5. `restart` is the first episode of stage 2."""
    if settings.exploration == "exponential":
        epsilon = 1 / (episode + 1)
    elif settings.exploration == "double-start" and restart is not None and episode >= restart:
        epsilon = SECOND_START - (episode - restart) / settings.exploration_episodes
    else:
        epsilon = 1 - episode / settings.exploration_episodes
    return max(epsilon, settings.min_exploration)


def plan_rounds(settings: Settings, two_stages: bool) -> list[Round]:
    """Divide the episodes into rounds. None spans the switch between stages, or the handover."""
    switch = settings.stage1_episodes if two_stages else settings.episodes
    handover = switch + settings.handover_episodes
    stages = [
        (1, 0, switch, settings.rate),
        (2, switch, settings.episodes, settings.combiner_rate),
    ]
    rounds: list[Round] = []
    for stage, first, end, rate in stages:
        starts = {*range(first, end, settings.round_episodes), min(handover, end), end}
        for start, stop in pairwise(sorted(starts)):
            rounds.append(
                Round(
                    index=len(rounds),
                    episodes=range(start, stop),
                    stage=stage,
                    closes_stage=stop == end,
                    combined=start >= handover,
                    epsilon=exploration(settings, start, switch if two_stages else None),
                    updates=max(1, round((stop - start) * settings.updates_per_episode)),
                    rate=rate * (end - start) / (end - first) if settings.anneal else rate,
                )
            )
    return rounds
