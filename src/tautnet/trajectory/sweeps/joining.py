"""Joining stretches of time that were swept apart, in the notation of ``sweeper``."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from tautnet.arrays import Array


class Condensed(NamedTuple):
    """A stretch of time without its later states: ``Z'Z``, and P and S at its end."""

    gram: Array
    covariance: Array
    mean: Array


class Joint(NamedTuple):
    """The state between two stretches, which is ``mean @ z`` plus a deviation d.

    The later stretch costs ``d' curvature d + 2 d' force z``, and its end moves by ``onward d``.
    ``compliance`` is the inverse of that curvature plus the earlier stretch's ``P^-1``.
    """

    mean: Array
    force: Array
    curvature: Array
    onward: Array
    compliance: Array

    def resolve(self, z: Array, costate: Array) -> tuple[Array, Array]:
        """The state's move and costate, from z and the costate at the later stretch's end."""
        pull = self.force @ z + self.onward.T @ costate
        deviation = -self.compliance @ pull
        return self.mean @ z + deviation, pull + self.curvature @ deviation


def join(before: Condensed, after: Condensed) -> tuple[Condensed, Joint]:
    """Eliminate the state at which one stretch ends and the next begins."""
    n = len(before.mean)
    between = slice(-n, None)

    def through(matrix: Array) -> Array:
        """Columns by the state between become columns by z."""
        result = matrix.copy()
        result[:, between] = 0.0
        return result + matrix[:, between] @ before.mean

    gram, onward = through(after.gram), after.mean[:, between]
    force, curvature = gram[between].copy(), after.gram[between, between].copy()
    *_, compliance, singular = lapack.dgesv(
        np.eye(n) + before.covariance @ curvature, before.covariance
    )
    if singular:
        compliance *= np.nan  # which refuses the step
    deviation = -compliance @ force
    covariance = after.covariance + onward @ compliance @ onward.T
    whole = Condensed(
        before.gram + through(gram.T) + force.T @ deviation,
        (covariance + covariance.T) / 2,
        through(after.mean) + onward @ deviation,
    )
    return whole, Joint(before.mean, force, curvature, onward, compliance)
