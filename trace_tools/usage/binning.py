"""Samples in any order become sorted, binned machines, in bounded memory.

This is an external sort. Samples are gathered into runs, and each run goes to a scratch file
grouped by machine in the order of the ids. Neighbouring machines are then one slice of each run.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import pairwise
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trace_tools.arrays import to_arrow, to_numpy
from trace_tools.machine import Machine
from trace_tools.threads import map_ahead

FIELDS: dict[str, np.dtype] = {
    "time_s": np.dtype(np.uint32),
    "cpu_pct": np.dtype(np.float32),
    "memory_pct": np.dtype(np.float32),  # NaN where a sample has none
    "tag": np.dtype(np.uint64),  # see labels.py
}
TOLD_APART_SHARE = 0.05  # of a machine's samples; fewer are slips, such as an hour that came twice
RUN_SAMPLES = 2_000_000
BATCH_SAMPLES = 200_000


@dataclass(frozen=True)
class Samples:
    """`values[field][i]` was measured on machine `ids[machine[i]]`.

    `facts` has, for the site and the cores, the `distinct_pairs` of machine and cell.
    """

    ids: pa.Array
    machine: np.ndarray
    values: Mapping[str, np.ndarray]
    facts: Mapping[str, pa.Array] = field(default_factory=dict)


@dataclass(frozen=True)
class _Run:
    """Machine `codes[i]` has the samples `bounds[i]` to `bounds[i + 1]` of each field."""

    codes: np.ndarray
    bounds: np.ndarray
    fields: Mapping[str, tuple[int, np.dtype]]  # where each starts in the scratch file


@dataclass(frozen=True)
class _Batch:
    """Samples of neighbouring machines: `sizes[i]` in a row are those of `ids[machine[i]]`."""

    ids: list[str]
    values: Mapping[str, np.ndarray]
    machine: np.ndarray
    sizes: np.ndarray


@dataclass
class Repeats:
    """Samples that have the machine and second of an earlier one.

    `told_apart` has each machine in which many of them differ in their tags, and in which bits.
    """

    count: int = 0
    told_apart: dict[str, int] = field(default_factory=dict)


class Binner:
    """Takes samples through `add`, then gives each machine's bin means through `machines`."""

    def __init__(self, step_s: int, scratch: IO[bytes]) -> None:
        self._step_s = step_s
        self._scratch = scratch
        self._ids = pa.nulls(0, pa.string())  # a machine's code is its position here
        self._pending: list[Samples] = []
        self._pending_samples = 0
        self._runs: list[_Run] = []
        self._fields: set[str] = set()
        self.repeats = Repeats()  # of the machines given so far

    @property
    def machine_count(self) -> int:
        """The number of ids seen so far, also in rows that were skipped."""
        return len(self._ids)

    def add(self, samples: Samples) -> None:
        if len(samples.machine):
            self._pending.append(samples)
            self._pending_samples += len(samples.machine)
            self._fields.update(samples.values)
        if self._pending_samples >= RUN_SAMPLES:
            self._write_run()

    def machines(self) -> Iterator[Machine]:
        """Yield the machines that have samples, sorted by id."""
        self._write_run()
        if self._runs:
            for machines, repeats in map_ahead(self._bin_batch, self._batches()):
                self.repeats.count += repeats.count
                self.repeats.told_apart |= repeats.told_apart
                yield from machines

    def _order(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the codes in the order of their ids, and each code's place in that order."""
        codes = to_numpy(pc.sort_indices(self._ids)).astype(np.int32)
        rank = np.empty(len(codes), dtype=np.min_scalar_type(len(codes)))
        rank[codes] = np.arange(len(codes))
        return codes, rank

    def _write_run(self) -> None:
        if not self._pending:
            return
        pending, self._pending, self._pending_samples = self._pending, [], 0
        known = len(self._ids)
        encoded = pa.concat_arrays([self._ids, *(s.ids for s in pending)]).dictionary_encode()
        self._ids = encoded.dictionary
        codes, rank = self._order()
        ends = np.cumsum([len(samples.ids) for samples in pending])
        own_ranks = np.split(rank[to_numpy(encoded.indices)[known:]], ends[:-1])
        ranks = np.concatenate([r.take(s.machine) for r, s in zip(own_ranks, pending, strict=True)])

        starts = np.append(0, np.flatnonzero(ranks[1:] != ranks[:-1]) + 1)
        ranks, sizes = ranks[starts], np.diff(starts, append=len(ranks))
        counts = np.bincount(ranks, weights=sizes).astype(np.int64)
        present = np.flatnonzero(counts)
        in_order, fields = _piece_sorter(ranks, sizes), {}
        for name in self._fields:
            values = [
                s.values[name] if name in s.values else _blank(name, len(s.machine))
                for s in pending
            ]
            joined = in_order(np.concatenate(values))
            fields[name] = self._scratch.tell(), joined.dtype
            self._scratch.write(joined.data)
        self._runs.append(_Run(codes[present], np.cumsum(np.append(0, counts[present])), fields))

    def _batches(self) -> Iterator[_Batch]:
        """Read the machines back in the order of their ids, about BATCH_SAMPLES at a time."""
        codes, rank = self._order()
        ids = self._ids.take(to_arrow(codes)).to_pylist()
        totals = np.zeros(len(ids), dtype=np.int64)
        for run in self._runs:
            totals[rank[run.codes]] += np.diff(run.bounds)
        batch_of = (np.cumsum(totals) - totals) // BATCH_SAMPLES
        cuts = np.append(np.unique(batch_of, return_index=True)[1], len(ids)).tolist()
        run_cuts = [np.searchsorted(rank[run.codes], cuts) for run in self._runs]
        for number, (first, last) in enumerate(pairwise(cuts)):
            pieces, machine, sizes = [], [], []
            for run, own_cuts in zip(self._runs, run_cuts, strict=True):
                start, end = own_cuts[number : number + 2]
                if start < end:
                    pieces.append((run, int(run.bounds[start]), int(run.bounds[end])))
                    machine.append(rank[run.codes[start:end]] - first)
                    sizes.append(np.diff(run.bounds[start : end + 1]))
            if pieces:
                values = {name: self._read(name, pieces) for name in self._fields}
                yield _Batch(ids[first:last], values, *map(np.concatenate, (machine, sizes)))

    def _read(self, name: str, pieces: list[tuple[_Run, int, int]]) -> np.ndarray:
        chunks = []
        for run, start, end in pieces:
            if name in run.fields:
                offset, kind = run.fields[name]
                self._scratch.seek(offset + start * kind.itemsize)
                chunks.append(
                    np.frombuffer(self._scratch.read((end - start) * kind.itemsize), kind)
                )
            else:
                chunks.append(_blank(name, end - start))
        return np.concatenate(chunks)

    def _bin_batch(self, batch: _Batch) -> tuple[list[Machine], Repeats]:
        """Number the bins of all the machines in one row, machine after machine, and average."""
        bins = batch.values["time_s"] // np.uint32(self._step_s)
        first = int(bins.min())
        starts = np.arange(len(batch.ids) + 1) * (int(bins.max()) - first + 1)
        keys = np.repeat(starts[batch.machine] - first, batch.sizes)
        keys += bins
        shares = [batch.values[name] for name in ("cpu_pct", "memory_pct") if name in batch.values]
        keys, (cpu_pct, *memory_pct) = _means(keys, int(starts[-1]), shares)
        cuts = np.searchsorted(keys, starts)
        time_s = (keys - np.repeat(starts[:-1] - first, np.diff(cuts))) * self._step_s
        machines = [
            Machine(
                machine_id,
                time_s[start:end],
                cpu_pct[start:end],
                memory_pct=memory_pct[0][start:end] if memory_pct else None,
            )
            for machine_id, (start, end) in zip(batch.ids, pairwise(cuts.tolist()), strict=True)
            if start < end
        ]
        return machines, _repeats(batch) if len(keys) < len(bins) else Repeats()


def stored_type(name: str, values: np.ndarray) -> np.dtype:
    """Whole percents take a byte."""
    return (
        np.dtype(np.uint8) if name.endswith("_pct") and values.dtype.kind == "i" else FIELDS[name]
    )


def _blank(name: str, samples: int) -> np.ndarray:
    return np.full(samples, np.nan if FIELDS[name].kind == "f" else 0, FIELDS[name])


def _piece_sorter(keys: np.ndarray, sizes: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """Return what reorders consecutive pieces of the given sizes, stably by their keys."""
    if sizes.sum() <= 64 * len(keys):  # too short to be worth copying one by one
        rows = np.argsort(np.repeat(keys, sizes), kind="stable")
        return lambda values: values.take(rows)
    order = np.argsort(keys, kind="stable")
    pieces = list(zip(sizes.cumsum()[order].tolist(), sizes[order].tolist(), strict=True))
    return lambda values: np.concatenate([values[end - size : end] for end, size in pieces])


def _means(
    keys: np.ndarray, limit: int, columns: list[np.ndarray]
) -> tuple[np.ndarray, list[np.ndarray]]:
    """Return the distinct keys, which are below `limit`, and each one's mean in each column."""
    if limit > 8 * len(keys):  # a slot for every key would let one stray time take gigabytes
        distinct, slots = np.unique(keys, return_inverse=True)
        return distinct, _means(slots, len(distinct), columns)[1]
    counts = np.bincount(keys)
    distinct = np.flatnonzero(counts > 0)
    if len(distinct) == len(keys):  # each is its own mean
        rows = np.empty(len(counts), np.int32)
        rows[keys] = np.arange(len(keys), dtype=np.int32)
        rows = rows[distinct]
        return distinct, [values.take(rows).astype(np.float32, copy=False) for values in columns]
    means = []
    for values in columns:
        mean = np.bincount(keys, weights=values)[distinct] / counts[distinct]
        if np.isnan(mean).any():
            known = ~np.isnan(values)
            sums, own_counts = (
                np.bincount(keys, w)[distinct] for w in (np.nan_to_num(values), known)
            )
            mean = sums / np.where(own_counts > 0, own_counts, np.nan)
        means.append(mean.astype(np.float32))
    return distinct, means


def _repeats(batch: _Batch) -> Repeats:
    time_s = batch.values["time_s"]
    first_s = int(time_s.min())
    span_s = int(time_s.max()) - first_s + 1
    kind = np.uint32 if span_s * len(batch.ids) < 2**32 else np.uint64  # which sorts slower
    keys = np.repeat((batch.machine.astype(np.int64) * span_s).astype(kind), batch.sizes)
    keys += time_s - np.uint32(first_s)
    rising = np.sort(keys)
    repeats = Repeats(int(np.count_nonzero(rising[1:] == rising[:-1])))
    if repeats.count and "tag" in batch.values:
        tags = batch.values["tag"][np.argsort(keys, kind="stable")]
        bits = np.where(rising[1:] == rising[:-1], tags[1:] ^ tags[:-1], 0)
        machine = (rising // span_s).astype(np.intp)
        samples = np.bincount(machine)
        told = np.bincount(machine[1:], bits > 0, len(samples))
        for code in np.flatnonzero(told > TOLD_APART_SHARE * samples)[:1].tolist():
            repeats.told_apart[batch.ids[code]] = int(
                np.bitwise_or.reduce(bits[machine[1:] == code])
            )
    return repeats
