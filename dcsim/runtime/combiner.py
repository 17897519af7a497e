"""The hub of the data centers: it keeps them in step and routes their mail, in the sites' order."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from agents.schedule import Round
from dcsim.model import accounting, layout
from dcsim.model.mail import by_site, joined
from dcsim.policies.weights import Arrays, Weights
from dcsim.runtime.messages import (
    AskBackground,
    Begin,
    Begun,
    Outcomes,
    Results,
    Scores,
    SharedBackground,
    check_built_in,
)
from dcsim.runtime.plan import Hub
from dcsim.runtime.relay import Relay, last_mail, run_windows
from dcsim.runtime.site import checked_part, shared_part
from dcsim.runtime.training import Collected
from dcsim.scenario.arrivals import Episode
from dcsim.scenario.fields import Span
from dcsim.scenario.scenario import Scenario
from dcsim.scenario.streams import Purpose

HALVED_FROM = 4  # episodes in a batch


class Exchange:
    """Plays batches of episodes, and for a trainer collects its rounds."""

    def __init__(self, scenario: Scenario, hub: Hub, any_arrays: bool) -> None:
        self.any_arrays = any_arrays  # whether the learner is a user's, who chooses what is sent
        self.scenario, self.hub, config = scenario, hub, scenario.config
        self.window = layout.window_ticks(config)
        numbers = range(config.learning.validation_episodes)
        self.validation = [Episode(config.seed, Purpose.VALIDATE, number) for number in numbers]
        self._shared_span: Span | None = None

    def play(
        self,
        episodes: list[Episode],
        counted: int,
        round_: int | None = None,
        news: Sequence[Arrays] = (),
    ) -> list[Results]:
        """Play a batch, of which `counted` episodes count as progress."""
        hub, shared = self.hub, self._everyones_background(episodes[0].purpose)
        news = news or [{}] * hub.sites
        begun = hub.ask([Begin(episodes, round_, shared, own) for own in news], Begun)
        halves = self._halves(episodes, all(each.divisible for each in begun))
        played = self.scenario.timing(episodes[0].purpose).played
        for tick in run_windows(hub, halves):
            hub.show_progress(counted * min(1, (tick - played.start) / len(played)))
        hub.episodes_done += counted

        settled = hub.ask(last_mail(halves), Outcomes)
        outcomes = by_site(joined([each.jobs for each in settled]), "origin", hub.sites)
        results = hub.ask(list(map(Outcomes, outcomes)), Results)
        if not self.any_arrays:
            for each in results:
                check_built_in(each.sent)
        return results

    def _halves(self, episodes: list[Episode], divisible: bool) -> list[Relay]:
        """Halving a batch doubles its messages, which only the work of queued jobs outweighs."""
        config, count = self.scenario.config, len(episodes)
        ticks = layout.run_ticks(self.scenario, episodes[0].purpose)
        longest = layout.longest_window(config, self.window, count)
        pays = self.hub.overlaps and config.queues and self.hub.sites > 1 and count >= HALVED_FROM
        edges = (0, count // 2, count) if divisible and pays else (0, count)
        return [
            Relay(self.hub.sites, places, ticks, self.window, longest) for places in pairwise(edges)
        ]

    def _everyones_background(self, purpose: Purpose) -> SharedBackground | None:
        span_s, name = self.scenario.span_s(purpose), shared_part(self.scenario.config)
        if not name or span_s == self._shared_span:
            return None
        self._shared_span = span_s
        replies = self.hub.ask([AskBackground(int(purpose))] * self.hub.sites, SharedBackground)
        parts = [
            checked_part(self.scenario, purpose, range(site, site + 1), reply)
            for site, reply in enumerate(replies)
        ]
        return SharedBackground(**{name: np.hstack(parts)})

    def collect(self, round_: Round, news: Sequence[Arrays], weights: Weights) -> Collected:
        """The validation episodes are played along with the round's, at the end of the batch."""
        seed, count = self.scenario.config.seed, len(round_.episodes)
        episodes = [Episode(seed, Purpose.TRAIN, number) for number in round_.episodes]
        results = self.play(episodes + self.validation, count, round_.index, news)
        tallies = merged(results).tallies
        rewards = tallies["reward"].sum(axis=1)
        return Collected(
            results,
            float(rewards[:count].mean()),
            float(rewards[count:].mean()),
            int(tallies["jobs"][:count].sum()),
            np.transpose([each.moves for each in results]),
            accounting.digest(tallies),
        )

    def validate(self, news: Sequence[Arrays], weights: Weights) -> float:
        tallies = merged(self.play(self.validation, 0, news=news)).tallies
        return float(tallies["reward"].sum(axis=1).mean())


def merged(results: Sequence[Results]) -> Scores:
    """Join the sites' scores into those of one world that ran them all."""

    def parts(name: str) -> list[np.ndarray]:
        return [part for each in results if (part := getattr(each.scores, name)) is not None]

    def side_by_side(name: str, axis: int = 1) -> np.ndarray | None:
        return np.concatenate(parts(name), axis) if parts(name) else None

    jobs = joined(parts("jobs")) if parts("jobs") else None
    return Scores(
        np.concatenate(parts("tallies"), axis=1),
        side_by_side("flows", axis=0),
        side_by_side("blocks"),
        side_by_side("log"),
        None if jobs is None else jobs.take(np.argsort(jobs["episode"], kind="stable")),
    )
