"""One policy's answer: its fleet with an interval, or the load that today's fleet carries."""

from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np

from dcsim.model.metrics import REWARD, metrics_of
from dcsim.scenario.config_tables import MAX_MACHINES
from dcsim.scenario.scenario import Scenario
from dcsim.scenario.streams import Purpose
from dcsim.study.capacity.demand import RESOURCES
from dcsim.study.capacity.fleets import REACH, Fleet, Fleets, resources, yearly_cost
from dcsim.study.capacity.search import Search, cheapest, first, together
from dcsim.study.capacity.trials import End, Trial, Trials
from dcsim.study.results import Inventory, Loss, Peak, Sized, Verdict

STEPS = 1 / 8, 0.005  # of the search; below that share of a fleet, placing the jobs is noise
INTERVAL_RESOLUTION = 0.02
MOST_RIVALS, RIVALS_JOBS = 200, 10_000_000  # cheaper fleets that are all tried, and their jobs
LOAD_STEPS = 200  # to the config's load


def inventory(scenario: Scenario) -> Inventory:
    limit = scenario.config.background.limit
    sizes = np.transpose([resources(machines, limit) for machines in scenario.fleet])
    by_type = [
        Counter(np.take(stock.labels, machines.kinds).tolist())
        for stock, machines in zip(scenario.stock, scenario.fleet, strict=False)
    ]
    return Inventory(
        machines=sum(scenario.config.machine_counts),
        by_site=scenario.config.machine_counts,
        cores_by_site=[machines.total_cores for machines in scenario.fleet],
        usable={
            name: own.tolist() for name, own in zip(RESOURCES, sizes, strict=True) if own.any()
        },
        by_type=by_type or None,
        cost=yearly_cost(scenario),
    )


def verdict(trials: Trials, fleet: Fleet) -> Search[Verdict]:
    """Say how a fleet fares, with no site lost and with each."""
    searches: list[Search[Any]] = [trials.play(fleet), trials.with_losses(fleet)]
    whole, lost = yield from together(searches)
    names, metrics = trials.fleets.config.site_names, metrics_of(trials.fleets.scenario)

    def totals(trial: Trial) -> dict[str, float]:
        shown = (each.name for each in metrics if each is not REWARD)
        return {name: trial.total(name) for name in shown} | trial.achieved

    losses = [
        Loss(site=name, start_s=start_s, met=not trial.shortfall, totals=totals(trial))
        for name, (_, start_s), trial in zip(names, trials.losses(fleet), lost, strict=False)
    ]
    return Verdict(met=not whole.shortfall, totals=totals(whole), losses=losses)


def smallest(trials: Trials, start: Fleet) -> Search[Fleet | None]:
    if (yield from _never_served(trials)):
        return None
    # A target that fewer machines help can't lead a search that buys what lacks.
    others = [target for target in trials.targets if not target.favours_fewer]
    if len(others) < len(trials.targets):
        fleet = yield from smallest(replace(trials, targets=others), start)
        if fleet is None or not (yield from trials.shortfall(fleet)):
            return fleet
    jobs = trials.fleets.scenario.jobs_per_episode(Purpose.TEST) * trials.episodes
    rivals = min(MOST_RIVALS, int(RIVALS_JOBS / (1 + len(trials.losses(start))) / (1 + jobs)))
    return (yield from cheapest(trials.fleets, trials.shortfall, start, STEPS, rivals))


def _never_served(trials: Trials) -> Search[bool]:
    """Say whether an outage strands services that no number of machines could take."""
    config = trials.fleets.config
    if not any(each.site is not None for each in config.outages):
        return False
    unserved = (yield from trials.play(trials.fleets.today)).total("background_unserved")
    return unserved > 0 and not (config.fails_over and config.site_count > 1)


def _achieved(trial: Trial) -> dict[str, Any]:
    """`achieved` is the first target's."""
    first_value = next(iter(trial.achieved.values()))
    return {"achieved": first_value, "metrics": trial.achieved, "cause": trial.cause}


def sized(trials: Trials, name: str, fleet: Fleet | None) -> Search[Sized]:
    fleets = trials.fleets
    if fleet is None:
        no_room = fleets.repaired(fleets.today) is None or (yield from _never_served(trials))
        last = yield from trials.worst(fleets.today if no_room else fleets.largest(fleets.today))
        unknown = dict.fromkeys(("machines", "by_site", "cores_by_site", "add"))
        today = yield from verdict(trials, fleets.today)
        achieved = _achieved(last) | ({"cause": "services"} if no_room else {})
        return Sized(name=name, **unknown, ci=(None, None), **achieved, today=today)
    searches: list[Search[Any]] = [_fewest_possible(trials, fleet), _surely_enough(trials, fleet)]
    searches += [verdict(trials, fleets.today), verdict(trials, fleet)]
    low, high, today, outcome = yield from together(searches)
    worst, variant = (yield from trials.worst(fleet)), fleets.variant(fleet)
    own, sites = inventory(variant), variant.config.sites
    return Sized(
        name=name,
        **own.model_dump(),
        ci=(low, high),
        add=list(sites.add),
        buy=list(map(dict, sites.buy)) if any(sites.buy) else None,
        **_achieved(worst),
        overload_share=worst.overload_share,
        today=today,
        outcome=outcome,
    )


def _stride(fleets: Fleets, fleet: Fleet) -> int:
    return max(1, int(INTERVAL_RESOLUTION * fleets.machines(fleet)))


def _fewest_possible(trials: Trials, fleet: Fleet) -> Search[int]:
    """Return the machines down to which the targets lie within the metrics' intervals."""
    fleets, step = trials.fleets, _stride(trials.fleets, fleet)
    above = sum(fleet[lever] - fleets.least[lever] for lever in fleets.falling(fleet))

    def fails(fewer: int) -> Search[bool]:
        return not (yield from trials.meets(fleets.in_proportion(fleet, -fewer), "best"))

    too_many = yield from first(range(0, above + 1, step), 0, fails)
    return fleets.machines(fleet) - (above if too_many is None else max(0, too_many - step))


def _surely_enough(trials: Trials, fleet: Fleet) -> Search[int | None]:
    """Return the machines, up to twice as many, from which those intervals meet the targets."""
    fleets, machines = trials.fleets, trials.fleets.machines(fleet)
    more = range(0, min(machines, MAX_MACHINES - machines) + 1, _stride(fleets, fleet))
    found = yield from first(
        more, 0, lambda n: trials.meets(fleets.in_proportion(fleet, n), "worst")
    )
    return None if found is None else machines + found


def peaks(fleets: Fleets, fleet: Fleet) -> list[Peak]:
    """Set each site's demand at its peak against what a fleet has, and say which resource binds."""
    config, demand = fleets.config, fleets.demand
    asked = demand.curves.max(axis=1).T
    room = fleets.resources(fleet) * [1 - config.headroom / config.background.limit, 1, 1]
    pressure = np.divide(asked, room, out=np.zeros_like(asked), where=room > 0)
    pressure *= [fleets.bought_for(fleet, site) for site in range(config.site_count)]
    tight = {
        fleets.levers[lever].site
        for lever, count in enumerate(fleet)
        if count and config.mixed_counts[fleets.levers[lever].site] + count > 1
        if fleets.missing_cores(fleets.changed(fleet, lever, -1))
    }
    return [
        Peak(
            site=name,
            services=float(demand.services[:, site].max()),
            demand=dict(zip(RESOURCES, asked[site].tolist(), strict=True)),
            binds=RESOURCES[0 if site in tight else pressure[site].argmax()],
            by_services=site in tight,
        )
        for site, name in enumerate(config.site_names)
    ]


def highest_load(trials: Trials, name: str) -> Search[Sized]:
    today, steps = trials.fleets.today, range(1, REACH * LOAD_STEPS + 1)

    def last(end: End) -> Search[int | None]:
        def fails(step: int) -> Search[bool]:
            return not (yield from trials.meets(today, end, step / LOAD_STEPS))

        return ((yield from first(steps, LOAD_STEPS, fails)) or steps[-1] + 1) - 1 or None

    low, found, high = yield from together([last("worst"), last("mean"), last("best")])
    load = (found or LOAD_STEPS) / LOAD_STEPS
    return Sized(
        name=name,
        machines=found and trials.fleets.machines(today),
        at_least=found == steps[-1],  # the search ended before the target failed
        load_factor=found and load,
        ci=(low and low / LOAD_STEPS, high and high / LOAD_STEPS),
        **_achieved((yield from trials.worst(today, load))),
        today=(yield from verdict(trials, today)),
    )
