"""The `dcsim trace info` command."""

from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

import click

from dcsim.cli import trace_options as reading
from dcsim.cli import trace_reports as reports
from dcsim.cli.output import force_option, json_option, note, print_json, say
from dcsim.cli.trace_reports import count
from trace_tools.durations import format_duration, format_moment, format_span
from trace_tools.jobs.options import JobOptions
from trace_tools.tables.options import split_source
from trace_tools.usage.options import ReadOptions

if TYPE_CHECKING:
    from trace_tools.survey import Survey

MOST_LISTED = 5
STEP_S = 300
Answer = tuple[dict[str, Any], list[str]]  # for --json, and as lines


@click.command()
@click.argument("file")
@click.option(
    "--plot",
    type=click.Path(dir_okay=False, path_type=Path),
    is_flag=False,
    flag_value="trace.png",
    metavar="[FILE]",
    help="Draw a heat map and the daily curve of usage.  [default: trace.png]",
)
@click.option(
    "--as",
    "content",
    type=click.Choice(["usage", "jobs", "inventory", "signal"]),
    help="What a table holds, where its columns don't say. A signal is prices or carbon.",
)
@reading.options_for(None)
@force_option
@json_option
def info(
    file: str, plot: Path | None, content: str | None, force: bool, as_json: bool, **settings: Any
) -> None:
    """Describe a series or a job table, or show how any other table is read.

    FILE may hold usage, jobs, machines, or prices or carbon, where FILE:COLUMN picks the values.
    """
    from trace_tools.contents import content_of
    from trace_tools.formats import JOBS, SERIES, format_of

    path, column, typed = split_source(file)
    if not path.exists():
        raise click.BadParameter(f"there is no file {file!r}.", param_hint="FILE")
    settings = typed | {name: value for name, value in settings.items() if value}
    stored = format_of(path)
    content = content or ("signal" if column else None if stored else content_of(path, settings))
    if plot and stored is not SERIES and content != "usage":
        raise click.UsageError("--plot draws only the usage of machines")
    with TemporaryDirectory() as folder:
        output = Path(folder) / "table.parquet"
        if stored is SERIES:
            result, lines = _series(path, plot, force)
        elif stored is JOBS:
            result, lines = _job_table(path)
        elif content == "usage":
            result, lines = _usage(path, output, settings, plot, force)
        elif content == "jobs":
            result, lines = _jobs(path, output, settings)
        elif content == "inventory":
            result, lines = _inventory(file, settings)
        else:
            result, lines = _signal(file, settings)
    if as_json:
        print_json(result | ({"holds": content} if content else {}))
    else:
        say("\n".join(lines))


def _series(path: Path, plot: Path | None, force: bool) -> Answer:
    from trace_tools.series import Series
    from trace_tools.survey import survey

    series = Series.open(path)
    overview = survey(series)
    if plot:
        from trace_tools.plots import plot_series

        plot_series(series, overview, plot, force)
        note(f"Wrote {plot}.")
    lines = [f"{label:<14}{text}" for label, text in _lines(overview).items()]
    if series.normalised:
        lines.append("The CPU is normalised, so it is no share of a machine.")
    return asdict(overview), lines


def _usage(
    path: Path, output: Path, settings: dict[str, Any], plot: Path | None, force: bool
) -> Answer:
    from trace_tools.usage.importer import import_usage

    report = import_usage([path], output, step_s=STEP_S, options=ReadOptions.typed(settings))
    result, lines = _series(output, plot, force)
    return reports.usage_json(report) | result, [*reports.usage_lines(report, "Usage"), *lines]


def _jobs(path: Path, output: Path, settings: dict[str, Any]) -> Answer:
    from trace_tools.jobs.importer import import_jobs

    report = import_jobs([path], output, options=JobOptions.typed(settings))
    return reports.jobs_json(report), list(reports.jobs_lines(report, "Jobs"))


def _job_table(path: Path) -> Answer:
    from trace_tools.job_table import JobTable
    from trace_tools.jobs.importer import Totals

    table, totals = JobTable.open(path), Totals()
    totals.add(table)
    lines = [
        *reports.totals_lines(totals, table.marks, "Jobs"),
        f"Columns: {', '.join(table.columns)}.",
    ]
    if table.task_spans:
        lines.append("The times are those of whole tasks, which overstate the work.")
    return asdict(totals) | {"columns": list(table.columns), "marks": table.marks}, lines


def _inventory(source: str, settings: dict[str, Any]) -> Answer:
    from trace_tools.inventory import read_inventory

    fleet = read_inventory(source, **settings)
    sizes = {"cores": fleet.cores, "gpus": fleet.gpus, "memory_gib": fleet.memory_gib}
    totals = {name: None if own is None else own.sum().item() for name, own in sizes.items()}
    nouns = {"cores": "cores", "gpus": "GPUs", "memory_gib": "GiB"}
    said = [f"{total:,.10g} {nouns[name]}" for name, total in totals.items() if total]
    line = f"Inventory: {count(len(fleet), 'machine')} with {', '.join(said)}."
    result = reports.rows_json(fleet.report) | {"machines": len(fleet)} | totals
    return result, [*reports.rows_lines(fleet.report), line]


def _signal(source: str, settings: dict[str, Any]) -> Answer:
    from trace_tools.errors import TraceError
    from trace_tools.signal_file import read_signal

    signal = read_signal(source, **settings)
    span_s = int(signal.time_s[0]), int(signal.time_s[-1]) + signal.step_s
    try:
        signal.report.notes = signal.over(span_s).report.notes
    except TraceError as error:
        signal.report.note(f"A run over all of it would stop: {error}.")
    values, mean = len(signal.values), float(signal.values.mean())
    when = "for one day, which repeats" if signal.repeats else f"from {format_span(*span_s)}"
    per_kwh = "g/kWh" if signal.kind == "carbon" else "a kWh"
    title = (signal.kind or "series").capitalize()
    line = f"{title}: {count(values, 'value')} {when}; mean {mean:.5g} {per_kwh}."
    result = {"values": values, "mean": mean, "unit": signal.rate.name if signal.rate else None}
    result |= {"start_s": span_s[0], "end_s": span_s[1], "daily": bool(signal.repeats)}
    return reports.rows_json(signal.report) | result, [*reports.rows_lines(signal.report), line]


def _listed(items: list[str]) -> str:
    more = f" and {len(items) - MOST_LISTED:,} more" if len(items) > MOST_LISTED else ""
    return ", ".join(items[:MOST_LISTED]) + more or "none"


def _lines(overview: "Survey") -> dict[str, str]:
    hours = (overview.end_s - overview.start_s) / 3600
    length = f"{hours / 24:,.1f} days" if hours >= 48 else f"{hours:.1f} hours"
    holes = _listed([format_span(*hole) for hole in overview.holes])
    own = f"{count(overview.machines_with_holes, 'machine')} with holes"
    busiest = "none: no busy machine has an hour without a long hole"
    if overview.busiest_hour_s is not None:
        start = format_moment(overview.busiest_hour_s)
        busiest = f"from {start}, at {overview.busiest_hour_cpu_pct:.1f}% CPU"
    cores = "" if overview.cores is None else f" with {count(overview.cores, 'core')}"
    return {
        "Machines": f"{overview.machines:,}{cores}, at {overview.mean_cpu_pct:.1f}% CPU on average",
        "Span": f"{format_span(overview.start_s, overview.end_s)} ({length})",
        "Step": format_duration(overview.step_s),
        "Coverage": f"{overview.coverage:.1%} of the 5-minute bins have a sample",
        "Long holes": f"{holes} shared by all machines, and {own} of their own",
        "Idle": _listed(overview.idle_machines),
        "Busiest hour": busiest,
    }
