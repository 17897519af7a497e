"""The plan of a run on data centers: what its sites and its combiner do, and what that takes."""

import os
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from time import perf_counter
from typing import Literal, Self

import numpy as np

from dcsim.errors import UserError
from dcsim.learners.protocol import Learner
from dcsim.learners.table import Untrained
from dcsim.model import layout
from dcsim.model.cluster.records import CLUSTER_SITE_VIEW
from dcsim.model.mailbox import Mailbox
from dcsim.model.policy import Policy, Rule, is_compiled
from dcsim.model.records import SITE_VIEW
from dcsim.model.simulator import Simulator
from dcsim.policies.heuristics import local
from dcsim.policies.spec import Context
from dcsim.policies.weights import flatten
from dcsim.runtime.combiner import Exchange, merged
from dcsim.runtime.events import BatchDone, Emit, Progressed, TrainingDone
from dcsim.runtime.plan import Ask, Handle, Hub, Plan, SendAhead
from dcsim.runtime.site import Site, is_users_learner, scores
from dcsim.runtime.training import Trainer
from dcsim.scenario.arrival_tables import TableJobs
from dcsim.scenario.arrivals import Episode
from dcsim.scenario.config_file import override
from dcsim.scenario.loading import load_scenario
from dcsim.scenario.scenario import Scenario
from dcsim.scenario.streams import Purpose
from trace_tools.series import Series

BATCH_BYTES = 200_000_000
MAX_BATCH_EPISODES, CACHE_SIZED_EPISODES = 256, 16
MANY_CALLS, LONG_RUN_CALLS = 50, 100_000  # of a user's policy: in a window, and in all
TRACE, TABLE, POLICY = "trace.parquet", "jobs.parquet", "policy"
TINY = {"sites.inventory": [{"cores": 1}], "sites.count": 2, "arrivals.classes": [{"cores": 1}]}
POLICY_FOLDER = "policy-folder"  # holds the path, for a worker that does share the file system


class CenterPlan(Plan):
    task: Literal["centers"] = "centers"
    scenario: Scenario

    @property
    def learner(self) -> Learner | None:
        return self.policy.learner() if isinstance(self.policy, Untrained) else None

    @property
    def site_names(self) -> list[str]:
        return self.scenario.config.site_names

    @property
    def has_sites(self) -> bool:
        return not ((learner := self.learner) and learner.alone)

    def site(self, number: int) -> Handle:
        context = Context(self.scenario, number)
        return Site(context, self.policy, self.keeps_log, self.checkpoints).handle

    def conduct(self, ask: Ask, emit: Emit, ahead: SendAhead | None = None) -> None:
        config, context, learner = self.scenario.config, Context(self.scenario), self.learner
        episodes = self.episodes + (config.learning.episodes if learner else 0)
        hub = Hub(config.site_count, ask, emit, episodes, ahead)
        exchange = Exchange(self.scenario, hub, is_users_learner(self.policy))
        if learner:
            combiner, shares = learner.combiner(context), learner.shares_weights(context)
            trainer = Trainer(hub, exchange, combiner, shares, self.checkpoints)
            emit(trainer.train(learner.rounds(context), self.limits))
        for batch in self._batches():
            results = exchange.play(batch, len(batch))
            filled = np.average(
                [each.filled_share for each in results], weights=config.recorded_counts
            )
            busy_s = sum(each.seconds["simulating"] for each in results)
            emit(BatchDone(merged(results), float(filled), busy_s))
        emit(hub.traffic)

    def compile(self) -> None:
        """Processes start with the model of small sites, and would each compile a cluster's."""
        if layout.is_cluster(self.scenario.config):
            tiny = load_scenario("packing", overrides=TINY)
            batch = Simulator(tiny, 0).start([Episode(0, Purpose.TEST, 0)])
            mailbox = Mailbox(batch, tiny.arrivals.extremes)
            batch.run(Rule(local), 1)
            report = np.frombuffer(bytearray(mailbox.take().reports), batch.world.posted.dtype)
            report["site"] = 1
            mailbox.deliver(b"", report.tobytes())
            batch.tally()

    def run_alone(self, emit: Emit) -> bool:
        """A rule keeps nothing between jobs, so one world can run all sites with no mail.

        So it can for a user's class where each batch is one episode: it is asked job by job anyway.
        """
        context, learner = Context(self.scenario), self.learner
        if learner and learner.alone:
            rounds, weights = learner.fit(context, lambda *shares: emit(Progressed(*shares)))
            emit(TrainingDone(rounds, flatten(weights)))
            self._play(learner.policy(context, weights, None), emit)
            return True
        if learner or not (
            is_compiled(policy := self.policy.build(context)) or self._is_one_by_one
        ):
            return False
        self._play(policy, emit)
        return True

    @property
    def _is_one_by_one(self) -> bool:
        return self._batch_size() == 1

    def gains_from_processes(self) -> bool:
        """Only a user's code is slow enough, and only if a site runs it often between exchanges."""
        scenario = self.scenario
        if self.learner or is_compiled(self.policy.build(Context(scenario))):
            return bool(self.learner)
        calls = scenario.arrivals.per_tick * min(
            layout.window_ticks(scenario.config), scenario.config.ticks
        )
        in_all = scenario.jobs_per_episode(Purpose.TEST) * len(self._batches())
        return scenario.config.site_count > 1 and calls > MANY_CALLS and in_all > LONG_RUN_CALLS

    def _play(self, policy: Policy, emit: Emit) -> None:
        simulator = Simulator(self.scenario, policy=policy)
        for episodes in self._batches(CACHE_SIZED_EPISODES):
            started = perf_counter()
            batch = simulator.start(episodes, keep_log=self.keeps_log)
            batch.run(policy)
            played = scores(batch, self.scenario.record, self.keeps_log)
            emit(BatchDone(played, simulator.filled_share, perf_counter() - started))
            emit(Progressed(episodes[-1].number + 1, self.episodes))

    def _episode_bytes(self, learning: bool = False) -> float:
        """Estimate the memory that all sites together need for one episode of a batch."""
        scenario, purpose = self.scenario, Purpose.TRAIN if learning else Purpose.TEST
        config, needed = scenario.config, layout.episode_bytes(scenario, purpose)
        if learning:  # what each job's site saw, twice over while the learner reads it
            machines = 0 if config.holds else sum(config.machine_counts)
            view = CLUSTER_SITE_VIEW if layout.is_cluster(config) else SITE_VIEW
            view_bytes = view.itemsize * config.site_count + 4 * machines
            needed += 3 * view_bytes * scenario.jobs_per_episode(purpose)
        if learning or self.keeps_log:
            timing = scenario.timing(purpose)
            needed += 100 * len(timing.played) / timing.log_step * config.site_count
        return needed

    def _batch_size(self, most: int = MAX_BATCH_EPISODES) -> int:
        """This follows from the config alone: a user's policy may notice the size of a batch."""
        return max(1, min(most, self.episodes, int(BATCH_BYTES / self._episode_bytes())))

    def _batches(self, most: int = MAX_BATCH_EPISODES) -> list[list[Episode]]:
        size, seed = self._batch_size(most), self.scenario.config.seed
        episodes = [Episode(seed, Purpose.TEST, number) for number in range(self.episodes)]
        return [episodes[first : first + size] for first in range(0, self.episodes, size)]

    def needed_bytes(self) -> dict[str, float]:
        scenario, config, learner = self.scenario, self.scenario.config, self.learner
        ticks = (scenario.whole_s[1] - scenario.whole_s[0]) / scenario.load_step_s(scenario.whole_s)
        machines = max(sum(config.machine_counts), sum(config.recorded_counts))
        copies = 4 if config.holds else 4 + config.site_count  # instant jobs show all to all
        batch_bytes = self._batch_size() * self._episode_bytes()
        needs = {"the trace": 4 * copies * ticks * machines, "a batch of episodes": batch_bytes}
        if learner:
            own = config.search.episodes if learner.alone else config.learning.round_episodes
            episodes = own + config.learning.validation_episodes
            needs["a batch of episodes"] += episodes * self._episode_bytes(
                learning=not learner.alone
            )
            needs["replay buffers"] = learner.buffer_bytes(Context(scenario))
        return needs

    def bundle(self, sites: Sequence[int]) -> dict[str, bytes]:
        from trace_tools.series_file import write_series  # and with it pyarrow

        scenario, files = self.scenario, {}
        if scenario.problem_digests:
            raise UserError("the files of [problem] are not sent to Ray: run this without Ray")
        if scenario.trace:
            series = scenario.open_series()
            machines = series.load(sorted({m for site in sites for m in scenario.hosts(site)}))
            with tempfile.TemporaryDirectory() as folder:
                write_series(
                    Path(folder, TRACE), machines, step_s=series.step_s, source=series.source
                )
                files[TRACE] = Path(folder, TRACE).read_bytes()
        if isinstance(scenario.config.arrivals, TableJobs):
            files[TABLE] = Path(scenario.config.arrivals.table).read_bytes()
        if source := self.policy.file:
            files[POLICY + source.suffix] = source.read_bytes()
            files[POLICY_FOLDER] = os.fsencode(source.absolute().parent)
        return files

    def unbundled(self, files: dict[str, bytes], folder: str) -> Self:
        scenario, policy = self.scenario, self.policy
        for name, content in files.items():
            Path(folder, name).write_bytes(content)
        if TRACE in files:
            trace = Path(folder, TRACE)
            moved = {"trace": str(trace), "trace_digest": Series.open(trace).digest}
            scenario = scenario.model_copy(update=moved)
        if TABLE in files:
            config = override(scenario.config, {"arrivals.table": Path(folder, TABLE)})
            scenario = scenario.model_copy(update={"config": config})
        if policy.file:
            policy = policy.moved(Path(folder, POLICY + policy.file.suffix))
            if (beside := os.fsdecode(files[POLICY_FOLDER])) not in sys.path:
                sys.path.append(beside)
        return self.model_copy(update={"scenario": scenario, "policy": policy})
