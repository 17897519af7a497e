"""The typed config of a gridworld, which is a whole scenario: it needs no trace."""

import hashlib
from typing import ClassVar, Literal, Self

from pydantic import Field, model_validator

from agents.settings import DEPARTURES, GymSettings
from dcsim.scenario.fields import ConfigTable, Share, Word


class GridLayout(ConfigTable):
    size: int = Field(ge=5, le=200)
    """The cells along each side."""
    split: Word[Literal["rooms", "auto"]] = "rooms"
    """The sub-spaces are the given `rooms` or, with `auto`, [found from experience](options.md)."""
    discovery_steps: int = Field(200_000, ge=100, le=10**8)
    """The steps of experience that `auto` takes."""


class RoomMazeLayout(GridLayout):
    """Two rooms with a gate between them."""

    kind: Literal["maze"] = "maze"
    reward: Word[Literal["sub-goal", "single-goal"]] = "sub-goal"
    """`sub-goal` is the thesis's equation 5.1, and `single-goal` its 5.2."""


class TwoGoalsLayout(GridLayout):
    """An open grid, in which each episode is assigned one of two goals."""

    kind: Literal["two-goals"] = "two-goals"
    epsilon: Share = 0.1
    """The chance that an episode is assigned the farther goal."""
    strips: int = Field(2, ge=2, le=64)
    """The number of sub-spaces."""
    walkers: Word[Literal["one", "each"]] = "one"
    """`one` walker explores the whole grid, or `each` strip has its own (the thesis's section
    10.2)."""

    @model_validator(mode="after")
    def _walkers_have_strips(self) -> Self:
        if self.strips > self.size:
            raise ValueError("there can't be more strips than columns")
        if self.walkers == "each" and self.split == "auto":
            raise ValueError('walkers = "each" starts each in its strip, so split must be "rooms"')
        return self


class FourRoomsLayout(GridLayout):
    """Four rooms with doors between them."""

    kind: Literal["four-rooms"] = "four-rooms"


class Grid(ConfigTable):
    """It answers to the names of a `Scenario` wherever a run or a study only stores one."""

    trace: ClassVar[None] = None
    hosted: ClassVar[bool] = False
    data_digest: ClassVar[str] = ""

    seed: int = Field(0, ge=0, lt=2**62)
    """Fixes all that is random."""
    grid: RoomMazeLayout | TwoGoalsLayout | FourRoomsLayout = Field(
        RoomMazeLayout(size=35), discriminator="kind"
    )
    """A config with this table is a [gridworld](gridworlds.md). Its only other keys are `seed` and
    `[learning]`."""
    learning: GymSettings = GymSettings()

    @property
    def config(self) -> Self:
        return self

    @property
    def subspaces(self) -> int:
        return self.grid.strips if isinstance(self.grid, TwoGoalsLayout) else ROOMS[self.grid.kind]

    @property
    def walkers(self) -> int:
        return self.subspaces if getattr(self.grid, "walkers", "one") == "each" else 1

    @property
    def fingerprint(self) -> str:
        """Stored studies are filed under it, so a departure that is not taken leaves it alone."""
        unused = {"learning": DEPARTURES - self.learning.departures.keys()}
        return hashlib.sha256(self.model_dump_json(exclude=unused).encode()).hexdigest()

    def with_config(self, **changes: object) -> Self:
        return self.model_copy(update=changes)

    def found_again(self, trace: object) -> Self:
        return self

    def notes(self) -> list[str]:
        size = self.grid.size
        how = "found from experience" if self.grid.split == "auto" else "given"
        notes = [
            f"A {size} × {size} {self.grid.kind} gridworld, with {self.subspaces} sub-spaces {how}."
        ]
        if taken := [f"{key} = {value}" for key, value in self.learning.departures.items()]:
            notes.append(f"Learning departs from the thesis: {', '.join(taken)}.")
        return notes


ROOMS = {"maze": 2, "four-rooms": 4}
