"""The `dcsim` command. Commands import what they need when they run, so that help is quick."""

from typing import Any

import click

from dcsim.cli.demo import demo
from dcsim.cli.report import report
from dcsim.cli.runs import compare, init, simulate, train, tune
from dcsim.cli.trace import trace
from dcsim.cli.trace_info import info
from dcsim.errors import EXPECTED


class Commands(click.Group):
    """A group that reports expected failures as one message."""

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click ends quietly on this one
        except EXPECTED as error:
            raise click.ClickException(str(error)) from error


trace.add_command(info)


@click.group(cls=Commands, commands=[demo, trace, init, simulate, train, tune, compare, report])
@click.version_option(package_name="dcsim")
def main() -> None:
    """Simulate data-center workload on real traces and compare allocation policies."""
