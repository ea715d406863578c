"""Code that runs both in Python and in a kernel.

A ``shared`` function is plain Python to its Python callers, and is compiled for kernels. Where
Python gives it an object, a kernel gives it a ``Box``, whose methods are those marked ``method``.
"""

from functools import wraps
from typing import Any, Generic, TypeVar

from numba import typeof, types
from numba.core import cgutils
from numba.core.typing.templates import infer_global
from numba.experimental import structref
from numba.extending import intrinsic, overload_method

from tautnet.compiled import _INTERNAL, _OPTIONS, Function, _compiled, kernel

Value = TypeVar("Value")


@structref.register
class _BoxType(types.StructRef):  # type: ignore[misc]
    pass


class Box(structref.StructRefProxy, Generic[Value]):  # type: ignore[misc]
    """Many arrays as one pointer. Only kernels can read ``value``, which shares their memory."""

    value: Value


structref.define_proxy(Box, _BoxType, ["value"])


@kernel
def boxed(value: Value) -> Box[Value]:
    """The value in a box."""
    return Box(value)


def shared(function: Function) -> Function:
    """Let kernels call a Python function."""
    vars(function)["compiled"] = compiled = _compiled(function, **_INTERNAL)  # which keeps it alive
    infer_global(function, types.Dispatcher(compiled))
    return function


def method(function: Function) -> Function:
    """Make a function a method of boxes, within kernels."""
    register = overload_method(_BoxType, function.__name__, jit_options=_OPTIONS | _INTERNAL)
    register(wraps(function)(lambda *_: function))
    return function


def address(function: Any, *example: Any) -> int:
    """Where a kernel lies in this process, as compiled for arguments like these."""
    kinds = tuple(map(typeof, example))
    function.compile(kinds)
    compiled = function.overloads[kinds]
    return int(compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name))


@intrinsic  # type: ignore[untyped-decorator]
def call_at(typing: Any, address: Any, function: Any, arguments: Any) -> Any:
    """Call a kernel by its ``address``, with a tuple of arguments like that example.

    A kernel called by name is compiled again at every level of calls above it.
    """
    own = function.get_call_type(typing, tuple(arguments), {})

    def generate(context: Any, builder: Any, _signature: Any, operands: Any) -> Any:
        kind = context.call_conv.get_function_type(own.return_type, own.args)
        pointer = builder.inttoptr(operands[0], kind.as_pointer())
        given = cgutils.unpack_tuple(builder, operands[2])
        status, result = context.call_conv.call_function(
            builder, pointer, own.return_type, own.args, given
        )
        with cgutils.if_unlikely(builder, status.is_error):
            context.call_conv.return_status_propagate(builder, status)
        return result

    return own.return_type(address, function, arguments), generate
