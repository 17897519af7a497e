"""From a policy as the user types it to something that acts."""

import difflib
import math
from collections.abc import Mapping
from functools import partial
from pathlib import Path

from dcsim.errors import UserError
from dcsim.model.batch import Policy
from dcsim.model.scenario import Scenario
from dcsim.policies.acting import trained_rule
from dcsim.policies.each_site import EachSite
from dcsim.policies.heuristics import HEURISTICS, make_heuristic
from dcsim.policies.parameters import Parameter
from dcsim.policies.trained import load_weights
from dcsim.policies.user import UserPolicy

AGENTS = ("ssd", "independent", "dqn", "search")


def parse_policy(text: str) -> tuple[str, dict[str, float]]:
    """Split `name:key=1,other=2` into the name and its parameters."""
    name, _, listed = text.partition(":")
    parameters = {}
    for assignment in filter(None, listed.split(",")):
        key, _, number = assignment.partition("=")
        try:
            value = float(number)
        except ValueError:
            value = math.nan
        if math.isnan(value):
            raise UserError(f"{assignment!r} in {text!r} is no parameter: write name:key=number")
        if (key := key.strip().replace("-", "_")) in parameters:
            raise UserError(f"{text!r} gives {key} twice: give it once")
        parameters[key] = value
    return name, parameters


def user_file(text: str) -> tuple[Path | None, str]:
    """Split `file.py:Name:key=1` into the file and the rest. Other policies have no file."""
    path, is_file, rest = text.rpartition(".py:")
    return Path(f"{path}.py") if is_file else None, rest


def is_trained_run(text: str) -> bool:
    """A name comes before a folder of that name."""
    named = text.partition(":")[0] in HEURISTICS or text in AGENTS or user_file(text)[0]
    return not named and Path(text).is_dir()


def with_parameters(text: str, values: Mapping[str, float]) -> str:
    """Add parameters to a policy as typed."""
    has_some = ":" in user_file(text)[1]
    listed = ",".join(f"{key}={value:g}" for key, value in values.items())
    return f"{text}{',' if has_some else ':'}{listed}"


def free_parameters(text: str, scenario: Scenario) -> dict[str, Parameter]:
    """Return the parameters that the text leaves open."""
    policy = load_policy(text, scenario)
    if isinstance(policy, EachSite):
        parameters: Mapping[str, Parameter] = policy.first.parameters()
    elif (name := text.partition(":")[0]) in HEURISTICS:
        parameters = HEURISTICS[name].parameters(scenario.config)
    else:
        return {}
    given = parse_policy(user_file(text)[1])[1]
    return {key: parameter for key, parameter in parameters.items() if key not in given}


def load_policy(text: str, scenario: Scenario) -> Policy:
    """Make a heuristic or a user's class, or load a trained run's folder."""
    config = scenario.config
    if not isinstance(text, str):
        raise UserError(f'give a policy as text, such as "reserve" or "mine.py:Mine", not {text!r}')
    path, rest = user_file(text)
    if path:
        return EachSite(partial(UserPolicy, path, *parse_policy(rest), config.actions))
    if text.endswith(".py"):
        raise UserError(f"name the class in the file, as in {text}:Mine")
    name = text.partition(":")[0]
    if name in HEURISTICS:
        return make_heuristic(*parse_policy(text), config)
    if name in AGENTS and name != text and not Path(text).is_dir():
        raise UserError(f"{name} takes no parameters here: use --set learning.KEY=VALUE")
    if text in AGENTS:
        raise UserError(
            f"{text} has to learn first: run `dcsim train CONFIG --agent {text} -o DIR` and give "
            f"DIR as the policy. A folder named {text} is ./{text}"
        )
    if is_trained_run(text):
        return trained_rule(load_weights(Path(text), scenario), config, text)
    names = [*HEURISTICS, *AGENTS]
    nearest = "".join(
        f" Did you mean {n}?" for n in difflib.get_close_matches(name.lower(), names, 1)
    )
    raise UserError(f"{text!r} is no policy and no folder.{nearest} Policies: {', '.join(names)}")
