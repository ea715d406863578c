"""Training every connection on one lap, under the constraint that it closes.

The unknowns are the weights and the start. The residuals are the errors at
the samples, the weights themselves, and the excess of each Floquet multiplier over a bound. Each
step keeps to the linearised constraint, and Newton's method then closes the lap again, so every
iterate is a periodic orbit: a lap that only nearly closes can fit by a slow transient.

One sweep of sensitivities gives the Jacobians of the errors and of the constraint, and the
monodromy matrix M. A multiplier with right and left eigenvectors r and l moves by ``l' dM r``,
and ``dM r`` is the change in those sensitivities when the start moves along r.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tautnet.arrays import Array
from tautnet.optimize.levenberg import NormalEquations
from tautnet.tracking.oscillators.orbit import RATE_DECAY, READ_OUT_DECAY, Orbit, close
from tautnet.trajectory.problem import Segment

# A disturbance should shrink at least this much in a lap.
_MULTIPLIER_BOUND = 0.3
_MULTIPLIER_WEIGHT = 3.0  # in units of the error aimed for
_CLOSING = 100.0  # the weight of the linearised constraint, against errors of at most 1
_CLOSED = 1e-8
_NUDGE = 1e-6


@dataclass(frozen=True)
class _Evaluation:
    orbit: Orbit
    gram: Array
    onward: Array
    multipliers: NDArray[Any]  # those over the bound, one of each conjugate pair
    right: NDArray[Any]  # their eigenvectors, in rows; complex if any multiplier is
    left: NDArray[Any]


class Lap:
    """A problem for ``levenberg_marquardt``, with ``move``. Its x is the weights and the start.

    Args:
        segment: One lap, whose squared weighting sums to about 1.
        aim: The RMS error aimed for.
    """

    def __init__(self, first: Orbit, segment: Segment, aim: float) -> None:
        network, n = first.network, first.network.states
        self._network, self._segment, self._weight = network, segment, _MULTIPLIER_WEIGHT * aim
        self._blind = replace(segment, weighting=np.zeros_like(segment.weighting))
        # W, the leaks' roots, the biases, the read-out and the start.
        counts = [n * n, n, n, network.output.size, n]
        self._decay = aim**2 * np.repeat([*[RATE_DECAY] * 3, READ_OUT_DECAY, 0.0], counts)
        self._rest = np.repeat([0.0, 1.0, 0.0, 0.0, 0.0], counts)
        self.x0 = self.move(np.r_[first.weights, first.start], 0.0)

    def orbit(self, x: Array) -> Orbit:
        """The orbit that x stands for."""
        return Orbit(self._network, *np.split(x, [self._network.size]))

    def move(self, x: Array, step: Array | float) -> Array:
        """Take a step, and close the lap again. NaN if that fails."""
        closed = close(self.orbit(x + step), self._segment, _CLOSED)
        return x * np.nan if closed is None else np.concatenate([closed.weights, closed.start])

    def cost(self, x: Array) -> float:
        """The sum of squared residuals."""
        if np.isnan(x).any():
            return np.inf
        orbit, offsets = self.orbit(x), x - self._rest
        gram, onward = orbit.sweep(self._segment)
        if not (np.isfinite(gram).all() and np.isfinite(onward).all()):
            return np.inf
        values, vectors = np.linalg.eig(onward[:, -len(onward) :])
        over = (np.abs(values) > _MULTIPLIER_BOUND) & (values.imag >= 0)
        over[np.argmin(np.abs(values - 1))] = False
        left = np.linalg.pinv(vectors)[over]
        self._at = _Evaluation(orbit, gram, onward, values[over], vectors.T[over], left)
        return float(gram[0, 0] + np.sum(self._excess() ** 2) + self._decay @ offsets**2)

    def linearize(self, x: Array) -> NormalEquations:
        """The Gauss-Newton model at the point of the latest ``cost``."""
        at, n = self._at, self._network.states
        rows = np.vstack([_CLOSING * at.onward, *self._multiplier_rows()])
        rows[:n, -n:] -= _CLOSING * np.eye(n)
        rows[n:, 0] = self._excess()
        total = at.gram + rows.T @ rows
        gradient = total[1:, 0] + self._decay * (x - self._rest)
        return NormalEquations(2 * (total[1:, 1:] + np.diag(self._decay)), 2 * gradient)

    def _excess(self) -> Array:
        return np.asarray(self._weight * (np.abs(self._at.multipliers) - _MULTIPLIER_BOUND))

    def _multiplier_rows(self) -> list[Array]:
        at = self._at

        def bend(direction: Array) -> Array | float:
            if not direction.any():
                return 0.0
            nudged = replace(at.orbit, start=at.orbit.start + _NUDGE * direction)
            return (nudged.sweep(self._blind)[1] - at.onward) / _NUDGE

        rows = []
        for value, right, left in zip(at.multipliers, at.right, at.left, strict=True):
            change = left @ (bend(right.real) + 1j * bend(right.imag))
            rows.append(self._weight * (change * abs(value) / value).real)
        return rows
