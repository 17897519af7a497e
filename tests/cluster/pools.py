"""Small clusters and job tables that a test writes by hand. A tick is a minute."""

import numpy as np
import pandas as pd

from dcsim.api import load_policy, simulate
from dcsim.model.simulator import Simulator
from tests.cluster.cases import START_S
from tests.worlds import held_out, leaving, scenario
from trace_tools.job_table import JobTable


def pool(folder, machines, at, run, cores, changes=None, **columns):
    """Return a scenario of these machines, and of jobs that arrive `at` and `run` some minutes."""
    columns = {"instances": 1, "cores": cores, "duration_s": np.multiply(run, 60)} | columns
    columns = {key: np.broadcast_to(values, len(at)) for key, values in columns.items()}
    JobTable(START_S + np.multiply(at, 60), **columns).write(table := folder / "jobs.parquet")
    settings = {"tick": "1m", "sites": {"inventory": machines}, "arrivals.table": str(table)}
    return scenario("batch", **settings | (changes or {})).judged(fitted=False)


def play(played, policy, spare=None):
    """Return the finished batch. `spare` is [minutes, machines], and repeats."""
    policy = load_policy(policy, played) if isinstance(policy, str) else policy
    background = None if spare is None else leaving(played, spare)
    batch = Simulator(played, policy=policy).start(held_out(1), background)
    batch.run(policy)
    return batch


def starts(played, policy, spare=None):
    return play(played, policy, spare).own_jobs["start"].tolist()


def stored(played, policy, folder, **options):
    """Return a run's result, and its tables of decisions and ticks."""
    result = simulate(played, policy, out=folder / "run", decisions=True, force=True, **options)
    return result, *(pd.read_parquet(folder / f"run/{n}.parquet") for n in ("decisions", "ticks"))
