"""The squared error of rows that come in groups, each with a level and a gain of its own.

A group's errors e have the covariance noise * V / scale, where

    V = W^-1 + Z L L'Z',    scale = 1 + trace L L'.

W holds the rows' weights, each row of Z is (1, the fitted value), and L L' is the covariance of a
group's level and gain. The loss is scale * e'V^-1 e / 2. So what a group's rows share counts once,
and the network gains little by telling the groups apart. With C C' = I + L'Z'W Z L,

    V^-1 = W - W P P'W,    P = Z L C'^-1,

which makes the loss the plain one of targets moved by P P'W e, plus a prior on that move.
"""

import numpy as np
from scipy import sparse

from tautnet.arrays import Array
from tautnet.estimators.evidence import LARGEST_CHANGE
from tautnet.estimators.rows import Rows
from tautnet.networks.mlp import MLP
from tautnet.networks.mlp_loss import NO_WEIGHTS, Loss

VARIANCES = (1e-4, 1e4)  # of the effects, in units of the variance within a group
_TINY = 1e-12


class GroupedLoss(Loss):
    """A loss for standardised rows with ``group``. ``refitted`` learns how much groups differ.

    Attributes:
        correlation: The share of a row's noise that is its group's.
        log_determinant: That of V / scale, apart from the weights' own.
    """

    def __init__(
        self, network: MLP, rows: Rows, threads: int, fitted: Array, covariance: Array
    ) -> None:
        scale = 1 + float(np.trace(covariance))
        super().__init__(network, rows.x, rows.y, scale * rows.weight, threads=threads)
        self._rows, self._threads, self._scale = rows, threads, scale
        self._root = np.linalg.cholesky(covariance)
        self._group, count = rows.numbered()
        self._sums = sparse.csr_array((rows.weight, (self._group, np.arange(len(rows.x)))))
        z = np.stack([np.ones_like(fitted), fitted], axis=-1) @ self._root  # (rows, outputs, 2)
        factor = np.linalg.cholesky(np.eye(2) + self._summed(z[..., None] * z[..., None, :]))
        self._inverse = np.linalg.inv(factor)  # (groups, outputs, 2, 2)
        self._p = np.einsum("roij,roj->roi", self._inverse[self._group], z)
        self._count = count
        self.correlation = 1 - 1 / scale
        own = -2 * np.log(self._inverse.diagonal(axis1=2, axis2=3)).sum()
        self.log_determinant = float(own - fitted.size * np.log(scale))

    @classmethod
    def first(cls, network: MLP, rows: Rows, threads: int) -> "GroupedLoss":
        """Start by taking all that differs between the groups for their own effects.

        From the other end, a network that has learnt the groups would leave no sign of them.
        """
        within = np.mean((rows.y - rows.group_means(rows.y)) ** 2)
        level = np.clip((1 - within) / max(within, _TINY), 1.0, VARIANCES[1])
        return cls(network, rows, threads, rows.y, np.diag([level, 1.0]))

    def value(self, weights: Array) -> float:
        return 0.5 * float(self.squares(weights).sum())

    def squares(self, weights: Array) -> Array:
        """Return twice each output's loss."""
        errors, move, effects = self._split(weights)
        within = self._rows.weight @ np.square(errors - move)
        return np.asarray(self._scale * (within + np.square(effects).sum(axis=(0, 2))))

    def value_and_gradient(
        self, weights: Array, errors_at: Array = NO_WEIGHTS
    ) -> tuple[float, Array]:
        _, move, effects = self._split(errors_at if errors_at.size else weights)
        self.set_targets(self._rows.y + move)
        within, gradient = super().value_and_gradient(weights, errors_at)
        return within + 0.5 * self._scale * float(np.square(effects).sum()), gradient

    def gauss_newton(self, weights: Array) -> Array:
        shared = self._shared_jacobian(weights).reshape(-1, len(weights))
        return super().gauss_newton(weights) - shared.T @ shared

    def refitted(self, weights: Array, root: Array, noise: float) -> "GroupedLoss":
        """Apply the evidence rule to L L', given the weights' covariance noise root' root.

        The evidence is stationary where the effects' squares match what the data determine of them.
        """
        effects, inverse = self._split(weights)[2], self._inverse
        absorbed = inverse.mT @ (self._shared_jacobian(weights) @ root.T)
        determined = np.eye(2) - inverse.mT @ inverse - absorbed @ absorbed.mT
        squares = self._scale / max(noise, _TINY) * np.einsum("goi,goj->ij", effects, effects)
        whiten = _clipped(determined.sum(axis=(0, 1)), _TINY, np.inf, power=-0.5)
        change = _clipped(whiten @ squares @ whiten, 1 / LARGEST_CHANGE, LARGEST_CHANGE)
        covariance = _clipped(self._root @ change @ self._root.T, *VARIANCES)
        fitted = self.network.outputs(weights, self._rows.x)
        return GroupedLoss(self.network, self._rows, self._threads, fitted, covariance)

    def _split(self, weights: Array) -> tuple[Array, Array, Array]:
        """The errors, their groups' part of them, and the effects behind that in units of L."""
        errors = self.network.outputs(weights, self._rows.x) - self._rows.y
        shared = self._summed(self._p * errors[..., None])
        move = np.einsum("roi,roi->ro", self._p, shared[self._group])
        return errors, move, np.einsum("goji,goj->goi", self._inverse, shared)

    def _shared_jacobian(self, weights: Array) -> Array:
        """sqrt(scale) P'W J, as (groups, outputs, 2, weights)."""
        rows, outputs, _ = self._p.shape
        shares = self._p * np.sqrt(self._rows.weight)[:, None, None]
        total = np.zeros((outputs, 2 * self._count, len(weights)))
        for start, output, jacobian in self.jacobians(weights):
            block = slice(start, min(start + len(jacobian), rows))
            targets = 2 * self._group[block, None] + np.arange(2)
            starts = np.arange(0, targets.size + 1, 2)
            parts = shares[block, output].ravel(), targets.ravel(), starts
            mix = sparse.csc_array(parts, shape=(2 * self._count, len(targets)))
            total[output] += mix @ jacobian[: len(targets)]
        return total.reshape(outputs, self._count, 2, -1).swapaxes(0, 1)

    def _summed(self, values: Array) -> Array:
        """Each group's weighted sum of (rows, ...)."""
        sums = self._sums @ values.reshape(len(values), -1)
        return np.asarray(sums.reshape(-1, *values.shape[1:]))


def _clipped(matrix: Array, low: float, high: float, power: float = 1.0) -> Array:
    """A power of a symmetric matrix whose eigenvalues are first kept within bounds."""
    values, vectors = np.linalg.eigh(matrix)
    return np.asarray(vectors * values.clip(low, high) ** power @ vectors.T)
