"""The `dcsim` command. Commands import what they need when they run, so that help is quick."""

import io
import logging
import os
import signal
import sys
from typing import Any

import click

from dcsim.cli.demo import demo
from dcsim.cli.hosts import combiner, keys, site
from dcsim.cli.output import note
from dcsim.cli.planning import capacity, sweep
from dcsim.cli.report import report
from dcsim.cli.runs import compare, init, resume, simulate, train, tune
from dcsim.cli.trace import trace
from dcsim.cli.trace_info import info
from dcsim.errors import EXPECTED
from dcsim.text import printable

UTF8 = {"PYTHONUTF8": "1"}


class Commands(click.Group):
    """A group that reports expected failures as one message, and stops on SIGTERM as on Ctrl-C."""

    def main(self, args: Any = None, *rest: Any, **options: Any) -> Any:
        """Start again in UTF-8 under a locale whose ASCII can't name every file and site."""
        if (
            args is None
            and sys.getfilesystemencoding() == "ascii"
            and not sys.flags.ignore_environment
        ):
            os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:]], os.environ | UTF8)
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")
        return super().main(args, *rest, **options)

    def invoke(self, ctx: click.Context) -> Any:
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its idle threads spin as it loads
        previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
        logger, handler = logging.getLogger("dcsim"), Notes()
        logger.setLevel(logging.INFO)
        logger.addHandler(handler)
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click ends quietly on this one
        except KeyboardInterrupt as interruption:
            note(" ".join(["Stopped.", *getattr(interruption, "__notes__", ())]))
            ctx.exit(130)
        except EXPECTED as error:
            lines = [str(error), *getattr(error, "__notes__", ())]
            raise click.ClickException(
                "\n".join(map(printable, "\n".join(lines).rstrip().split("\n")))
            ) from error
        finally:
            logger.removeHandler(handler)
            signal.signal(signal.SIGTERM, previous)


class Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        note(record.getMessage())


trace.add_command(info)


@click.group(
    cls=Commands,
    commands=[
        demo,
        trace,
        init,
        simulate,
        train,
        resume,
        tune,
        compare,
        sweep,
        capacity,
        combiner,
        site,
        keys,
        report,
    ],
)
@click.version_option(package_name="dcsim")
def main() -> None:
    """Simulate data-center workload on real traces and compare allocation policies."""
