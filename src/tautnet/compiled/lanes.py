"""A vector register as a number, so that one kernel source serves one network or several.

A value of type ``Lanes`` holds ``LANES`` numbers, one for each network, and its arithmetic keeps
them apart. The functions here take plain numbers too. An array of lanes has them on its last
axis and comes from ``aligned``; inside a kernel, ``lanes_of`` gives a pointer to its vectors.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typeconv import Conversion
from numba.extending import (
    intrinsic,
    lower_builtin,
    lower_cast,
    models,
    register_model,
    type_callable,
)

from tautnet.arrays import Array
from tautnet.compiled.width import LANES as LANES

Number = Any  # a float, or lanes
Pointer = Any

VECTOR = ir.VectorType(ir.DoubleType(), LANES)


class Lanes(types.Type):  # type: ignore[misc]
    """Numba's type of a vector. A plain number converts to it by filling every lane."""

    def can_convert_from(self, _context: Any, other: Any) -> Any:
        return Conversion.safe if other == types.float64 else None


_LANES = Lanes(f"lanes{LANES}")
register_model(Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, VECTOR))


def aligned(*shape: int) -> Array:
    """Zeros of shape (*shape, LANES), on a vector's boundary in memory."""
    count = math.prod(shape) * LANES
    raw = np.zeros(count + LANES)
    first = -(raw.__array_interface__["data"][0] // raw.itemsize) % LANES
    return raw[first : first + count].reshape(*shape, LANES)


def in_lanes(values: Array) -> Array:
    """An aligned copy of an array whose last axis is the lanes, or is one entry for them all."""
    copy = aligned(*values.shape[:-1])
    copy[...] = values
    return copy


def _broadcast(builder: Any, value: Any) -> Any:
    if value.type == VECTOR:
        return value
    first = builder.insert_element(ir.Constant(VECTOR, None), value, ir.IntType(32)(0))
    zeros = ir.Constant(ir.VectorType(ir.IntType(32), LANES), None)
    return builder.shuffle_vector(first, first, zeros)


lower_cast(types.float64, Lanes)(lambda _c, builder, _from, _to, value: _broadcast(builder, value))


def _define(function: Callable[..., Any], instruction: str) -> None:
    def lower(_context: Any, builder: Any, _signature: Any, operands: Any) -> Any:
        both = (_broadcast(builder, one) for one in operands)
        return getattr(builder, instruction)(*both, flags=["contract"])  # fused multiply-adds

    type_callable(function)(lambda _: lambda a, b: _LANES if _LANES in (a, b) else None)
    for pair in ((Lanes, Lanes), (Lanes, types.float64), (types.float64, Lanes)):
        lower_builtin(function, *pair)(lower)


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _define(getattr(operator, _name), _instruction)
    _define(getattr(operator, f"i{_name}"), _instruction)


def _lanewise(emit: Callable[..., Any], *kinds: Any) -> Any:
    """An intrinsic on numbers, or on lanes if any operand has them."""
    kind = _LANES if _LANES in kinds else types.float64
    return kind(*[kind] * len(kinds)), lambda _c, builder, _s, operands: emit(builder, *operands)


def _filled(kind: Any, value: float) -> Any:
    return ir.Constant(kind, [value] * LANES if isinstance(kind, ir.VectorType) else value)


def _library(name: str) -> Callable[..., Any]:
    def emit(builder: Any, *operands: Any) -> Any:
        kind = operands[0].type
        full = f"llvm.{name}.{f'v{LANES}' * (kind == VECTOR)}f64"
        signature = ir.FunctionType(kind, [kind] * len(operands))
        declared = cgutils.get_or_insert_function(builder.module, signature, full)
        return builder.call(declared, operands)

    return emit


def _comparison(symbol: str) -> Any:
    def emit(builder: Any, a: Any, b: Any) -> Any:
        holds = builder.fcmp_ordered(symbol, a, b)
        return builder.select(holds, _filled(a.type, 1.0), _filled(a.type, 0.0))

    return intrinsic(lambda _, a, b: _lanewise(emit, a, b))


def _select(builder: Any, condition: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_unordered("!=", condition, _filled(a.type, 0.0)), a, b)


def _clamp(builder: Any, x: Any, bound: Any) -> Any:
    x = builder.select(builder.fcmp_ordered(">", x, bound), bound, x)
    return builder.select(builder.fcmp_ordered("<", x, builder.fneg(bound)), builder.fneg(bound), x)


def _power_of_two(builder: Any, x: Any) -> Any:
    whole = ir.VectorType(ir.IntType(64), LANES) if x.type == VECTOR else ir.IntType(64)
    exponent = builder.add(builder.bitcast(x, whole), _filled(whole, 1023))
    return builder.bitcast(builder.shl(exponent, _filled(whole, 52)), x.type)


def _across(builder: Any, x: Any) -> Any:
    total = builder.extract_element(x, ir.IntType(32)(0))
    for lane in range(1, LANES):
        total = builder.fadd(total, builder.extract_element(x, ir.IntType(32)(lane)))
    return _broadcast(builder, total)


def _unary(emit: Callable[..., Any]) -> Any:
    return intrinsic(lambda _, x: _lanewise(emit, x))


sqrt, log, sin, cos = (_unary(_library(name)) for name in ("sqrt", "log", "sin", "cos"))
power = intrinsic(lambda _, a, b: _lanewise(_library("pow"), a, b))
less, equal = _comparison("<"), _comparison("==")  # 1 where it holds, else 0
where = intrinsic(lambda _, condition, a, b: _lanewise(_select, condition, a, b))
clamp = intrinsic(lambda _, x, bound: _lanewise(_clamp, x, bound))  # NaN passes through
power_of_two = _unary(_power_of_two)  # of the integer in a number's low bits
across = _unary(_across)  # the sum of the lanes, in each of them


@intrinsic  # type: ignore[untyped-decorator]
def nonzero(_typing: Any, x: Any) -> Any:
    """Whether any lane is other than zero."""

    def generate(_context: Any, builder: Any, _signature: Any, operands: Any) -> Any:
        flags = builder.fcmp_unordered("!=", operands[0], _filled(operands[0].type, 0.0))
        if x != _LANES:
            return flags
        bits = builder.bitcast(flags, ir.IntType(LANES))
        return builder.icmp_unsigned("!=", bits, bits.type(0))

    return types.boolean(x), generate


@intrinsic  # type: ignore[untyped-decorator]
def short_loops(_typing: Any) -> Any:
    """Call first in a function of short loops, which take longer to compile and to run unrolled."""

    def generate(_context: Any, builder: Any, _signature: Any, _operands: Any) -> None:
        builder.function.attributes.add("optsize")

    return types.void(), generate


def _data(array: Any, entry: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        data = context.make_array(array)(context, builder, operands[0]).data
        return builder.bitcast(data, context.get_value_type(signature.return_type))

    return types.CPointer(entry)(array), generate


# Pointers into a C-contiguous array. They do not keep it alive.
lanes_of = intrinsic(lambda _, array: _data(array, _LANES))
entries_of = intrinsic(lambda _, array: _data(array, array.dtype))


@intrinsic  # type: ignore[untyped-decorator]
def numbers_of(_typing: Any, lanes: Any) -> Any:
    """A pointer to lanes as one to their numbers."""

    def generate(_context: Any, builder: Any, _signature: Any, operands: Any) -> Any:
        return builder.bitcast(operands[0], ir.DoubleType().as_pointer())

    return types.CPointer(types.float64)(lanes), generate


@intrinsic  # type: ignore[untyped-decorator]
def at(_typing: Any, pointer: Any, offset: Any) -> Any:
    """The pointer moved on by so many entries."""
    return pointer(pointer, types.intp), lambda _c, builder, _s, both: builder.gep(
        both[0], both[1:]
    )
