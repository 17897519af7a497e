"""What jobs ask of a cluster beyond their cores, and which of its sites could ever hold them."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from dcsim.errors import UserError
from dcsim.scenario.config import Config
from dcsim.scenario.fleet import CORE_STEP, Machines, whole_steps

CARD = 1000  # GPUs are counted in thousandths of a card
MEMORY_STEP = 1 / 1024  # GiB
ANY_MODEL = 2**31 - 1
MOST = 2**31 - 1  # of a job's pieces, and of the ticks of its estimate
BESIDE_SERVICES = 0.5  # of a machine's cores: the most that a piece of a split job takes

PART = 20_000  # jobs that are worked on at a time, so that they stay in the processor's cache
NEEDS = np.dtype(
    [
        ("each_cores", "f4"),  # this and the next two are those of one piece
        ("each_memory", "f4"),
        ("each_gpus", "i4"),
        ("models", "u4"),  # a bit for each that is allowed
        ("pieces", "i4"),  # which start all at once
        ("estimate", "i4"),  # ticks
        ("early_s", "i4"),  # by which it arrived before its tick
        ("deadline", "i8"),  # the tick by which it must end; from its own, until it is in a batch
        ("latest", "i8"),  # and by which it must start, going by the estimate
    ],
    align=True,
)


class Tasks(NamedTuple):
    """Columns as in a job table, but with the deadline counted from the task's tick."""

    duration_s: np.ndarray
    cores: np.ndarray
    instances: np.ndarray
    memory_gib: np.ndarray | None = None
    gpus: np.ndarray | None = None
    gpu_models: np.ndarray | None = None
    gpu_model_names: Sequence[str] = ()
    estimate_s: np.ndarray | None = None
    deadline_s: np.ndarray | None = None
    gang: np.ndarray | None = None
    slack_s: np.ndarray | None = None


class Shaped(NamedTuple):
    """Tasks as the model has them. Each makes `copies` jobs."""

    cores: np.ndarray  # in which its work is counted
    duration: np.ndarray
    copies: np.ndarray
    needs: np.ndarray
    split: np.ndarray  # whether it was larger than any machine


class Empty(NamedTuple):
    """The machines of one type at one site, with no job on them."""

    site: int
    machines: int
    cores: float
    memory: float
    gpus: int
    model: int

    def slots(self, needs: np.ndarray) -> np.ndarray:
        """Return how many pieces of each job fit on one."""
        with np.errstate(divide="ignore", invalid="ignore"):
            cores = self.cores / needs["each_cores"].astype(float)
            memory, gpus = self.memory / needs["each_memory"].astype(float), needs["each_gpus"]
            cards = np.where(
                gpus < CARD, np.floor(CARD / gpus) * self.gpus, CARD * self.gpus / gpus
            )
        cards = np.where(gpus == 0, MOST, np.where(needs["models"] & self.model, cards, 0))
        return np.floor(np.fmin(np.fmin(cores, memory), cards))


class Hardware(NamedTuple):
    types: list[Empty]
    models: list[str]  # in the order of their bits; "" is that of cards without one

    @classmethod
    def of(cls, config: Config, fleet: Sequence[Machines]) -> Self:
        listed = [each for machines in fleet for each in machines.types]
        models = sorted({each.gpu_model.casefold() for each in listed if each.gpus})
        limit, services = config.background.limit, config.background.source == "trace"
        types = []
        for site, machines in enumerate(fleet):
            counts = np.bincount(machines.kinds, minlength=len(machines.types)).tolist()
            for each, count in zip(machines.types, counts, strict=True):
                usable, headroom = whole_steps(each.cores * np.array([limit, config.headroom]))
                cores = max(0.0, usable - headroom - (CORE_STEP if services else 0))
                memory = in_memory_steps(each.memory_gib or 0)
                model = 1 << models.index(each.gpu_model.casefold()) if each.gpus else 1
                types.append(Empty(site, count, cores, float(memory), each.gpus, model))
        return cls(types, models)

    @property
    def has_memory(self) -> bool:
        return any(each.memory for each in self.types)

    @property
    def has_gpus(self) -> bool:
        return any(each.gpus for each in self.types)

    def mask(self, allowed: str) -> int:
        """Return the bits of the models in `A|B`."""
        names = {name.strip().casefold() for name in allowed.split("|")} - {""}
        if not (names and any(self.models)):
            return ANY_MODEL
        return sum(1 << bit for bit, name in enumerate(self.models) if name in names)

    def able(self, needs: np.ndarray) -> np.ndarray:
        """Return for each job a bit for each site whose machines could hold it."""
        if len(needs) > PART:
            parts = range(0, len(needs), PART)
            return np.concatenate([self.able(needs[start : start + PART]) for start in parts])
        able = np.zeros(len(needs), np.uint64)
        for site in sorted({each.site for each in self.types}):
            rows, left, rest = np.arange(len(needs)), needs["pieces"].astype(float), needs
            own = (each for each in self.types if each.site == site and each.machines)
            for each in sorted(own, key=lambda each: (-each.gpus, -each.cores)):
                left = left - each.machines * each.slots(rest)
                able[rows[left <= 0]] |= np.uint64(1 << site)
                if not len(open_ := np.flatnonzero(left > 0)):
                    break
                rows, rest, left = rows[open_], rest.take(open_), left[open_]
        return able


def in_memory_steps(memory_gib: np.ndarray | float) -> np.ndarray:
    return (np.rint(np.divide(memory_gib, MEMORY_STEP)) * MEMORY_STEP).astype(np.float32)


def plain_needs(config: Config, cores: np.ndarray, duration: np.ndarray) -> np.ndarray:
    """Return the needs of jobs that have only cores."""
    needs, slack = np.zeros(len(cores), NEEDS), config.arrivals.slack_s // config.tick_s
    needs["each_cores"], needs["models"], needs["pieces"] = cores, ANY_MODEL, 1
    needs["estimate"], needs["deadline"], needs["latest"] = duration, duration + slack, slack
    return needs


def shape(tasks: Tasks, config: Config, hardware: Hardware) -> Shaped:
    """Round tasks to the model's steps, and make a gang of each that no machine could hold."""
    tick_s, copies = config.tick_s, tasks.instances
    duration = np.maximum(1, np.ceil(tasks.duration_s / tick_s)).clip(max=MOST)
    duration = np.ones_like(duration) if config.arrivals.stay else duration
    needs = plain_needs(config, whole_steps(tasks.cores), duration)
    if tasks.memory_gib is not None and hardware.has_memory:
        needs["each_memory"] = in_memory_steps(tasks.memory_gib)
    if tasks.gpus is not None and hardware.has_gpus:
        needs["each_gpus"] = np.maximum(np.rint(tasks.gpus * CARD), tasks.gpus > 0).clip(max=2e9)
    elif not tasks.cores.any():
        raise UserError("the jobs ask only for GPUs, and sites.inventory lists no machine with any")
    if tasks.gpu_models is not None:
        needs["models"] = np.take(list(map(hardware.mask, tasks.gpu_model_names)), tasks.gpu_models)
    if tasks.gang is not None:
        needs["pieces"] = np.where(tasks.gang, copies.clip(max=MOST), 1)
        copies = np.where(tasks.gang, 1, copies)
    if config.queues:
        _add_times(needs, tasks, duration, config)
    unsized = (needs["each_cores"] == 0) & ((tasks.cores > 0) | (needs["each_gpus"] == 0))
    needs["each_cores"][unsized] = CORE_STEP
    split = _split(needs, config, hardware)
    cores, gpus = (
        needs[key] * needs["pieces"].astype(float) for key in ("each_cores", "each_gpus")
    )
    by_gpus = config.arrivals.stay and hardware.has_gpus
    sizes = np.where((cores == 0) | by_gpus, gpus / CARD, cores)
    return Shaped(sizes, duration, copies, needs, split)


def _add_times(needs: np.ndarray, tasks: Tasks, duration: np.ndarray, config: Config) -> None:
    if tasks.estimate_s is not None:
        estimate = np.ceil(tasks.estimate_s / config.tick_s).clip(1, MOST)
        needs["estimate"] = np.where(np.isnan(estimate), duration, estimate)
    if tasks.slack_s is not None:
        needs["latest"] = tasks.slack_s // config.tick_s
        needs["deadline"] = duration + needs["latest"]
    if tasks.deadline_s is not None:
        (rows,) = np.nonzero(~np.isnan(tasks.deadline_s))
        needs["deadline"][rows] = (tasks.deadline_s[rows] // config.tick_s).clip(-MOST, MOST)
        needs["latest"][rows] = needs["deadline"][rows] - needs["estimate"][rows]


def _split(needs: np.ndarray, config: Config, hardware: Hardware) -> np.ndarray:
    """Cut each job that is too large into the fewest equal pieces that some site can hold.

    One that none can is cut all the same, for the machines that `sites.add` may bring.
    """
    largest = getattr(config.arrivals, "largest_cores", None) or np.inf
    (rows,) = np.nonzero(hardware.able(needs) == 0)
    fit = np.any([each.slots(needs[rows]) > 0 for each in hardware.types], axis=0)
    rows = np.union1d(rows[~fit], np.flatnonzero(needs["each_cores"] > largest))
    whole, fewest = needs[rows], np.full(len(rows), np.inf)
    share = BESIDE_SERVICES if config.background.source == "trace" else 1
    for each in hardware.types if len(rows) else ():
        cores = np.floor(min(share * each.cores, largest) / CORE_STEP) * CORE_STEP
        cut, parts = _cut(whole, cores, each)
        rank = np.where(hardware.able(cut) > 0, parts, MOST + parts)
        better = (rank < fewest) & (each.slots(cut) > 0)
        needs[rows[better]], fewest[better] = cut[better], rank[better]
    return np.isin(np.arange(len(needs)), rows[np.isfinite(fewest)])


def _cut(needs: np.ndarray, cores: float, machine: Empty) -> tuple[np.ndarray, np.ndarray]:
    """Return the jobs in pieces that this machine holds, and how many each of theirs makes."""
    cards = needs["each_gpus"] // CARD
    with np.errstate(divide="ignore", invalid="ignore"):
        ratios = needs["each_cores"] / cores, needs["each_memory"] / machine.memory
        parts = np.ceil(np.fmax(np.fmax(*ratios), np.fmax(cards / machine.gpus, 1)))
    parts = np.minimum(parts, MOST // needs["pieces"]).astype(np.int64)
    while (uneven := (parts < cards) & (cards % parts > 0)).any():
        parts += uneven
    cut, each_gpus = needs.copy(), needs["each_gpus"] // parts
    cut["each_gpus"] = np.maximum(each_gpus, needs["each_gpus"] > 0)
    cut["each_cores"] = whole_steps(needs["each_cores"] / parts)
    cut["each_memory"] = in_memory_steps(needs["each_memory"] / parts)
    cut["pieces"] *= parts.astype(np.int32)
    return cut, parts


def scarcest(shaped: Shaped, weights: np.ndarray, machines: Sequence[Machines]) -> float:
    """Return the ticks for which these jobs would fill the resource that they need most of."""
    needs, ticks = shaped.needs, weights * shaped.duration * shaped.needs["pieces"]
    asked = {"cores": 1, "memory_gib": 1, "gpus": CARD}
    shares = [
        float(ticks @ needs[f"each_{key.removesuffix('_gib')}"].astype(float)) / unit / total
        for key, unit in asked.items()
        if (total := sum(float(own.column(key).sum()) for own in machines))
    ]
    return max(shares)
