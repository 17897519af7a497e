"""Samples in any order become sorted, binned machines, in bounded memory.

This is an external sort. Samples are gathered into runs, and each run goes to a scratch file
grouped by machine in the order of the ids. Neighbouring machines are then one slice of each run.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import pairwise
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trace_tools.arrays import to_arrow, to_numpy
from trace_tools.machine import Machine
from trace_tools.threads import map_ahead

SAMPLE = np.dtype([("time_s", np.uint32), ("cpu_pct", np.float32)])
RUN_SAMPLES = 2_000_000
BATCH_SAMPLES = 200_000


@dataclass(frozen=True)
class Samples:
    """`values[i]`, of type SAMPLE, was measured on machine `ids[machine[i]]`.

    `facts` has, for the site and the cores, the `distinct_pairs` of machine and cell.
    """

    ids: pa.Array
    machine: np.ndarray
    values: np.ndarray
    facts: Mapping[str, pa.Array] = field(default_factory=dict)


@dataclass(frozen=True)
class _Run:
    """Machine `codes[i]` has the samples `bounds[i]` to `bounds[i + 1]` of the scratch file."""

    codes: np.ndarray
    bounds: np.ndarray


@dataclass(frozen=True)
class _Batch:
    """Samples of neighbouring machines: `sizes[i]` in a row are those of `ids[machine[i]]`."""

    ids: list[str]
    samples: bytes
    machine: np.ndarray
    sizes: np.ndarray


class Binner:
    """Takes samples through `add`, then gives each machine's bin means through `machines`."""

    def __init__(self, step_s: int, scratch: IO[bytes]) -> None:
        self._step_s = step_s
        self._scratch = scratch
        self._ids = pa.nulls(0, pa.string())  # a machine's code is its position here
        self._pending: list[Samples] = []
        self._pending_samples = 0
        self._runs: list[_Run] = []

    @property
    def machine_count(self) -> int:
        """The number of ids seen so far, also in rows that were skipped."""
        return len(self._ids)

    def add(self, samples: Samples) -> None:
        if len(samples.values):
            self._pending.append(samples)
            self._pending_samples += len(samples.values)
        if self._pending_samples >= RUN_SAMPLES:
            self._write_run()

    def machines(self) -> Iterator[Machine]:
        """Yield the machines that have samples, sorted by id."""
        self._write_run()
        if self._runs:
            for machines in map_ahead(self._bin_batch, self._batches()):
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
        values = np.concatenate([samples.values.view(np.uint64) for samples in pending])

        starts = np.append(0, np.flatnonzero(ranks[1:] != ranks[:-1]) + 1)
        ranks, sizes = ranks[starts], np.diff(starts, append=len(values))
        counts = np.bincount(ranks, weights=sizes).astype(np.int64)
        present = np.flatnonzero(counts)
        written = self._scratch.tell() // SAMPLE.itemsize
        self._runs.append(_Run(codes[present], np.cumsum(np.append(written, counts[present]))))
        self._scratch.write(_sort_pieces(values, ranks, sizes).data)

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
            chunks, machine, sizes = [], [], []
            for run, own_cuts in zip(self._runs, run_cuts, strict=True):
                start, end = own_cuts[number : number + 2]
                bounds = run.bounds[start : end + 1]
                self._scratch.seek(bounds[0] * SAMPLE.itemsize)
                chunks.append(self._scratch.read((bounds[-1] - bounds[0]) * SAMPLE.itemsize))
                machine.append(rank[run.codes[start:end]] - first)
                sizes.append(np.diff(bounds))
            if samples := b"".join(chunks):
                yield _Batch(ids[first:last], samples, *map(np.concatenate, (machine, sizes)))

    def _bin_batch(self, batch: _Batch) -> list[Machine]:
        """Number the bins of all the machines in one row, machine after machine, and average."""
        samples = np.frombuffer(batch.samples, SAMPLE)
        bins = samples["time_s"] // np.uint32(self._step_s)
        first = int(bins.min())
        starts = np.arange(len(batch.ids) + 1) * (int(bins.max()) - first + 1)
        keys = np.repeat(starts[batch.machine] - first, batch.sizes)
        keys += bins
        keys, cpu_pct = _means(keys, int(starts[-1]), samples["cpu_pct"])
        cuts = np.searchsorted(keys, starts)
        time_s = (keys - np.repeat(starts[:-1] - first, np.diff(cuts))) * self._step_s
        return [
            Machine(machine_id, time_s[start:end], cpu_pct[start:end])
            for machine_id, (start, end) in zip(batch.ids, pairwise(cuts.tolist()), strict=True)
            if start < end
        ]


def _sort_pieces(values: np.ndarray, keys: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Reorder consecutive pieces of `values`, of the given sizes, stably by their keys."""
    if len(values) <= 64 * len(keys):  # too short to be worth copying one by one
        return values.take(np.argsort(np.repeat(keys, sizes), kind="stable"))
    order = np.argsort(keys, kind="stable")
    pieces = zip(sizes.cumsum()[order].tolist(), sizes[order].tolist(), strict=True)
    return np.concatenate([values[end - size : end] for end, size in pieces])


def _means(keys: np.ndarray, limit: int, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct keys, which are below `limit`, and the mean of each one's values."""
    if limit > 8 * len(keys):  # a slot for every key would let one stray time take gigabytes
        distinct, slots = np.unique(keys, return_inverse=True)
        return distinct, _means(slots, len(distinct), values)[1]
    counts = np.bincount(keys)
    distinct = np.flatnonzero(counts > 0)
    means = np.bincount(keys, weights=values)[distinct] / counts[distinct]
    return distinct, means.astype(np.float32)
