"""The options that the commands share."""

import functools
import shlex
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click

from dcsim.cli.trace import Duration
from dcsim.errors import RunError
from dcsim.resources import usable_cores

Command = Callable[..., None]

MAX_EPISODES = 1_000_000
EPISODE_COUNT = click.IntRange(1, MAX_EPISODES)
FOLDER = click.Path(file_okay=False, path_type=Path)
FILE = click.Path(exists=True, dir_okay=False, path_type=Path)

trace_option = click.option(
    "--trace",
    type=FILE,
    help="A series from `dcsim trace import`.  [default: the built-in synthetic trace]",
)
checkpoint_option = click.option(
    "--checkpoint-every", type=Duration(), help="While training.  [default: 15s]"
)
metric_option = click.option(
    "--metric", default="reward", show_default=True, help="What ranks the policies, such as co2_kg."
)


def runtime_option(*choices: str) -> Callable[[Command], Command]:
    """The first choice is the default."""
    return click.option(
        "--runtime",
        type=click.Choice(choices, case_sensitive=False),
        default=choices[0],
        show_default=True,
        help="One process a site, all in this one, or on Ray. The result is the same.",
    )


def given(**options: Any) -> dict[str, Any]:
    """Leave out the options that were not given, so that the Python API's defaults apply."""
    return {name: value for name, value in options.items() if value is not None}


def takes_config(command: Command, grids: bool = False) -> Command:
    """Add CONFIG, --set and --seed, and pass the command the config that they make."""

    @click.argument("config")
    @click.option("--set", "changes", multiple=True, metavar="KEY=VALUE", help="Override a key.")
    @click.option("--seed", type=click.IntRange(0), help="Override the config's seed.")
    @functools.wraps(command)
    def run(config: str, changes: tuple[str, ...], seed: int | None, **options: Any) -> None:
        if options.get("runtime") == "processes":
            from dcsim.runtime.backends.children import start_fork_server

            start_fork_server(trains="agent" in options)
        from dcsim.scenario.config_file import parse_overrides, read_any, read_config

        overrides = parse_overrides(changes) | given(seed=seed)
        command((read_any if grids else read_config)(config, overrides), **options)

    return run


def takes_scenario(command: Command, grids: bool = False) -> Command:
    """Add --trace as well, and pass the command the scenario."""

    @trace_option
    @functools.wraps(command)
    def run(config: Any, trace: Path | None, **options: Any) -> None:
        from dcsim.scenario.grid import Grid
        from dcsim.scenario.loading import resolve

        if isinstance(config, Grid) and trace:
            raise click.UsageError("a gridworld takes no --trace")
        command(config if isinstance(config, Grid) else resolve(config, trace), **options)

    return takes_config(run, grids)


takes_scenario_or_grid = functools.partial(takes_scenario, grids=True)


def takes_limits(command: Command, checkpoints: bool = True) -> Command:
    """Add the options that look after a run, and pass them as `limits`."""

    @click.option("--silence", type=Duration(), help="Until a peer counts as lost.  [default: 30s]")
    @click.option("--stall", type=Duration(), help="Until one step counts as hung.  [default: 10m]")
    @functools.wraps(command)
    def run(*arguments: Any, silence: int, stall: int, **rest: Any) -> None:
        from dcsim.runtime.plan import Limits

        every = rest.pop("checkpoint_every", None)
        times_s = given(checkpoint_every_s=every, silence_s=silence, stall_s=stall)
        if min(times_s.values(), default=0) < 0 or 0 in (silence, stall):
            raise click.UsageError("--checkpoint-every, --silence and --stall must be positive")
        command(*arguments, limits=Limits(**times_s), **rest)

    return checkpoint_option(run) if checkpoints else run


def takes_workers(command: Command) -> Command:
    """Add the options that say where a study runs, and pass `engine`, `workers` and `limits`."""

    @click.option(
        "--engine",
        type=click.Choice(["local", "ray"], case_sensitive=False),
        default="local",
        show_default=True,
        help="This machine's cores, or a Ray cluster. The result is the same.",
    )
    @click.option(
        "--workers",
        type=click.IntRange(1),
        help="At most this many at once, as memory allows.  [default: one a core]",
    )
    @functools.wraps(watched := takes_limits(command, checkpoints=False))
    def run(*arguments: Any, engine: str, workers: int | None, **rest: Any) -> None:
        if workers and engine == "ray":
            raise click.UsageError("--workers is for --engine local: Ray uses the cluster's cores")
        watched(*arguments, engine=engine, workers=workers or usable_cores(), **rest)

    return run


@contextmanager
def resumable(out: Path | None, advice: str | None = None) -> Iterator[None]:
    """Say how to carry on when a run breaks off and has left something to carry on from."""
    try:
        yield
    except (KeyboardInterrupt, RunError, OSError) as error:
        from dcsim.storage.folder import UNFINISHED

        if out is None or (out / UNFINISHED).exists():
            resume = out and f"Carry on with: dcsim resume {shlex.quote(str(out))}"
            error.add_note(advice or resume or "")
        raise
