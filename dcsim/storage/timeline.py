"""What happened at each tick, and to each job, stored as the batches finish."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from dcsim.model.records import LOCAL, NONE, OFFLOADED, OUTCOMES, REJECTED, TICK
from dcsim.runtime.messages import Scores
from dcsim.scenario.config import Config
from dcsim.scenario.recorded import RecordedArrivals
from dcsim.scenario.scenario import Scenario
from dcsim.scenario.streams import Purpose
from dcsim.storage.tables import as_table, with_site_names


@contextmanager
def recorder(
    folder: Path, scenario: Scenario, decisions: bool
) -> Iterator[Callable[[Scores], None]]:
    """Yield a listener that writes ticks.parquet and, if asked, decisions.parquet."""
    writers: dict[str, pq.ParquetWriter] = {}
    first = 0

    def write(name: str, columns: dict[str, np.ndarray]) -> None:
        table = as_table(with_site_names(columns, scenario.config.site_names))
        if name not in writers:
            writers[name] = stack.enter_context(pq.ParquetWriter(folder / name, table.schema))
        writers[name].write_table(table)

    def record(scores: Scores) -> None:
        nonlocal first
        log, jobs = scores.log, scores.jobs
        assert log is not None
        assert jobs is not None
        starts_s = [scenario.start_s(Purpose.TEST, first + i) for i in range(len(log))]
        write("ticks.parquet", tick_columns(scenario.config, first, starts_s, log, jobs))
        if decisions:
            write("decisions.parquet", decision_columns(scenario, first, starts_s, jobs))
        first += len(log)

    with ExitStack() as stack:
        yield record


def tick_columns(
    config: Config, first_episode: int, starts_s: list[int], log: np.ndarray, jobs: np.ndarray
) -> dict[str, np.ndarray]:
    """Return a row for each episode, site and tick. A job counts where and when it arrived."""
    episode, site, tick = np.indices(log.shape, np.int32).reshape(3, -1)
    row = np.ravel_multi_index((jobs["episode"], jobs["origin"], jobs["tick"]), log.shape)
    work = jobs["cores"].astype(float) * jobs["duration"] * config.tick_s / 3600

    def counted(which: np.ndarray | slice) -> np.ndarray:
        return np.bincount(row[which], minlength=log.size).astype(np.int32)

    return {
        "episode": first_episode + episode,
        "site": site,
        "tick": tick,
        "time_s": np.take(starts_s, episode) + tick * np.int64(config.tick_s),
        **{f"{name}_cores": log[name].ravel() for name in TICK.names or ()},
        "arrived": counted(slice(None)),
        "local": counted(jobs["outcome"] == LOCAL),
        "offloaded": counted(jobs["outcome"] == OFFLOADED),
        "lost": counted(jobs["outcome"] >= REJECTED),
        "work_served": np.bincount(row, work * jobs["served"], log.size).astype(float),
        "job_reward": np.bincount(row, jobs["reward"], log.size).astype(float),
    }


def decision_columns(
    scenario: Scenario, first_episode: int, starts_s: list[int], jobs: np.ndarray
) -> dict[str, np.ndarray]:
    """Return a row for each job."""
    jobs = jobs.take(np.lexsort((jobs["tick"], jobs["episode"])))
    return {
        "episode": first_episode + jobs["episode"],
        "tick": jobs["tick"],
        **_arrivals(scenario, starts_s, jobs),
        "site": jobs["origin"],
        "cores": jobs["cores"],
        "duration_ticks": jobs["duration"],
        "priority": jobs["priority"],
        "destination": np.ma.masked_equal(jobs["destination"], NONE),
        "machine": np.ma.masked_equal(jobs["machine"], NONE),
        "outcome": pa.array(OUTCOMES).take(np.ascontiguousarray(jobs["outcome"])),
        "served_share": jobs["served"],
        "reward": jobs["reward"],
    }


def _arrivals(scenario: Scenario, starts_s: list[int], jobs: np.ndarray) -> dict[str, np.ndarray]:
    """Return when each job arrived and, in a record, its row in the job table."""
    arrivals, tick_s = scenario.arrivals, np.int64(scenario.config.tick_s)
    if not isinstance(arrivals, RecordedArrivals):
        return {"arrival_s": np.take(starts_s, jobs["episode"]) + jobs["tick"] * tick_s}
    tasks, played = np.empty(len(jobs), int), scenario.timing(Purpose.TEST).played
    for site in range(scenario.config.site_count):
        own = jobs["origin"] == site
        tasks[own] = arrivals.tasks(Purpose.TEST, starts_s[0], played, site)[jobs["index"][own]]
    return {"job": arrivals.rows[tasks], "arrival_s": arrivals.arrival_s[tasks]}
