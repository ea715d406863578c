"""Many arrays handed to a kernel as one pointer.

Numba inspects and unpacks every array of every argument on each call. For a sweep's thirty arrays
over a short segment, that takes about as long as the sweep.
"""

from typing import Generic, TypeVar

from numba import types
from numba.experimental import structref

from tautnet.compiled import kernel

Value = TypeVar("Value")


@structref.register
class _BoxType(types.StructRef):  # type: ignore[misc]
    pass


class Box(structref.StructRefProxy, Generic[Value]):  # type: ignore[misc]
    """Only kernels can read ``value``. Its arrays share their memory with the original's."""

    value: Value


structref.define_proxy(Box, _BoxType, ["value"])


@kernel
def boxed(value: Value) -> Box[Value]:
    """The value in a box."""
    return Box(value)
