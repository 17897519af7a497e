"""Which of the files that a user points at are tables of the kind to import.

A file that was asked for by name is always read. One that was found in a folder or an archive is
passed over if it is plainly something else, and then listed in the report.
"""

import re
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from trace_tools.errors import TraceError
from trace_tools.formats import format_of
from trace_tools.layouts import Content, Layout, formats, named_like, recognise
from trace_tools.tables.shape import Shape, sniff
from trace_tools.tables.sources import STDIN, Entry, list_files, open_all

TABLE_SUFFIXES = ("", ".csv", ".tsv", ".txt", ".dat", ".parquet", ".gz", ".tgz", ".tar", ".zip")
PAPERWORK = re.compile(r"(?i)readme|licen[cs]e|schema|_success|(sha\d*|md5|check)sums?")
NOUNS = {"usage": "machine usage", "jobs": "tasks"}


@dataclass(frozen=True)
class Table:
    """`stem` is the file's bare name. `blocks` can be read until the next table is opened."""

    shape: Shape
    stem: str
    layout: Layout | None
    blocks: Iterator[bytes]


class Inputs:
    """The tables that hold `content`, in the layout `format` if that is given."""

    def __init__(self, paths: Sequence[Path], content: Content, format: str | None) -> None:
        self._paths, self._content, self._format = paths, content, format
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
        self, header_words: re.Pattern[str], progress: Callable[[float], None]
    ) -> Generator[Table, None, None]:
        """Yield each table, and raise if there is none."""
        releases: dict[str, str] = {}  # the format of each found table → its name
        count = 0
        with closing(open_all(self._files, self._may_be_wanted, progress)) as sources:
            for entry, blocks in sources:
                first = next(blocks, b"")
                shape = sniff(entry.name, first, header_words)
                layout = _layout(shape, entry.stem)
                if layout and entry.found:
                    if not self._takes(layout):
                        self.passed_over[entry.name] = f"Alibaba's {layout.name} table"
                        continue
                    releases.setdefault(layout.formats[-1], entry.name)
                if len(releases) > 1:
                    raise TraceError(
                        f"{' and '.join(releases.values())} are from different clusters: "
                        f"choose with --format {' or --format '.join(releases)}"
                    )
                count += 1
                yield Table(shape, entry.stem, self._settled(shape, layout), chain([first], blocks))
        if not count:
            others = [f"{name} is {what}" for name, what in self.passed_over.items()]
            raise TraceError(
                f"there is no table of {NOUNS[self._content]} in {self.name}"
                + (f": {'; '.join(others[:8])}" if others else "")
            )

    def _takes(self, layout: Layout) -> bool:
        return layout.holds == self._content and self._format in (None, *layout.formats)

    def _may_be_read(self, file: Entry) -> bool:
        """An import's own output, left in the folder, must not be read by the next one."""
        if file.found and file.suffix == ".parquet" and (own := format_of(Path(file.path))):
            self.passed_over[file.name] = f"a {own.noun}"
            return False
        return self._may_be_wanted(file)

    def _may_be_wanted(self, entry: Entry) -> bool:
        """Judge by the name alone, as opening a table of another kind can take minutes."""
        if not entry.found:
            return True
        layouts = named_like(entry.stem)
        if entry.suffix not in TABLE_SUFFIXES or PAPERWORK.fullmatch(entry.stem):
            self.passed_over[entry.name] = "not named like a table"
        elif layouts and not any(map(self._takes, layouts)):
            self.passed_over[entry.name] = f"Alibaba's {layouts[0].table} table"
        return entry.name not in self.passed_over

    def _settled(self, shape: Shape, layout: Layout | None) -> Layout | None:
        if self._format is None or (layout and layout.holds != self._content):
            return layout
        if layout and not shape.header and not self._takes(layout):
            raise TraceError(
                f"{shape.name} looks like Alibaba's {layout.name} table, not like {self._format}: "
                "leave out --format"
            )
        return formats(self._content)[self._format]


def _layout(shape: Shape, stem: str) -> Layout | None:
    """Where a table that holds nothing to import has lost columns, its name still tells."""
    return next((one for one in named_like(stem) if not one.holds), None) or recognise(shape)
