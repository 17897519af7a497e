"""A queue as a Gymnasium environment: the agent picks the job that starts."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from dcsim.envs.episodes import whole_number
from dcsim.envs.one_site import OneSiteEnv, SiteChoices
from dcsim.errors import RunError, UserError
from dcsim.model.cluster import choices
from dcsim.model.cluster.records import BY_AGENT
from dcsim.model.policy import Rule
from dcsim.model.records import NEVER, NONE
from dcsim.model.scheduler import Waiting

MOST_VISIBLE = 100_000
KEEP_HERE = Rule(choices.keep_here)


class _Starts(SiteChoices):
    """Plays each tick with a queue that starts nothing, and then starts the agent's jobs in it."""

    def __init__(self, visible: int, *scenario: Any) -> None:
        super().__init__(*scenario)
        if not self.scenario.config.queues:
            raise UserError('Batch-v0 needs jobs that wait: set service.kind = "queued"')
        self.batch.world.rules["backfill"] = BY_AGENT
        self.rows, self.mask = np.full(visible, NONE), np.zeros(visible + 1, bool)
        count = choices.SITE_FEATURES + choices.WAITING_FEATURES * visible
        self.features = np.zeros(count, np.float32)
        self.progress, self.tick = np.zeros(1, choices.PROGRESS), 0

    def begin(self, place: int) -> bool:
        self.progress.fill(0)
        self.progress["next_job"] = self.batch.world.states["first_job"].item()
        self.tick = self.batch.first_tick - 1
        self._run_from(self.batch.first_tick)
        return self.under_way

    def choose(self, action: int) -> None:
        mask, wait = self.mask, len(self.rows)
        if not mask[action]:
            action = wait if mask[wait] else int(mask.argmax())
        self._run_from(self._look(action) if action < wait else self.batch.due)

    def _look(self, chosen: int) -> int:
        shown = self.progress, self.rows, self.mask, self.features
        arrays = self.batch.world, self.batch.cluster
        return self.call(choices.next_choice, *arrays, self.tick, chosen, *shown)

    def _run_from(self, tick: int) -> None:
        world = self.batch.world
        while self.tick < tick < NEVER:
            self.tick = tick
            self.play(tick + 1, KEEP_HERE.address(world.job_views.dtype, world.site_views.dtype))
            tick = self._look(NONE)
        self.under_way = tick < NEVER
        if not self.under_way and world.states["waiting"].any():
            raise RunError("some jobs never found room, though an empty site seemed to have it")

    @property
    def earned(self) -> float:
        return self.progress["earned"].item()


class BatchEnv(OneSiteEnv):
    """The agent picks which waiting job starts, at one site with a queue.

    It sees the first N = `visible_jobs` of the queue, in the order of `service.order`, and is asked
    whenever one of those fits. Time stands still while it starts jobs.

    - Action: i < N starts job i, where `service.placement` puts it. N waits for the next event: an
      arrival, an end, or a change of the services.
    - `action_masks()` is true for the jobs that fit, and for waiting while a job runs or is still
      to arrive. A masked action waits or, where that is masked too, starts the first job that fits.
      So every episode ends.
    - Observation: 11 numbers for the site, and 8 for each of the N places, which are 0 if it is
      empty. Amounts are shares of the site's, and a time is log(1 + seconds), over that of a day.
      - Site: its free cores, memory and GPUs; log10(1 + waiting jobs) / 3; the time that their work
        would fill it for; the hour as sine and cosine; and the cores that running jobs give back
        within 10 minutes and 1, 4 and 16 hours, by their estimates.
      - Job: whether it fits; its cores, memory and GPUs; its estimate, the time that it has waited
        and its slack; and p / (1 + p) for its priority p.
    - Reward: minus `service.wait_penalty` for each hour that each job has waited since the last
      step, seen or not. An evicted job's further wait is paid when it starts again, and any charge
      for energy or lateness when a job ends. Under `split="test"` an episode's rewards add up to
      that of `simulate`. A `problem.reward` takes the place of all this, and is paid as jobs end.
    - The episode is `truncated` once every job has ended. That step repeats the last observation,
      and its `info` has the `totals`.

    The other arguments, and `reset`, are those of `DataCenterEnv`.
    """

    _choices: _Starts

    def __init__(
        self,
        config: str | Path = "batch",
        trace: str | Path | None = None,
        split: str = "train",
        overrides: Mapping[str, Any] | None = None,
        render_mode: None = None,
        *,
        visible_jobs: int = 32,
    ) -> None:
        if (visible := whole_number("visible_jobs", visible_jobs, least=1)) > MOST_VISIBLE:
            raise UserError(f"visible_jobs is {visible:,}, and the limit is {MOST_VISIBLE:,}")
        starts = _Starts(visible, config, trace, split, overrides)
        super().__init__(starts, low=-1, high=4, terminates=False)

    @property
    def jobs(self) -> Waiting:
        """The jobs that the agent sees, with named fields, as an order's `key` gets them."""
        self._require_choice()
        starts = self._choices
        return Waiting.of(starts.batch.world, starts.rows[starts.rows != NONE], starts.tick)
