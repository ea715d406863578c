"""Dense algebra on C-contiguous arrays. Numba's array expressions take far longer to compile."""

from typing import Any

import numpy as np
from llvmlite import binding
from numba import types
from numba.extending import get_cython_function_address, overload

from tautnet.arrays import Array
from tautnet.compiled import inlined, kernel
from tautnet.compiled.lanes import Pointer, at, entries_of
from tautnet.compiled.rows import add_row, set_row

_LOWER, _NO = ord("L"), ord("N")


def _external(library: str, name: str, *arguments: Any) -> Any:
    """Cached kernels find a routine by name, as its address differs between processes."""
    address = get_cython_function_address(f"scipy.linalg.cython_{library}", name)
    binding.add_symbol(f"tautnet_{name}", address)
    return types.ExternalFunction(f"tautnet_{name}", types.void(*arguments))


# Low bytes come first, so 64-bit words also serve as letters and as LAPACK's 32-bit integers.
_I, _D = types.CPointer(types.int64), types.CPointer(types.float64)
_dposv = _external("lapack", "dposv", _I, _I, _I, _D, _I, _D, _I, _I)
_dsyrk = _external("blas", "dsyrk", _I, _I, _I, _I, _D, _D, _I, _D, _D, _I)


@kernel
def dot(a: Array, b: Array) -> float:
    """The inner product."""
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@kernel
def magnitude(factors: Array, x: Array) -> float:
    """The sum of ``factors |x|``."""
    total = 0.0
    for i in range(len(x)):
        total += factors[i] * abs(x[i])
    return total


@kernel
def assign(target: Array, source: Array) -> None:
    """Copy an array of the same shape."""
    set_row(entries_of(target), target.size, 1.0, entries_of(source))


def moved(x: Array, share: float, step: Array) -> Array:
    """``x + share step``."""
    return x + share * step


@overload(moved)  # type: ignore[untyped-decorator]
def _moved(x: Any, share: Any, step: Any) -> Any:
    def compiled(x: Any, share: Any, step: Any) -> Any:
        result = np.empty(x.shape)
        assign(result, x)
        add_row(entries_of(result), x.size, share, entries_of(step))
        return result

    return compiled


@inlined
def zeros(rows: int, columns: int) -> Array:
    """A matrix of zeros."""
    matrix = np.empty((rows, columns))
    for i in range(rows * columns):
        entries_of(matrix)[i] = 0.0
    return matrix


@inlined
def add_squares(gram: Array, rows: Pointer, count: int, pitch: int) -> None:
    """Add ``Z'Z`` to a symmetric matrix, for so many rows of Z that lie ``pitch`` apart."""
    size, words, one = len(gram), np.empty(5, np.int64), np.empty(1)
    words[0], words[1], words[2], words[3], words[4], one[0] = _LOWER, _NO, size, count, pitch, 1.0
    w, g = entries_of(words), entries_of(gram)
    _dsyrk(
        words.ctypes,
        at(w, 1),
        at(w, 2),
        at(w, 3),
        one.ctypes,
        rows,
        at(w, 4),
        one.ctypes,
        g,
        at(w, 2),
    )
    for i in range(size):
        for j in range(i):
            g[i * size + j] = g[j * size + i]


@kernel
def solve_definite(matrix: Array, right: Array) -> bool:
    """Replace ``right`` by ``matrix^-1 right``, and the C-contiguous matrix by its factor.

    Returns whether the matrix is positive definite. ``np.linalg.cholesky`` would raise instead, and
    a kernel that raises leaks its arrays.
    """
    words = np.empty(4, np.int64)
    words[0], words[1], words[2], words[3] = _LOWER, len(right), 1, 0
    w = entries_of(words)
    _dposv(
        w, at(w, 1), at(w, 2), entries_of(matrix), at(w, 1), entries_of(right), at(w, 1), at(w, 3)
    )
    return bool(words[3] == 0)
