"""The policy that `search` fits: a linear price for a core-hour at each destination."""

from typing import Any

import numpy as np

from dcsim.model.observation import fits
from dcsim.policies.heuristics import HOME, turn_away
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
