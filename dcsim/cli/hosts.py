"""The commands that run one job across several hosts."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from dcsim.cli.options import (
    EPISODE_COUNT,
    FILE,
    FOLDER,
    given,
    resumable,
    takes_config,
    takes_limits,
    trace_option,
)
from dcsim.cli.output import force_option, json_option, note, progress_bar

if TYPE_CHECKING:
    from dcsim.runtime.plan import Limits
    from dcsim.scenario.config_file import TypedConfig

AGAIN = "Start the combiner and the sites again as before to carry on."

key_option = click.option("--key", type=FILE, required=True, help="A file from `dcsim keys`.")


@click.command()
@click.option("--sites", type=click.IntRange(2, 64), required=True, help="How many there are.")
@click.option("-o", "--out", type=FOLDER, default="keys", show_default=True, help="The folder.")
@force_option
def keys(sites: int, out: Path, force: bool) -> None:
    """Make the keys of a combiner and its sites. Copy each file to its own host only."""
    from dcsim.runtime.wire.keys import write_keys
    from dcsim.runtime.wire.transport import new_keys

    for path in write_keys(out, new_keys(sites), force):
        click.echo(path)


@click.command()
@takes_config
@click.option("--bind", required=True, metavar="ADDRESS:PORT", help="Where the sites connect.")
@key_option
@click.option("--agent", help="The learner, as for `train`.")
@click.option("-p", "--policy", help="Simulate this policy in place of training.")
@click.option("-o", "--out", type=FOLDER, help="The run's folder, which training needs.")
@click.option("--episodes", type=EPISODE_COUNT, help="As for `train` or `simulate`.")
@takes_limits
@force_option
@json_option
def combiner(
    config: "TypedConfig",
    bind: str,
    key: Path,
    agent: str | None,
    policy: str | None,
    out: Path | None,
    episodes: int | None,
    limits: "Limits",
    force: bool,
    as_json: bool,
) -> None:
    """Be the hub for sites on other hosts. An unfinished run in the folder carries on."""
    from dcsim import commands
    from dcsim.cli.summaries import show
    from dcsim.learners import DEFAULT_LEARNER
    from dcsim.learners.table import Untrained, parse_policy
    from dcsim.runtime.backends.hosts import host_sites
    from dcsim.runtime.wire.keys import read_keys
    from dcsim.storage.record import read_unfinished
    from dcsim.study.results import Result

    learner = None if policy else parse_policy(agent or DEFAULT_LEARNER)
    at_sites = isinstance(learner, Untrained) and not learner.kind_of_learner.alone
    if agent if policy else not (at_sites and out):
        raise click.UsageError(
            "give -p to simulate, or -o to train a learner that runs at the sites"
        )
    hosting = host_sites(config, bind, read_keys(key, combiner=True), limits, note)
    with resumable(out, AGAIN), hosting as (scenario, runtime), progress_bar("Running") as bar:
        options = given(out=out, episodes=episodes, runtime=runtime, force=force, progress=bar)
        if policy:
            result: Result = commands.simulate(scenario, policy, **options)
        else:
            resuming = bool(out and not force and read_unfinished(out))
            result = commands.train(
                scenario, agent or DEFAULT_LEARNER, limits=limits, resuming=resuming, **options
            )
    show(result, as_json)


@click.command()
@takes_config
@trace_option
@click.option("--connect", required=True, metavar="HOST:PORT", help="The combiner's address.")
@key_option
@click.option("-p", "--policy", help="This site's copy of the combiner's file.py:Name or run.")
@click.option(
    "-o", "--out", type=FOLDER, default="checkpoints", show_default=True, help="For checkpoints."
)
@takes_limits
def site(
    config: "TypedConfig",
    trace: Path | None,
    connect: str,
    key: Path,
    policy: str | None,
    out: Path,
    limits: "Limits",
) -> None:
    """Be the site that the key is for, with only this site's own trace."""
    from dcsim.runtime.backends.hosts import join_combiner
    from dcsim.runtime.wire.keys import read_keys

    own = read_keys(key, combiner=False)
    note(f"Site {own.site}, on {trace or 'the built-in synthetic trace'}, is calling {connect}.")
    with resumable(None, AGAIN):
        join_combiner(config, trace, connect, own, limits, out, policy)
    note(f"Site {own.site} is done.")
