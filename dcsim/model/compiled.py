"""How the model and the built-in policies are compiled.

None of this code allocates, so it runs without reference counts, which would cost more than the
simulation itself.
"""

import gc
import hashlib
import re
from collections.abc import Callable
from functools import cache
from importlib import resources
from typing import Any

import numba
import numpy as np
from llvmlite import ir

from dcsim.model.subroutines import subroutine

OPTIONS = {"_nrt": False, "error_model": "numpy"}

int64: Any = np.int64  # in compiled code, `int` would leave a narrower one so


class _WithoutCollecting(numba.core.event.Listener):
    """Compiling makes millions of objects, and looking for garbage would take a tenth of it."""

    depth, was_enabled = 0, False

    def on_start(self, event: Any) -> None:
        if not self.depth:
            self.was_enabled = gc.isenabled()
            gc.disable()
        self.depth += 1

    def on_end(self, event: Any) -> None:
        self.depth -= 1
        if not self.depth and self.was_enabled:
            gc.enable()


numba.core.event.register("numba:compile", _WithoutCollecting())


@cache
def _source_stamp() -> str:
    files = [
        file
        for package in ("dcsim.model", "dcsim.model.cluster", "dcsim.policies", "dcsim.learners")
        for file in sorted(resources.files(package).iterdir(), key=str)
        if file.name.endswith(".py")
    ]
    sources = [file.read_bytes() for file in (*files, resources.files("agents") / "frozen.py")]
    kernels = [
        source for source in sources if re.search(rb"numba|@compiled|@inlined|@called", source)
    ]
    return hashlib.sha256(b"".join(kernels)).hexdigest()[:8]


def _stamped(function: Callable[..., Any]) -> Callable[..., Any]:
    """Key the cache by all compiled source: numba misses a change to a callee in another file."""
    function.__qualname__ = f"{function.__name__}_{_source_stamp()}"
    return function


def compiled(function: Callable[..., Any]) -> Any:
    """Compile a function that Python calls, on first use, and keep the result on disk."""
    return numba.njit(cache=True, nogil=True, no_cfunc_wrapper=True, **OPTIONS)(_stamped(function))


def inlined(function: Callable[..., Any]) -> Any:
    """Compile a function into the compiled functions that call it."""
    return subroutine(function, inline=True)


def called(function: Callable[..., Any]) -> Any:
    """Compile a function once for all its compiled callers, where it is long or has many."""
    return subroutine(function, inline=False)


def pasted(function: Callable[..., Any]) -> Any:
    """Copy a function's text into its callers. No other kind can return a record uncopied."""
    return numba.njit(inline="always", **OPTIONS)(function)


def by_record(field: str, richer: Callable[..., Any]) -> Callable[[Callable[..., Any]], Any]:
    """Compile `richer` in a function's place where its first argument is a record with `field`."""

    def register(plain: Callable[..., Any]) -> Callable[..., Any]:
        return subroutine(
            plain, True, lambda record, *_: richer if field in record.fields else plain
        )

    return register


class DirectCalls:
    """Calls compiled functions whose arguments have the same types each time.

    numba would work out the type of every array of a world in every call, which is half of a step.
    """

    def __init__(self) -> None:
        self._entries: dict[Any, Any] = {}

    def __call__(self, function: Any, *arguments: Any) -> Any:
        if function not in self._entries:
            self._entries[function] = function.compile(tuple(map(numba.typeof, arguments)))
        return self._entries[function](*arguments)

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return DirectCalls, ()  # machine code holds in one process only


@cache
def callback(function: Callable[..., Any], signature: Any) -> Any:
    """Compile a function now. Compiled code calls the result's `address` through `call_rule`."""
    return numba.cfunc(signature, cache=True, **OPTIONS)(_stamped(function))


@numba.extending.intrinsic
def call_rule(typing: Any, address: Any, arguments: Any) -> Any:
    """Call a callback that returns an int64, with a tuple of exactly its argument types.

    Passing numba the callback itself would cost 20 µs a call in working out its type.
    """

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        unpacked = numba.core.cgutils.unpack_tuple(builder, values[1])
        kind = ir.FunctionType(ir.IntType(64), [value.type for value in unpacked])
        return builder.call(builder.inttoptr(values[0], kind.as_pointer()), unpacked)

    return numba.int64(address, arguments), generate
