"""The `dcsim trace` commands."""

import click


@click.group()
def trace() -> None:
    """Turn cluster traces into per-machine CPU series."""
