"""An upper bound on any policy's reward, by linear programming with hindsight.

It is loose: the program knows every job and the background ahead of time, pools each site's
machines, divides jobs between sites, may overload a site on purpose at the usual penalty, and
leaves the services of a site that is down out of the others' way.
"""

import numpy as np

from dcsim.errors import RunError
from dcsim.model.accounting import counted_shares
from dcsim.model.cluster.bound import fluid_bound, standing_charge
from dcsim.model.records import NONE, World
from dcsim.model.simulator import Simulator
from dcsim.scenario.arrivals import Episode
from dcsim.scenario.scenario import Scenario
from dcsim.scenario.streams import Purpose

MAX_VARIABLES = 60_000  # past this, an episode takes more than about ten seconds


def obstacle(scenario: Scenario) -> str | None:
    """Say why a scenario gets no bound, if it gets none."""
    if scenario.config.problem.reward:
        return "it is known only for the built-in reward"
    if scenario.config.queues:
        return None
    if scenario.config.has_resources:
        return "for held jobs it is known only where they have cores alone"
    ticks = len(scenario.timing(Purpose.TEST).played)
    size = round(scenario.config.site_count * (scenario.jobs_per_episode(Purpose.TEST) + 2 * ticks))
    if size <= MAX_VARIABLES:
        return None
    return (
        f"an episode's linear program would have {size:,} variables, and past {MAX_VARIABLES:,} "
        f"it takes long. A shorter {'span' if scenario.record else 'episode'} gets one"
    )


def _charged_by(world: World, ticks: np.ndarray, sites: np.ndarray) -> np.ndarray:
    sums = world.tariffs["charged_before"]
    laps, rows = np.divmod(world.clocks["start"][0] + ticks, len(sums) - 1)
    return laps * sums[-1, sites] + sums[rows, sites]


def _lost_to_outages(world: World, first: np.ndarray, last: np.ndarray) -> np.ndarray:
    """Return [jobs, K]: whether a job would be lost on its way to a site or while it runs there."""
    lost, origins, sent = np.zeros(first.shape, bool), world.jobs["origin"], world.jobs["tick"]
    for site, peer, *ticks, once in world.outages.tolist():
        start, end = np.subtract(ticks, world.clocks["start"][0] if once else 0)
        if peer == NONE:
            lost[:, site] |= (first[:, site] < end) & (start < last[:, site])
        for here, there in [(site, peer), (peer, site)] * (peer != NONE):
            lost[:, there] |= (origins == here) & (sent < end) & (start <= first[:, there])
    return lost


def hindsight_bound(simulator: Simulator, episode: Episode, on_time: bool = False) -> float:
    """Bound the reward of one episode. For `on_time`, see `fluid_bound`, whose None is NaN."""
    batch = simulator.start([episode])
    if not (batch.cluster and simulator.config.queues):
        return _held_bound(batch.world)
    bound = fluid_bound(batch.world, batch.cluster, on_time)
    return np.nan if bound is None else bound


def least_charge(simulator: Simulator, episode: Episode, sleeps: bool) -> float:
    """Bound the weighted cost and CO2 of all of a queued episode's energy, if no job is late.

    The scenario must have no penalties and no outages. NaN says that some job has to be late.
    """
    batch = simulator.start([episode])
    assert batch.cluster
    jobs = fluid_bound(batch.world, batch.cluster, on_time=True)
    return np.nan if jobs is None else standing_charge(batch.world, batch.cluster, sleeps) - jobs


def _held_bound(world: World) -> float:
    from scipy import sparse  # slow to import
    from scipy.optimize import linprog

    rules, jobs, sites = world.rules, world.jobs, len(world.sites)
    played = np.arange(rules["first_tick"], rules["ticks"])
    ticks, counted = len(played), np.empty(len(jobs))
    counted_shares(world, counted)
    moments = (world.clocks["start"][0] + played) % len(world.spare)
    spare = np.add.reduceat(
        world.spare[moments].astype(float), world.sites["first_machine"], axis=1
    )

    # A job that an outage loses could still earn from negative prices. Allow for all of that.
    windfall = -world.tariffs["charge"].min(initial=0) * bool(len(world.outages))
    windfall *= float(jobs["cores"].astype(float) @ jobs["duration"])

    # One variable for the share of each job at each site at which it would earn something.
    links, every_site = world.links[jobs["origin"]], np.arange(sites)
    first = jobs["tick"][:, None] + links["delay"]
    last = first + jobs["duration"][:, None]
    charges = _charged_by(world, last, every_site) - _charged_by(world, first, every_site)
    rate = jobs["priority"][:, None].astype(float) - links["cost"] - charges / (last - first)
    job, site = np.nonzero((rate > 0) & ~_lost_to_outages(world, first, last))
    cores = jobs["cores"][job].astype(float)
    duration = jobs["duration"][job]
    begins = first[job, site] - played[0]

    def at(tick: np.ndarray) -> sparse.csr_array:
        (inside,) = np.nonzero(tick < ticks)
        entries = cores[inside], (tick[inside] * sites + site[inside], inside)
        return sparse.csr_array(entries, shape=(ticks * sites, len(job)))

    # Load is spare − slack + overload. Stating its change from tick to tick, and not the load
    # itself, takes two entries for each share in place of one for each tick that it lasts.
    change = sparse.eye_array(ticks * sites) - sparse.eye_array(ticks * sites, k=-sites)
    once = sparse.csr_array((np.ones(len(job)), (job, np.arange(len(job)))), (len(jobs), len(job)))
    penalties = np.repeat(np.outer([0, rules["overload_penalty"]], played >= 0), sites)
    solution = linprog(
        np.concatenate([-rate[job, site] * cores * duration * counted[job], penalties]),
        A_ub=sparse.hstack([once, sparse.csr_array((len(jobs), len(penalties)))]),
        b_ub=np.ones(len(jobs)),
        A_eq=sparse.hstack([at(begins) - at(begins + duration), change, -change]),
        b_eq=change @ spare.ravel(),
        method="highs-ipm",
    )
    if not solution.success:
        raise RunError(f"the bound's linear program failed: {solution.message}")
    return float((windfall - solution.fun) * rules["tick_h"])
