"""A linear model in innovation form, and changes of its states and poles."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg

from tautnet.arrays import Array

# Whitening leaves alone what has less than this part of the largest state's variance.
_FAINTEST = 1e-8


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
        return float((np.log(np.abs(1 + poles) + 1e-300) if euler else poles.real).max())

    def slowed(self, growth: float, euler: bool) -> "LinearSystem":
        """With every mode that grows faster moved to this growth. The others stay."""
        poles, modes = np.linalg.eig(self.A)
        if euler:
            moved = (1 + poles) / np.maximum(np.abs(1 + poles) * np.exp(-growth), 1) - 1
        else:
            moved = poles - np.maximum(poles.real - growth, 0)
        change = ((modes * (moved - poles)) @ np.linalg.pinv(modes)).real
        # A predictor runs by A - K C, so its gain takes up as much of the change as it can.
        gain = self.K + change @ np.linalg.pinv(self.C) if self.K.any() else self.K
        return replace(self, A=self.A + change, K=gain)
