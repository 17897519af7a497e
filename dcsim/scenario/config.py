"""The typed config, and what its tables must agree on."""

import operator
from typing import Annotated, Self

from pydantic import Field, model_validator

from agents.settings import Settings
from dcsim.scenario.arrival_tables import Poisson, Switching, TableJobs
from dcsim.scenario.config_tables import (
    MAX_MACHINES,
    MAX_OUTAGES,
    MAX_QUEUED_TICKS,
    MAX_SITES,
    MAX_TICKS,
    Background,
    Energy,
    Held,
    Instant,
    Learners,
    Links,
    Outage,
    OwnProblem,
    Queued,
    Search,
    Trace,
)
from dcsim.scenario.fields import (
    DAY_S,
    ConfigTable,
    Duration,
    Length,
    cycle,
    sparse,
)
from dcsim.scenario.site_tables import Sites
from trace_tools.durations import format_duration
from trace_tools.machine import site_key


class Config(ConfigTable):
    """Everything that, with a trace, fixes a result."""

    seed: int = Field(0, ge=0, lt=2**62)
    """Fixes all that is random, so that the same config and trace give the same result."""
    tick_s: Length = 60
    """The step in which time moves."""
    episode_s: Length = DAY_S
    """The length of an episode, a whole number of ticks."""
    warmup_s: Annotated[Duration, Field(ge=0)] | None = None
    """Played before each episode, so that jobs are running when it starts. With a record, only the
    episodes of training have one. Default: [by the jobs' durations](model.md#warming-up)"""
    trace: Trace = Trace()
    sites: Sites = Sites()
    background: Background = Background()
    arrivals: Switching | Poisson | TableJobs = Field(Poisson(), discriminator="kind")
    """Which jobs come, and when. See [the model](model.md#arrivals)."""
    service: Instant | Held | Queued = Field(Held(), discriminator="kind")
    """What a site does with a job."""
    links: Links = Links()
    energy: Energy | None = None
    outages: tuple[Outage, ...] = Field((), max_length=MAX_OUTAGES)
    learning: Settings = Settings()
    learners: Learners = sparse(Learners())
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
        """Whether jobs hold their part of a machine while they run."""
        return not isinstance(self.service, Instant)

    @property
    def queues(self) -> bool:
        return isinstance(self.service, Queued)

    @property
    def has_resources(self) -> bool:
        """Whether a job is more than its cores and its duration."""
        arrivals = self.arrivals
        rich = arrivals.stay or bool(getattr(arrivals, "classes", None))
        return bool(self.queues or self.sites.inventory or rich)

    @property
    def most_ticks(self) -> int:
        return MAX_QUEUED_TICKS if self.queues else MAX_TICKS

    @property
    def headroom(self) -> float:
        return getattr(self.service, "headroom", 0) if self.background.source == "trace" else 0

    @property
    def actions(self) -> int:
        """A job goes to one of the sites. A held one may be rejected, and a queued one put off."""
        return self.site_count + self.holds

    @property
    def recorded_counts(self) -> list[int]:
        """The machines whose series make up each site's background."""
        machines = cycle(self.sites.machines, self.site_count)
        return [site if isinstance(site, int) else len(site) for site in machines]

    @property
    def mixed_counts(self) -> list[int]:
        """The machines that each site has in its own mix of types."""
        return list(map(operator.add, self.recorded_counts, cycle(self.sites.add, self.site_count)))

    @property
    def machine_counts(self) -> list[int]:
        bought = [sum(count for _, count in site) for site in self.sites.buy]
        return list(map(operator.add, self.mixed_counts, cycle(bought, self.site_count)))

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
            "sites.buy": self.sites.buy,
            "sites.cores": self.sites.cores or (),
            "background.scale": self.background.scale,
            "arrivals.scale": getattr(self.arrivals, "scale", ()),
            "sites.shift": self.sites.shift_s or (),
            "arrivals.load": getattr(self.arrivals, "load", None) or (),
            **{f"energy.{k}": v for k, v in self.energy or () if isinstance(v, tuple)},
        }
        if self.sites.names and len(self.sites.names) != count:
            names = ", ".join(self.sites.names)
            raise ValueError(f"sites.names lists {names} for {count} sites: remove sites.count")
        for key, values in lists.items():
            if len(values) > count:
                raise ValueError(f"{key} has {len(values)} entries for {count} sites")
        for name, machines in zip(self.site_names, self.mixed_counts, strict=True):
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
        if self.ticks > self.most_ticks:
            raise ValueError(f"episode has {self.ticks:,} ticks; the limit is {self.most_ticks:,}")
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
        if not self.energy:
            return self
        if not (self.energy.idle_w and self.energy.peak_w):
            if not self.sites.inventory:
                missing = "peak_w" if self.energy.idle_w else "idle_w"
                raise ValueError(
                    f"energy.{missing}: this is required unless sites.inventory gives each "
                    "machine's power. A preset's inventory gives way to sites.cores, and to a "
                    "trace with sites"
                )
            return self
        watts = (cycle(each, self.site_count) for each in (self.energy.idle_w, self.energy.peak_w))
        if any(map(operator.gt, *watts)):
            raise ValueError("energy.idle_w is above energy.peak_w")
        return self

    @model_validator(mode="after")
    def _cluster_keys_apply(self) -> Self:
        arrivals, unqueued = self.arrivals, not self.queues
        for key, is_set in {
            "arrivals.slack": arrivals.slack_s,
            "background.every": self.background.every_s,
            "energy.forecast": self.energy and self.energy.forecast == "exact",
        }.items():
            if is_set and unqueued:
                raise ValueError(f'{key} needs service.kind = "queued"')
        if self.has_resources and (not self.holds or isinstance(arrivals, Switching)):
            raise ValueError("queues and inventories need held or queued jobs that don't switch")
        if any(self.sites.buy) and not self.sites.inventory:
            raise ValueError("sites.buy names types of sites.inventory: without one, use sites.add")
        if self.sites.inventory and self.sites.cores:
            raise ValueError("sites.cores does not apply: sites.inventory has the machines' sizes")
        if arrivals.stay and (self.queues or self.ticks > 1 or self.warmup_s):
            raise ValueError('arrivals.stay needs service.kind = "held" and episodes of one tick')
        if arrivals.stay and not (getattr(arrivals, "classes", 1) and getattr(arrivals, "load", 0)):
            raise ValueError("arrivals.stay needs a load, and a table or classes")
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
