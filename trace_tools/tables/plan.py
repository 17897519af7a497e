"""The one reader of tables: each role's unit and field, and then the rows, all accounted for."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeVar

import numpy as np
import pyarrow as pa

from trace_tools.arrays import text_to_arrow
from trace_tools.durations import format_duration
from trace_tools.errors import TraceError
from trace_tools.tables import digit_dates, numerals, times, units
from trace_tools.tables.columns import Columns, NoSuchColumn, Table
from trace_tools.tables.fields import (
    KEY,
    TEXT,
    Cells,
    NumberField,
    Text,
    TextField,
    key_of,
    number_field,
)
from trace_tools.tables.options import FILE_NAME, NONE, TableOptions, flag
from trace_tools.tables.reader import Tally, read_table
from trace_tools.tables.roles import Role
from trace_tools.tables.rows import Rows
from trace_tools.tables.times import CountField, TimeField

T = TypeVar("T")


@dataclass
class Report:
    """How an import read its tables. `columns` and `unused` have an entry for each."""

    passed_over: dict[str, str] = field(default_factory=dict)
    rows: Tally = field(default_factory=Tally)
    columns: dict[str, dict[str, str]] = field(default_factory=dict)
    unused: dict[str, list[str]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)


class Plan(Columns):
    """A role is read once it has a field. `said` describes each for the user."""

    def __init__(self, table: Table, options: TableOptions, roles: Mapping[str, Role]) -> None:
        super().__init__(table, options, roles)
        self.said: dict[str, str] = {"layout": self.layout.name} if self.layout else {}
        self.notes: list[str] = [self.layout.note] if self.layout and self.layout.note else []
        self.numbers: dict[str, NumberField] = {}
        self.times: dict[str, TimeField] = {}
        self.texts: dict[str, TextField] = {}
        self.keys: set[str] = set()
        self.units: dict[str, str] = {}
        self._watched: set[int] = set()
        self.series: tuple[int, ...] | None = None  # the columns that tell series of times apart
        self._expected: set[str] = set()

    def drop(self, role: str) -> None:
        for known in (self.at, self.numbers, self.times, self.texts, self.said):
            known.pop(role, None)

    # Settling units

    def stated_unit(self, role: str) -> str | None:
        """Return the unit that an option, the column's name or its percent signs give."""
        known, column = self.roles[role].units or units.NUMBER, self.at[role][0]
        given = getattr(self.options, known.option, None) if known.option else None
        signs = "percent" in known.known and any(c[-1] == "%" for c in self.shape.cells(column))
        named = "percent" if signs else known.named(self.words(role))
        return given if given and role in self.unit_roles(known) else named

    def unit_roles(self, known: units.Units) -> list[str]:
        """Return the roles whose unit the option states: those that don't name their own."""
        roles = [role for role, own in self.roles.items() if own.units is known and not own.moment]
        roles = [role for role in roles if role in self.at]
        return roles[:1] + [role for role in roles[1:] if not known.named(self.words(role))]

    def official_unit(self, role: str) -> str | None:
        """Return the layout's unit, if the role has the layout's column."""
        if self.layout and self.layout.find(self.shape, role) == self.at[role]:
            return self.layout.units.get("time" if self.roles[role].moment else role)
        return None

    def sample(self, role: str) -> np.ndarray:
        """Return the role's number in each sample row, with NaN for one that has a suffix."""
        return number_field(self.shape, self.at[role][0], self.options.decimal_mark).sample(
            self.shape
        )

    def bare_numbers(self, role: str) -> np.ndarray:
        sample = self.sample(role)
        return sample[np.isfinite(sample)]

    def check_no_unknown_unit(self, role: str) -> None:
        """Raise if the name has something in brackets, where no unit was understood."""
        known = self.roles[role].units or units.NUMBER
        bracketed = re.search(r"[(\[]([^)\]]+)[)\]]", self.shape.names[self.at[role][0]])
        if bracketed and known.option and bracketed[1].lower() not in known.known:
            problem = f"{self.label(role)} is in {bracketed[1]!r}, which is no known unit"
            raise self.doubt(problem, self.unit_cures(known))

    @staticmethod
    def unit_cures(known: units.Units) -> list[str]:
        return [f"{flag(known.option or '')} {unit}" for unit in known.known]

    def gres_columns(self) -> list[int]:
        """Return the columns that count GPUs in text, as in gpu:2."""
        named = [] if self.layout else self.named(Role("(?:req|alloc)?gres|gpus?"))
        counted = re.compile(r"gpu.*[:=]\d|^\d+ ?[x×] ")
        return [column for column in named if any(map(counted.search, self.shape.cells(column)))]

    def memory_cures(self) -> list[str]:
        likely = units.MEMORY.by_likelihood(times.middle(self.bare_numbers("memory")), 4_096)
        return [f"--memory-unit {unit}" for unit in likely]

    # Planning fields

    def read_number(self, role: str, unit: str | None = None, optional: bool = False) -> None:
        """Read the role in this unit, or else in the stated one, the layout's or the first."""
        known, column = self.roles[role].units or units.NUMBER, self.at[role][0]
        unit = unit or self.stated_unit(role) or self.official_unit(role) or next(iter(known.known))
        own = {**known.suffixes, **(self.layout.suffixes.get(role, {}) if self.layout else {})}
        number = replace(
            number_field(self.shape, column, self.options.decimal_mark),
            scale=known.size(unit),
            suffixes=own,
            elapsed=known is units.TIME,
            wrapping=known.wrapping,
        )
        number = replace(number, terms=self._terms(role, number))
        cells = self.shape.cells(column)
        if not number.plain and not (self.layout and optional):
            unread = np.isnan(number.parse(text_to_arrow(cells)))
            texts = [cell for cell, bad in zip(cells, unread, strict=True) if bad]
            suffixed = [cell for cell in texts if re.match(numerals.SUFFIXED, cell)]
            if suffixed or 2 * len(texts) > len(cells):
                expected = "number or H:MM:SS" if number.elapsed else "number in a known unit"
                raise self.unfit(role, (suffixed or texts)[0], expected, optional)
        self.numbers[role], self.units[role] = number, unit
        bare = known is not units.NUMBER and (not cells or len(self.bare_numbers(role)))
        terms = "".join(f" {sign} {self.shape.label(term.column)}" for sign, term in number.terms)
        self.said[role] = self.shape.label(column) + terms + (f", in {unit}" if bare else "")

    def _terms(self, role: str, first: NumberField) -> tuple[tuple[str, NumberField], ...]:
        """What is added has the first column's unit, and a factor has none."""
        terms = []
        for sign, column in zip(self.operators.get(role, ()), self.at[role][1:], strict=False):
            term = number_field(self.shape, column, self.options.decimal_mark)
            if sign == "+":
                term = replace(first, column=column, decimal=term.decimal)
            terms.append((sign, term))
        return tuple(terms)

    def read_text(self, role: str) -> None:
        if self.options.columns.get(role) == FILE_NAME:
            self.read_file_name(role)
        elif role in self.at:
            self.texts[role], self.said[role] = TextField(self.at[role]), self.label(role)

    def read_key(self, role: str) -> None:
        if role in self.at:
            self.keys.add(role)
            self.said[role] = self.label(role)

    def read_whole_numbers(self) -> None:
        """Have numbers, and times in seconds, come as integers where they are: that is faster."""
        self.numbers = {role: own.as_whole(self.shape) for role, own in self.numbers.items()}
        for role, own in self.times.items():
            if isinstance(own, CountField) and own.unit == "s":
                self.times[role] = replace(own, number=own.number.as_whole(self.shape))

    def watch(self, column: int) -> str:
        """Read a column as a key, only to check the reading. Return the role that it gets."""
        role = self.shape.label(column)
        self.at[role] = (column,)
        self.keys.add(role)
        self._watched.add(column)
        return role

    def read_file_name(self, role: str) -> None:
        name = self.table.stem.encode(errors="backslashreplace").decode()
        self.texts[role], self.said[role] = TextField((), name), "the file's name"

    def time_field(
        self, columns: tuple[int, ...], unit: str | None, daily: bool
    ) -> TimeField | None:
        """Plan dates, or counts in the layout's `unit`, or if `daily` also times of day."""
        shape, column = self.shape, columns[0]
        counts = shape.kinds[column] in "n-" and bool(self.options.time_unit or unit)
        if (
            times.in_parts(shape, columns)
            or (times.holds_dates(shape, column, self.options.date_order) and not counts)
            or (daily and times.holds_clock(shape, column))
        ):
            order = self.layout.date_order if self.layout else None
            return times.date_field(shape, columns, self.options, order)
        if not counts:
            digit_dates.check_none(shape, column)
        if shape.kinds[column] == "t" or columns[1:]:
            return None
        return times.count_field(shape, column, self.options, unit, self.series or ())

    def read_time(self, role: str, own: TimeField | None = None, daily: bool = False) -> TimeField:
        own = own or self.time_field(self.at[role], self.official_unit(role), daily)
        if own is None:
            cell = next(iter(self.shape.cells(self.at[role][0])), "")
            raise NoSuchColumn(self.unfit(role, cell, "number or date", optional=False))
        if isinstance(own, CountField) and self.at[role][1:]:
            raise TraceError(
                f"{self.shape.name}: {self.label(role)} join only as a date and a time"
            )
        self.times[role], self.said[role] = own, own.describe(self.shape)
        if own.early_s:
            self.said[role] += f", each the end of its {format_duration(round(own.early_s))}"
        return own

    def unfit(self, role: str, cell: str, expected: str, optional: bool) -> TraceError:
        other = f" or {self.paste(**{role: NONE})}" if optional else ""
        return TraceError(
            f"{self.shape.name}: {self.label(role)} should hold the {role} but has {cell[:40]!r}, "
            f"which is no {expected}: correct it, or pass --columns {role}=NAME{other}"
        )

    # Reading

    def read(
        self,
        convert: Callable[[Rows], T],
        report: Report,
        carried: dict[str, np.ndarray] | None = None,
        stacked: Sequence[int] = (),
    ) -> Iterator[T]:
        """Yield what `convert` makes of each block's rows, and account for all in the report.

        `stacked` are columns that share the first one's role. Each of their cells is then a row.
        """
        types = self._types(stacked)
        copies = len(stacked) or 1

        def converted(cells: Cells, lines: np.ndarray) -> tuple[T, Mapping[str, np.ndarray]]:
            if stacked:
                single = {c: pa.concat_arrays([cells[c]] * copies) for c in cells.keys() - stacked}
                cells = single | {stacked[0]: pa.concat_arrays([cells[c] for c in stacked])}
            rows = self._rows(cells, lines, {} if carried is None else carried)
            return convert(rows), rows.faults

        tally, shape = Tally(), self.shape
        in_order = bool(self.layout and self.layout.in_order)
        yield from read_table(shape, self.table.blocks, types, converted, tally, copies, in_order)
        tally.check_mostly_readable(shape.name, self._expected)
        report.rows.add(tally)
        report.columns[shape.name] = self.said
        used = (self.taken & types.keys() - self._watched).union(self.filters, stacked)
        report.unused[shape.name] = [
            name or shape.label(column)
            for column, name in enumerate(shape.names)
            if column not in used and (name or shape.kinds[column] != "-")
        ]
        for note in self.notes:
            report.note(note)

    def _types(self, stacked: Sequence[int]) -> dict[int, pa.DataType]:
        owners: dict[int, str] = {}
        for role, columns in self.at.items():
            for column in columns[:1] if role in self.numbers else columns:
                other = owners.setdefault(column, role)
                if other != role and not {role, other} <= self.keys.union(self.texts):
                    raise TraceError(
                        f"{self.shape.name}: {other} and {role} must be different columns"
                    )
        types = {column: KEY for role in self.keys for column in self.at[role]}
        for fields in (self.numbers, self.times, self.texts):
            for own in fields.values():
                types |= own.types
        types |= dict.fromkeys(self._watched, TEXT)
        if stacked:
            types |= dict.fromkeys(stacked, types[stacked[0]])
        return types | dict.fromkeys(self.filters, TEXT)

    def _rows(self, cells: Cells, lines: np.ndarray, carried: dict[str, np.ndarray]) -> Rows:
        count = len(next(iter(cells.values())))
        by_role = {role: cells[own[0]] for role, own in self.at.items() if own[0] in cells}
        rows = Rows(count, lines, by_role, self._expected, carried)
        series = None
        if self.series is not None and any(getattr(t, "zone", None) for t in self.times.values()):
            series = TextField(self.series).read(cells).codes
            series = series if count == len(lines) else np.arange(count) // len(lines)
        for column, filters in self.filters.items():
            for wanted in filters:
                rows.leave_out(wanted.reason, wanted.drops(Text.of(cells[column])))
        if series is not None and rows.faults:
            series = np.where(np.logical_or.reduce(list(rows.faults.values())), -1, series)
        rows.texts |= {role: own.read(cells) for role, own in self.texts.items()}
        rows.keys |= {role: key_of(cells, self.at[role]) for role in self.keys}
        rows.numbers |= {role: own.read(cells) for role, own in self.numbers.items()}
        rows.numbers |= {role: own.read(cells, series) for role, own in self.times.items()}
        if self.layout and self.layout.rule:
            with np.errstate(invalid="ignore", divide="ignore", over="ignore"):
                self.layout.rule(rows)
        return rows
