"""Geodesic acceleration for the nested formulation (Transtrum and Sethna).

A network's cost lies in long curved valleys, which straight steps must take in small pieces. With
v the Levenberg-Marquardt step, the residuals bend by ``b = r(x + v) - r(x) - J v``, and the
correction ``c`` that solves ``(J'J + damping) c = -J'b`` follows the bend. It costs one more free
run and one adjoint sweep, and saves most of the iterations.
"""

from dataclasses import dataclass

import numpy as np

from tautnet.arrays import Array
from tautnet.optimize.levenberg import NormalEquations
from tautnet.trajectory.nested.shooting import Nested
from tautnet.trajectory.problem import Replay, replay

# The bend is measured over this part of the step, where third-order terms are still small.
_PROBE = 0.1
# A correction longer than this part of the step means that the step itself is too long.
_MOST_CORRECTION = 0.75


class Accelerated(Nested):
    """The nested problem, with steps that follow the curvature of its residuals."""

    def linearize(self, x: Array) -> NormalEquations:
        """The Gauss-Newton model, whose steps carry the correction."""
        plain = super().linearize(x)
        return _Curved(plain.matrix, plain.gradient, nested=self, x=x, run=self.replay(x))


@dataclass(frozen=True, kw_only=True)
class _Curved(NormalEquations):
    nested: Nested
    x: Array
    run: Replay

    def step(self, damping: float) -> tuple[Array, float] | None:
        straight = super().step(damping)
        if straight is None:
            return None
        velocity, predicted = straight
        probe = self.x + _PROBE * velocity
        moved = replay(self.nested.problem, self.nested.point(probe))
        if moved.objective == np.inf:
            return None
        # The residuals at the probe, pulled back through the Jacobian at x.
        pulled = self.nested.pull_back(self.x, self.run, moved.outputs, probe)
        bend = (pulled - self.gradient - _PROBE * self.matrix @ velocity) / _PROBE**2
        bent = NormalEquations(self.matrix, bend).step(damping)
        if bent is None or not bent[0] @ bent[0] <= _MOST_CORRECTION**2 * (velocity @ velocity):
            return None
        return velocity + bent[0], predicted
