"""A data center: it owns its machines' series, its jobs, its network and its buffer."""

import numpy as np

from dcsim.errors import RunError
from dcsim.model.arrivals import Episode
from dcsim.model.batch import Batch, Policy
from dcsim.model.config import Config
from dcsim.model.fields import Span
from dcsim.model.mail import Mail, records_in
from dcsim.model.records import JOB
from dcsim.model.scenario import Scenario
from dcsim.model.simulator import Simulator
from dcsim.model.streams import Purpose
from dcsim.policies.catalogue import load_policy
from dcsim.policies.trained import unflatten
from dcsim.runtime.checkpoints import Checkpoints, answer_checkpoint
from dcsim.runtime.messages import Message
from dcsim.runtime.plan import Plan
from dcsim.runtime.stopwatch import Stopwatch


def results(batch: Batch, plan: Plan) -> dict[str, np.ndarray]:
    """Return what a finished batch tells the user."""
    tallies, flows = batch.tally()
    arrays = {"results/tallies": tallies, "results/flows": flows}
    if plan.scenario.record:
        arrays["results/blocks"] = batch.tally_blocks()
    if plan.keeps_log:  # without the warm-up
        jobs = batch.own_jobs
        arrays["results/log"] = batch.world.log[:, :, -batch.first_tick :]
        arrays["results/jobs"] = jobs[jobs["tick"] >= 0] if batch.first_tick else jobs
    return arrays


def shared_background(config: Config) -> list[str]:
    """Return the parts of its background that a site reports ahead of time.

    Instant jobs see every machine. Failover takes each site's total demand.
    """
    return ["demand"] if config.fails_over else [] if config.holds else ["spare"]


def check_background(
    scenario: Scenario, purpose: Purpose, sites: range, name: str, reported: np.ndarray | None
) -> None:
    """Refuse a part of these sites' background that is not a number for each tick of the span."""
    config, (start_s, end_s) = scenario.config, scenario.span_s(purpose)
    machines = sum(config.machine_counts[sites.start : sites.stop])
    dtype, columns = (np.float32, machines) if name == "spare" else (float, len(sites))
    shape = (end_s - start_s) // config.tick_s, columns
    if (
        reported is None
        or (reported.dtype, reported.shape) != (dtype, shape)
        or not np.isfinite(reported).all()
    ):
        raise RunError(f"a peer's background does not fit: its {name} must be {shape} numbers")


class SiteWorker:
    """Answers each of the combiner's messages with one of its own."""

    batch: Batch
    policy: Policy

    def __init__(self, plan: Plan, site: int) -> None:
        self.plan, self.site = plan, site
        self.simulator = Simulator(plan.scenario, site)
        self.stopwatch = Stopwatch()
        self.everyones: dict[str, np.ndarray] = {}  # what all sites reported of their background
        self.reported_s: dict[str, Span] = {}  # and for which span
        self.round: int | None = None
        if plan.trains:
            from dcsim.runtime.lessons import SiteStudent  # torch, which heuristics do without

            self.student = SiteStudent(plan.policy, plan.scenario.config, site)
        else:
            self.policy = load_policy(plan.policy, plan.scenario)

    def handle(self, message: Message) -> Message:
        with self.stopwatch("simulating"):
            return HANDLERS[message.subject](self, message)

    def report_span(self, message: Message) -> Message:
        spare, demand = self.simulator.background(Purpose(message.values["purpose"]))
        own = {"spare": spare, "demand": demand[:, self.site : self.site + 1]}
        shared = shared_background(self.simulator.config)
        return Message("background", arrays={f"reports/{name}": own[name] for name in shared})

    def begin(self, message: Message) -> Message:
        episodes = [
            Episode(seed, Purpose(purpose), n) for seed, purpose, n in message.values["episodes"]
        ]
        self.round = message.values["round"]
        scenario, purpose = self.plan.scenario, episodes[0].purpose
        for name in shared_background(self.simulator.config):
            reported = message.arrays.get(f"reports/{name}")
            span_s = scenario.span_s(purpose)
            if reported is not None or self.reported_s.get(name) != span_s:
                check_background(scenario, purpose, range(self.plan.sites), name, reported)
                self.everyones[name], self.reported_s[name] = (
                    message.arrays[f"reports/{name}"],
                    span_s,
                )
        learns = self.round is not None
        self.batch = self.simulator.start(
            episodes,
            self.simulator.background(purpose)._replace(**self.everyones),
            keep_views=learns,
            keep_log=learns or self.plan.keeps_log,
        )
        self.tick = self.batch.first_tick
        if self.plan.trains:
            self.student.networks |= unflatten(message.arrays, "weights/")
            self.policy = self.student.policy(self.round, self.batch)
        return Message("ready")

    def run_window(self, message: Message) -> Message:
        if message.arrays:
            self.batch.deliver(Mail.of(message.arrays))
        self.tick = min(self.tick + self.simulator.window, self.batch.end_tick)
        self.batch.run(self.policy, self.tick)
        return Message("mail", arrays=self.batch.take_mail()._asdict())

    def settle(self, message: Message) -> Message:
        self.batch.deliver(Mail.of(message.arrays))
        return Message("outcomes", arrays={"outcomes": self.batch.landed_jobs})

    def finish(self, message: Message) -> Message:
        self.batch.record_outcomes(records_in(message.arrays, "outcomes", JOB))
        filled_share = float(self.simulator.services.filled_shares[self.site])
        values: dict[str, object] = {"filled_share": filled_share}
        if self.round is None:
            arrays = results(self.batch, self.plan)
        else:
            arrays = {"results/tallies": self.batch.tally()[0]}
            with self.stopwatch("learning"):
                lesson = self.student.learn(self.round, self.batch)
            arrays |= lesson.sent
            values |= {"loss": lesson.loss, "updates": lesson.updates, "moves": lesson.moves}
        return Message("results", values | {"seconds": self.stopwatch.take()}, arrays)

    def checkpoint(self, message: Message) -> Message:
        own = Checkpoints(self.plan.checkpoints, f"site{self.site}")
        return answer_checkpoint(message, own, self.student)


HANDLERS = {
    **dict.fromkeys(("list", "save", "restore"), SiteWorker.checkpoint),
    "report": SiteWorker.report_span,
    "begin": SiteWorker.begin,
    "window": SiteWorker.run_window,
    "settle": SiteWorker.settle,
    "finish": SiteWorker.finish,
}
