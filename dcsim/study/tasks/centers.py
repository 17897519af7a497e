"""The task of routing jobs between data centers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from dcsim.errors import UserError
from dcsim.learners import table
from dcsim.learners.search import validation_reward
from dcsim.learners.table import AnyPolicy, Combined, Trained, Untrained
from dcsim.model import accounting, bound
from dcsim.model.features import Features
from dcsim.model.metrics import Metric, metrics_of
from dcsim.model.reward import reward_address
from dcsim.policies.plugs import FOR_GPUS, check_gpus
from dcsim.policies.spec import Context
from dcsim.runtime.centers import CenterPlan
from dcsim.scenario.assumptions import assumptions
from dcsim.scenario.cluster_notes import sleep_note
from dcsim.scenario.config_tables import PLACEMENTS
from dcsim.scenario.scenario import Scenario
from dcsim.scenario.streams import Purpose
from dcsim.study.evaluation import Evaluation
from dcsim.study.results import Basis, Played, SiteTotals, Training
from dcsim.study.statistics import Sampling
from dcsim.study.tasks.task import Task
from dcsim.study.work import Item, Work

INSTANT_POLICIES = ("local", "remote", "random", "overflow", "optimal")
HELD_POLICIES = (
    "local",
    "random",
    "round-robin",
    "least-loaded",
    "power-of-two",
    "nearest",
    "overflow",
    "reserve",
)
QUEUED_POLICIES = ("local", "overflow", "least-loaded")
ORDERS = ("easy", "fcfs", "sjf", "sjf:backfill=easy", "saf:backfill=easy")
ENERGY_POLICIES = ("cheapest", "greenest", "cheapest-hour", "greenest-hour", "threshold")
BOUND_EPISODES = 2
WEIGHTS = {"energy_cost": "price_weight", "co2_kg": "carbon_weight"}


@dataclass(frozen=True)
class DataCenters(Task):
    scenario: Scenario
    sleeps: bool = False  # whether any policy that is judged switches machines off
    policy_notes: tuple[str, ...] = ()

    floor, goal = "local", 0.8

    @property
    def learners(self) -> Sequence[str]:
        return (*table.LEARNERS, "file.py:Name")

    @property
    def reference(self) -> str:
        if self.scenario.config.queues:
            return "threshold" if self.scenario.config.energy else "overflow"
        if self.scenario.config.holds:
            return "reserve"
        return "overflow" if self.scenario.config.problem.reward else "optimal"

    @property
    def default_policies(self) -> Sequence[str]:
        config = self.scenario.config
        if not config.holds:
            known = [p for p in INSTANT_POLICIES if p != "optimal" or not config.problem.reward]
            return (*known, *table.COMPARED_ON_INSTANT_JOBS)
        if config.arrivals.stay:
            return [name for name in PLACEMENTS if self._has_gpus or name not in FOR_GPUS]
        if config.queues:
            energy = ENERGY_POLICIES[0 if config.site_count > 1 else 2 :] if config.energy else ()
            return (*(QUEUED_POLICIES if config.site_count > 1 else ORDERS), *energy)
        return (
            *HELD_POLICIES,
            *(name for name, learner in table.LEARNERS.items() if not learner.obstacle(config)),
            *(("cheapest", "greenest") if config.energy else ()),
        )

    @property
    def metrics(self) -> list[Metric]:
        return metrics_of(self.scenario)

    @property
    def _has_gpus(self) -> bool:
        return any(metric.needs == "gpus" for metric in self.metrics)

    @property
    def parts(self) -> int:
        return self.scenario.parts(Purpose.TEST)

    def parse(self, policy: object) -> AnyPolicy:
        return table.parse_policy(policy)

    def plan(self, policy: AnyPolicy, **options: Any) -> CenterPlan:
        return CenterPlan(scenario=self.scenario, policy=policy, **options)

    def trained(self, policy: Untrained, run: Evaluation) -> AnyPolicy:
        route = Trained(text=policy.text, weights=self.weights_file(policy, run), file=policy.file)
        return Combined.of(route, policy.plugs, policy.text) if policy.plugs else route

    def validation_reward(self, policy: AnyPolicy) -> float:
        return validation_reward(policy, Context(self.scenario))

    def notes(self, episodes: int | None = None) -> list[str]:
        asleep = [sleep_note(self.scenario)] if self.sleeps else []
        return [*assumptions(self.scenario, episodes), *asleep, *self.policy_notes]

    def quality(self, tuned: bool) -> str:
        reference = f"tuned {self.reference}" if tuned else self.reference
        return f"{self.goal:.0%} of the way from local to {reference} on the training span"

    def with_outcome(self, training: Training, run: Evaluation) -> Training:
        return training.model_copy(update={"test": self.played(run, self.notes())})

    def played(self, run: Evaluation, notes: list[str]) -> Played:
        tallies, basis = run.tallies, self.basis(len(run.tallies), run)
        assert run.flows is not None
        counts, names = accounting.job_counts(tallies), self.scenario.config.sites.names
        return Played(
            **{metric.name: metric.total(tallies) for metric in self.metrics},
            **counts._asdict(),
            **basis.model_dump(exclude_unset=True) | {"site_names": names, "notes": notes},
            digest=accounting.digest(tallies),
            decisions=counts.jobs["arrived"],
            sites=_by_site(tallies, run.flows, basis.site_names or [], self.metrics),
            flows=(run.flows / len(tallies)).tolist(),
        )

    def digest(self, tallies: np.ndarray) -> str:
        return accounting.digest(tallies)

    def stated(self, episodes: int) -> int:
        return episodes

    @property
    def weights_fit(self) -> Scenario:
        return self.scenario

    def is_tuned(self, policy: AnyPolicy) -> bool:
        return bool(policy.free_parameters(Context(self.scenario)))

    def judged(self, policies: Sequence[AnyPolicy], tunes: bool = False) -> Self:
        config = self.scenario.config
        table.check_learners(config)
        if config.problem.features or config.problem.feature_scale:
            Features(self.scenario)
        if reward := self.scenario.own("reward"):
            reward_address(reward)
        check_gpus(getattr(config.service, "placement", ""), Context(self.scenario))
        for policy in policies:
            if isinstance(policy, Untrained):
                if why := policy.kind_of_learner.obstacle(config):
                    raise UserError(f"{policy.name} {why}")
                self.for_learner(policy)
            else:
                policy.build(Context(self.scenario))
        if to_fit := any(each.trains or (tunes and self.is_tuned(each)) for each in policies):
            self.scenario.check_training()
        if any(each.trains for each in policies) and not self.scenario.arrivals.per_tick:
            raise UserError("no job arrives in this scenario: raise arrivals.load")
        scenario = self.scenario.judged(to_fit or any(each.fitted for each in policies))
        notes = dict.fromkeys(n for each in policies for n in each.notes(Context(self.scenario)))
        sleeps = any_sleeps(policies)
        return replace(self, scenario=scenario, policy_notes=tuple(notes), sleeps=sleeps)

    def episodes(self, asked: int | None, default: int, least: int = 1) -> int:
        return self.scenario.episodes(asked, default, least)

    def sampling(self, episodes: int) -> Sampling:
        return Sampling.of(self.scenario, episodes)

    def basis(self, episodes: int, run: Evaluation) -> Basis:
        scenario = self.scenario
        basis = Basis(
            episodes=episodes,
            record=scenario.record,
            blocks=self.sampling(episodes).blocks,
            span_episodes=scenario.span_episodes(episodes),
            site_names=scenario.config.site_names,
            filled_share=run.filled_share,
            replay=scenario.arrivals.alterations or None,
        )
        return basis.model_copy(update={"stay": True}) if scenario.config.arrivals.stay else basis

    def savings(self, metric: Metric, baseline: Evaluation, work: Work) -> dict[str, Any]:
        config = self.scenario.config
        if not (config.energy and metric.needs == "energy"):
            return {}
        fields: dict[str, Any] = {"counted_s": self.scenario.counted_s, "pue": config.energy.pue}
        if not config.queues or config.outages or metric.name not in WEIGHTS:
            return fields
        weights = {key: name == metric.name for name, key in WEIGHTS.items()}
        scenario = self.scenario.with_config(
            energy=config.energy.model_copy(update={k: float(on) for k, on in weights.items()}),
            service=config.service.model_copy(update={"wait_penalty": 0.0, "late_penalty": 0.0}),
        )
        plan = CenterPlan(scenario=scenario, policy=self.parse("local"))
        own = metric.part(baseline.tallies)
        count = self._bound_episodes(len(own))
        items = [Item(verb="least", plan=plan, number=n, sleeps=self.sleeps) for n in range(count)]
        least = float(own.mean() + np.mean(work.run(items)) - own[:count].mean())
        return fields | {"least": None if np.isnan(least) else least, "least_sleeps": self.sleeps}

    def _bound_episodes(self, played: int) -> int:
        return min(max(BOUND_EPISODES, min(self.parts, 4)), played)

    def bound(self, best: np.ndarray, work: Work) -> tuple[float | None, str]:
        """Bound the first episodes, and carry their lead over the best policy to the mean."""
        if self.reference == "optimal":
            return float(best.mean()), "The gap runs from local to the exact optimum."
        if why := bound.obstacle(self.scenario):
            return None, f"No bound: {why}."
        count = self._bound_episodes(best.shape[1])
        plan = self.plan(self.parse("local"))

        def bounded(on_time: bool) -> float:
            items = [Item(verb="bound", plan=plan, number=n, on_time=on_time) for n in range(count)]
            return float(best.mean() + np.mean(work.run(items)) - best[:, :count].mean())

        value, source = bounded(False), f", from {count} episodes," if count > 1 else ""
        config, punctual = self.scenario.config, ""
        if config.queues and config.energy and (strict := bounded(True)) < value:
            punctual = f", or {_rounded(strict)} with no job late"
        return value, (
            f"No policy can earn more than about {_rounded(value)}{punctual}. "
            f"That bound{source} is loose: it has hindsight, pools machines and divides jobs."
        )


def any_sleeps(policies: Sequence[AnyPolicy]) -> bool:
    return any(plug.kind == "sleep" for each in policies for plug in getattr(each, "plugs", ()))


def _rounded(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 10 else f"{value:.2f}"


def _by_site(
    tallies: np.ndarray, flows: np.ndarray, names: Sequence[str], metrics: Sequence[Metric]
) -> list[SiteTotals]:
    """A site's overload is taken from the work of all that sent jobs there, in proportion."""
    sent, as_origins = flows + np.diag(~flows.any(axis=0)), tallies.copy()
    as_origins["overload"] = tallies["overload"] @ (sent / sent.sum(axis=0)).T
    return [
        SiteTotals(
            name=name,
            **{m.name: m.total((as_origins if m.target else tallies)[:, [site]]) for m in metrics},
            **accounting.job_counts(tallies[:, site])._asdict(),
        )
        for site, name in enumerate(names)
    ]
