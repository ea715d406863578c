"""Fisher scoring: the likelihood's maximum by Levenberg-Marquardt, with the noise's parameters.

For errors e with variances S, the cost is ``sum e^2 / S + log S``. Half its expected curvature is
``A'A + B'B / 2``, where A is the derivative of e divided by sqrt(S), and B that of log S.
Both come from differences.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import lapack

from tautnet.arrays import Array, Indices
from tautnet.identify.physical.likelihood import Innovations, Likelihood
from tautnet.identify.physical.unknowns import Mask, Unknowns
from tautnet.optimize.levenberg import shifted_cholesky

# These balance truncation against rounding, for a forward and for a central difference.
_FORWARD, _CENTRAL = 1e-7, 1e-5
# No coordinate moves further than about this in a step.
_LONGEST = 2.0


@dataclass(frozen=True)
class Slopes:
    """The residuals (values,) ``e / sqrt(S)``, with A and B as (columns, values).

    Stretches share the columns of what is their own. ``places`` (stretches, columns) gives the
    free unknown that a column stands for in each, or -1.
    """

    here: Innovations
    residuals: Array
    of_errors: Array
    of_variances: Array
    places: Indices
    parts: list[slice]

    @classmethod
    def at(cls, likelihood: Likelihood, unknowns: Unknowns, x: Array, central: bool) -> "Slopes":
        free, shifts = unknowns.free, likelihood.blocks
        shared = np.flatnonzero(free[: shifts[0, 0]])
        entries = np.hstack(
            [np.tile(shared, (len(shifts), 1)), shifts[:, free[shifts].any(axis=0)]]
        )
        moves = np.zeros((entries.shape[1], len(x)))
        moves[np.arange(len(moves)), entries] = free[entries]
        # A parameter at a bound moves inwards only. A first state may stray, as its run clips it.
        lower, upper = np.where(unknowns.curved, unknowns.limits, [[-np.inf], [np.inf]])
        if central:
            ahead, behind = (np.clip(x + h * moves, lower, upper) for h in (_CENTRAL, -_CENTRAL))
        else:
            blocked = moves @ (x + _FORWARD > unknowns.limits[1])
            ahead, behind = x + np.where(blocked, -_FORWARD, _FORWARD)[:, None] * moves, x[None]
        widths = ((ahead - behind) * moves).sum(axis=1) / moves.sum(axis=1)
        asked = np.vstack([ahead, behind, *[x] * central])
        points = np.where(unknowns.curved, unknowns.points(asked), asked * unknowns.knees)
        errors, variances = likelihood.innovations(points, close=True)
        deviations, count = np.sqrt(variances[-1]), len(moves)

        def slopes(values: Array) -> Array:
            found = (values[:count] - values[count : count + len(behind)]) / widths[:, None]
            return np.where(np.isfinite(found), found, 0.0)

        places = np.where(free, np.cumsum(free) - 1, -1)[entries]
        pair = slopes(errors) / deviations, slopes(np.log(variances))
        here = Innovations(errors[-1:], variances[-1:])
        return cls(here, errors[-1] / deviations, *pair, places, likelihood.parts)

    @cached_property
    def _blocks(self) -> list[tuple[slice, Mask, Indices]]:
        pairs = zip(self.parts, self.places, strict=True)
        return [(part, places >= 0, places[places >= 0]) for part, places in pairs]

    def gram(self, rows: Array) -> Array:
        """``J'J`` over the free unknowns, for a J that is laid out as A."""
        total = np.zeros((self.places.max(initial=-1) + 1,) * 2)
        for part, columns, places in self._blocks:
            block = rows[columns, part]
            total[places[:, None], places] += block @ block.T
        return total

    def gradient(self) -> Array:
        """Half the cost's gradient."""
        r, total = self.residuals, np.zeros(self.places.max(initial=-1) + 1)
        for part, columns, places in self._blocks:
            own = self.of_errors[:, part] @ r[part]
            total[places] += (own + self.of_variances[:, part] @ (1 - r[part] ** 2) / 2)[columns]
        return total

    def spread(self, directions: Array) -> Array:
        """(values, count) ``A directions``, for directions (free unknowns, count)."""
        blocks = self._blocks
        return np.vstack([self.of_errors[own, part].T @ directions[at] for part, own, at in blocks])


@dataclass(frozen=True)
class _BoxedModel:
    """A quadratic model whose steps stay within ``room`` (2, unknowns)."""

    curvature: Array
    gradient: Array
    room: Array
    scale: float  # of the damping
    cost: float | None = None

    def step(self, damping: float) -> tuple[Array, float] | None:
        g = self.gradient
        factor = shifted_cholesky(self.curvature, damping * self.scale + np.abs(g) / _LONGEST)
        if factor is None:
            return None
        step = np.clip(lapack.dpotrs(factor, -g, lower=True)[0], *self.room)
        if np.abs(step).max() > 2 * _LONGEST:
            return None
        return step, -float(step @ (g + self.curvature @ step / 2))


class LogPosterior:
    """The cost with the prior, as a function of the free coordinates."""

    def __init__(self, likelihood: Likelihood, unknowns: Unknowns, point: Array) -> None:
        self._likelihood, self._unknowns, self._all = (
            likelihood,
            unknowns,
            unknowns.coordinates(point),
        )
        self.x0 = self._all[unknowns.free]
        self.mean_square = np.inf  # of the errors at the latest point

    def _whole(self, x: Array) -> Array:
        whole = self._all.copy()
        whole[self._unknowns.free] = x
        return whole

    def point(self, x: Array) -> Array:
        return self._unknowns.points(self._whole(x))

    def cost(self, x: Array) -> float:
        """Few steps are rejected, so the differences run now, beside the point itself."""
        whole = self._whole(x)
        self._slopes = Slopes.at(self._likelihood, self._unknowns, whole, central=False)
        errors = self._slopes.here.errors[0]
        self.mean_square = float(errors @ errors) / len(errors)
        return float(self._slopes.here.cost[0] + self._unknowns.penalty(whole))

    def linearize(self, x: Array) -> _BoxedModel:
        unknowns, free, slopes = self._unknowns, self._unknowns.free, self._slopes
        precision, room = unknowns.precision[free], unknowns.limits[:, free] - x
        gradient = 2 * (slopes.gradient() + precision * (x - unknowns.centre[free]))
        # With this factor, one step corrects variances that are all too small by any amount.
        excess = max(float(np.mean(slopes.residuals**2)), 1 + 1e-6)
        factor = (excess - 1) / np.log(excess)
        curvature = 2 * slopes.gram(slopes.of_errors) + factor * slopes.gram(slopes.of_variances)
        curvature += np.diag(2 * precision)
        moving = np.abs(np.where(gradient > 0, *room)) > 1e-12
        return _BoxedModel(curvature * moving * moving[:, None], gradient * moving, room, excess)
