"""Compiled functions that only other compiled functions call.

numba optimises every function together with all that it calls, and makes machine code of each.
For a kernel of a hundred nested functions that takes minutes. These are only translated, and the
work is done once, for the function that Python calls.
"""

import zlib
from collections.abc import Callable
from functools import cache
from typing import Any

from numba.core import cgutils, compiler, types
from numba.core.codegen import JITCodeLibrary
from numba.core.registry import cpu_target
from numba.core.types.misc import VarArg, unliteral
from numba.core.typing.templates import AbstractTemplate, AttributeTemplate, infer_global
from numba.extending import (
    infer_getattr,
    intrinsic,
    lower_builtin,
    lower_getattr_generic,
    models,
    register_model,
)

Function = Callable[..., Any]


class _Translation(JITCodeLibrary):
    """A function's code and that of its callees, to be linked into whatever calls it."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


@cache
def _translate(function: Function, arguments: tuple[Any, ...], inline: bool) -> Any:
    flags = compiler.Flags()
    flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
    flags.nrt, flags.error_model, flags.forceinline = False, "numpy", inline
    typing, target = cpu_target.typing_context, cpu_target.target_context
    library = _Translation(target.codegen(), function.__name__)
    return compiler.compile_extra(typing, target, function, arguments, None, flags, {}, library)


def subroutine(function: Function, inline: bool, choose: Function | None = None) -> Function:
    """Let compiled code call a function. `choose` may pick another by the arguments' types."""

    def translated(arguments: tuple[Any, ...]) -> Any:
        plain = tuple(map(unliteral, arguments))
        return _translate(choose(*plain) if choose else function, plain, inline)

    class Template(AbstractTemplate):
        key = function

        def generic(self, arguments: tuple[Any, ...], keywords: Any) -> Any:
            return translated(arguments).signature.replace(pysig=None)

    infer_global(function, types.Function(Template))

    @lower_builtin(function, VarArg(types.Any))
    def lowering(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        result = translated(signature.args)
        context.add_linking_libs([result.library])
        return context.call_internal(builder, result.fndesc, signature, values)

    return function


class _Reference(types.Type):
    def __init__(self, target: Any) -> None:
        self.target = target
        super().__init__(f"reference({target})")

    @property
    def mangling_args(self) -> tuple[str, tuple[()]]:
        return f"ref{zlib.crc32(self.name.encode())}", ()


@register_model(_Reference)
class _ReferenceModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Reference) -> None:
        super().__init__(manager, kind, manager.lookup(kind.target).get_value_type().as_pointer())


@infer_getattr
class _Fields(AttributeTemplate):
    key = _Reference

    def generic_resolve(self, kind: _Reference, name: str) -> Any:
        fields = kind.target.fields
        return kind.target[fields.index(name)] if name in fields else None


@lower_getattr_generic(_Reference)
def _read_field(context: Any, builder: Any, kind: _Reference, address: Any, name: str) -> Any:
    return builder.load(cgutils.gep_inbounds(builder, address, 0, kind.target.fields.index(name)))


@intrinsic
def by_reference(typing: Any, value: Any) -> Any:
    """Let the calling function pass a named tuple on as one address, not as hundreds of numbers."""
    if value == types.none:
        return value(value), lambda context, builder, signature, values: values[0]

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return cgutils.alloca_once_value(builder, values[0])

    return _Reference(value)(value), generate
