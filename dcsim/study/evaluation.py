"""Carrying out a plan, and gathering what it emits into a value."""

import logging
from collections.abc import Callable
from time import perf_counter

import msgspec
import numpy as np

from dcsim.errors import LostError
from dcsim.model.layout import load_edges
from dcsim.runtime import events
from dcsim.runtime.backends.choice import Runtime, checked_runtime, process_count, run
from dcsim.runtime.events import BatchDone, Resumed, Traffic, TrainingDone
from dcsim.runtime.messages import Scores
from dcsim.runtime.plan import Plan

log = logging.getLogger(__name__)

Progress = Callable[[float, float], None]  # takes (done, total)


def no_progress(done: float, total: float) -> None:
    pass


class Evaluation(msgspec.Struct, frozen=True):
    """A policy's episodes and, if it had to learn first, its training."""

    tallies: np.ndarray  # [episodes, sites] TALLY
    blocks: np.ndarray | None  # [blocks, sites] TALLY of a record
    flows: np.ndarray | None  # [K, K] jobs, from the row's site to the column's
    load: np.ndarray | None  # see LoadCurve
    filled_share: float
    simulating_s: float
    seconds: float
    processes: int
    training: TrainingDone | None
    traffic: Traffic

    @property
    def samples(self) -> np.ndarray:
        """[samples, sites] TALLY, for intervals."""
        return self.tallies if self.blocks is None else self.blocks


class LoadCurve:
    """The mean cores of the background and of the jobs, [2, episodes, sites, points].

    On a cluster, the jobs' memory, their GPUs and the number waiting follow.
    The span is `parts` episodes long, and later episodes are averaged into the first of their part.
    """

    def __init__(self, parts: int) -> None:
        self.parts, self.played, self.sums = parts, 0, list[np.ndarray]()

    def add(self, ticks: np.ndarray) -> None:
        edges = load_edges(length := ticks.shape[2], self.parts)
        names = [name for name in ticks.dtype.names or () if name != "overload"]
        sums = [np.add.reduceat(ticks[name], edges, 2, float) for name in names]
        for episode in np.stack(sums, axis=1) / np.diff(edges, append=length):
            if self.played < self.parts:
                self.sums.append(episode.copy())
            else:
                self.sums[self.played % self.parts] += episode
            self.played += 1

    def means(self) -> np.ndarray | None:
        counts = np.bincount(np.arange(self.played) % self.parts)[:, None, None]
        return np.stack(self.sums, axis=1) / counts if self.played else None


class _Listener:
    def __init__(self, parts: int, progress: Progress, on_batch: Callable[[Scores], None] | None):
        self.load, self.progress, self.on_batch = LoadCurve(parts), progress, on_batch
        self.batches: list[BatchDone] = []
        self.training: TrainingDone | None = None
        self.traffic = Traffic()

    def __call__(self, event: events.Event) -> None:
        match event:
            case events.Progressed(done, total):
                self.progress(done, total)
            case Resumed(episodes):
                log.info("Carrying on from the checkpoint after %d episodes.", episodes)
            case TrainingDone():
                self.training = event
            case Traffic():
                self.traffic = event
            case BatchDone(scores):
                if self.on_batch:
                    self.on_batch(scores)
                if scores.log is not None:
                    self.load.add(scores.log)
                event.scores = Scores(scores.tallies, scores.flows, scores.blocks)
                self.batches.append(event)


def evaluate(
    plan: Plan,
    runtime: Runtime = "inline",
    progress: Progress = no_progress,
    parts: int = 1,
    on_batch: Callable[[Scores], None] | None = None,
) -> Evaluation:
    """The span is `parts` episodes long. If a process is lost, training restarts where it can."""
    started, runtime = perf_counter(), checked_runtime(plan, runtime)
    restarts = plan.limits.restarts if plan.policy.trains and isinstance(runtime, str) else 0
    for restart in range(1, restarts + 2):
        try:
            run(plan, runtime, heard := _Listener(parts, progress, on_batch))
            break
        except LostError as error:
            if restart > restarts:
                raise
            log.warning("%s. Restarting (%d of %d).", str(error).rstrip(), restart, restarts)
    scores = [batch.scores for batch in heard.batches]
    flows = [each.flows for each in scores if each.flows is not None]
    return Evaluation(
        tallies=np.concatenate([each.tallies for each in scores]),
        blocks=scores[-1].blocks,
        flows=np.sum(flows, axis=0) if flows else None,
        load=heard.load.means(),
        filled_share=heard.batches[-1].filled_share,
        simulating_s=sum(batch.simulating_s for batch in heard.batches),
        seconds=perf_counter() - started,
        processes=process_count(plan, runtime),
        training=heard.training,
        traffic=heard.traffic,
    )
