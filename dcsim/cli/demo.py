"""The `dcsim demo` command."""

import tempfile
from contextlib import ExitStack
from pathlib import Path

import click

from dcsim.cli import summaries
from dcsim.cli.options import FOLDER
from dcsim.cli.output import force_option, note, progress_bar


@click.command()
@click.option("-o", "--out", type=FOLDER, help="Keep the trained run in this folder.")
@force_option
def demo(out: Path | None, force: bool) -> None:
    """Train SSD-RL with one process a site and compare it with heuristics, offline."""
    from dcsim.model.scenario import load_scenario
    from dcsim.study.comparison import compare
    from dcsim.study.training import train

    scenario = load_scenario("thesis")
    note(" ".join(scenario.notes()))
    with ExitStack() as stack:
        folder = out or Path(stack.enter_context(tempfile.TemporaryDirectory()))
        with progress_bar("Training ssd") as progress:
            run = train(
                scenario, "ssd", folder, runtime="processes", force=force, progress=progress
            )
        summaries.print_training(run)
        result = compare(scenario, ["local", "random", "overflow", "optimal", str(folder)])
    result["policies"][-1]["name"] = "ssd"
    summaries.print_comparison(result)
