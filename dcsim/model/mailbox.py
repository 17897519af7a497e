"""The mail of a batch that runs one site: what it sends its peers, and what it takes in."""

from itertools import pairwise

import numpy as np

from dcsim.errors import RunError
from dcsim.model import driving
from dcsim.model.batch import Batch
from dcsim.model.mail import Outbox, as_records, record_outcomes
from dcsim.model.records import JOBS, OFFLOADS, POSTED
from dcsim.scenario.arrivals import Extremes


class Mailbox:
    """`extremes` are those of the arrivals, which no job from a peer may exceed."""

    def __init__(self, batch: Batch, extremes: Extremes) -> None:
        self.batch, self._most, world = batch, np.array(extremes, float), batch.world
        self._outgoing = np.empty_like(world.offloads), np.zeros(len(world.sites), np.int64)
        self._mixes_ticks = not (batch.config.queues or (world.links["delay"] == 1).any())

    def take(self, places: slice = slice(None)) -> Outbox:
        """Empty the outbox, once these `places` have run."""
        batch, world, (jobs, ends) = self.batch, self.batch.world, self._outgoing
        first, end, _ = places.indices(len(batch.episodes))
        ticks = batch.call(driving.close_window, world, batch.cluster, first, end, jobs, ends)
        counts, size, edges = world.counts, jobs.itemsize, [0, *ends.tolist()]
        content = jobs[: edges[-1]].tobytes()
        offloads = [content[start * size : stop * size] for start, stop in pairwise(edges)]
        reports = world.posted[: counts.item(POSTED)].tobytes()
        counts[OFFLOADS] = counts[POSTED] = 0
        return Outbox(offloads, reports, *ticks)

    def deliver(self, offloads: bytes, reports: bytes) -> None:
        """Take in what the peers have sent, joined in the order of the sites."""
        batch = self.batch
        jobs, budget = as_records(offloads, batch.world.jobs.dtype), batch.budget()
        heard = as_records(reports, batch.world.reports.dtype)
        if self._mixes_ticks:  # jobs land in the order in which they were sent
            jobs = jobs.take(np.argsort(jobs["tick"], kind="stable"))
            jobs.flags.writeable = False  # like the others, so that one compiled function serves
        batch.make_room(batch.world.counts.item(JOBS) + len(jobs))
        for first in range(0, max(len(jobs), len(heard)), budget):
            parts = jobs[first : first + budget], heard[first : first + budget]
            if not batch.call(driving.deliver, batch.world, batch.cluster, *parts, self._most):
                raise RunError("a peer sent a job or a report that is not part of this batch")
        batch.check_rewards()

    def record_outcomes(self, settled: np.ndarray) -> None:
        """Take in what became of the site's offloads."""
        batch = self.batch
        if (batch.world.clocks["tick"] < batch.end_tick).any():
            raise RunError("a peer sent outcomes before the episodes had ended")
        record_outcomes(batch.world, batch.own_jobs, settled)
