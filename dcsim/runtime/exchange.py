"""Keeping the sites in step and routing their mail, always in the order of the sites."""

from collections.abc import Sequence

import numpy as np

from dcsim.model import layout
from dcsim.model.arrivals import Episode
from dcsim.model.fields import Span
from dcsim.model.mail import Mail, by_site, joined, records_in, route
from dcsim.model.records import JOB
from dcsim.model.scenario import Scenario
from dcsim.runtime.hub import Hub
from dcsim.runtime.messages import Message
from dcsim.runtime.site import check_background, shared_background


class Exchange:
    def __init__(self, scenario: Scenario, hub: Hub) -> None:
        self.scenario, self.hub, self.ask, self.sites = scenario, hub, hub.ask, hub.sites
        self.window = layout.window_ticks(scenario.config)
        self._reported_span: Span | None = None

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
        shared = self._everyones_background(episodes[0])
        briefings = list(briefings) * (self.sites // len(briefings))
        self.ask([Message("begin", values, shared | briefing) for briefing in briefings])

        inboxes: list[dict[str, np.ndarray]] = [{}] * self.sites
        ticks = len(layout.run_ticks(self.scenario, episodes[0].purpose))
        for done in range(0, ticks, self.window):
            replies = self.ask([Message("window", arrays=inbox) for inbox in inboxes])
            inboxes = [mail._asdict() for mail in route([Mail.of(r.arrays) for r in replies])]
            self.hub.show_progress(counted * min(1, (done + self.window) / ticks))
        self.hub.episodes_done += counted

        replies = self.ask([Message("settle", arrays=inbox) for inbox in inboxes])
        settled = joined([records_in(reply.arrays, "outcomes", JOB) for reply in replies], JOB)
        outcomes = by_site(settled, "origin", self.sites)
        return self.ask([Message("finish", arrays={"outcomes": jobs}) for jobs in outcomes])

    def _everyones_background(self, episode: Episode) -> dict[str, np.ndarray]:
        span_s = self.scenario.span_s(episode.purpose)
        names = shared_background(self.scenario.config)
        if not names or span_s == self._reported_span:
            return {}
        self._reported_span = span_s
        replies = self.ask([Message("report", {"purpose": int(episode.purpose)})] * self.sites)
        everyones = {}
        for name in names:
            key = f"reports/{name}"
            for site, reply in enumerate(replies):
                own, reported = range(site, site + 1), reply.arrays.get(key)
                check_background(self.scenario, episode.purpose, own, name, reported)
            everyones[key] = np.hstack([reply.arrays[key] for reply in replies])
        return everyones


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
