"""Levenberg-Marquardt in lock-step. Each member has its own damping, and stops on its own.

What a lane does never depends on another, unless they share a member. Steps carry geodesic
acceleration, which follows the long curved valleys of a network's cost. It takes one more run, and
saves most iterations.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy import linalg

from tautnet.arrays import Array
from tautnet.compiled.lanes import LANES, aligned
from tautnet.training import algebra, steps
from tautnet.training.batch import MOST_MEMBERS, Sweep
from tautnet.training.objective import EXACT, Mask, Misfit, Objective, Reached, Watch

_TRIES = 3  # dampings in an iteration
# Training has settled when so many iterations together gain less than its tolerance.
_SETTLING = 4
# The Gram matrix comes from about this many rows for each unknown. It has all of a span's first
# rows, and then ever fewer, as only a transient of unknown length shows the span's initial state.
# The gradient is always exact.
_ROWS_PER_UNKNOWN, _FIRST_ROWS = 8, 16
_LEAST_PRECISION = 1e-3  # of a weight that has no decay


class _Iterate:
    """A point with its run and its cost, in one block that ``steps.judge`` can take over."""

    def __init__(self, objective: Objective) -> None:
        n, p = objective.batch.network.states, objective.batch.network.outputs
        rows, first = len(objective.data.steps), p + 2 + len(objective.x0)
        self._of, self.block = objective, aligned(first + rows * (n + p))
        self.misfit, self.x = Misfit(self.block[:p], self.block[p]), self.block[p + 2 : first]
        states, errors = self.block[first : first + rows * n], self.block[first + rows * n :]
        self.run = Sweep(states.reshape(rows, n, LANES), errors.reshape(rows, p, LANES))
        self.x[:] = objective.x0

    def evaluate(self) -> None:
        of, p = self._of, len(self.misfit.squares)
        of.misfit(self.x, of.run(self.x, self.run), self.block[: p + 1])
        self.block[p + 1] = of.growth(self.x, self.run)


class _GaussNewton:
    """The local model, and steps from it. ``figures`` are as ``steps.Local`` has them."""

    def __init__(self, objective: Objective, figures: Array) -> None:
        self._of, network, spans = objective, objective.batch.network, objective.spans
        n, p, columns = network.states, network.outputs, len(objective.trained) + network.states
        abrupt = 3 if objective.corrected else 1  # a predictor's rows differ more in size
        # A single member's segments run side by side, so more of their rows cost no more.
        spread = min(len(objective.data.members[0]), MOST_MEMBERS) if objective.data.shared else 1
        sampling = self._sample(_ROWS_PER_UNKNOWN * columns * abrupt * spread / p)
        sampled, width = np.flatnonzero(sampling), algebra.padded(columns)
        edges = p * np.searchsorted(sampled, [*spans[:, 0], spans[-1, 1]])
        self.scales = aligned(p)  # one over the deviations
        self.local = steps.Local(
            objective.known, objective.data.shared, sampled, sampling, edges,
            aligned(edges[-1], width), aligned(2, columns, width), aligned(2, len(spans), n, width),
            aligned(3, len(objective.x0)), figures,
        )  # fmt: skip

    def _sample(self, wanted: float) -> Array:
        """(rows,) each row's factor in the Gram matrix. The golden ratio beats with no period."""
        data = self._of.data
        least, sampling = wanted / max(data.counts.max(), 1), np.zeros(len(data.steps))
        for first, last in self._of.spans:
            rows = first + np.flatnonzero(data.weighting[first:last].any(axis=(1, 2)))
            k = np.arange(len(rows))
            shares = np.minimum(np.maximum(least, _FIRST_ROWS / (k + 1)), 1.0)
            sampling[rows] = (k * 0.6180339887 % 1 < shares) / shares**0.5
        return sampling

    def linearize(self, here: _Iterate, deviations: Array) -> None:
        of, q, local = self._of, len(self._of.trained), self.local
        gradient, gram = local.vectors[0], local.gram[0]
        np.divide(1.0, deviations, out=self.scales)
        gradient[:], penalty = of.prior_gradient(here.x)
        of.add_derivatives(here.x, here.run, self.scales, local.sampling, local.rows, gradient)
        algebra.form_gram(local.rows, local.edges, gram, local.borders[0])
        if penalty is not None:
            rows = penalty.transpose(2, 0, 1)
            gram[:q, :q] += (rows.transpose(0, 2, 1) @ rows).T * of.parts[0]

    def step(self, here: _Iterate, to: _Iterate) -> None:
        """Move ``to`` to the end of a step from where the model was made."""
        steps.plain_step(self.local, here.x, to.x)
        errors = here.run.errors, self._of.run(to.x, to.run).errors
        steps.corrected_step(
            self.local, here.x, *errors, self._of.data.weighting, self.scales, to.x
        )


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
        return objective.reached(descent.here.x, *descent.progress())


def posterior_draws(objective: Objective, count: int) -> Array:
    """(members, count, trained weights) how far off they may be, if the errors are independent."""
    q, rng, found = len(objective.trained), np.random.default_rng(0), []
    with np.errstate(all="ignore"):
        descent = _Descent(objective, _LEAST_PRECISION)
        model, here = descent.model, descent.here
        model.linearize(here, objective.deviations(here.misfit))
        steps.plain_step(model.local, here.x, aligned(len(here.x)))
        for member in range(len(objective.points)):
            factor = np.tril(model.local.gram[1, :q, :q, member])
            factor[np.diag_indices(q)] **= -1
            shocks = rng.normal(size=(q, count))
            found.append(linalg.blas.dtrsm(1.0, factor, shocks, lower=True, trans_a=True).T)
    return np.array(found)


class _Descent:
    def __init__(self, objective: Objective, damping: Array | float) -> None:
        self._of, self.here, self._figures = objective, _Iterate(objective), aligned(steps.FIGURES)
        self.here.evaluate()
        self._count = objective.data.counts.sum(axis=0)
        # A damping near the cost itself allows first steps of about one in the weights.
        self._figures[steps.DAMPING] = np.fmin(damping, self._count)
        self._gains = [np.full(LANES, np.inf)] * _SETTLING
        self.settled = ~(self.here.misfit.squares.sum(axis=0) < np.inf) | (self._count == 0)
        self._noise = objective.noise(self.here.misfit)

    @cached_property
    def model(self) -> _GaussNewton:
        """Its matrices are large, and a caller may only want to know where training stands."""
        return _GaussNewton(self._of, self._figures)

    @cached_property
    def _tried(self) -> _Iterate:
        return _Iterate(self._of)

    def advance(self, tolerance: float) -> None:
        model, here, tried = self.model, self.here, self._tried
        deviations = self._of.deviations(here.misfit)
        model.linearize(here, deviations)
        before, self._figures[steps.WAITING] = here.misfit.cost(deviations), ~self.settled
        for _ in range(_TRIES):
            model.step(here, tried)
            tried.evaluate()
            if not steps.judge(self._figures, model.scales, here.block, tried.block):
                break
        gain = (before - here.misfit.cost(deviations)) / np.minimum(before, self._count) / 2
        self._gains, self._noise = [*self._gains[1:], gain], self._of.noise(here.misfit)
        # Steps that are small only because the damping is high grow as it falls.
        flat = (sum(self._gains) < tolerance) & (gain <= self._gains[-2])
        self.settled |= flat | (self._noise.max(axis=0) < EXACT / 10)

    def progress(self) -> tuple[Array, Array, Mask]:
        return self._noise, self._figures[steps.DAMPING], self.settled
