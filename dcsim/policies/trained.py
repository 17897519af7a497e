"""A trained policy on disk: its weights, and the kind of scenario that they fit."""

import hashlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from dcsim.errors import UserError
from dcsim.model.scenario import Scenario, span_text
from dcsim.policies.acting import Networks
from trace_tools.durations import format_duration

WEIGHTS_FILE = "weights.safetensors"
FORMAT_VERSION = 2  # which adds the checksum


def flatten(networks: Networks, prefix: str = "") -> dict[str, np.ndarray]:
    return {
        f"{prefix}{network}/{name}": array
        for network, weights in networks.items()
        for name, array in weights.items()
    }


def unflatten(arrays: dict[str, np.ndarray], prefix: str = "") -> dict[str, dict[str, np.ndarray]]:
    networks: dict[str, dict[str, np.ndarray]] = {}
    for key, array in arrays.items():
        if key.startswith(prefix):
            network, name = key.removeprefix(prefix).split("/")
            networks.setdefault(network, {})[name] = array
    return networks


def _fit(scenario: Scenario) -> dict[str, Any]:
    """Return what gives a network's inputs and actions their meaning."""
    config = scenario.config
    return {
        "service.kind": config.service.kind,
        "sites.count": config.site_count,
        "sites.machines": config.machine_counts,
        "sites.cores": [machines.mean_cores for machines in scenario.fleet],
        "tick": format_duration(config.tick_s),
    }


def _machines(scenario: Scenario) -> set[str]:
    return {machine for site in scenario.machine_ids for machine in site}


def _differences(about: dict[str, Any], scenario: Scenario) -> Iterator[str]:
    for key, value in _fit(scenario).items():
        if about["fits"][key] != value:
            yield f"{key} was {about['fits'][key]} and is now {value}"
    (start_s, end_s), (first_s, last_s) = about["train_s"], scenario.test_s
    overlaps = start_s < last_s and first_s < end_s and _machines(scenario) & set(about["machines"])
    if overlaps and scenario.train_s != scenario.test_s:
        yield f"it was trained on {span_text((start_s, end_s))}, which this one would test it on"
    same_table = scenario.table_digest and scenario.table_digest == about["table_digest"]
    if same_table and scenario.test_share > about["test_share"]:
        yield "it was trained on jobs of the table that this one would test it on"


def save_weights(path: Path, networks: Networks, scenario: Scenario | None) -> None:
    """A gridworld's weights go with no scenario."""
    about: dict[str, Any] = {"format_version": FORMAT_VERSION}
    if scenario:
        about |= {"fits": _fit(scenario), "train_s": scenario.train_s}
        about |= {"table_digest": scenario.table_digest, "test_share": scenario.test_share}
        about["machines"] = sorted(_machines(scenario))
    arrays = flatten(networks)
    about["checksum"] = _checksum(about, arrays)
    path.write_bytes(save(arrays, metadata={"dcsim": json.dumps(about)}))


def _checksum(about: dict[str, Any], arrays: dict[str, np.ndarray]) -> str:
    content = hashlib.sha256(
        json.dumps({k: v for k, v in about.items() if k != "checksum"}).encode()
    )
    for name, array in sorted(arrays.items()):
        content.update(f"{name} {array.dtype} {array.shape}".encode() + array.tobytes())
    return content.hexdigest()


def _check_sound(about: dict[str, Any], arrays: dict[str, np.ndarray]) -> None:
    """Version 1 has no checksum, but no training leaves a matrix of zeros."""
    if not arrays or not all(np.isfinite(array).all() for array in arrays.values()):
        raise ValueError("not all its weights are numbers")
    if about["format_version"] > 1 and about["checksum"] != _checksum(about, arrays):
        raise ValueError("its checksum does not match")
    if (
        any(array.ndim == 2 and not array.any() for array in arrays.values())
        and "checksum" not in about
    ):
        raise ValueError("a layer is all zeros")


def load_weights(folder: Path, scenario: Scenario) -> Networks:
    """Read a run's networks, unless they were trained for another kind of scenario."""
    path = folder / WEIGHTS_FILE
    if not path.is_file():
        raise UserError(f"{folder} has no {WEIGHTS_FILE}: give the folder of a finished `train`")
    try:
        with safe_open(path, "numpy") as file:
            about = json.loads((file.metadata() or {})["dcsim"])
            arrays = {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118
        if about["format_version"] > FORMAT_VERSION:
            raise UserError(f"{path} is from a newer dcsim: upgrade to read it")
        _check_sound(about, arrays)
        if "fits" not in about:
            raise UserError(f"{folder} was trained on a gridworld, not on data centers")
        networks, differences = unflatten(arrays), list(_differences(about, scenario))
    except UserError:
        raise
    except (SafetensorError, LookupError, TypeError, ValueError) as error:
        raise UserError(f"{path} is damaged or not from dcsim ({error}): train again") from None
    if differences:
        raise UserError(
            f"{folder} was trained for another scenario: {'; '.join(differences)}. "
            f"Train on this one, or use the run's own {folder / 'config.toml'}"
        )
    return networks
