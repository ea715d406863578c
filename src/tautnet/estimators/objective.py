"""What a network is trained on: its loss plus alpha w'w/2, for either kind of solver."""

from copy import copy
from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from tautnet.arrays import Array
from tautnet.networks.mlp_loss import Loss
from tautnet.optimize.levenberg import shifted_cholesky

LARGEST_BEND = 0.4  # a correction above this share of the step is not of second order


class Penalized:
    """The objective at the present decay, ``alpha``: one for all weights, or one for each."""

    def __init__(self, loss: Loss, alpha: Array | float) -> None:
        self.loss, self.alpha = loss, alpha
        self._latest = (np.empty(0), np.empty(0))

    def with_alpha(self, alpha: Array) -> "Penalized":
        """The same loss, with its latest curvature, at another decay."""
        other = copy(self)
        other.alpha = alpha
        return other

    def penalty(self, x: Array) -> float:
        return 0.5 * float(x.dot(self.alpha * x))

    def cost(self, x: Array) -> float:
        return self.loss.value(x) + self.penalty(x)

    def cost_and_gradient(self, x: Array) -> tuple[float, Array]:
        value, gradient = self.loss.value_and_gradient(x)
        gradient += self.alpha * x
        return value + self.penalty(x), gradient

    def curvature(self, x: Array) -> Array:
        """The loss's Gauss-Newton matrix, kept because the evidence and the next step need it."""
        if not np.array_equal(x, self._latest[0]):
            self._latest = (x, self.loss.gauss_newton(x))
        return self._latest[1]

    def linearize(self, x: Array) -> "BentSteps":
        return BentSteps(self, x, self.cost_and_gradient(x)[1])


@dataclass(frozen=True)
class BentSteps:
    """Levenberg-Marquardt steps that bend with the valley.

    The straight step p assumes that the outputs are linear in the weights. The errors found at
    x + p show by how much they are not, and a second solve with the same Jacobian and factor takes
    that part out. It costs one pass over the table, and about halves the number of iterations.
    """

    objective: Penalized
    x: Array
    gradient: Array
    cost: None = None

    def step(self, damping: float) -> tuple[Array, float] | None:
        objective, x = self.objective, self.x
        factor = shifted_cholesky(objective.curvature(x), objective.alpha + damping)
        if factor is None:
            return None
        step = lapack.dpotrs(factor, -self.gradient, lower=True)[0]
        predicted = 0.5 * float(step @ (damping * step - self.gradient))
        _, remainder = objective.loss.value_and_gradient(x, errors_at=x + step)
        remainder += objective.alpha * (x + step) + damping * step
        bend = lapack.dpotrs(factor, -remainder, lower=True)[0]
        return step + bend if bend @ bend <= LARGEST_BEND**2 * (step @ step) else step, predicted
