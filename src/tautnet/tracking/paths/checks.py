"""Checks of the arguments of ``track`` and ``oscillator``."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tautnet.arrays import Array
from tautnet.errors import InputError


def numbers(name: str, value: ArrayLike) -> Array:
    """A float64 copy."""
    try:
        if np.iscomplexobj(value):
            raise TypeError("it is complex")
        return np.array(value, dtype=np.float64, order="C")
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must hold real numbers: {error}") from None


def shaped(name: str, value: ArrayLike, shape: tuple[int, ...], infinite: bool = False) -> Array:
    """A float64 array of this shape, from one of the same shape or from one number for all."""
    array = numbers(name, value)
    if array.ndim and array.shape != shape:
        raise InputError(f"{name} must be one number or have the shape {shape}, not {array.shape}")
    if np.isnan(array).any() or not (infinite or np.isfinite(array).all()):
        raise InputError(f"{name} holds a value that is not finite")
    return np.full(shape, array)


def bounds(name: str, pair: Any, shape: tuple[int, ...]) -> tuple[Array, Array]:
    """Lower and upper limits of this shape. None stands for no limit."""
    try:
        low, high = (None, None) if pair is None else pair
    except (TypeError, ValueError):
        raise InputError(f"{name} must be a pair (lower, upper), not {pair!r}") from None
    lower = shaped(name, -np.inf if low is None else low, shape, infinite=True)
    upper = shaped(name, np.inf if high is None else high, shape, infinite=True)
    if (lower > upper).any() or (lower == np.inf).any() or (upper == -np.inf).any():
        raise InputError(f"{name} leaves no room: a lower limit lies above its upper limit")
    return lower, upper
