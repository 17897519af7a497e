"""An upper bound on any policy's reward, by linear programming with hindsight.

It is loose: the program knows every job and the background ahead of time, pools each site's
machines, divides jobs between sites, and may overload a site on purpose at the usual penalty.
"""

import numpy as np
from scipy import sparse
from scipy.optimize import linprog

from dcsim.errors import RunError
from dcsim.model.arrivals import Episode
from dcsim.model.scenario import Scenario
from dcsim.model.simulator import Simulator

MAX_VARIABLES = 60_000  # past this, an episode takes more than about ten seconds


def variables(scenario: Scenario) -> int:
    """Return the expected size of one episode's program."""
    config = scenario.config
    return round(config.site_count * (scenario.arrivals.per_episode + 2 * config.ticks))


def hindsight_bound(simulator: Simulator, episode: Episode) -> float:
    """Bound the reward of one episode in which jobs hold capacity."""
    world = simulator.start([episode]).world
    rules, jobs, sites = world.rules, world.jobs, len(world.sites)
    ticks = int(rules["ticks"])
    moments = (world.clocks["start"][0] + np.arange(ticks)) % len(world.spare)
    spare = np.add.reduceat(
        world.spare[moments].astype(float), world.sites["first_machine"], axis=1
    )

    # One variable for the share of each job at each site at which it would earn something.
    links = world.links[jobs["origin"]]
    rate = jobs["priority"][:, None].astype(float) - links["cost"]
    job, site = np.nonzero(rate > 0)
    cores, duration = jobs["cores"][job].astype(float), jobs["duration"][job]
    begins = jobs["tick"][job] + links["delay"][job, site]

    def at(tick: np.ndarray) -> sparse.csr_array:
        (inside,) = np.nonzero(tick < ticks)
        entries = cores[inside], (tick[inside] * sites + site[inside], inside)
        return sparse.csr_array(entries, shape=(ticks * sites, len(job)))

    # Load is spare − slack + overload. Stating its change from tick to tick, and not the load
    # itself, takes two entries for each share in place of one for each tick that it lasts.
    change = sparse.eye_array(ticks * sites) - sparse.eye_array(ticks * sites, k=-sites)
    once = sparse.csr_array((np.ones(len(job)), (job, np.arange(len(job)))), (len(jobs), len(job)))
    penalties = np.repeat([0, rules["overload_penalty"]], ticks * sites)
    solution = linprog(
        np.concatenate([-rate[job, site] * cores * duration, penalties]),
        A_ub=sparse.hstack([once, sparse.csr_array((len(jobs), len(penalties)))]),
        b_ub=np.ones(len(jobs)),
        A_eq=sparse.hstack([at(begins) - at(begins + duration), change, -change]),
        b_eq=change @ spare.ravel(),
        method="highs-ipm",
    )
    if not solution.success:
        raise RunError(f"the bound's linear program failed: {solution.message}")
    return float(-solution.fun * rules["tick_h"])
