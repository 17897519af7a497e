"""What a policy sees when a job arrives."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from dcsim.model.compiled import inlined
from dcsim.model.conditions import link_cut_at, tariff_at
from dcsim.model.records import NEVER, World


def _job(name: str, dtype: type = np.float32) -> Any:
    return property(lambda self: self.job_views[name].astype(dtype))


def _site(name: str) -> Any:
    return property(lambda self: self.site_views[name].copy())


@dataclass(frozen=True)
class Observation:
    """A batch of n jobs that await a decision, each with the K sites as its origin sees them.

    Sites are numbered from the origin: column and action 0 are the origin itself, and i is site
    (origin + i) mod K. A peer's column is its last report.
    """

    job_views: np.ndarray
    site_views: np.ndarray
    cpu_pct: np.ndarray  # [n, machines] by site, where jobs are instant; otherwise [n, 0]
    episode: np.ndarray = field(default_factory=lambda: np.zeros(0, int))  # [n] its number

    # [n]
    site = _job("site", int)  # the origin
    index = _job("index", int)  # how many jobs the origin has had in this episode
    tick = _job("tick", int)  # below 0 while the episode warms up
    hour = _job("hour")  # of the day, on the trace's clock
    cores = _job("cores")
    duration = _job("duration", int)  # ticks
    priority = _job("priority")
    work = _job("work")  # core-hours
    draw = _job("draw")  # uniform in [0, 1), the same for every policy
    reject = _job("reject", int)  # the action that rejects: K, or 0 where none does

    # [n, K]
    room = _site("room")  # the most free cores on one machine
    free = _site("free")  # free cores on all machines
    held = _site("held")  # cores that jobs hold
    backlog = _site("backlog")  # core-hours that those jobs have left
    load = _site("load")  # background and jobs, as a share of the cores
    age = _site("age")  # of the report, in ticks
    delay = _site("delay")  # of the link, in ticks
    cost = _site("cost")  # of the link, per core-hour
    price = _site("price")  # of the energy of a core-hour there, now
    carbon = _site("carbon")  # its kilograms of CO2
    charge = _site("charge")  # what those two take off the reward
    total_cores = _site("total_cores")
    machine_cores = _site("machine_cores")  # on average

    def __len__(self) -> int:
        return len(self.job_views)

    @property
    def fits(self) -> np.ndarray:
        """[n, K] whether the job fits on one of the site's machines, as far as the origin knows."""
        return self.room >= self.cores[:, None]

    @property
    def legal(self) -> np.ndarray:
        """[n, actions] false where a held job does not seem to fit. Rejecting is always true."""
        if self.cpu_pct.shape[1]:
            return np.ones(self.site_views.shape, bool)
        return np.column_stack([self.fits, np.ones(len(self), bool)])

    def take(self, rows: np.ndarray) -> "Observation":
        """Return the observation of some of the jobs, by position or by mask."""
        episode = self.episode[rows] if len(self.episode) else self.episode
        return Observation(self.job_views[rows], self.site_views[rows], self.cpu_pct[rows], episode)

    @property
    def sites(self) -> np.ndarray:
        """[n, K] the site that each column stands for."""
        count = self.site_views.shape[1]
        return (self.site[:, None] + np.arange(count)) % count


@inlined
def summarise(world: World, episode: int, site: int, out: Any) -> None:
    """Write a site's present state into a report or a view."""
    state = world.states[episode, site]
    out.room, out.free, out.held = state.room, state.free, state.held
    out.backlog = state.backlog * world.rules.tick_h
    out.load = 1 if state.down else (state.background + state.held) / world.sites[site].cores


@inlined
def observe(world: World, row: int, site: int) -> int:
    """Write down how `site` sees the job in `row` and the sites now. Return the row of views."""
    rules, job, count = world.rules, world.jobs[row], len(world.sites)
    episode = np.int64(job.episode)
    clock = world.clocks[episode]
    slot = row if rules.keeps_views else int(episode)

    seen = world.job_views[slot]
    hours = rules.start_h + (clock.start + clock.tick) * rules.tick_h
    seen.site, seen.index, seen.tick = site, job.index, clock.tick
    seen.hour = hours - 24 * np.floor(hours / 24)
    seen.cores, seen.duration, seen.priority = job.cores, job.duration, job.priority
    seen.work = job.cores * job.duration * rules.tick_h
    seen.draw, seen.reject = job.draw, count if rules.holds else 0

    for choice in range(count):
        peer = site + choice - (count if site + choice >= count else 0)
        view, link = world.site_views[slot, choice], world.links[site, peer]
        view.delay, view.cost = link.delay, link.cost
        view.total_cores = world.sites[peer].cores
        view.machine_cores = world.sites[peer].machine_cores
        if rules.meters:
            tariff, core_kw = tariff_at(world, episode, peer, clock.tick), world.sites[peer].core_kw
            view.price, view.carbon = tariff.price * core_kw, tariff.carbon * core_kw
            view.charge = tariff.charge
        if choice == 0 or not rules.holds:
            summarise(world, episode, peer, view)
            view.age = 0
        else:
            number = clock.tick - world.links[peer, site].delay
            if rules.report_every > 1:
                number //= rules.report_every
            report = world.reports[episode, number & (world.reports.shape[1] - 1), peer]
            view.room, view.free, view.held = report.room, report.free, report.held
            view.backlog, view.load = report.backlog, report.load
            sent, delay = number * rules.report_every, np.int64(world.links[peer, site].delay)
            cut = link_cut_at(world, episode, site, peer, sent, sent + delay)
            if cut != NEVER:  # a peer whose report is overdue counts as full
                view.room = view.free = view.held = view.backlog = 0
                view.load, sent = 1, (cut - delay - 1) // rules.report_every * rules.report_every
            view.age = clock.tick - sent

    if not rules.holds:
        for peer in range(count):
            layout = world.sites[peer]
            for machine in range(layout.first_machine, layout.end_machine):
                used = 1 - world.room[episode, machine] / layout.machine_cores
                world.cpu_views[slot, machine] = 100 * used
    return slot
