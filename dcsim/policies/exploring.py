"""The actions that a learner considers, and its random choice among them."""

from typing import Any

import numpy as np

from dcsim.model.compiled import inlined


@inlined
def allowed(job: Any, sites: np.ndarray, action: int) -> bool:
    """Rule out the sites at which a held job does not seem to fit."""
    return not job.reject or action == job.reject or job.cores <= sites[action].room


@inlined
def explore(job: Any, sites: np.ndarray, epsilon: float) -> int:
    """Pick evenly among these sites, where allowed, and rejection. The job's draw is below ε."""
    choices = int(job.reject > 0)
    for site in range(len(sites)):
        choices += allowed(job, sites, site)
    left = int(job.draw / epsilon * choices)
    for site in range(len(sites)):
        left -= allowed(job, sites, site)
        if left < 0:
            return site
    return int(job.reject)
