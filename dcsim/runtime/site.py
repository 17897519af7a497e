"""A data center: it owns its machines' series, its jobs, its network and its buffer."""

import numpy as np

from dcsim.model.arrivals import Episode
from dcsim.model.batch import Batch, Mail, Policy
from dcsim.model.config import Config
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


class SiteWorker:
    """Answers each of the combiner's messages with one of its own."""

    batch: Batch
    policy: Policy

    def __init__(self, plan: Plan, site: int) -> None:
        self.plan, self.site = plan, site
        self.simulator = Simulator(plan.scenario, site)
        self.stopwatch = Stopwatch()
        self.everyones: dict[str, np.ndarray] = {}  # what all sites reported of their background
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
        for name in shared_background(self.simulator.config):
            if f"reports/{name}" in message.arrays:
                self.everyones[name] = message.arrays[f"reports/{name}"]
        learns = self.round is not None
        self.batch = self.simulator.start(
            episodes,
            self.simulator.background(episodes[0].purpose)._replace(**self.everyones),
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
            self.batch.deliver(Mail(**message.arrays))
        self.tick = min(self.tick + self.simulator.window, self.batch.end_tick)
        self.batch.run(self.policy, self.tick)
        return Message("mail", arrays=self.batch.take_mail()._asdict())

    def settle(self, message: Message) -> Message:
        self.batch.deliver(Mail(**message.arrays))
        return Message("outcomes", arrays={"outcomes": self.batch.landed_jobs})

    def finish(self, message: Message) -> Message:
        self.batch.record_outcomes(message.arrays["outcomes"])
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
