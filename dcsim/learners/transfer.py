"""SSD-RL's networks for held jobs, on a fleet that they were not trained on."""

from collections.abc import Mapping, Sequence

import numpy as np

from dcsim.learners.acting import COMBINER
from dcsim.learners.protocol import site_network
from dcsim.learners.valuing import OFFLOAD_FREE, SITE_FREE, SITE_IN_USE
from dcsim.policies.weights import Arrays, SiteSize, Weights

LIKE_MACHINES = 1.25  # the most by which their cores may differ, as a factor


def lend_networks(
    weights: Weights, trained: Sequence[SiteSize], fleet: Sequence[SiteSize]
) -> Weights | None:
    """Give each site the network of the trained one nearest in size, if any has like machines.

    The network sees the site scaled to the size that it knows. Free cores scale with the square
    root, as does the reserve that a pool needs.
    """
    lent: dict[str, Arrays] = {}
    growths = []
    for site, size in enumerate(fleet):
        in_turn = [(site + step) % len(trained) for step in range(len(trained))]
        like = [n for n in in_turn if _apart(trained[n].cores, size.cores) <= LIKE_MACHINES]
        if not like or any(site_network(n) not in weights for n in like):
            return None
        lender = min(like, key=lambda n: _apart(trained[n].total_cores, size.total_cores))
        growths.append(growth := size.total_cores / trained[lender].total_cores)
        factors = dict.fromkeys(SITE_IN_USE, growth) | {SITE_FREE: growth**0.5}
        lent[site_network(site)] = _stretched(weights[site_network(lender)], factors)
    if COMBINER in weights:
        lent[COMBINER] = _stretched(weights[COMBINER], {OFFLOAD_FREE: max(growths) ** 0.5})
    return lent


def _apart(one: float, other: float) -> float:
    return max(one / other, other / one)


def _stretched(network: Mapping[str, np.ndarray], factors: Mapping[int, float]) -> Arrays:
    """Return the network that takes these inputs so many times as large."""
    factor = np.array([factors.get(i, 1) for i in range(len(network["mean"]))], np.float32)
    return {**network, "mean": network["mean"] * factor, "scale": network["scale"] / factor}
