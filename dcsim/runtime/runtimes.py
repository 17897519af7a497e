"""The ways to carry out a plan. They all give the same result."""

from dcsim.errors import UserError
from dcsim.runtime.combiner import Emit
from dcsim.runtime.inline import run_inline
from dcsim.runtime.plan import Plan
from dcsim.runtime.processes import run_processes

RUNTIMES = {"processes": run_processes, "inline": run_inline}


def run(plan: Plan, runtime: str, emit: Emit) -> None:
    if runtime not in RUNTIMES:
        raise UserError(f"{runtime!r} is no runtime: use one of {', '.join(RUNTIMES)}")
    RUNTIMES[runtime](plan, emit)
