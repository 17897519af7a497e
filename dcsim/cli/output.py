"""How commands talk: results on standard output, progress and notes on standard error."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import click

from dcsim.text import printable

json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
force_option = click.option("--force", is_flag=True, help="Replace earlier output.")


def print_json(result: Mapping[str, Any]) -> None:
    click.echo(json.dumps(result, allow_nan=False))


def say(text: object = "", bold: bool = False, err: bool = False) -> None:
    """Print text. Names come from users' files, so no escape code in it reaches the terminal."""
    lines = map(printable, str(text).split("\n"))
    click.secho("\n".join(lines), bold=bold or None, err=err)


def note(text: str) -> None:
    say(text, err=True)


def print_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    """Print aligned columns, the first to the left and the rest to the right, never cut short."""
    header, *rows = (list(map(printable, row)) for row in (header, *rows))
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    for row in (header, *rows):
        cells = [row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]
        say("  ".join(cells).rstrip(), bold=row is header)


@contextmanager
def progress_bar(label: str) -> Iterator[Callable[[float, float], None]]:
    """Show a bar on a terminal, and yield a function that takes (done, total)."""
    from rich.console import Console
    from rich.progress import Progress
    from rich.text import Text

    console = Console(stderr=True)
    columns = Progress.get_default_columns()
    with Progress(
        *columns,
        console=console,
        transient=True,
        redirect_stdout=False,
        disable=not console.is_terminal,
    ) as bar:
        task = bar.add_task(Text(printable(label)).markup, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total or None)
