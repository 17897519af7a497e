"""Which of the files that a user points at are tables of the kind to import.

A file that was asked for by name is always read. One that was found in a folder or an archive is
passed over if it is plainly something else, and then listed in the report.
"""

import re
from collections.abc import Callable, Collection, Generator, Sequence
from contextlib import closing
from itertools import chain
from pathlib import Path

from trace_tools import layouts
from trace_tools.errors import TraceError
from trace_tools.formats import format_of
from trace_tools.tables.columns import Table
from trace_tools.tables.layout import Content, Layout
from trace_tools.tables.options import TableOptions, check_choice, either
from trace_tools.tables.roles import HEADER_WORDS
from trace_tools.tables.shape import Shape, sniff
from trace_tools.tables.sources import STDIN, Entry, list_files, open_all

TEXT_SUFFIXES = ("", ".csv", ".tsv", ".txt", ".dat", ".swf", ".log", ".json")
TABLE_SUFFIXES = (*TEXT_SUFFIXES, ".parquet", ".gz", ".tgz", ".tar", ".zip")
PAPERWORK = re.compile(r"(?i)readme|licen[cs]e|schema|_success|(sha\d*|md5|check)sums?")
# content → what it is called, where to take it, and the roles that make any table one
KINDS: dict[Content, tuple[str, str, Sequence[Collection[str]]]] = {
    "usage": ("machine usage", "`dcsim trace import`", [["machine"], ["time"], ["cpu", "idle"]]),
    "jobs": (
        "jobs",
        "`dcsim trace jobs`",
        [["arrival", "start"], ["end", "duration"], ["cpu", "gpus"]],
    ),
    "inventory": ("machines", "it as sites.inventory", [["cores"]]),
    "signal": ("prices or carbon", "it in [energy]", [["time", "end"], ["value"]]),
}


class Inputs:
    """The tables that hold `content`, or with `only` just those of that layout."""

    def __init__(
        self,
        paths: Sequence[Path],
        content: Content,
        options: TableOptions,
        only: Layout | None = None,
    ) -> None:
        check_choice("format", options.format, layouts.formats(content))
        self._paths, self._content, self._options, self._only = paths, content, options, only
        self.passed_over: dict[str, str] = {}  # file → what it is
        self._files = list(filter(self._may_be_read, list_files(paths)))

    @property
    def files(self) -> list[Path]:
        return [Path(file.path) for file in self._files if file.path != STDIN]

    @property
    def name(self) -> str:
        first = self._paths[0]
        more = f" and {len(self._paths) - 1} more" if self._paths[1:] else ""
        return ("standard input" if first == STDIN else first.absolute().name) + more

    def tables(
        self, progress: Callable[[float], None] = lambda share: None
    ) -> Generator[Table, None, None]:
        """Yield each table, and raise if there is none."""
        releases: dict[str, str] = {}  # the format of each found table → its name
        count = 0
        with closing(open_all(self._files, self._may_be_wanted, progress)) as sources:
            for entry, blocks in sources:
                first = next(blocks, b"")
                shape, layout = look_at(entry, first, self._options)
                if self._only and layout is not self._only:
                    continue
                if layout and not self._takes(layout) and (entry.found or _is_joined(layout)):
                    self.passed_over[entry.name] = layout.name
                    continue
                if layout and entry.found and layout.format:
                    releases.setdefault(layout.format, entry.name)
                if len(releases) > 1:
                    raise TraceError(
                        f"{' and '.join(releases.values())} are from different clusters: "
                        f"choose with --format {' or --format '.join(releases)}"
                    )
                count += 1
                layout = self._settled(shape, layout)
                shape = layout.named(shape) if layout else shape
                yield Table(shape, entry.stem, layout, chain([first], blocks))
        if not count and not self._only:
            others = [f"{name} is {what}" for name, what in self.passed_over.items()]
            raise TraceError(
                f"there is no table of {KINDS[self._content][0]} in {self.name}"
                + (f": {'; '.join(others[:8])}" if others else "")
            )

    def _takes(self, layout: Layout) -> bool:
        if self._only:
            return layout is self._only
        return layout.holds == self._content and self._options.format in (None, layout.format)

    def _may_be_read(self, file: Entry) -> bool:
        """An import's own output, left in the folder, must not be read by the next one."""
        if file.found and file.suffix == ".parquet" and (own := format_of(Path(file.path))):
            self.passed_over[file.name] = f"a {own.noun}"
            return False
        return self._may_be_wanted(file) and not (self._only and file.path == STDIN)

    def _may_be_wanted(self, entry: Entry) -> bool:
        """Judge by the name alone, as opening a table of another kind can take minutes."""
        if not entry.found:
            return True
        known = layouts.named_like(entry.table)
        if entry.suffix not in TABLE_SUFFIXES or PAPERWORK.fullmatch(entry.stem):
            self.passed_over[entry.name] = "not named like a table"
        elif known and not any(map(self._takes, known)):
            publisher = known[0].source.split()[0]
            self.passed_over[entry.name] = f"{publisher} {known[0].table} table"
        return entry.name not in self.passed_over

    def _settled(self, shape: Shape, layout: Layout | None) -> Layout | None:
        """Return the layout to read by, or raise if the table is known to be something else."""
        noun, _, needs = KINDS[self._content]
        wanted = self._options.format
        if layout and layout.holds != self._content and not self._only:
            if all(self._options.columns.keys() & set(roles) for roles in needs):
                return None
            cure = f"use {KINDS[layout.holds][1]}" if layout.holds else "give another"
            raise TraceError(
                f"{shape.name} looks like {layout.name}, which is no table of {noun}: {cure} "
                f"instead, or name in --columns its {', '.join(map(either, needs))}"
            )
        if wanted is None or (layout and self._takes(layout)):
            return layout
        stated = layouts.formats(self._content)[wanted]
        if layout and not shape.header and layout.fields != stated.fields:
            raise TraceError(
                f"{shape.name} looks like {layout.name}, not like {wanted}: leave out --format"
            )
        return stated


def look_at(entry: Entry, block: bytes, options: TableOptions) -> tuple[Shape, Layout | None]:
    """Where a table that holds nothing to import has lost columns, its name still tells."""
    shape = sniff(entry.name, block, HEADER_WORDS)
    if options.fields:
        shape = shape.headed(options.fields)
    unread = next((one for one in layouts.named_like(entry.table) if not one.holds), None)
    return shape, unread or layouts.recognise(shape)


def _is_joined(layout: Layout) -> bool:
    """Tell whether the table is read only for another one's sake."""
    return not layout.holds and any(
        one.join and one.join.table is layout for one in layouts.LAYOUTS
    )
