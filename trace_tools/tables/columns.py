"""Which column of a table plays which role.

A role's column is the one that the user gave, else the known layout's, else the only one whose
name says so. Where that leaves a doubt, the error has the options that settle it.
"""

import re
import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import zip_longest

import numpy as np

from trace_tools.errors import TraceError
from trace_tools.tables.fields import Text
from trace_tools.tables.layout import Layout
from trace_tools.tables.options import NONE, TableOptions, either
from trace_tools.tables.roles import Role
from trace_tools.tables.shape import Shape, words

MOST_SUGGESTED = 4


class NoSuchColumn(TraceError):
    """A table lacks a role that its kind needs, so it may be of another kind."""


@dataclass(frozen=True)
class Table:
    """`stem` is the file's bare name. `blocks` can be read until the next table is opened."""

    shape: Shape
    stem: str
    layout: Layout | None
    blocks: Iterator[bytes]


@dataclass(frozen=True)
class Filter:
    """Rows go for `reason` unless their cell fits `pattern`, or without `keeps` if it does."""

    pattern: str
    reason: str
    keeps: bool = True

    @staticmethod
    def of_values(name: str, values: Sequence[str], keeps: bool) -> "Filter":
        """Keep, or leave out, the rows that have any of these values in the column `name`."""
        reason = f"{name} is {'not ' if keeps else ''}{either(map(repr, values))}"
        return Filter(f"(?i)^(?:{'|'.join(map(re.escape, values))})$", reason, keeps)

    def drops(self, cells: Text) -> np.ndarray:
        return np.not_equal(cells.matching(self.pattern), self.keeps)


class Columns:
    """`at` has each role's columns, from 0, and `operators` what stands between several."""

    def __init__(self, table: Table, options: TableOptions, roles: Mapping[str, Role]) -> None:
        self.table, self.options, self.roles = table, options, roles
        self.shape, self.layout = table.shape, table.layout
        self.at: dict[str, tuple[int, ...]] = {}
        self.operators: dict[str, list[str]] = {}
        self.filters: dict[int, list[Filter]] = {}
        self._add_where()
        self._chosen = set(self.filters)
        for role, name in options.columns.items():
            if not name.startswith("@"):
                self.give(role, name)
        given = self.taken
        for role in roles if self.layout else ():
            columns = self.layout.find(self.shape, role) if self.layout else ()
            if columns and role not in options.columns and not given.intersection(columns):
                self.at[role] = columns

    def _add_where(self) -> None:
        typed: dict[tuple[int, bool], tuple[str, list[str]]] = {}
        for left, value in self.options.where:
            name = left.removesuffix("!")
            typed.setdefault((self.shape.find(name), name == left), (name, []))[1].append(value)
        for (column, keeps), (name, values) in typed.items():
            self.add_filter(column, Filter.of_values(name, values, keeps))

    def add_filter(self, column: int, wanted: Filter) -> None:
        self.filters.setdefault(column, []).append(wanted)

    def give(self, role: str, name: str) -> None:
        """Give the role the columns in `name`, as `--columns` spells them."""
        whole = words(name) in map(words, self.shape.names) and "+" not in name
        parts = [name] if whole or name in self.shape.names else re.split("([+*/])", name)
        self.at[role] = tuple(self.shape.find(part.strip()) for part in parts[::2])
        self.operators[role] = parts[1::2]
        own = self.roles.get(role)
        if set(parts[1::2]) - {"+"} and (own is None or own.moment or own.units is None):
            raise TraceError(f"can't read --columns {role}={name}: only + joins its columns")

    def product(self, *columns: int) -> str:
        return "*".join(map(self.shape.spelt, columns))

    def counts(self, columns: Iterable[int]) -> list[int]:
        """Return those of the columns that hold whole numbers, some of them above 1."""

        def fits(cells: set[str]) -> bool:
            whole = {cell.removesuffix(".0") for cell in cells if re.fullmatch(r"\d+(\.0)?", cell)}
            return bool(whole - {"0", "1"})

        return [c for c in columns if self.shape.kinds[c] == "n" and fits(set(self.shape.cells(c)))]

    @property
    def taken(self) -> set[int]:
        """A divisor, such as a count of machines, may still have a role of its own."""
        return {
            column
            for role, columns in self.at.items()
            for column, sign in zip_longest(
                columns, ["", *self.operators.get(role, ())][: len(columns)]
            )
            if sign != "/"
        }

    @property
    def free(self) -> list[int]:
        """The columns that no role, filter or layout accounts for."""
        own = self.layout.plain_fields if self.layout else []
        taken = self.taken | self.filters.keys()
        return [
            column
            for column, name in enumerate(self.shape.names)
            if column not in taken and not (name and "".join(words(name)) in own)
        ]

    def words(self, role: str) -> tuple[str, ...]:
        return words(self.shape.names[self.at[role][0]])

    def label(self, role: str) -> str:
        return " and ".join(map(self.shape.label, self.at[role]))

    def paste(self, **columns: int | str | tuple[int, ...]) -> str:
        """Return the option that gives these roles these columns."""

        def spelt(own: int | str | tuple[int, ...]) -> str:
            if isinstance(own, str):
                return own
            return "+".join(map(self.shape.spelt, own if isinstance(own, tuple) else [own]))

        pairs = ",".join(f"{role}={spelt(own)}" for role, own in columns.items())
        return f"--columns {shlex.quote(pairs)}"

    def doubt(self, problem: str, cures: Iterable[str]) -> TraceError:
        return TraceError(f"{self.shape.name}: {problem}: pass {either(cures)}")

    def named(self, naming: Role) -> list[int]:
        """Return the free columns of that name, or for a role else one that `--where` reads."""
        names = self.shape.names
        chosen = self._chosen - self.taken if naming in self.roles.values() else ()
        free = [column for column in self.free if naming.fits(names[column])]
        return free or [column for column in sorted(chosen) if naming.fits(names[column])]

    def find(
        self, role: str, candidates: Sequence[int] | None = None, needed: bool = False
    ) -> bool:
        """Give the role its column, unless it is settled. Tell whether it has one."""
        if role in self.at or role in self.options.columns:
            return role in self.at
        columns = self.named(self.roles[role]) if candidates is None else candidates
        if len(columns) > 1:
            columns = list(filter(self.shape.cells, columns)) or columns[:1]
        if len(columns) > 1:
            listed = ", ".join(map(self.shape.label, columns[:20]))
            cures = [self.paste(**{role: column}) for column in columns[:MOST_SUGGESTED]]
            cures += [] if needed else [self.paste(**{role: NONE})]
            raise self.doubt(f"there are several {role} columns, {listed}", cures)
        if columns:
            self.at[role] = (columns[0],)
        return bool(columns)

    def lacking(
        self, role: str, example: str, more: str = "", likeliest: Sequence[tuple[int, ...]] = ()
    ) -> TraceError:
        """Return the error for a table without a column for the role."""
        shape = self.shape
        if shape.header and not shape.header_fits:
            return NoSuchColumn(
                f"{shape.name}: the header has {len(shape.header)} names but the rows have "
                f"{shape.width} fields, so the names can't be trusted: correct the header, or give "
                f"the columns by number, as in --columns {example}"
            )
        if not shape.header:
            return NoSuchColumn(
                f"{shape.name} has no header, and its {shape.width} columns are no layout that "
                f"dcsim knows (a row: {shape.separator.join(shape.rows[0])[:80]!r}): give the "
                f"columns by number, as in --columns {example}, their names with --fields A,B,C, "
                "or the layout with --format"
            )
        own = self.roles[role]
        fitting = [c for c in self.free if shape.kinds[c] in ("nd" if own.moment else "n")]
        hinted = [c for c in fitting if re.search(own.hint, shape.names[c].lower())]
        hinted.sort(key=lambda c: not (own.units and own.units.named(words(shape.names[c]))))
        columns = [*likeliest, *((c,) for c in hinted or fitting)][:MOST_SUGGESTED]
        cures = [self.paste(**{role: column}) for column in columns]
        listed = ", ".join(map(shape.label, range(min(shape.width, 20))))
        cure = f"If one of them is it, pass it as in {either(cures)}" if cures else "Add one"
        return NoSuchColumn(f"{shape.name} has no {role} column, only {listed}. {cure}{more}")
