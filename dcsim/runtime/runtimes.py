"""The ways to carry out a plan. They all give the same result."""

from collections.abc import Callable
from importlib import import_module
from typing import Any

from dcsim.errors import UserError
from dcsim.runtime.hub import Emit
from dcsim.runtime.memory import check_memory
from dcsim.runtime.plan import AnyPlan, Plan

RUNTIMES = {"processes": "processes", "inline": "inline", "ray": "on_ray"}  # and their modules

Runtime = str | Callable[[Any, Emit], None]  # a name, or sites that have joined from other hosts


def process_count(plan: AnyPlan, runtime: Runtime) -> int:
    return 1 if runtime == "inline" else plan.sites + 1


def check_fit(plan: AnyPlan, runtime: Runtime) -> None:
    """Refuse a run on this machine that could not fit in it."""
    if isinstance(plan, Plan) and runtime in ("processes", "inline"):
        check_memory(plan, process_count(plan, runtime))


def run(plan: AnyPlan, runtime: Runtime, emit: Emit) -> None:
    if callable(runtime):
        return runtime(plan, emit)
    if runtime not in RUNTIMES:
        raise UserError(f"{runtime!r} is no runtime: use one of {', '.join(RUNTIMES)}")
    check_fit(plan, runtime)
    return import_module(f"dcsim.runtime.{RUNTIMES[runtime]}").run(plan, emit)
