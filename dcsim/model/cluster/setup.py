"""Making a cluster's arrays from a scenario, and putting them back as an episode finds them."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from dcsim.model.cluster import records
from dcsim.model.cluster.machines import DIGITS, FIRST_NODE
from dcsim.model.cluster.records import KINDS, TREE_COUNT, Cluster, Worth
from dcsim.model.cluster.value import demand
from dcsim.model.compiled import compiled
from dcsim.model.records import NEVER, NONE, World
from dcsim.scenario.arrivals import Episode, Jobs
from dcsim.scenario.fleet import usable_cores, whole_steps
from dcsim.scenario.needs import CARD, PART, Hardware, in_memory_steps, plain_needs
from dcsim.scenario.scenario import Scenario
from dcsim.scenario.streams import Purpose, stream

COMMON = 0.95  # the share of the jobs that `fgd` plans for
MOST_LEVELS = 128
AMOUNTS = ["most_cores", "most_memory", "most_gpus", "most_extra"]


class ClusterPlan:
    """What all batches of a scenario share. `power` has each site's `layout.machine_kw`."""

    def __init__(
        self, scenario: Scenario, sites: range, power: Sequence[Sequence[np.ndarray]]
    ) -> None:
        config, fleet = scenario.config, scenario.fleet
        self.sites = sites
        self.needs = scenario.arrivals.needs
        self.hardware = Hardware.of(config, fleet)
        self.config = config
        self.shuffles = getattr(config.service, "ties", "") == "random"
        self.counts, parts = [config.machine_counts[site] for site in sites], []
        switches = []
        for site, (idle_kw, core_kw, gpu_kw) in zip(sites, power, strict=True):
            own, listed = np.zeros(len(fleet[site].kinds), records.MACHINE), fleet[site]
            own["usable"] = usable_cores(listed, config.background.limit)
            own["headroom"] = whole_steps(listed.cores * config.headroom)
            own["cores"] = -own["headroom"]
            own["memory"] = in_memory_steps(listed.column("memory_gib"))
            own["whole"] = own["cards"] = listed.column("gpus")
            own["gpus"], own["core_kw"], own["gpu_kw"] = CARD * own["cards"], core_kw, gpu_kw
            models = [each.model for each in self.hardware.types if each.site == site]
            own["model"], own["piece"] = np.take(models, listed.kinds), NONE
            own["rank"] = numbers = np.arange(len(own))
            own["older"], own["newer"] = np.append(numbers[1:], NONE), numbers - 1
            parts.append(own)
            switches.append(np.zeros(len(own), records.SWITCH))
            switches[-1]["idle_kw"] = idle_kw
            switches[-1]["sleeper"] = np.lexsort((-numbers, -idle_kw / listed.cores))
        self.switches = np.concatenate(switches)
        self.gang_pieces = [self._gang_pieces(own) for own in parts]
        self.machines = np.concatenate(parts)
        self.machines["first_card"] = np.cumsum(self.machines["cards"]) - self.machines["cards"]

    def _gang_pieces(self, machines: np.ndarray) -> int:
        """Bound the records that gangs can need at a site at one time, beyond one each."""
        gangs = self.needs[self.needs["pieces"] > 1] if self.needs is not None else None
        if gangs is None or not len(gangs):
            return 0
        cores, gpus = gangs["each_cores"], gangs["each_gpus"]
        if len(machines) == 1 and not np.any(gpus % CARD):
            return 0
        by_cores = machines["usable"].sum(dtype=float) / cores[gpus == 0].min(initial=np.inf)
        return int(by_cores + machines["gpus"].sum() / gpus[gpus > 0].min(initial=2**31 - 1)) + 1

    @cached_property
    def worth(self) -> Worth:
        """Count the jobs by their size, and keep the commonest sizes (Weng et al. 2023, §5)."""
        assert self.needs is not None
        sizes = [self.needs[key].astype(float) for key in ("each_cores", "each_gpus", "models")]
        kinds, counts = np.unique(np.column_stack(sizes), axis=0, return_counts=True)
        order = np.argsort(-counts, kind="stable")
        kept = order[: 1 + np.searchsorted(np.cumsum(counts[order]), COMMON * counts.sum())]
        (cores, gpus, models), shares = kinds[kept].T, counts[kept] / counts[kept].sum()
        levels = np.unique(cores)
        levels = levels[::-1][:: -(-len(levels) // MOST_LEVELS)][::-1].copy()
        cards, named = int(self.machines["cards"].max()), max(1, len(self.hardware.models))
        usable = np.zeros((named, len(levels) + 1, CARD + cards + 1))
        room = np.where(gpus < CARD, gpus, CARD - 1 + np.minimum(gpus // CARD, cards + 1)).astype(
            int
        )
        for model in range(named):
            weights = shares * (gpus > 0) * (models.astype(int) >> model & 1)
            np.add.at(usable[model], (np.searchsorted(levels, cores) + 1, room), weights)
        usable = usable.cumsum(axis=1).cumsum(axis=2)
        return Worth(levels, usable, *demand(self.needs, self.hardware), np.zeros(0))

    def add_needs(self, table: np.ndarray, jobs: Jobs) -> None:
        """Complete these jobs' rows, a part at a time so that it stays in the processor's cache."""
        for start in range(0, len(table), PART):
            rows = slice(start, start + PART)
            if jobs.needs is None:
                needs = plain_needs(self.config, jobs.cores[rows], jobs.duration[rows])
            else:
                needs = jobs.needs[rows]
            _fill_needs(table[rows], needs, self.hardware.able(needs))

    def arrays(self, episodes: int, jobs: int) -> Cluster:
        hosted, machines, cards = len(self.sites), len(self.machines), self.machines["cards"].sum()
        return Cluster(
            machines=np.zeros((episodes, machines), records.MACHINE),
            switches=np.zeros((episodes, machines), records.SWITCH),
            cards=np.zeros((episodes, cards), np.int16),
            sorted=np.zeros((episodes, machines + FIRST_NODE * hosted), records.NODE),
            nodes=np.zeros(1 + TREE_COUNT * episodes * hosted + 2 * jobs, records.NODE),
            pieces=np.zeros(episodes * sum(self.gang_pieces) + jobs, records.PIECE),
            slots=np.zeros(jobs, np.int32),
            slot_rows=np.zeros(jobs, np.int32),
            free_slots=np.zeros(episodes, np.int32),
            kinds=np.zeros((episodes, hosted, KINDS), records.KIND),
            scores=np.zeros((episodes, 0), np.int64),
            worth=Worth(np.zeros(0), np.zeros((0, 0, 0)), np.zeros(0), 0.0, 0.0, np.zeros(0)),
            shadow=np.zeros(machines, records.MACHINE),
            shadow_cards=np.zeros(cards, np.int16),
            listed=np.zeros(2 * machines + DIGITS + jobs, np.int64),
            unseen=np.zeros((episodes, hosted, self.config.site_count), records.UNSEEN),
            status=np.zeros(1, records.CLUSTER_REPORT),
            asked=np.zeros(0, records.ASKED),
        )

    def restart(self, world: World, cluster: Cluster, place: int, episode: Episode) -> None:
        """Empty the machines of one place, whose sites' states have been zeroed."""
        hosted, states = len(self.sites), world.states[place, self.sites.start : self.sites.stop]
        as_bytes(cluster.machines[place])[:] = as_bytes(self.machines)
        as_bytes(cluster.switches[place])[:] = as_bytes(self.switches)
        cluster.switches["since"][place] = world.rules["first_tick"]
        for array in (
            cluster.cards[place],
            cluster.kinds[place],
            cluster.unseen[place],
            cluster.shadow,
        ):
            as_bytes(array).fill(0)
        if self.shuffles:
            number = 3 * episode.number + episode.purpose
            streams = (stream(episode.seed, Purpose.TIES, site, number) for site in self.sites)
            ranks = [
                rng.permutation(count) for rng, count in zip(streams, self.counts, strict=True)
            ]
            cluster.machines["rank"][place] = np.concatenate(ranks)
        ends = np.cumsum([0, *self.counts[:-1]]) + FIRST_NODE * np.arange(hosted)
        for name in AMOUNTS:
            cluster.sorted[name][place, ends] = cluster.nodes[name][0] = -np.inf
        cluster.nodes["left"][1 + TREE_COUNT * hosted * place :][: TREE_COUNT * hosted] = 0
        states["moment"] = states["unused_piece"] = cluster.free_slots[place] = NONE
        states["due"] = states["since"] = world.rules["first_tick"]
        states["report_due"] = states["next_wake"] = NEVER
        states["end_piece"] = place * sum(self.gang_pieces) + np.cumsum(self.gang_pieces)
        states["fresh_piece"] = states["end_piece"] - self.gang_pieces


def as_bytes(array: np.ndarray) -> np.ndarray:
    """numpy copies and fills these far faster than records."""
    return array.view(np.uint8)


@compiled
def _fill_needs(jobs: np.ndarray, needs: np.ndarray, able: np.ndarray) -> None:
    """Give jobs their needs, with times that count from tick 0."""
    for row in range(len(needs)):
        job, own = jobs[row], needs[row]
        job.each_cores = own.each_cores
        job.each_memory = own.each_memory
        job.each_gpus = own.each_gpus
        job.models, job.pieces, job.able = own.models, own.pieces, able[row]
        job.estimate, job.early_s = own.estimate, own.early_s
        job.deadline, job.latest = job.tick + own.deadline, job.tick + own.latest
        job.sent = job.start = job.tick
        job.turn = job.evictions = job.wasted = job.kw = job.charge = 0
