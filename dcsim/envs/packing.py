"""A cluster's machines as a Gymnasium environment: the agent picks one for each job."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from dcsim.envs.one_site import OneSiteEnv, SiteChoices
from dcsim.errors import UserError
from dcsim.model.cluster import choices
from dcsim.model.records import NONE, PICKED
from dcsim.model.scheduler import Candidates, Waiting
from dcsim.scenario.needs import in_memory_steps


class _Placements(SiteChoices):
    """Stops at each job as it arrives, and tells the placement which machine to take."""

    def __init__(self, *scenario: Any) -> None:
        super().__init__(*scenario)
        config = self.scenario.config
        if config.queues or not config.has_resources:
            raise UserError(
                'Packing-v0 places each job as it arrives: it needs service.kind = "held" and '
                "sites.inventory"
            )
        self.batch.world.rules["placement"] = PICKED
        self.memory = float(in_memory_steps(self.scenario.fleet[0].column("memory_gib")).max())
        self.mask = np.zeros(config.machine_counts[0], bool)
        count = choices.REQUEST_FEATURES + choices.MACHINE_FEATURES * len(self.mask)
        self.features = np.zeros(count, np.float32)

    def begin(self, place: int) -> bool:
        self.routed[0] = NONE
        self.choose(0)
        return self.under_way

    def choose(self, action: int) -> None:
        world, cluster, fits = self.batch.world, self.batch.cluster, False
        world.states["picked"] = action
        while not fits:
            self.play(self.batch.end_tick, rule=0)
            if (row := self.routed.item()) == NONE:
                break
            shown = self.mask, self.features
            fits = self.call(choices.show_machines, world, cluster, row, self.memory, *shown)
        self.under_way = fits

    @property
    def earned(self) -> float:
        return self.batch.world.states["earned"].item()


class PackingEnv(OneSiteEnv):
    """The agent picks the machine for each job, at one site of M machines.

    A job that fits nowhere is lost, and the agent is not asked about it.

    - Action: the machine, in the inventory's order. A share of a GPU gets the fullest card there
      that it fits on. The machine takes as many pieces of a gang as fit, and `first-fit` the rest.
    - `action_masks()` is true for the machines on which a piece fits. If the agent picks another,
      the job goes where `first-fit` puts it.
    - Observation: 4 numbers for the job, and 6 for each machine. Cores, memory and GPUs are shares
      of the most that any machine has.
      - Job: the cores, memory and GPUs of a piece, and 1 - 1 / pieces.
      - Machine: whether the job fits; its free cores, memory and GPUs; its GPUs that are all free;
        and the most that is free on any other card, as a share of a card.
    - Reward: that of `simulate` as it settles, which in `packing` is the GPUs of the job placed.
    - The episode is `terminated` after the last job or, where jobs leave again, `truncated`. That
      step repeats the last observation, and its `info` has the `totals`.

    The arguments, and `reset`, are those of `DataCenterEnv`.
    """

    _choices: _Placements

    def __init__(
        self,
        config: str | Path = "packing",
        trace: str | Path | None = None,
        split: str = "train",
        overrides: Mapping[str, Any] | None = None,
        render_mode: None = None,
    ) -> None:
        placements = _Placements(config, trace, split, overrides)
        stay = placements.scenario.config.arrivals.stay
        super().__init__(placements, low=0, high=1, terminates=stay)

    @property
    def job(self) -> Waiting:
        """The job to place, with named fields, as a placement's `score` gets it."""
        self._require_choice()
        world = self._choices.batch.world
        return Waiting.of(world, self._choices.routed.item(), world.clocks["tick"].item())

    @property
    def machines(self) -> Candidates:
        """All machines likewise, whether or not the job fits."""
        self._require_choice()
        cluster = self._choices.batch.cluster
        assert cluster
        return Candidates.of(cluster.machines[0], np.arange(len(self._choices.mask)))
