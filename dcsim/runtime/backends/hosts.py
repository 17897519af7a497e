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

import msgspec

from dcsim.errors import EXPECTED, RunError, UserError
from dcsim.learners.table import AnyPolicy, Untrained, is_built_in, parse_policy
from dcsim.runtime.backends.choice import Runtime
from dcsim.runtime.backends.inline import limited_threads
from dcsim.runtime.backends.watchdog import Watchdog
from dcsim.runtime.centers import CenterPlan
from dcsim.runtime.checkpoints import Checkpoints
from dcsim.runtime.events import Emit
from dcsim.runtime.messages import Assign, Hello, Message, Offer, Ready
from dcsim.runtime.plan import Handle, Limits, Plan
from dcsim.runtime.wire.keys import Keys
from dcsim.runtime.wire.session import Connections, serve
from dcsim.runtime.wire.transport import open_line
from dcsim.scenario.choosing import Taken, take, take_for_site
from dcsim.scenario.config import Config
from dcsim.scenario.config_file import TypedConfig
from dcsim.scenario.defaults import configure
from dcsim.scenario.inventory import read_stock
from dcsim.scenario.loading import assemble, stands_in
from dcsim.scenario.problem import read_digests
from dcsim.scenario.scenario import Scenario, open_trace
from dcsim.scenario.signals import read_rate
from dcsim.scenario.user_code import split_reference
from trace_tools.job_table import JobTable

Tell = Callable[[str], None]


def _endpoint(address: str) -> str:
    return f"tcp://{address.removeprefix('tcp://')}"


def _config_hash(typed: TypedConfig, config: Config) -> str:
    """Hash what must be equal on every host, which includes its files but not their paths."""
    content, files = config.model_dump(mode="json"), list[Any]()
    content.get("problem", {}).update(read_digests(config.problem))
    if content["sites"].pop("inventory", None):
        files.append([site.model_dump() for site in read_stock(typed)])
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
    typed: TypedConfig, address: str, keys: Keys, limits: Limits, tell: Tell
) -> Iterator[tuple[Scenario, Runtime]]:
    """Wait for every site, and yield the scenario that they make up and its runtime."""
    config = configure(typed, {})
    if len(keys.peers) < config.site_count:
        raise UserError(f"the keys are for {len(keys.peers)} sites, not {config.site_count}")
    expected = _config_hash(typed, config)

    def vet(hello: Hello, key: str | None) -> str | None:
        site, offer = hello.site, hello.offer
        if site >= config.site_count or key != keys.peers[site]:
            return f"its key is not that of one of the config's {config.site_count} sites"
        if not offer or offer.config != expected:
            return "its config differs from the combiner's: compare the files, --set and --seed"
        return None

    def run(plan: Plan, emit: Emit) -> None:
        assert isinstance(plan, CenterPlan)
        scenario, policy = plan.scenario, plan.policy
        message = Assign(
            policy=policy.bare_text if isinstance(policy, Untrained) else policy.text,
            content=policy.content,
            episodes=plan.episodes,
            keeps_log=plan.keeps_log,
            offers=[
                msgspec.structs.replace(o, machine_ids=[""] * len(o.machine_ids)) for o in offers
            ],
            trace_digest=scenario.trace_digest,
            train_s=scenario.train_s,
            test_s=scenario.test_s,
            learning=scenario.config.learning.model_dump_json(),
        )
        with limited_threads(plan), _blaming_the_peer("a site"):
            sites.ask([message] * config.site_count)
            watchdog = Watchdog("the combiner", limits, _give_up)
            plan.conduct(watchdog.between_waits(sites.ask), emit, sites.send)
            watchdog.waiting()

    with open_line(_endpoint(address), keys, listens=True) as line:
        sites = Connections(line, config.site_count, limits, vet, tell)
        with sites.conversation():
            tell(f"Waiting for {config.site_count} sites.")
            sites.gather()
            offers = [offer for _, hello in sorted(sites.hellos.items()) if (offer := hello.offer)]
            yield _agreed(typed, offers), run


def _agreed(typed: TypedConfig, offers: list[Offer], trace: Path | None = None) -> Scenario:
    """Return the scenario that the sites' traces make up. Every host works it out alike."""
    own, machines = any(o.own for o in offers), tuple(tuple(o.machine_ids) for o in offers)
    starts_s, ends_s = zip(*(offer.span_s for offer in offers), strict=True)
    span_s = (min(starts_s), max(ends_s)) if own else (max(starts_s), min(ends_s))
    if span_s[0] >= span_s[1]:
        raise UserError("the sites' traces have no whole day in common: set trace.start")
    sizes = tuple(tuple(offer.cores or ()) for offer in offers)
    if any(sizes) and list(map(len, sizes)) != list(map(len, machines)):
        raise UserError("only some sites' traces have their machines' cores: import all alike")
    hosts = zip(configure(typed, {}).site_names, map(len, machines), strict=True)
    config = configure(typed, dict(hosts) if own else {})
    if config.recorded_counts != list(map(len, machines)):
        raise RunError("a site offered another number of machines than the config asks for")
    digest = hashlib.sha256("".join(offer.trace_digest for offer in offers).encode()).hexdigest()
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
    offer = Offer(
        config=_config_hash(typed, config),
        span_s=taken.span_s,
        machine_ids=list(taken.machine_ids[site]),
        cores=list(taken.cores[site]) if taken.cores else None,
        own=taken.own,
        trace_digest=series.digest,
    )
    return offer, assemble(typed, config, trace, series.digest, taken._replace(cores=None))


@dataclass
class _Guest:
    """A site on its own host. It takes from the combiner no path, and so no code to run."""

    typed: TypedConfig
    trace: Path | None
    site: int
    offer: Offer
    own: Scenario  # as far as this site knows it alone
    policy: AnyPolicy | None
    folder: Path

    def __post_init__(self) -> None:
        self.answer: Handle | None = None
        self.checkpoints: str | None = None
        self.threads = ExitStack()

    def handle(self, message: Message) -> Message:
        with _blaming_the_peer("the combiner"):
            if self.answer:
                return self.answer(message)
            if not isinstance(message, Assign):
                raise ValueError(f"{type(message).__name__} before any plan")
            plan = self._plan(message)
            self.threads.enter_context(limited_threads(plan))
            self.answer, self.checkpoints = plan.site(self.site), plan.checkpoints
            return Ready()

    def _own_copy(self, policy: str, content: dict[str, str]) -> AnyPolicy:
        """Return the combiner's policy as it is found on this host."""
        if is_built_in(policy):
            built_in = parse_policy(policy)
            if self.policy:
                does = "trains" if built_in.trains else "runs"
                raise UserError(f"the combiner {does} {policy}, which is built in: leave out -p")
            return built_in
        if not self.policy:
            raise UserError(f"the combiner runs {policy}: give this site its copy with -p")
        if (own := self.policy.content) != content:
            differing = [what for what in own if own[what] != content.get(what)]
            raise UserError(
                f"{self.policy.text} is no copy of the combiner's {policy}: it differs in its "
                + (" and ".join(differing) if own.keys() == content.keys() else "kind")
            )
        return self.policy

    def _plan(self, assign: Assign) -> CenterPlan:
        policy, offers = self._own_copy(assign.policy, assign.content), list(assign.offers)
        if isinstance(policy, Untrained) and policy.kind_of_learner.alone:
            raise ValueError(f"{policy.name} learns without sites")
        offers[self.site] = self.offer
        spans = {"train_s": list(assign.train_s), "test_s": list(assign.test_s)}
        scenario: dict[str, Any] = _agreed(self.typed, offers, self.trace).model_dump(mode="json")
        scenario |= spans
        scenario |= self.own.model_dump(include={"trace_digest", "retired_ids"})
        scenario["config"]["learning"] = learning = json.loads(assign.learning)
        shared = {"trace_digest": assign.trace_digest, **spans, "learning": learning}
        name = f"{policy.content or policy.text} {shared} {self.own.fingerprint}"
        checkpoints = self.folder / hashlib.sha256(name.encode()).hexdigest()[:12]
        return CenterPlan(
            scenario=Scenario.model_validate(scenario),
            policy=policy,
            episodes=assign.episodes,
            keeps_log=assign.keeps_log,
            checkpoints=str(checkpoints) if policy.trains else None,
        )


def join_combiner(
    typed: TypedConfig,
    trace: Path | None,
    address: str,
    keys: Keys,
    limits: Limits,
    folder: Path,
    policy: str | None = None,
) -> None:
    """Play the site that the keys are for, and keep its checkpoints in `folder` until the end."""
    config, site = configure(typed, {}), keys.site or 0
    if site >= config.site_count:
        raise UserError(f"this is the key of site {site}, and the config has {config.site_count}")
    if policy is not None and (
        is_built_in(policy)
        or not (split_reference(policy)[0] or Path(policy.removeprefix("sb3:")).exists())
    ):
        raise UserError(
            f"{policy!r} is no file.py:Name and no trained run's folder. The combiner chooses the "
            "policy: give a site -p only for its copy of one of those"
        )
    offer, own = _own_part(typed, config, trace, site)
    guest = _Guest(typed, trace, site, offer, own, parse_policy(policy) if policy else None, folder)
    with open_line(_endpoint(address), keys, listens=False) as line, guest.threads:
        handle = Watchdog(f"site {site}", limits, _give_up).around_work(guest.handle)
        serve(line, Hello(site, offer), handle, limits, remote=True)
    if guest.checkpoints:
        Checkpoints(guest.checkpoints, f"site{site}").remove()
        with suppress(OSError):
            Path(guest.checkpoints).rmdir()
            folder.rmdir()
