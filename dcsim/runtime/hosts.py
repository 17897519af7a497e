"""The same run across hosts: a combiner and sites started by hand, each with its own data."""

import hashlib
import json
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, NoReturn

from dcsim.errors import EXPECTED, RunError, UserError
from dcsim.model.config import Config, cycle
from dcsim.model.energy import read_rate
from dcsim.model.scenario import Scenario, assemble, open_trace, resolve
from dcsim.policies.catalogue import AGENTS, user_file
from dcsim.policies.heuristics import HEURISTICS
from dcsim.runtime.checkpoints import Checkpoints
from dcsim.runtime.combiner import conduct
from dcsim.runtime.hub import Emit
from dcsim.runtime.inline import limited_threads
from dcsim.runtime.keys import Keys
from dcsim.runtime.messages import Message
from dcsim.runtime.plan import Care, Plan
from dcsim.runtime.protocol import PLAN
from dcsim.runtime.runtimes import Runtime
from dcsim.runtime.session import Sites, serve
from dcsim.runtime.site import SiteWorker
from dcsim.runtime.transport import open_line
from dcsim.runtime.watchdog import Watchdog
from trace_tools.job_table import JobTable
from trace_tools.selection import choose

Tell = Callable[[str], None]


def _endpoint(address: str) -> str:
    return f"tcp://{address.removeprefix('tcp://')}"


def _config_hash(config: Config) -> str:
    """Hash what must be equal on every host, which includes its files but not their paths."""
    content, files = config.model_dump(mode="json"), list[Any]()
    if "table" in content["arrivals"]:
        files.append(JobTable.open(content["arrivals"].pop("table")).digest)
    for key in ("price", "carbon") if content["energy"] else ():
        rates = content["energy"].pop(key)
        files += [
            [a.tolist() for a in read_rate(r)[:2]] if isinstance(r, str) else r for r in rates
        ]
    return hashlib.sha256(json.dumps([content, files]).encode()).hexdigest()


def _give_up(error: BaseException) -> NoReturn:
    print(f"Error: {error}", file=sys.stderr, flush=True)
    os._exit(1)  # the stuck thread can't be stopped; the others will notice the silence


@contextmanager
def _blaming_the_peer(peer: str) -> Iterator[None]:
    """A message can have the right form and still not belong where it comes."""
    try:
        yield
    except EXPECTED:
        raise
    except (ValueError, TypeError, LookupError, AttributeError) as error:
        raise RunError(f"{peer} sent something that does not fit this run: {error!r}") from error


@contextmanager
def host_sites(
    config: Config, address: str, keys: Keys, care: Care, tell: Tell
) -> Iterator[tuple[Scenario, Runtime]]:
    """Wait for every site, and yield the scenario that they make up and its runtime."""
    if len(keys.peers) < config.site_count:
        raise UserError(f"the keys are for {len(keys.peers)} sites, not {config.site_count}")
    expected = _config_hash(config)

    def vet(hello: dict[str, Any], key: str | None) -> str | None:
        site, offer = hello["site"], hello.get("offer") or {}
        if site >= config.site_count or key != keys.peers[site]:
            return f"its key is not that of one of the config's {config.site_count} sites"
        if offer.get("config") != expected:
            return "its config differs from the combiner's: compare the files, --set and --seed"
        return None

    def run(plan: Plan, emit: Emit) -> None:
        shared = plan.scenario.model_dump(
            mode="json", include={"trace_digest", "train_s", "test_s"}
        )
        shared["learning"] = plan.scenario.config.learning.model_dump(mode="json")  # --episodes
        message = Message("plan", plan.model_dump(include=set(PLAN)) | {"scenario": shared})
        with limited_threads(plan), _blaming_the_peer("a site"):
            sites.ask([message] * config.site_count)
            watchdog = Watchdog("the combiner", care, _give_up)
            conduct(plan, watchdog.between_waits(sites.ask), emit)
            watchdog.waiting()

    with open_line(_endpoint(address), keys, listens=True) as line:
        sites = Sites(line, config.site_count, care, vet)
        with sites.conversation():
            tell(f"Waiting for {config.site_count} sites.")
            sites.gather(tell)
            offers = [sites.hellos[site]["offer"] for site in range(config.site_count)]
            yield _agreed(config, offers), run


def _agreed(config: Config, offers: list[dict[str, Any]]) -> Scenario:
    starts_s, ends_s = zip(*(offer["span_s"] for offer in offers), strict=True)
    if max(starts_s) >= min(ends_s):
        raise UserError("the sites' traces have no whole day in common: set trace.start")
    digest = hashlib.sha256("".join(offer["trace_digest"] for offer in offers).encode()).hexdigest()
    machines = [offer["machine_ids"] for offer in offers]
    scenario = assemble(config, None, digest, machines, (max(starts_s), min(ends_s)))
    return scenario.model_copy(update={"hosted": True})


def _own_part(config: Config, trace: Path | None, site: int) -> Scenario:
    """Choose a site's machines and span. A trace that has every site's gives the local choice."""
    series, wanted = open_trace(trace), cycle(config.sites.machines, config.site_count)[site]
    if trace is None or len(series.machine_ids) >= sum(config.machine_counts):
        with suppress(*EXPECTED):
            return resolve(config, trace)
    busiest = config.trace.span == "busiest"
    if busiest and config.trace.start_s is None:
        raise UserError("no site can tell the busiest time of all sites: set trace.start")
    count, ids = (wanted, ()) if isinstance(wanted, int) else (0, wanted)
    length_s = config.episode_s if busiest else None
    choice = choose(
        series, machines=count, ids=ids, length_s=length_s, start_s=config.trace.start_s
    )
    own = ids or cycle(choice.machine_ids, count)
    machines = [own if other == site else () for other in range(config.site_count)]
    return assemble(config, trace, series.digest, machines, (choice.start_s, choice.end_s))


class _Guest:
    """A site on its own host. It takes from the combiner no path, and so no code to run."""

    def __init__(self, own: Scenario, site: int, policy: str | None, folder: Path) -> None:
        self.own, self.site, self.policy, self.folder = own, site, policy, folder
        self.worker: SiteWorker | None = None
        self.threads = ExitStack()

    def handle(self, message: Message) -> Message:
        with _blaming_the_peer("the combiner"):
            if self.worker:
                return self.worker.handle(message)
            plan = self._plan(dict(message.values))
            self.threads.enter_context(limited_threads(plan))
            self.worker = SiteWorker(plan, self.site)
            return Message("ready")

    def _plan(self, values: dict[str, Any]) -> Plan:
        shared, policy = values.pop("scenario"), values.pop("policy")
        built_in = policy.partition(":")[0] in HEURISTICS and not user_file(policy)[0]
        if not (policy in AGENTS if values["trains"] else built_in):
            if not self.policy or values["trains"]:
                raise UserError(f"the combiner runs {policy}: give this site its copy with -p")
            policy = self.policy
        scenario = self.own.model_dump(mode="json") | {k: shared[k] for k in ("train_s", "test_s")}
        scenario["config"]["learning"] = shared["learning"]
        run = hashlib.sha256(f"{policy} {shared} {self.own.fingerprint}".encode()).hexdigest()
        checkpoints = str(self.folder / run[:12]) if values["trains"] else None
        return Plan(scenario=scenario, policy=policy, checkpoints=checkpoints, **values)


def join_combiner(
    config: Config,
    trace: Path | None,
    address: str,
    keys: Keys,
    care: Care,
    folder: Path,
    policy: str | None = None,
) -> None:
    """Play the site that the keys are for, and keep its checkpoints in `folder` until the end."""
    site = keys.site or 0
    if site >= config.site_count:
        raise UserError(f"this is the key of site {site}, and the config has {config.site_count}")
    guest = _Guest(own := _own_part(config, trace, site), site, policy, folder)
    offer = {
        "config": _config_hash(config),
        "span_s": [own.train_s[0], own.test_s[1]],
        "machine_ids": list(own.machine_ids[site]),
        "trace_digest": own.trace_digest,
    }
    with open_line(_endpoint(address), keys, listens=False) as line, guest.threads:
        handle = Watchdog(f"site {site}", care, _give_up).around_work(guest.handle)
        serve(line, {"site": site, "offer": offer}, handle, care, remote=True)
    if guest.worker and guest.worker.plan.checkpoints:
        Checkpoints(guest.worker.plan.checkpoints, f"site{site}").remove()
        with suppress(OSError):
            Path(guest.worker.plan.checkpoints).rmdir()
            folder.rmdir()
