"""The `dcsim demo` command."""

import tempfile
from contextlib import ExitStack, chdir
from pathlib import Path

import click

from dcsim.cli.options import FOLDER
from dcsim.cli.output import force_option, note, progress_bar
from dcsim.learners import DEFAULT_LEARNER
from dcsim.resources import usable_cores

SHORTER = {  # than the preset's: across processes it is the rounds that take the time
    "learning": {"episodes": 30, "stage1_episodes": 30, "round_episodes": 6},
    "search": {"generations": 6, "episodes": 2},
}
POLICIES = ["local", "overflow", "greenest", "threshold"]
TRAINED = f"trained-{DEFAULT_LEARNER}"


@click.command()
@click.option("-o", "--out", type=FOLDER, help="Keep the run and the report in this folder.")
@force_option
def demo(out: Path | None, force: bool) -> None:
    """Train SSD-RL with one process a site and compare it with other routes in CO2 and waits."""
    from dcsim.runtime.backends.children import start_fork_server

    start_fork_server(trains=True)
    from dcsim.cli.summaries import show
    from dcsim.commands import compare, train
    from dcsim.scenario.loading import load_scenario

    scenario = load_scenario("fleet", overrides=SHORTER)
    with ExitStack() as stack:
        folder = out or Path(stack.enter_context(tempfile.TemporaryDirectory()))
        folder.mkdir(parents=True, exist_ok=True)
        stack.enter_context(chdir(folder))
        with progress_bar(f"Training {DEFAULT_LEARNER}") as bar:
            run = train(
                scenario,
                DEFAULT_LEARNER,
                TRAINED,
                runtime="processes",
                report=bool(out),
                force=force,
                progress=bar,
            )
        show(run)
        click.echo()
        with progress_bar("Comparing") as bar:
            result = compare(
                scenario,
                [*POLICIES, TRAINED],
                episodes=20,
                seeds=1,
                baseline="threshold",
                metric="co2_kg",
                workers=usable_cores(),
                out="study" if out else None,
                force=force,
                progress=bar,
            )
    show(result)
    note(f"The report is {out / 'study' / 'report.html'}." if out else "Add -o DIR for a report.")
