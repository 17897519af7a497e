"""The command that draws a stored run."""

from pathlib import Path

import click

from dcsim.cli.output import say


@click.command()
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--tensorboard", is_flag=True, help="Also write the learning curves for TensorBoard.")
def report(folder: Path, tensorboard: bool) -> None:
    """Draw the page, tables and figures of the run in FOLDER, and print where they are."""
    from dcsim.report.events import write_events
    from dcsim.report.page import write_report

    if tensorboard:
        say(write_events(folder))
    say(write_report(folder))
