"""A linear model in innovation form, and changes of its states and poles."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import linalg

from tautnet.arrays import Array

# Whitening leaves alone what has less than this part of the largest state's variance.
_FAINTEST = 1e-8
_ROUNDING = 1e-14

Poles = NDArray[Any]


@dataclass(frozen=True)
class LinearSystem:
    """``dx/dt = A x + B [u; 1]`` and ``y = C x + D [u; 1]``, with time in samples, and a gain K."""

    A: Array
    B: Array
    C: Array
    D: Array
    K: Array

    @classmethod
    def of(cls, weights: Array, states: int, outputs: int, pace: float) -> "LinearSystem":
        """From a linear network's weights and gain. A sample lasts ``pace`` of its time."""
        matrix = weights[: -states * outputs].reshape(states + outputs, -1)
        rate, output = pace * matrix[:states], matrix[states:]
        gain = weights[-states * outputs :].reshape(states, outputs)
        return cls(rate[:, :states], rate[:, states:], output[:, :states], output[:, states:], gain)

    def weights(self, pace: float) -> Array:
        """The inverse of ``of``."""
        rate, output = np.hstack([self.A, self.B]) / pace, np.hstack([self.C, self.D])
        return np.concatenate([rate.ravel(), output.ravel(), self.K.ravel()])

    def block(self, states: slice) -> "LinearSystem":
        """That of some states, which are not coupled to the others."""
        a, c = self.A[states, states], self.C[:, states]
        return LinearSystem(a, self.B[states], c, self.D, self.K[states])

    def beside(self, other: "LinearSystem") -> "LinearSystem":
        """With further states that add to the outputs."""
        a = np.zeros((len(self.A) + len(other.A),) * 2)
        a[: len(self.A), : len(self.A)], a[len(self.A) :, len(self.A) :] = self.A, other.A
        b, gain = np.vstack([self.B, other.B]), np.vstack([self.K, other.K])
        return LinearSystem(a, b, np.hstack([self.C, other.C]), self.D, gain)

    def moved(self, basis: Array, origin: Array) -> "LinearSystem":
        """The same model in the states z of ``x = origin + basis z``."""
        inverse, b, d = np.linalg.inv(basis), self.B.copy(), self.D.copy()
        b[:, -1] += self.A @ origin
        d[:, -1] += self.C @ origin
        return LinearSystem(
            inverse @ self.A @ basis, inverse @ b, self.C @ basis, d, inverse @ self.K
        )

    def whitening(self, covariance: Array, integrators: int, modal: bool) -> Array:
        """A basis in which the states have unit covariance, and the first ones are the outputs'.

        With ``integrators``, so many of the slowest modes come first. If ``modal``, A has blocks
        of two states, and only those within a block are uncorrelated.
        """
        variances, axes = np.linalg.eigh(covariance)
        floor = _FAINTEST * variances.max() or 1.0
        basis = axes * np.sqrt(np.maximum(variances, floor))
        if not (integrators or modal):
            return np.asarray(basis @ np.linalg.svd(self.C @ basis)[2].T)
        poles, modes = np.linalg.eig(np.linalg.solve(basis, self.A @ basis))
        order = np.lexsort((np.abs(poles), poles.imag == 0) if modal else (np.abs(poles),))
        real = np.where(poles.imag < 0, modes.imag, modes.real)[:, order]
        if not modal:
            return np.asarray(basis @ np.linalg.qr(real)[0])
        variances = np.linalg.inv(real)
        pairs = [variances[k : k + 2] @ variances[k : k + 2].T for k in range(0, len(real), 2)]
        return np.asarray(basis @ real @ linalg.block_diag(*map(np.linalg.cholesky, pairs)))

    def growth(self, euler: bool) -> float:
        """The e-folds by which the least stable mode grows in a sample."""
        poles = np.linalg.eigvals(self.A)
        return float(
            (np.log(np.abs(1 + poles) + 1e-300) if euler else poles.real).max(initial=-np.inf)
        )

    def slowed(self, growth: float, euler: bool) -> "LinearSystem":
        """With every mode that grows faster moved to this growth. The others stay."""

        def slower(poles: Poles) -> Poles:
            if not euler:
                return np.asarray(poles - np.maximum(poles.real - growth, 0))
            return np.asarray((1 + poles) / np.maximum(np.abs(1 + poles) * np.exp(-growth), 1) - 1)

        return self._with_poles(slower)

    def integrating(self, count: int) -> "LinearSystem":
        """With so many of its slowest poles moved to zero."""
        return self._with_poles(lambda poles: poles * (np.abs(poles).argsort().argsort() >= count))

    def _with_poles(self, move: Callable[[Poles], Poles]) -> "LinearSystem":
        poles, modes = np.linalg.eig(self.A)
        changes = move(poles) - poles
        if not self.K.any():
            return replace(self, A=self.A + ((modes * changes) @ np.linalg.pinv(modes)).real)
        # The predictor's own matrix, A - K C, must stay. Adding ``mode q' C`` to A moves that
        # mode's pole and no other (Brauer), and K can take it up.
        added = np.zeros(self.K.shape, dtype=complex)
        for k in np.flatnonzero(np.abs(changes) > _ROUNDING):
            now, modes = np.linalg.eig(self.A + added @ self.C)
            mode = modes[:, [np.abs(now - poles[k]).argmin()]]
            added += changes[k] * mode @ np.linalg.pinv(self.C @ mode)
        a, b = self.A + added.real @ self.C, self.B + added.real @ self.D
        return LinearSystem(a, b, self.C, self.D, self.K + added.real)
