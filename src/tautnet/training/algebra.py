"""Dense algebra on lanes: the Gram matrix, and the damped normal equations.

The unknowns are q weights, and then n initial states for each span. A row of the Jacobian has the
weights and its own span's state, so the normal matrix is an arrow::

    [ H   B0' B1' ]       Each span is eliminated by the Cholesky factor L of its D. With
    [ B0  D0      ]       Y = L^-1 B, that leaves H - sum Y'Y for the weights.
    [ B1      D1  ]

``gram`` holds H in its first q rows, and ``borders`` (spans, n, width) each ``[B, D]``. ``shared``
lanes are stretches of one network's record, and what is left is summed across them.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from tautnet.arrays import Array, Indices
from tautnet.compiled import kernel, routine
from tautnet.compiled.lanes import (
    VECTOR,
    Pointer,
    across,
    at,
    lanes_of,
    short_loops,
    sqrt,
)

# A tile's sums stay in registers, with room left among the 16 for its operands.
_TILE_ROWS, _TILE_COLUMNS = 3, 4
# Rows of the Jacobian in one pass over the Gram matrix. Its tiles reread them from the cache.
_DEPTH = 32


def padded(columns: int) -> int:
    """The width of a matrix with so many columns. It is odd, which spreads rows over the cache."""
    return -(-columns // _TILE_COLUMNS) * _TILE_COLUMNS + 1


def _tile(rows: int) -> Any:
    """``c[i, j] += sum_k a[k, i] b[k, j]`` on one tile. c and b have one width, and a another."""

    def generate(_context: Any, builder: Any, _signature: Any, operands: Any) -> None:
        c, a, b, width, a_width, depth = operands

        def entry(matrix: Any, row: Any, stride: Any, column: int) -> Any:
            return builder.gep(matrix, [builder.add(builder.mul(row, stride), row.type(column))])

        cells = [(i, j) for i in range(rows) for j in range(_TILE_COLUMNS)]
        homes = [entry(c, width.type(i), width, j) for i, j in cells]
        sums = [cgutils.alloca_once_value(builder, builder.load(home)) for home in homes]
        fused = cgutils.get_or_insert_function(
            builder.module,
            ir.FunctionType(VECTOR, [VECTOR] * 3),
            f"llvm.fmuladd.v{VECTOR.count}f64",
        )
        with cgutils.for_range(builder, depth) as loop:
            left = [builder.load(entry(a, loop.index, a_width, i)) for i in range(rows)]
            for j in range(_TILE_COLUMNS):
                right = builder.load(entry(b, loop.index, width, j))
                for factor, total in zip(left, sums[j::_TILE_COLUMNS], strict=True):
                    builder.store(builder.call(fused, [factor, right, builder.load(total)]), total)
        for home, total in zip(homes, sums, strict=True):
            builder.store(builder.load(total), home)

    def typed(_typing: Any, c: Any, a: Any, b: Any, width: Any, a_width: Any, depth: Any) -> Any:
        return types.void(c, a, b, *[types.intp] * 3), generate

    return intrinsic(typed)


_full_tile, _double_tile, _single_tile = _tile(_TILE_ROWS), _tile(2), _tile(1)


@routine
def add_product(
    c: Pointer, a: Pointer, b: Pointer, width: int, a_width: int, rows: int, depth: int, skew: int
) -> None:
    """``c += a' b``, in each row i at least up to column ``i + skew``."""
    short_loops()
    i = 0
    while i < rows:
        count = _TILE_ROWS if rows - i >= _TILE_ROWS else min(rows - i, 2)
        for j in range(0, min(i + count + skew, width - 1), _TILE_COLUMNS):
            corner, left, right = at(c, i * width + j), at(a, i), at(b, j)
            if count == _TILE_ROWS:
                _full_tile(corner, left, right, width, a_width, depth)
            elif count == 2:
                _double_tile(corner, left, right, width, a_width, depth)
            else:
                _single_tile(corner, left, right, width, a_width, depth)
        i += count


@kernel
def form_gram(rows: Array, edges: Indices, gram: Array, borders: Array) -> None:
    """The lower triangle of the rows' products. ``edges`` says where each span's rows start."""
    short_loops()
    size, width, n = gram.shape[0], gram.shape[1], borders.shape[1]
    total, border = lanes_of(gram), lanes_of(borders)
    for k in range(size * width):
        total[k] = 0.0
    for span in range(len(borders)):
        for first in range(edges[span], edges[span + 1], _DEPTH):
            block, depth = at(lanes_of(rows), first * width), min(_DEPTH, edges[span + 1] - first)
            add_product(total, block, block, width, width, size, depth, span - span)
        for k in range(n * width):
            border[span * n * width + k] = total[(size - n) * width + k]
            total[(size - n) * width + k] = 0.0


@routine
def _forward_substitute(lower: Pointer, width: int, count: int, x: Pointer) -> None:
    """x becomes L^-1 x. A factor's diagonal is kept inverted."""
    short_loops()
    for i in range(count):
        row, even, odd = at(lower, i * width), x[i], 0.0
        for k in range(1, i, 2):
            even -= row[k - 1] * x[k - 1]
            odd += row[k] * x[k]
        if i & 1:
            odd += row[i - 1] * x[i - 1]
        x[i] = (even - odd) * row[i]


@routine
def _back_substitute(lower: Pointer, width: int, count: int, x: Pointer) -> None:
    short_loops()
    for i in range(count - 1, -1, -1):
        value = x[i] = x[i] * lower[i * width + i]
        for k in range(i):
            x[k] -= lower[i * width + k] * value


@routine
def _cholesky(matrix: Pointer, width: int, count: int, diagonal: Pointer) -> None:
    """Factor the matrix plus a diagonal, in place. A lane that is not definite gets NaN."""
    short_loops()
    for i in range(count):
        row = at(matrix, i * width)
        _forward_substitute(matrix, width, i, row)
        pivot = row[i] + diagonal[i]
        for k in range(i):
            pivot -= row[k] * row[k]
        row[i] = 1.0 / sqrt(pivot)


@routine
def factor(gram: Array, borders: Array, diagonal: Pointer, shared: bool) -> None:
    """Of two arrows, the second becomes the factors of the first plus a diagonal."""
    short_loops()
    spans, n, width = borders.shape[1], borders.shape[2], gram.shape[2]
    q = gram.shape[1] - n
    h, negated = at(lanes_of(gram), (q + n) * width), at(lanes_of(gram), (2 * q + n) * width)
    for i in range(q):
        for j in range(i + 1):
            h[i * width + j] = lanes_of(gram)[i * width + j]
    for span in range(spans):
        y = at(lanes_of(borders), (spans + span) * n * width)
        for k in range(n * width):
            y[k] = lanes_of(borders)[span * n * width + k]
        _cholesky(at(y, q), width, n, at(diagonal, q + span * n))
        for i in range(n):
            for j in range(q):
                total = y[i * width + j]
                for k in range(i):
                    total -= y[i * width + q + k] * y[k * width + j]
                y[i * width + j] = total * y[i * width + q + i]
                negated[i * width + j] = 0.0 - y[i * width + j]
        add_product(h, negated, y, width, width, q, n, span - span)
    for i in range(q if shared else 0):
        for j in range(i + 1):
            h[i * width + j] = across(h[i * width + j])
    _cholesky(h, width, q, diagonal)


@routine
def substitute(gram: Array, borders: Array, x: Pointer, shared: bool) -> None:
    """Solve for x in place, from those factors. Shared lanes each give their part of it."""
    short_loops()
    spans, n, width = borders.shape[1], borders.shape[2], gram.shape[2]
    q = gram.shape[1] - n
    h, first = at(lanes_of(gram), (q + n) * width), at(lanes_of(borders), spans * n * width)
    for span in range(spans):
        y, own = at(first, span * n * width), at(x, q + span * n)
        _forward_substitute(at(y, q), width, n, own)
        for i in range(n):
            for j in range(q):
                x[j] -= y[i * width + j] * own[i]
    for j in range(q if shared else 0):
        x[j] = across(x[j])
    _forward_substitute(h, width, q, x)
    _back_substitute(h, width, q, x)
    for span in range(spans):
        y, own = at(first, span * n * width), at(x, q + span * n)
        for i in range(n):
            for j in range(q):
                own[i] -= y[i * width + j] * x[j]
        _back_substitute(at(y, q), width, n, own)
