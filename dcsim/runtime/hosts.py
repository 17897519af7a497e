"""The same run across hosts: a combiner and sites started by hand, each with its own data."""

import hashlib
import json
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

from dcsim.errors import EXPECTED, RunError, UserError
from dcsim.model.choosing import Taken, take, take_for_site
from dcsim.model.config import Config
from dcsim.model.config_file import TypedConfig
from dcsim.model.defaults import configure
from dcsim.model.energy import read_rate
from dcsim.model.loading import assemble, stands_in
from dcsim.model.scenario import Scenario, open_trace
from dcsim.policies.catalogue import AGENTS, user_file
from dcsim.policies.heuristics import HEURISTICS
from dcsim.runtime import policy_copies
from dcsim.runtime.checkpoints import Checkpoints
from dcsim.runtime.combiner import conduct
from dcsim.runtime.hub import Emit
from dcsim.runtime.inline import limited_threads
from dcsim.runtime.keys import Keys
from dcsim.runtime.messages import Message
from dcsim.runtime.plan import Care, Plan
from dcsim.runtime.protocol import PLAN, check_offer
from dcsim.runtime.runtimes import Runtime
from dcsim.runtime.session import Sites, serve
from dcsim.runtime.site import SiteWorker
from dcsim.runtime.transport import open_line
from dcsim.runtime.watchdog import Watchdog
from trace_tools.job_table import JobTable

Tell = Callable[[str], None]
Offer = dict[str, Any]  # what a site says of its trace: see protocol.OFFER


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
    typed: TypedConfig, address: str, keys: Keys, care: Care, tell: Tell
) -> Iterator[tuple[Scenario, Runtime]]:
    """Wait for every site, and yield the scenario that they make up and its runtime."""
    config = configure(typed, {})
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
        shared["offers"] = [o | {"machine_ids": [""] * len(o["machine_ids"])} for o in offers]
        content = {} if plan.trains else policy_copies.content(plan.policy)
        values = {"scenario": shared, "policy_content": content}
        message = Message("plan", plan.model_dump(include=set(PLAN)) | values)
        with limited_threads(plan), _blaming_the_peer("a site"):
            sites.ask([message] * config.site_count)
            watchdog = Watchdog("the combiner", care, _give_up)
            conduct(plan, watchdog.between_waits(sites.ask), emit)
            watchdog.waiting()

    with open_line(_endpoint(address), keys, listens=True) as line:
        sites = Sites(line, config.site_count, care, vet, tell)
        with sites.conversation():
            tell(f"Waiting for {config.site_count} sites.")
            sites.gather()
            offers = [sites.hellos[site]["offer"] for site in range(config.site_count)]
            yield _agreed(typed, offers), run


def _agreed(typed: TypedConfig, offers: list[Offer], trace: Path | None = None) -> Scenario:
    """Return the scenario that the sites' traces make up. Every host works it out alike."""
    own, machines = any(o["own"] for o in offers), tuple(tuple(o["machine_ids"]) for o in offers)
    starts_s, ends_s = zip(*(offer["span_s"] for offer in offers), strict=True)
    span_s = (min(starts_s), max(ends_s)) if own else (max(starts_s), min(ends_s))
    if span_s[0] >= span_s[1]:
        raise UserError("the sites' traces have no whole day in common: set trace.start")
    sizes = tuple(tuple(offer["cores"] or ()) for offer in offers)
    if any(sizes) and list(map(len, sizes)) != list(map(len, machines)):
        raise UserError("only some sites' traces have their machines' cores: import all alike")
    hosts = zip(configure(typed, {}).site_names, map(len, machines), strict=True)
    config = configure(typed, dict(hosts) if own else {})
    if config.recorded_counts != list(map(len, machines)):
        raise RunError("a site offered another number of machines than the config asks for")
    digest = hashlib.sha256("".join(offer["trace_digest"] for offer in offers).encode()).hexdigest()
    taken = Taken(machines, sizes if any(sizes) else None, span_s, own)
    return assemble(typed, config, trace, digest, taken).model_copy(update={"hosted": True})


def _own_part(
    typed: TypedConfig, config: Config, trace: Path | None, site: int
) -> tuple[Offer, Scenario]:
    """Choose a site's machines and span, and say what the combiner has to know of them.

    A trace that has every site's machines gives the choice of a local run.
    """
    series, taken = open_trace(trace), None
    stand_in, named = stands_in(typed, series), config.holds and config.sites.names and series.sites
    if not named and (trace is None or len(series.machine_ids) >= sum(config.recorded_counts)):
        with suppress(*EXPECTED):
            taken = take(config, series, stand_in)
    taken = taken or take_for_site(config, series, site, stand_in)
    offer = {
        "config": _config_hash(config),
        "span_s": list(taken.span_s),
        "machine_ids": list(taken.machine_ids[site]),
        "cores": taken.cores and list(taken.cores[site]),
        "own": taken.own,
        "trace_digest": series.digest,
    }
    return offer, assemble(typed, config, trace, series.digest, taken._replace(cores=None))


@dataclass
class _Guest:
    """A site on its own host. It takes from the combiner no path, and so no code to run."""

    typed: TypedConfig
    trace: Path | None
    site: int
    offer: Offer
    own: Scenario  # as far as this site knows it alone
    policy: str | None
    folder: Path

    def __post_init__(self) -> None:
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

    def _own_copy(self, policy: str, content: dict[str, str], trains: bool) -> str:
        """Return the combiner's policy as it is named on this host."""
        heuristic = policy.partition(":")[0] in HEURISTICS and not user_file(policy)[0]
        if policy in AGENTS if trains else heuristic:
            if self.policy:
                does = "trains" if trains else "runs"
                raise UserError(f"the combiner {does} {policy}, which is built in: leave out -p")
            return policy
        if not self.policy or trains:
            raise UserError(f"the combiner runs {policy}: give this site its copy with -p")
        if (own := policy_copies.content(self.policy)) != content:
            differing = [what for what in own if own[what] != content.get(what)]
            raise UserError(
                f"{self.policy} is no copy of the combiner's {policy}: it differs in its "
                + (" and ".join(differing) if own.keys() == content.keys() else "kind")
            )
        return self.policy

    def _plan(self, values: dict[str, Any]) -> Plan:
        shared, content = values.pop("scenario"), values.pop("policy_content")
        policy = self._own_copy(values.pop("policy"), content, values["trains"])
        offers = shared.pop("offers")
        for offer in offers:
            check_offer(offer)
        offers[self.site] = self.offer
        scenario = _agreed(self.typed, offers, self.trace).model_dump(mode="json")
        scenario |= {key: shared[key] for key in ("train_s", "test_s")}
        scenario |= self.own.model_dump(include={"trace_digest", "retired_ids"})
        scenario["config"]["learning"] = shared["learning"]
        run = hashlib.sha256(f"{policy} {shared} {self.own.fingerprint}".encode()).hexdigest()
        checkpoints = str(self.folder / run[:12]) if values["trains"] else None
        return Plan(scenario=scenario, policy=policy, checkpoints=checkpoints, **values)


def join_combiner(
    typed: TypedConfig,
    trace: Path | None,
    address: str,
    keys: Keys,
    care: Care,
    folder: Path,
    policy: str | None = None,
) -> None:
    """Play the site that the keys are for, and keep its checkpoints in `folder` until the end."""
    config, site = configure(typed, {}), keys.site or 0
    if site >= config.site_count:
        raise UserError(f"this is the key of site {site}, and the config has {config.site_count}")
    if policy is not None and not policy_copies.content(policy):
        raise UserError(
            f"{policy!r} is no file.py:Name and no trained run's folder. The combiner chooses the "
            "policy: give a site -p only for its copy of one of those"
        )
    offer, own = _own_part(typed, config, trace, site)
    guest = _Guest(typed, trace, site, offer, own, policy, folder)
    with open_line(_endpoint(address), keys, listens=False) as line, guest.threads:
        handle = Watchdog(f"site {site}", care, _give_up).around_work(guest.handle)
        serve(line, {"site": site, "offer": offer}, handle, care, remote=True)
    if guest.worker and guest.worker.plan.checkpoints:
        Checkpoints(guest.worker.plan.checkpoints, f"site{site}").remove()
        with suppress(OSError):
            Path(guest.worker.plan.checkpoints).rmdir()
            folder.rmdir()
