"""Choosing a backend, and refusing a run that could not fit in memory before it starts."""

from collections.abc import Callable, Sequence
from importlib import import_module
from itertools import accumulate

import psutil

from dcsim.errors import UserError
from dcsim.resources import available_bytes, usable_cores
from dcsim.runtime.events import Emit
from dcsim.runtime.plan import Limits, Plan

RUNTIMES = ("processes", "inline", "ray")  # each is a module here, with a function `run`
BASE_BYTES, PROCESS_BYTES = 400e6, 30e6  # the libraries are shared through the fork server
NEGLIGIBLE_BYTES = 20e6  # for which looking up the limits would take longer than the run
WORKER_BYTES = 200e6  # a study's worker loads more of them by itself

Runtime = str | Callable[[Plan, Emit], None]  # a name, or sites that have joined from other hosts


def process_count(plan: Plan, runtime: Runtime) -> int:
    return 1 if runtime == "inline" else len(plan.site_names) + 1


def checked_runtime(plan: Plan, runtime: Runtime) -> Runtime:
    """Return the runtime that the plan will have, or refuse it.

    "auto" is the one that should be faster, unless there are limits, which only processes keep.
    """
    if callable(runtime):
        return runtime
    if runtime == "auto":
        gains = usable_cores() > 1 and plan.policy.portable and plan.gains_from_processes()
        runtime = "processes" if gains or plan.limits != Limits() else "inline"
    if runtime not in RUNTIMES:
        raise UserError(f"{runtime!r} is no runtime: use auto or one of {', '.join(RUNTIMES)}")
    if not plan.policy.portable and runtime != "inline":
        raise UserError('an object stays in this process: use runtime="inline", or file.py:Name')
    runtime = runtime if plan.has_sites else "inline"
    if runtime != "ray":
        _check_memory(plan, process_count(plan, runtime))
    return runtime


def run(plan: Plan, runtime: Runtime, emit: Emit) -> None:
    """`runtime` is what `checked_runtime` has returned."""
    (runtime if callable(runtime) else import_module(f"{__package__}.{runtime}").run)(plan, emit)


def workers_that_fit(plans: Sequence[Plan], most: int) -> int:
    """Return how many of the largest of these runs fit at once, or refuse one that can't alone."""
    sizes = [sum(plan.needed_bytes().values()) for plan in plans]
    _check_memory(plans[sizes.index(max(sizes))], 1)
    room, largest = available_bytes() - BASE_BYTES, sorted(sizes, reverse=True)[:most]
    return max(1, sum(total <= room for total in accumulate(s + WORKER_BYTES for s in largest)))


def _check_memory(plan: Plan, processes: int) -> None:
    """The libraries count as a need, so what this process has loaded of them counts as room."""
    needs = {"processes": BASE_BYTES + processes * PROCESS_BYTES} | plan.needed_bytes()
    if processes == 1 and sum(needs.values()) < BASE_BYTES + PROCESS_BYTES + NEGLIGIBLE_BYTES:
        return
    available = available_bytes() + min(psutil.Process().memory_info().rss, BASE_BYTES)
    if sum(needs.values()) > available:
        parts = ", ".join(f"{name} {size / 1e9:,.1f} GB" for name, size in needs.items())
        raise UserError(
            f"this run needs about {sum(needs.values()) / 1e9:,.1f} GB of memory ({parts}) and "
            f"{available / 1e9:,.1f} GB is available: use a longer tick or a shorter episode, "
            "or lower learning.round_episodes or learning.buffer"
        )
