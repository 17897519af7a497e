"""The commands that answer planning questions."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from dcsim.cli.options import (
    EPISODE_COUNT,
    FOLDER,
    given,
    metric_option,
    resumable,
    takes_scenario,
    takes_workers,
)
from dcsim.cli.output import force_option, json_option, progress_bar

if TYPE_CHECKING:
    from dcsim.scenario.scenario import Scenario

episodes_option = click.option("--episodes", type=EPISODE_COUNT, help="To play.  [default: 100]")


@click.command()
@takes_scenario
@click.option(
    "--vary",
    multiple=True,
    required=True,
    metavar="KEY=VALUES",
    help="As a,b,c or first:last:step. The break-even is along the first key.",
)
@click.option("-p", "--policy", "policies", multiple=True, help="[default: three that suit CONFIG]")
@click.option("-o", "--out", type=FOLDER, help="Store the sweep here, and reuse what is finished.")
@episodes_option
@click.option("--seeds", type=click.IntRange(1, 1000), help="Of training and tuning.  [default: 1]")
@click.option("--baseline", help="What differences are taken from.  [default: the first policy]")
@metric_option
@takes_workers
@force_option
@json_option
def sweep(
    scenario: "Scenario", vary: tuple[str, ...], out: Path | None, as_json: bool, **options: Any
) -> None:
    """Compare policies over a grid of settings of CONFIG, and find where they break even."""
    from dcsim import commands
    from dcsim.cli.summaries import show
    from dcsim.study.sweep import parse_vary

    grid = dict(map(parse_vary, vary))
    if len(grid) < len(vary):
        raise click.UsageError("--vary names a key twice: list all its values in one")
    with resumable(out), progress_bar("Sweeping") as progress:
        result = commands.sweep(scenario, grid, out=out, progress=progress, **given(**options))
    show(result, as_json)


@click.command()
@takes_scenario
@click.option(
    "--target",
    multiple=True,
    help="A limit on a metric, as in late=1%.  [default: served=99%, or for queues wait_p95=1h]",
)
@click.option(
    "--find",
    type=click.Choice(["machines", "additions", "load"], case_sensitive=False),
    help="The cheapest fleet, the cheapest additions to today's, or the highest load on today's.  "
    "[default: additions with --survive or a scale above 1, and otherwise machines]",
)
@click.option(
    "--survive",
    type=click.Choice(["site"], case_sensitive=False),
    help="Meet the targets also when any one site is lost, at the worst moment.",
)
@click.option("--outage", metavar="DURATION", help="For how long it is lost.  [default: 4h]")
@click.option(
    "-p",
    "--policy",
    "policies",
    multiple=True,
    help="Beside local.  [default: overflow, and least-loaded without queues]",
)
@click.option("--tune", is_flag=True, help="Fit the policies' open parameters to the targets.")
@click.option(
    "-o", "--out", type=FOLDER, help="Store the answer and a page here, and reuse its work."
)
@episodes_option
@takes_workers
@force_option
@json_option
def capacity(scenario: "Scenario", out: Path | None, as_json: bool, **options: Any) -> None:
    """Find the machines that meet some targets on CONFIG, and what a policy saves over `local`."""
    from dcsim import commands
    from dcsim.cli.summaries import show

    with resumable(out), progress_bar("Searching") as progress:
        result = commands.capacity(scenario, out=out, progress=progress, **given(**options))
    show(result, as_json)
