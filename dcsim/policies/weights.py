"""A trained policy on disk: its weights, its learner, and the kind of scenario that they fit."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from pydantic import JsonValue
from safetensors import SafetensorError
from safetensors.numpy import load, save

from dcsim.errors import UserError
from dcsim.scenario.scenario import Scenario, span_text
from trace_tools.durations import format_duration

WEIGHTS_FILE = "weights.safetensors"
FORMAT_VERSION = 2  # which adds the checksum and the learner

Arrays = dict[str, np.ndarray]
Weights = Mapping[str, Mapping[str, np.ndarray]]  # each network's arrays, by its name


def flatten(weights: Weights, prefix: str = "") -> Arrays:
    return {
        f"{prefix}{network}/{name}": array
        for network, arrays in weights.items()
        for name, array in arrays.items()
    }


def unflatten(arrays: Mapping[str, np.ndarray], prefix: str = "") -> dict[str, Arrays]:
    weights: dict[str, Arrays] = {}
    for key, array in arrays.items():
        if key.startswith(prefix):
            network, name = key.removeprefix(prefix).split("/", 1)
            weights.setdefault(network, {})[name] = array
    return weights


class SiteSize(NamedTuple):
    machines: int
    cores: float  # of the average one

    @property
    def total_cores(self) -> float:
        return self.machines * self.cores


def site_sizes(scenario: Scenario) -> list[SiteSize]:
    return _sizes(_fit(scenario))


def _sizes(fits: Mapping[str, Any]) -> list[SiteSize]:
    return list(map(SiteSize, fits["sites.machines"], fits["sites.cores"]))


def _fit(scenario: Scenario) -> dict[str, JsonValue]:
    """Return what gives a network's inputs and actions their meaning."""
    config = scenario.config
    return {
        "service.kind": config.service.kind,
        "sites.count": config.site_count,
        "sites.machines": list(config.machine_counts),
        "sites.cores": [machines.mean_cores for machines in scenario.fleet],
        "tick": format_duration(config.tick_s),
    }


def _features(scenario: Scenario, learner: Any) -> dict[str, JsonValue]:
    """Return what [problem] makes of the inputs. Only a user's learner sees their scale."""
    scale = scenario.config.problem.feature_scale if "file" in (learner or {}) else None
    given: dict[str, JsonValue] = {
        "problem.features": scenario.problem_digests.get("features"),
        "problem.feature_scale": list(scale or ()),
    }
    return {key: value for key, value in given.items() if value}


def _machines(scenario: Scenario) -> set[str]:
    return {machine for site in scenario.machine_ids for machine in site}


def _checksum(about: Mapping[str, Any], arrays: Arrays) -> str:
    described = {key: value for key, value in about.items() if key != "checksum"}
    content = hashlib.sha256(json.dumps(described).encode())
    for name, array in sorted(arrays.items()):
        content.update(f"{name} {array.dtype} {array.shape}".encode() + array.tobytes())
    return content.hexdigest()


def weights_file(weights: Weights, learner: JsonValue, scenario: Scenario | None) -> bytes:
    """Return the file's content. A gridworld's weights go with no scenario."""
    about: dict[str, Any] = {"format_version": FORMAT_VERSION, "learner": learner}
    if scenario:
        about |= {
            "fits": _fit(scenario) | _features(scenario, learner),
            "train_s": scenario.train_s,
        }
        about |= {"table_digest": scenario.table_digest, "test_share": scenario.test_share}
        about |= {"machines": sorted(_machines(scenario)), "seed": scenario.config.seed}
        about["learning"] = scenario.config.learning.model_dump(mode="json")
    arrays = {name: np.array(array, order="C") for name, array in flatten(weights).items()}
    about["checksum"] = _checksum(about, arrays)
    return save(arrays, metadata={"dcsim": json.dumps(about)})


@dataclass(frozen=True)
class StoredWeights:
    folder: Path
    weights: Weights
    about: Mapping[str, Any]

    @classmethod
    def read(cls, content: bytes, folder: Path) -> Self:
        path = folder / WEIGHTS_FILE
        try:
            arrays, header = load(content), content[8 : 8 + int.from_bytes(content[:8], "little")]
            about = json.loads(json.loads(header)["__metadata__"]["dcsim"])
            if about["format_version"] > FORMAT_VERSION:
                raise UserError(f"{path} is from a newer dcsim: upgrade to read it")
            _check_sound(about, arrays)
            return cls(folder, unflatten(arrays), about)
        except UserError:
            raise
        except (SafetensorError, LookupError, TypeError, ValueError) as error:
            raise UserError(f"{path} is damaged or not from dcsim ({error}): train again") from None

    @property
    def fleet(self) -> list[SiteSize]:
        """The sites that it was trained on."""
        if "fits" not in self.about:
            raise UserError(f"{self.folder} was trained on a gridworld, not on data centers")
        return _sizes(self.about["fits"])

    def check_fit(self, scenario: Scenario, any_fleet: bool) -> None:
        if differences := list(self._differences(scenario, any_fleet)):
            raise UserError(
                f"{self.folder} was trained for another scenario: {'; '.join(differences)}. "
                f"Train on this one, or use the run's own {self.folder / 'config.toml'}"
            )

    def _differences(self, scenario: Scenario, any_fleet: bool) -> Iterator[str]:
        about = self.about
        for key, value in _fit(scenario).items():
            if about["fits"].get(key) != value and not (any_fleet and key.startswith("sites.")):
                yield f"{key} was {about['fits'].get(key)} and is now {value}"
        features = _features(scenario, about.get("learner"))
        for key in ("problem.features", "problem.feature_scale"):
            if about["fits"].get(key) != features.get(key):
                yield f"it saw other features ({key} or its file differs)"
        (start_s, end_s), (first_s, last_s) = about["train_s"], scenario.test_s
        shared = _machines(scenario) & set(about["machines"])
        if start_s < last_s and first_s < end_s and shared and scenario.train_s != scenario.test_s:
            days = span_text((start_s, end_s))
            yield f"it was trained on {days}, which this one would test it on"
        same_table = scenario.table_digest and scenario.table_digest == about["table_digest"]
        if same_table and scenario.test_share > about["test_share"]:
            yield "it was trained on jobs of the table that this one would test it on"


def _check_sound(about: Mapping[str, Any], arrays: Arrays) -> None:
    """Version 1 has no checksum, but no training left it a matrix of zeros."""
    if not arrays or not all(np.isfinite(array).all() for array in arrays.values()):
        raise ValueError("not all its weights are numbers")
    if about["format_version"] > 1:
        if about["checksum"] != _checksum(about, arrays):
            raise ValueError("its checksum does not match")
    elif any(array.ndim == 2 and not array.any() for array in arrays.values()):
        raise ValueError("a layer is all zeros")
