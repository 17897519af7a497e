"""The tables of a config. A field named `tick_s` is the key `tick`, written as a duration."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    ConfigDict,
    Field,
    JsonValue,
    field_serializer,
    field_validator,
    model_serializer,
    model_validator,
)

from agents.settings import Settings
from dcsim.scenario.fields import (
    DAY_S,
    Amount,
    ConfigTable,
    Cores,
    Duration,
    Length,
    Load,
    Moment,
    PerPair,
    PerSite,
    PoolCores,
    Rate,
    Scale,
    Share,
    Wait,
    Word,
    cycle,
    listed,
    sparse,
    word,
)
from trace_tools.durations import format_duration
from trace_tools.machine import site_key

MAX_SITES = 64
MAX_MACHINES = 100_000
MAX_TICKS = 10_000_000
MAX_JOBS = 50_000_000  # in an episode
MAX_OUTAGES = 1000
MAX_QUEUED_TICKS = 2_000_000_000  # where ticks in which nothing happens are skipped

PLACEMENTS = ("first-fit", "best-fit", "worst-fit", "random-fit", "dot-product", "fgd", "value-fit")
ORDERS = ("fcfs", "sjf", "saf", "edf", "priority")
BACKFILLS = ("none", "easy", "any")

Purchase = tuple[tuple[str, Annotated[int, Field(ge=0, le=MAX_MACHINES)]], ...]
Gpus = Annotated[int, Field(ge=0, le=100_000)]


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
    start_s: Moment | None = None
    end_s: Moment | None = None
    test_days: int | None = Field(None, ge=1)
    evaluate: Word[Literal["auto", "whole", "test"]] = "auto"


class MachineType(ConfigTable):
    """Without power figures, a machine has those of [energy]."""

    type: Annotated[str, BeforeValidator(str)] = ""
    cores: PoolCores
    memory_gib: Annotated[float, Field(gt=0, le=1e9)] | None = None
    gpus: Gpus = 0
    gpu_model: Annotated[str, BeforeValidator(str)] = ""
    idle_w: Amount | None = None
    peak_w: Amount | None = None
    gpu_w: Amount | None = None  # of a busy card
    cost: Amount | None = None  # a year


class MachineRow(MachineType):
    site: Annotated[str, BeforeValidator(str)] = ""
    machine: Annotated[str, BeforeValidator(str)] = ""
    count: int = Field(1, ge=0, le=MAX_MACHINES)


class Sites(ConfigTable):
    inventory: str | Annotated[tuple[MachineRow, ...], Field(min_length=1)] | None = sparse(None)
    count: int | None = Field(None, ge=1, le=MAX_SITES)
    machines: PerSite[int | tuple[str, ...]] = (4, 3, 3, 2)
    names: PerSite[Annotated[str, BeforeValidator(str)]] | None = None
    add: PerSite[int] = (0,)  # machines, with no demand of their own; below 0 it removes some
    buy: PerSite[Purchase] = sparse(((),))  # more machines, by their type in the inventory
    cores: PerSite[PoolCores] | None = None  # None is the trace's own sizes
    shift_s: PerSite[Duration] | None = None  # None spreads the sites evenly over the day

    @field_validator("inventory", mode="wrap")
    @classmethod
    def _file_or_rows(cls, value: Any, handler: Any) -> Any:
        """Report a row's own fault, and not that it is no file's name."""
        is_rows = isinstance(value, list | tuple | dict)
        return handler(tuple(map(MachineRow.model_validate, listed(value))) if is_rows else value)

    @field_validator("buy", mode="before")
    @classmethod
    def _by_type(cls, value: Any) -> Any:
        if not all(isinstance(site, dict | tuple) for site in listed(value)):
            raise ValueError("give each site's machines by type, as in {berlin = {large = 3}}")
        return [tuple(dict(site).items()) for site in listed(value)]

    @field_serializer("buy")
    def _as_tables(self, value: tuple[Purchase, ...]) -> Any:
        return list(map(dict, value))

    @field_validator("machines", mode="before")
    @classmethod
    def _counts_or_ids(cls, value: Any) -> Any:
        for site in listed(value):
            counted = type(site) is int and site > 0
            named = isinstance(site, list | tuple) and site and all(type(i) is str for i in site)
            if not (counted or named):
                raise ValueError(
                    f"{site!r} is neither a count above 0 nor a list of ids: "
                    'give each site one of them, as in [3, ["m_1", "m_2"]]'
                )
        return value

    @field_validator("shift_s", mode="before")
    @classmethod
    def _spread(cls, value: Any) -> Any:
        return None if word(value) == "spread" else value

    @field_serializer("shift_s")
    def _named(self, value: tuple[int, ...] | None) -> Any:
        return list(map(format_duration, value)) if value else "spread"

    @field_validator("names")
    @classmethod
    def _distinct(cls, value: tuple[str, ...] | None) -> tuple[str, ...] | None:
        if value and len(set(map(site_key, value))) < len(value):
            raise ValueError("a name is given twice")
        return value


class Background(ConfigTable):
    """The demand of the services that run beside the jobs."""

    source: Word[Literal["trace", "none"]] = "trace"
    scale: Scale = (1,)
    limit: float = Field(1, ge=0.01, le=1)  # the share of a machine that may be used
    failover: Word[Literal["spread", "none"]] = "spread"
    every_s: Length | None = sparse(None)  # that it moves under queued jobs; None is a minute


class Priorities(ConfigTable):
    high_share: Share = 0
    high_priority: float = Field(3, gt=1, le=1e6)
    slack_s: Wait = sparse(0)  # that a queued job without a deadline has to spare
    stay: bool = sparse(False)  # whether jobs never leave, and come until they ask for `load`


class JobMix(Priorities):
    """Made-up jobs: a uniform size, a duration and one of two priorities."""

    cores: tuple[Cores, Cores] = (4.8, 43.2)
    duration_s: Length | None = None  # None is one tick
    durations: Word[Literal["geometric", "fixed"]] = "geometric"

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


class JobClass(ConfigTable):
    """Made-up jobs of one size. The logarithms of their durations are normal."""

    share: float = Field(1, gt=0)  # of the jobs, against the other classes'
    cores: Cores
    memory_gib: Amount = 0
    gpus: Annotated[float, Field(ge=0, le=100_000)] = 0
    pieces: int = Field(1, ge=1, le=1_000_000)  # of that size, which start together
    duration_s: Length = 3600  # the median
    spread: float = Field(0, ge=0, le=5)  # the standard deviation of its logarithm
    longest_s: Length = 3 * DAY_S
    overestimate: float = Field(1, ge=1, le=1000)  # estimates are up to this many times too long
    slack_s: Wait | None = None

    @model_validator(mode="after")
    def _can_be_placed(self) -> Self:
        if not (self.cores or self.gpus) or (self.gpus > 1 and self.gpus % 1):
            raise ValueError("a class needs cores or GPUs, which are whole or a share of one card")
        return self


class Poisson(JobMix):
    kind: Literal["poisson"] = "poisson"
    classes: tuple[JobClass, ...] = sparse((), max_length=1000)  # in place of cores and duration
    load: Load = (0.6,)
    scale: Scale = (1,)
    daily_swing: Share = 0
    peak_s: Duration = 14 * 3600


class TableJobs(Priorities):
    """A table of real jobs. Priorities are drawn only if it has none."""

    kind: Literal["replay"] = "replay"
    table: str
    load: Load | None = (0.6,)  # None replays the table at its own rate
    scale: Scale = (1,)
    record: bool | None = None  # whether it is replayed once; None goes by its dates and sites
    start_s: Moment | None = None  # where the table's first day falls on the trace's clock
    largest_cores: Annotated[Cores, Field(ge=1 / 256)] | None = None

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


class Instant(ConfigTable):
    """A job is served at once, in part if need be, and holds nothing."""

    kind: Literal["instant"] = "instant"
    local_reward: Amount = 1
    remote_reward: Amount = 0.75
    partial_local_reward: Amount = 0.5
    partial_remote_reward: Amount = 0.25


class Placing(ConfigTable):
    placement: Word[str] = "best-fit"
    ties: Word[Literal["first", "random"]] = sparse("first")  # of machines that are equally good
    headroom: float = sparse(0, ge=0, le=0.9)  # the share of a machine kept free for its services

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

    @model_serializer(mode="wrap")
    def _kind_first(self, handler: Any) -> Any:
        """The order of the keys is part of a scenario's hash."""
        return {"kind": self.kind} | handler(self)


class Queued(Placing):
    """A job that does not fit waits, and one that loses its room queues again."""

    kind: Literal["queued"] = "queued"
    order: str = "easy"
    wait_penalty: Amount = 0  # for each hour that a job waits
    late_penalty: Amount = 0  # for each late job
    retry_s: Length = 1800  # after which a job that was held is decided on again

    @field_validator("order")
    @classmethod
    def _an_order(cls, value: str) -> str:
        parse_order(value)
        return value


class Links(ConfigTable):
    delay_s: PerPair[Annotated[Duration, Field(ge=0)]] | None = None  # None is one tick
    cost: PerPair[Amount] = ((0,),)
    report_every_s: Length | None = None  # None is every tick


class Energy(ConfigTable):
    """A machine draws `idle_w` plus its share of busy cores times the rest up to `peak_w`."""

    idle_w: PerSite[Amount] | None = (
        None  # these three are for machines that have none of their own
    )
    peak_w: PerSite[Amount] | None = None
    gpu_w: PerSite[Amount] | None = sparse(None)
    pue: PerSite[Annotated[float, Field(ge=1, le=10)]] = sparse((1,))  # scales a site's power
    wake_s: Annotated[Length, Field(le=DAY_S)] = sparse(
        300
    )  # of a machine that `sleep` switched off
    forecast: Word[Literal["yesterday", "exact"]] = sparse("yesterday")
    price: PerSite[Rate] = (0.0,)  # per kWh, or the file of a time series
    carbon: PerSite[Rate] = (0.0,)  # grams of CO2 per kWh, likewise
    price_weight: Amount = 0  # the reward that a unit of money is worth
    carbon_weight: Amount = 0  # and a kilogram of CO2


class Outage(ConfigTable):
    """A site, or the link between two, is down: from a date, or for a span of every episode."""

    site: int | str | None = None
    link: tuple[int | str, int | str] | None = None
    start_s: Annotated[Moment, Field(ge=0)]
    duration_s: Length

    @model_validator(mode="after")
    def _one_thing(self) -> Self:
        if (self.site is None) == (self.link is None) or (self.link and len(set(self.link)) < 2):
            raise ValueError("an outage has either a site, or a link between two sites")
        return self


class Learners(ConfigTable):
    """A table for each learner, by its name, with the keys in which it departs from [learning]."""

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
    population: int = Field(24, ge=4, le=10_000)
    episodes: int = Field(8, ge=1, le=1024)  # that each candidate plays


class OwnProblem(ConfigTable):
    """A user's own functions, each as `file.py:name`, and the scale of the features."""

    reward: str | None = None
    features: str | None = None
    arrivals: str | None = None
    feature_scale: PerSite[Annotated[float, Field(ge=1e-30, le=1e30)]] | None = None

    @field_validator("reward", "features", "arrivals")
    @classmethod
    def _names_a_function(cls, value: str | None) -> str | None:
        if value is not None and not re.fullmatch(r".+\.py:\w+", value):
            raise ValueError("name a file and a function in it, as in mine.py:name")
        return value

    @property
    def functions(self) -> dict[str, str]:
        return {key: value for key, value in self if isinstance(value, str)}
