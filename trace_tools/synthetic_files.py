"""A synthetic trace on disk: as a series file, or as raw rows like the 2018 `machine_usage`."""

from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryFile

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trace_tools.atomic import atomic_output
from trace_tools.errors import TraceError
from trace_tools.machine import Machine
from trace_tools.series_file import write_series
from trace_tools.synthetic import SyntheticSeries

PASSES = 9
ENDINGS = 4_096

Progress = Callable[[float, float], None]


def write_synthetic(
    path: Path, series: SyntheticSeries, *, force: bool, progress: Progress
) -> None:
    """Write the form that the file's name asks for."""
    write = {".parquet": _write_parquet, ".csv": _write_csv}.get(path.suffix.lower())
    if write is None:
        raise TraceError(f"end the name {path} in .parquet for a series, or in .csv for raw rows")
    with atomic_output(path, force=force) as partial:
        write(partial, series, progress)


def _write_parquet(path: Path, series: SyntheticSeries, progress: Progress) -> None:
    def machines() -> Iterator[Machine]:
        for done, machine in enumerate(series.load(series.machine_ids)):
            progress(done, len(series.machine_ids))
            yield machine

    write_series(path, machines(), step_s=series.step_s, source=series.source)


def _write_csv(path: Path, series: SyntheticSeries, progress: Progress) -> None:
    """Write a row for each bin, in the official order.

    The official file goes through all machines nine times. Each pass gives a ninth of a
    machine's samples, sorted by time and spanning the whole trace.
    """
    rng = np.random.default_rng(series.seed)
    machines, ticks = len(series.machine_ids), len(series.time_s)
    times = pa.array(series.time_s).cast(pa.string())
    percents = pa.array(np.arange(101)).cast(pa.string())
    endings = _other_columns(rng)
    pass_of_tick = rng.permutation(ticks) % PASSES
    shifts = rng.integers(ticks, size=machines)

    # Machines are made once, and wait on disk between passes at a byte a sample.
    with TemporaryFile(dir=path.parent) as kept, path.open("wb") as file:
        for done, machine in enumerate(series.load(series.machine_ids)):
            kept.write(machine.cpu_pct.astype(np.uint8).data)
            progress(done, (PASSES + 1) * machines)
        for number in range(PASSES):
            kept.seek(0)
            in_pass = pass_of_tick == number
            for done, machine_id in enumerate(series.machine_ids):
                cpu_pct = np.frombuffer(kept.read(ticks), dtype=np.uint8)
                own = np.flatnonzero(np.roll(in_pass, shifts[done]))
                ending = endings.take(rng.integers(ENDINGS, size=len(own)))
                cells = machine_id, times.take(own), percents.take(cpu_pct[own]), ending
                file.write(_characters(pc.binary_join_element_wise(*cells, ",")))
                progress((number + 1) * machines + done, (PASSES + 1) * machines)


def _other_columns(rng: np.random.Generator) -> pa.Array:
    """Make ends of rows: memory, two mostly empty columns, network, and disk with its markers."""

    def ending() -> str:
        rare = f"{rng.uniform(1, 9):.2f},{rng.integers(2)}" if rng.random() < 0.2 else ","
        disk = rng.choice([-1, 101]) if rng.random() < 0.01 else rng.integers(1, 12)
        network = f"{rng.uniform(30, 55):.2f},{rng.uniform(22, 45):.2f}"
        return f"{rng.integers(75, 98)},{rare},{network},{disk}\n"

    return pa.array([ending() for _ in range(ENDINGS)])


def _characters(lines: pa.Array) -> pa.Buffer:
    _, offsets, characters = lines.buffers()
    return characters[: np.frombuffer(offsets, dtype=np.int32)[len(lines)]]
