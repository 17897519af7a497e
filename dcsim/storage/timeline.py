"""What happened at each tick, and to each job, stored as the batches finish."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from dcsim.model.layout import link_table
from dcsim.model.records import LOCAL, NONE, OFFLOADED, OUTCOMES, REJECTED, TICK
from dcsim.runtime.messages import Scores
from dcsim.scenario.config import Config
from dcsim.scenario.needs import CARD
from dcsim.scenario.recorded import RecordedArrivals
from dcsim.scenario.scenario import Scenario
from dcsim.scenario.streams import Purpose
from dcsim.storage.tables import SCHEDULE, as_table, with_site_names

MOST_SCHEDULED = 2000  # jobs of the first episode, for it to be stored and drawn


@contextmanager
def recorder(
    folder: Path, scenario: Scenario, decisions: bool
) -> Iterator[Callable[[Scores], None]]:
    """Yield a listener that writes ticks.parquet and, if asked, decisions.parquet.

    Of a small queued run it writes the first episode's jobs in any case.
    """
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
        step = scenario.timing(Purpose.TEST).log_step
        write("ticks.parquet", tick_columns(scenario.config, first, starts_s, log, jobs, step))
        if decisions:
            write("decisions.parquet", decision_columns(scenario, first, starts_s, jobs))
        if scenario.config.queues and not first:
            opening = jobs["episode"] == 0
            if 0 < np.count_nonzero(opening) <= MOST_SCHEDULED:
                write(SCHEDULE, decision_columns(scenario, first, starts_s, jobs[opening]))
        first += len(log)

    with ExitStack() as stack:
        yield record


def tick_columns(
    config: Config,
    first_episode: int,
    starts_s: list[int],
    log: np.ndarray,
    jobs: np.ndarray,
    step: int,
) -> dict[str, np.ndarray]:
    """Return a row for each episode, site and `step` ticks. A job counts where it arrived."""
    episode, site, tick = np.indices(log.shape, np.int32).reshape(3, -1)
    places = jobs["episode"], jobs["origin"], jobs["tick"] // step
    row, tick = np.ravel_multi_index(places, log.shape, "clip"), tick * step
    more = {"held_memory_gib": "memory", "held_gpus": "gpus", "waiting": "waiting"}
    work = jobs["cores"].astype(float) * jobs["duration"] * config.tick_s / 3600

    def counted(which: np.ndarray | slice) -> np.ndarray:
        return np.bincount(row[which], minlength=log.size).astype(np.int32)

    return {
        "episode": first_episode + episode,
        "site": site,
        "tick": tick,
        "time_s": np.take(starts_s, episode) + tick * np.int64(config.tick_s),
        **{f"{name}_cores": log[name].ravel() for name in TICK.names or ()},
        **{name: log[key].ravel() for name, key in more.items() if config.has_resources},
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
    columns = {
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
    return columns | _runs(scenario.config, columns["arrival_s"], jobs)


def _runs(config: Config, arrival_s: np.ndarray, jobs: np.ndarray) -> dict[str, np.ndarray]:
    """Return when each job last started and ended, and on a cluster what else it asked for."""
    if not config.holds:
        return {}
    if config.queues:
        start_s = arrival_s + jobs["early_s"] + (jobs["start"] - jobs["tick"]) * config.tick_s
    else:
        delays = link_table(config)["delay"][jobs["origin"], jobs["destination"]]
        start_s = arrival_s + delays * np.int64(config.tick_s)
    start_s = np.ma.masked_where(jobs["machine"] == NONE, start_s)
    end_s = np.ma.masked_where(
        jobs["served"] == 0, start_s + jobs["duration"] * np.int64(config.tick_s)
    )
    columns: dict[str, np.ndarray] = {"start_s": start_s, "end_s": end_s}
    if config.has_resources:
        pieces = jobs["pieces"].copy()
        columns |= {"cores": jobs["each_cores"] * pieces.astype(np.float32), "pieces": pieces}
        columns["memory_gib"] = jobs["each_memory"].astype(float) * pieces
        columns["gpus"] = jobs["each_gpus"].astype(float) * pieces / CARD
    if config.queues:
        columns["late"] = (jobs["start"] + jobs["duration"] > jobs["deadline"]) & (
            jobs["served"] > 0
        )
        columns["evictions"] = jobs["evictions"].copy()
    return columns


def _arrivals(scenario: Scenario, starts_s: list[int], jobs: np.ndarray) -> dict[str, np.ndarray]:
    """Return when each job arrived and, in a record, its row in the job table."""
    arrivals, tick_s = scenario.arrivals, np.int64(scenario.config.tick_s)
    if not isinstance(arrivals, RecordedArrivals):
        return {"arrival_s": np.take(starts_s, jobs["episode"]) + jobs["tick"] * tick_s}
    tasks, played = np.empty(len(jobs), int), scenario.timing(Purpose.TEST).played
    for site in range(scenario.config.site_count):
        own = jobs["origin"] == site
        tasks[own] = arrivals.tasks(Purpose.TEST, starts_s[0], played, site)[jobs["index"][own]]
    rows = arrivals.rows[tasks]
    return {"job": rows, "arrival_s": arrivals.table.arrival_s[rows]}
