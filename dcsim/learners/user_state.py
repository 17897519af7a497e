"""Saving and restoring the attributes of a user's object, with nothing pickled."""

import copy
import inspect
import json
import random
from collections import deque
from functools import partial
from typing import Any

import numpy as np
import torch

from agents.settings import Settings
from agents.state import State
from dcsim.learners.protocol import Learner
from dcsim.model.features import Features
from dcsim.policies.spec import Context
from dcsim.policies.weights import Arrays
from dcsim.scenario.config import Config
from dcsim.scenario.user_code import UserCode

# These don't change as it learns, so the constructor makes them again.
CONSTANT = (
    *(type, partial, np.ufunc, torch.device, torch.dtype),
    *(Context, Config, Settings, Features, Learner),
)

# Two attributes may be one such object, and must be so again.
SHAREABLE = (
    *(np.ndarray, torch.Tensor, list, dict, deque),
    *(np.random.Generator, torch.Generator, random.Random),
)

Seen = dict[int, tuple[int, Any]]  # by id: its number, and the object, so that the id stays its own


def as_array(value: Any) -> np.ndarray:
    """Return a copy."""
    array = np.array(
        value.detach().numpy() if isinstance(value, torch.Tensor) else value, order="C"
    )
    if array.dtype.kind not in "biuf":
        raise TypeError(f"only arrays of numbers can be sent or saved, not {value!r:.60}")
    return array


class Attributes:
    def __init__(self, owner: object, code: UserCode) -> None:
        self.owner, self.code = owner, code

    def state(self) -> State:
        arrays: Arrays = {}
        owner, describe = type(self.owner).__name__, partial(_outline, arrays=arrays, seen={})
        outline = self.code.call(
            lambda: {k: describe(v, where=f"{owner}.{k}") for k, v in vars(self.owner).items()}
        )
        return arrays | {"outline": np.frombuffer(json.dumps(outline).encode(), np.uint8)}

    def restore(self, state: State) -> None:
        own, shared = vars(self.owner), dict[int, Any]()
        for name, outline in json.loads(state["outline"].tobytes()).items():
            own[name] = self.code.call(partial(_rebuilt, outline, state, shared, own.get(name)))


def _outline(value: Any, arrays: Arrays, seen: Seen, where: str) -> list[Any]:
    """Describe a value in JSON, with its arrays put aside."""
    if not isinstance(value, SHAREABLE):
        return _described(value, arrays, seen, where)
    if id(value) in seen:
        return ["again", seen[id(value)][0]]
    seen[id(value)] = (number := len(seen)), value
    return ["first", number, _described(value, arrays, seen, where)]


def _described(value: Any, arrays: Arrays, seen: Seen, where: str) -> list[Any]:
    if isinstance(value, np.ndarray | np.generic | torch.Tensor):
        arrays[name := str(len(arrays))] = array = as_array(value)
        kind = "array" if isinstance(value, np.ndarray) else "scalar"
        return ["tensor" if isinstance(value, torch.Tensor) else kind, name, array.shape]
    if value is None or isinstance(value, bool | int | float | str):
        return ["plain", value]
    if isinstance(value, CONSTANT) or inspect.isroutine(value):
        return ["constant", where]
    inner = partial(_outline, arrays=arrays, seen=seen, where=where)
    if hasattr(value, "load_state_dict"):
        return ["state", inner(value.state_dict()), where]
    if isinstance(value, np.random.Generator):
        return ["numpy generator", inner(value.bit_generator.state)]
    if isinstance(value, torch.Generator):
        return ["torch generator", inner(value.get_state())]
    if isinstance(value, random.Random):
        return ["python generator", inner(value.getstate())]
    if isinstance(value, dict):
        return ["dict", [[inner(key), inner(each)] for key, each in value.items()]]
    if type(value) in (list, tuple, deque):
        return [type(value).__name__, list(map(inner, value)), getattr(value, "maxlen", None)]
    raise TypeError(
        f"no checkpoint can hold the {type(value).__name__} in {where}: keep arrays, numbers, "
        "lists and dicts of them, or objects with state_dict and load_state_dict"
    )


def _rebuilt(outline: list[Any], arrays: State, shared: dict[int, Any], now: Any = None) -> Any:
    """Rebuild a value, in place of or within the one that the constructor made."""
    match outline:
        case ["first", number, described]:
            shared[number] = _rebuilt(described, arrays, shared, now)
            return shared[number]
        case ["again", number]:
            return shared[number]
        case ["plain", value]:
            return value
        case ["array" | "scalar" as kind, name, shape]:
            array = arrays[name].reshape(shape).copy()
            return array if kind == "array" else array[()]
        case ["tensor", name, shape]:
            tensor = torch.tensor(arrays[name]).reshape(shape)
            if not (isinstance(now, torch.nn.Parameter) or getattr(now, "requires_grad", False)):
                return tensor
            now.data = tensor  # a module or an optimiser holds this very one
        case ["state" | "constant", *_, where] if now is None:
            raise TypeError(f"{where} can't be restored, because the constructor does not make it")
        case ["state", state, _]:
            now.load_state_dict(_rebuilt(state, arrays, shared))
        case ["numpy generator", state]:
            now = now or np.random.default_rng()
            now.bit_generator.state = _rebuilt(state, arrays, shared)
        case ["torch generator", state]:
            return (now or torch.Generator()).set_state(_rebuilt(state, arrays, shared))
        case ["python generator", state]:
            now = now or random.Random()
            now.setstate(_rebuilt(state, arrays, shared))
        case ["dict", items]:
            made = now if isinstance(now, dict) else {}
            rebuilt = copy.copy(made)  # which keeps a defaultdict one
            rebuilt.clear()
            for described, each in items:
                key = _rebuilt(described, arrays, shared)
                rebuilt[key] = _rebuilt(each, arrays, shared, made.get(key))
            return rebuilt
        case ["list" | "tuple" | "deque" as kind, items, longest]:
            earlier = iter(now if isinstance(now, list | tuple | deque) else ())
            values = [_rebuilt(each, arrays, shared, next(earlier, None)) for each in items]
            return {"list": values, "tuple": tuple(values), "deque": deque(values, longest)}[kind]
    return now
