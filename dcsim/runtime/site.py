"""A data center: it owns its machines' series, its jobs, its network and its buffer."""

import numpy as np

from dcsim.errors import RunError
from dcsim.learners.protocol import Experience, Update
from dcsim.learners.table import AnyPolicy, Untrained
from dcsim.model.batch import Batch
from dcsim.model.mailbox import Mailbox
from dcsim.model.policy import Policy, is_compiled
from dcsim.model.simulator import Simulator
from dcsim.policies.spec import Context
from dcsim.policies.weights import unflatten
from dcsim.runtime.checkpoints import Checkpoints
from dcsim.runtime.messages import (
    AskBackground,
    Begin,
    Begun,
    Message,
    Outcomes,
    Post,
    Posted,
    Results,
    Scores,
    Settle,
    SharedBackground,
    check_built_in,
)
from dcsim.runtime.training import WEIGHTS, LearnerState, Stopwatch
from dcsim.scenario.config import Config
from dcsim.scenario.fields import Span
from dcsim.scenario.scenario import Scenario
from dcsim.scenario.streams import Purpose


def scores(batch: Batch, record: bool, keeps_log: bool) -> Scores:
    blocks = batch.tally_blocks() if record else None
    if not keeps_log:
        return Scores(*batch.tally(), blocks)
    ticks = batch.own_jobs["tick"]
    counted = (ticks >= 0) & (ticks < batch.world.rules["uncounted"])
    jobs = batch.own_jobs if counted.all() else batch.own_jobs.compress(counted)
    return Scores(*batch.tally(), blocks, batch.log, jobs)


def is_users_learner(policy: AnyPolicy) -> bool:
    return isinstance(policy, Untrained) and not policy.kind_of_learner.low_level


def shared_part(config: Config) -> str | None:
    """Return the part of its background that a site reports ahead of time, if any."""
    return "demand" if config.fails_over else None if config.holds else "spare"


def checked_part(
    scenario: Scenario, purpose: Purpose, sites: range, shared: SharedBackground | None
) -> np.ndarray:
    """Return that part of these sites' background, if it is a number for each step of the span."""
    config = scenario.config
    (start_s, end_s) = scenario.span_s(purpose)
    name = shared_part(scenario.config)
    machines = sum(config.machine_counts[sites.start : sites.stop])
    dtype, columns = (np.float32, machines) if name == "spare" else (float, len(sites))
    shape = ((end_s - start_s) // scenario.load_step_s((start_s, end_s)), columns)
    part = getattr(shared, name or "", None)
    if part is None or (part.dtype, part.shape) != (dtype, shape) or not np.isfinite(part).all():
        raise RunError(f"a peer's background does not fit: its {name} must be {shape} numbers")
    return part


class Site:
    """Answers each of the combiner's messages with one of its own."""

    batch: Batch
    mailbox: Mailbox
    policy: Policy

    def __init__(
        self, context: Context, policy: AnyPolicy, keeps_log: bool, checkpoints: str | None
    ) -> None:
        self.context, self.scenario, self.keeps_log = context, context.scenario, keeps_log
        self.everyones: dict[Span, dict[str, np.ndarray]] = {}  # of all sites' background
        self.learner = policy.learner() if isinstance(policy, Untrained) else None
        self.any_arrays = is_users_learner(policy)
        if self.learner:
            self.rounds, self.part = self.learner.rounds(context), self.learner.site(context)
        else:
            self.policy = policy.build(context)
        self.simulator = Simulator(self.scenario, context.site, getattr(self, "policy", None))
        self.stopwatch = Stopwatch()
        memory = self.part.memory if self.learner else {}
        self.state = LearnerState(memory, Checkpoints(checkpoints, f"site{context.site}"))

    def handle(self, message: Message) -> Message:
        with self.stopwatch("simulating"):
            match message:
                case Post():
                    return self._run_window(message)
                case Settle(offloads, reports):
                    self.mailbox.deliver(offloads, reports)
                    return Outcomes(self.batch.landed_jobs)
                case AskBackground(purpose):
                    return self._share_background(Purpose(purpose))
                case Begin():
                    return self._begin(message)
                case Outcomes(jobs):
                    return self._finish(jobs)
            return self.state.answer(message)

    def _share_background(self, purpose: Purpose) -> SharedBackground:
        spare, demand = self.simulator.background(purpose)
        if shared_part(self.scenario.config) == "spare":
            return SharedBackground(spare=spare)
        return SharedBackground(demand=demand[:, self.simulator.sites])

    def _begin(self, begin: Begin) -> Begun:
        if not self.any_arrays:
            check_built_in(begin.weights)
        purpose, config = begin.episodes[0].purpose, self.scenario.config
        span_s = self.scenario.span_s(purpose)
        if (name := shared_part(config)) and (begin.background or span_s not in self.everyones):
            part = checked_part(self.scenario, purpose, range(config.site_count), begin.background)
            self.everyones = {span_s: {name: part}}
        self.round = None if begin.round is None else self.rounds[begin.round]
        self.batch = self.simulator.start(
            begin.episodes,
            self.simulator.background(purpose)._replace(**self.everyones.get(span_s, {})),
            keep_views=bool(self.round),
            keep_log=bool(self.round) or self.keeps_log,
        )
        self.mailbox = Mailbox(self.batch, self.simulator.arrivals.extremes)
        self.reports = bytearray()  # that it sends in a round of held jobs
        if self.round:  # the validation episodes that follow a round's never explore
            jobs = self.batch.own_jobs
            jobs["draw"][jobs["episode"] >= len(self.round.episodes)] = 1
        if self.learner:
            self.state.weights |= unflatten(begin.weights, WEIGHTS)
            self.policy = self.learner.policy(self.context, self.state.weights, self.round)
        return Begun(is_compiled(self.policy))

    def _run_window(self, post: Post) -> Posted:
        places = slice(post.first, post.end)
        self.mailbox.deliver(post.offloads, post.reports)
        self.batch.run(self.policy, post.until, places)
        outbox = self.mailbox.take(places)
        if self.round and not self.scenario.config.queues:
            self.reports += outbox.reports
        return Posted(*outbox)

    def _finish(self, outcomes: np.ndarray) -> Results:
        self.mailbox.record_outcomes(outcomes)
        if self.round:
            played = Scores(self.batch.tally()[0])
            with self.stopwatch("learning"):
                reports = np.frombuffer(self.reports, self.batch.world.posted.dtype)
                experience = Experience.of(self.batch, len(self.round.episodes), reports)
                update = self.part.learn(self.round, experience, self.state.weights)
        else:
            played, update = scores(self.batch, self.scenario.record, self.keeps_log), Update()
        return Results(
            scores=played,
            filled_share=self.simulator.filled_share,
            sent=self.state.take_in(update),
            loss=update.loss,
            updates=update.updates,
            moves=update.moves,
            seconds=self.stopwatch.take(),
        )
