"""A study's independent items of work: done side by side, and kept so that none is done twice."""

import hashlib
import logging
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any, Literal

import msgspec
from pydantic import BaseModel, ConfigDict

from dcsim.errors import UserError
from dcsim.learners.search import Fit, fit_parameters
from dcsim.model.bound import hindsight_bound, least_charge
from dcsim.model.simulator import Simulator
from dcsim.policies.spec import Context
from dcsim.runtime.backends.choice import workers_that_fit
from dcsim.runtime.backends.inline import AnyPlan
from dcsim.runtime.backends.workers import Order, Pool, open_pool
from dcsim.runtime.centers import CenterPlan
from dcsim.runtime.plan import Limits
from dcsim.runtime.wire.codec import decode, encode
from dcsim.scenario.arrivals import Episode
from dcsim.scenario.background import keeping_series
from dcsim.scenario.streams import Purpose
from dcsim.storage.cache import Cache, code_digest
from dcsim.study.evaluation import Evaluation, Progress, evaluate, no_progress

log = logging.getLogger(__name__)

EFFORT = {
    "train": 8,
    "tune": 5,
    "bound": 2,
    "least": 2,
    "evaluate": 1,
    "try": 1,
}  # roughly; the longest go first
RESULTS = {
    "train": Evaluation,
    "tune": Fit,
    "bound": float,
    "least": float,
    "evaluate": Evaluation,
    "try": Evaluation,
}


class Item(BaseModel):
    """`try` is one of many evaluations on the same series, and `least` bounds the energy."""

    model_config = ConfigDict(frozen=True, ser_json_inf_nan="constants")

    verb: Literal["train", "tune", "evaluate", "try", "bound", "least"]
    plan: AnyPlan
    parts: int = 1  # how many episodes long the span is
    number: int = 0  # of the episode to bound, or of those that the load curve is drawn from
    on_time: bool = False  # whether the bound is for policies that make no job late
    sleeps: bool = False  # whether `least` allows for machines that are switched off

    @property
    def key(self) -> str:
        """Name the result: equal keys mean equal work."""
        plan, policy = self.plan, self.plan.policy
        content = self.model_dump_json(exclude={"plan": {"scenario": True, "policy": {"text"}}})
        identity = "" if policy.portable else id(policy)
        content += f"{plan.scenario.fingerprint} {code_digest()} {identity}"
        return f"{self.verb}-{hashlib.sha256(content.encode()).hexdigest()[:24]}"

    @property
    def reusable(self) -> bool:
        """There is no telling whether all that a user's [problem] reads is still the same."""
        own_code = isinstance(self.plan, CenterPlan) and self.plan.scenario.problem_digests
        return self.plan.policy.reusable and not own_code

    @property
    def name(self) -> str:
        seed = (
            f" with seed {self.plan.scenario.config.seed}" if self.verb in ("train", "tune") else ""
        )
        return (
            "bound" if RESULTS[self.verb] is float else f"{self.verb} {self.plan.policy.text}{seed}"
        )

    def run(self) -> Evaluation | Fit | float:
        plan = self.plan
        if self.verb in ("train", "evaluate"):
            return self._evaluation()
        if self.verb == "try":
            with keeping_series():
                return self._evaluation()
        assert isinstance(plan, CenterPlan)
        if self.verb == "tune":
            return fit_parameters(plan.policy, Context(plan.scenario))
        episode = Episode(plan.scenario.config.seed, Purpose.TEST, self.number)
        if self.verb == "least":
            return least_charge(Simulator(plan.scenario), episode, self.sleeps)
        return hindsight_bound(Simulator(plan.scenario), episode, self.on_time)

    def _evaluation(self) -> Evaluation:
        if not self.number:
            return evaluate(self.plan, parts=self.parts)
        shown = {"episodes": min(self.number, self.plan.episodes), "keeps_log": True}
        logged = evaluate(self.plan.model_copy(update=shown), parts=self.parts)
        if self.number >= self.plan.episodes:
            return logged
        return msgspec.structs.replace(evaluate(self.plan), load=logged.load)


def _work(item_json: str) -> bytes:
    return encode(Item.model_validate_json(item_json).run())


def _work_from(bundle: dict[str, bytes], item_json: str) -> bytes:
    item = Item.model_validate_json(item_json)
    with tempfile.TemporaryDirectory(prefix="dcsim-") as folder:
        return encode(item.model_copy(update={"plan": item.plan.unbundled(bundle, folder)}).run())


@dataclass
class Work:
    """Gets items done. With one worker and no `limits` that is in this process."""

    workers: int = 1
    engine: str = "local"
    limits: Limits | None = None
    progress: Progress = no_progress
    cache: Cache | None = None
    done: dict[str, Any] = field(default_factory=dict)
    reused: int = 0
    effort_done: int = 0
    _stack: ExitStack | None = None  # while workers are kept
    _kept: tuple[Pool, int] | None = None  # and how many of them there may be

    def __post_init__(self) -> None:
        self.limits = self.limits and Limits.model_validate(
            self.limits
        )  # `resume` has it as a dict
        if self.engine not in ("local", "ray"):
            raise UserError(f"{self.engine!r} is no engine: use local or ray")
        if not isinstance(self.workers, Integral) or self.workers < 1:
            raise UserError(f"a study needs at least 1 worker, not {self.workers}")

    @contextmanager
    def kept_open(self) -> Iterator[None]:
        """Have the same workers, and what they have loaded, serve all runs within."""
        try:
            with ExitStack() as self._stack:
                yield
        finally:
            self._stack = self._kept = None

    def run(self, items: Sequence[Item], effort_to_follow: int = 0) -> list[Any]:
        """Return each item's result, from the cache where it is there."""
        keys = [item.key for item in items]
        wanted = {
            key: item for key, item in zip(keys, items, strict=True) if not self._has(key, item)
        }
        order = sorted(wanted, key=lambda key: -EFFORT[wanted[key].verb])
        todo = [wanted[key] for key in order]
        planned = self.effort_done + sum(EFFORT[item.verb] for item in todo) + effort_to_follow
        for index, content in self._side_by_side(todo):
            item = todo[index]
            self.done[order[index]] = decode(content, RESULTS[item.verb], "a worker")
            if self.cache and item.reusable:
                self.cache.put(order[index], content)
            self.effort_done += EFFORT[item.verb]
            self.progress(self.effort_done, planned)
        return [self.done[key] for key in keys]

    def _has(self, key: str, item: Item) -> bool:
        if key not in self.done and self.cache and item.reusable and (kept := self.cache.get(key)):
            self.done[key] = decode(kept, RESULTS[item.verb], "the cache")
            self.reused += 1
        return key in self.done

    def _side_by_side(self, items: Sequence[Item]) -> Iterator[tuple[int, bytes]]:
        """Yield each item's position and result, as it finishes."""
        workers = self.workers if self._stack else min(self.workers, len(items))
        alone = self.engine == "local" and self.limits is None and workers < 2
        away = [n for n, item in enumerate(items) if item.plan.policy.portable and not alone]
        for index, item in enumerate(items):
            if alone or not item.plan.policy.portable:
                yield index, encode(item.run())
        if away:
            spread = self._on_ray if self.engine == "ray" else self._on_cores
            orders = [Order(items[n].name, items[n].model_dump_json()) for n in away]
            yield from (
                (away[n], content) for n, content in spread([items[n] for n in away], orders)
            )

    def _on_cores(
        self, items: Sequence[Item], orders: Sequence[Order]
    ) -> Iterator[tuple[int, bytes]]:
        limits, trains = self.limits or Limits(), any(item.verb == "train" for item in items)
        if not self._stack:
            with open_pool(_work, limits, trains) as pool:
                yield from pool.run(orders, _fitting(items, self.workers), keeps=False)
            return
        if not self._kept:
            pool = self._stack.enter_context(open_pool(_work, limits, trains))
            self._kept = pool, _fitting([items[0]] * self.workers, self.workers)
        yield from self._kept[0].run(orders, self._kept[1], keeps=True)

    def _on_ray(
        self, items: Sequence[Item], orders: Sequence[Order]
    ) -> Iterator[tuple[int, bytes]]:
        from dcsim.runtime.backends.ray_cluster import cluster, is_private
        from dcsim.runtime.backends.ray_workers import on_ray

        ray, packed, bundles = cluster(), {}, []
        for plan in (item.plan for item in items):
            if (key := (plan.scenario.data_digest, plan.policy.file)) not in packed:
                packed[key] = ray.put(plan.bundle(range(len(plan.site_names))))
            bundles.append(packed[key])
        cores = int(ray.cluster_resources()["CPU"])
        at_once = _fitting(items, cores) if is_private() else len(items)
        return on_ray(orders, _work_from, bundles, at_once, self.limits or Limits())


def _fitting(items: Sequence[Item], workers: int) -> int:
    wanted = min(workers, len(items))
    if (fitting := workers_that_fit([item.plan for item in items], wanted)) < wanted:
        log.info("There is memory for %d of %d workers, so no more run at once.", fitting, wanted)
    return fitting
