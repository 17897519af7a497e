"""What a site's network learns from where jobs are held: the moments at which it could take one.

The network's second output is then the price of a core-hour: what accepting a job costs the site's
future, for each core-hour of the job.
"""

from typing import NamedTuple

import numpy as np

from agents.heads import ADVANTAGES
from agents.network import QNetwork
from agents.transitions import Steps, Transitions, chain
from dcsim.learners.protocol import Experience, History, origin_of, place_of
from dcsim.learners.valuing import ACCEPT, DECLINE, SITE_INPUTS, SITE_WORK, site_states
from dcsim.model.layout import link_table
from dcsim.model.observation import Observation
from dcsim.scenario.config import Config

HOST_RATIO = 2  # landings to each job of its own, above which a site is a host
REPORTED = ("room", "free", "held", "backlog", "load")


class SiteNetwork(QNetwork):
    """Only its head reads the work, so a price learnt on discounted work holds for plain work."""

    def __init__(self, hidden: tuple[int, ...], rng: np.random.Generator) -> None:
        super().__init__((SITE_INPUTS, *hidden, 2), rng, ADVANTAGES)
        self.scale[SITE_WORK] = 0

    def standardise(self, states: np.ndarray, rewards: np.ndarray) -> None:
        """Values go by the jobs' work, while the rewards may be no more than a few penalties."""
        super().standardise(states, rewards)
        self.unit[:] = float(np.hypot(rewards.std(), states[:, SITE_WORK].std())) or 1
        self.scale[SITE_WORK] = 0


class Moments(NamedTuple):
    episode: np.ndarray  # its place in the round
    tick: np.ndarray
    state: np.ndarray
    bonus: np.ndarray  # [n, 2] what declining and accepting are known to earn, or -inf
    accepted: np.ndarray


def is_host(experience: Experience) -> bool:
    """Say whether a site mostly runs its peers' jobs, so that its own tell it little."""
    return len(experience.landings.ids) > HOST_RATIO * len(experience.ids)


def within_site(experience: Experience, config: Config, site: int) -> Transitions:
    """A moment's own reward is known, so the network learns only what comes after it."""
    history, discount = experience.history, config.learning.discount
    assert history
    parts = [_arrivals(experience, discount)]
    if is_host(experience):
        parts = [_landings(experience, config, site), *parts, _quiet(experience, history)]
    joined = Moments(*map(np.concatenate, zip(*parts, strict=True)))
    order = np.lexsort((joined.tick, joined.episode))  # within a tick, as in `parts`
    episode, tick, state, bonus, accepted = (column[order] for column in joined)

    continues, action = np.diff(episode, append=-1) == 0, np.where(accepted, ACCEPT, DECLINE)
    known = bonus[np.arange(len(bonus)), action]
    ticks = np.minimum(tick - history.first_tick, history.penalties.shape[1] - 1)
    penalties = np.diff(history.penalties[episode, ticks], append=0) * continues
    discounts = discount ** (np.diff(tick, append=0) * continues)
    steps = Steps(state, bonus, action, known - penalties, discounts, continues)
    batch = chain(steps, config.learning.return_steps)
    return batch._replace(reward=(batch.reward - known[continues]).astype(np.float32))


def _states(obs: Observation, discount: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the states, and their work discounted tick by tick as the cost of holding it is.

    A long job would look cheap if its value counted in full and its cost did not.
    """
    state, ticks = site_states(obs.job_views, obs.site_views[:, 0]), obs.duration
    state[:, SITE_WORK] *= (1 - discount**ticks) / (ticks * (1 - discount))
    return state, state[:, SITE_WORK]


def _arrivals(experience: Experience, discount: float) -> Moments:
    """Count a job's value only up to that of priority 1, and the rest as lost if it is declined.

    No decision changes what arrives, so the best policy is the same. A busy site's price is near 1,
    and what a job earns then cancels what it costs, which takes most of the noise out.
    """
    obs = experience.obs
    state, work = _states(obs, discount)
    accepting = np.where(obs.fits[:, 0], work * (1 - obs.charge[:, 0]), -np.inf)
    bonus = np.column_stack([work * (1 - obs.priority), accepting])
    bonus += _luck(obs, work * (obs.priority - 1))[:, None]
    stayed = experience.placed & (experience.actions == 0)
    return Moments(place_of(experience.ids), obs.tick, state, bonus, stayed)


def _luck(obs: Observation, losses: np.ndarray) -> np.ndarray:
    """Return what each job loses by being too large, less what the average job would lose there.

    Adding this charges a site for its lack of room, and not for which job happened to come next.
    """
    order, room = np.argsort(obs.cores, kind="stable"), obs.room[:, 0]
    from_here_on = np.append(losses[order][::-1].cumsum(dtype=float)[::-1], 0)
    expected = from_here_on[np.searchsorted(obs.cores[order], room, "right")] / max(len(obs), 1)
    return losses * (obs.cores > room) - expected


def _landings(experience: Experience, config: Config, site: int) -> Moments:
    """Peers send jobs only while there seems to be room, so these count with all their value."""
    ids, obs, served = experience.landings.ids, experience.landings.obs, experience.landings.served
    state, work = _states(obs, config.learning.discount)
    value = work * (
        obs.priority - obs.charge[:, 0] - link_table(config)["cost"][origin_of(ids), site]
    )
    bonus = np.column_stack([np.zeros(len(ids)), np.where(served > 0, value, -np.inf)])
    return Moments(place_of(ids), obs.tick, state, bonus, served > 0)


def _quiet(experience: Experience, history: History) -> Moments:
    """A site can't decline a landing. But at each report it is as if it had declined any job."""
    seen, reports = experience.landings.obs, history.reports
    reports = reports[np.lexsort((reports["tick"], reports["episode"]))]
    reports = reports[:: max(1, len(reports) // len(seen))]
    unrelated = (np.arange(len(reports)) + len(seen) // 2) % len(seen)
    jobs, views = seen.job_views[unrelated], seen.site_views[unrelated, 0]
    for name in REPORTED:
        views[name] = reports[name]
    bonus, accepted = np.full((len(jobs), 2), [0, -np.inf]), np.zeros(len(jobs), bool)
    return Moments(reports["episode"], reports["tick"], site_states(jobs, views), bonus, accepted)
