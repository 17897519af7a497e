"""Write an archive of small files in every stored format, with a released dcsim.

Usage: python -m tests.released.make PATH_OF_DCSIM OUT.tar.xz
"""

import json
import shutil
import signal
import subprocess
import sys
import tarfile
import tempfile
import time
from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd

HERE = "@HERE@"  # stands for the folder in the stored paths
CONFIG = """base = "regions"
tick = "10m"
episode = "6h"

[arrivals]
table = "jobs.parquet"

[links]
delay = "10m"
report_every = "10m"

[energy]
idle_w = 100
peak_w = 300
price = ["price.csv", 0.2]

[[outages]]
site = "oslo"
start = "2h"
duration = "1h"

[learning]
episodes = 120
stage1_episodes = 60
round_episodes = 2
validation_episodes = 1
updates_per_episode = 5
hidden = [4]
combiner_hidden = [4]
buffer = 100

[search]
generations = 60
population = 8
episodes = 2
"""
OWN = ["ours.toml", "--trace", "series.parquet"]
COMMANDS = {
    "simulate": ["simulate", *OWN, "-p", "overflow", "--episodes", "2", "--decisions"],
    "train": ["train", *OWN, "--runtime", "inline", "--checkpoint-every", "0s"],
    "compare": ["compare", *OWN, "-plocal", "-preserve", "--episodes", "8", "--seeds", "2"],
    "sweep": ["sweep", *OWN, "--vary", "links.cost=0,1", "-plocal", "-preserve", "--episodes", "8"],
}
UNDER_WAY = {
    "train": ".checkpoints/combiner-3*",
    "compare": "parts/*.part",
    "sweep": "parts/*.part",
}


def write_inputs():
    rng = np.random.default_rng(0)
    times = pd.date_range("2024-03-04", periods=3 * 48, freq="30min")
    hosts = {"a": "lima", "b": "lima", "c": "oslo", "d": "oslo", "holed": "oslo"}
    usage = pd.concat(
        pd.DataFrame({"host": host, "time": times, "cpu": rng.integers(20, 60, len(times))})
        .assign(site=site)
        .drop(range(50, 60) if host == "holed" else [])
        for host, site in hosts.items()
    )
    usage.to_csv("usage.csv", index=False)
    submitted = times[0] + pd.to_timedelta(np.sort(rng.integers(0, 3 * 86400, 200)), unit="s")
    jobs = {"cores": rng.integers(1, 40, 200), "duration_s": rng.integers(60, 9000, 200)}
    pd.DataFrame({"submit_time": submitted} | jobs).to_csv("jobs.csv", index=False)
    Path("price.csv").write_text("time,price\n07:00,0.3\n22:00,0.1\n")
    Path("ours.toml").write_text(CONFIG)


def main(dcsim, archive):
    def run(*arguments):
        return subprocess.run([dcsim, *arguments], check=True, stdout=subprocess.PIPE).stdout

    write_inputs()
    run("trace", "import", "usage.csv", "--step", "30m", "-o", "series.parquet")
    run("trace", "jobs", "jobs.csv", "-o", "jobs.parquet")
    run("keys", "--sites", "2", "-o", "keys")
    results = {kind: json.loads(run(*c, "-o", kind, "--json")) for kind, c in COMMANDS.items()}
    Path("results.json").write_text(json.dumps(results))
    for kind, sign in UNDER_WAY.items():
        out = Path(f"{kind}-unfinished")
        with subprocess.Popen([dcsim, *COMMANDS[kind], "-o", out]) as process:
            while not any(out.glob(sign)):
                time.sleep(0.002)
            process.send_signal(signal.SIGTERM)
        assert (out / "unfinished.json").exists(), "it finished too soon"

    for report in [*Path().glob("*/report"), *Path().glob("*/report.html")]:
        shutil.rmtree(report) if report.is_dir() else report.unlink()
    for file in [*Path().rglob("*.json"), *Path().rglob("*.toml")]:
        file.write_text(file.read_text().replace(str(Path.cwd()), HERE))
    with tarfile.open(archive, "w:xz") as tar:
        for entry in sorted(Path().iterdir()):
            tar.add(entry)


if __name__ == "__main__":
    paths = [Path(argument).absolute() for argument in sys.argv[1:]]
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        main(*paths)
