"""Time and memory at ten times the machines, the jobs or the ticks."""

import tracemalloc
from typing import Any

import dcsim
from scripts.benchmarks.measuring import header, row

BASE = {"sites.machines": [100] * 4, "arrivals.load": 0.06, "episode": "10d"}
TENFOLD: dict[str, dict[str, Any]] = {
    "machines, the same jobs": {"sites.machines": [1000] * 4, "arrivals.load": 0.006},
    "jobs": {"arrivals.load": 0.6},
    "ticks": {"episode": "100d"},
}


def cost(changes: dict[str, Any]) -> tuple[float, float]:
    scenario = dcsim.load_scenario("regions", overrides=BASE | changes)
    tracemalloc.start()
    dcsim.simulate(scenario, "reserve", episodes=1)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return min(
        dcsim.simulate(scenario, "reserve", episodes=1)["seconds"] for _ in range(2)
    ), peak_bytes


def main() -> None:
    dcsim.simulate(dcsim.load_scenario("regions"), "reserve", episodes=1)  # load the compiled code
    seconds, memory = cost({})
    header("Ten times the", "Time", "Memory allocated")
    row("(400 machines, 10 days, load 0.06)", f"{seconds:.2f} s", f"{memory / 1e6:.0f} MB")
    for case, changes in TENFOLD.items():
        more_seconds, more_memory = cost(changes)
        row(case, f"{more_seconds / seconds:.1f} ×", f"{more_memory / memory:.1f} ×")
