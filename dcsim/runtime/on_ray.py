"""The runtime with each site as a Ray actor. The combiner stays in the calling process."""

import tempfile
from contextlib import ExitStack
from pathlib import Path

from dcsim.errors import LostError
from dcsim.runtime.combiner import conduct
from dcsim.runtime.hub import Emit
from dcsim.runtime.inline import limited_threads
from dcsim.runtime.luggage import Luggage, pack, unpack
from dcsim.runtime.messages import Message, decode, encode
from dcsim.runtime.plan import Plan
from dcsim.runtime.ray_cluster import cluster
from dcsim.runtime.session import failure, raise_failure
from dcsim.runtime.site import SiteWorker


def _files(folder: Path, site: int) -> dict[str, bytes]:
    return {file.name: file.read_bytes() for file in folder.glob(f"site{site}-*")}


def _mirror(folder: Path, site: int, files: dict[str, bytes]) -> None:
    folder.mkdir(exist_ok=True)
    for name, content in files.items():
        if not (folder / name).exists():  # the name holds the content's hash
            (folder / Path(name).name).write_bytes(content)
    for file in folder.glob(f"site{site}-*"):
        if file.name not in files:
            file.unlink()


class Site:
    """A site worker whose files came as bytes. The run's folder mirrors its checkpoints."""

    def __init__(self, plan_json: str, site: int, luggage: Luggage, saved: dict[str, bytes]):
        self.site, self.stack = site, ExitStack()
        self.folder = Path(self.stack.enter_context(tempfile.TemporaryDirectory(prefix="dcsim-")))
        _mirror(self.folder, site, saved)
        plan = Plan.model_validate_json(plan_json)
        scenario, policy = unpack(luggage, self.folder, plan.scenario, plan.policy)
        here = {"scenario": scenario, "policy": policy, "checkpoints": str(self.folder)}
        self.stack.enter_context(limited_threads(plan))
        self.worker = SiteWorker(plan.model_copy(update=here), site)

    def handle(self, data: bytes) -> bytes:
        try:
            return encode(self.worker.handle(decode(data, "the combiner")))
        except Exception as error:
            return encode(failure(self.worker.plan.site_name(self.site), error))

    def saved(self) -> dict[str, bytes]:
        return _files(self.folder, self.site)

    def close(self) -> None:
        self.stack.close()


def run(plan: Plan, emit: Emit) -> None:
    folder = Path(plan.checkpoints) if plan.checkpoints else None
    ray = cluster()
    with limited_threads(plan):
        actor = ray.remote(num_cpus=0, scheduling_strategy="SPREAD")(Site)
        actors = [
            actor.remote(
                plan.model_dump_json(),
                site,
                pack(plan.scenario, "" if plan.trains else plan.policy, plan.scenario.hosts(site)),
                _files(folder, site) if folder else {},
            )
            for site in range(plan.sites)
        ]

        def ask(messages: list[Message]) -> list[Message]:
            calls = [a.handle.remote(encode(m)) for a, m in zip(actors, messages, strict=True)]
            replies = []
            for site, call in enumerate(calls):
                name = plan.site_name(site)
                try:
                    replies.append(decode(ray.get(call, timeout=plan.care.stall_s), name))
                    raise_failure(replies[-1])
                    if folder and messages[site].subject == "save":
                        _mirror(folder, site, ray.get(actors[site].saved.remote()))
                except ray.exceptions.RayError as error:
                    raise LostError(f"{name} was lost on the Ray cluster: {error}") from None
            return replies

        try:
            conduct(plan, ask, emit)
        finally:
            ray.wait([a.close.remote() for a in actors], num_returns=len(actors), timeout=5)
            for each in actors:
                ray.kill(each)
