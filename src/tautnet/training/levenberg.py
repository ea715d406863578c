"""Levenberg-Marquardt in lock-step. Each member has its own damping, and stops on its own.

What a lane does never depends on another, unless they share a member. Steps carry geodesic
acceleration (Transtrum and Sethna). With v the plain step, the residuals bend by
``b = r(x + v) - r(x) - J v``, and the correction that solves ``(J'J + damping) c = -J'b`` follows
the long curved valleys of a network's cost. It takes one more run, and saves most iterations.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from tautnet.arrays import Array
from tautnet.compiled.lanes import LANES, aligned, in_lanes
from tautnet.training import algebra
from tautnet.training.batch import MOST_MEMBERS, Sweep
from tautnet.training.objective import EXACT, Mask, Misfit, Objective, Reached, Watch

# The bend is measured over this part of the step, where third-order terms are still small.
_PROBE = 0.1
# A step is shortened until its correction is no longer than this part of it.
_MOST_CORRECTION = 0.75
# Dampings tried in an iteration, and the factor between them.
_TRIES, _RAISE = 3, 4.0
# Training has settled when so many iterations together gain less than its tolerance.
_SETTLING = 4
# The Gram matrix comes from about this many rows for each unknown, and from a span's first rows,
# which alone show its initial state. The gradient is always exact.
_ROWS_PER_UNKNOWN, _FIRST_ROWS = 8, 8
_LEAST_PRECISION = 1e-3  # of a weight that has no decay
_HELD = 1e30  # the damping of a weight that its gradient presses against a bound


class _GaussNewton:
    """The local model, and steps from it."""

    def __init__(self, objective: Objective) -> None:
        self._of, network, spans = objective, objective.batch.network, objective.spans
        n, p, columns = network.states, network.outputs, len(objective.trained) + network.states
        abrupt = 3 if objective.corrected else 1  # a predictor's rows differ more in size
        # A single member's segments run side by side, so more of their rows cost no more.
        spread = min(len(objective.data.members[0]), MOST_MEMBERS) if objective.data.shared else 1
        self._sampling = self._sample(_ROWS_PER_UNKNOWN * columns * abrupt * spread / p)
        self._sampled = np.flatnonzero(self._sampling)
        self._edges = p * np.searchsorted(self._sampled, [*spans[:, 0], spans[-1, 1]])
        width = algebra.padded(columns)
        self._rows = aligned(self._edges[-1], width)
        self._gram, self._factor = aligned(columns, width), aligned(columns, width)
        self._borders, self._border_factors = (aligned(len(spans), n, width) for _ in range(2))
        self._weighting, self._probe = (
            in_lanes(objective.data.weighting),
            objective.batch.room(),
        )
        self._diagonal, self._plain, self._near, self._bend = aligned(4, len(objective.x0))
        self._change = aligned(len(self._sampled), p)

    def _sample(self, wanted: float) -> Array:
        """(rows,) each row's factor in the Gram matrix. The golden ratio beats with no period."""
        data = self._of.data
        share = min(wanted / max(data.counts.max(), 1), 1.0)
        sampling = np.zeros(len(data.steps))
        for first, last in self._of.spans:
            rows = first + np.flatnonzero(data.weighting[first:last].any(axis=(1, 2)))
            sampling[rows] = (np.arange(len(rows)) * 0.6180339887 % 1 < share) / share**0.5
            sampling[rows[:_FIRST_ROWS]] = 1.0
        return sampling

    def linearize(self, x: Array, run: Sweep, deviations: Array) -> None:
        of, q = self._of, len(self._of.trained)
        self._x, self._errors = x, run.errors[self._sampled]
        np.divide(of.data.weighting, deviations, out=self._weighting)
        self._gradient, penalty = of.prior_gradient(x)
        of.add_derivatives(x, run, self._weighting, self._sampling, self._rows, self._gradient)
        self._gram[:] = 0.0
        algebra.add_gram(self._rows, self._edges, self._gram, self._borders)
        if penalty is not None:
            rows = penalty.transpose(2, 0, 1)
            self._gram[:q, :q] += (rows.transpose(0, 2, 1) @ rows).T * of.parts[0]
        self._weights = self._weighting[self._sampled] * self._sampling[self._sampled, None, None]

    def step(self, damping: Array) -> tuple[Array, Array, Array]:
        """Where a step ends, its predicted decrease, and the share of it that its bend allows."""
        of, x = self._of, self._x
        diagonal = np.add(of.precision, damping, out=self._diagonal)
        if of.bounds:
            pressed = np.where(of.data.total(self._gradient) > 0, *of.bounds)
            diagonal[x == pressed] = _HELD
        self._factor[:], self._border_factors[:] = self._gram, self._borders
        algebra.factor(self._factor, self._border_factors, diagonal, of.data.shared)
        plain = self._solved(np.negative(self._gradient, out=self._plain))
        length = self._dot(plain * of.parts, plain)
        predicted = damping * length - self._dot(plain, self._gradient)
        probe = self._within(np.add(x, _PROBE * plain, out=self._near))
        errors = of.run(probe, self._probe).errors
        np.multiply(errors[self._sampled] - self._errors, self._weights, out=self._change)
        probe -= x
        self._bend[:], n = 0.0, of.batch.network.states
        algebra.add_bend(self._rows, self._edges, n, probe, self._change, self._bend)
        correction = self._solved(self._bend) / -(_PROBE**2)
        bent = self._dot(correction * of.parts, correction)
        share = np.fmin(_MOST_CORRECTION * np.sqrt(length / bent), 1.0)
        reached = self._within(in_lanes(x + share * (plain + share * correction)))
        return reached, predicted * share * (2 - share), share

    def draws(self, count: int) -> Array:
        """(count, unknowns) whose covariance is the inverse of the curvature."""
        of, rng, found = self._of, np.random.default_rng(0), aligned(count, len(self._x))
        precision = np.add(of.precision, _LEAST_PRECISION, out=self._diagonal)
        self._factor[:], self._border_factors[:] = self._gram, self._borders
        algebra.factor(self._factor, self._border_factors, precision, of.data.shared)
        self._near[:], n = 0.0, of.batch.network.states
        for one in found:
            one[:] = np.sqrt(precision * of.parts) * rng.normal(size=one.shape)
            self._change[:] = rng.normal(size=self._change.shape)
            algebra.add_bend(self._rows, self._edges, n, self._near, self._change, one)
            self._solved(one)
        return found

    def _solved(self, right: Array) -> Array:
        algebra.substitute(self._factor, self._border_factors, right, self._of.data.shared)
        return right

    def _dot(self, a: Array, b: Array) -> Array:
        return self._of.data.total((a * b).sum(axis=0))

    def _within(self, x: Array) -> Array:
        return np.clip(x, *self._of.bounds, out=x) if self._of.bounds else x


def levenberg_marquardt(
    objective: Objective,
    iterations: int,
    tolerance: float,
    dampings: Sequence[float] | None = None,
    watch: Watch | None = None,
) -> list[Reached]:
    """Train until the errors' relative gain is below ``tolerance`` for every member."""
    with np.errstate(all="ignore"):
        descent = _Descent(
            objective, np.inf if dampings is None else objective.data.by_lane(dampings)
        )
        for _ in range(iterations):
            if descent.settled.all():
                break
            descent.advance(tolerance)
            if objective.show(watch, *descent.progress()):
                break
        return objective.reached(descent.x, *descent.progress())


def posterior_draws(objective: Objective, count: int) -> Array:
    """(count, trained weights, lanes) how far off they may be, if the errors are independent."""
    with np.errstate(all="ignore"):
        model, x = _GaussNewton(objective), objective.x0
        run = objective.run(x, objective.batch.room())
        model.linearize(x, run, objective.deviations(objective.misfit(x, run)))
        return model.draws(count)[:, : len(objective.trained)]


class _Descent:
    def __init__(self, objective: Objective, damping: Array | float) -> None:
        self._of, self.x = objective, objective.x0
        self._run, self._tried = objective.batch.room(), objective.batch.room()
        self._misfit = objective.misfit(self.x, objective.run(self.x, self._run))
        self._growth = objective.growth(self.x, self._run)
        self._count = objective.data.counts.sum(axis=0)
        # A damping near the cost itself allows first steps of about one in the weights.
        self._damping = np.fmin(damping, self._count)
        self._gains = [np.full(LANES, np.inf)] * _SETTLING
        self.settled = ~(self._misfit.squares.sum(axis=0) < np.inf) | (self._count == 0)

    @cached_property
    def _model(self) -> _GaussNewton:
        """Its matrices are large, and a caller may only want to know where training stands."""
        return _GaussNewton(self._of)

    def advance(self, tolerance: float) -> None:
        of, deviations = self._of, self._of.deviations(self._misfit)
        self._model.linearize(self.x, self._run, deviations)
        before, waiting = self._misfit.cost(deviations), ~self.settled
        for _ in range(_TRIES):
            x, predicted, share = self._model.step(self._damping)
            if (waiting & (predicted > 0)).any():
                misfit = of.misfit(x, of.run(x, self._tried))
                growth = of.growth(x, self._tried)
                ratio = (before - misfit.cost(deviations)) / predicted
                better = waiting & (predicted > 0) & (ratio > 0)
                better &= growth <= np.maximum(self._growth, 1.0)
                self._accept(better, x, misfit, growth)
                nielsen = np.maximum(1 / 3, 1 - (2 * np.minimum(ratio, 1) - 1) ** 3)
                self._damping = np.where(better, self._damping * nielsen / share, self._damping)
                waiting &= ~better
            self._damping = np.where(waiting, self._damping * _RAISE, self._damping)
            if not waiting.any():
                break
        gain = (before - self._misfit.cost(deviations)) / np.minimum(before, self._count) / 2
        self._gains = [*self._gains[1:], gain]
        # Steps that are small only because the damping is high grow as it falls.
        flat = (sum(self._gains) < tolerance) & (gain <= self._gains[-2])
        self.settled |= flat | (of.noise(self._misfit).max(axis=0) < EXACT / 10)

    def _accept(self, better: Mask, x: Array, misfit: Misfit, growth: Array) -> None:
        if not better.any():
            return
        for lane in np.flatnonzero(~better).tolist():
            for new, old in zip((x, *self._tried), (self.x, *self._run), strict=True):
                new[..., lane] = old[..., lane]
        self.x, self._run, self._tried = x, self._tried, self._run
        pairs = zip(misfit, self._misfit, strict=True)
        self._misfit = Misfit(*(np.where(better, new, old) for new, old in pairs))
        self._growth = np.where(better, growth, self._growth)

    def progress(self) -> tuple[Array, Array, Mask]:
        return self._of.noise(self._misfit), self._damping, self.settled
