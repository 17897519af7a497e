"""Kill a site, the combiner or the launcher at random moments, and check every run's digest.

python -m scripts.faults [KILLS]
"""

import random
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from tests.launching import Launch, rounds_saved, wait_for

TRAIN = ["train", "thesis", "--episodes", 800, "--checkpoint-every", "0s", "--json"]
ROUNDS, STAGE_2, ROUND_S = 40, 30, 0.08
KILLS_A_RUN = 5
VICTIMS = ("the combiner", "site 0", "site 1", "the launcher")


def faulty_run(folder: Path, rng: random.Random, kills: Counter[tuple[str, int]]) -> str:
    """Each `finish` also checks that no process and no temporary file is left."""
    moments = rng.sample(range(1, STAGE_2), 3) + rng.sample(range(STAGE_2, ROUNDS - 3), 2)
    launch, killed = Launch(*TRAIN, "-o", folder), set()
    for moment in sorted(moments):
        wait_for(lambda: rounds_saved(folder) >= moment, "a checkpoint")  # noqa: B023
        wait_for(lambda: len(set(launch.workers()) - killed) == 3, "a restart")  # noqa: B023
        time.sleep(rng.uniform(0, ROUND_S))
        victim, workers = rng.randrange(len(VICTIMS)), launch.workers()
        kills[VICTIMS[victim], 1 + (rounds_saved(folder) >= STAGE_2)] += 1
        [*workers, launch.launcher][victim].kill()
        killed.update(workers)
        if VICTIMS[victim] == "the launcher":
            with launch:
                launch.finish()
            launch = Launch("resume", folder, "--json")
    with launch:
        status, result, errors = launch.finish()
    assert status == 0, errors
    hidden = [path.name for path in folder.iterdir() if path.name.startswith((".", "unfinished"))]
    assert hidden == [".dcsim-files.json"], hidden
    return result["digest"]


def main(wanted: int) -> None:
    rng, kills = random.Random(0), Counter[tuple[str, int]]()
    with tempfile.TemporaryDirectory() as folder:
        with Launch(*TRAIN, "-o", Path(folder, "whole")) as launch:
            digest = launch.finish()[1]["digest"]
        for run in range(-(-wanted // KILLS_A_RUN)):
            assert faulty_run(Path(folder, str(run)), rng, kills) == digest
            print(f"{kills.total()} kills: the digest is still {digest[:16]}", flush=True)
    for (victim, stage), count in sorted(kills.items()):
        print(f"{victim} in stage {stage}: {count}")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 50)
