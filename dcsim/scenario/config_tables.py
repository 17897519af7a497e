"""A config's limits, and its tables other than [sites] and [arrivals]."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import (
    ConfigDict,
    Field,
    JsonValue,
    field_validator,
    model_serializer,
    model_validator,
)

from agents.settings import Settings
from dcsim.scenario.fields import (
    DAY_S,
    Amount,
    ConfigTable,
    Duration,
    Length,
    Moment,
    PerPair,
    PerSite,
    Rate,
    Scale,
    Word,
    sparse,
    word,
)

MAX_SITES = 64
MAX_MACHINES = 100_000
MAX_TICKS = 10_000_000
MAX_JOBS = 50_000_000  # in an episode
MAX_OUTAGES = 1000
MAX_QUEUED_TICKS = 2_000_000_000  # where ticks in which nothing happens are skipped

PLACEMENTS = ("first-fit", "best-fit", "worst-fit", "random-fit", "dot-product", "fgd", "value-fit")
ORDERS = ("fcfs", "sjf", "saf", "edf", "priority")
BACKFILLS = ("none", "easy", "any")


def parse_order(text: str) -> tuple[str, str]:
    """Return the order and the backfilling that `sjf`, `easy` or `sjf:backfill=any` names."""
    name, _, setting = "".join(word(text).split()).partition(":")
    if (name, setting) == ("easy", ""):
        return "fcfs", "easy"
    key, _, backfill = (setting or "backfill=none").partition("=")
    if name not in ORDERS or key != "backfill" or backfill not in BACKFILLS:
        raise ValueError(
            f"{text!r} is no order: use easy or one of {', '.join(ORDERS)}, to which you may add "
            ":backfill=easy or :backfill=any"
        )
    return name, backfill


class Trace(ConfigTable):
    """Which part of the trace is used."""

    span: Word[Literal["days", "busiest"]] = "days"
    """`days` takes whole days. `busiest` takes the busiest stretch of one episode's length, for
    both training and testing."""
    start_s: Moment | None = None
    """The time from which the trace is used. Default: chosen from the trace"""
    end_s: Moment | None = None
    """The time up to which it is used. Not with `busiest`. Default: chosen from the trace"""
    test_days: int | None = Field(None, ge=1)
    """How many of the last days are held out for testing. Not with `busiest`. Default: a third of
    the days"""
    evaluate: Word[Literal["auto", "whole", "test"]] = "auto"
    """[The days that count](model.md#the-days-that-count): the `whole` span or the `test` days.
    `auto` chooses."""


class Background(ConfigTable):
    """The demand of the services that run beside the jobs."""

    source: Word[Literal["trace", "none"]] = "trace"
    """The load comes from the `trace`, or there is `none`."""
    scale: Scale = (1,)
    """Per site: a factor on that load."""
    limit: float = Field(1, ge=0.01, le=1)
    """The share of a machine that services and jobs together may use."""
    failover: Word[Literal["spread", "none"]] = "spread"
    """When a site is down, its services `spread` over the others. With `none` they go unserved."""
    every_s: Length | None = sparse(None)
    """How often the services' load moves. Only for queued jobs. Default: `1m`"""


class Instant(ConfigTable):
    """A job is served at once, in part if need be, and holds nothing."""

    kind: Literal["instant"] = "instant"
    local_reward: Amount = 1
    """For a job that fits at its origin."""
    remote_reward: Amount = 0.75
    """For a job that fits at another site."""
    partial_local_reward: Amount = 0.5
    """For a job that its origin serves in part, times the share served."""
    partial_remote_reward: Amount = 0.25
    """For a job that another site serves in part, times the share served."""


class Placing(ConfigTable):
    placement: Word[str] = "best-fit"
    """[The rule](clusters.md#placement-which-machine-and-card) that picks a job's machine."""
    ties: Word[Literal["first", "random"]] = sparse("first")
    """Of machines that are equally good, a job gets the `first` or a `random` one."""
    headroom: float = sparse(0, ge=0, le=0.9)
    """The share of a machine's cores that placement keeps free for its services."""

    @field_validator("placement")
    @classmethod
    def _known(cls, value: str) -> str:
        if value not in PLACEMENTS:
            raise ValueError(f"must be one of {', '.join(PLACEMENTS)}, not {value!r}")
        return value


class Held(Placing):
    """A job holds its part of a machine until it ends, or is lost."""

    kind: Literal["held"] = "held"
    overload_penalty: Amount = 3
    """Taken off the reward for each core-hour above a machine's limit."""

    @model_serializer(mode="wrap")
    def _kind_first(self, handler: Any) -> Any:
        """The order of the keys is part of a scenario's hash."""
        return {"kind": self.kind} | handler(self)


class Queued(Placing):
    """A job that does not fit waits, and one that loses its room queues again."""

    kind: Literal["queued"] = "queued"
    order: str = "easy"
    """[The rule](clusters.md#order-which-waiting-job-starts) that picks which waiting job
    starts."""
    wait_penalty: Amount = 0
    """Taken off the reward for each hour that a job waits."""
    late_penalty: Amount = 0
    """Taken off the reward for each late job."""
    retry_s: Length = 1800
    """When a policy holds a job back, it is asked again after this long."""

    @field_validator("order")
    @classmethod
    def _an_order(cls, value: str) -> str:
        parse_order(value)
        return value


class Links(ConfigTable):
    """The links between the sites.

    `delay` and `cost` take one value, or a row for each sender with a value for each receiver.
    """

    delay_s: PerPair[Annotated[Duration, Field(ge=0)]] | None = None
    """How long a job or a report takes to reach another site. Default: one tick"""
    cost: PerPair[Amount] = ((0,),)
    """Taken off the reward for each core-hour that is sent."""
    report_every_s: Length | None = None
    """How often a site tells its peers how full it is. Default: one tick"""


class Energy(ConfigTable):
    """Without this table, a run counts no energy.

    A machine draws `idle_w`, plus its share of busy cores times the rest up to `peak_w`.
    """

    idle_w: PerSite[Amount] | None = None
    """Per site: the watts of an idle machine. Required, unless the inventory has them."""
    peak_w: PerSite[Amount] | None = None
    """Per site: the watts of a machine with all cores busy. Required likewise."""
    gpu_w: PerSite[Amount] | None = sparse(None)
    """Per site: the watts of each busy card, where the inventory has none."""
    pue: PerSite[Annotated[float, Field(ge=1, le=10)]] = sparse((1,))
    """Per site: a factor on all its power, for cooling."""
    wake_s: Annotated[Length, Field(le=DAY_S)] = sparse(300)
    """How long a machine takes to wake after [`sleep`](clusters.md#switching-machines-off) has
    switched it off."""
    forecast: Word[Literal["yesterday", "exact"]] = sparse("yesterday")
    """What policies expect of prices and carbon: `yesterday` over again or, only for queued jobs,
    the `exact` future."""
    price: PerSite[Rate] = (0.0,)
    """Per site: the price of a kWh, as a number or a [file](fleet-files.md#prices-and-carbon).
    `made-up:germany-price` is a made-up series, and `texas` and `ontario` have one too."""
    carbon: PerSite[Rate] = (0.0,)
    """Per site: the grams of CO2 for a kWh, in the same forms, such as `made-up:texas-carbon`."""
    price_weight: Amount = 0
    """Taken off the reward for each unit of money that the jobs' energy costs."""
    carbon_weight: Amount = 0
    """Taken off the reward for each kilogram of CO2 that it emits."""


class Outage(ConfigTable):
    """A site, or the link between two, is down for a while. See [outages](planning.md#outages)."""

    site: int | str | None = None
    """The site that is down, by name or by number from 0."""
    link: tuple[int | str, int | str] | None = None
    """In place of `site`: the two sites whose link is down, as in `[0, 2]`."""
    start_s: Annotated[Moment, Field(ge=0)]
    """A date, for an outage that happens once. A duration such as `6h` counts from the start of
    every episode, or of a record's span."""
    duration_s: Length
    """How long it lasts."""

    @model_validator(mode="after")
    def _one_thing(self) -> Self:
        if (self.site is None) == (self.link is None) or (self.link and len(set(self.link)) < 2):
            raise ValueError("an outage has either a site, or a link between two sites")
        return self


class Learners(ConfigTable):
    """One learner's own departures from `[learning]`, with any of that table's keys."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, dict[str, JsonValue]]

    @model_validator(mode="after")
    def _known_keys(self) -> Self:
        for name, own in self:
            for key in sorted(own.keys() - Settings.model_fields.keys()):
                raise ValueError(f"{name}.{key} is not a key: use those of [learning]")
        return self


class Search(ConfigTable):
    """The budget of `tune` and of the `search` learner."""

    generations: int = Field(40, ge=1, le=100_000)
    """How many times new candidates are drawn."""
    population: int = Field(24, ge=4, le=10_000)
    """The candidates in a generation."""
    episodes: int = Field(8, ge=1, le=1024)
    """The episodes that each candidate plays."""


class OwnProblem(ConfigTable):
    """[Your own functions](problems.md), each as `file.py:name`, relative to the config."""

    reward: str | None = None
    """[Your reward](problems.md#the-reward). Default: built in"""
    features: str | None = None
    """[Your features](problems.md#the-features). Default: built in"""
    arrivals: str | None = None
    """[Your jobs](problems.md#the-arrivals). Default: those of `[arrivals]`"""
    feature_scale: PerSite[Annotated[float, Field(ge=1e-30, le=1e30)]] | None = None
    """A [factor for each feature](problems.md#the-features-scale). Default: by the scenario"""

    @field_validator("reward", "features", "arrivals")
    @classmethod
    def _names_a_function(cls, value: str | None) -> str | None:
        if value is not None and not re.fullmatch(r".+\.py:\w+", value):
            raise ValueError("name a file and a function in it, as in mine.py:name")
        return value

    @property
    def functions(self) -> dict[str, str]:
        return {key: value for key, value in self if isinstance(value, str)}
