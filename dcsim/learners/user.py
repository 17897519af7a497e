"""A user's own learner, held to what the runtimes need: seeded, checked, copied and saved."""

import json
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from agents.schedule import Round
from agents.state import State, Stateful
from dcsim.errors import UserError
from dcsim.learners.protocol import Learner, Update
from dcsim.model.batch import Policy
from dcsim.model.observation import Observation
from dcsim.policies.spec import Context
from dcsim.policies.user import Checked, can_act
from dcsim.policies.weights import Arrays, Weights
from dcsim.scenario.streams import Purpose, stream
from dcsim.scenario.user_code import UserCode

RESERVED_KINDS = ("weights", "results", "reports", "offloads", "outcomes")


def is_learner(value: Any) -> bool:
    return isinstance(value, type) and issubclass(value, Learner) and value is not Learner


class UserLearner(Learner):
    def __init__(self, file: Path, name: str, parameters: Mapping[str, Any]) -> None:
        self.code = code = UserCode(file, name)
        learner = code.find(is_learner, "subclass {} of dcsim.Learner")
        self.own: Learner = code.call(lambda: learner(**parameters))

    def call(self, context: Context, index: int, function: Callable[[], Any]) -> Any:
        with _seeded(context, index):
            return self.code.call(function)

    def rounds(self, context: Context) -> list[Round]:
        return self.call(context, 0, lambda: list(self.own.rounds(context)))

    def shares_weights(self, context: Context) -> bool:
        return self.call(context, 0, lambda: bool(self.own.shares_weights(context)))

    def site(self, context: Context) -> "_Part":
        return _Part(self, context, self.call(context, 0, lambda: self.own.site(context)))

    def combiner(self, context: Context) -> "_Part | None":
        part = self.call(context, 0, lambda: self.own.combiner(context))
        return None if part is None else _Part(self, context, part)

    def policy(self, context: Context, weights: Weights, round_: Round | None) -> Policy:
        if round_ is None:
            return self._policy(context, weights, None)
        return _Exploring(
            self._policy(context, weights, round_), self._policy(context, weights, None)
        )

    def _policy(self, context: Context, weights: Weights, round_: Round | None) -> Checked:
        made = self.call(context, 0, lambda: self.own.policy(context, _copied(weights), round_))
        if not can_act(made):
            raise UserError(
                f"{self.code.where(None)}: policy must return something with an act(obs)"
            )
        return Checked(made, self.code, context)


@contextmanager
def _seeded(context: Context, index: int) -> Iterator[None]:
    """Sites that share a process share torch's generator, so each call gets a stream of its own."""
    with torch.random.fork_rng(devices=[]):
        rng = stream(context.config.seed, Purpose.WEIGHTS, context.site, index)
        torch.default_generator.manual_seed(int(rng.integers(2**62)))
        yield


class _Exploring:
    """A round also plays the validation episodes, greedily. Their jobs have a draw of 1."""

    def __init__(self, exploring: Policy, greedy: Policy) -> None:
        self.exploring, self.greedy = exploring, greedy

    def act(self, obs: Observation) -> np.ndarray:
        actions, explores = np.zeros(len(obs), np.int64), obs.draw < 1
        for policy, rows in ((self.exploring, explores), (self.greedy, ~explores)):
            if rows.any():
                actions[rows] = policy.act(obs.take(rows))
        return actions


def _array(value: Any) -> np.ndarray:
    array = np.array(
        value.detach().numpy() if isinstance(value, torch.Tensor) else value, order="C"
    )
    if array.dtype.kind not in "biuf":
        raise TypeError(f"only arrays of numbers can be sent or saved, not {value!r:.60}")
    return array


def _copied(weights: Mapping[str, Mapping[str, Any]]) -> dict[str, Arrays]:
    return {str(name): {k: _array(v) for k, v in own.items()} for name, own in weights.items()}


class _Part:
    """A site's or the combiner's. What passes is copied, as it would be between processes."""

    def __init__(self, learner: UserLearner, context: Context, own: Any) -> None:
        self.learner, self.context, self.own = learner, context, own
        self.memory: Mapping[str, Stateful] = {"attributes": self}

    def learn(self, round_: Round, given: Any, weights: Weights) -> Update:
        def checked() -> Update:
            update = self.own.learn(round_, given, _copied(weights))
            if not isinstance(update, Update):
                raise TypeError(f"learn must return a dcsim.Update, not {update!r:.60}")
            if any("/" in name for name in update.weights):
                raise ValueError("a network's name can't have a /")
            if any(name.partition("/")[0] in RESERVED_KINDS for name in update.sent):
                raise ValueError(f"the kinds {', '.join(RESERVED_KINDS)} are taken: rename yours")
            if update.sent and self.context.site is None:
                raise ValueError("the combiner reaches the sites through weights, not through sent")
            loss = None if update.loss is None else float(_array(update.loss))
            sent, own = _copied({"": update.sent})[""], _copied(update.weights)
            values = [loss or 0, *(array for arrays in own.values() for array in arrays.values())]
            if not all(np.isfinite(value).all() for value in values):
                raise ValueError(f"learning diverged by episode {round_.episodes.stop}")
            return replace(update, weights=own, sent=sent, loss=loss, updates=int(update.updates))

        return self.learner.call(self.context, round_.index + 1, checked)

    def state(self) -> State:
        arrays: Arrays = {}
        outline = self.learner.code.call(lambda: _outline(vars(self.own), arrays, "self"))
        return arrays | {"outline": np.frombuffer(json.dumps(outline).encode(), np.uint8)}

    def restore(self, state: State) -> None:
        outline, attributes = json.loads(state["outline"].tobytes()), vars(self.own)
        attributes.update(self.learner.code.call(lambda: _rebuilt(outline, state, attributes)))


def _outline(value: Any, arrays: Arrays, where: str) -> list[Any]:
    """Describe a value in JSON, with its arrays put aside."""
    if value is None or isinstance(value, bool | int | float | str):
        return ["plain", value]
    if isinstance(value, np.ndarray | np.generic | torch.Tensor):
        arrays[name := str(len(arrays))] = array = _array(value)
        return ["tensor" if isinstance(value, torch.Tensor) else "array", name, array.shape]
    if hasattr(value, "load_state_dict"):
        return ["state", _outline(value.state_dict(), arrays, where)]
    if isinstance(value, np.random.Generator):
        return ["generator", value.bit_generator.state]
    if isinstance(value, dict):
        return ["dict", [[k, _outline(v, arrays, f"{where}[{k!r}]")] for k, v in value.items()]]
    if type(value) in (list, tuple, deque):
        items = [_outline(each, arrays, f"{where}[…]") for each in value]
        return [type(value).__name__, items, getattr(value, "maxlen", None)]
    if callable(value) or isinstance(value, Context | Learner):
        return ["kept"]
    raise TypeError(
        f"{where} is a {type(value).__name__}, which no checkpoint can hold: keep arrays, numbers, "
        "lists and dicts of them, or objects with state_dict and load_state_dict"
    )


def _rebuilt(outline: list[Any], arrays: State, now: Any) -> Any:
    """Rebuild a value, in place of or within the one that the constructor made."""
    match outline:
        case ["plain", value]:
            return value
        case ["array", name, shape]:
            return arrays[name].reshape(shape).copy()[()]
        case ["tensor", name, shape]:
            tensor = torch.tensor(arrays[name]).reshape(shape)
            if not (isinstance(now, torch.Tensor) and now.requires_grad):
                return tensor
            now.data = tensor  # an optimiser holds this very one
        case ["state", state]:
            now.load_state_dict(_rebuilt(state, arrays, None))
        case ["generator", state]:
            now = now or np.random.default_rng()
            now.bit_generator.state = state
        case ["dict", items]:
            return {key: _rebuilt(each, arrays, (now or {}).get(key)) for key, each in items}
        case [kind, items, longest]:
            earlier = iter(now or ())
            values = [_rebuilt(each, arrays, next(earlier, None)) for each in items]
            return {"list": values, "tuple": tuple(values), "deque": deque(values, longest)}[kind]
    return now
