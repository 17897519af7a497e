"""The `dcsim trace` commands."""

import signal
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from dcsim.cli.output import force_option, json_option, note, print_json, progress_bar
from trace_tools.durations import format_duration, parse_duration
from trace_tools.errors import TraceError
from trace_tools.usage import options

if TYPE_CHECKING:
    from trace_tools.usage.importer import ImportReport

INPUT = click.Path(exists=True, dir_okay=False, path_type=Path)
OUTPUT = click.Path(dir_okay=False, path_type=Path)


class Duration(click.ParamType):
    """Whole seconds, written like `10s`, `5m`, `1h` or `2d`."""

    name = "duration"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> int:
        try:
            return 0 if value == "0" else parse_duration(value)
        except TraceError as error:
            self.fail(str(error), param, ctx)


def _one_of(choices: Iterable[str]) -> click.Choice:
    return click.Choice(list(choices), case_sensitive=False)


@click.group()
@click.pass_context
def trace(ctx: click.Context) -> None:
    """Turn cluster traces into per-machine CPU series."""
    # Stop on SIGTERM as on Ctrl-C, which removes a half-written file.
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    ctx.call_on_close(lambda: signal.signal(signal.SIGTERM, previous))


@trace.command("import")
@click.argument("files", nargs=-1, required=True, type=INPUT)
@click.option("-o", "--output", required=True, type=OUTPUT, help="The series file to write.")
@click.option(
    "--step", "step_s", type=Duration(), default="5m", show_default=True, help="A bin's length."
)
@click.option(
    "--columns",
    default="",
    metavar="machine=A,time=B,cpu=C",
    help=f"Columns by name or by number from 1. machine={options.FILE_NAME}: one machine a file.",
)
@click.option("--time-unit", type=_one_of(options.TIME_UNITS), help="What the times count.")
@click.option("--cpu-unit", type=_one_of(options.CPU_UNITS), help="Whether full is 100 or 1.")
@click.option("--date-order", type=_one_of(options.DATE_ORDERS), help="How to read 01/02/2024.")
@click.option("--decimal", type=_one_of(options.DECIMAL_MARKS), help="The decimal mark.")
@force_option
@json_option
def import_(
    files: tuple[Path, ...],
    output: Path,
    step_s: int,
    columns: str,
    force: bool,
    as_json: bool,
    **units: str | None,
) -> None:
    """Turn tables of CPU samples (CSV, .gz or .tar.gz) into one series file.

    Columns and units are found from the table. The options settle what it leaves ambiguous.
    """
    from trace_tools.usage.importer import import_usage

    reading = options.ReadOptions(options.parse_columns(columns), **units)
    with progress_bar("Importing") as progress:
        report = import_usage(
            files, output, step_s=step_s, options=reading, force=force, progress=progress
        )
    if as_json:
        print_json(_import_json(report))
    else:
        click.echo("\n".join(_import_lines(report, output)))


def _import_json(report: "ImportReport") -> dict[str, Any]:
    skipped = report.rows.skipped
    return {
        "rows_read": report.rows.read,
        "rows_used": report.rows.used,
        "rows_skipped": {reason: lost.rows for reason, lost in skipped.items()},
        "first_skipped": {
            reason: {"table": lost.table, "line": lost.line, "text": lost.text}
            for reason, lost in skipped.items()
        },
        "machines": report.machines,
        "bins": report.bins,
        "step_s": report.step_s,
        "columns": report.columns,
    }


def _import_lines(report: "ImportReport", output: Path) -> Iterator[str]:
    tables_by_reading: dict[tuple[tuple[str, str], ...], list[str]] = {}
    for table, columns in report.columns.items():
        tables_by_reading.setdefault(tuple(columns.items()), []).append(table)
    for reading, (first, *others) in tables_by_reading.items():
        yield f"{click.format_filename(first)}{f' and {len(others):,} more' if others else ''}:"
        yield from (f"  {role:<8} {column}" for role, column in reading)
    rows = report.rows
    yield f"Read {_count(rows.read, 'row')}: used {rows.used:,}, skipped {rows.read - rows.used:,}."
    for reason, lost in rows.skipped.items():
        table = f" of {click.format_filename(lost.table)}" if len(report.columns) > 1 else ""
        yield f"  {lost.rows:,} × {reason}, first in line {lost.line:,}{table}: {lost.text!r}"
    yield (
        f"Wrote {click.format_filename(output)}: {_count(report.machines, 'machine')}, "
        f"{_count(report.bins, 'bin')} of {format_duration(report.step_s)}."
    )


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
@click.option("--start", "start_s", type=Duration(), help="Start here on the trace's clock.")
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
    series = Series.open(file)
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
    click.echo(f"{_count(len(choice.machine_ids), 'machine')}: {shown}")
    click.echo(
        f"{format_duration(choice.end_s - choice.start_s)} from {choice.start_s:,} s to "
        f"{choice.end_s:,} s: mean CPU {mean_cpu_pct:.1f}%, {coverage:.1%} of 5m bins sampled."
    )
    if output:
        click.echo(f"Wrote {click.format_filename(output)}.")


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
        click.echo(f"Wrote {name}: {_count(machines, 'machine')}, {_count(rows, 'row')}.")


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
