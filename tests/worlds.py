"""Small scenarios, and batches whose background and jobs a test writes by hand."""

from itertools import pairwise

import numpy as np

from agents.heads import PLAIN
from dcsim.cli.main import main
from dcsim.learners.scoring import WEIGHTS
from dcsim.model.accounting import job_counts
from dcsim.model.features import feature_count
from dcsim.model.metrics import METRICS
from dcsim.model.simulator import Simulator
from dcsim.scenario.arrivals import Episode, Extremes, Jobs
from dcsim.scenario.background import ServiceLoad
from dcsim.scenario.loading import load_scenario
from dcsim.scenario.streams import Purpose

BRIEF_LEARNING = {
    "episodes": 8,
    "stage1_episodes": 4,
    "handover_episodes": 2,
    "round_episodes": 2,
    "validation_episodes": 1,
    "exploration_episodes": 8,
    "updates_per_episode": 5,
    "discount": 0.5,
}
BRIEF_SEARCH = {"generations": 2, "population": 4, "episodes": 1}


def scenario(preset, trace=None, **changes):
    """Resolve a preset. `sites__count=3` sets the key `sites.count`."""
    overrides = {key.replace("__", "."): value for key, value in changes.items()}
    return load_scenario(preset, trace, overrides)


def write_series(path, cpu_pct):
    """Import CPU values [machines, 5-minute bins], with NaN for a missing bin, as a series file."""
    rows = (f"m_{m},{300 * t},{v:.2f}\n" for (m, t), v in np.ndenumerate(cpu_pct) if v == v)
    path.with_suffix(".csv").write_text("machine_id,time_stamp,cpu_util_percent\n" + "".join(rows))
    main(["trace", "import", str(path.with_suffix(".csv")), "-o", str(path)], standalone_mode=False)
    return path


def held_out(count):
    return [Episode(0, Purpose.TEST, number) for number in range(count)]


class Scripted:
    """Jobs given as (site, tick, cores, duration, priority)."""

    def __init__(self, jobs):
        self.jobs = np.array(jobs, float)
        self.extremes = Extremes(0, int(self.jobs[:, 3].max()), 0)

    def draw(self, episode, start_s, ticks, sites):
        rows = [self.jobs[self.jobs[:, 0] == site] for site in sites]
        return [Jobs(*row.T[1:], np.zeros(len(row))) for row in rows]


class Actions:
    """A policy that takes the given actions in turn, and keeps what it saw."""

    def __init__(self, *actions):
        self.actions, self.seen = iter(actions), []

    def act(self, obs):
        self.seen.append(obs)
        return [next(self.actions)]


def leaving(scenario, spare):
    """Return the background that leaves these spare cores [ticks, machines]."""
    spare, firsts = (
        np.array(spare, np.float32),
        np.cumsum([0, *scenario.config.machine_counts[:-1]]),
    )
    cores = [machines.total_cores for machines in scenario.fleet]
    return ServiceLoad(spare, cores - np.add.reduceat(spare.astype(float), firsts, axis=1))


def by_hand(scenario, spare, jobs, **options):
    """Start one episode on the spare cores [ticks, machines], with these jobs."""
    simulator = Simulator(scenario)
    simulator.arrivals = Scripted(jobs)
    return simulator.start(held_out(1), leaving(scenario, spare), keep_log=True, **options)


def totals_of(tallies):
    """Return every metric of tallies [episodes, ...], and the counts of their jobs."""
    counts = job_counts(tallies)._asdict()
    clustered = "waits" in tallies.dtype.names
    metrics = [each for each in METRICS.values() if clustered or each.needs in (None, "energy")]
    return {metric.name: metric.total(tallies) for metric in metrics} | counts


def network(*sizes):
    """Return the random weights of a plain network."""
    rng = np.random.default_rng(0)
    weights = {"mean": np.zeros(sizes[0]), "scale": np.full(sizes[0], 0.01), "unit": np.ones(1)}
    for i, (inputs, outputs) in enumerate(pairwise(sizes)):
        weights[f"layers.{i}.weight"] = rng.normal(size=(outputs, inputs))
        weights[f"layers.{i}.bias"] = rng.normal(size=outputs)
    return weights | {"head": np.array([PLAIN])}


def networks(config, agent="ssd"):
    """Return networks of the shapes that this agent would train."""
    inputs, actions = feature_count(config), config.actions
    if agent == "search":
        return {"search": {"weights": np.full(len(WEIGHTS), 0.1)}}
    if agent == "dqn":
        return {"central": network(inputs, 6, actions)}
    site, combiner = ((8, 2), (8, 1)) if config.holds else ((inputs, actions), (actions, actions))
    sites = {f"site{n}": network(site[0], 5, site[1]) for n in range(config.site_count)}
    return sites | {"combiner": network(combiner[0], 3, 4, combiner[1])}
