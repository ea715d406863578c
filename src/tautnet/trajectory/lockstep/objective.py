"""What lock-step training minimises, as a function of one vector in each lane.

For each network, with s an output's deviation::

    sum (weighting * error / s)^2 + sum precision * (x - centre)^2 + |penalty(weights)|^2

Unless it is given, s is the output's present RMS error. Estimating it again at each iteration
maximises the likelihood, and the prior then fades by itself as a fit becomes exact.
"""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from tautnet.arrays import Array, Indices
from tautnet.compiled.lanes import LANES, aligned, in_lanes
from tautnet.trajectory.lockstep import sweeps
from tautnet.trajectory.lockstep.cohort import Cohort, Prediction

# Errors below this part of a signal's spread are as good as none.
EXACT = 1e-7
# No output weighs more than this beside a typical one, however well it is fitted.
_MOST_WEIGHTING = 10.0
# A predictor must shrink a nudge to its state over this many rows.
_NUDGE, _NUDGED_ROWS = 1e-6, 200


class Penalty(Protocol):
    """Further residuals, of the weights (weights, lanes) alone."""

    def residuals(self, weights: Array) -> Array:
        """(count, lanes). One that is not finite rejects the step."""

    def jacobian(self, weights: Array) -> Array:
        """(count, weights, lanes)."""


@dataclass(frozen=True)
class Prior:
    """What is known beside the record. An array is (weights, lanes), or broadcasts to that.

    Attributes:
        decay: Each weight's precision about ``centre``.
        start_precision: Likewise for the initial states, about ``start_centre``.
        lower: With ``upper``, the weights' bounds.
        deviations: (outputs, lanes), if they are known.
    """

    decay: Array | float = 0.0
    centre: Array | float = 0.0
    start_precision: Array | float = 0.0
    start_centre: Array | float = 0.0
    lower: Array | float = -np.inf
    upper: Array | float = np.inf
    deviations: Array | None = None
    penalty: Penalty | None = None


class Misfit(NamedTuple):
    """Each network's squared errors (outputs, lanes), and the rest of its cost (lanes,)."""

    squares: Array
    rest: Array

    def cost(self, deviations: Array) -> Array:
        return np.asarray((self.squares / deviations**2).sum(axis=0) + self.rest)


class Likelihood:
    """x (unknowns, lanes) holds the ``trained`` weights, and then the initial states."""

    def __init__(
        self, cohort: Cohort, weights: Array, starts: Array, trained: Indices, prior: Prior
    ) -> None:
        self.cohort, self.tracks, self.trained, self.prior = cohort, cohort.tracks, trained, prior
        self._weights, self._shapes = in_lanes(weights), (weights.shape, starts.shape)
        size = cohort.network.size
        self.corrected = bool(weights[size:].any() or (trained >= size).any())
        self.x0 = self.stacked(weights, starts)
        self.precision = self.stacked(prior.decay, prior.start_precision)
        self.centre = self.stacked(prior.centre, prior.start_centre)
        self.bounds = self.stacked(prior.lower, -np.inf), self.stacked(prior.upper, np.inf)
        # Shared lanes each count their part of what concerns the weights alone.
        self.parts = self.stacked(1 / LANES if self.tracks.shared else 1.0, 1.0)
        # Rows after a span's last target need no run.
        wanted = np.flatnonzero(np.r_[True, self.tracks.weighting.any(axis=(1, 2))])
        first, last = self.tracks.spans.T
        ends = np.maximum(wanted[np.searchsorted(wanted, last, "right") - 1], first + 1)
        self.spans = np.column_stack([first, ends])
        self._squared_weighting = self.tracks.weighting**2
        self._nudged = cohort.room() if self.corrected else None

    def stacked(self, per_weight: Array | float, per_state: Array | float) -> Array:
        """A value for each entry of x."""
        weights, starts = map(np.broadcast_to, (per_weight, per_state), self._shapes)
        return in_lanes(np.vstack([weights[self.trained], starts.reshape(-1, LANES)]))

    def point(self, x: Array) -> tuple[Array, Array]:
        """The weights, which the next call overwrites, and the initial states. x is ``aligned``."""
        self._weights[self.trained] = x[: len(self.trained)]
        return self._weights, x[len(self.trained) :].reshape(self._shapes[1])

    def run(self, x: Array, into: Prediction) -> Prediction:
        return self.cohort.run(*self.point(x), self.corrected, self.spans, into)

    def misfit(self, x: Array, run: Prediction) -> Misfit:
        squares = np.einsum("tpl,tpl,tpl->pl", run.errors, run.errors, self._squared_weighting)
        rest = self.tracks.total((self.parts * self.precision * (x - self.centre) ** 2).sum(axis=0))
        if self.prior.penalty:
            rest = rest + (self.prior.penalty.residuals(self.point(x)[0]) ** 2).sum(axis=0)
        return Misfit(self.tracks.total(squares), rest)

    def noise(self, misfit: Misfit) -> Array:
        """(outputs, lanes) the RMS errors."""
        return np.asarray(np.sqrt(misfit.squares / np.maximum(self.tracks.counts, EXACT)))

    def deviations(self, misfit: Misfit) -> Array:
        if self.prior.deviations is not None:
            return self.prior.deviations
        noise = np.maximum(self.noise(misfit), EXACT / 10)
        if len(noise) == 1:
            return noise
        typical = np.exp(np.log(np.maximum(noise, noise.max(axis=0) / _MOST_WEIGHTING**2)).mean(0))
        return np.asarray(np.maximum(noise, typical / _MOST_WEIGHTING))

    def growth(self, x: Array, run: Prediction) -> Array:
        """(lanes,) the factor by which the predictor amplifies a nudge to its state.

        Left free, training finds unstable predictors whose errors cancel on its own record alone.
        """
        if self._nudged is None:
            return np.zeros(LANES)
        weights, starts = self.point(x)
        first, last = self.spans[0, 0], min(self.spans[0, 1], _NUDGED_ROWS)
        nudge = _NUDGE * np.cos(np.arange(starts.shape[1]))[:, None]
        span = np.array([[first, last]])
        self.cohort.run(weights, in_lanes(starts[:1] + nudge), True, span, self._nudged)
        gap = self._nudged.states[last - 1] - run.states[last - 1]
        squares = self.tracks.total((gap**2).sum(axis=0) * self.parts[0])
        return np.asarray(np.sqrt(squares / np.vdot(nudge, nudge)))

    def prior_gradient(self, x: Array) -> tuple[Array, Array | None]:
        """Each lane's part of half the gradient of all but the errors, and the penalty's rows."""
        gradient, rows = in_lanes(self.precision * (x - self.centre)), None
        if penalty := self.prior.penalty:
            weights = self.point(x)[0]
            rows = penalty.jacobian(weights)[:, self.trained]
            gradient[: rows.shape[1]] += np.einsum("kql,kl->ql", rows, penalty.residuals(weights))
        gradient *= self.parts
        return gradient, rows

    def gradient(self, x: Array, run: Prediction, deviations: Array) -> Array:
        """Each lane's part of half the gradient, by the adjoint."""
        gradient, weighting = aligned(len(x)), in_lanes(self.tracks.weighting / deviations)
        program, gates = self.cohort.program, self.cohort.gates(self.corrected)
        program.work[2] = 0.0
        weights = self.point(x)[0]
        sweeps.adjoint(program, weights, gates, self.spans, *run, weighting, self.trained, gradient)
        gradient += self.prior_gradient(x)[0]
        return gradient
