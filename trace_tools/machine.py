"""One machine's CPU series, and the summary by which machines are chosen."""

import unicodedata
from dataclasses import dataclass

import numpy as np

# Series files store profiles, so a change to either of these needs a new format version.
MAX_GAP_S = 1_800
COVERAGE_BIN_S = 300


def site_key(name: object) -> str:
    """Spell a site's name so that it matches however it was typed."""
    return unicodedata.normalize("NFKC", str(name)).strip().casefold().replace("-", "_")


def alike_note(machine_id: str, other: str) -> str:
    return f"Ids as alike as {machine_id!r} and {other!r} are kept as two machines."


@dataclass(frozen=True)
class Machine:
    """The bins that have a sample: their starts (int64, rising) and their means (float32)."""

    machine_id: str
    time_s: np.ndarray
    cpu_pct: np.ndarray
    site: str = ""
    cores: float | None = None
    memory_pct: np.ndarray | None = None  # float32, with NaN for a bin that has none

    def stretches(self, step_s: int) -> list[tuple[int, int]]:
        """Return the (start, end) of each part of the series that lies between long holes."""
        time_s = self.time_s
        before_hole = (time_s[1:] - time_s[:-1] > step_s + MAX_GAP_S).nonzero()[0].tolist()
        firsts, lasts = [0, *(row + 1 for row in before_hole)], [*before_hole, -1]
        return [
            (time_s.item(a), time_s.item(b) + step_s) for a, b in zip(firsts, lasts, strict=True)
        ]

    def profile(self, step_s: int) -> "Profile":
        coarse = self.time_s // COVERAGE_BIN_S
        covered_bins = 1 + int(np.count_nonzero(coarse[1:] != coarse[:-1]))
        return Profile(
            machine_id=self.machine_id,
            bins=len(self.time_s),
            mean_cpu_pct=float(self.cpu_pct.sum(dtype=np.float64)) / len(self.cpu_pct),
            covered_s=covered_bins * max(step_s, COVERAGE_BIN_S),
            stretches=self.stretches(step_s),
            site=self.site,
            cores=self.cores,
        )


@dataclass(frozen=True)
class Profile:
    """What can be known of a machine without loading it."""

    machine_id: str
    bins: int
    mean_cpu_pct: float
    covered_s: int
    stretches: list[tuple[int, int]]
    site: str = ""
    cores: float | None = None


def usable_spans(stretches: list[tuple[int, int]]) -> np.ndarray:
    """Return int64[stretches, 2]: the spans over which a machine can be simulated.

    The time before its first bin and after its last is a gap like any other.
    """
    spans = np.array(stretches, dtype=np.int64)
    spans[0, 0] -= MAX_GAP_S
    spans[-1, 1] += MAX_GAP_S
    return spans
