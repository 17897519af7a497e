"""The Q-learning update in closed form, compiled.

Networks this small spend their time in autograd's bookkeeping, not in arithmetic. The tests check
this module against autograd and `torch.optim.Adam` on the same parameters.
"""

from typing import NamedTuple

import numba
import numpy as np

from agents.heads import ADVANTAGES, RESIDUAL, RISK
from agents.transitions import Transitions

BETA1, BETA2, EPSILON = 0.9, 0.999, 1e-8
FLUSH = 1e-30  # a dead unit's moments would decay into denormals, which are slow

_compiled = numba.njit(cache=True, nogil=True, error_model="numpy")
_inner = numba.njit(error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True)


class Shape(NamedTuple):
    """What a network is besides its parameters."""

    sizes: np.ndarray  # [layers + 1] int64
    mean: np.ndarray  # [inputs]
    scale: np.ndarray  # [inputs]
    unit: float
    head: int


class Optimiser(NamedTuple):
    """Flat float32 vectors, in which each layer has its weights [out, in] and then its biases."""

    parameters: np.ndarray
    target: np.ndarray
    momentum: np.ndarray
    variance: np.ndarray


@_inner
def _layer(flat: np.ndarray, sizes: np.ndarray, index: int) -> tuple[np.ndarray, np.ndarray]:
    start = 0
    for earlier in range(index):
        start += (sizes[earlier] + 1) * sizes[earlier + 1]
    inputs, outputs = sizes[index], sizes[index + 1]
    end = start + inputs * outputs
    return flat[start:end].reshape(outputs, inputs), flat[end : end + outputs]


@_inner
def _level(signals: np.ndarray, sizes: np.ndarray, index: int, batch: int) -> np.ndarray:
    return signals[index][: batch * sizes[index]].reshape(batch, sizes[index])


@_inner
def _forward(
    shape: Shape, flat: np.ndarray, states: np.ndarray, rows: np.ndarray, signals: np.ndarray
) -> np.ndarray:
    """Return the Q-values of `states[rows]`, leaving every level's activations in `signals`."""
    sizes, batch = shape.sizes, len(rows)
    signal = _level(signals, sizes, np.int64(0), batch)
    for i in range(batch):
        state = states[rows[i]]
        for j in range(sizes[0]):
            signal[i, j] = (state[j] - shape.mean[j]) * shape.scale[j]
    for index in range(len(sizes) - 1):
        weight, bias = _layer(flat, sizes, index)
        signal = np.dot(signal, weight.T, _level(signals, sizes, index + 1, batch))
        floor = np.float32(0 if index < len(sizes) - 2 else -np.inf)
        for i in range(batch):
            for j in range(len(bias)):
                value = signal[i, j] + bias[j]
                signal[i, j] = floor if value < floor else value
    for i in range(batch):
        for j in range(sizes[-1]):
            if shape.head == ADVANTAGES and j:
                signal[i, j] = signal[i, 0] + states[rows[i], 0] * signal[i, j]
            else:
                skip = states[rows[i], j] if shape.head == RESIDUAL else 0
                signal[i, j] = signal[i, j] * shape.unit + skip
    return signal


@_inner
def _backward(
    sizes: np.ndarray,
    flat: np.ndarray,
    signals: np.ndarray,
    errors: np.ndarray,
    batch: int,
    gradient: np.ndarray,
) -> None:
    """Fill `gradient`, given the loss's derivative by the outputs in the top level of `errors`."""
    for index in range(len(sizes) - 2, -1, -1):
        error, signal = (
            _level(errors, sizes, index + 1, batch),
            _level(signals, sizes, index, batch),
        )
        by_weight, by_bias = _layer(gradient, sizes, index)
        np.dot(error.T, signal, by_weight)
        by_bias.fill(0)
        for i in range(batch):
            for j in range(len(by_bias)):
                by_bias[j] += error[i, j]
        if index:
            np.dot(error, _layer(flat, sizes, index)[0], _level(errors, sizes, index, batch))
            below, active = errors[index], signals[index]
            for i in range(signal.size):
                below[i] = below[i] if active[i] > 0 else np.float32(0)


@_inner
def _adam(state: Optimiser, gradient: np.ndarray, rate: float, step: int) -> None:
    single = np.float32
    size = single(rate / (1 - BETA1 ** float(step)))
    unbias = single((1 - BETA2 ** float(step)) ** -0.5)
    for i in range(len(gradient)):
        slope = gradient[i]
        momentum = single(BETA1) * state.momentum[i] + single(1 - BETA1) * slope
        variance = single(BETA2) * state.variance[i] + single(1 - BETA2) * slope * slope
        state.momentum[i] = single(0) if abs(momentum) < single(FLUSH) else momentum
        state.variance[i] = single(0) if variance < single(FLUSH) else variance
        state.parameters[i] -= size * momentum / (np.sqrt(variance) * unbias + single(EPSILON))


@_inner
def _td_targets(
    data: Transitions, rows: np.ndarray, choosing: np.ndarray, valuing: np.ndarray, out: np.ndarray
) -> None:
    """Add to each reward the discounted value of the best next action."""
    for i in range(len(rows)):
        best, value = np.float32(-np.inf), np.float32(0)
        for action in range(choosing.shape[1]):
            bonus = data.next_bonus[rows[i], action]
            if bonus + choosing[i, action] > best:
                best, value = bonus + choosing[i, action], bonus + valuing[i, action]
        out[i] += data.discount[rows[i]] * value


@_compiled
def update(
    shape: Shape,
    state: Optimiser,
    data: Transitions,
    batches: np.ndarray,
    rate: float,
    steps_done: int,
    target_updates: int,
    double_q: bool,
) -> float:
    """Take an Adam step on the mean squared TD error of each row of `batches`; return its mean."""
    sizes, batch = shape.sizes, batches.shape[1]
    signals = np.empty((len(sizes), batch * sizes.max()), np.float32)
    errors, gradient = np.empty_like(signals), np.empty_like(state.parameters)
    targets, loss = np.empty(batch, np.float32), 0.0
    for index in range(len(batches)):
        rows, bootstraps = batches[index], False
        if (steps_done + index) % target_updates == 0:
            for i in range(len(gradient)):
                state.target[i] = state.parameters[i]
        for i in range(batch):
            targets[i] = data.reward[rows[i]]
            bootstraps |= data.discount[rows[i]] != 0
        if bootstraps:
            choosing = valuing = _forward(shape, state.target, data.next_state, rows, errors)
            if double_q:
                choosing = _forward(shape, state.parameters, data.next_state, rows, signals)
            _td_targets(data, rows, choosing, valuing, targets)

        values = _forward(shape, state.parameters, data.state, rows, signals)
        error = _level(errors, sizes, len(sizes) - 1, batch)
        error.fill(0)
        for i in range(batch):
            action = int(data.action[rows[i]])
            miss = values[i, action] - targets[i]
            if shape.head == RISK and action == sizes[-1] - 1:  # twice the cross-entropy's slope
                miss = np.float32(1 / (1 + np.exp(-values[i, action]))) - targets[i]
            slope = 2 * miss / batch
            if shape.head == ADVANTAGES and action:
                error[i, 0], error[i, action] = slope * shape.unit, slope * data.state[rows[i], 0]
            else:
                error[i, action] = slope * shape.unit
            loss += miss * miss
        _backward(sizes, state.parameters, signals, errors, batch, gradient)
        _adam(state, gradient, rate, steps_done + index + 1)
    return loss / batches.size
