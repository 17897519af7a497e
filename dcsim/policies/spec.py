"""A policy as a value: what was typed, parsed once, from which each site builds its instance."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import ClassVar, Self

import numpy as np
from pydantic import BaseModel, ConfigDict

from dcsim.errors import UserError
from dcsim.model.features import Features
from dcsim.model.policy import Policy
from dcsim.scenario.config import Config
from dcsim.scenario.scenario import Scenario
from dcsim.scenario.streams import Purpose, stream


@dataclass(frozen=True)
class Context:
    """What a policy or a learner is built from."""

    scenario: Scenario
    site: int | None = None  # None at the combiner, and where one instance serves all sites

    @property
    def config(self) -> Config:
        return self.scenario.config

    @property
    def actions(self) -> int:
        return self.config.actions

    @cached_property
    def features(self) -> Features:
        """Turns an observation into what the Gymnasium environment shows."""
        return Features(self.scenario)

    def rng(self, index: int = 0) -> np.random.Generator:
        """Return the stream that the seed, the site and a round's index fix."""
        return stream(self.config.seed, Purpose.REPLAY, self.site, index)


@dataclass(frozen=True)
class Parameter:
    """A value between `low` and `high`. Past `knee`, if given, it is searched on a log scale."""

    default: float
    low: float
    high: float
    knee: float | None = None

    def _stretch(self, value: float) -> float:
        offset = value - self.low
        return math.log1p(offset / self.knee) if self.knee else offset

    @property
    def start(self) -> float:
        """The default's position in the range, from 0 to 1."""
        return self._stretch(self.default) / self._stretch(self.high)

    def at(self, position: float) -> float:
        stretched = min(max(position, 0), 1) * self._stretch(self.high)
        return self.low + (self.knee * math.expm1(stretched) if self.knee else stretched)


class PolicySpec(BaseModel):
    model_config = ConfigDict(
        frozen=True, ser_json_bytes="base64", val_json_bytes="base64", ser_json_inf_nan="constants"
    )

    trains: ClassVar[bool] = False  # whether it has yet to learn
    fitted: ClassVar[bool] = False  # whether it has learnt, and so is judged on held-out days
    portable: ClassVar[bool] = True  # whether another process can build it

    text: str  # as `-p` takes it
    file: Path | None = None  # that it reads when it is built

    @property
    def route_text(self) -> str:
        """The text without any order or placement. A trained run's is its folder."""
        return self.text

    def build(self, context: Context) -> Policy:
        raise NotImplementedError

    def notes(self, context: Context) -> list[str]:
        """Say what playing it in this scenario assumes."""
        return []

    def free_parameters(self, context: Context) -> dict[str, Parameter]:
        """Return the parameters that were left open."""
        return {}

    def with_parameters(self, values: Mapping[str, float]) -> Self:
        raise NotImplementedError

    def moved(self, file: Path) -> Self:
        return self.model_copy(update={"file": file})

    @property
    def content(self) -> dict[str, str]:
        """Describe each thing that makes it what it is, on any host. A built-in one has none."""
        return {}

    @property
    def reusable(self) -> bool:
        """There is no telling whether a user's code, and all that it reads, is still the same."""
        return self.portable and self.file is None


class Parameterised(PolicySpec):
    name: str
    parameters: dict[str, float] = {}

    def with_parameters(self, values: Mapping[str, float]) -> Self:
        listed = ",".join(f"{key}={value:g}" for key, value in values.items())
        text = (
            f"{self.text.rstrip(':,')}{',' if '=' in self.text.rpartition(':')[2] else ':'}{listed}"
        )
        return self.model_copy(update={"text": text, "parameters": {**self.parameters, **values}})

    def check_known(self, known: Collection[str]) -> None:
        for key in self.parameters.keys() - set(known):
            listed = ", ".join(known) or "none"
            raise UserError(f"{self.name} has no parameter {key!r}. Its parameters: {listed}")

    def _open(self, parameters: Mapping[str, Parameter]) -> dict[str, Parameter]:
        return {key: each for key, each in parameters.items() if key not in self.parameters}


def parse_numbers(text: str) -> tuple[str, dict[str, float]]:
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
