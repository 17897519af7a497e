"""A small made-up company: its exports as pandas sees them, and as dcsim has imported them."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

import dcsim
from trace_tools.jobs.importer import import_jobs
from trace_tools.usage.importer import import_usage

TIMES = pd.date_range("2024-05-06", periods=6 * 96, freq="15min", tz="UTC")
SITES = {  # machines' cores, the services' mean CPU and peak hour, grams of CO2 a kWh
    "bergen": ([32] * 4 + [64] * 2, 20, 3, 30),
    "dallas": ([32] * 6 + [64] * 10, 45, 20, 450),
    "poznan": ([48] * 8, 35, 12, 700),
}
CONFIG = """base = "regions"
tick = "15m"

[arrivals]
table = "jobs.parquet"

[energy]
idle_w = 100
peak_w = 400
carbon = ["carbon.csv:bergen", "carbon.csv:dallas", "carbon.csv:poznan"]
"""


@dataclass
class Company:
    folder: Path
    usage: pd.DataFrame
    jobs: pd.DataFrame
    carbon: pd.DataFrame

    def __post_init__(self):
        folder = self.folder
        self.config, self.trace = folder / "ours.toml", folder / "series.parquet"
        self.arguments = self.config, "--trace", self.trace
        self.usage.to_parquet(folder / "usage.parquet", index=False)
        self.jobs.to_csv(folder / "jobs.csv", index=False)
        self.carbon.to_csv(folder / "carbon.csv", index_label="time")
        self.config.write_text(CONFIG)
        import_usage([folder / "usage.parquet"], self.trace, step_s=900)
        import_jobs([folder / "jobs.csv"], folder / "jobs.parquet")

    def scenario(self, **changes):
        overrides = {key.replace("__", "."): value for key, value in changes.items()}
        return dcsim.load_scenario(self.config, self.trace, overrides)

    def but(self, folder, **tables):
        own = {"usage": self.usage, "jobs": self.jobs, "carbon": self.carbon}
        return Company(folder, **own | tables)

    @property
    def services(self):
        """Cores in use, by time and site."""
        used = self.usage.cpu_pct / 100 * self.usage.cores
        return used.groupby([self.usage.time, self.usage.site]).sum().unstack()


def make_company(folder):
    """The services peak on the second day, and the jobs come from 01:00 to 03:00."""
    rng, usage = np.random.default_rng(0), []
    for site, (machines, level, peak_h, _) in SITES.items():
        shape = level * (1 + 0.3 * np.cos((TIMES.hour - peak_h) * np.pi / 12))
        shape = shape * np.where(TIMES.day == 7, 1.4, 1)
        for number, cores in enumerate(machines):
            cpu_pct = np.clip(shape + rng.normal(0, 2, len(TIMES)), 0, 100).round(1)
            rows = {"time": TIMES, "host": f"{site}-{number}", "site": site, "cores": cores}
            usage.append(pd.DataFrame(rows | {"cpu_pct": cpu_pct}))
    seconds = np.sort(86_400 * rng.integers(6, size=900) + rng.integers(3600, 3 * 3600, 900))
    jobs = {
        "submit_time": TIMES[0] + pd.to_timedelta(seconds, unit="s"),
        "site": rng.choice(list(SITES), 900, p=[0.2, 0.3, 0.5]),
        "cpus": rng.choice([1, 2, 4, 26], 900, p=[0.4, 0.3, 0.28, 0.02]),
        "duration_s": 900 * rng.integers(1, 12, 900),
    }
    swing = 1 + 0.5 * np.sin(np.arange(len(TIMES)) / 20)
    carbon = pd.DataFrame({site: about[3] * swing for site, about in SITES.items()}, TIMES)
    return Company(folder, pd.concat(usage, ignore_index=True), pd.DataFrame(jobs), carbon)
