"""What lock-step training minimises, as a function of one vector in each lane.

For each member, with s an output's deviation::

    sum (weighting * error / s)^2 + sum precision * (x - centre)^2 + |penalty(weights)|^2

Unless it is given, s is the output's present RMS error. Estimating it again at each iteration
maximises the likelihood, and the prior then fades by itself as a fit becomes exact.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from tautnet.arrays import Array, Indices
from tautnet.compiled.lanes import LANES, aligned, in_lanes
from tautnet.training import steps, sweeps
from tautnet.training.algebra import padded
from tautnet.training.batch import Batch, Sweep
from tautnet.trajectory.problem import Point

Mask = NDArray[np.bool_]

# Errors below this part of a signal's spread are as good as none.
EXACT = 1e-7
# No output weighs more than this beside a typical one, however well it is fitted.
_MOST_WEIGHTING = 10.0
# A predictor must shrink a nudge to its state over this many rows.
_NUDGE, _NUDGED_ROWS = 1e-6, 200


class Penalty(Protocol):
    """Further residuals, of one member's weights alone."""

    def residuals(self, weights: Array) -> Array:
        """(count,), where the count may vary. One that is not finite rejects the step."""

    def jacobian(self, weights: Array) -> Array:
        """(count, weights)."""


@dataclass(frozen=True)
class Prior:
    """What is known of one member beside the record. A number serves every entry of an array.

    Attributes:
        decay: (weights,) each weight's precision about ``centre``.
        start_precision: (segments, states) likewise, about ``start_centre``.
        lower: With ``upper``, the weights' bounds.
        deviations: (outputs,), if they are known.
        tether: (count, weights) rows whose products with ``weights - centre`` are residuals too.
    """

    decay: Array | float = 0.0
    centre: Array | float = 0.0
    start_precision: Array | float = 0.0
    start_centre: Array | float = 0.0
    lower: Array | float = -np.inf
    upper: Array | float = np.inf
    deviations: Array | None = None
    penalty: Penalty | None = None
    tether: Array | None = None

    def residuals(self, weights: Array) -> Array:
        """Those of the penalty and of the tether."""
        tied = [] if self.tether is None else [self.tether @ (weights - self.centre)]
        return np.concatenate(tied + ([self.penalty.residuals(weights)] if self.penalty else []))

    def jacobian(self, weights: Array) -> Array:
        tied = [] if self.tether is None else [self.tether]
        return np.vstack(tied + ([self.penalty.jacobian(weights)] if self.penalty else []))


class Reached(NamedTuple):
    """Where a member's training stands.

    Attributes:
        noise: (outputs,) the RMS errors, infinite if the run diverges.
        settled: Whether more iterations would gain nothing.
    """

    point: Point
    noise: Array
    damping: float
    settled: bool


# It sees the members' RMS errors (members, outputs), their dampings and which have settled after
# each iteration, and stops training by returning True.
Watch = Callable[[Array, Array, NDArray[np.bool_]], bool]


class Misfit(NamedTuple):
    """Each member's squared errors (outputs, lanes), and the rest of its cost (lanes,)."""

    squares: Array
    rest: Array

    def cost(self, deviations: Array) -> Array:
        return np.asarray((self.squares / deviations**2).sum(axis=0) + self.rest)


class Objective:
    """x (unknowns, lanes) holds the ``trained`` weights, and then the initial states."""

    def __init__(
        self, batch: Batch, points: Sequence[Point], trained: Indices, priors: Sequence[Prior]
    ) -> None:
        self.batch, self.data, self.trained, self.priors = batch, batch.data, trained, priors
        self.points, (self._weights, starts) = points, batch.packed(points)
        self._shape, size = starts.shape, batch.network.size
        self.corrected = bool(self._weights[size:].any() or (trained >= size).any())
        self.gates, self.spans = (
            self.data.gates[: None if self.corrected else 0],
            self.data.trained_spans,
        )
        self.x0 = self._stacked([(one.weights, one.starts) for one in points])
        self.known = aligned(5, len(self.x0))
        self.precision, self.centre, lower, upper, self.parts = self.known
        self.precision[:] = self._stacked([(one.decay, one.start_precision) for one in priors])
        self.centre[:] = self._stacked([(one.centre, one.start_centre) for one in priors])
        lower[:], upper[:], self.parts[:] = -np.inf, np.inf, 1.0
        if any(np.isfinite(limit).any() for one in priors for limit in (one.lower, one.upper)):
            lower[:] = self._stacked([(one.lower, -np.inf) for one in priors])
            upper[:] = self._stacked([(one.upper, np.inf) for one in priors])
        # Shared lanes each count their part of what concerns the weights alone.
        self.parts[: len(trained)] /= LANES if self.data.shared else 1
        self._penalties = [one for one in priors if one.penalty or one.tether is not None]

    def _stacked(self, pairs: Sequence[tuple[Array | float, Array | float]]) -> Array:
        """A value for each entry of x, from each member's for its weights and initial states."""
        weights, starts = [], []
        for (per_weight, per_state), point in zip(pairs, self.points, strict=True):
            weights.append((per_weight + np.zeros(self.batch.size))[self.trained])
            starts.append(per_state + np.zeros(point.starts.shape))
        laid = self.data.laid_starts(starts).reshape(-1, LANES)
        return in_lanes(np.vstack([self.data.by_lane(weights), laid]))

    def reached(self, x: Array, noise: Array, damping: Array, settled: Mask) -> list[Reached]:
        """Each member's share of arrays on lanes."""
        weights, starts = self.point(x)
        return [
            Reached(Point(weights[:, k].copy(), own), noise[:, k].copy(), damping[k], settled[k])
            for k, own in enumerate(self.data.starts_of(starts))
        ]

    def show(self, watch: Watch | None, noise: Array, damping: Array, settled: Mask) -> bool:
        """Whether ``watch`` stops training, once it has seen the members' share of these."""
        own = slice(len(self.points))
        return bool(watch and watch(noise.T[own], damping[own], settled[own]))

    def _penalized(self, x: Array, part: str) -> Array:
        """The penalties' "residuals" or "jacobian" on lanes, padded with zeros."""
        weights = self.point(x)[0]
        each = [getattr(one, part)(weights[:, k]) for k, one in enumerate(self._penalties)]
        most = max(map(len, each))
        return self.data.by_lane(
            [np.concatenate([one, np.zeros((most - len(one), *one.shape[1:]))]) for one in each]
        )

    def point(self, x: Array) -> tuple[Array, Array]:
        """The weights, which the next call overwrites, and the initial states. x is ``aligned``."""
        self._weights[self.trained] = x[: len(self.trained)]
        return self._weights, x[len(self.trained) :].reshape(self._shape)

    def run(self, x: Array, into: Sweep) -> Sweep:
        return self.batch.sweep(*self.point(x), self.gates, self.spans, into)

    def misfit(self, x: Array, run: Sweep, into: Array | None = None) -> Misfit:
        """It lies ``into`` (outputs + 1, lanes), if that is given."""
        into = aligned(run.errors.shape[1] + 1) if into is None else into
        steps.measure(self.known, self.data.shared, x, run.errors, self.data.weighting, into)
        if self._penalties:
            into[-1] += (self._penalized(x, "residuals") ** 2).sum(axis=0)
        return Misfit(into[:-1], into[-1])

    def noise(self, misfit: Misfit) -> Array:
        """(outputs, lanes) the RMS errors, infinite where a run diverges."""
        return np.asarray(
            np.fmin(np.sqrt(misfit.squares / np.maximum(self.data.counts, EXACT)), np.inf)
        )

    def deviations(self, misfit: Misfit) -> Array:
        if known := [one.deviations for one in self.priors if one.deviations is not None]:
            return self.data.by_lane(known)
        noise = np.maximum(self.noise(misfit), EXACT / 10)
        if len(noise) == 1:
            return noise
        typical = np.exp(np.log(np.maximum(noise, noise.max(axis=0) / _MOST_WEIGHTING**2)).mean(0))
        return np.asarray(np.maximum(noise, typical / _MOST_WEIGHTING))

    def growth(self, x: Array, run: Sweep) -> Array:
        """(lanes,) the factor by which the predictor amplifies a nudge to its state.

        Left free, training finds unstable predictors whose errors cancel on its own record alone.
        """
        if not (self.corrected and len(self.trained)):
            return np.zeros(LANES)
        (weights, starts), (nudge, span, first, nudged) = self.point(x), self._nudging
        self.batch.sweep(weights, np.add(starts[:1], nudge, out=first), self.gates, span, nudged)
        gap = nudged.states[span[0, 1] - 1] - run.states[span[0, 1] - 1]
        squares = self.data.total((gap**2).sum(axis=0) * self.parts[0])
        return np.asarray(np.sqrt(squares / np.vdot(nudge, nudge)))

    @cached_property
    def _nudging(self) -> tuple[Array, Indices, Array, Sweep]:
        n, span = self.batch.network.states, np.minimum(self.spans[:1], _NUDGED_ROWS)
        return _NUDGE * np.cos(np.arange(n))[:, None], span, aligned(1, n), self.batch.room()

    def prior_gradient(self, x: Array) -> tuple[Array, Array | None]:
        """Each lane's part of half the gradient of all but the errors, and the penalty's rows."""
        gradient, rows = self.precision * (x - self.centre), None
        if self._penalties:
            rows = self._penalized(x, "jacobian")[:, self.trained]
            residuals = self._penalized(x, "residuals")
            gradient[: rows.shape[1]] += np.einsum("kql,kl->ql", rows, residuals)
        gradient *= self.parts
        return gradient, rows

    def gradient(self, x: Array, run: Sweep, deviations: Array) -> Array:
        """Each lane's part of half the gradient."""
        gradient, scales = in_lanes(self.prior_gradient(x)[0]), in_lanes(1 / deviations)
        none = np.zeros(len(run.errors)), self._carried.slopes[0, :0]
        self.add_derivatives(x, run, scales, *none, gradient)
        return gradient

    def add_derivatives(
        self, x: Array, run: Sweep, scales: Array, sampling: Array, rows: Array, gradient: Array
    ) -> None:
        """As ``sweeps.derivatives`` does."""
        sweeps.derivatives(
            self.batch.program, self.point(x)[0], self.gates, self.spans, *run,
            self.data.weighting, scales, self.trained, sampling, self._carried, rows, gradient,
        )  # fmt: skip

    @cached_property
    def _carried(self) -> sweeps.Carried:
        n, p = self.batch.network.states, self.batch.network.outputs
        return sweeps.Carried.of(n, p, self.batch.size, padded(len(self.trained) + n))
