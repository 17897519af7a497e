"""The learners by name, and the parsing of a policy, which may name one."""

import difflib
import hashlib
import inspect
import json
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self, TypeVar

from pydantic import Field, JsonValue

from agents.settings import Settings
from dcsim.errors import UserError
from dcsim.learners.acting import CENTRAL
from dcsim.learners.protocol import Learner
from dcsim.learners.q_learning import Dqn, Independent, Ssd
from dcsim.learners.search import SCORES, PriceSearch
from dcsim.model.policy import Policy, Rule, Scheduled
from dcsim.model.scheduler import Scheduler
from dcsim.policies.functions import FunctionSpec, is_function
from dcsim.policies.heuristics import HEURISTICS, HeuristicSpec
from dcsim.policies.plugs import PLUG_NAMES, Plug, parse_plug
from dcsim.policies.spec import Context, Parameter, PolicySpec, parse_numbers
from dcsim.policies.user import EachSite, FileSpec, ObjectSpec, Sb3Spec, can_act, code_content
from dcsim.policies.weights import WEIGHTS_FILE, SiteSize, StoredWeights, site_sizes
from dcsim.scenario.config import Config
from dcsim.scenario.config_file import override, parse_value
from dcsim.scenario.config_tables import Learners
from dcsim.scenario.grid import Grid
from dcsim.scenario.user_code import UserCode, file_hash, modules_beside, split_reference
from dcsim.text import counted

LEARNERS: dict[str, type[Learner]] = {
    "ssd": Ssd,
    "independent": Independent,
    "dqn": Dqn,
    "search": PriceSearch,
}
ACTOR_LEARNERS = ("dqn", "ssd", "independent", "unified")  # for Gymnasium tasks, in actors.py
COMPARED_ON_INSTANT_JOBS = ("ssd", "independent", "dqn")
COMPARED_ON_GRIDS = ACTOR_LEARNERS[:3]
SWITCHES = {"averaged": ("ssd",), "untrained": ("ssd", "independent")}  # and who reads each

PLUS = re.compile(r"\+(?!\d+(?:[,+]|$))")  # but not that of 1e+3

AnyConfig = TypeVar("AnyConfig", Config, Grid)


def check_learners(config: Config) -> None:
    known = [name for name, kind in LEARNERS.items() if kind.settings_table == "learning"]
    for name in sorted(dict(config.learners).keys() - set(known)):
        raise UserError(
            f"learners.{name} is no table: [learners] has one for {', '.join(known)}. Give another "
            "learner its settings after its name, as in -p search:generations=9"
        )


def _with_settings(
    config: AnyConfig, table: str, settings: Mapping[str, JsonValue], source: str
) -> AnyConfig:
    episodes = settings.get("episodes")
    if table == "learning" and type(episodes) is int and episodes > 0:
        config = config.model_copy(update={"learning": config.learning.lasting(episodes)})
    changes = {f"{table}.{key}": value for key, value in settings.items()}
    return override(config, changes, source) if changes else config


class Untrained(PolicySpec):
    """A learner with its own settings: `dqn:rate=0.002`, or `file.py:Name`."""

    trains: ClassVar[bool] = True

    kind: Literal["learner"] = "learner"
    name: str
    settings: dict[str, JsonValue] = Field({})  # of the config
    parameters: dict[str, JsonValue] = Field({})  # of a user's constructor
    plugs: tuple[Plug, ...] = ()  # built in, which it trains and plays under

    def learner(self) -> Learner:
        kind = self.kind_of_learner
        if kind.low_level:
            return kind()
        from dcsim.learners.user import UserLearner  # and with it torch

        if self.file:
            return UserLearner(self.file, self.name, self.parameters)
        return UserLearner(Path(inspect.getfile(kind)), kind.__name__, self.parameters)

    @property
    def kind_of_learner(self) -> type[Learner]:
        """Its class, as far as can be told without running a user's code."""
        return LEARNERS.get(self.name, Learner) if self.file is None else Learner

    @property
    def bare_text(self) -> str:
        """The text without the settings, for a config that has taken them in."""
        own = ",".join(f"{key}={json.dumps(value)}" for key, value in self.parameters.items())
        return ":".join(filter(None, [str(self.file or ""), self.name, own]))

    def configured(self, config: AnyConfig) -> AnyConfig:
        """Take in the config's table for this learner, and then the settings after its name."""
        own: Mapping[str, JsonValue] = {}
        table = self.kind_of_learner.settings_table
        if isinstance(config, Config) and table == "learning":
            own = {} if self.file else dict(config.learners).get(self.name, {})
            plain = config.model_copy(update={"learners": Learners()})
            config = _with_settings(plain, "learning", own, f"[learners.{self.name}]")
        config = _with_settings(config, table, self.settings, self.text)
        self._check_switches(config, {**own, **self.settings})
        plugs = {f"service.{plug.kind}": plug.text for plug in self.plugs}
        return override(config, plugs, self.text) if plugs else config

    def _check_switches(self, config: Config | Grid, own: Mapping[str, JsonValue]) -> None:
        """An ablation that was ignored would pass for one that made no difference.

        On queued jobs `[learning]` may hold both keys, for the learners that read them.
        """
        queues = isinstance(config, Config) and config.queues
        asked = {key for key in SWITCHES if own.get(key)}
        if config.learning.untrained and not queues:
            asked.add("untrained")
        for key in sorted(asked) if self.file is None else ():
            if not (queues and self.name in SWITCHES[key]):
                raise UserError(
                    f"{key} would change nothing for {self.name} here: it is for "
                    f"{' and '.join(SWITCHES[key])} on queued jobs, so leave it out"
                )

    def build(self, context: Context) -> Policy:
        raise self.not_yet()

    def not_yet(self) -> UserError:
        return UserError(
            f"{self.text} has to learn first: run `dcsim train CONFIG --agent {self.text} -o DIR` "
            f"and give DIR as the policy. A folder named {self.text} is ./{self.text}"
        )

    @property
    def content(self) -> dict[str, str]:
        return code_content(self.file, self.name, self.parameters) if self.file else {}

    def stored(self) -> JsonValue:
        """Describe the learner for the file of its weights."""
        if self.file is None:
            own: dict[str, JsonValue] = {"parameters": dict(self.parameters)}
            return {"name": self.name, **(own if self.parameters else {})}
        source = {"file": str(self.file.absolute()), "sha256": _code_hash(self.file)}
        return {"name": self.name, "parameters": dict(self.parameters), **source}


class Trained(PolicySpec):
    """A finished run. `file` is that of its learner, if that is a user's."""

    fitted: ClassVar[bool] = True

    kind: Literal["trained"] = "trained"
    weights: bytes

    @classmethod
    def of(cls, text: str, weights: bytes) -> Self:
        learner = StoredWeights.read(weights, Path(text)).about.get("learner", {})
        return cls(text=text, weights=weights, file=_learner_file(text, learner))

    def build(self, context: Context) -> Policy:
        stored = StoredWeights.read(self.weights, Path(self.text))
        trained_on = stored.fleet
        about = stored.about.get("learner") or {"name": _version_1_learner(stored)}
        if not self.file and about["name"] not in LEARNERS:
            raise UserError(f"{self.text} is from a learner that this dcsim lacks: upgrade it")
        parameters = about.get("parameters", {})
        learner = Untrained(text="", name=about["name"], file=self.file, parameters=parameters)
        kind, moved = learner.kind_of_learner, trained_on != site_sizes(context.scenario)
        transferred = kind.transferred(context, stored.weights, trained_on) if moved else None
        stored.check_fit(context.scenario, any_fleet=transferred is not None)
        if kind.low_level:
            try:
                return learner.learner().policy(context, transferred or stored.weights, None)
            except UserError as error:
                reason = f"the weights in {self.text} can't be played: {error}. Train again"
                raise UserError(reason) from None
        trained = {"learning": Settings(**stored.about["learning"]), "seed": stored.about["seed"]}
        context = Context(context.scenario.with_config(**trained), context.site)
        return EachSite(lambda own: learner.learner().policy(own, stored.weights, None), context)

    def notes(self, context: Context) -> list[str]:
        then = StoredWeights.read(self.weights, Path(self.text)).fleet
        if then == (now := site_sizes(context.scenario)):
            return []
        return [f"{self.text} was trained on {_fleet_text(then)}, and plays on {_fleet_text(now)}."]

    @property
    def content(self) -> dict[str, str]:
        return {"weights": hashlib.sha256(self.weights).hexdigest()}


def _fleet_text(sizes: Sequence[SiteSize]) -> str:
    machines, cores = sum(s.machines for s in sizes), sum(s.total_cores for s in sizes)
    return (
        f"{counted(len(sizes), 'site')} with {counted(machines, 'machine')} and {cores:,.0f} cores"
    )


def _version_1_learner(stored: StoredWeights) -> str:
    return "search" if SCORES in stored.weights else "dqn" if CENTRAL in stored.weights else "ssd"


def _code_hash(file: Path) -> str:
    return " ".join(map(file_hash, [file, *modules_beside(file)]))


def _learner_file(run: str, learner: Mapping[str, str]) -> Path | None:
    """A run's folder holds no code. Its learner is where it was, or else in the working folder."""
    if "file" not in learner:
        return None
    places = Path(learner["file"]), Path(Path(learner["file"]).name)
    for place in places:
        if place.is_file() and _code_hash(place) == learner["sha256"]:
            return place
    raise UserError(
        f"{run} was trained by {places[0]}, which has changed or moved, or a module beside it "
        f"has: put that version back, or in the working folder as {places[1]}, or train again"
    )


class Exact(PolicySpec):
    """A policy whose return is known, as every one's is on a gridworld."""

    kind: Literal["exact"] = "exact"
    reward: float


Route = HeuristicSpec | FileSpec | FunctionSpec | Sb3Spec | Trained


class Combined(PolicySpec):
    """`route+order+placement`. An empty text stands for a `local` that was left out."""

    kind: Literal["combined"] = "combined"
    route: Annotated[Route, Field(discriminator="kind")]
    plugs: tuple[Plug, ...]

    @classmethod
    def of(cls, route: Route, plugs: Sequence[Plug], text: str | None = None) -> Self:
        text = text or "+".join(part.text for part in (route, *plugs) if part.text)
        return cls(text=text, file=route.file, route=route, plugs=tuple(plugs))

    @property
    def fitted(self) -> bool:  # type: ignore[override]
        return self.route.fitted

    @property
    def route_text(self) -> str:
        return self.route.text

    def build(self, context: Context) -> Scheduled:
        scheduler = Scheduler()
        for plug in self.plugs:
            scheduler = plug.schedule(scheduler, context)
        return Scheduled(self.route.build(context), scheduler)

    def notes(self, context: Context) -> list[str]:
        return self.route.notes(context)

    def free_parameters(self, context: Context) -> dict[str, Parameter]:
        own = [part.free_parameters(context) for part in (self.route, *self.plugs)]
        return {f"{n}.{key}": each for n, part in enumerate(own) for key, each in part.items()}

    def with_parameters(self, values: Mapping[str, float]) -> Self:
        parts: list[Any] = [self.route, *self.plugs]
        for number, part in enumerate(parts):
            own = {key[2:]: value for key, value in values.items() if key.startswith(f"{number}.")}
            parts[number] = part.with_parameters(own) if own else part
        return self.of(parts[0], parts[1:])

    def moved(self, file: Path) -> Self:
        return self.of(self.route.moved(file), self.plugs, self.text)

    @property
    def content(self) -> dict[str, str]:
        parts = {f"{plug.kind}'s {k}": v for plug in self.plugs for k, v in plug.content.items()}
        own = self.route.content | parts
        built_in = sorted(part.text for part in (self.route, *self.plugs) if not part.content)
        return own and own | {"built-in parts": "+".join(built_in)}

    @property
    def reusable(self) -> bool:
        return all(part.reusable for part in (self.route, *self.plugs))


AnyPolicy = Annotated[
    Route | ObjectSpec | Untrained | Combined | Exact, Field(discriminator="kind")
]


def parse_settings(text: str) -> dict[str, JsonValue]:
    """Parse what follows the name in `name:key=value,other=[1,2]`."""
    settings = parse_value(f"{{{text.partition(':')[2].rstrip(',')}}}")
    if not isinstance(settings, dict):
        raise UserError(
            f"{text!r} has no settings that can be read: write name:key=value,key=value"
        )
    return {key.lower().replace("-", "_"): value for key, value in settings.items()}


def is_built_in(text: str) -> bool:
    names = {*HEURISTICS, *LEARNERS, *PLUG_NAMES}
    return ".py:" not in text and all(part.partition(":")[0] in names for part in PLUS.split(text))


def _exists(path: str | Path) -> bool:
    """`Path.exists` raises for text that is too long for a name, as a tuned policy's is."""
    return os.path.exists(path)  # noqa: PTH110


def parse_policy(policy: object) -> AnyPolicy:
    """Parse a policy for data centers, as `-p` takes it. A name comes before a folder."""
    if isinstance(policy, Path):
        policy = str(policy)
    if not isinstance(policy, str):
        if isinstance(policy, type) or not can_act(policy):
            raise UserError(f"give a policy as text, or as an object with act(obs), not {policy!r}")
        name = policy.function.__name__ if isinstance(policy, Rule) else type(policy).__name__
        return ObjectSpec(text=name, instance=policy)
    file, rest = split_reference(policy)
    is_one = _exists(policy.removeprefix("sb3:")) or (file and _exists(file) and "+" not in rest)
    routes, plugs = list[str](), list[Plug]()
    for part in [policy] if is_one else map(str.strip, PLUS.split(policy)):
        if not part:
            raise UserError(f"{policy!r} has an empty part: write one as in overflow+sjf+best-fit")
        if plug := parse_plug(part):
            plugs.append(plug)
        else:
            routes.append(part)
    specs = list(map(_route, routes))
    roles = ["route"] * len(routes) + [plug.kind.removeprefix("own-") for plug in plugs]
    if twice := [role for role in roles if roles.count(role) > 1]:
        raise UserError(f"{policy!r} has more than one {twice[0]}: give -p once for each")
    route = specs[0] if specs else HeuristicSpec(text="", name="local")
    if not plugs:
        return route
    if not isinstance(route, Untrained):
        return Combined.of(route, plugs, policy)
    if any(plug.file or plug.parameters or plug.kind == "sleep" for plug in plugs):
        raise UserError(
            f"{route.text} trains only under a built-in order and placement with no parameters: "
            "train it first, and then join its run's folder to yours with +"
        )
    return route.model_copy(update={"text": policy, "plugs": tuple(plugs)})


def _route(policy: str) -> Route | Untrained:
    file, rest = split_reference(policy)
    name = rest.partition(":")[0]
    if file:
        return _from_file(policy, file, rest)
    if name in HEURISTICS:
        return HeuristicSpec(text=policy, name=name, parameters=parse_numbers(rest)[1])
    if name in LEARNERS:
        return _untrained(policy, None, rest, LEARNERS[name])
    if name == "sb3":
        return Sb3Spec(text=policy, file=Path(rest.partition(":")[2]))
    if policy.endswith(".py"):
        raise UserError(f"name the class in the file, as in {policy}:Mine")
    if Path(policy).is_dir():
        if not Path(policy, WEIGHTS_FILE).is_file():
            raise UserError(
                f"{policy} has no {WEIGHTS_FILE}: give the folder of a finished `train`"
            )
        return Trained.of(policy, Path(policy, WEIGHTS_FILE).read_bytes())
    names = [*HEURISTICS, *LEARNERS, *PLUG_NAMES]
    nearest = [
        f" Did you mean {each}?" for each in difflib.get_close_matches(name.lower(), names, 1)
    ]
    nearest += [f" A saved model is sb3:{policy}."] if policy.endswith(".zip") else []
    raise UserError(
        f"{policy!r} is no policy and no folder.{''.join(nearest)} Policies: {', '.join(names)}"
    )


def _from_file(text: str, file: Path, rest: str) -> FileSpec | FunctionSpec | Untrained:
    name = rest.partition(":")[0]
    defined = UserCode(file, name).defined.get(name)
    if not (isinstance(defined, type) and issubclass(defined, Learner)):
        kind = FunctionSpec if is_function(defined) else FileSpec
        return kind(text=text, file=file, name=name, parameters=parse_numbers(rest)[1])
    return _untrained(text, file, rest, defined)


def _untrained(text: str, file: Path | None, rest: str, kind: type[Learner]) -> Untrained:
    """A learner's constructor takes the settings that it names, and [learning] the others."""
    name = rest.partition(":")[0]
    given, takes = parse_settings(rest), inspect.signature(kind).parameters
    settings = {key: value for key, value in given.items() if key not in takes}
    parameters = {key: value for key, value in given.items() if key in takes}
    if takes and (unknown := [key for key in settings if key not in Settings.model_fields]):
        known = f"{', '.join(takes)} and the keys of [learning]"
        raise UserError(f"{name} has no setting {unknown[0]!r}. It takes {known}")
    return Untrained(text=text, file=file, name=name, settings=settings, parameters=parameters)
