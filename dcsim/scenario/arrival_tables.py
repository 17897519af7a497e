"""A config's [arrivals]: a table for each kind, and the rows of its classes."""

from typing import Annotated, Any, Literal, Self

from pydantic import (
    Field,
    field_serializer,
    field_validator,
    model_validator,
)

from dcsim.scenario.fields import (
    DAY_S,
    Amount,
    ConfigTable,
    Cores,
    Duration,
    Length,
    Load,
    Moment,
    Scale,
    Share,
    Wait,
    Word,
    cycle,
    listed,
    sparse,
    word,
)


class Priorities(ConfigTable):
    high_share: Share = 0
    """The share of jobs that get the high priority. A table's own priorities stand."""
    high_priority: float = Field(3, gt=1, le=1e6)
    """That priority. The other jobs have 1."""
    slack_s: Wait = sparse(0)
    """How long a queued job without a deadline may wait before it is late."""
    stay: bool = sparse(False)
    """Jobs never leave, and come until they ask for `load` times the GPUs, as in `packing`."""


class JobMix(Priorities):
    """Made-up jobs: a uniform size, a duration and one of two priorities."""

    cores: tuple[Cores, Cores] = (4.8, 43.2)
    """A job's size is uniform in this range. One number gives all jobs that size."""
    duration_s: Length | None = None
    """The mean duration of a job. Default: one tick"""
    durations: Word[Literal["geometric", "fixed"]] = "geometric"
    """`geometric` draws durations around that mean, up to 20 times it. `fixed` gives every job the
    mean."""

    @field_validator("cores", mode="before")
    @classmethod
    def _one_size(cls, value: Any) -> Any:
        return cycle(sizes, 2) if len(sizes := listed(value)) == 1 else sizes

    @field_validator("cores")
    @classmethod
    def _ascending(cls, value: tuple[float, float]) -> tuple[float, float]:
        if value[0] > value[1] or value[1] == 0:
            raise ValueError("write [smallest, largest], with the largest above 0")
        return value


class Switching(JobMix):
    """One job a tick, in a stream that moves between the sites (Wong 2021, algorithm 4)."""

    kind: Literal["switching"] = "switching"
    switch_probability: Share = 0.2
    """The chance in each tick that the stream moves to another site."""


class JobClass(ConfigTable):
    """Made-up jobs of one size. The logarithms of their durations are normal."""

    share: float = Field(1, gt=0)
    """How common the class is against the others: shares of 3 and 1 give 75% and 25% of the
    jobs."""
    cores: Cores
    """The cores of one piece."""
    memory_gib: Amount = 0
    """The memory of one piece."""
    gpus: Annotated[float, Field(ge=0, le=100_000)] = 0
    """The GPUs of one piece: whole cards, or a share of one."""
    pieces: int = Field(1, ge=1, le=1_000_000)
    """How many such pieces a job has. They start together."""
    duration_s: Length = 3600
    """The median duration."""
    spread: float = Field(0, ge=0, le=5)
    """The standard deviation of the duration's logarithm."""
    longest_s: Length = 3 * DAY_S
    """Longer durations are cut to this."""
    overestimate: float = Field(1, ge=1, le=1000)
    """A job's estimate is from 1 to this many times its duration."""
    slack_s: Wait | None = None
    """How long a queued job may wait before it is late. Default: `arrivals.slack`"""

    @model_validator(mode="after")
    def _can_be_placed(self) -> Self:
        if not (self.cores or self.gpus) or (self.gpus > 1 and self.gpus % 1):
            raise ValueError("a class needs cores or GPUs, which are whole or a share of one card")
        return self


class Poisson(JobMix):
    """Made-up jobs that come at random, at every site."""

    kind: Literal["poisson"] = "poisson"
    classes: tuple[JobClass, ...] = sparse((), max_length=1000)
    """A list of the rows below, in place of `cores`, `duration` and `durations`."""
    load: Load = (0.6,)
    """Per site: the share of its cores that its jobs ask for. With `classes`, it is the share of
    the resource that they need most of."""
    scale: Scale = (1,)
    """Per site: a factor on the number of jobs."""
    daily_swing: Share = 0
    """How far the rate moves over a day: with 0.5, from half its mean to 1.5 times it."""
    peak_s: Duration = 14 * 3600
    """The time of day, at each site, at which the rate is highest."""


class TableJobs(Priorities):
    """Real jobs, from a table."""

    kind: Literal["replay"] = "replay"
    table: str
    """The [job table](jobs.md), relative to the config. Giving one sets `kind` to `replay`."""
    load: Load | None = (0.6,)
    """Per site: the load that [the table is scaled to](model.md#episodes-drawn-from-a-table).
    `as-recorded` keeps its own rate, and is the default for a record."""
    scale: Scale = (1,)
    """Per site: a factor on the number of jobs."""
    record: bool | None = None
    """Whether the table is replayed once, [as a record](model.md#a-record). Default: true if it has
    dates or sites, or jobs queue, or `start` is set, unless you set a `load`"""
    start_s: Moment | None = None
    """The time on the trace's clock at which a record's first day falls. Default: the table's
    own"""
    largest_cores: Annotated[Cores, Field(ge=1 / 256)] | None = None
    """A larger job is split into equal pieces of at most this size. Default:
    [by the machines' sizes](model.md#arrivals)"""

    @field_validator("load", mode="before")
    @classmethod
    def _as_recorded(cls, value: Any) -> Any:
        return None if word(value) == "as-recorded" else value

    @field_serializer("load")
    def _named(self, value: tuple[float, ...] | None) -> Any:
        return value or "as-recorded"

    @model_validator(mode="after")
    def _a_record_has_its_own_rate(self) -> Self:
        if self.record and self.load:
            raise ValueError("a record has its own rate: grow it with scale, or drop record")
        return self
