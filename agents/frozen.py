"""Trained networks packed for acting: compiled code evaluates one state at a time, without torch.

One state's result never depends on what else is in a batch. A packed network is a float32 vector:
a header with the number of layers, the head and the sizes; three scratch vectors; the inputs'
means and scales; then each layer's biases and its weights [in, out].
"""

from collections.abc import Mapping, Sequence
from itertools import pairwise

import numba
import numpy as np

from agents.heads import ADVANTAGES, PLAIN, RESIDUAL, RISK

LAYERS, HEAD, UNIT, WIDEST, SIZES, HEADER = 0, 1, 2, 3, 4, 16

_inner = numba.njit(error_model="numpy", _nrt=False, fastmath={"contract"})
_view = numba.njit(inline="always")  # code without reference counts can't return an array


def pack(
    networks: Sequence[Mapping[str, np.ndarray] | None], ends: Sequence[tuple[int, int]]
) -> np.ndarray:
    """Pack each network into a row of a matrix. None gives a row that is `absent`.

    `ends` has the inputs and outputs that each must have, since compiled code checks no bounds.
    """
    rows = [
        np.zeros(HEADER) if weights is None else _pack_one(weights, size)
        for weights, size in zip(networks, ends, strict=True)
    ]
    packed = np.zeros((len(rows), max(map(len, rows), default=0)), np.float32)
    for target, row in zip(packed, rows, strict=True):
        target[: len(row)] = row
    return packed


def _sizes(weights: Mapping[str, np.ndarray]) -> list[int]:
    layers = range(sum(name.endswith(".bias") for name in weights))
    return [
        np.size(weights.get(name, ())) for name in ("mean", *(f"layers.{i}.bias" for i in layers))
    ]


def misfit(weights: Mapping[str, np.ndarray], ends: tuple[int, int]) -> str | None:
    """Say what keeps these weights from being a network with these inputs and outputs."""
    sizes = _sizes(weights)
    shapes: dict[str, tuple[int, ...]] = dict.fromkeys(("mean", "scale"), (ends[0],))
    shapes |= dict.fromkeys(("head", "unit"), (1,))
    for i, (width, outputs) in enumerate(pairwise(sizes)):
        shapes |= {f"layers.{i}.bias": (outputs,), f"layers.{i}.weight": (outputs, width)}
    for name, shape in shapes.items():
        if name not in weights:
            return f"has no {name}"
        if weights[name].shape != shape:
            return f"has {name} of shape {weights[name].shape}, and needs {shape}"
    if unknown := sorted(weights.keys() - shapes.keys()):
        return f"has {unknown[0][:40]!r}, which belongs to no layer"
    if not 2 <= len(sizes) <= HEADER - SIZES or sizes[-1] != ends[1]:
        most = HEADER - SIZES - 1
        return f"has the sizes {sizes}, and needs 1 to {most} layers from {ends[0]} to {ends[1]}"
    head = weights["head"].item()
    known = head in (PLAIN, ADVANTAGES, RESIDUAL, RISK)
    if not known or (head == RESIDUAL and ends[1] > ends[0]):
        return f"has the head {head}, which no network from {ends[0]} to {ends[1]} can have"
    return None


def _pack_one(weights: Mapping[str, np.ndarray], ends: tuple[int, int]) -> np.ndarray:
    if fault := misfit(weights, ends):
        raise ValueError(f"a network {fault}")
    sizes = _sizes(weights)
    count = len(sizes) - 1
    layers = [(weights[f"layers.{i}.bias"], weights[f"layers.{i}.weight"].T) for i in range(count)]
    header = np.zeros(HEADER)
    header[: SIZES + len(sizes)] = [count, *weights["head"], *weights["unit"], max(sizes), *sizes]
    parts = [header, np.zeros(3 * max(sizes)), weights["mean"], weights["scale"]]
    return np.concatenate(parts + [array.ravel() for layer in layers for array in layer])


@_inner
def absent(network: np.ndarray) -> bool:
    return network[LAYERS] == 0


@_inner
def _outputs(network: np.ndarray) -> int:
    return int(network[SIZES + int(network[LAYERS])])


@_view
def inputs(network: np.ndarray) -> np.ndarray:
    """Return the vector to fill with a state before `evaluate`."""
    return network[HEADER : HEADER + int(network[SIZES])]


@_view
def evaluate(network: np.ndarray) -> np.ndarray:
    """Return the Q-values of the state in `inputs(network)`, valid until the next call."""
    return network[HEADER : HEADER + _forward(network)]


@_inner
def _forward(network: np.ndarray) -> int:
    """Replace the inputs by the outputs, and return how many those are."""
    state, widest = inputs(network), int(network[WIDEST])
    signal, spare = network[HEADER + widest :], network[HEADER + 2 * widest :]
    rest, size = network[HEADER + 3 * widest :], len(state)
    for i in range(size):
        signal[i] = (state[i] - rest[i]) * rest[size + i]
    rest = rest[2 * size :]
    for layer in range(int(network[LAYERS])):
        outputs = int(network[SIZES + layer + 1])
        for j in range(outputs):
            spare[j] = rest[j]
        for i in range(size):
            value = signal[i]
            if value > 0 or layer == 0:
                weights = rest[(i + 1) * outputs :]
                for j in range(outputs):
                    spare[j] += value * weights[j]
        signal, spare, rest, size = spare, signal, rest[(size + 1) * outputs :], outputs
    first = state[0]
    for j in range(size):
        if network[HEAD] == ADVANTAGES and j:
            network[HEADER + j] = network[HEADER] + first * signal[j]
        else:
            skip = state[j] if network[HEAD] == RESIDUAL else np.float32(0)
            network[HEADER + j] = signal[j] * network[UNIT] + skip
    return size


@_view
def combined(network: np.ndarray, combiner: np.ndarray) -> np.ndarray:
    """Evaluate a network and pass its Q-values through the combining one, if that is there."""
    values = evaluate(network)
    if not absent(combiner):
        for action in range(len(values)):
            inputs(combiner)[action] = values[action]
        values = evaluate(combiner)
    return values


@numba.njit(cache=True, error_model="numpy", _nrt=False)
def best_action(networks: np.ndarray, subspace: int, state: np.ndarray) -> int:
    """`networks` has each sub-space's and then the combining one."""
    if not 0 <= subspace < len(networks) - 1:
        raise ValueError("a state is in a sub-space that has no network")
    network, best = networks[subspace], 0
    if absent(network):
        return best
    if len(state) != len(inputs(network)):
        raise ValueError("a state does not have the size of its network's inputs")
    for i in range(len(state)):
        inputs(network)[i] = state[i]
    read = inputs(networks[-1])
    if not absent(networks[-1]) and len(read) > _outputs(network):  # the state follows the Q-values
        for i in range(len(state)):
            read[len(read) - len(state) + i] = state[i]
    values = combined(network, networks[-1])
    for action in range(len(values)):
        if values[action] > values[best]:
            best = action
    return best


@numba.njit(cache=True, _nrt=False)
def best_actions(
    networks: np.ndarray, subspaces: np.ndarray, states: np.ndarray, out: np.ndarray
) -> None:
    if not len(out) == len(subspaces) == len(states):
        raise ValueError("each state needs one sub-space")
    for i in range(len(out)):
        out[i] = best_action(networks, subspaces[i], states[i])
