"""Dense algebra for kernels."""

import numpy as np
from llvmlite import binding
from numba import types
from numba.extending import get_cython_function_address

from tautnet.arrays import Array
from tautnet.compiled import kernel

# Cached kernels find LAPACK by this name, as its address differs from one process to the next.
_DPOSV = "tautnet_dposv"
binding.add_symbol(_DPOSV, get_cython_function_address("scipy.linalg.cython_lapack", "dposv"))
_dposv = types.ExternalFunction(_DPOSV, types.void(*[types.voidptr] * 8))
_LOWER = ord("L")


@kernel
def dot(a: Array, b: Array) -> float:
    """The inner product. Numba's ``@`` takes far longer to compile."""
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@kernel
def solve_definite(matrix: Array, right: Array) -> bool:
    """Replace ``right`` by ``matrix^-1 right``, and the C-contiguous matrix by its factor.

    Returns whether the matrix is positive definite. ``np.linalg.cholesky`` would raise instead, and
    a kernel that raises leaks its arrays.
    """
    # Low bytes come first, so these also serve as a letter and as LAPACK's 32-bit integers.
    words = np.empty(4, np.int64)
    words[0], words[1], words[2], words[3] = _LOWER, len(right), 1, 0
    lower, size, one, failed = words.ctypes, words[1:].ctypes, words[2:].ctypes, words[3:].ctypes
    _dposv(lower, size, one, matrix.ctypes, size, right.ctypes, size, failed)
    return bool(words[3] == 0)
