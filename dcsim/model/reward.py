"""A user's reward, compiled so that the model calls it as each job's fate is settled."""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numba
import numpy as np

from dcsim.errors import UserError
from dcsim.model.records import JOB, NONE, OUTCOMES, REJECTED
from dcsim.scenario.problem import OwnFunction

# (job, work, link cost, energy charge, hours waited, late). It replaces the job's reward.
REWARD = numba.int64(numba.from_dtype(JOB), *[numba.float64] * 5)


class Fate(NamedTuple):
    """One job, and what became of it."""

    site: int  # its origin
    work: float  # core-hours
    cores: float
    duration: int  # ticks
    priority: float
    served: float  # share of its work
    offloaded: bool  # whether it was sent to another site, served there or not
    rejected: bool
    link_cost: float  # of the whole job
    charge: float  # for its energy
    reward: float  # the built-in one
    wait_h: float  # where jobs are queued
    late: bool


def reward_address(own: OwnFunction) -> int:
    """An address holds in this process only."""
    try:
        return _callback(getattr(own.function, "py_func", own.function)).address
    except UserError:
        raise
    except Exception as error:  # numba has many kinds
        raise own.error(f"{why_not_compiled(error)} A job has: {', '.join(Fate._fields)}") from None


def why_not_compiled(error: Exception) -> str:
    reason = [line for line in str(error).splitlines() if line and "pipeline" not in line]
    return (
        f"can't be compiled: {' '.join(reason[:3])[:400]}\nWrite it with numbers, `if`, math "
        "and numpy, put @numba.njit on its helpers, and return one number."
    )


@cache
def _callback(function: Callable[[Fate], float]) -> Any:
    own = numba.njit(error_model="numpy", boundscheck=True)(function)

    def replace_reward(
        job: Any, work: float, link_cost: float, charge: float, wait_h: float, late: float
    ) -> int:
        fate = Fate(
            np.int64(job.origin),  # type: ignore[arg-type]
            work,
            np.float64(job.cores),
            np.int64(job.duration),  # type: ignore[arg-type]
            np.float64(job.priority),
            np.float64(job.served),
            job.destination not in (NONE, np.int64(job.origin)),
            job.outcome == REJECTED,
            link_cost,
            charge,
            np.float64(job.reward),
            wait_h,
            late > 0,
        )
        try:
            job.reward = own(fate)
        except Exception:  # none can leave a callback
            job.reward = np.nan
        return 0

    return numba.cfunc(REWARD)(replace_reward)


def check_rewards(own: OwnFunction, states: np.ndarray, jobs: np.ndarray) -> None:
    if not np.isfinite(states["earned"]).all():
        job = jobs[np.isfinite(jobs["reward"]).argmin()]
        raise own.error(
            f"raised an error or returned no finite number for a job of {job['cores']:g} cores at "
            f"tick {job['tick']}, with the outcome {OUTCOMES[job['outcome']]} and served = "
            f"{job['served']:g}"
        )
