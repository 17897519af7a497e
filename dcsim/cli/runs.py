"""The commands that run a scenario."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from dcsim.cli.options import (
    EPISODE_COUNT,
    FILE,
    FOLDER,
    given,
    metric_option,
    resumable,
    runtime_option,
    takes_limits,
    takes_scenario,
    takes_scenario_or_grid,
    takes_workers,
)
from dcsim.cli.output import force_option, json_option, progress_bar
from dcsim.learners import DEFAULT_LEARNER

if TYPE_CHECKING:
    from dcsim.runtime.plan import Limits
    from dcsim.scenario.scenario import Scenario


@click.command()
@click.argument("preset", default="regions")
def init(preset: str) -> None:
    """Print a preset as a commented config to start from."""
    from dcsim.scenario.config_file import preset_text

    click.echo(preset_text(preset).encode(), nl=False)


@click.command()
@takes_scenario
@click.option(
    "-p",
    "--policy",
    default="local",
    show_default=True,
    help="A heuristic, a trained run's folder or file.py:Name.",
)
@click.option("-o", "--out", type=FOLDER, help="Store the metrics in this folder.")
@click.option("--episodes", type=EPISODE_COUNT, help="How many to play.  [default: 20]")
@click.option("--decisions", is_flag=True, help="With -o, also store every job and its fate.")
@runtime_option("auto", "processes", "inline", "ray")
@takes_limits
@force_option
@json_option
def simulate(
    scenario: "Scenario",
    policy: str,
    out: Path | None,
    episodes: int | None,
    decisions: bool,
    runtime: str,
    limits: "Limits",
    force: bool,
    as_json: bool,
) -> None:
    """Play CONFIG, a TOML file or a preset, under one policy."""
    from dcsim import commands
    from dcsim.cli.summaries import show

    with progress_bar(f"Simulating {policy}") as progress:
        options = given(
            episodes=episodes, runtime=runtime, out=out, decisions=decisions, force=force
        )
        result = commands.simulate(scenario, policy, limits=limits, progress=progress, **options)
    show(result, as_json)


@click.command()
@takes_scenario_or_grid
@click.option(
    "--agent",
    default=DEFAULT_LEARNER,
    show_default=True,
    help="A learner, as NAME, NAME:KEY=VALUE or file.py:Name.",
)
@click.option("-o", "--out", type=FOLDER, required=True, help="The run's folder.")
@click.option("--episodes", type=EPISODE_COUNT, help="Stretch or shrink the plan to this many.")
@runtime_option("processes", "inline", "ray")
@takes_limits
@force_option
@json_option
def train(
    scenario: "Scenario",
    agent: str,
    out: Path,
    episodes: int | None,
    runtime: str,
    limits: "Limits",
    force: bool,
    as_json: bool,
) -> None:
    """Train a learner on CONFIG, a TOML file or a preset."""
    from dcsim import commands
    from dcsim.cli.summaries import show

    with resumable(out), progress_bar(f"Training {agent}") as progress:
        result = commands.train(
            scenario,
            agent,
            out,
            episodes=episodes,
            runtime=runtime,
            limits=limits,
            force=force,
            progress=progress,
        )
    show(result, as_json)


@click.command()
@takes_scenario_or_grid
@click.option(
    "-p",
    "--policy",
    "policies",
    multiple=True,
    help="A heuristic, a learner or a trained run, after any LABEL=.  [default: all built in]",
)
@click.option("-o", "--out", type=FOLDER, help="Store the study here, and reuse what is finished.")
@click.option("--episodes", type=EPISODE_COUNT, help="Held-out episodes.  [default: 200]")
@click.option("--seeds", type=click.IntRange(1, 1000), help="Of training and tuning.  [default: 5]")
@click.option(
    "--baseline", help="What differences are taken from.  [default: reserve, or the first]"
)
@metric_option
@takes_workers
@force_option
@json_option
def compare(
    scenario: "Scenario",
    policies: tuple[str, ...],
    out: Path | None,
    episodes: int | None,
    seeds: int | None,
    baseline: str | None,
    metric: str,
    engine: str,
    workers: int,
    limits: "Limits",
    force: bool,
    as_json: bool,
) -> None:
    """Compare policies on the same held-out episodes of CONFIG, a TOML file or a preset."""
    from dcsim import commands
    from dcsim.cli.summaries import show

    with resumable(out), progress_bar("Comparing") as progress:
        options = given(
            episodes=episodes, seeds=seeds, baseline=baseline, metric=metric, out=out, force=force
        )
        result = commands.compare(
            scenario,
            policies,
            workers=workers,
            engine=engine,
            limits=limits,
            progress=progress,
            **options,
        )
    show(result, as_json)


@click.command()
@takes_scenario
@click.option("-p", "--policy", default="reserve", show_default=True, help="Or file.py:Name.")
@json_option
def tune(scenario: "Scenario", policy: str, as_json: bool) -> None:
    """Fit a policy's open parameters on the training span of CONFIG."""
    from dcsim import commands
    from dcsim.cli.summaries import show

    with progress_bar(f"Tuning {policy}") as progress:
        result = commands.tune(scenario, policy, progress=progress)
    show(result, as_json)


@click.command()
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--trace", type=FILE, help="Where the run's trace is now, if it has moved.")
@json_option
def resume(folder: Path, trace: Path | None, as_json: bool) -> None:
    """Carry on with the run or study in FOLDER, to the result it would have had."""
    from dcsim import commands
    from dcsim.cli.summaries import show
    from dcsim.storage.record import reading

    with resumable(folder), progress_bar("Resuming") as progress:
        _, result = commands.resume(folder, trace=trace, progress=progress)
    with reading(folder):
        show(result, as_json)
