"""The ways to carry out a plan. They all give the same result."""

from collections.abc import Callable
from importlib import import_module

from dcsim.errors import UserError
from dcsim.runtime.combiner import Emit
from dcsim.runtime.memory import check_memory
from dcsim.runtime.plan import Plan

RUNTIMES = {"processes": "processes", "inline": "inline", "ray": "on_ray"}  # and their modules

Runtime = str | Callable[[Plan, Emit], None]  # a name, or sites that have joined from other hosts


def process_count(plan: Plan, runtime: Runtime) -> int:
    return 1 if runtime == "inline" else plan.scenario.config.site_count + 1


def check_fit(plan: Plan, runtime: Runtime) -> None:
    """Refuse a run on this machine that could not fit in it."""
    if runtime in ("processes", "inline"):
        check_memory(plan, process_count(plan, runtime))


def run(plan: Plan, runtime: Runtime, emit: Emit) -> None:
    if callable(runtime):
        return runtime(plan, emit)
    if runtime not in RUNTIMES:
        raise UserError(f"{runtime!r} is no runtime: use one of {', '.join(RUNTIMES)}")
    check_fit(plan, runtime)
    return import_module(f"dcsim.runtime.{RUNTIMES[runtime]}").run(plan, emit)
