"""A made-up cluster with the statistics of the busy machines in Alibaba's 2018 trace.

A machine's CPU is its own level, plus a daily curve, plus noise that the cluster shares, plus
noise of its own. Each noise is the sum of a slow and a fast first-order autoregression.
"""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache, cached_property

import numpy as np

from trace_tools.errors import TraceError
from trace_tools.machine import Machine, Profile
from trace_tools.series import ContentHash, Series

STEP_S = 10
DAY_S = 86_400
MAX_LENGTH_S = 400 * DAY_S
MAX_MACHINES = 1_000_000
# Seeds differ by a few points in their busiest hour, and this one comes near the real 64%.
DEFAULT_SEED = 7

LEVEL_RANGE_PCT = (32, 47)
MEAN_BY_HOUR_PCT = (
    *(34, 35, 34, 39, 43, 48, 61, 54, 48, 50, 46, 47),
    *(43, 41, 40, 36, 34, 34, 32, 32, 33, 34, 31, 29),
)
# (variance in percent², time constant in seconds)
SHARED_NOISE = ((18, 21_600), (30, 300))
OWN_NOISE = ((17, 14_400), (53, 100))


class SyntheticSeries(Series):
    """Generates a machine when it is read. A machine is the same in a cluster of any size."""

    def __init__(
        self, machines: int = 16, length_s: int = 8 * DAY_S, seed: int = DEFAULT_SEED
    ) -> None:
        if not 1 <= machines <= MAX_MACHINES:
            raise TraceError(f"a synthetic trace has 1 to {MAX_MACHINES:,} machines")
        if not STEP_S <= length_s <= MAX_LENGTH_S:
            raise TraceError(f"a synthetic trace lasts {STEP_S}s to {MAX_LENGTH_S // DAY_S}d")
        self.step_s = STEP_S
        self.source = f"synthetic, seed {seed}"
        self.seed = seed
        self.machine_ids = tuple(sorted(f"m_{number + 1}" for number in range(machines)))
        self.time_s = np.arange(0, length_s, STEP_S)
        # The noise repeats with this period; whole days are also quick lengths for the FFT.
        self._period = -(-length_s // DAY_S) * DAY_S // STEP_S

    @cached_property
    def digest(self) -> str:
        content = ContentHash(STEP_S)
        for machine in self._read(self.machine_ids):
            content.add(machine)
        return content.digest()

    @cached_property
    def profiles(self) -> Mapping[str, Profile]:
        return {m.machine_id: m.profile(STEP_S) for m in self._read(self.machine_ids)}

    def stretches(self, machine_id: str) -> list[tuple[int, int]]:
        return [(0, len(self.time_s) * STEP_S)]

    def _read(self, machine_ids: Sequence[str]) -> Iterator[Machine]:
        return map(self._generate, machine_ids)

    def _generate(self, machine_id: str) -> Machine:
        rng = np.random.default_rng([self.seed, int(machine_id.removeprefix("m_"))])
        cpu_pct = rng.uniform(*LEVEL_RANGE_PCT) + self._shared + self._noise(rng, self._own_gain)
        # Alibaba reports whole percents.
        return Machine(machine_id, self.time_s, cpu_pct.clip(1, 100).round().astype(np.float32))

    @cached_property
    def _shared(self) -> np.ndarray:
        curve = np.array(MEAN_BY_HOUR_PCT) - np.mean(MEAN_BY_HOUR_PCT)
        day = np.interp(np.arange(0, DAY_S, STEP_S) / 3_600, np.arange(24) + 0.5, curve, period=24)
        noise = self._noise(np.random.default_rng([self.seed, 0]), self._gain(SHARED_NOISE))
        return np.resize(day, len(noise)) + noise

    @cached_property
    def _own_gain(self) -> np.ndarray:
        return self._gain(OWN_NOISE)

    def _gain(self, parts: Sequence[tuple[int, int]]) -> np.ndarray:
        """Return the amplitude by frequency of a sum of autoregressions, with a mean of zero."""
        cosine = np.cos(2 * np.pi * np.fft.rfftfreq(self._period))
        power = np.zeros_like(cosine)
        for variance, time_constant_s in parts:
            memory = np.exp(-STEP_S / time_constant_s)
            power += variance * (1 - memory**2) / (1 - 2 * memory * cosine + memory**2)
        power[0] = 0
        return np.sqrt(power / 2)

    def _noise(self, rng: np.random.Generator, gain: np.ndarray) -> np.ndarray:
        white = rng.standard_normal(2 * len(gain)).view(np.complex128)
        return np.fft.irfft(white * gain, norm="ortho")[: len(self.time_s)]


class _BuiltinSeries(SyntheticSeries):
    """Small enough to keep each machine once it is made."""

    def __init__(self) -> None:
        super().__init__()
        self._kept = cache(self._generate)

    def _read(self, machine_ids: Sequence[str]) -> Iterator[Machine]:
        return map(self._kept, machine_ids)


@cache
def builtin_series() -> Series:
    """Return the built-in trace: 16 machines for 8 days, every 10 s."""
    return _BuiltinSeries()
