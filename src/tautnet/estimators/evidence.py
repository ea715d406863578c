"""Weight decay chosen from the data, by MacKay's evidence rule.

The objective is loss + alpha w'w/2. With A the loss's Gauss-Newton matrix and n weights, the data
determine gamma = n - alpha trace (A + alpha I)^-1 of them. The evidence is stationary at

    alpha = noise gamma / w'w

where noise = 2 loss / (observations - gamma) in a regression, and 1 in a classification.

The weights may be sorted into kinds with a decay each, such as those that leave one input. The rule
then holds for each kind, and an input that does not matter fades out.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import lapack

from tautnet.arrays import Array, Indices
from tautnet.optimize.levenberg import shifted_cholesky

LEAST_SHIFT = 1e-14  # of the trace: above the rounding of A, so that Cholesky succeeds
LARGEST_CHANGE = 4.0  # the rule holds at a minimum; far from one, a full change can crush the fit
ALPHA_RANGE = (1e-12, 1e4)
TINY = 1e-300


@dataclass(frozen=True)
class Posterior:
    """The Gaussian approximation around some weights, with covariance noise root' root."""

    alpha: Array  # for each weight
    root: Array  # lower triangular

    @classmethod
    def around(cls, curvature: Array, alpha: Array | float) -> "Posterior":
        least = max(LEAST_SHIFT * float(np.trace(curvature)), ALPHA_RANGE[0])
        decays = np.maximum(np.full(len(curvature), least), alpha)
        while (factor := shifted_cholesky(curvature, decays)) is None and least < math.inf:
            least *= 100
            decays = np.maximum(decays, least)
        return cls(decays, lapack.dtrtri(factor, lower=True, overwrite_c=True)[0])

    @cached_property
    def shares(self) -> Array:
        """How far the data determine each weight, from 0 to 1."""
        variances: Array = np.einsum("ij,ij->j", self.root, self.root)
        return (1 - self.alpha * variances).clip(0.0)

    @property
    def determined(self) -> float:
        """gamma, the effective number of weights."""
        return float(self.shares.sum())

    def noise(self, loss: float, observations: float | None) -> float:
        """``observations`` is rows times outputs in a regression, and None in a classification."""
        return 1.0 if observations is None else 2 * loss / max(observations - self.determined, 1.0)

    def evidence(self, weights: Array, loss: float, observations: float | None) -> float:
        """The log evidence, up to a constant of the table."""
        objective = loss + 0.5 * float(self.alpha @ weights**2)
        occam = float(np.log(np.sqrt(self.alpha) * self.root.diagonal()).sum())
        if observations is None:
            return occam - objective
        return occam - 0.5 * observations * math.log(max(objective, TINY))

    def next_alpha(self, weights: Array, noise: float, kinds: Indices) -> Array:
        """The next decay of each weight. Those with one number in ``kinds`` share it."""
        squares = np.maximum(np.bincount(kinds, weights**2), TINY)
        wanted = (noise * np.bincount(kinds, self.shares) / squares)[kinds]
        near = np.clip(wanted, self.alpha / LARGEST_CHANGE, self.alpha * LARGEST_CHANGE)
        return np.asarray(np.clip(near, *ALPHA_RANGE))
