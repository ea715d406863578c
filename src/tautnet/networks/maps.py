"""The protocol through which a recurrent network reaches the solvers of one network.

A network is two maps of the state x and the input u, each with weights of its own::

    dx/dt = rate(x, u)        y = output(x, u)

A map supplies two kernels with the C signature below. Solvers call them by address, so a solver
is compiled and cached once, whichever network it trains::

    kernel(descriptor, weights, count, x, u, value, by_state, by_weights, scratch)

    x (count, states)    value      (count, rows)            both kernels write this
    u (count, inputs)    by_state   (count, rows, states)    only the second writes these
                         by_weights (count, rows, size)

A ``descriptor`` whose size is zero asks the second kernel to leave ``by_weights`` out.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, Protocol

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from tautnet.arrays import Array, Indices
from tautnet.compiled import callback, kernel

MapKernel = Callable[..., None]

# The entries of a map's ``descriptor``: its kernels' addresses, its sizes, and the scratch numbers
# that it needs for each sample.
VALUE, JACOBIANS, STATES, INPUTS, ROWS, SIZE, SCRATCH = range(7)

_DOUBLES = types.CPointer(types.float64)
_SIGNATURE = types.void(types.CPointer(types.int64), _DOUBLES, types.int64, *[_DOUBLES] * 6)


class Map(Protocol):
    """A function of state and input, with exact derivatives, for many samples at once."""

    @property
    def descriptor(self) -> Indices:
        """What ``map_descriptor`` returns for this map. Its addresses hold in this process only."""

    @property
    def size(self) -> int:
        """The number of weights."""


@cache
def _compile(function: MapKernel) -> Any:
    return callback(function, _SIGNATURE)


@cache
def map_descriptor(value: MapKernel, jacobians: MapKernel, *sizes: int) -> Indices:
    """Compile two kernels. ``sizes`` are states, inputs, rows, size and scratch."""
    return np.array([_compile(value).address, _compile(jacobians).address, *sizes], dtype=np.int64)


def without_weights(descriptor: Indices) -> Indices:
    """The descriptor that differentiates by the state alone, which is cheaper."""
    descriptor = descriptor.copy()
    descriptor[SIZE] = 0
    return descriptor


@intrinsic  # type: ignore[untyped-decorator]
def call(
    _typing: Any,
    address: Any,
    descriptor: Any,
    weights: Any,
    count: Any,
    x: Any,
    u: Any,
    value: Any,
    by_state: Any,
    by_weights: Any,
    scratch: Any,
) -> Any:
    """Inside a kernel, call the map kernel at ``address``. Arrays must be C-contiguous."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        passed = [
            context.make_array(kind)(context, builder, argument).data
            if isinstance(kind, types.Array)
            else argument
            for kind, argument in zip(signature.args[1:], arguments[1:], strict=True)
        ]
        function = ir.FunctionType(ir.VoidType(), [argument.type for argument in passed])
        builder.call(builder.inttoptr(arguments[0], function.as_pointer()), passed)

    arrays = (x, u, value, by_state, by_weights, scratch)
    return types.void(address, descriptor, weights, types.int64, *arrays), generate


# Samples handled by one call, few enough that a map's scratch stays in the first-level cache.
_BATCH = 64


@kernel
def evaluate_into(descriptor: Indices, weights: Array, x: Array, u: Array, value: Array) -> None:
    """Fill a map's value."""
    scratch = np.empty(_BATCH * descriptor[SCRATCH])
    for k in range(0, len(x), _BATCH):
        count = min(_BATCH, len(x) - k)
        call(
            descriptor[VALUE],
            descriptor,
            weights,
            count,
            x[k:],
            u[k:],
            value[k:],
            value,
            value,
            scratch,
        )


@kernel
def differentiate_into(
    descriptor: Indices,
    weights: Array,
    x: Array,
    u: Array,
    value: Array,
    by_state: Array,
    by_weights: Array,
) -> None:
    """Fill the first ``len(x)`` entries of a map's value and Jacobians."""
    scratch = np.empty(len(x) * descriptor[SCRATCH])
    call(
        descriptor[JACOBIANS],
        descriptor,
        weights,
        len(x),
        x,
        u,
        value,
        by_state,
        by_weights,
        scratch,
    )


def plain(*arrays: Array) -> list[Array]:
    """Kernels index raw memory, and each other array type would be compiled afresh."""
    plain = (np.ascontiguousarray(array, np.float64) for array in arrays)
    return [array if array.flags.writeable else array.copy() for array in plain]


def evaluate(function: Map, weights: Array, x: Array, u: Array) -> Array:
    """The map's value, (samples, rows)."""
    value = np.empty((len(x), function.descriptor[ROWS]))
    weights, x, u = plain(weights, x, u)
    evaluate_into(function.descriptor, weights, x, u, value)
    return value


def differentiate(function: Map, weights: Array, x: Array, u: Array) -> tuple[Array, Array, Array]:
    """The map's value and its Jacobians by state and by weights."""
    value = np.empty((len(x), function.descriptor[ROWS]))
    by_state = np.empty((*value.shape, x.shape[1]))
    by_weights = np.empty((*value.shape, function.size))
    weights, x, u = plain(weights, x, u)
    differentiate_into(function.descriptor, weights, x, u, value, by_state, by_weights)
    return value, by_state, by_weights
