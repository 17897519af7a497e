"""What a policy sees when a job arrives."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from dcsim.model.compiled import by_record, inlined
from dcsim.model.conditions import link_cut_at, tariff_at
from dcsim.model.records import NEVER, World


def _field(views: np.ndarray, name: str, dtype: type, otherwise: float) -> np.ndarray:
    """Only a cluster's views have every field."""
    known = name in (views.dtype.names or ())
    return views[name].astype(dtype) if known else np.full(views.shape, otherwise, dtype)


def _job(name: str, dtype: type = np.float32, otherwise: float = 0) -> Any:
    return property(lambda self: _field(self.job_views, name, dtype, otherwise))


def _site(name: str, dtype: type = np.float32, otherwise: float = 0) -> Any:
    return property(lambda self: _field(self.site_views, name, dtype, otherwise))


def _cluster_fits(site: Any, job: Any) -> bool:
    return site.fits > 0


@by_record("fits", _cluster_fits)
def fits(site: Any, job: Any) -> bool:
    """Say, in a compiled policy, whether the job seems to fit at a site."""
    return job.cores <= site.room


def _cluster_allows(job: Any, sites: Any, action: int) -> bool:
    if action == job.reject:
        return job.slack > 0 or not job.queued
    return (sites[action].able if job.queued else sites[action].fits) > 0


@by_record("queued", _cluster_allows)
def allowed(job: Any, sites: Any, action: int) -> bool:
    """`Observation.legal`, in a compiled policy."""
    return not job.reject or action == job.reject or job.cores <= sites[action].room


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
    duration = _job("duration", int)  # ticks; for a queued job, its estimate
    priority = _job("priority")
    work = _job("work")  # core-hours
    draw = _job("draw")  # uniform in [0, 1), the same for every policy
    reject = _job("reject", int)  # the action that rejects: K, or 0 where none does
    hold = _job("reject", int)  # for a queued job, that action holds it
    memory = _job("memory")  # GiB; this and `cores` and `gpus` are those of all its pieces
    gpus = _job("gpus")
    pieces = _job("pieces", int, 1)
    slack = _job("slack", int)  # ticks until it must start
    waited = _job("waited", int)  # ticks since it arrived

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
    able = _site("able", bool, 1)  # whether the site's machines could ever hold the job
    free_memory = _site("free_memory")
    free_gpus = _site("free_gpus")
    gpu_room = _site("gpu_room")  # the most that is free on one machine
    gpu_load = _site("gpu_load")
    waiting = _site("waiting")  # jobs
    wait = _site("wait")  # ticks of the site's work that are queued before it; 0 where it fits
    copies = _site("copies")  # how many such jobs its free amounts add up to
    sent = _site("sent")  # what the origin has sent there and no report shows yet, in such jobs
    kw = _site("kw")  # that the job would draw there
    rate = _site("rate")  # what a kWh takes off the reward now, or else its kilograms of CO2
    past_rate = _site("past_rate")  # that rate 24 hours ago
    run_rate = _site("run_rate")  # its mean over the job's run if it is sent now, by the forecast
    day_rate = _site("day_rate")  # and over the next 24 hours
    run_cost = _site("run_cost")  # of the job's energy if it is sent now, by the forecast
    later_cost = _site("later_cost")  # the least, if it is held first
    cost_in = _site("cost_in", int)  # the ticks to hold it for that, or 0 if it can't be held
    run_co2 = _site("run_co2")  # these three likewise, in kilograms
    later_co2 = _site("later_co2")
    co2_in = _site("co2_in", int)

    def __len__(self) -> int:
        return len(self.job_views)

    @property
    def fits(self) -> np.ndarray:
        """[n, K] whether the job would start at once there, as far as the origin knows."""
        if "fits" in (self.site_views.dtype.names or ()):
            return self.site_views["fits"] > 0
        return self.room >= self.cores[:, None]

    @property
    def legal(self) -> np.ndarray:
        """[n, actions] false where a held job does not seem to fit, or a queued one never could.

        A held job can always be rejected, and a queued one held while it has slack.
        """
        if self.cpu_pct.shape[1]:
            return np.ones(self.site_views.shape, bool)
        if _field(self.job_views, "queued", bool, 0).any():
            return np.column_stack([self.able, self.slack > 0])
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
def new_report(world: World, episode: int, site: int, tick: int) -> int:
    """Return the place in the ring for a site's report of this tick."""
    rules, state = world.rules, world.states[episode, site]
    number = tick // rules.report_every if rules.report_every > 1 else tick
    if rules.queues:
        number, state.reported = state.reported, state.reported + 1
    return number & (world.reports.shape[1] - 1)


@inlined
def heard_from(world: World, episode: int, site: int, peer: int) -> tuple[int, int, bool]:
    """Return the place and tick of a peer's last report, and whether no later is overdue."""
    rules, last = world.rules, world.reports.shape[1] - 1
    delay = np.int64(world.links[peer, site].delay)
    number = world.clocks[episode].tick - delay
    if rules.report_every > 1:
        number //= rules.report_every
    sent = number * rules.report_every
    if rules.queues:  # no report means no change
        newest = number = world.states[episode, peer].reported - 1
        while world.reports[episode, number & last, peer].tick > sent and number > newest - last:
            number -= 1
    cut = link_cut_at(world, episode, site, peer, sent, sent + delay)
    if cut != NEVER:
        sent = (cut - delay - 1) // rules.report_every * rules.report_every
    return number & last, sent, cut == NEVER


@inlined
def write_view(world: World, row: int, site: int, slot: int) -> None:
    """Write what every kind of job sees."""
    rules, job, count = world.rules, world.jobs[row], len(world.sites)
    episode = np.int64(job.episode)
    clock = world.clocks[episode]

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
            place, sent, heard = heard_from(world, episode, site, peer)
            report = world.reports[episode, place, peer]
            view.room, view.free, view.held = report.room, report.free, report.held
            view.backlog, view.load = report.backlog, report.load
            if not heard:  # a peer whose report is overdue counts as full
                view.room = view.free = view.held = view.backlog = 0
                view.load = 1
            view.age = clock.tick - sent

    if not rules.holds:
        for peer in range(count):
            layout = world.sites[peer]
            for machine in range(layout.first_machine, layout.end_machine):
                used = 1 - world.room[episode, machine] / layout.machine_cores
                world.cpu_views[slot, machine] = 100 * used
