"""A capacity study, from what was asked to its result."""

import math
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from time import perf_counter
from typing import Any, Self

import numpy as np

from dcsim.errors import UserError
from dcsim.policies.spec import Context
from dcsim.scenario.assumptions import sentences
from dcsim.scenario.background import keeping_series
from dcsim.scenario.fields import DAY_S
from dcsim.scenario.loading import MAX_SPAN_DAYS
from dcsim.scenario.scenario import Scenario, span_text
from dcsim.study.capacity import sizing
from dcsim.study.capacity.demand import Demand
from dcsim.study.capacity.fleets import REACH, Fleet, Fleets
from dcsim.study.capacity.search import Search, cheapest, together
from dcsim.study.capacity.targets import Target, parse_targets
from dcsim.study.capacity.trials import (
    MOST_WASTED,
    Trials,
    can_have_more_jobs,
    unscaled,
    with_more_jobs,
)
from dcsim.study.capacity.tuning import tuned
from dcsim.study.results import Capacity, Find, Sensitivity, Verdict
from dcsim.study.statistics import Sampling
from dcsim.study.studies import Entrant, Policies, all_policies, announce, entrants
from dcsim.study.tasks.centers import DataCenters, any_sleeps
from dcsim.study.work import Work
from trace_tools.durations import parse_duration

FINDS: tuple[Find, ...] = ("machines", "additions", "load")
POLICIES, QUEUED_POLICIES = ("overflow", "least-loaded"), ("overflow",)
FEWEST_EPISODES, EPISODES, MOST_EPISODES = 8, 100, 1000  # by default
ENOUGH_JOBS, MOST_JOBS = 10_000, 1_000_000  # in all of those
OUTAGE = "4h"
FACTORS = (0.9, 1.1)  # of the demand, at which the answer is sought again
ROUGH_STEPS = 1 / 16, 0.015
USUAL_TRIALS = 70  # of a policy, for the progress bar


@dataclass(frozen=True)
class CapacityPlan:
    """A study that has been checked, and has yet to be run."""

    given: Scenario
    scenario: Scenario  # with the days that count
    rows: list[Entrant]  # `local` first
    targets: list[Target]
    find: Find
    asked_episodes: int | None
    outage_s: int | None  # for which each site is lost
    tunes: bool

    @classmethod
    def of(
        cls,
        task: DataCenters,
        targets: Sequence[str],
        policies: Policies,
        find: str | None,
        episodes: int | None,
        survive: str | None,
        outage: str | None,
        tunes: bool,
    ) -> Self:
        given, config = task.scenario, task.scenario.config
        usual = QUEUED_POLICIES if config.queues else POLICIES
        alone = config.has_resources and config.site_count == 1
        others = entrants(task, policies) or entrants(task, () if alone else usual)
        rows = [*entrants(task, "local"), *(row for row in others if row.label != "local")]
        grows = max(*config.job_scales, *config.background.scale) > 1
        find = find or ("additions" if survive or grows else "machines")
        if find not in FINDS:
            raise UserError(f"find is one of {', '.join(FINDS)}, not {find!r}")
        _check(given, rows, find, tunes)
        fitted = any(policy.fitted for policy in all_policies(rows))
        scenario = given.judged(fitted, for_capacity=True)
        outage_s = _outage_s(given, survive, outage)
        parsed = parse_targets(targets, task.metrics)
        return cls(given, scenario, rows, parsed, find, episodes, outage_s, tunes)

    @cached_property
    def demand(self) -> Demand:
        return Demand(self.scenario)

    @cached_property
    def trials(self) -> Trials:
        return self._trials(self.demand)

    @cached_property
    def growth(self) -> tuple[float, float] | None:
        """The least and the most by which any demand is scaled, if some is."""
        config = self.scenario.config
        scales = [*config.job_scales, *(config.background.scale if self.has_services else ())]
        return (min(scales), max(scales)) if set(scales) != {1} else None

    @property
    def has_services(self) -> bool:
        return bool(self.demand.services.any())

    def _trials(self, demand: Demand) -> Trials:
        scenario, length_s = demand.scenario, self.outage_s
        if length_s:  # one with a date needs episodes that cover the span
            loss = demand.outage(0, scenario.test_s[0], length_s)
            scenario = scenario.with_config(outages=(*scenario.config.outages, loss))
        episodes = scenario.episodes(self.asked_episodes, _default_episodes(self.scenario), 2)
        fleets = Fleets(demand, keeps=self.find != "machines", survives=bool(length_s))
        return Trials(fleets, self.rows[0].policies, self.targets, episodes, length_s)

    def run(self, work: Work, varies_demand: bool) -> Capacity:
        """`varies_demand` says whether the answer is sought again for more and less demand."""
        started, scenario = perf_counter(), self.scenario
        with keeping_series(clears=True), work.kept_open():
            trials, fitted = self.trials, any(each.fitted for each in all_policies(self.rows))
            notes = announce(self._notes())
            search, done, answers = self._answer(varies_demand), 0, None
            try:
                while True:
                    done += len(items := search.send(answers))  # type: ignore[arg-type]
                    answers = work.run(items, max(USUAL_TRIALS * len(self.rows) - done, done // 10))
            except StopIteration as end:
                answer = end.value
        options = [] if scenario.record else [f"--episodes {trials.episodes}"]
        options += [] if scenario == self.given.judged(fitted) else ["--set trace.evaluate=whole"]
        today, config = sizing.inventory(scenario), scenario.config
        scales = {"arrivals": config.job_scales, "background": config.background.scale}
        options += [_scale_option(*pair) for pair in scales.items() if set(pair[1]) != {1}]
        is_users = scenario.record or isinstance(config.sites.inventory, str)
        return Capacity(
            target=" and ".join(map(str, self.targets)),
            limits={target.metric.name: target.limit for target in self.targets},
            find=self.find,
            **answer,
            configured=today.machines,
            configured_by_site=today.by_site,
            today=today,
            background_unserved=answer["policies"][0].today.totals["background_unserved"],
            growth=self.growth,
            lacks_trace=self.has_services and is_users and not scenario.trace,
            outage_s=self.outage_s,
            site_names=config.site_names,
            placement=getattr(config.service, "placement", None),
            priced=trials.fleets.priced,
            searched=REACH,
            episodes=trials.episodes,
            record=scenario.record,
            span_episodes=scenario.span_episodes(trials.episodes),
            counted_s=scenario.counted_s,
            pue=config.energy.pue if config.energy else [],
            blocks=Sampling.of(scenario, trials.episodes).blocks,
            simulate_options=options,
            filled_share=float(np.average(self.demand.filled_shares, weights=today.by_site)),
            notes=notes,
            parts_reused=work.reused,
            seconds=perf_counter() - started,
        )

    def _notes(self) -> list[str]:
        task = DataCenters(self.scenario, any_sleeps(all_policies(self.rows)))
        config, notes = self.scenario.config, task.notes(self.trials.episodes)
        kept = ([each for each in sentences(note) if "reward" not in each] for note in notes)
        notes = [" ".join(own) for own in kept if own]  # which has no bearing on a fleet's size
        if self.trials.limits_waste and self.has_services:
            notes.append(f"A fleet fails if evictions waste over {MOST_WASTED:.0%} of the work.")
        if self.tunes:
            days = span_text(self.given.train_s)
            notes.append(f"Parameters are tuned to the targets on {days}, which count as well.")
        if (
            self.outage_s
            and config.background.source == "trace"
            and config.background.failover != "none"
        ):
            notes.append("A lost site's services move to the others at once, and need only cores.")
        return notes

    def _answer(self, varies_demand: bool) -> Search[dict[str, Any]]:
        fleets, bound = self.trials.fleets, None
        by_row = [replace(self.trials, policies=row.policies) for row in self.rows]
        labels = [row.label for row in self.rows]
        if self.find == "load":
            return {"policies": (yield from together(map(sizing.highest_load, by_row, labels)))}
        if self.find == "additions":
            least_sizes = self.demand.least_sizes(self.targets, self.trials.episodes)
            bound = fleets.lower_bound(least_sizes.tolist())
        start = bound[1] if bound else fleets.today
        found = yield from together(self._cheapest(trials, start) for trials in by_row)
        able = [place for place, (_, fleet) in enumerate(found) if fleet]
        best = min(able, key=lambda place: fleets.rank(found[place][1] or ()), default=None)

        searches: list[Search[Any]] = [
            sizing.sized(trials, label, fleet)
            for label, (trials, fleet) in zip(labels, found, strict=True)
        ]
        if best is not None and varies_demand and can_have_more_jobs(self.scenario):
            searches += [self._again(*found[best], factor) for factor in FACTORS]
        results = yield from together(searches)
        rows, local = results[: len(found)], results[0].machines
        for place, (row, (trials, _)) in enumerate(zip(rows, found, strict=True)):
            more: dict[str, object] = {
                "saved": local - row.machines if local and row.machines else None
            }
            if trials is not by_row[place]:
                more["tuned"] = trials.policies[0].text
            rows[place] = row.model_copy(update=more)
        return {
            "policies": rows,
            "recommended": None if best is None else labels[best],
            "before_growth": (
                yield from self._before_growth(found[-1 if best is None else best][0])
            ),
            "least_added": bound and bound[0],
            "peaks": sizing.peaks(fleets, found[best or 0][1] or fleets.today),
            "sensitivity": results[len(found) :],
        }

    def _before_growth(self, trials: Trials) -> Search[Verdict | None]:
        """Play today's fleet with today's demand, which is what a plan's bill is set against."""
        if not self.growth:
            return None
        fleets = Fleets(Demand(unscaled(self.scenario)), keeps=True, survives=False)
        today = replace(trials, fleets=fleets, outage_s=None)
        return (yield from sizing.verdict(today, fleets.today))

    def _cheapest(self, trials: Trials, start: Fleet) -> Search[tuple[Trials, Fleet | None]]:
        """Size the fleet and, if a policy is tuned on it, size it again."""
        fleet, rank = (yield from sizing.smallest(trials, start)), trials.fleets.rank
        if (
            self.tunes
            and len(trials.policies) == 1
            and trials.policies[0].free_parameters(Context(self.given))
        ):
            better = trials.of((yield from tuned(trials, self.given, fleet or start)))
            again = yield from sizing.smallest(better, fleet or start)
            if again and not (fleet and rank(fleet) <= rank(again)):
                return better, again
        return trials, fleet

    def _again(self, trials: Trials, fleet: Fleet | None, factor: float) -> Search[Sensitivity]:
        """Search roughly, with this many times the services and the jobs."""
        scenario = with_more_jobs(self.scenario, factor)
        background = self.scenario.config.background
        scale = tuple(factor * own for own in background.scale)
        scenario = scenario.with_config(background=background.model_copy(update={"scale": scale}))
        trials = replace(self._trials(Demand(scenario)), policies=trials.policies)
        found = yield from cheapest(trials.fleets, trials.shortfall, fleet or (), ROUGH_STEPS, None)
        return Sensitivity(
            factor=factor, fleet=found and sizing.inventory(trials.fleets.variant(found))
        )


def _check(scenario: Scenario, rows: Sequence[Entrant], find: str, tunes: bool) -> None:
    if scenario.open_series().normalised:
        raise UserError(
            "the trace's CPU is normalised, so it is no share of a machine and can't size a fleet: "
            "give a trace of real usage"
        )
    if find == "load" and not can_have_more_jobs(scenario):
        source = "problem.arrivals gives all jobs"
        source = (
            source
            if scenario.config.problem.arrivals
            else "switching arrivals bring one job a tick"
        )
        raise UserError(f"{source}, so they have no load to raise")
    for policy in all_policies(rows):
        if find != "load" and (policy.trains or policy.fitted):
            raise UserError(
                f"{policy.text} fits only one number of machines: give a run with --find load"
            )
        policy.build(Context(scenario))
    if tunes:
        scenario.check_training()
        if find == "load":
            raise UserError(
                "--tune is for sizing a fleet: with --find load, run `dcsim tune` first"
            )
        if not any(policy.free_parameters(Context(scenario)) for policy in all_policies(rows)):
            raise UserError(
                "no policy here has parameters left to tune, as reserve and threshold do"
            )


def _outage_s(scenario: Scenario, survive: str | None, outage: str | None) -> int | None:
    if survive is None and outage is None:
        return None
    if survive != "site":
        raise UserError("give --survive site, which loses each site in turn for --outage")
    if scenario.config.site_count < 2 or not scenario.config.holds:
        raise UserError(
            "surviving the loss of a site needs 2 sites or more, and held or queued jobs"
        )
    if not 0 < (outage_s := parse_duration(str(outage or OUTAGE))) <= MAX_SPAN_DAYS * DAY_S:
        raise UserError(f"an outage lasts more than 0 s and at most {MAX_SPAN_DAYS:,} days")
    return outage_s


def _scale_option(table: str, scales: Sequence[float]) -> str:
    value = scales[0] if len(set(scales)) == 1 else f"[{','.join(map(str, scales))}]"
    return shlex.join(["--set", f"{table}.scale={value}"])


def _default_episodes(scenario: Scenario) -> int:
    jobs = scenario.arrivals.per_tick * scenario.config.ticks or 1
    usual = FEWEST_EPISODES if scenario.config.has_resources else min(EPISODES, MOST_JOBS / jobs)
    return math.ceil(min(max(FEWEST_EPISODES, usual, ENOUGH_JOBS / jobs), MOST_EPISODES))
