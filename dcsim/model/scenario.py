"""A config resolved against a trace: which machines stand where, and which time is held out."""

import hashlib
import itertools
import json
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict

from dcsim.errors import UserError
from dcsim.model.arrivals import Arrivals, PoissonArrivals, SwitchingArrivals
from dcsim.model.config import DAY_S, MAX_JOBS, Config, Poisson, Replay, Switching, cycle
from dcsim.model.config_file import load_config, override
from dcsim.model.energy import Signal, Span, read_signals
from dcsim.model.streams import Purpose
from trace_tools.errors import TraceError
from trace_tools.resample import check_span
from trace_tools.selection import Choice, choose
from trace_tools.series import Series
from trace_tools.synthetic import builtin_series

FEW_PARTS = 4  # are simply taken in order


class Scenario(BaseModel):
    """All that a site needs to know to load its own data and play its part."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    config: Config
    trace: str | None  # None is the built-in trace
    trace_digest: str
    machine_ids: tuple[tuple[str, ...], ...]  # by site
    train_s: Span
    test_s: Span
    table_digest: str | None = None  # of the job table, where one is replayed
    signals: dict[str, Signal] = {}  # the price and carbon series, by the config's names for them
    left_out: tuple[str, ...] = ()  # machines of the trace's sites with a long hole in the span
    hosted: bool = False  # whether each site has its own trace on its own host

    @property
    def fingerprint(self) -> str:
        """Hash all that bears on a result, which is not where the files are."""
        content = self.model_dump(mode="json", exclude={"trace", "signals"})
        content["config"]["arrivals"].pop("table", None)
        for key in ("price", "carbon") if (energy := content["config"]["energy"]) else ():
            energy[key] = [self.signals.get(rate, rate) for rate in energy[key]]
        return hashlib.sha256(json.dumps(content).encode()).hexdigest()

    @property
    def test_share(self) -> float:
        """The share of a job table's time that is held out, at its end."""
        train_s, test_s = (end_s - start_s for start_s, end_s in (self.train_s, self.test_s))
        return test_s / (train_s + test_s)

    @property
    def arrivals(self) -> Arrivals:
        return _arrivals(self.config, self.table_digest, self.test_share)

    def span_s(self, purpose: Purpose) -> Span:
        return self.test_s if purpose == Purpose.TEST else self.train_s

    def parts(self, purpose: Purpose) -> int:
        """Return how many episodes fit in a span, end to end."""
        start_s, end_s = self.span_s(purpose)
        return max(1, (end_s - start_s) // self.config.episode_s)

    def part(self, purpose: Purpose, number: int) -> int:
        """Return an episode's part of its span. A few episodes in a row are spread over it."""
        parts = self.parts(purpose)
        near_golden = itertools.count(round(0.618 * parts) if parts > FEW_PARTS else 1)
        return number * next(n for n in near_golden if math.gcd(n, parts) == 1) % parts

    def start_s(self, purpose: Purpose, number: int) -> int:
        return self.span_s(purpose)[0] + self.part(purpose, number) * self.config.episode_s

    def evenly(self, episodes: int) -> int:
        """Round a default number of episodes up, so that all parts of the test span count alike."""
        parts = self.parts(Purpose.TEST)
        return -(-episodes // parts) * parts if parts <= 20 * episodes else episodes

    def with_config(self, **changes: object) -> "Scenario":
        """Change parts of the config that have no bearing on the machines and spans."""
        return self.model_copy(update={"config": self.config.model_copy(update=changes)})

    def open_series(self) -> Series:
        series = open_trace(self.trace)
        if series.digest != self.trace_digest:
            raise UserError(f"{self.trace or 'the built-in trace'} has changed since the run began")
        return series

    def check_data(self) -> None:
        """Raise if the trace or the job table is no longer the one that this was made from."""
        self.open_series()
        _arrivals.cache_clear()
        assert self.arrivals

    def notes(self) -> list[str]:
        """Say what was taken from the trace."""
        ids = [machine for site in self.machine_ids for machine in site]
        source = self.trace or "the built-in synthetic trace (pass --trace for a real one)"
        source = "each site's own trace" if self.hosted else source
        notes = [f"{len(self.machine_ids)} sites with {len(ids)} machines from {source}."]
        if names := self.config.sites.names:
            sizes = zip(names, self.config.machine_counts, strict=True)
            notes.append(f"In order: {', '.join(f'{name} ({size})' for name, size in sizes)}.")
        if self.left_out:
            shown = ", ".join(self.left_out[:5]) + ", …" * (len(self.left_out) > 5)
            notes.append(f"Left out for a long hole: {len(self.left_out)} ({shown}).")
        if len(set(ids)) < len(ids) and not self.hosted:
            notes.append(f"{len(set(ids))} machines of the trace stand in for these {len(ids)}.")
        if self.train_s == self.test_s:
            start_s, end_s = self.train_s
            notes.append(f"Span: {start_s:,} s to {end_s:,} s. Only the arrivals are held out.")
        else:
            training, testing = days_text(self.train_s), days_text(self.test_s)
            notes.append(f"Training on {training}, testing on {testing}.")
        if altered := self.arrivals.alterations:
            notes.append(
                "Of the job table's work, {split_share:.1%} was split into smaller jobs, "
                "{rounded_up_share:.1%} added by rounding up to ticks and {cut_share:.1%} cut to "
                "the episode's length. Its rate was scaled by {train_scale:.3g} for training and "
                "{test_scale:.3g} for testing.".format(**altered)
            )
        return notes


@lru_cache(maxsize=2)
def _arrivals(config: Config, table_digest: str | None, test_share: float) -> Arrivals:
    match config.arrivals:
        case Switching() as switching:
            return SwitchingArrivals(config, switching)
        case Poisson() as poisson:
            return PoissonArrivals(config, poisson)
        case Replay() as replay:
            from dcsim.model.replay import ReplayedArrivals, open_table  # and with them pyarrow

            table = open_table(replay)
            if table.digest != table_digest:
                raise UserError(f"{replay.table} has changed since the run began")
            return ReplayedArrivals(config, replay, table, test_share)


def load_scenario(
    config: str | Path, trace: str | Path | None = None, overrides: Mapping[str, Any] | None = None
) -> Scenario:
    """Resolve a preset or a TOML file, with overrides such as `{"seed": 1}`, against a trace."""
    return resolve(load_config(config, overrides, site_sizes(trace)), trace)


def site_sizes(trace: str | Path | None) -> list[tuple[str, int]]:
    """Return the sites that a trace names, if any, with their numbers of machines."""
    return sorted(Counter(open_trace(trace).sites.values()).items()) if trace else []


def resolve(config: Config, trace: str | Path | None = None) -> Scenario:
    """Choose machines and spans from a series file, or from the built-in trace."""
    series = open_trace(trace)
    sites = cycle(config.sites.machines, config.site_count)
    named = list(dict.fromkeys(m for site in sites if not isinstance(site, int) for m in site))
    own_sites = config.sites.names if series.sites else None
    choice = choose(
        series,
        machines=None if own_sites else sum(site for site in sites if isinstance(site, int)),
        ids=named,
        length_s=config.episode_s if config.trace.span == "busiest" else None,
        start_s=config.trace.start_s,
    )
    pools = [itertools.cycle(choice.machine_ids[len(named) :] or named)] * len(sites)
    left_out: list[str] = []
    for number, name in enumerate(own_sites or ()):
        everyone = [machine for machine, site in series.sites.items() if site == name]
        pools[number] = itertools.cycle(usable := _usable(series, name, everyone, choice))
        if sites[number] == len(everyone):  # the site as it is, so no machine stands in for another
            sites[number] = len(usable)
            left_out += sorted(set(everyone) - set(usable))
    if left_out:
        config = override(config, {"sites.machines": sites})
    machines = [
        list(itertools.islice(pool, site)) if isinstance(site, int) else site
        for site, pool in zip(sites, pools, strict=True)
    ]
    scenario = assemble(config, trace, series.digest, machines, (choice.start_s, choice.end_s))
    if (jobs := scenario.arrivals.per_episode) > MAX_JOBS:
        raise UserError(
            f"an episode would have about {jobs:,.0f} jobs, and the limit is {MAX_JOBS:,}: "
            "shorten the episode or lower arrivals.load"
        )
    return scenario.model_copy(update={"left_out": tuple(left_out)})


def _usable(series: Series, site: str, machines: list[str], choice: Choice) -> list[str]:
    """A site's idle machines are capacity too, so take all that have the span."""
    usable = []
    for machine in machines:
        with suppress(TraceError):
            check_span(series, machine, choice.start_s, choice.end_s)
            usable.append(machine)
    if not usable:
        known = ", ".join(sorted(set(series.sites.values())))
        raise UserError(
            f"the trace has no machine at {site!r} from {choice.start_s:,} s to "
            f"{choice.end_s:,} s: list the sites to use in sites.names, out of {known}"
        )
    return usable


def assemble(
    config: Config,
    trace: str | Path | None,
    trace_digest: str,
    machine_ids: Sequence[Sequence[str]],
    span_s: Span,
) -> Scenario:
    """Make the scenario for machines and a span that have been chosen."""
    table_digest = None
    if isinstance(config.arrivals, Replay):
        from dcsim.model.replay import open_table

        table = str(Path(config.arrivals.table).absolute())
        table_digest = open_table(config.arrivals).digest
        config = override(config, {"arrivals.table": table})
    for key in ("price", "carbon") if config.energy else ():
        rates = [
            str(Path(r).absolute()) if isinstance(r, str) else r
            for r in getattr(config.energy, key)
        ]
        config = override(config, {f"energy.{key}": rates})
    train_s, test_s = _split(config, span_s)
    return Scenario(
        config=config,
        trace=None if trace is None else str(Path(trace).absolute()),
        trace_digest=trace_digest,
        machine_ids=tuple(map(tuple, machine_ids)),
        train_s=train_s,
        test_s=test_s,
        table_digest=table_digest,
        signals=read_signals(config, span_s),
    )


def open_trace(trace: str | Path | None) -> Series:
    return builtin_series() if trace is None else Series.open(trace)


def _split(config: Config, span_s: Span) -> tuple[Span, Span]:
    if config.trace.span == "busiest":
        return span_s, span_s
    days = (span_s[1] - span_s[0]) // DAY_S
    test_days = config.trace.test_days or max(1, days // 3)
    if test_days >= days:
        raise UserError(
            f"the trace has only {days_text(span_s)} whole and free of long holes, which leaves no "
            f"day to train on beside {test_days} to test on: use a longer trace, lower "
            "trace.test_days, or hold out only arrivals with --set trace.span=busiest"
        )
    middle_s = span_s[1] - test_days * DAY_S
    return (span_s[0], middle_s), (middle_s, span_s[1])


def day_name(time_s: int) -> str:
    """Name the day of a moment: by its date on the Unix clock, or counted from 1."""
    if time_s > 10**8:
        return datetime.fromtimestamp(time_s, UTC).date().isoformat()
    return f"day {time_s // DAY_S + 1}"


def days_text(span_s: Span) -> str:
    first, last = day_name(span_s[0]), day_name(span_s[1] - DAY_S)
    return first if first == last else f"{first} to {last}"
