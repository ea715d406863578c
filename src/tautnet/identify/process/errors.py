"""The one-step errors of one output's process model, and Levenberg-Marquardt on them."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tautnet.arrays import Array, Indices
from tautnet.compiled import kernel
from tautnet.identify.process import form
from tautnet.identify.process.form import FIRST_PATH, Paths
from tautnet.training.objective import EXACT

# In standard errors. With 0, the gain's 95% interval held the truth in 86% of simulated records.
_CAUTION = 1.5
_DIFFERENCE = 1e-6
_ITERATIONS, _GAIN = 40, 0.02  # a fit ends once a step gains less than this in twice the likelihood
# A lag starts within the inputs' reach. Otherwise its first state could pass a drift off as plant.
_START_PRECISION, _VAGUE = 0.3, 1e-8


@kernel
def _errors(
    u: Array, y: Array, edges: Indices, wholes: Indices, paths: Array, rest: Array, x: Array
) -> Array:
    """(rows, points), and zero where y is NaN.

    ``paths`` (inputs, 6, points) has the recursions and the gain. ``rest`` (7, points) has the
    polynomials, the offset, the ramp and y's factor. ``x`` (runs, 2 inputs + 2, points) holds each
    run's first states, and is overwritten.
    """
    m, points = u.shape[1], x.shape[2]
    out, e = np.zeros((len(y), points)), np.zeros(points)
    for run in range(len(x)):
        first, z = edges[run], x[run]
        for k in range(first, edges[run + 1]):
            seen = not math.isnan(y[k])
            for c in range(points):
                e[c] = rest[6, c] * y[k] - rest[4, c] - rest[5, c] * (k - first) - z[2 * m, c]
            for i in range(m):
                late, own = k - wholes[i], paths[i]
                u0, u1 = u[max(late, first), i], u[max(late - 1, first), i]
                u2 = u[max(late - 2, first), i]
                for c in range(points):
                    e[c] -= own[5, c] * z[i, c]
                    rise = own[1, c] * z[m + i, c] + own[2, c] * u0 + own[3, c] * u1
                    z[m + i, c] = rise + own[4, c] * u2
                    z[i, c] = own[0, c] * z[i, c] + z[m + i, c]
            for c in range(points):
                out[k, c] = new = e[c] if seen else 0.0
                v = z[2 * m, c] + new
                z[2 * m, c] = z[2 * m + 1, c] - rest[0, c] * v + rest[2, c] * new
                z[2 * m + 1, c] = rest[3, c] * new - rest[1, c] * v
            # What decays without end would become denormal, and slow.
            for i in range(2 * m + 2 if k % 16 == 0 else 0):
                for c in range(points):
                    z[i, c] *= abs(z[i, c]) > 1e-100
    return out


class Fitted(NamedTuple):
    """A model at its best.

    Attributes:
        cost: Twice the negative log-likelihood, but for a constant.
        covariance: Of all the parameters. It is zero for those that are fixed.
    """

    paths: Paths
    cost: float
    covariance: Array


class Errors:
    """One output on some runs, given as inputs (rows, inputs) and an output with NaN in its gaps.

    Attributes:
        count: The number of measured values.
        duration: The rows of the longest run.
    """

    def __init__(self, runs: Sequence[tuple[Array, Array]], skipped: int, drifts: bool) -> None:
        """The ``skipped`` first rows of a run have causes that were not logged.

        Where the record ``drifts``, nothing but a random walk may be slow.
        """
        self._drifts = drifts
        self._edges = np.cumsum([0, *(len(y) for _, y in runs)])
        self._u = np.ascontiguousarray(np.vstack([u for u, _ in runs]))
        self._y = np.concatenate([y for _, y in runs])
        for first, (_, y) in zip(self._edges, runs, strict=False):
            self._y[first:][: min(skipped, len(y) // 2)] = np.nan
        self.count = max(int(np.sum(~np.isnan(self._y))), 1)
        self.duration = max(len(y) for _, y in runs)

    def _products(self, paths: Paths, starts: Array, wholes: Indices) -> Array:
        """(runs, c, c) of the errors, their slopes by the parameters, and those by the starts."""
        free, size = np.flatnonzero(paths.fitted), starts.shape[1]
        values = np.array(paths.values)[:, None].repeat(1 + len(free) + size, axis=1)
        values[free, 1 + np.arange(len(free))] += _DIFFERENCE
        each = form.recursions(values, paths.integrates, wholes)
        each = np.concatenate([each, values[FIRST_PATH :: form.EACH, None]], axis=1)
        rest = np.vstack([form.polynomials(values), values[:2], np.ones(values.shape[1])])
        x = starts[..., None].repeat(values.shape[1], axis=2)
        each[:, 2:5, -size:], rest[4:, -size:], x[..., -size:] = 0.0, 0.0, np.eye(size)
        out = _errors(self._u, self._y, self._edges, wholes, each, rest, x)
        out[:, 1:-size] = (out[:, 1:-size] - out[:, :1]) / _DIFFERENCE
        return np.array([own.T @ own for own in np.split(out, self._edges[1:-1])])

    def _limits(self, inputs: int) -> tuple[Array, Array, Array]:
        """The parameters' bounds, and how far each may be off if the record says nothing of it."""
        lag, decays = (1 / 16, 100) if self._drifts else (10, 20)
        slow, longest = max(1 - decays / self.duration, 0.5), math.log(lag * self.duration)
        lower = [-np.inf, -np.inf, -0.999, -slow, -0.999, -0.999, *[-np.inf, -3, -3, 0] * inputs]
        upper = [np.inf, np.inf, 1, slow, 0.999, 0.999]
        upper += [np.inf, longest, longest, self.duration / 2] * inputs
        vague = [1e3, 1, 1, 1, 1, 1, *[1e3, 3, 3, self.duration / 4] * inputs]
        return np.array(lower), np.array(upper), np.array(vague)

    def cautious(self, best: Fitted) -> Fitted:
        """With the covariance under a disturbance that is somewhat slower.

        The paths take up part of a slow disturbance, so its fit errs on the fast side.
        """
        values, column = np.array(best.paths.values), best.covariance[form.D1]
        noise = np.arange(form.D1, FIRST_PATH)
        if column[form.D1] > 0:
            values[noise] += _CAUTION * column[noise] / column[form.D1] ** 0.5
        elif not best.paths.order:
            pole = max(1 - 10 / self.duration, 0.5)
            values[[form.D1, form.C1]] = (
                pole,
                pole - _CAUTION * np.sqrt(2 * (1 - pole) / self.count),
            )
        values[noise] = np.clip(values[noise], *(ends[noise] for ends in self._limits(0)[:2]))
        slower = best.paths.changed({}, dict(zip(noise.tolist(), values[noise], strict=True)))
        covariance = self.fitted(slower, best.paths.wholes).covariance
        gains = slice(FIRST_PATH, None, form.EACH)
        wider = covariance.diagonal()[gains].sum() > best.covariance.diagonal()[gains].sum()
        return best._replace(covariance=covariance) if wider else best

    def fitted(self, paths: Paths, wholes: Indices | None = None) -> Fitted:
        """The nearest optimum. With ``wholes``, the dead times stay near so many samples."""
        m, free = len(paths.integrates), np.flatnonzero(paths.fitted)
        lower, upper, vague = (part[free] for part in self._limits(m))
        if wholes is not None:
            dead = free >= FIRST_PATH
            dead &= (free - FIRST_PATH) % form.EACH == form.DEAD
            near = wholes[(free[dead] - FIRST_PATH) // form.EACH]
            lower[dead], upper[dead] = np.maximum(near - 1, 0), near + 2
        lagging = np.where(paths.integrates, _VAGUE, _START_PRECISION)
        precision = np.r_[lagging, np.full(m + 2, _START_PRECISION)]

        def judged(paths: Paths, starts: Array) -> tuple[float, Array, float]:
            products = self._products(paths, starts, paths.wholes if wholes is None else wholes)
            variance = products[:, 0, 0].sum() / self.count + EXACT**2
            cost = self.count * np.log(variance) + np.sum(precision * starts**2)
            return float(np.nan_to_num(cost, nan=np.inf)), products / variance, variance

        starts, q, damping = np.zeros((len(self._edges) - 1, 2 * m + 2)), len(free), 1e-4
        cost, products, _ = judged(paths, starts)
        for _ in range(_ITERATIONS):
            across, own = products[:, -2 * m - 2 :, : q + 1].copy(), products[:, q + 1 :, q + 1 :]
            across[..., 0] += precision * starts
            ridge = np.diag(precision) + 1e-12 * own * np.eye(2 * m + 2)
            solved = np.linalg.solve(own + ridge, across)
            left = (products[:, : q + 1, : q + 1] - across.transpose(0, 2, 1) @ solved).sum(axis=0)
            values, slope = np.array(paths.values), left[1:, 0]
            curvature = left[1:, 1:] + np.diag(vague**-2.0 + 1e-12 * np.abs(left.diagonal()[1:]))
            held = 1e30 * (values[free] == np.where(slope > 0, lower, upper))
            step = -np.linalg.solve(
                curvature + np.diag(damping * curvature.diagonal() + held), slope
            )
            step = np.clip(values[free] + step, lower, upper) - values[free]
            values[free] = np.clip(values[free] + step, lower, upper)
            moved = starts - solved @ np.r_[1.0, step]
            reached, new, _ = judged(paths.at(values), moved)
            gain = cost - reached
            if gain > 0:
                paths, starts, cost, products = paths.at(values), moved, reached, new
            if abs(gain) < _GAIN or damping > 1e3:
                break
            damping *= 0.2 if gain > 0 else 10.0
        covariance = np.zeros((len(paths.values),) * 2)
        covariance[free[:, None], free] = np.linalg.inv(curvature)
        return Fitted(paths, cost, covariance)
