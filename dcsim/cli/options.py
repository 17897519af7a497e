"""The options that the commands share."""

import functools
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from dcsim.cli.output import note

Command = Callable[..., None]

MAX_EPISODES = 1_000_000
EPISODE_COUNT = click.IntRange(1, MAX_EPISODES)
FOLDER = click.Path(file_okay=False, path_type=Path)

runtime_option = click.option(
    "--runtime",
    type=click.Choice(["processes", "inline"], case_sensitive=False),
    default="processes",
    show_default=True,
    help="One process a site, or all in this one. The result is the same.",
)


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def given(**options: Any) -> dict[str, Any]:
    """Leave out the options that were not given, so that the Python API's defaults apply."""
    return {name: value for name, value in options.items() if value is not None}


def takes_scenario(command: Command) -> Command:
    """Add CONFIG, --trace, --set and --seed, and pass the command the scenario that they make."""

    @click.argument("config")
    @click.option(
        "--trace",
        type=click.Path(dir_okay=False, exists=True, path_type=Path),
        help="A series from `dcsim trace import`.  [default: the built-in synthetic trace]",
    )
    @click.option("--set", "changes", multiple=True, metavar="KEY=VALUE", help="Override a key.")
    @click.option("--seed", type=click.IntRange(0), help="Override the config's seed.")
    @functools.wraps(command)
    def run(
        config: str, trace: Path | None, changes: tuple[str, ...], seed: int | None, **options: Any
    ) -> None:
        from dcsim.model.config_file import parse_overrides
        from dcsim.model.scenario import load_scenario

        scenario = load_scenario(config, trace, parse_overrides(changes) | given(seed=seed))
        note(" ".join(scenario.notes()))
        command(scenario, **options)

    return run
