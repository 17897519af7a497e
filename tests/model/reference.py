"""The model where jobs hold capacity, written plainly, one job at a time, from docs/model.md."""

from dataclasses import dataclass


@dataclass
class Job:
    site: int
    tick: int
    cores: float
    duration: int
    priority: float
    draw: float
    destination: int = -1
    machine: int = -1
    outcome: str = ""


class Reference:
    def __init__(self, config, spare, played):
        """`spare[site][n][machine]` is the cores that the background leaves at `played[n]`."""
        self.config, self.spare, self.sites = config, spare, range(config.site_count)
        self.played = played
        self.running = [[[] for _ in range(count)] for count in config.machine_counts]
        self.reports = [{} for _ in self.sites]
        self.reward = 0

    def link(self, matrix, origin, peer):
        return matrix[origin % len(matrix)][peer % len(matrix)]

    def delay(self, origin, peer):
        seconds = self.link(self.config.links.delay_s, origin, peer)
        return max(1, -(-seconds // self.config.tick_s))

    def room(self, site, tick):
        spare = self.spare[site][tick - self.played.start]
        return [
            spare[machine] - sum(cores for cores, end in jobs if end > tick)
            for machine, jobs in enumerate(self.running[site])
        ]

    def seen_room(self, origin, peer, tick):
        arrived = [t for t in self.reports[peer] if t + self.delay(peer, origin) <= tick]
        return self.reports[peer][max(arrived)] if arrived else 0

    def choose(self, job, policy):
        count = len(self.sites)
        if policy == "random":
            return (job.site + int(job.draw * count)) % count
        peers = [(job.site + step) % count for step in range(1, count)]
        best = max(peers, key=lambda peer: self.seen_room(job.site, peer, job.tick))
        fits_here = job.cores <= max(self.room(job.site, job.tick))
        fits_there = job.cores <= self.seen_room(job.site, best, job.tick)
        return best if fits_there and not fits_here else job.site

    def place(self, job, tick):
        life = range(job.tick, job.tick + job.duration)
        if self.played.start:  # it warmed up
            life = [tick for tick in life if 0 <= tick < self.config.ticks]
        hours, remote = len(life) * self.config.tick_s / 3600, job.destination != job.site
        if remote:
            cost = self.link(self.config.links.cost, job.site, job.destination)
            self.reward -= cost * job.cores * hours
        room = self.room(job.destination, tick)
        fitting = [machine for machine, cores in enumerate(room) if cores >= job.cores]
        if not fitting:
            job.outcome = "no_room_on_landing" if remote else "no_room"
            return
        sign = {"first-fit": 0, "best-fit": 1, "worst-fit": -1}[self.config.service.placement]
        job.machine = min(fitting, key=lambda machine: sign * room[machine])
        job.outcome = "offloaded" if remote else "local"
        self.running[job.destination][job.machine].append((job.cores, tick + job.duration))
        self.reward += job.priority * job.cores * hours

    def run(self, jobs, policy):
        """Decide on jobs given by site and tick, under `random` or `overflow`."""
        config, flying = self.config, []
        every = -(-config.links.report_every_s // config.tick_s)
        for tick in self.played:
            for lands, job in flying:
                if lands == tick:
                    self.place(job, tick)
            for job in jobs:
                if job.tick == tick:
                    job.destination = self.choose(job, policy)
                    if job.destination == job.site:
                        self.place(job, tick)
                    else:
                        flying.append((tick + self.delay(job.site, job.destination), job))
            for site in self.sites if tick < config.ticks else ():
                room = self.room(site, tick)
                overload = sum(max(0, -cores) for cores in room) * config.tick_s / 3600
                self.reward -= config.service.overload_penalty * overload if tick >= 0 else 0
                if tick % every == 0:
                    self.reports[site][tick] = max(0, *room)
