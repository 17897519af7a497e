"""The decomposability factor (Wong 2021, section 7.1), which the thesis defines only in words."""

import numpy as np


def decomposability(transitions: np.ndarray, crossings: np.ndarray) -> float | None:
    """Return 1 - c / (1 - Σ p²), at least 0, from the counts that start in each sub-space.

    c is the share of transitions that cross and p each sub-space's share of them. The divisor is
    what c would be if the next sub-space had nothing to do with the present one. So the factor is 1
    when nothing crosses, and 0 when crossing is as common as that.
    """
    if not (total := transitions.sum()):
        return None
    by_chance = 1 - np.sum((transitions / total) ** 2)
    return max(0.0, 1 - float(crossings.sum() / total / by_chance)) if by_chance else 1.0
