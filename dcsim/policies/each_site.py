"""A user's policy as a run has it: every site has an instance of its own."""

from collections.abc import Callable

import numpy as np

from dcsim.model.observation import Observation
from dcsim.policies.user import UserPolicy


class EachSite:
    """Gives each site's jobs to that site's instance, so that no state passes between sites."""

    def __init__(self, make: Callable[[], UserPolicy]) -> None:
        self.make, self.first = make, make()  # which shows any mistake in the file at once
        self.instances: dict[int, UserPolicy] = {}

    def _of(self, site: int) -> UserPolicy:
        if site not in self.instances:
            self.instances[site] = self.make() if self.instances else self.first
        return self.instances[site]

    def act(self, obs: Observation) -> np.ndarray:
        origins, actions = obs.site, np.zeros(len(obs), np.int64)
        for site in (sites := sorted(set(origins.tolist()))):
            rows = origins == site if len(sites) > 1 else slice(None)
            own = Observation(obs.job_views[rows], obs.site_views[rows], obs.cpu_pct[rows])
            actions[rows] = self._of(site).act(own)
        return actions
