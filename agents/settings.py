"""What a learner is told: sizes, rates and the plan of its episodes."""

import operator
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

Widths = Annotated[
    tuple[Annotated[int, Field(ge=1, le=2048)], ...], Field(min_length=1, max_length=6)
]
Rate = Annotated[float, Field(gt=0, le=1)]


class Settings(BaseModel):
    """The settings of SSD-RL and its baselines. Capitals are the symbols of Wong 2021."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    episodes: int = Field(200, ge=1, le=10**7)
    round_episodes: int = Field(10, ge=1, le=1024)  # collected between two spells of learning
    validation_episodes: int = Field(4, ge=1, le=1024)  # played greedily in every round
    stage1_episodes: int = Field(100, ge=1)  # N
    handover_episodes: int = Field(10, ge=0)  # T
    updates_per_episode: float = Field(100, gt=0, le=10**6)

    exploration: Literal["double-start", "linear", "exponential"] = "double-start"
    exploration_episodes: float = Field(100, gt=0)  # ε falls by 1 over this many
    min_exploration: float = Field(0.05, ge=0, le=1)

    hidden: Widths = (50, 50)
    combiner_hidden: Widths = (35, 35)
    dqn_hidden: Widths | None = None  # None matches SSD-RL's number of parameters
    standardise: bool = True

    rate: Rate = 1e-3
    combiner_rate: Rate = 1e-3
    anneal: bool = True  # lower the rate linearly to zero within each stage
    settle: bool = Field(False, exclude_if=operator.not_)  # and to zero within its last round
    batch: int = Field(256, ge=1, le=65_536)  # B
    crossing_batch: int = Field(64, ge=1, le=65_536)  # B_C
    buffer: int = Field(200_000, ge=1, le=10**8)  # transitions in each part of the buffer

    discount: float = Field(0.9, ge=0, lt=1)
    return_steps: int = Field(1, ge=1, le=1000)
    target_updates: int = Field(1, ge=1)  # between copies to the target network; 1 means none
    double_q: bool = False

    # Of SSD-RL's networks for queued jobs: those that all sites share, and those switched off.
    averaged: tuple[Literal["site", "forecast", "hold"], ...] = Field(
        (), exclude_if=lambda kinds: not kinds
    )
    untrained: tuple[Literal["site", "forecast", "hold", "combiner"], ...] = Field(
        (), exclude_if=lambda kinds: not kinds
    )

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
    """For a Gymnasium task. These keys depart from Wong 2021, unless they are left as they are."""

    exploration_steps: int = Field(1, ge=1, le=10**6)  # a random action lasts from 1 to this many
    input_bins: int | None = Field(None, ge=2, le=256)  # each input also comes one-hot, in so many
    combiner_reads: Literal["values", "values-and-state"] = "values"

    @property
    def combiner_reads_state(self) -> bool:
        return self.combiner_reads == "values-and-state"

    @property
    def departures(self) -> dict[str, object]:
        return self.model_dump(include=set(DEPARTURES), exclude_defaults=True)


DEPARTURES = GymSettings.model_fields.keys() - Settings.model_fields.keys()
