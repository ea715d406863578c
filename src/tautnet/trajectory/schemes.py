"""Integration schemes, as data.

Every scheme is a mono-implicit Runge-Kutta method. Over a step h from ``start`` to ``end``::

    X_i = (1 - blend_i) start + blend_i end + h sum_{j<i} coupling_ij K_j
    K_i = rate(X_i, u(t + node_i h))
    end = start + h sum_i quadrature_i K_i

With ``blend`` zero the scheme is explicit. Otherwise it is a collocation scheme, whose stages
are still explicit once both ends are unknowns, as in the simultaneous formulation.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tautnet.arrays import Array

# The columns of ``Scheme.table`` after the coupling, counted from the right.
BLEND, QUADRATURE = -2, -1


@dataclass(frozen=True)
class Scheme:
    """One scheme. Row i of ``coupling`` has i entries."""

    name: str
    order: int
    coupling: tuple[tuple[float, ...], ...]
    blend: tuple[float, ...]
    quadrature: tuple[float, ...]

    def __post_init__(self) -> None:
        if [len(row) for row in self.coupling] != list(range(len(self.quadrature))):
            raise ValueError(f"{self.name}: a stage may use only the stages before it")
        for power in range(self.order):
            if not np.isclose(self.nodes**power @ self.quadrature, 1 / (power + 1)):
                raise ValueError(f"{self.name} does not integrate t^{power} exactly")

    @cached_property
    def explicit(self) -> bool:
        """Whether a step can be taken without knowing its end."""
        return not any(self.blend)

    @cached_property
    def nodes(self) -> Array:
        """Where in the step each stage lies, from 0 to 1."""
        return np.array([sum(row) + b for row, b in zip(self.coupling, self.blend, strict=True)])

    @cached_property
    def table(self) -> Array:
        """The scheme as kernels read it: (stages, stages + 2)."""
        stages = len(self.quadrature)
        table = np.zeros((stages, stages + 2))
        for i, row in enumerate(self.coupling):
            table[i, :i] = row
        table[:, BLEND], table[:, QUADRATURE] = self.blend, self.quadrature
        return table


EULER = Scheme("euler", 1, ((),), (0.0,), (1.0,))
RK4 = Scheme(
    "rk4", 4, ((), (0.5,), (0.0, 0.5), (0.0, 0.0, 1.0)), (0.0,) * 4, (1 / 6, 1 / 3, 1 / 3, 1 / 6)
)
TRAPEZOID = Scheme("trapezoid", 2, ((), (0.0,)), (0.0, 1.0), (0.5, 0.5))
HERMITE_SIMPSON = Scheme(
    "hermite-simpson", 4, ((), (0.0,), (1 / 8, -1 / 8)), (0.0, 1.0, 0.5), (1 / 6, 1 / 6, 2 / 3)
)

SCHEMES = {scheme.name: scheme for scheme in (EULER, RK4, TRAPEZOID, HERMITE_SIMPSON)}

# How an input moves between two samples.
INTERPOLATIONS = ("hold", "linear")


def stage_inputs(scheme: Scheme, inputs: Array, interpolation: str) -> Array:
    """The input at every stage of every step: (stages, steps, inputs) from (steps + 1, inputs)."""
    nodes = scheme.nodes * (interpolation == "linear")
    return np.ascontiguousarray(inputs[:-1] + nodes[:, None, None] * np.diff(inputs, axis=0))
