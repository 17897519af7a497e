"""Samples in any order become sorted, binned machines, in bounded memory.

This is an external sort. Samples are gathered into runs, and each run goes to a scratch file
grouped by machine in the order of the ids. Neighbouring machines are then one slice of each run.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trace_tools.arrays import to_numpy
from trace_tools.machine import Machine

TIME_LIMIT_S = 2**32
SAMPLE = np.dtype([("time_s", np.uint32), ("cpu_pct", np.float32)])
RUN_SAMPLES = 2_000_000
BATCH_SAMPLES = 1_000_000


@dataclass(frozen=True)
class Samples:
    """`values[i]`, of type SAMPLE, was measured on machine `ids[machine[i]]`."""

    ids: pa.Array
    machine: np.ndarray
    values: np.ndarray


@dataclass(frozen=True)
class _Run:
    """Machine `codes[i]` has the samples `bounds[i]` to `bounds[i + 1]` of the scratch file."""

    codes: np.ndarray
    bounds: np.ndarray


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
        codes, rank = self._order()
        ids = self._ids.to_pylist()
        totals = np.zeros(len(ids), dtype=np.int64)
        for run in self._runs:
            totals[rank[run.codes]] += np.diff(run.bounds)
        batch_of = (np.cumsum(totals) - totals) // BATCH_SAMPLES
        cuts = np.append(np.unique(batch_of, return_index=True)[1], len(ids))
        run_cuts = np.array([np.searchsorted(rank[run.codes], cuts) for run in self._runs])
        for batch in range(len(cuts) - 1):
            first, last = cuts[batch : batch + 2]
            values = self._read_batch(run_cuts[:, batch : batch + 2], rank)
            ends = np.cumsum(totals[first:last])
            for code, own in zip(codes[first:last], np.split(values, ends[:-1]), strict=True):
                if len(own):
                    yield Machine(ids[code], *_bin_means(own, self._step_s))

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

    def _read_batch(self, run_cuts: np.ndarray, rank: np.ndarray) -> np.ndarray:
        """Read a slice of machines from each run, and group the samples by machine."""
        values, ranks, sizes = [], [], []
        for run, (first, last) in zip(self._runs, run_cuts.tolist(), strict=True):
            if first < last:
                bounds = run.bounds[first : last + 1]
                self._scratch.seek(bounds[0] * SAMPLE.itemsize)
                values.append(self._scratch.read((bounds[-1] - bounds[0]) * SAMPLE.itemsize))
                ranks.append(rank[run.codes[first:last]])
                sizes.append(np.diff(bounds))
        if not values:
            return np.empty(0, SAMPLE)
        joined = np.frombuffer(b"".join(values), np.uint64)
        return _sort_pieces(joined, np.concatenate(ranks), np.concatenate(sizes)).view(SAMPLE)


def _sort_pieces(values: np.ndarray, keys: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Reorder consecutive pieces of `values`, of the given sizes, stably by their keys."""
    order = np.argsort(keys, kind="stable")
    if len(keys) == len(values):
        return values.take(order)
    starts, sizes = (np.cumsum(sizes) - sizes)[order], sizes[order]
    positions = np.repeat(starts - (np.cumsum(sizes) - sizes), sizes)
    positions += np.arange(len(values))
    return values.take(positions)


def _bin_means(samples: np.ndarray, step_s: int) -> tuple[np.ndarray, np.ndarray]:
    bins = (samples["time_s"] // np.uint32(step_s)).astype(np.int64)
    first, last = bins.min(), bins.max()
    if last - first < 16 * len(bins):
        labels, slots = np.arange(first, last + 1), bins - first
    else:  # a slot for every bin would let one stray time take gigabytes
        labels, slots = np.unique(bins, return_inverse=True)
    counts = np.bincount(slots)
    sampled = np.flatnonzero(counts > 0)
    means = np.bincount(slots, weights=samples["cpu_pct"])[sampled] / counts[sampled]
    return labels[sampled] * step_s, means.astype(np.float32)
