"""The learners by name, and the parsing of a policy, which may name one."""

import difflib
import hashlib
import inspect
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, ClassVar, Literal, Self, TypeVar

from pydantic import Field, JsonValue

from agents.settings import Settings
from dcsim.errors import UserError
from dcsim.learners.acting import CENTRAL
from dcsim.learners.protocol import Learner
from dcsim.learners.q_learning import Dqn, Independent, Ssd
from dcsim.learners.search import SCORES, PriceSearch
from dcsim.model.batch import Policy, Rule
from dcsim.policies.heuristics import HEURISTICS, HeuristicSpec
from dcsim.policies.spec import Context, PolicySpec, parse_numbers
from dcsim.policies.user import EachSite, FileSpec, ObjectSpec, Sb3Spec, can_act, code_content
from dcsim.policies.weights import WEIGHTS_FILE, StoredWeights
from dcsim.scenario.config import Config
from dcsim.scenario.config_file import override, parse_value
from dcsim.scenario.grid import Grid
from dcsim.scenario.user_code import UserCode, file_hash, modules_beside, split_reference

LEARNERS: dict[str, type[Learner]] = {
    "ssd": Ssd,
    "independent": Independent,
    "dqn": Dqn,
    "search": PriceSearch,
}
ACTOR_LEARNERS = ("dqn", "ssd", "independent", "unified")  # for Gymnasium tasks, in actors.py
COMPARED_ON_INSTANT_JOBS = ("ssd", "independent", "dqn")
COMPARED_ON_GRIDS = ACTOR_LEARNERS[:3]

AnyConfig = TypeVar("AnyConfig", Config, Grid)


class Untrained(PolicySpec):
    """A learner with its own settings: `dqn:rate=0.002`, or `file.py:Name`."""

    trains: ClassVar[bool] = True

    kind: Literal["learner"] = "learner"
    name: str
    settings: dict[str, JsonValue] = Field({})  # of the config
    parameters: dict[str, JsonValue] = Field({})  # of a user's constructor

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
        table, episodes = self.kind_of_learner.settings_table, self.settings.get("episodes")
        if table == "learning" and type(episodes) is int and episodes > 0:
            config = config.model_copy(update={"learning": config.learning.lasting(episodes)})
        changes = {f"{table}.{key}": value for key, value in self.settings.items()}
        return override(config, changes, self.text) if changes else config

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
        stored.check_fit(context.scenario)
        about = stored.about.get("learner") or {"name": _version_1_learner(stored)}
        if not self.file and about["name"] not in LEARNERS:
            raise UserError(f"{self.text} is from a learner that this dcsim lacks: upgrade it")
        parameters = about.get("parameters", {})
        learner = Untrained(text="", name=about["name"], file=self.file, parameters=parameters)
        if learner.kind_of_learner.low_level:
            try:
                return learner.learner().policy(context, stored.weights, None)
            except UserError as error:
                reason = f"the weights in {self.text} can't be played: {error}. Train again"
                raise UserError(reason) from None
        trained = {"learning": Settings(**stored.about["learning"]), "seed": stored.about["seed"]}
        context = Context(context.scenario.with_config(**trained), context.site)
        return EachSite(lambda own: learner.learner().policy(own, stored.weights, None), context)

    @property
    def content(self) -> dict[str, str]:
        return {"weights": hashlib.sha256(self.weights).hexdigest()}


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


AnyPolicy = Annotated[
    HeuristicSpec | FileSpec | ObjectSpec | Sb3Spec | Untrained | Trained | Exact,
    Field(discriminator="kind"),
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
    return text.partition(":")[0] in HEURISTICS | LEARNERS and not split_reference(text)[0]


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
    names = [*HEURISTICS, *LEARNERS]
    nearest = [
        f" Did you mean {each}?" for each in difflib.get_close_matches(name.lower(), names, 1)
    ]
    nearest += [f" A saved model is sb3:{policy}."] if policy.endswith(".zip") else []
    raise UserError(
        f"{policy!r} is no policy and no folder.{''.join(nearest)} Policies: {', '.join(names)}"
    )


def _from_file(text: str, file: Path, rest: str) -> FileSpec | Untrained:
    name = rest.partition(":")[0]
    defined = UserCode(file, name).defined.get(name)
    if not (isinstance(defined, type) and issubclass(defined, Learner)):
        return FileSpec(text=text, file=file, name=name, parameters=parse_numbers(rest)[1])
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
