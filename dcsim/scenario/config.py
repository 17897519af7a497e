"""The typed config. A field named `tick_s` is the key `tick`, written as a duration."""

import operator
import re
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, field_serializer, field_validator, model_validator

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
    Rate,
    Scale,
    Share,
    Word,
    cycle,
    listed,
    word,
)
from trace_tools.durations import format_duration
from trace_tools.machine import site_key

MAX_SITES = 64
MAX_MACHINES = 100_000
MAX_TICKS = 10_000_000
MAX_JOBS = 50_000_000  # in an episode
MAX_OUTAGES = 1000


class Trace(ConfigTable):
    """Which part of the trace is used."""

    span: Word[Literal["days", "busiest"]] = "days"
    start_s: Moment | None = None
    end_s: Moment | None = None
    test_days: int | None = Field(None, ge=1)
    evaluate: Word[Literal["auto", "whole", "test"]] = "auto"


class Sites(ConfigTable):
    count: int | None = Field(None, ge=1, le=MAX_SITES)
    machines: PerSite[int | tuple[str, ...]] = (4, 3, 3, 2)
    names: PerSite[Annotated[str, BeforeValidator(str)]] | None = (
        None  # of the trace's site column, which they take machines from
    )
    add: PerSite[int] = (0,)  # machines, with no demand of their own; below 0 it removes some
    cores: PerSite[Annotated[Cores, Field(ge=1)]] | None = None  # None is the trace's own sizes
    shift_s: PerSite[Duration] | None = None  # None spreads the sites evenly over the day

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


class Priorities(ConfigTable):
    high_share: Share = 0
    high_priority: float = Field(3, gt=1, le=1e6)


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


class Poisson(JobMix):
    kind: Literal["poisson"] = "poisson"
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


class Held(ConfigTable):
    """A job holds its cores on one machine until it ends, or is lost."""

    kind: Literal["held"] = "held"
    placement: Word[Literal["first-fit", "best-fit", "worst-fit"]] = "best-fit"
    overload_penalty: Amount = 3


class Links(ConfigTable):
    delay_s: PerPair[Annotated[Duration, Field(ge=0)]] | None = None  # None is one tick
    cost: PerPair[Amount] = ((0,),)
    report_every_s: Length | None = None  # None is every tick


class Energy(ConfigTable):
    """A machine draws `idle_w` plus its share of busy cores times the rest up to `peak_w`."""

    idle_w: PerSite[Amount]
    peak_w: PerSite[Amount]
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


class Config(ConfigTable):
    """Everything that, with a trace, fixes a result."""

    seed: int = Field(0, ge=0, lt=2**62)
    tick_s: Length = 60
    episode_s: Length = DAY_S
    warmup_s: Annotated[Duration, Field(ge=0)] | None = None  # None goes by the jobs' durations
    trace: Trace = Trace()
    sites: Sites = Sites()
    background: Background = Background()
    arrivals: Switching | Poisson | TableJobs = Field(Poisson(), discriminator="kind")
    service: Instant | Held = Field(Held(), discriminator="kind")
    links: Links = Links()
    energy: Energy | None = None
    outages: tuple[Outage, ...] = Field((), max_length=MAX_OUTAGES)
    learning: Settings = Settings()
    search: Search = Search()
    problem: OwnProblem = Field(OwnProblem(), exclude_if=lambda problem: problem == OwnProblem())

    @property
    def site_count(self) -> int:
        sites = self.sites
        count = max(len(sites.machines), len(sites.names or ()))
        return sites.count or (count if count > 1 or sites.names else len(Sites().machines))

    @property
    def site_names(self) -> list[str]:
        return list(self.sites.names or (f"site {site}" for site in range(self.site_count)))

    @property
    def ticks(self) -> int:
        return self.episode_s // self.tick_s

    @property
    def holds(self) -> bool:
        return isinstance(self.service, Held)

    @property
    def actions(self) -> int:
        """A job goes to one of the sites or, where jobs hold capacity, may be rejected."""
        return self.site_count + self.holds

    @property
    def recorded_counts(self) -> list[int]:
        """The machines whose series make up each site's background."""
        machines = cycle(self.sites.machines, self.site_count)
        return [site if isinstance(site, int) else len(site) for site in machines]

    @property
    def machine_counts(self) -> list[int]:
        return list(map(operator.add, self.recorded_counts, cycle(self.sites.add, self.site_count)))

    @property
    def job_scales(self) -> list[float]:
        return cycle(getattr(self.arrivals, "scale", (1,)), self.site_count)

    @property
    def fails_over(self) -> bool:
        """Whether any site's services ever move to the others."""
        site_outages = any(outage.site is not None for outage in self.outages)
        return site_outages and self.background.failover != "none"

    @property
    def shift_ticks(self) -> list[int]:
        count = self.site_count
        shifts_s = self.sites.shift_s or [site * DAY_S // count for site in range(count)]
        return [round(shift_s / self.tick_s) for shift_s in cycle(shifts_s, count)]

    def site_number(self, site: int | str) -> int:
        names = self.sites.names or ()
        numbers = {site_key(name): number for number, name in enumerate(names)}
        number = numbers.get(site_key(site), site)
        if not isinstance(number, int) or not 0 <= number < self.site_count:
            known = ", ".join(names) or f"0 to {self.site_count - 1}"
            raise ValueError(f"an outage names the site {site!r}, and the sites are {known}")
        return number

    def to_ticks(self, duration_s: int | None) -> int:
        """Round a duration up to whole ticks, at least one."""
        return max(1, -(-(duration_s or 0) // self.tick_s))

    @model_validator(mode="after")
    def _sizes_agree(self) -> Self:
        count = self.site_count
        if count > MAX_SITES:
            raise ValueError(f"a scenario has at most {MAX_SITES} sites, not {count}")
        if count < 2 and isinstance(self.arrivals, Switching):
            raise ValueError("switching arrivals need 2 sites or more: set sites.count")
        if max(sum(self.recorded_counts), sum(self.machine_counts)) > MAX_MACHINES:
            raise ValueError(f"sites.machines adds up to more than the limit of {MAX_MACHINES:,}")
        lists = {
            "sites.add": self.sites.add,
            "sites.cores": self.sites.cores or (),
            "background.scale": self.background.scale,
            "arrivals.scale": getattr(self.arrivals, "scale", ()),
            "sites.shift": self.sites.shift_s or (),
            "arrivals.load": getattr(self.arrivals, "load", None) or (),
            **{f"energy.{k}": v for k, v in self.energy or () if isinstance(v, tuple)},
        }
        if self.sites.names and len(self.sites.names) != count:
            raise ValueError(f"sites.names lists {', '.join(self.sites.names)} for {count} sites")
        for key, values in lists.items():
            if len(values) > count:
                raise ValueError(f"{key} has {len(values)} entries for {count} sites")
        for name, machines in zip(self.site_names, self.machine_counts, strict=True):
            if machines < 1:
                raise ValueError(f"sites.add leaves {name} with no machine")
        for key, rows in {"links.delay": self.links.delay_s, "links.cost": self.links.cost}.items():
            if rows and {len(rows), *map(len, rows)} not in ({1}, {count}):
                raise ValueError(f"{key} must be one value, or {count} rows of {count} values")
        return self

    @model_validator(mode="after")
    def _times_agree(self) -> Self:
        tick = format_duration(self.tick_s)
        if self.episode_s % self.tick_s:
            raise ValueError(f"episode must be a whole number of ticks of {tick}")
        if self.trace.span == "days" and DAY_S % self.tick_s:
            raise ValueError(f"a day must be a whole number of ticks, and tick is {tick}")
        if self.trace.span == "busiest" and (self.trace.test_days or self.trace.end_s):
            raise ValueError('trace.test_days and trace.end need trace.span = "days"')
        if self.warmup_s and not self.holds:
            raise ValueError('warmup needs service.kind = "held"')
        if self.ticks > MAX_TICKS:
            raise ValueError(f"episode has {self.ticks:,} ticks; the limit is {MAX_TICKS:,}")
        delays_s = [delay_s for row in self.links.delay_s or () for delay_s in row]
        if max([*delays_s, self.links.report_every_s or 0]) > self.episode_s:
            raise ValueError("links.delay and links.report_every can't be longer than the episode")
        return self

    @model_validator(mode="after")
    def _conditions_fit(self) -> Self:
        if not self.holds and (self.energy or self.outages):
            raise ValueError('energy and outages need service.kind = "held"')
        for outage in self.outages:
            for site in outage.link or [outage.site or 0]:
                self.site_number(site)
        watts = (self.energy.idle_w, self.energy.peak_w) if self.energy else ((0,), (0,))
        if any(map(operator.gt, *(cycle(each, self.site_count) for each in watts))):
            raise ValueError("energy.idle_w is above energy.peak_w")
        return self

    @model_validator(mode="after")
    def _own_arrivals_stand_alone(self) -> Self:
        if self.problem.arrivals and not self.holds:
            raise ValueError('problem.arrivals needs service.kind = "held"')
        changed = isinstance(self.arrivals, TableJobs) or set(self.job_scales) != {1}
        if self.problem.arrivals and changed:
            raise ValueError("problem.arrivals gives all jobs: remove arrivals.table and scale")
        return self

    @model_validator(mode="after")
    def _instant_jobs_are_plain(self) -> Self:
        arrivals = self.arrivals
        if self.holds:
            return self
        if not isinstance(arrivals, Switching) or arrivals.duration_s or arrivals.high_share:
            raise ValueError(
                'service.kind = "instant" takes switching arrivals with no duration or priority: '
                'for other jobs set service.kind = "held"'
            )
        if self.links != Links():
            raise ValueError(
                'service.kind = "instant" has no links: an offload costs what '
                "service.remote_reward takes off the reward"
            )
        return self
