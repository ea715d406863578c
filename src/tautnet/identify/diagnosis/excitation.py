"""Inputs that cannot show the dynamics, or whose effects cannot be told apart."""

from collections.abc import Sequence

import numpy as np

from tautnet.arrays import Array
from tautnet.identify.regression import least_squares, standardized

# What a sine, a ramp or the other inputs may leave of an input's spread, as noise would.
_LEFT = 0.05
_FEWEST = 20  # samples


def poor_shape(runs: Sequence[tuple[Array, Array]]) -> str | None:
    """Name one input's course, given (t, u) for each record, if all are a ramp or the same sine."""
    frequencies = []
    for t, u in runs:
        if len(u) >= _FEWEST and u.min() < u.max():
            if (frequency := _frequency(t, standardized(u))) is None:
                return None
            frequencies.append(frequency)
    if not frequencies or min(frequencies) < 0.95 * max(frequencies):
        return None
    return "one sine" if frequencies[0] else "a ramp"


def _frequency(t: Array, u: Array) -> float | None:
    """The angular frequency of a sine, 0 for a ramp, which may bend, and None for anything else."""
    span = t[-1] - t[0]
    t = (t - t[0]) / span - 0.5
    powers = np.vander(t, 3)
    if np.std(u - powers @ least_squares(powers, u)) < _LEFT:
        return 0.0
    evenly = np.interp(np.linspace(-0.5, 0.5, len(t)), t, u)
    frequency = np.abs(np.fft.rfft(evenly, 8 * len(t))).argmax() * np.pi / 4 * (1 - 1 / len(t))
    for _ in range(5):  # Gauss-Newton steps in the frequency
        waves = np.c_[np.cos(frequency * t), np.sin(frequency * t), np.ones(len(t))]
        sizes = least_squares(waves, u)
        residual = u - waves @ sizes
        if residual.std() < _LEFT:
            return float(abs(frequency) / span)
        if residual.std() > 0.5:
            break
        slope = t * (sizes[1] * waves[:, 0] - sizes[0] * waves[:, 1])
        frequency += least_squares(np.c_[waves, slope], residual)[-1]
    return None


def tied(u: Array) -> list[tuple[int, list[int]]]:
    """Each column of ``u`` that is a linear function of earlier ones, with those."""
    if len(u) < max(_FEWEST, 2 * u.shape[1]):
        return []
    scaled = standardized(u)
    # Sweeping an input out of the correlations leaves its coefficient for each of the others.
    table, free, found = scaled.T @ scaled / len(u), np.zeros(u.shape[1], bool), []
    for k in np.flatnonzero(table.diagonal() > 0.5):
        if table[k, k] < _LEFT**2:
            found.append((int(k), np.flatnonzero(free & (np.abs(table[:, k]) > _LEFT)).tolist()))
        else:
            row = table[k] / table[k, k]
            table -= np.outer(table[:, k], row)
            table[k], free[k] = row, True
    return found
