"""What a run assumes, alters or leaves out of a user's data. It is said before the answer."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from dcsim.scenario import cluster_notes
from dcsim.scenario.arrival_tables import TableJobs
from dcsim.scenario.fields import DAY_S, cycle
from dcsim.scenario.made_up_tariffs import is_made_up
from dcsim.scenario.scenario import Scenario, span_text
from dcsim.scenario.signals import rate_file, signal_notes
from dcsim.scenario.streams import Purpose
from dcsim.text import MOST_NAMED, counted, some
from trace_tools.durations import format_duration, format_moment
from trace_tools.lifetimes import ALWAYS, extent_s, lifetimes
from trace_tools.resample import long_holes

if TYPE_CHECKING:
    from trace_tools.job_table import JobTable


def assumptions(scenario: Scenario, episodes: int | None = None) -> list[str]:
    """Return a short paragraph each on the machines, the time, the jobs and any outages."""
    config = scenario.config
    listed = scenario.stock or (config.has_resources and config.background.source == "none")
    machines = [*(cluster_notes.inventory_notes if listed else _machines)(scenario)]
    machines += _unused_machines(scenario) if config.background.source == "trace" else ()
    services = [*_services(scenario), *_holes(scenario)]
    time = [*_time(scenario), *_unused_time(scenario)]
    return _paragraphs(
        machines,
        services,
        time,
        [*_jobs(scenario), *cluster_notes.job_notes(scenario)],
        cluster_notes.queue_notes(scenario) if config.queues else (),
        _problem(scenario),
        [*_energy(scenario), *cluster_notes.energy_notes(scenario)],
        _outages(scenario),
        _rounding(scenario),
        _episodes(scenario, episodes),
    )


def stored_assumptions(scenario: Scenario, altered: Mapping[str, float] | None) -> list[str]:
    """Say what can be said without the files, for a run of version 1, which stored no notes."""
    jobs = _alterations(scenario, altered) if altered else ()
    return _paragraphs(_machines(scenario), _time(scenario), jobs, _outages(scenario))


def sentences(note: str) -> list[str]:
    return re.split(r"(?<=\.) (?=[A-Z\d])", note)


def by_point(notes: Mapping[str, Sequence[str]]) -> list[str]:
    """Join the notes of a sweep's points. A later point has only what no earlier one has said."""
    said, texts = set[str](), list[str]()
    for point, own in notes.items():
        each = [sentence for note in own for sentence in sentences(note)]
        if not said:
            texts += [f"At {point}:", *own]
        elif new := [s for s in each if s not in said or s.startswith("Rounded")]:
            texts.append(" ".join([f"At {point}:", *new]))
        said.update(each)
    return texts


def _paragraphs(*topics: Iterable[str]) -> list[str]:
    return list(filter(None, map(" ".join, topics)))


def _each(values: Iterable[float]) -> str:
    texts = [f"{value:g}" for value in values]
    return texts[0] if len(set(texts)) == 1 else ", ".join(texts)


def _machines(scenario: Scenario) -> Iterator[str]:
    config, ids = scenario.config, [m for site in scenario.machine_ids for m in site]
    source = scenario.trace or "the built-in synthetic trace (pass --trace for a real one)"
    source = "each site's own trace" if scenario.hosted else source
    sites, machines = counted(config.site_count, "site"), counted(len(ids), "machine")
    yield f"{sites} with {machines} from {source}."
    if config.sites.names:
        sizes = zip(config.site_names, config.recorded_counts, strict=True)
        yield f"In order: {', '.join(f'{name} ({size:,})' for name, size in sizes)}."
    if scenario.left_out:
        yield f"Left out for a long hole: {some(scenario.left_out)}."
    if len(set(ids)) < len(ids) and not scenario.hosted:
        yield f"{len(set(ids))} machines of the trace stand in for these {len(ids):,}."
    if scenario.recorded_cores and config.sites.cores:
        yield f"Each has {_each(config.sites.cores)} cores, not its own size, for the same load."
    elif scenario.recorded_cores:
        yield "Each has its own number of cores."
    elif scenario.trace and config.sites.cores and not scenario.typed.sets("sites", "cores"):
        yield f"Each is taken to have {_each(config.sites.cores)} cores (sites.cores)."
    if config.machine_counts != config.recorded_counts:
        counts = ", ".join(f"{count:,}" for count in config.machine_counts)
        yield f"The sites' demand is spread over {counts} machines, in each site's mix of sizes."


def _ids(scenario: Scenario) -> list[str]:
    return list(
        dict.fromkeys(
            machine for site in scenario.machine_ids + scenario.retired_ids for machine in site
        )
    )


def _unused_machines(scenario: Scenario) -> Iterator[str]:
    if scenario.trace and not scenario.hosted:
        series = scenario.open_series()
        if unused := len(series.machine_ids) - len(_ids(scenario)):
            yield f"Left out, with their load: {counted(unused, 'other machine')} of the trace."
        if series.sites and not scenario.own_fleet:
            yield "Its site column is not used, because the config lays out sites of its own."


def _services(scenario: Scenario) -> Iterator[str]:
    background = scenario.config.background
    if background.source == "none":
        yield "No services run beside the jobs."
    elif set(background.scale) != {1}:
        yield f"The services' load is scaled by {_each(background.scale)}."
    if background.limit < 1:
        yield f"At most {100 * background.limit:g}% of a machine may be used."
    if scenario.stand_in_s and background.source == "trace":
        days = span_text(scenario.stand_in_s)
        yield f"The trace has no dates, so {days} of it repeat under the jobs."


def _holes(scenario: Scenario) -> Iterator[str]:
    config = scenario.config
    if not scenario.own_fleet or scenario.hosted or config.background.source == "none":
        return
    series, holes, joined = scenario.open_series(), dict[str, int](), list[str]()
    for hosts in map(scenario.hosts, range(config.site_count)):
        holes |= long_holes(series, hosts, *scenario.whole_s)
        joined += [m for m, life in lifetimes(series, hosts).items() if life[0] != ALWAYS[0]]
    if (gone := sum(scenario.retired_ids, ())) or joined:
        yield "The fleet is that of the trace's last day, under the load that was recorded."
        yield from [f"Retired earlier: {some(gone)}."] if gone else ()
        yield from [f"Joined later: {some(joined)}."] if joined else ()
    if holes:
        yield (
            f"Gaps of over 30 minutes, {sum(holes.values()) / 3600:,.1f} machine-hours on "
            f"{counted(len(holes), 'machine')} ({some(list(holes))}), are filled from the site's "
            "other machines or, where all are silent, from its other days."
        )
    if (step_s := scenario.load_step_s(scenario.whole_s)) > series.step_s:
        tick = format_duration(step_s)
        yield f"The load is averaged over ticks of {tick}, which lowers its peaks."
    if any(config.shift_ticks):
        yield "sites.shift moves each site's load in time, and not its jobs or prices."


def _time(scenario: Scenario) -> Iterator[str]:
    training, testing = span_text(scenario.train_s), span_text(scenario.test_s)
    config = scenario.config
    if (
        config.has_resources
        and config.background.source == "none"
        and not (scenario.record or scenario.signals)
    ):
        pass  # nothing depends on the day
    elif scenario.counts_whole:
        yield f"Nothing is fitted, so the whole span counts: {testing}."
    elif scenario.train_s == scenario.test_s and scenario.record:
        yield f"Span: {testing}. Nothing is held out: what is fitted meets the same jobs again."
    elif scenario.train_s == scenario.test_s:
        yield f"Span: {testing}. Only the arrivals are held out."
    else:
        yield f"Training on {training}, testing on {testing}."
        if scenario.record:
            yield "The test days start with the jobs that the earlier days left running."
    if scenario.warmup_s and not scenario.record and config.queues:
        after = f" and {_about(scenario.cooldown_s)} after" if scenario.cooldown_s else ""
        before = _about(scenario.warmup_s)
        yield f"Jobs that don't count arrive for {before} before{after} each episode."
    elif scenario.warmup_s and not scenario.record:
        yield (
            f"Each episode warms up for {_about(scenario.warmup_s)}, and a job counts for the "
            "part of its life that lies in the episode."
        )


def _unused_time(scenario: Scenario) -> Iterator[str]:
    if scenario.own_fleet and not scenario.hosted and scenario.train_s != scenario.test_s:
        all_s = extent_s(scenario.open_series(), _ids(scenario))
        if all_s[0] < scenario.whole_s[0] or all_s[1] > scenario.whole_s[1]:
            yield f"The trace covers {span_text(all_s)}; the rest of it is left out."


def _about(seconds: int) -> str:
    if seconds >= 2 * DAY_S:
        return f"{seconds / DAY_S:.3g} days"
    return f"{seconds / 3600:.3g} hours" if seconds >= 7200 else format_duration(seconds)


def _jobs(scenario: Scenario) -> Iterator[str]:
    config = scenario.config
    settings = config.arrivals
    if config.problem.arrivals:
        but = " except for its slack" if config.queues else ""
        yield f"The jobs come from {config.problem.arrivals}, and [arrivals] is not used{but}."
        yield "Their durations are rounded up to ticks, and their cores to 1/256."
    elif not isinstance(settings, TableJobs):
        if scenario.own_fleet and config.holds and not getattr(settings, "classes", None):
            yield "The jobs are made up by [arrivals]: give your own as arrivals.table."
    elif scenario.record:
        yield from _record(scenario, settings)
    elif not settings.stay:
        yield from _drawn(scenario, settings)
    if set(config.job_scales) != {1}:
        yield f"The number of jobs is scaled by {_each(config.job_scales)}."


def _problem(scenario: Scenario) -> Iterator[str]:
    problem, holds = scenario.config.problem, scenario.config.holds
    if problem.reward:
        yield f"Each job's reward comes from {problem.reward}."
        if scenario.config.queues:
            yield "The penalties for waiting and lateness count only through its job.reward."
        elif holds:
            yield "Overload still costs service.overload_penalty."
        if holds:
            yield "The heuristics and `search` keep their form, and are only tuned to this reward."
    if problem.features:
        others = "`ssd`, `independent`, `search`" if holds else "`search`"
        yield f"The features come from {problem.features}."
        yield f"The heuristics and {others} don't read them, and keep their own inputs."


def _record(scenario: Scenario, settings: TableJobs) -> Iterator[str]:
    altered, tick = scenario.arrivals.alterations, format_duration(scenario.config.tick_s)
    verb = "is" if altered["tasks"] == 1 else "are"
    yield f"The table's {counted(altered['tasks'], 'task')} {verb} replayed once, as recorded."
    if settings.start_s is not None:
        yield f"Its first day is moved to {format_moment(settings.start_s)}."
    if added := round(altered["rounded_up_share"], 3):
        yield f"Rounding them up to ticks of {tick} adds {added:.1%} to their work."
    if share := altered["split_share"]:
        why = "are above arrivals.largest_cores" if settings.largest_cores else "fit no machine"
        into = " into gangs" if scenario.config.has_resources else ""
        yield f"Jobs that {why} are split{into}: {share:.1%} of the work."
    if count := altered["too_large"]:
        yield (
            f"{count:,} ask for all of their site's largest machine or more, and so don't fit "
            "there: arrivals.largest_cores splits them."
        )
    if count := altered["without_site"]:
        yield f"With no site in the table, {count:,} draw one in proportion to the sites' cores."
    if count := altered["outside_span"]:
        yield f"Left out for lying outside the span: {count:,}."
    if count := altered["at_other_sites"]:
        yield f"Left out for being at other sites: {count:,}."
    if settings.high_share and _table(settings).priority is not None:
        yield "They keep their own priorities, whatever arrivals.high_share says."
    elif settings.high_share:
        yield f"{settings.high_share:.0%} are given a high priority, at random."
    yield from _coverage(scenario, settings)


def _coverage(scenario: Scenario, settings: TableJobs) -> Iterator[str]:
    from dcsim.scenario import recorded

    jobs_s = recorded.extent_s(scenario.config, _table(settings))
    (start_s, end_s) = scenario.whole_s
    if min(jobs_s[1], end_s) - max(jobs_s[0], start_s) < 0.9 * (end_s - start_s):
        yield f"They arrive only from {span_text(jobs_s)}."
    ticks = scenario.timing(Purpose.TEST)
    if not ticks.first and scenario.arrivals.ticks_left > 0.1 * ticks.ticks:
        yield "They are long against the span, which starts with none running."


def _alterations(scenario: Scenario, altered: Mapping[str, float]) -> Iterator[str]:
    yield (
        "Episodes are drawn from the job table at random moments. Of its work, {split_share:.1%} "
        "was split into smaller jobs, {rounded_up_share:.1%} added by rounding up to ticks and "
        "{cut_share:.1%} cut to the episode's length.".format(**altered)
    )
    if scenario.counts_whole:
        yield "Its rate was scaled by {test_scale:.3g}.".format(**altered)
    else:
        yield "Its rate was scaled by {train_scale:.3g} for training".format(**altered)
        yield "and {test_scale:.3g} for testing.".format(**altered)


def _drawn(scenario: Scenario, settings: TableJobs) -> Iterator[str]:
    from dcsim.scenario.recorded import has_dates

    yield from _alterations(scenario, scenario.arrivals.alterations)
    table = _table(settings)
    if table.site_names or has_dates(table):
        key = "arrivals.record" if settings.record is False else "arrivals.load"
        yield f"Its own times and sites are not kept: remove {key} to replay it as recorded."


def _table(settings: TableJobs) -> "JobTable":
    from dcsim.scenario.recorded import open_table

    return open_table(settings.table)


def _energy(scenario: Scenario) -> Iterator[str]:
    config = scenario.config
    for key in ("price", "carbon") if config.energy and config.sites.names else ():
        if len(rates := getattr(config.energy, key)) > 1 and not all(map(is_made_up, rates)):
            given = zip(config.site_names, cycle(rates, config.site_count), strict=True)
            each = [f"{name} {_file_name(r)}" for name, r in given]
            yield f"{key.title()}: {some(each)}."
    yield from signal_notes(config, scenario.whole_s)


def _file_name(rate: float | str) -> float | str:
    if not isinstance(rate, str) or is_made_up(rate):
        return rate
    file, column = rate_file(rate)
    return f"{file.name}:{column}" if column else file.name


def _outages(scenario: Scenario) -> Iterator[str]:
    config = scenario.config
    for outage in config.outages[:MOST_NAMED]:
        names = [
            config.site_names[config.site_number(s)] for s in outage.link or [outage.site or 0]
        ]
        what = "The link between {} and {}".format(*names) if outage.link else names[0]
        start_s, lasting = scenario.outage_start_s(outage), format_duration(outage.duration_s)
        if start_s is None:
            after = format_duration(outage.start_s)
            yield f"{what} is down for {lasting}, from {after} into each episode."
        else:
            missed = start_s + outage.duration_s <= scenario.test_s[0]
            when = ", before the days that count" if missed else ""
            yield f"{what} is down for {lasting} from {format_moment(start_s)}{when}."
    if (more := len(config.outages) - MOST_NAMED) > 0:
        yield f"There are {more:,} more outages."
    services = config.background.source == "trace"
    if services and any(outage.site is not None for outage in config.outages):
        fate = "move to the others, where there is room" if config.fails_over else "go unserved"
        yield f"The services of a site that is down {fate}."


def _rounding(scenario: Scenario) -> Iterator[str]:
    """Time moves in whole ticks, so say which settings lie between two."""
    config = scenario.config
    fixed = getattr(config.arrivals, "durations", "") == "fixed"
    mean_s = getattr(config.arrivals, "duration_s", None) or 0
    delays_s = config.links.delay_s or ()
    settings_s = {
        "links.delay": [
            delay_s or 1  # no link takes less than a tick
            for sender, row in enumerate(delays_s)
            for receiver, delay_s in enumerate(row)
            if sender != receiver or len(delays_s) == 1
        ],
        "links.report_every": [config.links.report_every_s or 0],
        "sites.shift": config.sites.shift_s or (),
        "arrivals.duration": [mean_s] if fixed or mean_s < config.tick_s else (),
        "warmup": [config.warmup_s or 0],
        "outages": [s for o in config.outages for s in (o.start_s, o.duration_s)],
    }
    if keys := [key for key, own in settings_s.items() if any(s % config.tick_s for s in own)]:
        yield f"Rounded to whole ticks of {format_duration(config.tick_s)}: {', '.join(keys)}."
    if len(config.sites.machines) > config.site_count and scenario.typed.sets("sites", "machines"):
        yield f"Only the first {config.site_count} entries of sites.machines are used."


def _episodes(scenario: Scenario, episodes: int | None) -> Iterator[str]:
    parts = scenario.parts(Purpose.TEST)
    if episodes and episodes < parts and scenario.counts_whole:
        yield f"The span is {parts:,} episodes long, and {episodes:,} cover only part of it."
