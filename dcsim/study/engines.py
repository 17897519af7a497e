"""Running a study's parts side by side: on this machine's cores, or on a Ray cluster."""

import multiprocessing
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path

from dcsim.errors import LostError, UserError
from dcsim.model.scenario import Scenario
from dcsim.runtime.children import follow_launcher, fork_server, private_folder
from dcsim.runtime.luggage import Luggage, pack, unpack
from dcsim.runtime.messages import Message, decode, encode
from dcsim.runtime.ray_cluster import cluster
from dcsim.runtime.session import failure, raise_failure
from dcsim.study.parts import Part, run_part

Finished = Iterator[tuple[int, Message]]  # each part's position and result, as it finishes


def side_by_side(parts: Sequence[Part], engine: str, workers: int) -> Finished:
    if engine not in ("local", "ray"):
        raise UserError(f"{engine!r} is no engine: use local or ray")
    if engine == "ray" and parts:
        return _on_ray(parts)
    if min(workers, len(parts)) > 1:
        return _on_cores(parts, workers)
    return enumerate(map(run_part, parts))


def _work(part_json: str, luggage: Luggage | None) -> bytes:
    part = Part.model_validate_json(part_json)
    try:
        with tempfile.TemporaryDirectory(prefix="dcsim-") as folder:
            here = part
            if luggage:
                scenario, policy = unpack(luggage, Path(folder), part.centers, part.policy)
                here = part.model_copy(update={"scenario": scenario, "policy": policy})
            return encode(run_part(here, as_typed=part))
    except Exception as error:
        return encode(failure(f"{part.task} {part.policy}".strip(), error))


def _result(data: bytes) -> Message:
    raise_failure(message := decode(data, "a worker"))
    return message


def _on_cores(parts: Sequence[Part], workers: int) -> Finished:
    others = set(multiprocessing.active_children())
    context = fork_server(trains=any(part.task == "train" for part in parts))
    with ProcessPoolExecutor(workers, context, follow_launcher, (private_folder(),)) as pool:
        try:
            calls = {pool.submit(_work, p.model_dump_json(), None): i for i, p in enumerate(parts)}
            for call in as_completed(calls):
                yield calls[call], _result(call.result())
        except BrokenProcessPool:
            raise LostError(
                "a worker of the study was killed, perhaps for lack of memory"
            ) from None
        except BaseException:
            for process in set(multiprocessing.active_children()) - others:
                process.kill()
            raise


def _on_ray(parts: Sequence[Part]) -> Finished:
    ray = cluster()
    work, packed, calls = ray.remote(_work), {}, {}
    for index, part in enumerate(parts):
        scenario, policy = part.scenario, part.policy * (not part.reusable)
        luggage = None
        if isinstance(scenario, Scenario):
            if (key := (scenario.machine_ids, scenario.table_digest, policy)) not in packed:
                packed[key] = ray.put(
                    pack(scenario, policy, sum(scenario.machine_ids + scenario.retired_ids, ()))
                )
            luggage = packed[key]
        calls[work.remote(part.model_dump_json(), luggage)] = index
    try:
        while calls:
            (call,), _ = ray.wait(list(calls))
            yield calls.pop(call), _result(ray.get(call))
    except ray.exceptions.RayError as error:
        raise LostError(f"a part of the study was lost on the Ray cluster: {error}") from None
    finally:
        for call in calls:
            ray.cancel(call, force=True)
