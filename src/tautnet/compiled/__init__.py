"""How kernels are compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.core.ccallback import CFunc

from tautnet.compiled.cache import cache_of

Function = TypeVar("Function", bound=Callable[..., Any])

# Fused multiply-adds and reordered sums vectorise loops. The other fast-math flags would let
# the compiler drop the NaN checks that detect a diverging run.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": {"contract", "reassoc"}}
# Wrappers for callers in Python and C take longer to compile than most routines do.
_INTERNAL = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}


def _compiled(function: Function, **options: Any) -> Function:
    dispatcher = numba.njit(**_OPTIONS | options)(function)
    dispatcher._cache = cache_of(function)
    return cast(Function, dispatcher)


def kernel(function: Function) -> Function:
    """Compile on first use, cache on disk, and run without the interpreter lock."""
    return _compiled(function, nogil=True, no_cfunc_wrapper=True)


def routine(function: Function) -> Function:
    """Compile a function that only kernels call, and that allocates nothing."""
    return _compiled(function, _nrt=False, **_INTERNAL)


def inlined(function: Function) -> Function:
    """Compile a piece of arithmetic into each kernel that calls it."""
    return _compiled(function, forceinline=True, **_INTERNAL)


def row_routine(function: Function) -> Function:
    """Like ``inlined``, without counting references to arrays, so it may allocate none."""
    return _compiled(function, forceinline=True, _nrt=False, **_INTERNAL)


def ordered(function: Function) -> Function:
    """Like ``inlined``, with sums in their written order."""
    return _compiled(function, forceinline=True, fastmath={"contract"})


def callback(function: Callable[..., None], signature: Any) -> Any:
    """Compile a C function, which kernels call by its ``address``."""
    compiled: Any = CFunc(function, (signature.args, signature.return_type), {}, _OPTIONS)
    compiled._cache = cache_of(function)
    compiled.compile()
    return compiled
