"""Making a scenario out of a config, a trace and a job table."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from dcsim.errors import UserError
from dcsim.scenario.arrival_tables import TableJobs
from dcsim.scenario.choosing import Taken, bounded, current, hosts_by_site, take
from dcsim.scenario.config import Config
from dcsim.scenario.config_file import TypedConfig, override, read_config
from dcsim.scenario.config_tables import MAX_JOBS
from dcsim.scenario.defaults import configure, is_record, job_table, without_unfit_preset
from dcsim.scenario.fields import DAY_S, Span, cycle
from dcsim.scenario.fleet import Sizes
from dcsim.scenario.inventory import Stock, in_order, read_stock
from dcsim.scenario.made_up_tariffs import is_made_up
from dcsim.scenario.problem import read_digests
from dcsim.scenario.scenario import Scenario, open_trace, span_text
from dcsim.scenario.signals import read_signals
from dcsim.scenario.streams import Purpose
from trace_tools.durations import format_duration, format_moment, is_dated
from trace_tools.lifetimes import extent_s
from trace_tools.machine import site_key
from trace_tools.series import Series

DEFAULT_CORES = 96
MAX_SPAN_DAYS = 3660
QUEUE_DAYS = 30  # past the last deadline, after which the tariffs start over
LONG_JOBS = 0.1  # of an episode: running jobs that have more than this left need a warm-up
WARMUP_LIVES = 5  # times what they have left, after which under 1% of the load is missing


def load_scenario(
    config: str | Path, trace: str | Path | None = None, overrides: Mapping[str, Any] | None = None
) -> Scenario:
    """Resolve a preset or a TOML file, with overrides such as `{"seed": 1}`, against a trace."""
    return resolve(read_config(config, overrides), trace)


def resolve(typed: TypedConfig, trace: str | Path | None = None) -> Scenario:
    """Choose machines and spans from a series file, or from the built-in trace."""
    series = open_trace(trace)
    typed = without_unfit_preset(typed, hosts := _host_counts(typed, series))
    config = configure(typed, hosts)
    taken = take(config, series, stands_in(typed, series))
    return assemble(typed, config, trace, series.digest, taken)


def stands_in(typed: TypedConfig, series: Series) -> bool:
    """An undated trace knows nothing of a record's days."""
    return is_record(typed, job_table(typed)) and not _has_dates(series)


def _has_dates(series: Series) -> bool:
    return is_dated(extent_s(series, series.machine_ids[:1])[1])


def _host_counts(typed: TypedConfig, series: Series) -> dict[str, int]:
    """A dated export beside a record is the user's fleet. With no sites in either, it is one."""
    table = job_table(typed)
    if table and is_record(typed, table) and not series.sites and _has_dates(series):
        names = [name for name in table.site_names if name] or ["fleet"]
        if len(names) == 1:
            return {names[0]: len(current(series, series.machine_ids))}
        if not typed.sets("sites", "machines"):
            raise UserError(
                f"the jobs are at {len(names)} sites, and the trace does not say where its "
                "machines are: import it with a site column, or the jobs with --columns site=@none "
                "to make one site of it all, or list each site's machines in sites.machines"
            )
    return {name: len(current(series, hosts)) for name, hosts in hosts_by_site(series).items()}


def assemble(
    typed: TypedConfig, config: Config, trace: str | Path | None, trace_digest: str, taken: Taken
) -> Scenario:
    """Make the scenario for machines and a span that have been chosen."""
    table, cores = job_table(typed), taken.cores if config.holds else None
    config = _with_whole_paths(config)
    if stock := in_order(read_stock(typed), config.sites.names, config.site_count):
        cores = _recorded_cores(stock, taken)
    if table and table.requests_only and not config.arrivals.stay:
        raise UserError(
            "the job table has requests and no times: import it without --requests-only, or fill "
            "a cluster with it, as the preset `packing` does"
        )
    if not (config.sites.cores or cores):
        config = override(config, {"sites.cores": DEFAULT_CORES})
    record, stand_in_s, history_s = is_record(typed, table), None, 0
    if table and table.task_spans and (record or not getattr(config.arrivals, "load", None)):
        raise UserError(
            "the job table has the times of whole tasks, which overstate the work several times, "
            "so it can't be replayed as recorded: import batch_instance along with batch_task, "
            "or set arrivals.load"
        )
    if record and table:
        from dcsim.scenario import recorded

        _check_sites(typed, config, table.site_names)
        span_s, stand_in_s = _record_span(config, taken, recorded.extent_s(config, table))
        history_s = recorded.history_s(config, table, span_s)
        if not stand_in_s and not typed.sets("sites", "shift"):  # all is on one clock
            config = override(config, {"sites.shift": "0s"})
    else:
        span_s = _trace_span(config, taken)
    if span_s[1] - span_s[0] > MAX_SPAN_DAYS * DAY_S:
        raise UserError(
            f"the span would be {span_text(span_s)}, and the limit is {MAX_SPAN_DAYS:,} days: "
            "remove rows with a stray time, or set trace.start and trace.end"
        )
    train_s, test_s = _split(config, span_s)
    scenario = Scenario(
        config=config,
        typed=typed,
        trace=None if trace is None else str(Path(trace).absolute()),
        trace_digest=trace_digest,
        machine_ids=taken.machine_ids,
        train_s=train_s,
        test_s=test_s,
        table_digest=table.digest if table else None,
        signals=read_signals(config, span_s),
        recorded_cores=cores,
        own_fleet=taken.own,
        retired_ids=taken.retired,
        record=record,
        stand_in_s=stand_in_s,
        history_s=history_s,
        problem_digests=read_digests(config.problem),
        stock=stock,
    )
    for site, machines in enumerate(scenario.fleet):  # which checks sites.buy
        if config.energy:
            machines.watts(config, site)
    scenario = scenario.model_copy(
        update={"warmup_s": _warmup_s(scenario), "cooldown_s": _cooldown_s(scenario)}
    )
    if config.queues and scenario.signals:
        reach_s = _reach_s(scenario)
        signals = read_signals(config, span_s, reach_s)
        scenario = scenario.model_copy(update={"reach_s": reach_s, "signals": signals})
    _check_effect(scenario)
    _check_outages(scenario)
    check_size(scenario)
    return scenario


def _recorded_cores(stock: Stock, taken: Taken) -> Sizes:
    """Return the sizes that the trace's percentages refer to. A sample takes the inventory's."""
    if taken.own and taken.cores:
        return taken.cores
    sizes = []
    for site, ids in zip(stock, taken.machine_ids, strict=True):
        listed = [site.types[kind].cores for kind in site.kinds]
        named = dict(zip(site.machines, listed, strict=False))
        sizes.append(tuple(map(named.get, ids, cycle(listed, len(ids)))))
    return tuple(sizes)


def _reach_s(scenario: Scenario) -> Span:
    """Return the days from the one before the first job to well after the last should end."""
    config, arrivals, (start_s, end_s) = scenario.config, scenario.arrivals, scenario.whole_s
    spare = 0 if arrivals.needs is None else int(arrivals.needs["latest"].max())
    after_s = (
        scenario.cooldown_s
        + config.arrivals.slack_s
        + config.tick_s * (arrivals.extremes.duration + spare)
    )
    before_s = max(scenario.history_s, scenario.warmup_s)
    days = 1 - -before_s // DAY_S, min(QUEUE_DAYS - -after_s // DAY_S, 366)
    return start_s - days[0] * DAY_S, max(end_s, start_s + config.episode_s) + days[1] * DAY_S


def _with_whole_paths(config: Config) -> Config:
    paths: dict[str, Any] = {
        f"problem.{key}": Path(reference).absolute()
        for key, reference in config.problem.functions.items()
    }
    if isinstance(config.arrivals, TableJobs):
        paths["arrivals.table"] = Path(config.arrivals.table).absolute()
    if isinstance(config.sites.inventory, str):
        paths["sites.inventory"] = Path(config.sites.inventory).absolute()
    for key in ("price", "carbon") if config.energy else ():
        paths[f"energy.{key}"] = [
            Path(rate).absolute() if isinstance(rate, str) and not is_made_up(rate) else rate
            for rate in getattr(config.energy, key)
        ]
    return override(config, paths) if paths else config


def _trace_span(config: Config, taken: Taken) -> Span:
    if config.trace.span == "busiest":
        return taken.span_s
    return bounded(config, taken.span_s, "the trace")


def _record_span(config: Config, taken: Taken, jobs_s: Span) -> tuple[Span, Span | None]:
    """Return a record's span and, if the trace only stands in, the part of it that repeats."""
    if not (taken.own or is_dated(taken.span_s[1])):
        days_s = jobs_s[0] - jobs_s[0] % DAY_S, jobs_s[1] + -jobs_s[1] % DAY_S
        return bounded(config, days_s, "the job table's days"), taken.span_s
    span_s = _trace_span(config, taken)
    if jobs_s[1] <= span_s[0] or span_s[1] <= jobs_s[0]:
        raise UserError(
            f"the jobs arrive from {span_text(jobs_s)}, and the trace covers {span_text(span_s)}: "
            "export the same days, or say where the table's first day falls with arrivals.start"
        )
    return span_s, None


def _check_sites(typed: TypedConfig, config: Config, names: tuple[str, ...]) -> None:
    """Only a user who picks sites by name means to leave the others' jobs out."""
    known, names = set(map(site_key, config.site_names)), tuple(filter(None, names))
    unknown = [name for name in names if site_key(name) not in known]
    if unknown and (not typed.sets("sites", "names") or len(unknown) == len(names)):
        raise UserError(
            f"the job table has jobs at {', '.join(unknown[:5])}, and the sites are "
            f"{', '.join(config.site_names)}: spell them alike, or list the sites to use in "
            "sites.names, which leaves the others' jobs out"
        )


def _split(config: Config, span_s: Span) -> tuple[Span, Span]:
    if config.trace.span == "busiest":
        return span_s, span_s
    days = (span_s[1] - span_s[0]) // DAY_S
    test_days = config.trace.test_days or max(1, days // 3)
    if config.trace.test_days and test_days >= days:
        raise UserError(
            f"the trace has only {span_text(span_s)}, which leaves no day to train on beside "
            f"{test_days} to test on: use a longer trace, or lower trace.test_days"
        )
    middle_s = span_s[1] - test_days * DAY_S if test_days < days else span_s[0]
    return (span_s[0], middle_s), (middle_s, span_s[1])


def _warmup_s(scenario: Scenario) -> int:
    config = scenario.config
    if config.warmup_s is not None:
        return config.warmup_s and config.to_ticks(config.warmup_s) * config.tick_s
    left = scenario.arrivals.ticks_left
    warmup_s = (
        math.ceil(WARMUP_LIVES * left) * config.tick_s if left > LONG_JOBS * config.ticks else 0
    )
    before_s = scenario.history_s + scenario.train_s[1] - scenario.train_s[0]
    return min(warmup_s, before_s) if scenario.record else warmup_s


def _cooldown_s(scenario: Scenario) -> int:
    """Return the slack that all but a few jobs stay within, up to two episodes."""
    config, needs = scenario.config, scenario.arrivals.needs
    if not config.queues:
        return 0
    slack = (
        config.arrivals.slack_s // config.tick_s
        if needs is None
        else np.quantile(needs["latest"], 0.99)
    )
    return int(min(max(slack, 0), 2 * config.ticks)) * config.tick_s


def _check_effect(scenario: Scenario) -> None:
    """Refuse a setting that would be dropped."""
    config = scenario.config
    longest_s = max(map(abs, config.shift_ticks)) * config.tick_s
    if (
        config.trace.span == "busiest"
        and config.episode_s % DAY_S
        and longest_s >= config.episode_s
    ):
        raise UserError(
            f"sites.shift turns a site's series within the span, which is too short to turn by "
            f"{format_duration(longest_s)}: "
            "set sites.shift=0s, or give shorter shifts or a longer episode"
        )
    if getattr(config.arrivals, "start_s", None) is not None and not scenario.record:
        raise UserError("arrivals.start moves a record, and episodes are drawn from this table")
    overridden = any(layer.keys() == {"arrivals"} for layer in scenario.typed.layers)
    if config.problem.arrivals and overridden:
        raise UserError("problem.arrivals gives all jobs, so a key of [arrivals] changes nothing")


def _check_outages(scenario: Scenario) -> None:
    start_s, end_s = scenario.whole_s
    for outage in scenario.config.outages:
        once_s = scenario.outage_start_s(outage)
        if once_s is None and outage.start_s >= scenario.config.episode_s:
            raise UserError(
                f"an outage starts {format_duration(outage.start_s)} into each episode, which is "
                "over by then: give an earlier start, or a date"
            )
        if once_s is not None and not start_s - outage.duration_s < once_s < end_s:
            raise UserError(
                f"an outage starts at {format_moment(once_s)}, and the span is "
                f"{span_text(scenario.whole_s)}: give a start within it"
            )


def check_size(scenario: Scenario) -> None:
    timing = scenario.timing(Purpose.TEST)
    if scenario.record and timing.blocks < 2:
        raise UserError(f"{span_text(scenario.test_s)} is too short to replay: use a shorter tick")
    if (ticks := len(timing.played)) > (most := scenario.config.most_ticks):
        raise UserError(
            f"an episode has {ticks:,} ticks with its warm-up; the limit is {most:,}: "
            "use a longer tick, or set a shorter warmup"
        )
    if (jobs := scenario.jobs_per_episode(Purpose.TEST)) > MAX_JOBS:
        cure = "set trace.start and trace.end" if scenario.record else "shorten the episode"
        raise UserError(
            f"an episode would have about {jobs:,.0f} jobs, and the limit is {MAX_JOBS:,}: "
            f"{cure}, or lower arrivals.scale"
        )
