"""The `dcsim trace info` command."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import click

from dcsim.cli.output import force_option, json_option, note, print_json, say
from dcsim.cli.trace_reports import count
from trace_tools.durations import format_duration, format_moment, format_span

if TYPE_CHECKING:
    from trace_tools.survey import Survey

MOST_LISTED = 5


@click.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option(
    "--plot",
    type=click.Path(dir_okay=False, path_type=Path),
    is_flag=False,
    flag_value="trace.png",
    metavar="[FILE]",
    help="Draw a heat map and the daily curve.  [default: trace.png]",
)
@force_option
@json_option
def info(file: Path, plot: Path | None, force: bool, as_json: bool) -> None:
    """Describe a series: its span, coverage, holes, idle machines and busiest hour."""
    from trace_tools.series import Series
    from trace_tools.survey import survey

    series = Series.open(file)
    overview = survey(series)
    if plot:
        from trace_tools.plots import plot_series

        plot_series(series, overview, plot, force)
        note(f"Wrote {plot}.")
    if as_json:
        print_json(asdict(overview))
    else:
        for label, text in _lines(overview).items():
            say(f"{label:<14}{text}")


def _listed(items: list[str]) -> str:
    more = f" and {len(items) - MOST_LISTED:,} more" if len(items) > MOST_LISTED else ""
    return ", ".join(items[:MOST_LISTED]) + more or "none"


def _lines(overview: "Survey") -> dict[str, str]:
    hours = (overview.end_s - overview.start_s) / 3600
    length = f"{hours / 24:,.1f} days" if hours >= 48 else f"{hours:.1f} hours"
    holes = _listed([format_span(*hole) for hole in overview.holes])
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
        "Long holes": f"{holes} in all machines; {overview.machines_with_holes:,} have others",
        "Idle": _listed(overview.idle_machines),
        "Busiest hour": busiest,
    }
