"""Row operations for kernels, in whole vector registers.

Rows here hold a few dozen numbers. On those, the checks and remainders of a compiler's own
vectorised loop cost several times the arithmetic, so rows are padded and the loop is written out.
Both arrays must be C-contiguous matrices of the same ``padded`` width.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

_LANES = 8  # LLVM splits the vector on processors with narrower registers


def padded(columns: int) -> int:
    """The least width that holds this many columns."""
    return -(-columns // _LANES) * _LANES


def _row_operation(adds: bool) -> Any:
    vector = ir.VectorType(ir.DoubleType(), _LANES)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        target, source = (
            context.make_array(signature.args[k])(context, builder, arguments[k]) for k in (0, 3)
        )
        width = builder.extract_value(target.shape, 1)
        into, out_of = (
            builder.gep(array.data, [builder.mul(row, width)])
            for array, row in ((target, arguments[1]), (source, arguments[4]))
        )
        factor = ir.Constant(vector, None)
        for lane in range(_LANES):
            factor = builder.insert_element(factor, arguments[2], ir.IntType(32)(lane))
        columns = cgutils.for_range_slice(builder, width.type(0), width, width.type(_LANES))
        with columns as (column, _):
            written, read = (
                builder.bitcast(builder.gep(row, [column]), vector.as_pointer())
                for row in (into, out_of)
            )
            value = builder.fmul(factor, builder.load(read, align=8), flags=["contract"])
            if adds:
                value = builder.fadd(builder.load(written, align=8), value, flags=["contract"])
            builder.store(value, written, align=8)

    def typed(_typing: Any, target: Any, i: Any, factor: Any, source: Any, j: Any) -> Any:
        return types.void(target, types.intp, types.float64, source, types.intp), generate

    return intrinsic(typed)


set_row = _row_operation(adds=False)  # (target, i, factor, source, j): target[i] = factor source[j]
add_row = _row_operation(adds=True)  # likewise, with +=
