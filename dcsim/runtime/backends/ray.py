"""The runtime with each site as a Ray actor. The combiner stays in the calling process."""

import tempfile
from contextlib import ExitStack
from pathlib import Path

from dcsim.errors import LostError
from dcsim.runtime.backends.inline import limited_threads, parse_plan
from dcsim.runtime.backends.ray_cluster import cluster
from dcsim.runtime.events import Emit
from dcsim.runtime.messages import Message, Save
from dcsim.runtime.plan import Plan
from dcsim.runtime.wire.codec import encode
from dcsim.runtime.wire.session import failure, read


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


class RemoteSite:
    """A site whose files came as bytes. The run's folder mirrors its checkpoints."""

    def __init__(
        self, plan_json: str, site: int, bundle: dict[str, bytes], saved: dict[str, bytes]
    ):
        self.site, self.stack = site, ExitStack()
        self.folder = Path(self.stack.enter_context(tempfile.TemporaryDirectory(prefix="dcsim-")))
        _mirror(self.folder, site, saved)
        plan = parse_plan(plan_json).unbundled(bundle, str(self.folder))
        self.name = plan.site_names[site]
        self.stack.enter_context(limited_threads(plan))
        self.answer = plan.model_copy(update={"checkpoints": str(self.folder)}).site(site)

    def handle(self, data: bytes) -> bytes:
        try:
            return encode(self.answer(read(data, "the combiner")))
        except Exception as error:
            return encode(failure(self.name, error))

    def saved(self) -> dict[str, bytes]:
        return _files(self.folder, self.site)

    def close(self) -> None:
        self.stack.close()


def run(plan: Plan, emit: Emit) -> None:
    folder = Path(plan.checkpoints) if plan.checkpoints else None
    ray = cluster()
    with limited_threads(plan):
        actor = ray.remote(num_cpus=0, scheduling_strategy="SPREAD")(RemoteSite)
        actors = [
            actor.remote(
                plan.model_dump_json(),
                site,
                plan.bundle([site]),
                _files(folder, site) if folder else {},
            )
            for site in range(len(plan.site_names))
        ]

        def ask(messages: list[Message]) -> list[Message]:
            calls = [a.handle.remote(encode(m)) for a, m in zip(actors, messages, strict=True)]
            replies = []
            for site, call in enumerate(calls):
                name = plan.site_names[site]
                try:
                    replies.append(read(ray.get(call, timeout=plan.limits.stall_s), name))
                    if folder and isinstance(messages[site], Save):
                        _mirror(folder, site, ray.get(actors[site].saved.remote()))
                except ray.exceptions.RayError as error:
                    raise LostError(f"{name} was lost on the Ray cluster: {error}") from None
            return replies

        try:
            plan.conduct(ask, emit)
        finally:
            ray.wait([a.close.remote() for a in actors], num_returns=len(actors), timeout=5)
            for each in actors:
                ray.kill(each)
