"""The series file: Parquet sorted by machine and time, with an index in its metadata.

A row group holds whole machines, and the index holds their profiles. So machines are chosen
without reading a bin, and loading one reads one row group.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import chain
from pathlib import Path

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from trace_tools.arrays import text_to_arrow, to_arrow, to_numpy, whole
from trace_tools.errors import TraceError
from trace_tools.formats import SERIES, damaged
from trace_tools.machine import Machine, Profile
from trace_tools.series import ContentHash, Series

ROW_GROUP_ROWS = 200_000
# A machine with more stretches has none listed, which keeps the index small for any data.
MAX_LISTED_STRETCHES = 256

# Arrow's schema is not stored, so readers see these dictionaries as plain strings.
NAMES = pa.dictionary(pa.int32(), pa.string())
SCHEMA = pa.schema(
    [
        pa.field("machine_id", NAMES, nullable=False),
        pa.field("time_s", pa.int64(), nullable=False),
        pa.field("cpu_pct", pa.float32(), nullable=False),
    ]
)
SITE = pa.field("site", NAMES, nullable=False)
CORES = pa.field("cores", pa.float64(), nullable=False)
MEMORY = pa.field("memory_pct", pa.float32(), nullable=False)


@dataclass(frozen=True)
class _Header:
    step_s: int
    source: str
    digest: str
    index: str


def write_series(
    path: Path, machines: Iterable[Machine], *, step_s: int, source: str, normalised: bool = False
) -> None:
    """Write machines, sorted by id, a group at a time. All or none have a site, cores, memory."""
    groups = _row_groups(machines)
    first = next(groups)
    has_cores = first[0].cores is not None
    schema = SCHEMA.append(SITE) if first[0].site else SCHEMA
    schema = schema.append(CORES) if has_cores else schema
    schema = schema if first[0].memory_pct is None else schema.append(MEMORY)
    version = 3 if normalised or MEMORY in schema else 2 if has_cores else 1
    content = ContentHash(step_s)
    index: list[list[Profile]] = []
    with pq.ParquetWriter(
        path,
        schema,
        store_schema=False,
        compression="snappy",
        use_dictionary=["machine_id", "cpu_pct", "site", "cores", "memory_pct"],
        column_encoding={"time_s": "DELTA_BINARY_PACKED"},
        write_statistics=["machine_id"],
        write_batch_size=65_536,
        write_page_checksum=True,
    ) as writer:
        for group in chain([first], groups):
            table = _table(group, schema)
            writer.write_table(table, row_group_size=len(table))
            index.append([_listed(machine.profile(step_s)) for machine in group])
            for machine in group:
                if (machine.cores is not None) != has_cores:
                    raise TraceError(
                        f"only one of machines {first[0].machine_id!r} and "
                        f"{machine.machine_id!r} has cores: give them for all or none"
                    )
                content.add(machine)
        writer.add_key_value_metadata(
            {
                **SERIES.stamp(version),
                **({"normalised": "true"} if normalised else {}),
                "step_s": str(step_s),
                "source": source.encode(errors="replace"),
                "digest": content.digest(),
                "index": msgspec.json.encode(index),
            }
        )


def _row_groups(machines: Iterable[Machine]) -> Iterator[list[Machine]]:
    group, rows = [], 0
    for machine in machines:
        group.append(machine)
        rows += len(machine.time_s)
        if rows >= ROW_GROUP_ROWS:
            yield group
            group, rows = [], 0
    if group:
        yield group


def _table(group: list[Machine], schema: pa.Schema) -> pa.Table:
    bins = [len(machine.time_s) for machine in group]

    def repeated(names: list[str]) -> pa.Array:
        each = text_to_arrow(names).dictionary_encode()
        codes = np.repeat(to_numpy(each.indices), bins)
        return pa.DictionaryArray.from_arrays(to_arrow(codes), each.dictionary, safe=False)

    columns = [
        repeated([machine.machine_id for machine in group]),
        to_arrow(np.concatenate([machine.time_s for machine in group], dtype=np.int64)),
        to_arrow(np.concatenate([machine.cpu_pct for machine in group], dtype=np.float32)),
    ]
    if "site" in schema.names:
        columns.append(repeated([machine.site for machine in group]))
    if "cores" in schema.names:
        cores = np.array([machine.cores for machine in group], dtype=np.float64)
        columns.append(to_arrow(cores.repeat(bins)))
    if "memory_pct" in schema.names:
        memory = [machine.memory_pct for machine in group if machine.memory_pct is not None]
        columns.append(to_arrow(np.concatenate(memory, dtype=np.float32)))
    return pa.Table.from_arrays(columns, schema=schema)


def _listed(profile: Profile) -> Profile:
    too_many = len(profile.stretches) > MAX_LISTED_STRETCHES
    return replace(profile, stretches=[]) if too_many else profile


class SeriesFile(Series):
    """A series read from disk as it is needed."""

    def __init__(self, path: Path, memory: bool = False) -> None:
        self._path = path
        self._file, stored = SERIES.open(path)
        header, self._index = _read_index(path, self._file.metadata, stored)
        self.step_s, self.source, self._digest = header.step_s, header.source, header.digest
        self.normalised = "normalised" in stored
        self._columns = ["time_s", "cpu_pct"]
        if memory and MEMORY.name in self._file.schema_arrow.names:
            self._columns.append(MEMORY.name)
        self._places: dict[str, tuple[int, slice]] = {}
        for group, profiles in enumerate(self._index):
            row = 0
            for profile in profiles:
                self._places[profile.machine_id] = group, slice(row, row + profile.bins)
                row += profile.bins
        self.machine_ids = tuple(self._places)

    @property
    def digest(self) -> str:
        return self._digest

    @cached_property
    def sites(self) -> Mapping[str, str]:
        return {one.machine_id: one.site for group in self._index for one in group if one.site}

    @cached_property
    def cores(self) -> Mapping[str, float]:
        return {one.machine_id: one.cores for group in self._index for one in group if one.cores}

    @cached_property
    def profiles(self) -> Mapping[str, Profile]:
        profiles = {profile.machine_id: profile for group in self._index for profile in group}
        unlisted = [profile.machine_id for profile in profiles.values() if not profile.stretches]
        return profiles | {m.machine_id: m.profile(self.step_s) for m in self._read(unlisted)}

    def _read(self, machine_ids: Sequence[str]) -> Iterator[Machine]:
        read_group = lru_cache(maxsize=1)(self._read_group)
        for machine_id in machine_ids:
            group, rows = self._places[machine_id]
            time_s, cpu_pct, *memory_pct = (values[rows].copy() for values in read_group(group))
            site, cores = self.sites.get(machine_id, ""), self.cores.get(machine_id)
            yield Machine(machine_id, time_s, cpu_pct, site, cores, *memory_pct)

    def _read_group(self, group: int) -> list[np.ndarray]:
        try:
            table = self._file.read_row_group(group, self._columns, use_threads=False)
        except (pa.ArrowException, OSError) as error:
            raise damaged(self._path, error) from error
        return [to_numpy(whole(table[name])) for name in self._columns]


def _read_index(
    path: Path, parquet: pq.FileMetaData, stored: Mapping[str, str]
) -> tuple[_Header, list[list[Profile]]]:
    try:
        header = msgspec.convert(stored, _Header, strict=False)
        index = msgspec.json.decode(header.index, type=list[list[Profile]])
    except msgspec.MsgspecError as error:
        raise damaged(path, error) from error
    rows = [parquet.row_group(group).num_rows for group in range(parquet.num_row_groups)]
    indexed_rows = [sum(profile.bins for profile in group) for group in index]
    # pyarrow copies metadata into the files that it derives, and adds this key.
    if rows != indexed_rows or "ARROW:schema" in stored:
        raise TraceError(
            f"{path} was rewritten by another program, so its index no longer holds: "
            "run `dcsim trace import` on it"
        )
    return header, index
