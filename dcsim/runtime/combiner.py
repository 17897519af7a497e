"""The hub: it keeps the sites in step and routes their mail, always in the order of the sites."""

from collections.abc import Callable, Sequence
from time import monotonic

import numpy as np

from dcsim.model import layout
from dcsim.model.arrivals import Episode
from dcsim.model.batch import Mail, by_site, joined, route
from dcsim.model.records import JOB
from dcsim.model.scenario import Span
from dcsim.runtime.messages import Message, Traffic
from dcsim.runtime.plan import Plan

PROGRESS_EVERY_S = 0.1

Ask = Callable[[list[Message]], list[Message]]  # one message to each site, one reply from each
Emit = Callable[[Message], None]  # to whoever started the run


class Hub:
    def __init__(self, plan: Plan, ask: Ask, emit: Emit) -> None:
        self.scenario, self.emit, self.ask_uncounted = plan.scenario, emit, ask
        config = plan.scenario.config
        self.sites = config.site_count
        self.traffic = Traffic()
        self.window, self.end_tick = layout.window_ticks(config), layout.end_tick(config)
        self.episodes_done = 0
        self.episodes_planned = plan.episodes + plan.trains * config.learning.episodes
        self._reported_span: Span | None = None
        self._next_progress = 0.0

    def ask(self, messages: list[Message]) -> list[Message]:
        replies = self.ask_uncounted(messages)
        self.traffic.count(messages + replies)
        return replies

    def play(
        self,
        episodes: Sequence[Episode],
        counted: int,
        round_: int | None = None,
        briefings: Sequence[dict[str, np.ndarray]] = ({},),
    ) -> list[Message]:
        """Play a batch, of which `counted` episodes count as progress. Return each site's results.

        `briefings` go with the first message: one for all the sites, or one for each.
        """
        values = {"episodes": [list(map(int, each)) for each in episodes], "round": round_}
        spare = self._everyones_spare(episodes[0])
        briefings = list(briefings) * (self.sites // len(briefings))
        self.ask([Message("begin", values, spare | briefing) for briefing in briefings])

        inboxes: list[dict[str, np.ndarray]] = [{}] * self.sites
        for start in range(0, self.end_tick, self.window):
            until = min(start + self.window, self.end_tick)
            replies = self.ask([Message("window", arrays=inbox) for inbox in inboxes])
            inboxes = [mail._asdict() for mail in route([Mail(**r.arrays) for r in replies])]
            self._show_progress(counted * until / self.end_tick)
        self.episodes_done += counted

        replies = self.ask([Message("settle", arrays=inbox) for inbox in inboxes])
        settled = joined([reply.arrays["outcomes"] for reply in replies], JOB)
        outcomes = by_site(settled, "origin", self.sites)
        return self.ask([Message("finish", arrays={"outcomes": jobs}) for jobs in outcomes])

    def _everyones_spare(self, episode: Episode) -> dict[str, np.ndarray]:
        span_s = self.scenario.span_s(episode.purpose)
        if self.scenario.config.holds or span_s == self._reported_span:
            return {}
        self._reported_span = span_s
        replies = self.ask([Message("report", {"purpose": int(episode.purpose)})] * self.sites)
        return {"reports/spare": np.hstack([reply.arrays["reports/spare"] for reply in replies])}

    def _show_progress(self, episodes: float) -> None:
        if monotonic() >= self._next_progress:
            self._next_progress = monotonic() + PROGRESS_EVERY_S
            done = self.episodes_done + episodes
            self.emit(Message("progress", {"done": done, "total": self.episodes_planned}))


def merged_results(replies: Sequence[Message]) -> dict[str, np.ndarray]:
    """Join the sites' results into those of one world that ran them all."""
    merged = {}
    for name in replies[0].arrays:
        parts = [reply.arrays[name] for reply in replies if name in reply.arrays]
        if name == "results/jobs":
            jobs = joined(parts, JOB)
            merged[name] = jobs.take(np.argsort(jobs["episode"], kind="stable"))
        elif name.startswith("results/"):
            merged[name] = np.concatenate(parts, axis=0 if name == "results/flows" else 1)
    return merged


def site_seconds(replies: Sequence[Message], activity: str) -> float:
    return sum(reply.values["seconds"].get(activity, 0.0) for reply in replies)


def conduct(plan: Plan, ask: Ask, emit: Emit) -> None:
    """Carry out a plan from start to end, and emit its results as they come."""
    hub = Hub(plan, ask, emit)
    if plan.trains:
        from dcsim.runtime.teacher import Teacher  # torch, which heuristics do without

        Teacher(plan, hub).train()
    for episodes in plan.test_batches():
        replies = hub.play(episodes, len(episodes))
        filled = [reply.values["filled_share"] for reply in replies]
        emit(Message("batch", {"filled_shares": filled}, merged_results(replies)))
    emit(Message("traffic", vars(hub.traffic)))
