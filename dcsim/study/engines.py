"""Running a study's parts side by side: on this machine's cores, or on a Ray cluster."""

import logging
import tempfile
from collections.abc import Sequence
from numbers import Integral
from pathlib import Path
from typing import Any

from dcsim.errors import UserError
from dcsim.model.scenario import Scenario
from dcsim.policies.acting import SEARCH
from dcsim.runtime.luggage import Luggage, pack, unpack
from dcsim.runtime.memory import workers_that_fit
from dcsim.runtime.messages import Message
from dcsim.runtime.plan import Care, Plan
from dcsim.runtime.ray_cluster import cluster, is_private
from dcsim.runtime.ray_workers import on_ray
from dcsim.runtime.workers import Finished, Task, on_cores
from dcsim.study.parts import Part, run_part
from dcsim.study.training import TEST_EPISODES

log = logging.getLogger(__name__)


def side_by_side(
    parts: Sequence[Part], engine: str, workers: int, care: Care | None = None
) -> Finished:
    """Use at most `workers` on this machine. With one, and no `care`, stay in this process."""
    if engine not in ("local", "ray"):
        raise UserError(f"{engine!r} is no engine: use local or ray")
    if not isinstance(workers, Integral) or workers < 1:
        raise UserError(f"a study needs at least 1 worker, not {workers}")
    if not parts:
        return iter(())
    if engine == "ray":
        return _on_ray(parts, care or Care())
    workers = _fitting(parts, workers)
    if workers == 1 and care is None:
        return enumerate(map(run_part, parts))
    trains = any(part.task == "train" for part in parts)
    return on_cores(list(map(_task, parts)), _work, workers, care or Care(), trains)


def _fitting(parts: Sequence[Part], workers: int) -> int:
    wanted = min(workers, len(parts))
    plans = [_like(part) for part in parts if isinstance(part.scenario, Scenario)]
    fitting = workers_that_fit(plans, wanted)
    if fitting < wanted:
        log.info("There is memory for %d of %d workers, so no more run at once.", fitting, wanted)
    return fitting


def _like(part: Part) -> Plan:
    """Return a run that needs about as much memory as the part."""
    config = part.centers.config
    searching = config.search.episodes + config.learning.validation_episodes
    episodes = {"train": max(TEST_EPISODES, searching), "tune": searching, "bound": 1}
    return Plan(
        scenario=part.centers,
        policy=part.policy,
        episodes=episodes.get(part.task, part.episodes),
        trains=part.task == "train" and part.policy != SEARCH,
        keeps_log=part.task != "tune",
    )


def _task(part: Part) -> Task:
    name = f"{part.task} {part.policy}".strip()
    if part.task in ("train", "tune"):
        name += f" with seed {part.scenario.config.seed}"
    return Task(name, part.model_dump_json())


def _work(part_json: str) -> Message:
    return run_part(Part.model_validate_json(part_json))


def _work_from(luggage: Luggage | None, part_json: str) -> Message:
    if luggage is None:
        return _work(part_json)
    part = Part.model_validate_json(part_json)
    with tempfile.TemporaryDirectory(prefix="dcsim-") as folder:
        scenario, policy = unpack(luggage, Path(folder), part.centers, part.policy)
        here = part.model_copy(update={"scenario": scenario, "policy": policy})
        return run_part(here, as_typed=part)


def _on_ray(parts: Sequence[Part], care: Care) -> Finished:
    ray, packed, luggage = cluster(), {}, list[Any]()
    for part in parts:
        scenario, policy = part.scenario, "" if part.reusable else part.policy
        if not isinstance(scenario, Scenario):
            luggage.append(None)
            continue
        if (key := (scenario.machine_ids, scenario.table_digest, policy)) not in packed:
            machines = sum(scenario.machine_ids + scenario.retired_ids, ())
            packed[key] = ray.put(pack(scenario, policy, machines))
        luggage.append(packed[key])
    at_once = _fitting(parts, int(ray.cluster_resources()["CPU"])) if is_private() else len(parts)
    return on_ray(list(map(_task, parts)), _work_from, luggage, at_once, care)
