"""The commands that run one job across several hosts."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from dcsim.cli import summaries
from dcsim.cli.options import (
    EPISODE_COUNT,
    FILE,
    FOLDER,
    given,
    resumable,
    takes_care,
    takes_config,
    trace_option,
)
from dcsim.cli.output import force_option, json_option, note, print_json, progress_bar

if TYPE_CHECKING:
    from dcsim.model.config_file import TypedConfig
    from dcsim.runtime.plan import Care

AGAIN = "Start the combiner and the sites again as before to carry on."

key_option = click.option("--key", type=FILE, required=True, help="A file from `dcsim keys`.")


@click.command()
@click.option("--sites", type=click.IntRange(2, 64), required=True, help="How many there are.")
@click.option("-o", "--out", type=FOLDER, default="keys", show_default=True, help="The folder.")
@force_option
def keys(sites: int, out: Path, force: bool) -> None:
    """Make the keys of a combiner and its sites. Copy each file to its own host only."""
    from dcsim.runtime.keys import write_keys
    from dcsim.runtime.transport import new_keys

    for path in write_keys(out, new_keys(sites), force):
        click.echo(path)


@click.command()
@takes_config
@click.option("--bind", required=True, metavar="ADDRESS:PORT", help="Where the sites connect.")
@key_option
@click.option("--agent", help="Train ssd, independent or dqn.  [default: ssd]")
@click.option("-p", "--policy", help="Simulate this policy in place of training.")
@click.option("-o", "--out", type=FOLDER, help="The run's folder, which training needs.")
@click.option("--episodes", type=EPISODE_COUNT, help="As for `train` or `simulate`.")
@takes_care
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
    care: "Care",
    force: bool,
    as_json: bool,
) -> None:
    """Be the hub for sites on other hosts. An unfinished run in the folder carries on."""
    from dcsim.runtime.hosts import host_sites
    from dcsim.runtime.keys import read_keys
    from dcsim.study.assumptions import announce
    from dcsim.study.simulation import simulate
    from dcsim.study.training import train
    from dcsim.study.unfinished import read_unfinished

    if bool(agent) if policy else agent not in (None, "ssd", "independent", "dqn") or not out:
        raise click.UsageError("give -p to simulate, or -o to train ssd, independent or dqn")
    hosting = host_sites(config, bind, read_keys(key, combiner=True), care, note)
    with resumable(out, AGAIN), hosting as (scenario, runtime), progress_bar("Running") as bar:
        options = given(out=out, episodes=episodes, runtime=runtime, force=force, progress=bar)
        if policy:
            result = simulate(scenario, policy, **options)
        else:
            announce(scenario)
            resuming = bool(out and not force and read_unfinished(out))
            result = train(scenario, agent or "ssd", care=care, resuming=resuming, **options)
    show = summaries.print_simulation if policy else summaries.print_training
    (print_json if as_json else show)(result)


@click.command()
@takes_config
@trace_option
@click.option("--connect", required=True, metavar="HOST:PORT", help="The combiner's address.")
@key_option
@click.option("-p", "--policy", help="This site's copy of the combiner's file.py:Name or run.")
@click.option(
    "-o", "--out", type=FOLDER, default="checkpoints", show_default=True, help="For checkpoints."
)
@takes_care
def site(
    config: "TypedConfig",
    trace: Path | None,
    connect: str,
    key: Path,
    policy: str | None,
    out: Path,
    care: "Care",
) -> None:
    """Be the site that the key is for, with only this site's own trace."""
    from dcsim.runtime.hosts import join_combiner
    from dcsim.runtime.keys import read_keys

    own = read_keys(key, combiner=False)
    note(f"Site {own.site}, on {trace or 'the built-in synthetic trace'}, is calling {connect}.")
    with resumable(None, AGAIN):
        join_combiner(config, trace, connect, own, care, out, policy)
    note(f"Site {own.site} is done.")
