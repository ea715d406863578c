"""Row operations for kernels, on pointers and in whole vector registers.

Rows here hold a few dozen numbers. On those, the checks and remainders of a compiler's own
vectorised loop cost several times the arithmetic, so the loops are written out::

    set_row(target, width, factor, source)                   target = factor source
    set_sum(target, width, factors, source, count, pitch)    target = sum factors[j] source_j

where ``source_j`` begins ``j * pitch`` numbers after ``source``, for j below ``count``. ``add_row``
and ``add_sum`` add to the target instead.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from tautnet.compiled.boxes import shared

_BLOCKS = (8, 4, 1)  # LLVM splits a vector on processors with narrower registers
_ROW = types.CPointer(types.float64)


@shared
def padded(columns: int) -> int:
    """The least width that holds this many columns, and leaves no single numbers over."""
    return -(-columns // _BLOCKS[1]) * _BLOCKS[1]


def _emit(
    builder: Any, adds: bool, target: Any, width: Any, factors: Any, source: Any, *sums: Any
) -> None:
    done = width.type(0)
    for size in _BLOCKS:
        vector = ir.VectorType(ir.DoubleType(), size)

        def place(row: Any, offset: Any, vector: Any = vector) -> Any:
            return builder.bitcast(builder.gep(row, [offset]), vector.as_pointer())

        def accumulate(total: Any, factor: Any, offset: Any, vector: Any = vector) -> None:
            spread = ir.Constant(vector, None)
            for lane in range(vector.count):
                spread = builder.insert_element(spread, factor, ir.IntType(32)(lane))
            term = builder.fmul(spread, builder.load(place(source, offset), align=8))
            builder.store(builder.fadd(builder.load(total), term), total)

        end = builder.and_(width, width.type(-size))
        with cgutils.for_range_slice(builder, done, end, width.type(size)) as (column, _):
            before = builder.load(place(target, column), align=8) if adds else vector([-0.0] * size)
            total = cgutils.alloca_once_value(builder, before)
            if sums:
                with cgutils.for_range(builder, sums[0]) as loop:
                    offset = builder.add(column, builder.mul(loop.index, sums[1]))
                    accumulate(total, builder.load(builder.gep(factors, [loop.index])), offset)
            else:
                accumulate(total, factors, column)
            builder.store(builder.load(total), place(target, column), align=8)
        done = end


def _operations(adds: bool) -> tuple[Any, Any]:
    def generate(_context: Any, builder: Any, _signature: Any, operands: Any) -> None:
        _emit(builder, adds, *operands)

    row = types.void(_ROW, types.intp, types.float64, _ROW), generate
    rows = types.void(_ROW, types.intp, _ROW, _ROW, types.intp, types.intp), generate
    return intrinsic(lambda _, a, b, c, d: row), intrinsic(lambda _, a, b, c, d, e, f: rows)


set_row, set_sum = _operations(adds=False)
add_row, add_sum = _operations(adds=True)
