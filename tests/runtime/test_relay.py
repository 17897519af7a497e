"""Skipping windows, joining them and overlapping two halves of a batch change no result."""

from collections import deque
from itertools import pairwise
from typing import NamedTuple

import pytest

from dcsim.api import simulate
from dcsim.learners.table import parse_policy
from dcsim.model import layout
from dcsim.model.accounting import digest
from dcsim.runtime.backends.inline import limited_threads
from dcsim.runtime.centers import CenterPlan
from dcsim.runtime.events import BatchDone, TrainingDone
from dcsim.runtime.messages import Post
from dcsim.runtime.relay import Relay
from tests.peers import carried
from tests.worlds import BRIEF_LEARNING, scenario

EPISODES, WINDOW = 5, 2
DELAYS_MINUTES = [[0, 2, 7], [3, 0, 2], [5, 11, 0]]
OUTAGES = [
    {"site": 1, "start": "50m", "duration": "25m"},
    {"link": [0, 2], "start": "90m", "duration": "40m"},
]


def sparse(kind, report_every="1m", **changes):
    """Three small sites with few and long jobs, so that most windows have no decision."""
    common = {
        "tick": "1m",
        "episode": "4h",
        "warmup": "1h",
        "outages": OUTAGES,
        "links__delay": [[f"{minutes}m" for minutes in row] for row in DELAYS_MINUTES],
        "links__report_every": report_every,
    }
    if kind == "held":
        jobs = {"arrivals__duration": "2h", "arrivals__cores": [20, 40], "arrivals__load": 0.7}
        return scenario("regions", sites__machines=[2, 1, 1], **jobs, **common | changes)
    machines = [{"site": site, "cores": 64, "idle_w": 100, "peak_w": 400} for site in range(3)]
    jobs = {"load": 0.4, "slack": "3h", "classes": [{"cores": 12, "duration": "1h", "spread": 0.5}]}
    return scenario("fleet", sites__inventory=machines, arrivals=jobs, **common | changes)


class Relayed(NamedTuple):
    digest: str
    offloaded: int
    rounds: list[str]  # their digests
    weights: dict[str, bytes]
    posts: list[Post]  # to site 0


def relayed(played, policy, overlaps):
    """Run the sites in this process. With `overlaps`, the combiner may send ahead."""
    plan = CenterPlan(scenario=played, policy=parse_policy(policy), episodes=EPISODES)
    sites, replies, posts, events = list(map(plan.site, range(3))), deque(), [], []

    def send(messages):
        posts.extend(each for each in messages[:1] if isinstance(each, Post))
        replies.append([carried(site(carried(m))) for site, m in zip(sites, messages, strict=True)])

    def ask(messages):
        if messages:
            send(messages)
        return replies.popleft()

    with limited_threads(plan):
        plan.conduct(ask, events.append, send if overlaps else None)
    assert not replies
    (scores,) = (each.scores for each in events if isinstance(each, BatchDone))
    trained = next((e for e in events if isinstance(e, TrainingDone)), TrainingDone([], {}))
    return Relayed(
        digest(scores.tallies),
        scores.flows.sum() - scores.flows.trace(),
        [each.digest for each in trained.rounds],
        {name: array.tobytes() for name, array in trained.weights.items()},
        posts,
    )


def lengths(posts):
    """Return the ticks from each window's end to the next one's, for the first episode."""
    ends = [post.until for post in posts if post.first == 0]
    return [after - before for before, after in pairwise(ends[:-1])]


@pytest.mark.parametrize("report_every", ["1m", "3m"])
@pytest.mark.parametrize(
    ("kind", "policy"),
    [
        ("held", "least-loaded"),
        ("held", "overflow"),
        ("queued", "least-loaded"),
        ("queued", "greenest-hour"),
        ("queued", "power-of-two+sleep"),
    ],
)
def test_the_relay_gives_the_digest_of_one_world(kind, policy, report_every):
    played = sparse(kind, report_every)
    together = simulate(played, policy, episodes=EPISODES, runtime="inline")["digest"]
    for overlaps in (False, True):
        run = relayed(played, policy, overlaps)
        assert run.digest == together
        assert run.offloaded > 0
        assert min(lengths(run.posts)) == WINDOW < max(lengths(run.posts))
        halved = overlaps and kind == "queued"
        places = {(0, 2), (2, EPISODES)} if halved else {(0, EPISODES)}
        assert {(post.first, post.end) for post in run.posts} == places


def test_a_landing_is_reported_though_no_site_was_due():
    """With no services and few jobs, the next that any site knows of is a much later arrival."""
    quiet = {"background": {"source": "none"}, "episode": "2d", "arrivals__load": 0.03}
    played = sparse("queued", **quiet)
    together = simulate(played, "power-of-two", episodes=EPISODES, runtime="inline")["digest"]
    assert relayed(played, "power-of-two", overlaps=True).digest == together


@pytest.mark.parametrize(
    ("kind", "learner"), [("held", "ssd"), ("queued", "ssd"), ("queued", "dqn")]
)
def test_a_learner_learns_what_it_would_from_every_window(kind, learner, monkeypatch):
    brief = {"episodes": 6, "stage1_episodes": 3, "handover_episodes": 0, "round_episodes": 3}
    played = sparse(kind, learning=BRIEF_LEARNING | brief | {"buffer": 400})
    quick = relayed(played, learner, overlaps=True)

    def take_and_skip_nothing(self, replies, take=Relay.take):
        take(self, replies)
        if self.due < self.stop:
            self.due = self.listens = self.until

    monkeypatch.setattr(Relay, "take", take_and_skip_nothing)
    plain = relayed(played, learner, overlaps=False)
    assert layout.window_ticks(played.config) == WINDOW
    assert len(lengths(quick.posts)) < len(lengths(plain.posts))
    assert quick.weights
    assert quick[:4] == plain[:4]


FUSSY = """
def route(job, sites):
    if job.slack > 0 and (job.tick * 7 + job.index) % 5:
        return job.reject + 7
    return int((sites[1].load + sites[2].load) * 9973) % 3
"""


@pytest.mark.parametrize(("seed", "delay"), [(290, "30m"), (292, "10m"), (295, "20m")])
def test_a_job_on_its_way_changes_no_report_after_the_last_tick(seed, delay, tmp_path):
    """The route holds jobs past the end, and any change in a peer's load changes its choice."""
    (tmp_path / "fussy.py").write_text(FUSSY)
    jobs = {
        "arrivals__load": 0.05,
        "arrivals__classes": [{"cores": 12, "duration": "10m", "spread": 0.5}],
    }
    played = sparse("queued", seed=seed, links__delay=delay, episode="1h", outages=[], **jobs)
    policy = f"{tmp_path}/fussy.py:route"
    together = simulate(played, policy, episodes=EPISODES, runtime="inline")["digest"]
    assert relayed(played, policy, overlaps=False).digest == together
