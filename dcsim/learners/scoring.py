"""The policy that `search` fits: a linear price for a core-hour at each destination."""

from typing import Any

import numpy as np

from dcsim.learners.costing import PARAMETER_COUNT, USUAL_RATE
from dcsim.model.observation import fits
from dcsim.model.records import NONE
from dcsim.policies.heuristics import HOME, shortest_wait, turn_away
from dcsim.policies.spec import Parameter

Array = np.ndarray

REACH = 1.0
TERMS = ("constant", "free", "slack", "size", "duration", "background", "elsewhere", "order")
TERM_COUNT = len(TERMS)

# A weight for each term in four cases. A job of priority 1 starts out about breaking even.
WEIGHTS = {
    f"{priority}_{place}_{term}": Parameter(start, start - REACH, start + REACH)
    for priority in ("low", "high")
    for place, constant in (("local", 0.7), ("remote", 1.3))
    for term, start in zip(TERMS, [constant] + [0] * (TERM_COUNT - 1), strict=True)
}

# For queued jobs. Prices are multiples of the usual rate of a kWh.
QUEUE_WEIGHTS = {
    "fullness": Parameter(0.2, -1, 3),
    "fullness_for_length": Parameter(0, -1, 1),
    "margin": Parameter(1, 0, 6),  # the job's own size, that a peer must have free beside it
    "level": Parameter(0.9, 0, 2),  # above which a job is held
    "level_for_length": Parameter(0, -1, 1),
    "level_for_size": Parameter(0, -1, 1),
    "level_for_slack": Parameter(0, -1, 1),
    "level_for_best": Parameter(0, -2, 2),  # the lowest rate of any site, full or not
    "spare_hours": Parameter(1.5, 0, 12),
}


def lowest_price(job: Any, sites: Array, cpu: Array, parameters: Array, networks: Array) -> int:
    """Send a queued job where its rate and the site's fullness cost least, or hold it."""
    usual, weights = max(parameters[USUAL_RATE], 1e-9), parameters[PARAMETER_COUNT:]
    length, slack_h = np.log(job.hours) / 3, job.slack * job.hours / job.duration
    best, least, lowest = NONE, np.inf, np.inf
    for choice in range(len(sites)):
        site = sites[choice]
        lowest = min(lowest, site.rate / usual) if site.able else lowest
        sizes = site.free_gpus / job.gpus if job.gpus else site.free / job.cores
        if site.fits and site.delay <= job.slack and (choice == HOME or sizes >= 1 + weights[2]):
            price = site.rate / usual + (weights[0] + weights[1] * length) * min(site.load, 1) ** 4
            best, least = (choice, price) if price < least else (best, least)
    level = weights[3] + weights[4] * length + weights[5] * np.log(job.gpus or job.cores / 8) / 3
    level += weights[6] * np.log((slack_h + 1) / 8) + weights[7] * lowest
    if least > level and slack_h > max(weights[8], 0):
        return int(job.reject)
    return shortest_wait(sites) if best == NONE else best


def best_score(job: Any, sites: Array, cpu: Array, parameters: Array, networks: Array) -> int:
    """Pick the site at which priority less link cost, energy and price is largest, if positive."""
    roomiest, second = np.float32(0), np.float32(0)
    for choice in range(len(sites)):
        room = sites[choice].room
        roomiest, second = max(roomiest, room), max(second, min(roomiest, room))
    best, most, length = turn_away(job, sites), 0.0, np.log(job.duration) / 2.0 - 1
    for choice in range(len(sites)):
        site = sites[choice]
        if not fits(site, job):
            continue
        terms = (  # each about centred, and about one wide
            1.0,
            2.0 * (site.free - job.cores) / site.machine_cores - 1,
            5.0 * (site.room - job.cores) / site.machine_cores - 1,
            8.0 * job.cores / site.machine_cores - 2,
            length,
            8.0 * (site.load - site.held / site.total_cores) - 3.2,
            6.0 * (second if site.room == roomiest else roomiest) / site.machine_cores - 3,
            2.0 * choice / len(sites) - 1,  # origins that favour different peers herd less
        )
        first = TERM_COUNT * (2 * (job.priority > 1) + (choice != HOME))
        score = float(job.priority - site.cost - site.charge)
        for term in range(TERM_COUNT):
            score -= parameters[first + term] * terms[term]
        if score > most:
            best, most = choice, score
    return best
