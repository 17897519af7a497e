"""What a learner is told: sizes, rates and the plan of its episodes."""

import operator
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

Widths = Annotated[
    tuple[Annotated[int, Field(ge=1, le=2048)], ...], Field(min_length=1, max_length=6)
]
Rate = Annotated[float, Field(gt=0, le=1)]


class Settings(BaseModel):
    """The settings of SSD-RL and its baselines. Capitals and equations are those of Wong 2021."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    episodes: int = Field(200, ge=1, le=10**7)
    """The episodes of training, in all."""
    round_episodes: int = Field(10, ge=1, le=1024)
    """The episodes that a round plays before it learns from them."""
    validation_episodes: int = Field(4, ge=1, le=1024)
    """The episodes that each round also plays without exploring, for the learning curve."""
    stage1_episodes: int = Field(100, ge=1)
    """N: the episodes of stage 1, in which each sub-space's network learns. A round ends there."""
    handover_episodes: int = Field(10, ge=0)
    """T: the episodes of stage 2 before the combining network chooses the actions. A round ends
    there too. That network never acts before its first round of learning."""
    updates_per_episode: float = Field(100, gt=0, le=10**6)
    """The gradient steps for each episode played."""

    exploration: Literal["double-start", "linear", "exponential"] = "double-start"
    """How ε, the chance of a random action, falls from 1. `linear` is a straight line (equation
    5.4). `double-start` is too, and starts again at 0.7 in stage 2 (5.5). `exponential` is 1/n in
    the nth episode (5.3)."""
    exploration_episodes: float = Field(100, gt=0)
    """On a straight line, ε falls by 1 over this many episodes."""
    min_exploration: float = Field(0.05, ge=0, le=1)
    """ε never falls below this."""

    hidden: Widths = (50, 50)
    """The widths of the hidden layers of each sub-space's network."""
    combiner_hidden: Widths = (35, 35)
    """Those of the combining network."""
    dqn_hidden: Widths | None = None
    """Those of DQN's network. Default: to match SSD-RL's number of parameters"""
    standardise: bool = True
    """Scale a network's inputs and outputs by the first round's data. `ssd` and `independent` never
    do on queued jobs."""

    rate: Rate = 1e-3
    """Adam's learning rate in stage 1, and throughout for a learner with one stage."""
    combiner_rate: Rate = 1e-3
    """Adam's learning rate in stage 2."""
    anneal: bool = True
    """Lower the rate from round to round, in a straight line toward zero at the end of each
    stage."""
    settle: bool = Field(False, exclude_if=operator.not_)
    """Let the rate fall to zero within a stage's last round."""
    batch: int = Field(256, ge=1, le=65_536)
    """B: the transitions in a batch. For `ssd` on queued jobs, it is for each output of a
    network."""
    crossing_batch: int = Field(64, ge=1, le=65_536)
    """B_C: the crossings, or transitions between sub-spaces, in a batch of the combining
    network."""
    buffer: int = Field(200_000, ge=1, le=10**8)
    """The transitions that each part of the replay buffer keeps. For `ssd` on queued jobs, each
    output of a network has a part."""

    discount: float = Field(0.9, ge=0, lt=1)
    """The discount for each tick, or for each step in a gridworld."""
    return_steps: int = Field(1, ge=1, le=1000)
    """The steps of real rewards that a target adds up before it uses an estimate."""
    target_updates: int = Field(1, ge=1)
    """The updates between copies to the target network. 1 means that there is none."""
    double_q: bool = False
    """Use double Q-learning."""

    averaged: tuple[Literal["site", "forecast", "hold"], ...] = Field(
        (), exclude_if=lambda kinds: not kinds
    )
    """Which of [`ssd`'s networks for queued jobs](policies.md#ssd-rl-on-queued-jobs) the combiner
    averages over the sites: any of `site`, `forecast` and `hold`."""
    untrained: tuple[Literal["site", "forecast", "hold", "combiner"], ...] = Field(
        (), exclude_if=lambda kinds: not kinds
    )
    """Which of them are switched off: any of `site`, `forecast`, `hold` and `combiner`."""

    @model_validator(mode="after")
    def _stage1_fits(self) -> Self:
        if self.stage1_episodes > self.episodes:
            raise ValueError(
                f"stage1_episodes ({self.stage1_episodes}) exceeds episodes ({self.episodes}): "
                "lower it too, or use only --episodes, which shortens the stages in proportion"
            )
        return self

    def lasting(self, episodes: int) -> Self:
        """Return the plan stretched or shrunk to this many episodes, with T in whole rounds."""
        if episodes == self.episodes:
            return self
        factor = episodes / self.episodes
        handover = round(self.handover_episodes * factor)
        stage1 = max(1, round(self.stage1_episodes * factor))
        return self.model_validate(
            self.model_dump()
            | {
                "episodes": episodes,
                "stage1_episodes": stage1,
                "handover_episodes": handover + -handover % self.round_episodes,
                "exploration_episodes": self.exploration_episodes * factor,
            }
        )


class GymSettings(Settings):
    """Keys that only a gridworld or another Gymnasium task takes.

    Their defaults are the thesis's algorithm, and any other value
    [departs from it](gridworlds.md#options-that-depart-from-the-thesis).
    """

    exploration_steps: int = Field(1, ge=1, le=10**6)
    """A random action lasts from 1 to this many steps."""
    input_bins: int | None = Field(None, ge=2, le=256)
    """Each input also comes one-hot coded, in this many equal bins."""
    combiner_reads: Literal["values", "values-and-state"] = "values"
    """With `values` the combining network reads only Q-values, and with `values-and-state` the
    state too."""

    @property
    def combiner_reads_state(self) -> bool:
        return self.combiner_reads == "values-and-state"

    @property
    def departures(self) -> dict[str, object]:
        return self.model_dump(include=set(DEPARTURES), exclude_defaults=True)


DEPARTURES = GymSettings.model_fields.keys() - Settings.model_fields.keys()
