"""A user's own learner, held to what the runtimes need: seeded, checked and copied."""

import random
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from agents.schedule import Round
from agents.state import Stateful
from dcsim.errors import UserError
from dcsim.learners.protocol import Experience, Learner, Update, site_network
from dcsim.learners.user_state import Attributes, as_array
from dcsim.model.batch import Policy
from dcsim.model.observation import Observation
from dcsim.policies.spec import Context
from dcsim.policies.user import Checked, can_act
from dcsim.policies.weights import Arrays, Weights
from dcsim.scenario.streams import Purpose, stream
from dcsim.scenario.user_code import UserCode

RESERVED_KINDS = ("weights", "results", "reports", "offloads", "outcomes")
_numpy: Any = np.random  # whose stubs lack the two functions of its global generator
BUILDING, ACTING, LEARNING = range(3)  # each draws from a stream of its own


def is_learner(value: Any) -> bool:
    return isinstance(value, type) and issubclass(value, Learner) and value is not Learner


class _Generators:
    """Stands in for the global generators, which the sites of one process would otherwise share."""

    def __init__(self, seed: int) -> None:
        self.states: tuple[Any, Any, Any] = (
            torch.Generator().manual_seed(seed).get_state(),
            np.random.MT19937(seed),
            random.Random(seed).getstate(),
        )

    @classmethod
    def of(cls, context: Context, use: int, round_: Round | None = None) -> "_Generators":
        index = round_.index + 1 if round_ else 0
        rng = stream(context.config.seed, Purpose.WEIGHTS, context.site, index)
        return cls(int(rng.integers(2**62, size=use + 1)[use]))

    def _swap(self, *exception: object) -> None:
        for_torch, for_numpy, for_python = self.states
        self.states = torch.get_rng_state(), _numpy.get_bit_generator(), random.getstate()
        torch.set_rng_state(for_torch)
        _numpy.set_bit_generator(for_numpy)
        random.setstate(for_python)

    __enter__ = __exit__ = _swap


class UserLearner(Learner):
    def __init__(self, file: Path, name: str, parameters: Mapping[str, Any]) -> None:
        with _Generators(0):
            self.code = code = UserCode(file, name)
            learner = code.find(is_learner, "subclass {} of dcsim.Learner")
            self.own: Learner = code.call(lambda: learner(**parameters))

    def _build(self, context: Context, function: Callable[[], Any]) -> Any:
        with _Generators.of(context, BUILDING):
            return self.code.call(function)

    def rounds(self, context: Context) -> list[Round]:
        return self._build(context, lambda: list(self.own.rounds(context)))

    def shares_weights(self, context: Context) -> bool:
        return self._build(context, lambda: bool(self.own.shares_weights(context)))

    def site(self, context: Context) -> "_Site":
        return _Site(self.code, context, self._build(context, lambda: self.own.site(context)))

    def combiner(self, context: Context) -> "_Combiner":
        own = self._build(context, lambda: self.own.combiner(context))
        last = self.rounds(context)[-1]
        return _Combiner(self.code, context, _Idle() if own is None else own, last)

    def policy(self, context: Context, weights: Weights, round_: Round | None) -> Policy:
        greedy = self._policy(context, weights, None)
        return _Exploring(self._policy(context, weights, round_), greedy) if round_ else greedy

    def _policy(self, context: Context, weights: Weights, round_: Round | None) -> Policy:
        made = self._build(context, lambda: self.own.policy(context, _copied(weights), round_))
        if not can_act(made):
            where = self.code.where(_first_line(self.own.policy))
            raise UserError(f"{where}: policy must return something with an act(obs)")
        return _Seeded(Checked(made, self.code, context), _Generators.of(context, ACTING, round_))


def _first_line(method: Any) -> int | None:
    return getattr(getattr(method, "__code__", None), "co_firstlineno", None)


class _Seeded:
    def __init__(self, policy: Policy, generators: _Generators) -> None:
        self.policy, self.generators = policy, generators

    def act(self, obs: Observation) -> Any:
        with self.generators:
            return self.policy.act(obs)


class _Exploring:
    """A round also plays the validation episodes, greedily.

    A draw of 1 marks their jobs. The policy, which may use its draws, gets proper ones instead.
    """

    def __init__(self, exploring: Policy, greedy: Policy) -> None:
        self.exploring, self.greedy, self.rng = exploring, greedy, np.random.default_rng(0)

    def act(self, obs: Observation) -> np.ndarray:
        actions, explores = np.zeros(len(obs), np.int64), obs.draw < 1
        if explores.any():
            actions[explores] = self.exploring.act(obs.take(explores))
        if not explores.all():
            validated = obs.take(~explores)
            validated.job_views["draw"] = self.rng.random(len(validated), np.float32)
            actions[~explores] = self.greedy.act(validated)
        return actions


def _copied(weights: Mapping[str, Mapping[str, Any]]) -> dict[str, Arrays]:
    if not all(isinstance(arrays, Mapping) for arrays in weights.values()):
        raise TypeError('weights are given by network, as in {"site0": network.state_dict()}')
    return {str(name): _copied_arrays(arrays) for name, arrays in weights.items()}


def _copied_arrays(arrays: Mapping[str, Any]) -> Arrays:
    return {str(name): as_array(value) for name, value in arrays.items()}


class _Part:
    """A site's or the combiner's. What passes is copied, as it would be between processes."""

    def __init__(self, code: UserCode, context: Context, own: Any) -> None:
        if isinstance(own, type) or not callable(getattr(own, "learn", None)):
            method = "combiner" if context.site is None else "site"
            raise UserError(f"{code.where(None)}: {method} must return an object with a learn")
        self.code, self.context, self.own = code, context, own
        self.memory: Mapping[str, Stateful] = {"attributes": Attributes(own, code)}

    def _learn(self, round_: Round, given: Any, weights: Weights) -> Update:
        with _Generators.of(self.context, LEARNING, round_):
            update = self.code.call(lambda: self.own.learn(round_, given, _copied(weights)))
        try:
            return self._checked(update)
        except (AttributeError, TypeError, ValueError) as error:
            where = self.code.where(_first_line(self.own.learn))
            raise UserError(f"{where}, in round {round_.index}: {error}") from None

    def _checked(self, update: Any) -> Update:
        if not isinstance(update, Update):
            raise TypeError(f"learn must return a dcsim.Update, not {update!r:.60}")
        loss = None if update.loss is None else float(as_array(update.loss).item())
        sent, own = _copied_arrays(update.sent), _copied(update.weights)
        self._check_names(own, sent)
        values = [loss or 0, *(array for arrays in own.values() for array in arrays.values())]
        if not all(np.isfinite(value).all() for value in values):
            raise ValueError("learning diverged: the loss or a weight is not a finite number")
        return replace(update, weights=own, sent=sent, loss=loss, updates=int(update.updates))

    def _check_names(self, weights: Weights, sent: Arrays) -> None:
        raise NotImplementedError


class _Site(_Part):
    def learn(self, round_: Round, experience: Experience, weights: Weights) -> Update:
        return self._learn(round_, experience, weights)

    def _check_names(self, weights: Weights, sent: Arrays) -> None:
        own = site_network(self.context.site or 0)
        if others := sorted(set(weights) - {own}):  # the sites would overwrite each other's
            raise ValueError(f"this site's weights must be named {own!r}, not {others[0]!r}")
        if any(name.partition("/")[0] in RESERVED_KINDS for name in sent):
            raise ValueError(f"the kinds {', '.join(RESERVED_KINDS)} are taken: rename yours")


class _Idle:
    def learn(self, round_: Round, received: Sequence[Arrays], weights: Weights) -> Update:
        return Update()


class _Combiner(_Part):
    def __init__(self, code: UserCode, context: Context, own: Any, last: Round) -> None:
        super().__init__(code, context, own)
        self.last = last

    def learn(self, round_: Round, received: Sequence[Arrays], weights: Weights) -> Update:
        sent = [
            {
                name: array.copy()
                for name, array in arrays.items()
                if not name.startswith("weights/")
            }
            for arrays in received
        ]
        update = self._learn(round_, sent, weights)
        if round_ == self.last and not any([*weights.values(), *update.weights.values()]):
            raise UserError(
                f"{self.code.where(None)} gave no weights, so a run would keep nothing of what it "
                "learnt: return them from learn, as Update(weights=...)"
            )
        return update

    def _check_names(self, weights: Weights, sent: Arrays) -> None:
        sites = set(map(site_network, range(self.context.config.site_count)))
        if wrong := [name for name in weights if name in sites or "/" in name]:
            raise ValueError(f"{wrong[0]!r} is a site's name or has a /: rename this network")
        if sent:
            raise ValueError("the combiner reaches the sites through weights, not through sent")
