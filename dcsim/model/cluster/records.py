"""A cluster's arrays, and the fields that it adds to the model's records.

GPUs are counted in thousandths of a card, and memory in GiB.
"""

from typing import Any, NamedTuple

import numpy as np

from dcsim.model import records
from dcsim.model.compiled import pasted
from dcsim.model.records import World, record
from dcsim.model.subroutines import by_reference
from dcsim.scenario.config_tables import BACKFILLS, ORDERS
from dcsim.scenario.needs import NEEDS

FCFS, SJF, SAF, EDF, PRIORITY = range(len(ORDERS))
NO_BACKFILL, EASY, ANY, BY_AGENT = range(len(BACKFILLS) + 1)
TIMERS, HOLDS, QUEUE, ESTIMATES = TREES = range(4)  # of each site's jobs
TREE_COUNT = len(TREES)
KINDS = 512  # of request, whose scores a site keeps


def extended(base: np.dtype, **fields: Any) -> np.dtype:
    """Add fields behind a record's own, so that code for that record reads this one too."""
    return record(**{name: base[name] for name in base.names or ()}, **fields)


CLUSTER_JOB = extended(
    records.JOB,  # whose `cores` are those of all pieces, or the GPUs of a job without any
    **{name: NEEDS[name] for name in NEEDS.names or ()},
    able="u8",  # a bit for each site whose machines could ever hold it
    sent="i8",  # the tick at which it was routed
    start="i8",  # of its last run
    turn="i8",  # among the jobs that have joined its destination's queue
    evictions="i4",
    wasted="i4",  # ticks that it ran before them
    kw="f4",  # that it draws where it runs
    charge="f4",  # for its energy so far
)
STATUS = dict.fromkeys(
    (
        "free_memory",  # this and the other free amounts leave out what waiting jobs will take
        "free_gpus",
        "gpu_room",  # the most that is free on one machine, or on one card if none is whole
        "gpu_load",
        "waiting",  # jobs
    ),
    "f4",
)
CLUSTER_REPORT = extended(
    records.REPORT,
    **STATUS,
    memory_room="f4",
    empty_gpus="f4",  # on machines whose cards are all free
    queued="f4",  # the waiting jobs' work, in ticks of the site's cores
    queued_gpus="f4",  # and of its GPUs
    models="u4",  # that have anything free
)
CLUSTER_JOB_VIEW = extended(
    records.JOB_VIEW,
    **dict.fromkeys(("memory", "gpus", "pieces", "slack", "waited", "hours", "queued"), "f4"),
)
CLUSTER_SITE_VIEW = extended(
    records.SITE_VIEW,
    **STATUS,
    **dict.fromkeys(("fits", "able", "wait", "rate", "kw"), "f4"),
    **dict.fromkeys(("run_cost", "later_cost", "cost_in", "run_co2", "later_co2", "co2_in"), "f4"),
    **dict.fromkeys(("copies", "sent", "past_rate", "run_rate", "day_rate"), "f4"),
)
CLUSTER_STATE = extended(
    records.SITE_STATE,
    free_memory="f8",
    free_gpus="i8",
    empty_gpus="i8",
    background_kw="f8",
    moment="i8",  # the row of the background that the machines have, or NONE
    taken="f8",  # and the clock's `taken` then
    unsorted="?",  # whether the index is about to be built anew
    changes="i8",  # counts those of its machines
    measured="i8",  # that count when they last changed all at once
    newest="i8",  # the machine that changed last
    picked="i8",  # the machine for the next job, where the placement is PICKED
    running="i8",
    waiting="i8",
    waiting_gpus="f8",  # that those jobs ask for
    turns="i8",
    claimed_cores="f8",  # by waiting jobs that a new one would not pass
    claimed_memory="f8",
    claimed_gpus="f8",
    queued_work="f8",  # core-ticks, by the estimates
    queued_gpu_work="f8",
    blocked="?",  # whether the queue's head holds up all others
    ending="f8",  # the running jobs' cores times their estimated ends
    due="i8",  # the next tick in which anything happens here
    since="i8",  # the first tick that is not metered yet
    report_due="i8",
    last_end="i8",
    stranded="?",  # whether the services have made way for jobs that could never end beside them
    reservations="i8",  # counts them, and is odd while one stands
    reserved="i8",  # the tick by which the queue's head will fit
    reserved_pieces="i8",  # of it, that will fit then
    spare_cores="f8",  # no more than these will be left beside it
    unused_piece="i8",  # the first of those that gangs have handed back, or NONE
    fresh_piece="i8",
    end_piece="i8",
    asleep="i8",  # machines that are off or waking
    asleep_gpus="i8",
    next_wake="i8",
    off_kw="f8",  # the idle power that those which are off save
    squeezed="f8",  # cores of their services that find no room
)
CLUSTER_METER = extended(
    records.METER,
    memory="f8",  # this and the next add up ticks of what jobs hold
    gpus="f8",
    last_gpus="f8",  # held in the last tick that counts
    stranded="f8",  # jobs that ended only once the services had made way
)
CLUSTER_TICK = extended(records.TICK, memory="f4", gpus="f4", waiting="f4")

MACHINE = record(
    cores="f8",  # this and the next two are what is free for a new job
    memory="f8",
    gpus="i4",
    whole="i4",  # cards that are all free
    share="i4",  # the most that is free on any other
    model="u4",  # one bit
    first_card="i4",
    cards="i4",
    spare="f4",  # cores that the background leaves
    usable="f4",
    headroom="f4",  # cores that placement keeps free
    core_kw="f4",
    gpu_kw="f4",
    node="i4",  # in its site's tree
    rank="i4",  # which settles ties
    piece="i4",  # the first that runs here
    older="i4",  # in the list of machines by their last change
    newer="i4",
    asleep="i4",  # 1 while it is off or waking
    changed="i8",
)
SWITCH = record(  # of a machine
    since="i8",  # the tick from which it has been idle or, if asleep, will be awake; NEVER if off
    idle_kw="f4",
    sleeper="i4",  # the machine that has this place in the order of switching off
)
PIECE = record(  # some pieces of one job on one machine
    row="i4", machine="i4", count="i4", card="i4", sibling="i4", before="i4", after="i4"
)
KIND = record(cores="f4", memory="f4", gpus="i4", models="u4", scored="i8")  # 0 is no kind
NODE = record(
    key="i8",
    tie="i8",
    left="u4",
    right="u4",
    parent="u4",
    level="u4",
    cores="f4",
    memory="f4",
    gpus="f4",
    extra="f4",  # one more amount, which each kind of tree has its own use for
    models="u4",
    most_cores="f4",  # these five are over the node and all below it
    most_extra="f4",
    most_memory="f4",
    most_gpus="f4",
    all_models="u4",
)
UNSEEN = record(  # the queued jobs that a site has sent to a peer, and no report shows yet
    cores="f8", memory="f8", gpus="f8", jobs="i4", first="i4", last="i4"
)
ASKED = record(row="i4", action="i4")  # which is NONE for the view of a landing


class Worth(NamedTuple):
    """What `fgd` and `value-fit` know of the jobs to come."""

    levels: np.ndarray  # ascending, the cores that common jobs ask for
    usable: np.ndarray  # [models, levels + 1, GPU room] the share of those jobs that would fit
    scarcity: np.ndarray  # [models] the demand for a card over that for the average card, less 1
    cores: float  # this and the next are what jobs with GPUs ask for beside each one, on average
    memory: float
    weights: np.ndarray  # of `value-fit`


class Cluster(NamedTuple):
    """E episodes of the H sites that a world runs, with M machines and C cards."""

    machines: np.ndarray  # [E, M] MACHINE
    switches: np.ndarray  # [E, M] SWITCH
    cards: np.ndarray  # [E, C] what is in use of each card that is shared, and otherwise 0
    sorted: np.ndarray  # [E, M + 2H] NODE: for each site, a tree of its machines
    nodes: np.ndarray  # NODE: the end of a branch, the heads of E × H × TREES, and two a slot
    pieces: np.ndarray  # PIECE: those that gangs share, and then one a slot
    slots: np.ndarray  # [jobs] each one's, while it has one
    slot_rows: np.ndarray  # [jobs] the job in each slot or, in a free one, the next that is free
    free_slots: np.ndarray  # [E] the first that is free, or NONE
    kinds: np.ndarray  # [E, H, KINDS] KIND
    scores: np.ndarray  # [E, KINDS × 2M, or 0 where machines are not scored]
    worth: Worth
    shadow: np.ndarray  # [M] MACHINE, as a reservation expects them
    shadow_cards: np.ndarray  # [C]
    listed: np.ndarray  # [2M + 256 + jobs] room for sorting, and for asking a user's code
    unseen: np.ndarray  # [E, H, K] UNSEEN
    status: np.ndarray  # [1] CLUSTER_REPORT: how a site sees itself
    asked: np.ndarray  # [views] ASKED, where they are kept for queued jobs


class SiteArrays(NamedTuple):
    """One site in one episode. Its machines count from 0."""

    episode: int
    number: int
    heads: int  # where its trees are among the nodes
    first_node: int  # of slot 0
    first_piece: int  # likewise
    rules: Any
    state: Any
    machines: np.ndarray
    switches: np.ndarray
    cards: np.ndarray
    nodes: np.ndarray
    sorted: np.ndarray  # its part of the index
    jobs: np.ndarray
    pieces: np.ndarray
    slots: np.ndarray
    slot_rows: np.ndarray
    free_slots: np.ndarray
    kinds: np.ndarray
    scores: np.ndarray
    worth: Worth
    shadow: np.ndarray
    shadow_cards: np.ndarray
    listed: np.ndarray
    unseen: np.ndarray


@pasted
def site_arrays(world: World, cluster: Cluster, episode: int, number: int) -> SiteArrays:
    layout, (episodes, hosted, _) = world.sites[number], cluster.kinds.shape
    first, end, place = layout.first_machine, layout.end_machine, number - world.rules.first_site
    arrays = SiteArrays(
        episode,
        number,
        1 + TREE_COUNT * (episode * hosted + place),
        1 + TREE_COUNT * episodes * hosted,
        len(cluster.pieces) - len(world.jobs),
        world.rules,
        world.states[episode, number],
        cluster.machines[episode][first:end],
        cluster.switches[episode][first:end],
        cluster.cards[episode],
        cluster.nodes,
        cluster.sorted[episode][first + 2 * place : end + 2 * place + 2],
        world.jobs,
        cluster.pieces,
        cluster.slots,
        cluster.slot_rows,
        cluster.free_slots,
        cluster.kinds[episode, place],
        cluster.scores[episode][2 * KINDS * first :],
        cluster.worth,
        cluster.shadow[first:end],
        cluster.shadow_cards,
        cluster.listed,
        cluster.unseen[episode, place],
    )
    return by_reference(arrays)
