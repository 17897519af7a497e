"""docs/clusters.md in plain Python: tick by tick, job by job, and every machine looked at."""

import math
from collections import Counter
from dataclasses import dataclass, field
from fractions import Fraction
from typing import NamedTuple

CARD = 1000


@dataclass(frozen=True)
class Machine:
    cores: int
    memory_gib: int
    gpus: int
    gpu_model: str
    idle_w: int
    peak_w: int
    gpu_w: int


@dataclass(eq=False)
class Job:
    """Sizes are those of one piece, GPUs are in thousandths, and times in ticks."""

    origin: int
    tick: int
    early_s: int
    cores: float
    memory: int
    gpus: int
    models: str
    pieces: int
    duration: int
    estimate: int
    deadline: int | None
    priority: int
    actions: list  # of its route: the n-th is the answer if it is asked n ticks after arriving
    index: int = 0

    site: int = -1
    machine: int = -1
    start: int = -1
    turn: int = 0
    evictions: int = 0
    wasted: int = 0
    stranded: bool = False
    kwh_by_tick: Counter = field(default_factory=Counter, repr=False)

    @property
    def size(self):
        return self.pieces * (self.cores or self.gpus / CARD)

    def action(self, tick):
        return self.actions[(tick - self.tick) % len(self.actions)]


class Piece(NamedTuple):
    job: Job
    card: int | None  # where it takes a share of one


class Free(NamedTuple):
    """What one machine has left. Whole cards are all alike, so only shared ones have a number."""

    machine: Machine
    cores: float
    memory: float
    whole: int
    shared: dict  # what is free on each shared card

    @classmethod
    def of(cls, machine, cores, pieces):
        shared = {}
        for job, card in pieces:
            if card is not None:
                shared[card] = shared.get(card, CARD) - job.gpus
        taken = sum(job.gpus // CARD for job, _ in pieces)
        return cls(
            machine,
            max(0, cores - sum(job.cores for job, _ in pieces)),
            machine.memory_gib - sum(job.memory for job, _ in pieces),
            machine.gpus - taken - len(shared),
            shared,
        )

    @property
    def gpus(self):
        return CARD * self.whole + sum(self.shared.values())

    def cards_for(self, gpus, models):
        """Return the cards that a share could go on, [None] for any other request, or []."""
        if gpus and models and self.machine.gpu_model not in models.split("|"):
            return []
        if not gpus % CARD:
            return [None] if gpus <= CARD * self.whole else []
        unused = [card for card in range(self.machine.gpus) if card not in self.shared]
        opened = [card for card, free in self.shared.items() if free >= gpus]
        return sorted(opened + (unused[:1] if self.whole else []))

    def choices(self, job):
        fits = job.cores <= self.cores and job.memory <= self.memory
        return self.cards_for(job.gpus, job.models) if fits else []

    def fragment(self, classes):
        total = 0
        for (cores, gpus, models), share in classes.items():
            if gpus and cores <= self.cores and self.cards_for(gpus, models):
                total += share * sum(free for free in self.shared.values() if free < gpus)
            else:
                total += share * self.gpus
        return total


def commonest(jobs):
    """Return the share of each of the commonest requests that cover 95% of all."""
    counts, kept = Counter((job.cores, job.gpus, job.models) for job in jobs), {}
    for kind in sorted(counts, key=lambda k: (-counts[k], *k[:2], not k[2], k[2][::-1])):
        if sum(kept.values()) < 0.95 * len(jobs):
            kept[kind] = counts[kind]
    return {kind: Fraction(count, sum(kept.values())) for kind, count in kept.items()}


class Site:
    def __init__(self, case, machines):
        self.case, self.machines = case, machines
        self.pieces = [[] for _ in machines]
        self.spare = [machine.cores for machine in machines]
        self.queue, self.turns = [], 0
        self.down, self.stranded, self.stuck_since = False, False, 0
        everywhere = [machine for site in case.sites for machine in site]
        self.most_cores = max(machine.cores for machine in everywhere)
        self.most_gpus = CARD * max(machine.gpus for machine in everywhere) or 1
        self.classes = commonest(case.jobs)

    @property
    def running(self):
        return list(dict.fromkeys(job for pieces in self.pieces for job, _ in pieces))

    def free(self, number, pieces):
        machine = self.machines[number]
        return Free.of(machine, self.spare[number] - self.case.headroom * machine.cores, pieces)

    def score(self, number, pieces, job):
        """Return the cost of putting a piece here, and its card."""
        free, placement = self.free(number, pieces), self.case.placement
        if placement == "fgd":

            def cost(card):
                after = self.free(number, [*pieces, Piece(job, card)])
                fall = free.fragment(self.classes) - after.fragment(self.classes)
                return -int(100 / (1 + math.exp(-fall / CARD)))

            card = min(free.choices(job), key=cost)
            return cost(card), card
        c, g = Fraction(free.cores) / self.most_cores, Fraction(free.gpus, self.most_gpus)
        product = c * Fraction(job.cores) / self.most_cores + g * job.gpus / self.most_gpus
        costs = {"first-fit": 0, "best-fit": c + g, "worst-fit": -c - g}
        costs["dot-product"] = -int(100 * (1 - product / 2))
        return costs[placement], min(free.choices(job), key=lambda k: free.shared.get(k, CARD))

    def with_job(self, layout, job):
        """Return the machines' pieces with all of this job's added, and its first machine."""
        layout, taken = [list(pieces) for pieces in layout], []
        while len(taken) < job.pieces:
            fitting = [n for n, pieces in enumerate(layout) if self.free(n, pieces).choices(job)]
            if not fitting:
                return None, -1
            if not (taken and taken[-1] in fitting):
                number = min(fitting, key=lambda n: self.score(n, layout[n], job)[0])
            layout[number].append(Piece(job, self.score(number, layout[number], job)[1]))
            taken.append(number)
        return layout, taken[0]

    def could_hold(self, job):
        empty = Site(self.case, self.machines)
        empty.spare = [cores - self.case.services / 256 for cores in empty.spare]
        return empty.with_job(empty.pieces, job)[0] is not None

    def remove(self, job):
        self.pieces = [[piece for piece in own if piece.job is not job] for own in self.pieces]

    def join(self, job):
        self.turns = job.turn = self.turns + 1
        self.queue.append(job)

    def evict(self, tick):
        for number, spare in enumerate(self.spare):
            while jobs := [job for job, _ in self.pieces[number] if job.cores or self.down]:
                if not self.down and sum(job.cores for job in jobs) <= spare:
                    break
                job = min(jobs, key=lambda job: (job.priority, -job.start, -job.turn))
                job.evictions, job.wasted = job.evictions + 1, job.wasted + tick - job.start
                self.remove(job)
                self.queue.append(job)

    def key(self, job):
        keys = {"fcfs": 0, "sjf": job.estimate, "saf": job.estimate * job.size}
        keys |= {"edf": self.case.latest(job) + job.estimate, "priority": -job.priority}
        return keys[self.case.order], job.turn

    def fits_at(self, layout, head, moment, tick):
        """Say whether the head would fit once all jobs have left that should have by then."""

        def stays(job):
            return (tick if job in self.queue else job.start) + job.estimate > moment

        later = [[piece for piece in pieces if stays(piece.job)] for pieces in layout]
        return self.with_job(later, head)[0] is not None

    def serve(self, tick):
        head = reserved = None
        for job in sorted(self.queue, key=self.key):
            layout, machine = self.with_job(self.pieces, job)
            if layout and reserved is not None and tick + job.estimate > reserved:
                layout = layout if self.fits_at(layout, head, reserved, tick) else None
            if layout:
                self.pieces, job.machine, job.start = layout, machine, tick
                self.queue.remove(job)
            elif self.case.backfill == "none":
                return
            elif self.case.backfill == "easy" and not head:
                head = job
                ends = sorted({max(tick, each.start + each.estimate) for each in self.running})
                reserved = next((t for t in ends if self.fits_at(self.pieces, head, t, tick)), None)


class Reference:
    """Plays a `Case`, and leaves the results in its jobs."""

    def __init__(self, case):
        self.case, self.sites = case, [Site(case, machines) for machines in case.sites]
        self.site_kwh = Counter()  # by site and tick, without the jobs'

    def is_down(self, site, tick):
        return any(what == site and start <= tick < end for what, start, end in self.case.outages)

    def cut_until(self, origin, site, sent):
        arrives = sent + self.case.delay[origin][site]
        for what, start, end in self.case.outages:
            if what == {origin, site} and start <= arrives and sent < end:
                return end
        return None

    def move_background(self, tick):
        case = self.case
        spare = case.spare[tick // case.every % len(case.spare)]
        down = [self.is_down(number, tick) for number in range(len(self.sites))]
        displaced = room = 0
        for machines, own, is_down in zip(case.sites, spare, down, strict=True):
            displaced += sum(machine.cores for machine in machines) - sum(own) if is_down else 0
            room += 0 if is_down else sum(own)
        taken = min(displaced, room) / room if case.failover and room else 0
        for site, own, is_down in zip(self.sites, spare, down, strict=True):
            site.down, site.spare = is_down, [round(256 * c * (1 - taken)) / 256 for c in own]
            if site.stranded:
                site.spare = [machine.cores for machine in site.machines]

    def meter(self, number, tick):
        site, kwh_a_watt = self.sites[number], self.case.pue * self.case.tick_s / 3.6e6
        for machine, spare, pieces in zip(site.machines, site.spare, site.pieces, strict=True):
            core_w = (machine.peak_w - machine.idle_w) / machine.cores
            if tick < self.case.ticks and not site.down:
                watts = machine.idle_w + core_w * (machine.cores - spare)
                self.site_kwh[number, tick] += watts * kwh_a_watt
            for job, _ in pieces:
                watts = job.cores * core_w + job.gpus / CARD * machine.gpu_w
                job.kwh_by_tick[number, tick] += watts * kwh_a_watt

    def route(self, job, able, tick):
        """Give a job its site and return None, or return when to ask again."""
        case, count = self.case, len(self.sites)
        action, latest = job.action(tick), case.latest(job)
        if action >= count and tick < latest:
            anywhere = latest - max(case.delay[job.origin])
            return min(
                tick + (action - count or case.retry), anywhere if anywhere > tick else latest
            )
        job.site = (job.origin + action) % count if action < count else job.origin
        if job.site not in able:
            job.site = min(
                able, key=lambda n: (case.delay[job.origin][n], case.cost[job.origin][n])
            )
        return None

    def play_queued(self):
        case, numbers = self.case, range(len(self.sites))
        able = {job: [n for n in numbers if self.sites[n].could_hold(job)] for job in case.jobs}
        asked, landing = {job: job.tick for job in case.jobs}, {}
        patience = case.ticks + max(job.duration for job in case.jobs)
        switches = {t for what, *span in case.outages if what in numbers for t in span}
        tick = 0
        while (
            tick < case.ticks or asked or landing or any(s.queue or s.running for s in self.sites)
        ):
            for site in self.sites:
                if site.down or not (site.queue or site.running):
                    site.stuck_since = tick
            for number, site in enumerate(self.sites):
                ending = [job for job in site.running if job.start + job.duration == tick]
                landed = [job for job in landing if (job.site, landing[job]) == (number, tick)]
                own = [job for job in asked if (job.origin, asked[job]) == (number, tick)]
                moves = case.services and not (tick % case.every or site.stranded)
                if ending or landed or own or moves or tick in switches or tick == case.ticks:
                    stuck = tick > max(case.ticks, site.stuck_since) + patience
                    site.stranded |= stuck and not self.is_down(number, tick)
                    self.move_background(tick)
                    for job in ending:
                        site.remove(job)
                        site.stuck_since, job.stranded = tick, site.stranded
                    site.evict(tick)
                    for job in sorted(landed, key=lambda job: (job.origin, job.index)):
                        del landing[job]
                        site.join(job)
                    for job in own:
                        self.decide(job, able[job], tick, asked, landing)
                    if not site.down:
                        site.serve(tick)
            self.move_background(tick)
            for number in numbers:
                self.meter(number, tick)
            tick += 1

    def decide(self, job, able, tick, asked, landing):
        if able and (again := self.route(job, able, tick)):
            asked[job] = again
            return
        del asked[job]
        if job.site == job.origin:
            self.sites[job.site].join(job)
        elif able:
            while back := self.cut_until(job.origin, job.site, tick):
                tick = back
            landing[job] = tick + self.case.delay[job.origin][job.site]

    def play_held(self):
        """A held job is placed as it lands, or lost, and only an outage ends it early."""
        case, count = self.case, len(self.sites)
        sent = [job for job in case.jobs if job.action(job.tick) < count]
        for job in sent:
            job.site = (job.origin + job.action(job.tick)) % count
        sent.sort(key=lambda job: (job.tick, job.origin, job.index))
        for tick in range(case.ticks + max(map(max, case.delay))):
            self.move_background(tick)
            for site in self.sites:
                for job in site.running:
                    if site.down or job.start + job.duration == tick:
                        site.remove(job)
            for job in sent:
                site = self.sites[job.site]
                if job.tick + case.delay[job.origin][job.site] != tick:
                    continue
                if not (site.down or self.cut_until(job.origin, job.site, job.tick)):
                    layout, job.machine = site.with_job(site.pieces, job)
                    site.pieces, job.start = layout or site.pieces, tick
