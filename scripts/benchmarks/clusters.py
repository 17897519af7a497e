"""Queues and packing on one core, and the time for ten times the machines and the jobs.

With DCSIM_TRACES naming the folder that `scripts.validate` takes, it also plays the public traces.
"""

import os
import tempfile
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path
from time import perf_counter
from typing import Any

import dcsim
from scripts.benchmarks.measuring import DCSIM, header, row, run

SIZES = (400, 4_000, 40_000)
SCALED: dict[tuple[str, str], Callable[[int], dict[str, Any]]] = {
    ("regions", "reserve"): lambda n: {"sites.machines": [n // 4] * 4, "episode": "6h"},
    ("fleet", "overflow"): lambda n: {"sites.machines": [n * 4 // 9, n // 3, n * 2 // 9]},
    ("packing", "fgd"): lambda n: {"sites.machines": n},
    ("batch", "easy"): lambda n: {"sites.cores": 8 * n, "episode": "1d"},
}


def timed(scenario: Any, policy: str, episodes: int | None, times: int) -> tuple[float, int]:
    """Return the least seconds of a whole call of `simulate`, and its jobs."""
    seconds = []
    for _ in range(times):
        started = perf_counter()
        jobs = dcsim.simulate(scenario, policy, episodes=episodes)["decisions"]
        seconds.append(perf_counter() - started)
    return min(seconds), jobs


def public_traces(folder: Path) -> None:
    def find(name: str) -> str:
        return str(next(folder.rglob(name)))

    header("Input", "Policy", "Jobs a second")
    with tempfile.TemporaryDirectory() as scratch:
        log, pods = f"{scratch}/log.parquet", f"{scratch}/pods.parquet"
        run(DCSIM, "trace", "jobs", find("KTH-SP2*.swf"), "-o", log)
        run(
            DCSIM,
            "trace",
            "jobs",
            find("openb_pod_list_default.csv"),
            "--requests-only",
            "-o",
            pods,
        )
        batch = dcsim.load_scenario("batch", None, {"arrivals.table": log, "sites.cores": 100})
        machines = {"sites.inventory": find("openb_node_list_gpu_node.csv")}
        packing = dcsim.load_scenario("packing", None, machines | {"arrivals.table": pods})
        for name, scenario, episodes, policies in (
            ("KTH", batch, None, ("fcfs", "sjf", "easy")),
            ("1,213 GPU machines", packing, 10, ("best-fit", "fgd", "value-fit")),
        ):
            for policy in policies:
                seconds, jobs = timed(scenario, policy, episodes, 7)
                row(name, f"`{policy}`", f"{jobs / seconds:,.0f}")


def main() -> None:
    if folder := os.environ.get("DCSIM_TRACES"):
        public_traces(Path(folder))
    header("Preset and policy", "Through", *(f"{size:,} machines" for size in SIZES))
    for (preset, policy), changes in SCALED.items():
        calls, commands = [], []
        for size in SIZES:
            scenario = dcsim.load_scenario(preset, overrides=changes(size))
            calls.append(timed(scenario, policy, 1, 1 if size == SIZES[-1] else 3)[0])
            options = [f"--set={key}={value}" for key, value in changes(size).items()]
            options += ["--episodes=1", "--runtime=inline", "-p", policy]
            commands.append(run(DCSIM, "simulate", preset, *options).wall_s)
        for through, times in {"Python": calls, "the command": commands}.items():
            later = (f"{b:.2f} s, {b / a:.1f}×" for a, b in pairwise(times))
            row(f"`{preset}`, `{policy}`", through, f"{times[0]:.3f} s", *later)
