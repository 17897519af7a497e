"""The `dcsim trace` commands."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from dcsim.cli import trace_options as reading
from dcsim.cli.output import force_option, json_option, note, print_json, progress_bar, say
from dcsim.cli.trace_reports import count, jobs_json, jobs_lines, usage_json, usage_lines
from trace_tools.durations import format_duration, format_span, parse_duration, parse_moment
from trace_tools.errors import TraceError
from trace_tools.jobs.options import JobOptions
from trace_tools.usage.options import ReadOptions

INPUT = click.Path(exists=True, dir_okay=False, path_type=Path)
TABLES = click.Path(exists=True, allow_dash=True, path_type=Path)
OUTPUT = click.Path(dir_okay=False, path_type=Path)


class Duration(click.ParamType):
    """Whole seconds, written like `10s`, `5m`, `1h` or `2d`."""

    name = "duration"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> int:
        try:
            return 0 if value == "0" else parse_duration(value)
        except TraceError as error:
            self.fail(str(error), param, ctx)


class Moment(click.ParamType):
    """A time on a trace's clock: a date like `2023-06-08 14:35`, or a duration from zero."""

    name = "time"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> int:
        try:
            return parse_moment(value)
        except TraceError as error:
            self.fail(str(error), param, ctx)


@click.group()
def trace() -> None:
    """Turn cluster traces into per-machine CPU series and job tables."""


@trace.command("import")
@click.argument("files", nargs=-1, required=True, type=TABLES)
@click.option("-o", "--output", required=True, type=OUTPUT, help="The series file to write.")
@click.option(
    "--step", "step_s", type=Duration(), default="5m", show_default=True, help="A bin's length."
)
@reading.options_for(ReadOptions)
@force_option
@json_option
def import_(
    files: tuple[Path, ...], output: Path, step_s: int, force: bool, as_json: bool, **settings: Any
) -> None:
    """Turn tables of CPU samples into one series file.

    FILES are text, Parquet or Prometheus's JSON, .gz, .zip or .tar.gz, folders, or - for standard
    input. Where a table leaves its columns or units in doubt, the error has the option to add.
    """
    from trace_tools.usage.importer import import_usage

    options = ReadOptions.typed(settings)
    with progress_bar("Importing") as progress:
        report = import_usage(
            files, output, step_s=step_s, options=options, force=force, progress=progress
        )
    if as_json:
        print_json(usage_json(report))
    else:
        say("\n".join(usage_lines(report, f"Wrote {click.format_filename(output)}")))


@trace.command()
@click.argument("files", nargs=-1, required=True, type=TABLES)
@click.option("-o", "--output", required=True, type=OUTPUT, help="The job table to write.")
@reading.options_for(JobOptions)
@force_option
@json_option
def jobs(
    files: tuple[Path, ...], output: Path, force: bool, as_json: bool, **settings: Any
) -> None:
    """Turn tables of jobs into one job table to replay. FILES are as for import.

    Takes SWF, Slurm's sacct, the traces of Alibaba, Google and Azure, or any table with an arrival,
    a duration or an end, and a request for CPU or GPUs.
    """
    from trace_tools.jobs.importer import import_jobs

    options = JobOptions.typed(settings)
    with progress_bar("Importing") as progress:
        report = import_jobs(files, output, options=options, force=force, progress=progress)
    if as_json:
        print_json(jobs_json(report))
    else:
        say("\n".join(jobs_lines(report, f"Wrote {click.format_filename(output)}")))


@trace.command()
@click.argument("file", type=INPUT)
@click.option("-o", "--output", type=OUTPUT, help="Write the selection as a series file.")
@click.option(
    "--machines",
    type=click.IntRange(min=1),
    help="How many, with those of --ids. [default: --ids alone, or all that qualify]",
)
@click.option("--ids", multiple=True, metavar="ID,...", help="Machines to take in any case.")
@click.option(
    "--busiest",
    type=Duration(),
    is_flag=False,
    flag_value="1h",
    help="Take the busiest span of this length, or of 1h.",
)
@click.option(
    "--start",
    "start_s",
    type=Moment(),
    help="Start here: a date such as '2023-06-08 14:35' (UTC), or 2d on a clock from zero.",
)
@click.option("--length", "length_s", type=Duration(), help="The span's length.")
@force_option
@json_option
def select(
    file: Path,
    output: Path | None,
    machines: int | None,
    ids: tuple[str, ...],
    busiest: int | None,
    start_s: int | None,
    length_s: int | None,
    force: bool,
    as_json: bool,
) -> None:
    """Pick machines and a span without long holes from a series file.

    By default: the machines that are well covered and not idle, and the longest run of whole
    days. A length without --start gives the busiest span of that length.
    """
    from trace_tools.excerpt import measure, write_excerpt
    from trace_tools.selection import choose
    from trace_tools.series import Series

    if busiest is not None and start_s is not None:
        raise click.UsageError("--busiest finds its own start: use --start with --length")
    series = Series.open(file, memory=bool(output))
    named = list(dict.fromkeys(filter(None, map(str.strip, ",".join(ids).split(",")))))
    if machines and machines < len(named):
        raise click.UsageError(f"--ids names {len(named)} machines, more than --machines")
    more = machines - len(named) if machines else 0 if named else None
    length_s = busiest if length_s is None else length_s
    choice = choose(series, machines=more, ids=named, length_s=length_s, start_s=start_s)
    if machines and len(choice.machine_ids) < machines:
        note(f"Only {len(choice.machine_ids):,} of the {machines:,} machines asked for qualify.")
    with progress_bar("Selecting") as progress:
        if output:
            if output.exists() and output.samefile(file):
                raise TraceError(f"{output} is also the input: choose another name for the output")
            write_excerpt(output, series, choice, force=force, progress=progress)
        mean_cpu_pct, coverage = measure(series, choice)
    if as_json:
        print_json(asdict(choice) | {"mean_cpu_pct": mean_cpu_pct, "coverage": coverage})
        return
    shown = ", ".join(choice.machine_ids[:20]) + (", ..." if choice.machine_ids[20:] else "")
    say(f"{count(len(choice.machine_ids), 'machine')}: {shown}")
    say(
        f"{format_duration(choice.end_s - choice.start_s)} from "
        f"{format_span(choice.start_s, choice.end_s)}: "
        f"mean CPU {mean_cpu_pct:.1f}%, {coverage:.1%} of 5m bins sampled."
    )
    if output:
        say(f"Wrote {click.format_filename(output)}.")


@trace.command()
@click.option(
    "-o", "--output", required=True, type=OUTPUT, help="A .parquet series, or raw rows as .csv."
)
@click.option("--machines", type=int, default=16, show_default=True, help="How many machines.")
@click.option(
    "--length", "length_s", type=Duration(), default="8d", show_default=True, help="How long."
)
@click.option("--seed", type=click.IntRange(min=0), help="[default: the built-in trace's]")
@force_option
@json_option
def synth(
    output: Path, machines: int, length_s: int, seed: int | None, force: bool, as_json: bool
) -> None:
    """Make up a trace with the statistics of Alibaba's 2018 cluster, sampled every 10s.

    The defaults give the built-in trace. A .csv has the official layout and row order.
    """
    from trace_tools.synthetic import DEFAULT_SEED, SyntheticSeries
    from trace_tools.synthetic_files import write_synthetic

    series = SyntheticSeries(machines, length_s, DEFAULT_SEED if seed is None else seed)
    with progress_bar("Writing") as progress:
        write_synthetic(output, series, force=force, progress=progress)
    rows = machines * len(series.time_s)
    if as_json:
        print_json({"rows": rows, "machines": machines, "step_s": series.step_s})
    else:
        name = click.format_filename(output)
        say(f"Wrote {name}: {count(machines, 'machine')}, {count(rows, 'row')}.")
