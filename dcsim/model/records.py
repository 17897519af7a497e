"""The state of a batch of episodes, as the arrays that the compiled model works on.

CPU is in cores and work in core-hours. Cores are multiples of `CORE_STEP`, so that float32 adds and
subtracts them exactly and released capacity always comes back whole.
"""

from typing import Any, NamedTuple

import numba
import numpy as np

from dcsim.scenario.config_tables import PLACEMENTS

NONE = -1
NEVER = 1 << 62  # as a tick
LONGEST_HOLD = 2**31 - 1  # as an action
MAX_ROWS = 2**31 - 1  # of jobs in a batch, which are numbered in 32 bits

OUTCOMES = ("local", "offloaded", "rejected", "no_room", "no_room_on_landing", "outage")
LOCAL, OFFLOADED, REJECTED, NO_ROOM, NO_ROOM_ON_LANDING, OUTAGE = range(len(OUTCOMES))
FIRST_FIT, BEST_FIT, WORST_FIT, RANDOM_FIT, DOT_PRODUCT, FGD, VALUE_FIT, OWN_SCORE = range(
    len(PLACEMENTS) + 1
)
PICKED = OWN_SCORE + 1  # the machine that an environment's agent has picked, or else the first


def record(**fields: Any) -> np.dtype:
    return np.dtype(list(fields.items()), align=True)


RULES = record(
    first_tick="i8",  # below 0 where an episode warms up
    ticks="i8",  # that count, from tick 0
    uncounted="i8",  # the first tick whose jobs don't
    block="i8",  # the ticks that one row of meters covers; the last takes the rest
    end_tick="i8",  # by which the last offload has landed
    first_logged="i8",
    log_step="i8",  # this and the next two are the ticks of a row
    load_step="i8",
    tariff_step="i8",
    tariff_lead="i8",  # the ticks that the tariffs start before the span
    tick_s="i8",
    tick_h="f8",
    day="i8",  # in ticks
    start_h="f8",  # the hour of the day at which the span starts
    first_site="i8",  # this world runs the sites from first_site up to end_site
    end_site="i8",
    report_every="i8",
    placement="i8",
    order="i8",
    backfill="i8",
    most_steps="i8",  # of the cores of the largest machine
    most_gpus="i8",  # likewise, in thousandths
    step_weight="i8",  # this and the next make those two count alike
    gpu_weight="i8",
    retry="i8",  # the ticks for which a job is held, unless its policy says
    patience="i8",  # those after which jobs that can't end beside the services get their room
    wake="i8",  # the ticks that a machine takes to wake
    idle="i8",  # those for which it must have had no job before it is switched off
    switch_step="i8",  # and those between two looks for such machines
    spare="f8",  # the share of a site's cores and GPUs that is kept awake and free
    overload_penalty="f8",
    wait_penalty="f8",
    late_penalty="f8",
    price_weight="f8",
    carbon_weight="f8",
    own_key="i8",  # the address of a callback that sorts a queue, or 0
    own_score="i8",  # and of one that picks a machine
    own_reward="i8",  # the address of a user's REWARD callback, if `has_own_reward`
    rewards=("f4", 4),  # for instant jobs: local, remote, partial local, partial remote
    holds="?",
    queues="?",
    sleeps="?",  # whether idle machines are switched off
    knows_tariffs="?",  # whether forecasts are exact
    keeps_background="?",  # whether it never moves
    keeps_scores="?",
    asks_python="?",  # whether the policy's address is that of a callback into Python
    stays_home="?",  # whether the policy needs no observation, as it keeps every job at its origin
    looks_ahead="?",  # whether the policy reads them
    reads_rates="?",  # or only the past and mean rates, which take far less time
    has_own_reward="?",
    meters="?",  # whether energy is counted
    fails_over="?",  # whether the services of a site that is down move to the others
    pays_in_full="?",  # whether `earned` has every reward whole, or only what counts
    keeps_views="?",  # whether each decision has its own row of views, or each episode
)
SITE = record(
    first_machine="i8",
    end_machine="i8",
    machine_cores="f8",  # on average
    cores="f8",
    usable="f8",  # cores within the machines' limit
    idle_kw="f8",
    core_kw="f8",  # this and the next are those of its average machine
    gpu_kw="f8",
    memory="f8",
    gpus="f8",
    farthest="i8",  # the longest delay of a link from here
)
LINK = record(delay="i4", cost="f4")
DOWNTIME = record(
    site="i8",  # of a link, the lower one
    peer="i8",
    start="i8",
    end="i8",
    once="?",  # whether those two count from the span's start, or from each episode's
)
TARIFF = record(
    price="f8",  # per kWh
    carbon="f8",  # kilograms per kWh
    charge="f8",  # the reward that the energy of a job's core-hour costs
    charged_before="f8",  # the sum of that over the earlier rows
    priced_before="f8",
    emitted_before="f8",
)
JOB = record(
    episode="i4",  # its place in the batch
    origin="i4",
    index="i4",  # among the jobs of its origin in its episode
    tick="i4",
    cores="f4",
    duration="i4",
    priority="f4",
    draw="f4",  # uniform in [0, 1): all the randomness that a policy gets
    destination="i4",
    machine="i4",  # within the destination
    outcome="i4",
    served="f4",  # share of its work
    reward="f4",
    behind="i4",  # the next job that lands, or ends, with it
)
REPORT = record(
    episode="i4", site="i4", tick="i4", room="f4", free="f4", held="f4", backlog="f4", load="f4"
)
CLOCK = record(
    start="i8",  # where tick 0 lies in the span
    tick="i8",
    site="i8",  # NONE until the tick is opened
    slot="i8",  # of the views of the job that awaits a decision
    taken="f8",  # the share of the running sites' spare cores that others' services have now
    moved="f8",  # the share of those services that this is enough for
)
SITE_STATE = record(  # one site in one episode
    first_job="i8",
    next_job="i8",
    end_job="i8",
    room="f8",  # the most that is free on one machine
    free="f8",
    held="f8",
    backlog="f8",  # core-ticks that the running jobs have left
    background="f8",
    overload="f8",  # cores above the machines' limit now
    down="?",
    earned="f8",  # reward settled so far
    link_cost="f8",  # this and the next two have been taken off that
    energy_charge="f8",
    overload_penalty="f8",
    wait_penalty="f8",
    late_penalty="f8",
    moved="f8",  # the clock's, while this site is down
    reported="i8",  # how many reports of queued jobs have come from it
)
METER = record(  # one site over one block of ticks
    overload="f8",  # this and the next three add up core-ticks
    busy="f8",
    background="f8",
    background_unserved="f8",
    kwh="f8",
    energy_cost="f8",
    co2_kg="f8",
)
QUEUE = record(first="i4", last="i4")
TICK = record(background="f4", held="f4", overload="f4")
# Rows in use; the ticks and decisions that a call has left; the last landing of a peer's job.
JOBS, OFFLOADS, POSTED, VIEWS, BUDGET, LANDS = COUNTS = range(6)

JOB_VIEW = record(
    site="f4",
    index="i4",  # float32 stops counting at 17 million
    tick="i4",
    hour="f4",
    cores="f4",
    duration="f4",
    priority="f4",
    work="f4",
    draw="f4",
    reject="f4",
)
SITE_VIEW = record(
    room="f4",
    free="f4",
    held="f4",
    backlog="f4",
    load="f4",
    age="f4",
    delay="f4",
    cost="f4",
    price="f4",
    carbon="f4",
    charge="f4",
    total_cores="f4",
    machine_cores="f4",
)


def rule_signature(job_view: np.dtype, site_view: np.dtype) -> Any:
    """A compiled policy: (job view, site views, machines' CPU, parameters, networks) -> action."""
    floats = numba.float32[::1]
    views = numba.from_dtype(job_view), numba.from_dtype(site_view)[::1], floats
    return numba.int64(*views, floats, numba.float32[:, ::1])


class World(NamedTuple):
    """E episodes of K sites, of which this world runs one or all, with M machines in sight.

    An axis marked "ring" has a power-of-two length and is indexed by tick modulo that length.
    """

    rules: Any  # RULES
    counts: np.ndarray  # [COUNTS]
    sites: np.ndarray  # [K] SITE
    links: np.ndarray  # [K, K] LINK, from the row's site to the column's
    outages: np.ndarray  # DOWNTIME
    tariffs: np.ndarray  # [steps of the span or 1, plus 1; K] TARIFF
    spare: np.ndarray  # [steps of the span, M] cores that the background leaves
    demand: np.ndarray  # [steps of the span, K] cores that each site's services ask for
    clocks: np.ndarray  # [E] CLOCK
    states: np.ndarray  # [E, K] SITE_STATE
    meters: np.ndarray  # [E, blocks, sites run] METER
    held: np.ndarray  # [E, M] cores; this and the next are empty where there is a cluster
    room: np.ndarray  # [E, M] cores, negative in overload
    ending: np.ndarray  # [E, ring, K] the first of the held jobs that end then, or whole laps later
    landing: np.ndarray  # [E, ring, K] QUEUE of offloaded jobs
    reports: np.ndarray  # [E, ring, K] REPORT, indexed by the report's number
    jobs: np.ndarray  # JOB: own jobs by episode, site and tick, then jobs from other worlds
    offloads: np.ndarray  # JOB, waiting to be sent to other worlds
    posted: np.ndarray  # REPORT, likewise
    log: np.ndarray  # [E, sites run, ticks with the warm-up's or 0] TICK
    job_views: np.ndarray  # [E or jobs] JOB_VIEW
    site_views: np.ndarray  # [E or jobs, K] SITE_VIEW, the origin first
    cpu_views: np.ndarray  # [E or jobs, M or 0] percent, where jobs are instant
