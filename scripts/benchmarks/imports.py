"""`dcsim trace import` beside pandas, polars and DuckDB, each as a whole process on all cores.

The job: read raw 2018 `machine_usage` rows, drop invalid values, average the CPU and the memory by
machine and bin, and write Parquet sorted by machine and time. Needs the `bench` extra and 3 GB in
the folder for temporary files. With DCSIM_FULL_SIZE=1 it also imports 247 M rows from a .tar.gz,
in 14 GB.
"""

import os
import sys
import tarfile
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb

from scripts.benchmarks.measuring import DCSIM, Cost, run

ARGUMENTS = "import sys; source, output, step = *sys.argv[1:3], int(sys.argv[3])"
PEERS = {
    "pandas": """
import pandas as pd
types = {"machine_id": "category", "time_s": "int32", "cpu_pct": "float32", "memory_pct": "float32"}
rows = pd.read_csv(source, header=None, usecols=range(4), names=list(types), dtype=types)
rows = rows[rows.cpu_pct.between(0, 100)]
rows["memory_pct"] = rows.memory_pct.where(rows.memory_pct.between(0, 100))
rows["machine_id"] = rows.machine_id.cat.reorder_categories(sorted(rows.machine_id.cat.categories))
rows["time_s"] = rows.time_s // step * step
bins = rows.groupby(["machine_id", "time_s"], observed=True, as_index=False).mean()
bins.to_parquet(output, index=False)
""",
    "polars": """
import polars as pl
schema = {"machine_id": pl.Categorical, "time_s": pl.Int32, "cpu_pct": pl.Float32}
schema |= {"memory_pct": pl.Float32} | dict.fromkeys("abcde", pl.String)
memory = pl.col("memory_pct")
(
    pl.scan_csv(source, has_header=False, quote_char=None, schema=schema)
    .filter(pl.col("cpu_pct").is_between(0, 100))
    .with_columns(pl.when(memory.is_between(0, 100)).then(memory))
    .group_by("machine_id", pl.col("time_s") // step * step)
    .agg(pl.col("cpu_pct").mean(), memory.mean())
    .sort("machine_id", "time_s")
    .sink_parquet(output, compression="snappy")
)
""",
    "DuckDB": """
import duckdb
columns = {"id": "text", "at_s": "int", "cpu": "float", "memory": "float"}
columns |= dict.fromkeys("abcde", "text")
duckdb.sql("set preserve_insertion_order = false; set enable_progress_bar = false")
duckdb.sql(
    f'''select id as machine_id, at_s // {step} * {step} as time_s, avg(cpu)::float as cpu_pct,
        avg(case when memory between 0 and 100 then memory end)::float as memory_pct
    from read_csv('{source}', header = false, auto_detect = false, quote = '', columns = {columns})
    where cpu between 0 and 100 group by all order by 1, 2'''
).write_parquet(output)
""",
}
LOAD_TEN = """
import sys
from trace_tools.series import Series
series = Series.open(sys.argv[1])
assert len(list(series.load(series.machine_ids[::400]))) == 10
"""


def show(case: str, tool: str, cost: Cost, remark: str = "") -> None:
    figures = f"{cost.wall_s:.2f} s | {cost.cpu_s:.2f} s | {cost.peak_mb:,.0f} MB"
    print(f"| {case} | {tool} | {figures} | {remark} |", flush=True)


def synth(path: Path, machines: int, length: str) -> Path:
    run(DCSIM, "trace", "synth", "--machines", machines, "--length", length, "-o", path)
    return path


def run_import(source: Path, step_s: int) -> tuple[Cost, Path]:
    output = source.with_name("dcsim.parquet")
    output.unlink(missing_ok=True)
    return run(DCSIM, "trace", "import", source, "--step", f"{step_s}s", "-o", output), output


def check_equal(ours: Path, theirs: Path) -> None:
    """Compare row by row. Peers may sum in float32, so means may differ in their last digits."""
    differing = duckdb.sql(
        f"""select count(*) from '{ours}' a positional join '{theirs}' b
        where (a.machine_id = b.machine_id and a.time_s = b.time_s
            and abs(a.cpu_pct - b.cpu_pct) < 1e-4
            and abs(a.memory_pct - b.memory_pct) < 1e-4) is not true"""
    ).fetchall()[0][0]
    if differing:
        raise SystemExit(f"{differing:,} rows of {theirs.name} differ from dcsim's")


def compare(case: str, source: Path, step_s: int, peers: Sequence[str] = tuple(PEERS)) -> Cost:
    case = f"{case}, {step_s} s bins"
    own, series = run_import(source, step_s)
    show(case, "dcsim", own)
    for peer in peers:
        output = source.with_name(f"{peer}.parquet")
        cost = run(sys.executable, "-c", ARGUMENTS + PEERS[peer], source, output, step_s)
        check_equal(series, output)
        show(case, peer, cost, f"{cost.wall_s / own.wall_s:.1f} × dcsim's time")
    return own


def order_by_time(source: Path) -> Path:
    ordered = source.with_name("by-time.csv")
    duckdb.sql(
        f"""copy (from read_csv('{source}', header = false, all_varchar = true)
        order by column1::int, hash(column0)) to '{ordered}' (header false)"""
    )
    source.unlink()
    return ordered


def full_size(folder: Path, gigabyte: Cost) -> None:
    raw, packed = synth(folder / "machine_usage.csv", 4_000, "172h"), folder / "usage.tar.gz"
    with tarfile.open(packed, "w:gz", compresslevel=1) as archive:
        archive.add(raw, raw.name)
    raw.unlink()
    cost, series = run_import(packed, 10)
    per_row = cost.wall_s / (4_000 * 172) / (gigabyte.wall_s / (400 * 192))
    show(
        "247.7 M rows in a .tar.gz, 10 s bins", "dcsim", cost, f"{per_row:.1f} × 1 GB's time a row"
    )
    show("Its series: load ten machines", "dcsim", run(sys.executable, "-c", LOAD_TEN, series))
    for options in ("--machines 10 --busiest", "--busiest"):
        cost = run(DCSIM, "trace", "select", series, *options.split())
        show(f"Its series: `select {options}`", "dcsim", cost)


def main() -> None:
    duckdb.sql("set enable_progress_bar = false")
    print("| Input | Tool | Time | CPU time | Peak memory | Compared |\n" + "|---" * 6 + "|")
    with TemporaryDirectory() as name:
        folder = Path(name)
        compare("5 MB, 138,240 rows", synth(folder / "small.csv", 16, "1d"), 300)
        official = synth(folder / "official.csv", 400, "8d")
        compare("1 GB, 27.6 M rows", official, 300)
        gigabyte = compare("1 GB, 27.6 M rows", official, 10)
        official.unlink()

        ordered = order_by_time(synth(folder / "many.csv", 40_000, "6910s"))
        cost, _ = run_import(ordered, 10)
        remark = f"{cost.wall_s / gigabyte.wall_s:.1f} × the official order's time"
        show("As many rows of 40,000 machines by time, 10 s bins", "dcsim", cost, remark)
        ordered.unlink()
        if os.environ.get("DCSIM_FULL_SIZE"):
            full_size(folder, gigabyte)
