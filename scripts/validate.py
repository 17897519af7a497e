"""Print the tables of docs/validation.md, and fail if a result misses its target.

python -m scripts.validate FOLDER

The files that the page names may lie anywhere under FOLDER.
"""

import argparse
import gzip
import hashlib
import io
import json
import math
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from dcsim.cli.main import main as command_line

LOGS = {  # the file, its processors, and what its submit times are divided by
    "KTH": ("KTH-SP2.swf", 100, 1),
    "NASA": ("NASA-iPSC-1993-3.1-cln.swf.gz", 128, 2),
}
STARTS = {  # `starts_hash` of the other simulators' starts
    ("KTH", "fcfs"): "2f5331c736cc15f6",
    ("KTH", "sjf"): "094be5f8c4e49f74",
    ("KTH", "easy"): "52c8d8951900dc00",
    ("NASA", "fcfs"): "4c97bc8685783251",
    ("NASA", "easy"): "f9ebc1cbc63fb5b9",
}
PLACEMENTS = {"random-fit": 0.5, "dot-product": 0.8, "best-fit": 0.5, "fgd": 0.5}  # points allowed
PUBLISHED_PCT = {  # under each placement, and under `fgd` at a load of 1.0
    "default": (87.47, 90.85, 93.08, 95.39, 95.23),
    "cpu200": (83.77, 87.70, 92.40, 95.04, 94.82),
    "gpushare100": (79.44, 82.42, 85.01, 86.90, 86.64),
    "gpuspec33": (86.46, 89.14, 93.09, 94.55, 87.84),
}
DEFERRED_KG = {"germany": (49_578.91, 42_564.31), "britain": (33_714.71, 28_707.32)}
ROOM_FOR_ALL = """
tick = "30m"
sites.inventory = [{ cores = 1000 }]
background.source = "none"
service.kind = "queued"
energy = { idle_w = 0, peak_w = 1_000_000, forecast = "exact" }
"""
SERVERS_AND_LOADS = ((1, 0.6), (4, 0.8), (32, 0.9))
SERVICE_S = 300
ERLANG_TOLERANCE = 0.05


class Row(NamedTuple):
    cells: list[str]
    met: bool


def dcsim(*arguments: object, **settings: object) -> Any:
    """Run a command and return its JSON. `sites__cores=8` is `--set sites.cores=8`."""
    sets = [f"--set={key.replace('__', '.')}={value}" for key, value in settings.items()]
    with redirect_stdout(io.StringIO()) as printed, redirect_stderr(io.StringIO()):
        command_line([*map(str, arguments), *sets, "--json"], standalone_mode=False)
    return json.loads(printed.getvalue())


def find(folder: Path, name: str) -> Path:
    return next(folder.rglob(name), None) or sys.exit(f"{folder} has no {name}")


def means(comparison: Any, metric: str) -> list[float]:
    return [policy["metrics"][metric]["mean"] for policy in comparison["policies"]]


def beside(found: Iterable[float], expected: Iterable[float], digits: int) -> list[str]:
    pairs = zip(found, expected, strict=True)
    return [f"{ours:,.{digits}f} ({theirs:,.{digits}f})" for ours, theirs in pairs]


def starts_hash(starts_s: Any) -> str:
    return hashlib.sha256(np.asarray(starts_s, "<i8").tobytes()).hexdigest()[:16]


def import_log(folder: Path, work: Path, log: str) -> Path:
    name, _, divisor = LOGS[log]
    source, table = find(folder, name), work / f"{log}.parquet"
    if divisor > 1:
        lines = gzip.decompress(source.read_bytes()).decode().splitlines()
        jobs = [line.split() for line in lines if line.strip() and not line.startswith(";")]
        sooner = (" ".join([job, str(int(at) // divisor), *rest]) for job, at, *rest in jobs)
        (source := work / f"{log}.swf").write_text("\n".join(sooner) + "\n")
    dcsim("trace", "jobs", source, "-o", table)
    return table


def replay(table: Path, log: str, order: str) -> tuple[Any, pd.Series]:
    """Return a run's result, and each job's start in the log's order."""
    out, settings = table.with_name(f"{log}-{order}"), {"sites__cores": LOGS[log][1]}
    options = "-p", order, "--decisions", "-o", out
    result = dcsim("simulate", "batch", *options, arrivals__table=table, **settings)
    return result, pd.read_parquet(out / "decisions.parquet").sort_values("job")["start_s"]


def queues(folder: Path, work: Path) -> Iterator[Row]:
    """| Log | Jobs | Order | Mean wait, s | Slowdown | Hash of the starts |"""
    tables = {log: import_log(folder, work, log) for log in LOGS}
    for (log, order), expected in STARTS.items():
        result, starts_s = replay(tables[log], log, order)
        figures = [f"{result[key]:,.4f}" for key in ("wait_mean_s", "slowdown")]
        cells = [log, f"{len(starts_s):,}", f"`{order}`", *figures, starts_hash(starts_s)]
        yield Row(cells, starts_hash(starts_s) == expected)


def packing(folder: Path, work: Path, episodes: int = 10) -> Iterator[Row]:
    """| Pods | `random-fit` | `dot-product` | `best-fit` | `fgd` | `fgd` at a load of 1.0 |"""
    machines = find(folder, "openb_node_list_gpu_node.csv")
    for pods, published in PUBLISHED_PCT.items():
        source, table = find(folder, f"openb_pod_list_{pods}.csv"), work / f"{pods}.parquet"
        dcsim("trace", "jobs", source, "--requests-only", "-o", table)
        settings = {"sites__inventory": machines, "arrivals__table": table}
        options = "packing", "--episodes", episodes
        policies = [f"-p{name}" for name in PLACEMENTS]
        shares = means(dcsim("compare", *options, *policies, **settings), "gpu_allocated")
        lighter = dcsim("simulate", *options, "-pfgd", arrivals__load=1.0, **settings)
        found = 100 * np.array([*shares, lighter["gpu_allocated"]])
        cells = beside(found, published, 2)
        allowed = [*PLACEMENTS.values(), PLACEMENTS["fgd"]]
        yield Row([f"`{pods}`", *cells], bool(np.all(abs(found - published) <= allowed)))


def deferral(folder: Path, work: Path) -> Iterator[Row]:
    """| Grid | `local`, kg | `greenest-hour`, kg | Saved |"""
    config, table = work / "deferral.toml", work / "deferral.parquet"
    config.write_text(ROOM_FOR_ALL)
    dcsim("trace", "jobs", find(folder, "deferral_jobs.csv"), "-o", table)
    for grid, expected in DEFERRED_KG.items():
        carbon = find(folder, f"carbon_{grid}_2020.csv")
        settings = {"arrivals__table": table, "energy__carbon": carbon}
        found = means(dcsim("compare", config, "-plocal", "-pgreenest-hour", **settings), "co2_kg")
        cells = beside(found, expected, 2)
        saved = f"{1 - found[1] / found[0]:.3%}"
        yield Row([grid.title(), *cells, saved], np.allclose(found, expected, rtol=1e-4, atol=0))


def erlang_c(servers: int, load: float) -> float:
    """Return the share of the jobs that wait in an M/M/c queue."""
    terms = [(servers * load) ** n / math.factorial(n) for n in range(servers + 1)]
    return terms[-1] / (terms[-1] + (1 - load) * sum(terms[:-1]))


def erlang(folder: Path, work: Path, jobs: int = 2_000_000) -> Iterator[Row]:
    """| Cores | Load | Mean wait, s | p95 wait, s |"""
    for servers, load in SERVERS_AND_LOADS:
        arrivals = {"classes": [], "cores": 1, "duration": f"{SERVICE_S}s", "load": load}
        settings = {f"arrivals__{key}": value for key, value in arrivals.items()}
        settings |= {"arrivals__daily_swing": 0, "sites__cores": servers, "warmup": "1d"}
        episodes = math.ceil(jobs / (14 * 86_400 * servers * load / SERVICE_S))
        result = dcsim("simulate", "batch", "-pfcfs", "--episodes", episodes, **settings)
        waiting, drain_s = erlang_c(servers, load), SERVICE_S / (servers * (1 - load))
        expected = [waiting * drain_s, math.log(waiting / 0.05) * drain_s]
        found = [result["wait_mean_s"], result["wait_p95_s"]]
        cells = beside(found, expected, 1)
        yield Row([str(servers), str(load), *cells], np.allclose(found, expected, ERLANG_TOLERANCE))


def print_table(check: Callable[[Path, Path], Iterator[Row]], folder: Path, work: Path) -> bool:
    header, met = str(check.__doc__), True
    print(header, "|" + "---|" * (header.count("|") - 1), sep="\n")
    for row in check(folder, work):
        print("|", " | ".join(row.cells), "|" if row.met else "| MISSED", flush=True)
        met &= row.met
    print()
    return met


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder.absolute()
    with tempfile.TemporaryDirectory() as work:
        met = [
            print_table(each, folder, Path(work)) for each in (queues, packing, deferral, erlang)
        ]
    sys.exit(0 if all(met) else "Some results missed their targets.")


if __name__ == "__main__":
    main()
