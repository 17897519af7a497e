"""The `regions` model under `overflow`, written plainly in SimPy, as a peer to time against."""

import random
from collections.abc import Iterator
from typing import Any

import simpy

LOAD, SMALLEST, LARGEST, MEAN_TICKS, CORES = 0.6, 4.8, 43.2, 10, 96
HIGH_SHARE, HIGH_PRIORITY, LINK_COST, PENALTY, TICK_H = 0.3, 3, 0.15, 3, 1 / 60


class Site:
    def __init__(self, spare: list[list[float]]) -> None:
        self.spare, self.held = spare, [0.0] * len(spare[0])
        self.reported_room = 0.0

    def room(self, tick: float) -> list[float]:
        spare = self.spare[int(tick) % len(self.spare)]
        return [cores - held for cores, held in zip(spare, self.held, strict=True)]


class Regions:
    """Within a tick, jobs end at .01, offloads land at .1, jobs arrive at .2, reports go at .9."""

    def __init__(self, spare: list[list[list[float]]], seed: int) -> None:
        self.env, self.rng = simpy.Environment(), random.Random(seed)
        self.sites = [Site(own) for own in spare]
        self.reward, self.decisions = 0.0, 0
        for site in self.sites:
            self.env.process(self.arrivals(site))
        self.env.process(self.reports())

    def arrivals(self, site: Site) -> Iterator[Any]:
        rate, moment = LOAD * CORES * len(site.held) / ((SMALLEST + LARGEST) / 2 * MEAN_TICKS), 0.0
        while True:
            moment += self.rng.expovariate(rate)
            yield self.env.timeout(max(0, int(moment) + 0.2 - self.env.now))
            self.decisions += 1
            self.env.process(self.job(site))

    def job(self, site: Site) -> Iterator[Any]:
        cores, ticks = self.rng.uniform(SMALLEST, LARGEST), 1 + int(self.rng.expovariate(0.10536))
        priority = HIGH_PRIORITY if self.rng.random() < HIGH_SHARE else 1
        if cores > max(site.room(self.env.now)):
            site = max((p for p in self.sites if p is not site), key=lambda p: p.reported_room)
            if cores > site.reported_room:
                return
            self.reward -= LINK_COST * cores * ticks * TICK_H
            yield self.env.timeout(0.9)
        fitting = [(room, m) for m, room in enumerate(site.room(self.env.now)) if room >= cores]
        if fitting:
            site.held[machine := min(fitting)[1]] += cores
            self.reward += priority * cores * ticks * TICK_H
            yield self.env.timeout(ticks - self.env.now % 1 + 0.01)
            site.held[machine] -= cores

    def reports(self) -> Iterator[Any]:
        yield self.env.timeout(0.9)
        while True:
            for site in self.sites:
                room = site.room(self.env.now)
                site.reported_room = max(room)
                self.reward += PENALTY * TICK_H * sum(cores for cores in room if cores < 0)
            yield self.env.timeout(1)


def play(spare: list[list[list[float]]], ticks: int, seed: int) -> tuple[float, int]:
    """Return an episode's reward and decisions, given the spare cores [site][tick][machine]."""
    model = Regions(spare, seed)
    model.env.run(ticks)
    return model.reward, model.decisions
