"""When a site's machines have samples, and which of them joined or retired on the way."""

from collections.abc import Sequence

import numpy as np

from trace_tools.series import Series

ABSENT_S = 86_400  # a machine that begins or ends this far from its site is not there meanwhile
STRAY_SHARE = 0.1  # a site begins once more of its machines than this have, and ends alike
ALWAYS = (-(2**62), 2**62)


def extent_s(series: Series, machine_ids: Sequence[str], strays: float = 0) -> tuple[int, int]:
    """Return from when to when these machines have samples, but for a share of `strays`."""
    stretches = list(map(series.stretches, machine_ids))
    starts_s, ends_s = np.sort([(own[0][0], own[-1][1]) for own in stretches], axis=0).T
    few = int(strays * len(stretches))
    return int(starts_s[few]), int(ends_s[-1 - few])


def lifetimes(series: Series, machine_ids: Sequence[str]) -> dict[str, tuple[int, int]]:
    """Return when each of one site's machines is there. An open end is that of ALWAYS."""
    start_s, end_s = extent_s(series, machine_ids, STRAY_SHARE) if machine_ids else ALWAYS

    def lifetime(stretches: list[tuple[int, int]]) -> tuple[int, int]:
        first_s, last_s = stretches[0][0], stretches[-1][1]
        joins, retires = first_s > start_s + ABSENT_S, last_s < end_s - ABSENT_S
        return first_s if joins else ALWAYS[0], last_s if retires else ALWAYS[1]

    return {machine: lifetime(series.stretches(machine)) for machine in machine_ids}


def retired(series: Series, machine_ids: Sequence[str]) -> list[str]:
    return [m for m, (_, end_s) in lifetimes(series, machine_ids).items() if end_s != ALWAYS[1]]
