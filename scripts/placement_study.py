"""Print the tables under "Placement" in docs/results.md: `value-fit` against `fgd`.

python -m scripts.placement_study FOLDER

The node and pod lists that docs/validation.md names may lie anywhere under FOLDER.
"""

import argparse
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

from dcsim.model.cluster.value import VALUE_WEIGHTS
from scripts.validate import PUBLISHED_PCT, dcsim, find

LISTS, LOADS, EPISODES = list(PUBLISHED_PCT), (1.0, 1.3), 20
UNTRAINED = "value-fit:" + ",".join(f"{name}={own[0]}" for name, own in VALUE_WEIGHTS.items())


def against_fgd(
    machines: Path, table: Path, load: float, policies: list[str], *, workers: list[str]
) -> dict[str, Any]:
    """Return the rows of a comparison by their labels."""
    options = "--episodes", EPISODES, *workers, *(f"-p{text}" for text in ("fgd", *policies))
    settings = {"sites__inventory": machines, "arrivals__table": table, "arrivals__load": load}
    return {
        row["name"]: row for row in dcsim("compare", "packing", *options, **settings)["policies"]
    }


def allocated(row: Any) -> str:
    return f"{100 * row['metrics']['gpu_allocated']['mean']:.2f}"


def gain(row: Any) -> str:
    paired = row["metrics"]["gpu_allocated"]
    low, high = paired["vs_baseline_ci"]
    return f"{100 * paired['vs_baseline']:+.2f} ({100 * low:+.2f} to {100 * high:+.2f})"


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_header(*cells: str) -> None:
    print()
    print_row("Pods", "Load", *cells)
    print("|" + "---|" * (2 + len(cells)))


def study(folder: Path, work: Path, workers: list[str]) -> None:
    compare = partial(against_fgd, find(folder, "openb_node_list_gpu_node.csv"), workers=workers)
    tables, tuned = {pods: work / f"{pods}.parquet" for pods in LISTS}, {}
    print_header("`fgd`", "Untrained", "Fitted", "Untrained against `fgd`", "Fitted against `fgd`")
    for pods, table in tables.items():
        source = find(folder, f"openb_pod_list_{pods}.csv")
        dcsim("trace", "jobs", source, "--requests-only", "-o", table)
        for load in LOADS:
            rows = compare(table, load, [f"untrained={UNTRAINED}", "value-fit"])
            own, tuned[pods, load] = (
                (rows["untrained"], rows["value-fit"]),
                rows["value-fit"]["tuned"],
            )
            print_row(f"`{pods}`", load, *map(allocated, (rows["fgd"], *own)), *map(gain, own))

    print_header(*(f"Fitted to `{pods}`" for pods in LISTS))
    for pods, load in tuned:
        others = [f"{name}={text}" for name in LISTS if name != pods for text in tuned[name, load]]
        rows = compare(tables[pods], load, others)
        print_row(f"`{pods}`", load, *(gain(rows[name]) if name in rows else "" for name in LISTS))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--workers", type=int)
    arguments = parser.parse_args()
    workers = [f"--workers={arguments.workers}"] if arguments.workers else []
    with tempfile.TemporaryDirectory() as work:
        study(arguments.folder.absolute(), Path(work), workers)


if __name__ == "__main__":
    main()
