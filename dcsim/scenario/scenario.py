"""A config resolved against a trace: which machines stand where, and which time counts."""

import hashlib
import itertools
import json
import math
from collections.abc import Iterable
from datetime import UTC, datetime
from functools import cache, lru_cache
from numbers import Integral
from pathlib import Path
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from dcsim.errors import UserError
from dcsim.scenario.arrival_tables import Poisson, Switching, TableJobs
from dcsim.scenario.arrivals import Arrivals, PoissonArrivals, SwitchingArrivals
from dcsim.scenario.config import Config
from dcsim.scenario.config_file import TypedConfig
from dcsim.scenario.config_tables import Outage
from dcsim.scenario.fields import DAY_S, Span, cycle, sparse
from dcsim.scenario.fleet import Ids, Machines, Sizes, fleet_of
from dcsim.scenario.inventory import Stock
from dcsim.scenario.made_up_jobs import ClassArrivals, Requests, tasks_of
from dcsim.scenario.migration import as_version_1
from dcsim.scenario.own_arrivals import OwnArrivals
from dcsim.scenario.problem import OwnFunction
from dcsim.scenario.signals import Signal, rate_file, read_signal
from dcsim.scenario.streams import Purpose
from trace_tools.durations import format_moment, is_dated
from trace_tools.series import Series
from trace_tools.synthetic import builtin_series

FEW_PARTS = 4  # are simply taken in order
MOST_BLOCKS = 10  # that a record is cut into for its intervals
MOST_LOGGED = 5000  # rows of the log, in an episode of queued jobs


class Timing(NamedTuple):
    """An episode's ticks. Those below 0 are played, and don't count."""

    first: int
    ticks: int
    block: int  # the ticks of a block; the last takes what is left over
    log_step: int = 1  # the ticks of a row of the log, likewise
    after: int = 0  # ticks in which jobs that don't count still arrive

    @property
    def log_rows(self) -> int:
        return -(-self.ticks // self.log_step)

    @property
    def played(self) -> range:
        return range(self.first, self.ticks + self.after)

    @property
    def blocks(self) -> int:
        return max(1, round(self.ticks / self.block))


class Scenario(BaseModel):
    """All that a site needs to know to load its own data and play its part."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    config: Config
    typed: TypedConfig  # what a sweep changes, so that a key means there what it means in --set
    trace: str | None  # None is the built-in trace
    trace_digest: str
    machine_ids: tuple[tuple[str, ...], ...]  # by site, as recorded
    train_s: Span  # empty where the whole span counts
    test_s: Span
    table_digest: str | None = None  # of the job table, where one is replayed
    signals: dict[str, Signal] = {}  # the price and carbon series, by the config's names for them
    left_out: tuple[str, ...] = ()  # only in a run stored in version 1: hosts with a long hole
    hosted: bool = False  # whether each site has its own trace on its own host
    recorded_cores: Sizes | None = None  # where the trace has them
    own_fleet: bool = False  # whether the trace's sites stand as they are, with their holes filled
    retired_ids: tuple[tuple[str, ...], ...] = ()  # by site: hosts of which only the load is left
    record: bool = False  # whether the job table is replayed once, on its own clock
    stand_in_s: Span | None = None  # the part of an undated trace that repeats under a record
    history_s: int = 0  # how long before the span a record's first job of any effect arrives
    warmup_s: int = 0
    problem_digests: dict[str, str] = Field({}, exclude_if=lambda digests: not digests)  # by key
    stock: Stock = sparse(())  # by site, where the config has an inventory
    cooldown_s: int = sparse(0)  # after an episode, so that a job that is put off meets others
    reach_s: Span | None = sparse(None)  # around the span: what queued jobs need of the tariffs

    @property
    def fingerprint(self) -> str:
        """Hash all that bears on a result, which is not where the files are."""
        content = self.model_dump(mode="json", exclude={"typed", "trace", "signals"})
        content["config"]["arrivals"].pop("table", None)
        content["config"]["sites"].pop("inventory", None)
        content["config"].get("problem", {}).update(self.problem_digests)
        for key in ("price", "carbon") if (energy := content["config"]["energy"]) else ():
            energy[key] = [self.signals.get(rate, rate) for rate in energy[key]]
        return hashlib.sha256(json.dumps(as_version_1(content)).encode()).hexdigest()

    @property
    def data_digest(self) -> str:
        """Name the part of the user's files that this reads."""
        return f"{self.machine_ids} {self.retired_ids} {self.table_digest}"

    @property
    def fleet(self) -> list[Machines]:
        return fleet_of(self.config, self._recorded_sizes, self.stock, self.machine_ids)

    @property
    def _recorded_sizes(self) -> Sizes:
        counts = self.config.recorded_counts
        sizes = zip(counts, cycle(self.config.sites.cores or [0], len(counts)), strict=True)
        return self.recorded_cores or tuple((cores,) * count for count, cores in sizes)

    def hosts(self, site: int) -> tuple[str, ...]:
        """Return every machine whose series is part of a site's background."""
        return self.machine_ids[site] + (self.retired_ids[site] if self.retired_ids else ())

    @property
    def whole_s(self) -> Span:
        return self.train_s[0], self.test_s[1]

    @property
    def counts_whole(self) -> bool:
        return self.train_s[0] == self.train_s[1]

    @property
    def test_share(self) -> float:
        """The share of a job table's time that is held out, at its end."""
        train_s, test_s = (end_s - start_s for start_s, end_s in (self.train_s, self.test_s))
        return test_s / (train_s + test_s)

    def own(self, key: str) -> OwnFunction | None:
        """Return the function that this key of [problem] names, if it names one."""
        reference = self.config.problem.functions.get(key)
        return OwnFunction(reference, self.problem_digests[key]) if reference else None

    @property
    def arrivals(self) -> Arrivals:
        if own := self.own("arrivals"):
            return _own_arrivals(own, own.function, self.config, self.whole_s)
        add = (
            np.subtract([len(site.kinds) for site in self.stock], self.config.recorded_counts)
            if self.stock and self.own_fleet
            else np.zeros(1, int)
        )
        unchanged = self.config.sites.model_copy(update={"add": tuple(add.tolist()), "buy": ((),)})
        config = self.config.model_copy(update={"sites": unchanged, "outages": ()})
        inputs = config, self._recorded_sizes, self.stock, self.table_digest
        if self.record:
            return _arrivals(*inputs, record_s=self.whole_s).until(self.train_s[1])  # type: ignore[attr-defined]
        return _arrivals(*inputs, self.warmup_s, self.test_share)

    def judged(self, fitted: bool, for_capacity: bool = False) -> "Scenario":
        """Return the scenario with the days that count.

        With nothing fitted that is the whole span, for a user's fleet or record and in `capacity`.
        """
        wanted = self.config.trace.evaluate
        if fitted and wanted == "whole":
            raise UserError(
                'trace.evaluate = "whole" would test a trained or tuned policy on its own '
                "training days: remove that key, or give the policy's parameters"
            )
        own = (self.own_fleet and self.config.holds) or self.record
        if fitted or wanted == "test" or (wanted == "auto" and not (own or for_capacity)):
            self._check_jobs(self.test_s, "test days")
            return self
        return self.model_copy(update={"train_s": (self.train_s[0],) * 2, "test_s": self.whole_s})

    def check_training(self) -> None:
        if self.counts_whole and self.record:
            raise UserError(
                f"the record has only {span_text(self.test_s)}, which leaves no day to train on "
                "beside one to test on: use a longer one, or give the policy's parameters"
            )
        if self.counts_whole:
            raise UserError(
                f"the trace has only {span_text(self.test_s)}, which leaves no day to train on "
                "beside one to test on: use a longer trace, or hold out only arrivals with "
                "--set trace.span=busiest"
            )
        self._check_jobs(self.train_s, "training days")

    def _check_jobs(self, span_s: Span, days: str) -> None:
        if self.record and not self.arrivals.arrive_within(span_s):  # type: ignore[attr-defined]
            raise UserError(
                f"the job table has no job on the {days}, {span_text(span_s)}: set trace.start and "
                "trace.end to the days that it covers"
            )

    def is_replay(self, purpose: Purpose) -> bool:
        """Say whether this purpose has a single episode: the record, unbroken."""
        return self.record and purpose == Purpose.TEST

    def span_s(self, purpose: Purpose) -> Span:
        """Return the part of the background that episodes of this purpose run on."""
        if purpose != Purpose.TEST:
            self.check_training()
            return self.train_s
        return self.whole_s if self.record else self.test_s

    def timing(self, purpose: Purpose) -> Timing:
        config = self.config
        if not self.is_replay(purpose):
            first = -self.warmup_s // config.tick_s
            after = self.cooldown_s // config.tick_s
            return Timing(first, config.ticks, config.ticks, self._log_step(config.ticks), after)
        earlier_s, length_s = self.test_s[0] - self.train_s[0], self.test_s[1] - self.test_s[0]
        days = length_s // DAY_S
        block_s = -(-days // MOST_BLOCKS) * DAY_S if days > 1 else length_s // 8
        first = -(earlier_s + self.history_s) // config.tick_s
        ticks = length_s // config.tick_s
        return Timing(first, ticks, max(1, block_s // config.tick_s), self._log_step(ticks))

    @property
    def counted_s(self) -> int:
        """The time that a result's amounts are for: an episode, or the replay of a record."""
        return self.timing(Purpose.TEST).ticks * self.config.tick_s

    def _log_step(self, ticks: int) -> int:
        return -(-ticks // MOST_LOGGED) if self.config.queues else 1

    def load_step_s(self, span_s: Span) -> int:
        """Return for how long the background stays as it is."""
        config, length_s = self.config, span_s[1] - span_s[0]
        if config.background.source == "none" and config.has_resources:
            return length_s
        if not config.queues:
            return config.tick_s
        ticks = config.to_ticks(config.background.every_s or 60)
        return config.tick_s * math.gcd(ticks, length_s // config.tick_s)

    def jobs_per_episode(self, purpose: Purpose) -> float:
        """Return the jobs to expect at all sites, those of the warm-up included."""
        timing = self.timing(purpose)
        first = timing.first
        if self.record and self.config.queues and not self.is_replay(purpose):
            first = max(first, -timing.after - timing.ticks)  # of earlier jobs, few are left
        return self.arrivals.per_tick * (timing.played.stop - first)

    def on_training_days(self) -> "Scenario":
        """Return the scenario whose whole span is this one's training days."""
        (start_s, end_s), reach_s = self.train_s, self.reach_s
        spans = {"train_s": (start_s, start_s), "test_s": self.train_s}
        return self.model_copy(update=spans | {"reach_s": reach_s and (reach_s[0], end_s)})

    def parts(self, purpose: Purpose) -> int:
        """Return how many episodes fit in a span, end to end, or cover the whole one."""
        if self.is_replay(purpose):
            return 1
        start_s, end_s = self.span_s(purpose)
        parts = (end_s - start_s) / self.config.episode_s
        return math.ceil(parts) if self.counts_whole else max(1, math.floor(parts))

    def start_s(self, purpose: Purpose, number: int) -> int:
        return self.starts_s(purpose, [number])[0]

    def starts_s(self, purpose: Purpose, numbers: Iterable[int]) -> list[int]:
        first_s = (self.test_s if purpose == Purpose.TEST else self.train_s)[0]
        parts, episode_s = self.parts(purpose), self.config.episode_s
        return [first_s + number * _stride(parts) % parts * episode_s for number in numbers]

    def episodes(self, asked: int | None, default: int, least: int = 1) -> int:
        """Return how many episodes to play. A default is rounded up to cover all parts alike."""
        if not isinstance(asked or 0, Integral):
            raise UserError(f"episodes must be a whole number, not {asked!r}")
        if self.record and asked not in (None, 1):
            raise UserError(
                f"the job table is a record, which is replayed once and not {asked} times: leave "
                "out --episodes, or draw episodes from the table with --set arrivals.record=false"
            )
        if self.record:
            return 1
        if asked is not None and asked < least:
            raise UserError(f"episodes must be at least {least}")
        parts = self.parts(Purpose.TEST)
        even, once = -(-(asked or default) // parts) * parts, self._has_dated_outage
        if once and asked not in (None, even):
            raise UserError(
                f"{asked} episodes could miss the outage or count it too often: play a multiple of "
                f"{parts}, which cover the span"
            )
        return asked or (even if once or parts <= 20 * default else default)

    @property
    def _has_dated_outage(self) -> bool:
        return any(is_dated(outage.start_s) for outage in self.config.outages)

    def span_episodes(self, episodes: int) -> int | None:
        """Return how many episodes make up the span, where a user would want its total."""
        parts = self.parts(Purpose.TEST)
        wanted = self.record or self.own_fleet or self._has_dated_outage
        return parts if wanted and not episodes % parts else None

    def outage_start_s(self, outage: Outage) -> int | None:
        """Return when an outage that happens once begins, and None if every episode has it."""
        if is_dated(outage.start_s):
            return outage.start_s
        return self.train_s[0] + outage.start_s if self.record else None

    def with_config(self, **changes: object) -> "Scenario":
        """Change parts of the config that have no bearing on the recorded machines and spans."""
        return self.model_copy(update={"config": self.config.model_copy(update=changes)})

    def open_series(self) -> Series:
        series = open_trace(self.trace)
        if series.digest != self.trace_digest:
            raise UserError(f"{self.trace or 'the built-in trace'} has changed since the run began")
        return series

    def found_again(self, trace: str | Path | None) -> "Scenario":
        """Return this with its trace where it has moved to, or raise if any of its data changed."""
        scenario = self.model_copy(update={"trace": str(Path(trace).absolute())}) if trace else self
        scenario._check_data()
        return scenario

    def _check_data(self) -> None:
        self.open_series()
        for source, signal in self.signals.items():
            if (
                rate_file(source)[0].is_file()
                and read_signal(source, self.whole_s, None, self.reach_s) != signal
            ):
                raise UserError(f"{source} has changed since the run began")
        for own in filter(None, map(self.own, self.problem_digests)):
            own.check_unchanged()
        _arrivals.cache_clear()
        _ = self.arrivals  # which checks the job table


@cache
def _stride(parts: int) -> int:
    """Return the step between episodes' parts, by which a few in a row are spread over a span."""
    near_golden = itertools.count(round(0.618 * parts) if parts > FEW_PARTS else 1)
    return next(n for n in near_golden if math.gcd(n, parts) == 1)


@lru_cache(maxsize=2)
def _own_arrivals(own: OwnFunction, loaded: object, config: Config, span_s: Span) -> Arrivals:
    """`loaded` keeps apart two loads of one file, which may have read different data."""
    return OwnArrivals(own, config, span_s)


@lru_cache(maxsize=2)
def _arrivals(
    config: Config,
    sizes: Sizes,
    stock: Stock,
    table_digest: str | None,
    warmup_s: int = 0,
    test_share: float = 0,
    record_s: Span | None = None,
) -> Arrivals:
    nameless: Ids = ((),) * len(sizes)
    fleet = fleet_of(config, sizes, stock, nameless)
    sizes = tuple(tuple(machines.cores.tolist()) for machines in fleet) if stock else sizes
    match config.arrivals:
        case Switching() as switching:
            return SwitchingArrivals(config, switching)
        case Poisson(stay=True) as poisson:
            return Requests(config, tasks_of(poisson.classes, config), fleet)
        case Poisson() as poisson if poisson.classes:
            return ClassArrivals(config, poisson, fleet)
        case Poisson() as poisson:
            return PoissonArrivals(config, poisson, list(map(sum, sizes)))
        case TableJobs() as replay:
            from dcsim.scenario.recorded import (  # and with them pyarrow
                RecordedArrivals,
                open_table,
                tasks_in,
            )
            from dcsim.scenario.replay import ReplayedArrivals

            table = open_table(replay.table)
            if table.digest != table_digest:
                raise UserError(f"{replay.table} has changed since the run began")
            if replay.stay:
                return Requests(config, tasks_in(table, slice(None)), fleet)
            if record_s:
                return RecordedArrivals(config, replay, table, sizes, fleet, record_s)
            longest = config.ticks + warmup_s // config.tick_s
            return ReplayedArrivals(config, replay, table, sizes, fleet, test_share, longest)


def open_trace(trace: str | Path | None) -> Series:
    return builtin_series() if trace is None else Series.open(trace)


def day_name(time_s: int) -> str:
    """Name the day of a moment: by its date on the Unix clock, or counted from 1."""
    if is_dated(time_s):
        return datetime.fromtimestamp(time_s, UTC).date().isoformat()
    return f"day {time_s // DAY_S + 1}"


def span_text(span_s: Span) -> str:
    """Name a span by its days, if it is made of whole ones, and otherwise by its ends."""
    if span_s[0] % DAY_S or span_s[1] % DAY_S:
        return " to ".join(map(format_moment, span_s))
    first, last = day_name(span_s[0]), day_name(span_s[1] - DAY_S)
    return first if first == last else f"{first} to {last}"
