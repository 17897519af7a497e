"""The policy that `search` fits: a linear price for a core-hour at each destination."""

from typing import Any

import numpy as np

from dcsim.learners.costing import fleet_rate, has_free_queue, services_share
from dcsim.model.observation import fits
from dcsim.model.records import NONE
from dcsim.policies.heuristics import (
    CAUTION,
    HOME,
    can_hold,
    is_safe,
    last_resort,
    slack_hours,
    turn_away,
)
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

# For queued jobs. Prices are multiples of the fleet's mean rate.
QUEUE_WEIGHTS = {
    **CAUTION,
    "memory_hours": Parameter(24, 0, 200, knee=4),  # for which a rate stays off its forecast
    "dip": Parameter(0.5, -1, 2),  # the worth of being below the site's own mean of a day
    "fullness": Parameter(0, -1, 1),
    "services": Parameter(0, -3, 3),  # the price of their share of a site, for a long job
    "queue_hours": Parameter(16, 0, 48),  # of slack, for a long job to wait first at a full site
    "level": Parameter(0.9, 0, 2.5),  # above which a job is held
    "level_for_length": Parameter(0, -1, 1),
    "level_for_size": Parameter(0, -1, 1),
    "level_for_slack": Parameter(-0.05, -0.5, 0.5),
}
LONG_H, QUEUE_PRICE = 6, 0.05


def lowest_price(job: Any, sites: Array, cpu: Array, parameters: Array, networks: Array) -> int:
    """Send a queued job where its price is least, or hold it while that is above a level."""
    spare_hours, spare_runs, margin, rivals = parameters[:4]
    memory_h, dip, full, services, queue_h = parameters[4:9]
    level, for_length, for_size, for_slack = parameters[9:]
    usual, near = abs(fleet_rate(sites)) or 1.0, memory_h / (memory_h + job.hours)
    best, least = NONE, np.inf
    for choice in range(len(sites)):
        site = sites[choice]
        queues = not site.fits and job.hours > LONG_H and has_free_queue(job, site, queue_h)
        if queues or is_safe(job, sites, choice, margin, rivals):
            rate = site.run_rate + near * (site.rate - (site.past_rate + site.run_rate) / 2)
            price = (rate + dip * near * (rate - site.day_rate)) / usual + QUEUE_PRICE * queues
            price += full * min(site.load, 1) ** 4
            price += services * services_share(site) * job.hours / (job.hours + LONG_H)
            best, least = (choice, price) if price < least else (best, least)
    level += for_length * np.log(job.hours / 8) / 3 + for_slack * np.log((slack_hours(job) + 1) / 8)
    level += for_size * np.log(job.gpus or job.cores / 8) / 3
    if least > level and can_hold(job, sites, spare_hours + spare_runs * job.hours):
        return int(job.reject)
    return last_resort(job, sites) if best == NONE else best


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
