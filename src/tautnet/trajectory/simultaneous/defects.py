"""The simultaneous formulation: every state is an unknown, and defects are penalised.

The merit is the objective plus ``sum |c|^2 / (h variance)`` over the defects c, plus the
``StatePenalties``. As the variance falls to zero its minimisers tend to the problem's own, with
multipliers ``2 c / (h variance)``. The weights' step allows for the states' response (``reduce``).
"""

import math
from typing import Any

import numpy as np

from tautnet.arrays import Array
from tautnet.errors import InputError
from tautnet.networks.maps import plain
from tautnet.trajectory.interior.barrier import Barrier
from tautnet.trajectory.interior.formulation import Formulation, Primal
from tautnet.trajectory.interior.iteration import STIFFENING
from tautnet.trajectory.interior.short_run import short_run
from tautnet.trajectory.problem import Point, Problem, pack, rollout
from tautnet.trajectory.simultaneous.state_penalties import StateIterate, StatePenalties
from tautnet.trajectory.solution import Guess, Settings
from tautnet.trajectory.sweeps.elimination import Terms
from tautnet.trajectory.sweeps.sweeper import Sweeper

# At first the states follow the targets up to this many radians per unit of time. Rates are of
# order one, so a poor network's errors cannot build up.
_BANDWIDTH = 20.0
# What the states' penalties first cost, as a share of the objective: cold, and from a warm start.
_COLD_SHARE, _WARM_SHARE = 1e-1, 1e-4
# Bounds the variance of a start that no output can see, and with it the sweep's rounding errors.
_LEAST_DAMPING = 1e-4
# Steps in a row that bounds may cut short: each goes most of the way to one more bound.
_BLOCKED_STEPS = 12
# Grid points times weights times iterations in one call of the compiled loop: some 10 ms, for which
# the deadline and Ctrl-C wait. Where one iteration is more, Python's share is slight, and it runs.
_SHORT = 250_000


class Simultaneous(Formulation):
    """Its x is the free weights, and a point's ``more`` a ``StateIterate``. It has a ``start``."""

    def __init__(self, problem: Problem, guess: Guess, settings: Settings) -> None:
        if list(map(len, guess.states)) != list(map(len, problem.segments)):
            raise InputError("the guess needs a state for every grid point")
        self._problem, self._explicit, self._loose = problem, problem.explicit(), settings.loose
        self._sweeper, warm = Sweeper(problem, settings.jobs), guess.multipliers is not None
        self.spans, self.barrier = self._sweeper.spans, Barrier.on_weights(problem)
        self._firsts, self._start_damping = [span.start for span in self.spans], _LEAST_DAMPING
        self._given, self._free = guess.weights, problem.trained.nonzero()[0]
        self._decay = np.full(problem.network.size, problem.decay, dtype=np.float64)
        self._decays, self._decay_share = bool(self._decay.any()), 1.0
        self.variance = _BANDWIDTH**2 * _time_per_weighting(problem)
        self._penalties = StatePenalties(problem, self.spans)
        x = self.barrier.inside(guess.weights[self._free], warm)
        states = self._penalties.admit(plain(np.concatenate(guess.states))[0], warm)
        self.start = self.evaluate(x, states, StateIterate(states, states[:0], states[:0]))
        if self._penalties.active:
            misfit = self._sweeper.measure(self._weights(x), states)[0]
            first = self._penalties.begin(states, misfit * (_WARM_SHARE if warm else _COLD_SHARE))
            self.start = self.start._replace(more=first)
        if self._decays and not warm:
            self._decay_share = self._eased_share(self.start)

    def boxed(self) -> tuple[Any, int] | None:
        problem, states = self._problem, self.start.states
        at_once = _SHORT // (len(states) * len(self._given))
        more = self._decays or self._penalties.active or np.count_nonzero(problem.start_prior[1])
        if more or problem.free_start or len(self.spans) > 1 or not at_once:
            return None
        own, explicit = (self._given.copy(), states.copy()), self._explicit
        runs = *self._sweeper.packed(0, *own), pack(explicit, explicit.segments[0], *own)
        l1 = np.full(len(self._given), problem.l1, dtype=np.float64)
        return short_run(runs, self._free, self._sweeper.trained[1:], l1), at_once

    def evaluate(self, x: Array, states: Array, more: StateIterate) -> Primal:
        weights = self._weights(x)
        objective, roughness, squares, violation = self._sweeper.measure(weights, states)
        if self._problem.free_start:
            mean, precision = self._problem.start_prior
            objective += float(np.sum(precision * (states[self._firsts] - mean) ** 2))
        defects = roughness, math.sqrt(squares / states.size), violation
        inner = self._penalties.hold(states, more.duals)
        return Primal(x, states, objective + self._decayed(x), *defects, inner)

    def point(self, x: Array, states: Array) -> Point:
        return Point(self._weights(x), states[self._firsts])

    def replayed(self, at: Primal) -> float:
        return rollout(self._explicit, self.point(at.x, at.states)).objective

    def damp(self, damping: float) -> None:
        self._start_damping = max(damping / 2, _LEAST_DAMPING)

    def charge(self, at: Primal) -> float:
        return self._penalties.cost(at.more) - (1 - self._decay_share) * self._decayed(at.x)

    def model(self, at: Primal, variance: float) -> tuple[Array, Array, float]:
        terms, squares = self._terms(at.more, variance), self._squares(at, variance)
        gram = self.reduce(self._weights(at.x), at.states, terms)
        gradient, matrix = 2 * gram[0, 1:], 2 * gram[1:, 1:]
        if self._decays:
            curvature = 2 * self._decay_share * self._decay[self._free]
            gradient += curvature * at.x
            matrix += np.diag(curvature)
        if len(terms.offset):
            squares += float(np.vdot(terms.stiffness * terms.offset, terms.offset))
        return matrix, gradient, max(squares - float(gram[0, 0]), 0.0)

    def gradient_near(self, at: Primal, x: Array, variance: float) -> Array:
        if x is not at.x:
            moves, more = self.settle(x, at, variance)
            at = self.evaluate(x, at.states + moves, more)
        return self.model(at, variance)[1]

    def settle(self, x: Array, at: Primal, variance: float) -> tuple[Array, StateIterate]:
        """A step that a bound cuts short is followed up."""
        inner, weights = at.more, self._weights(x)
        for _ in range(_BLOCKED_STEPS):
            moves, _ = self.smooth(weights, inner.states, self._terms(inner, variance))
            share, duals = self._penalties.shorten(inner, moves)
            if share == 1.0:
                whole = moves if inner is at.more else inner.states + moves - at.states
                return whole, inner._replace(duals=duals)
            inner = self._penalties.hold(inner.states + share * moves, duals)
        return inner.states - at.states, inner

    def tighten(self, at: Primal, worth: float, variance: float, stiffened: bool) -> bool:
        waived, penalty = (1 - self._decay_share) * self._decayed(at.x), at.roughness / variance
        changes = stiffened or (not self._loose and waived > worth >= penalty)
        if changes:
            self._decay_share = min(self._decay_share * STIFFENING, 1.0)
        return self._penalties.tighten(penalty, worth, STIFFENING) or changes

    def multipliers(self, at: Primal, variance: float) -> tuple[Array, Array]:
        terms = self._terms(at.more, variance)
        moves, costates = self.smooth(self._weights(at.x), at.states, terms)
        return -2 * costates, self._penalties.multipliers(
            self._penalties.shorten(at.more, moves)[1]
        )

    def reduce(self, weights: Array, states: Array, terms: Terms) -> Array:
        """G such that the model, minimised over all states, is ``[1; dw]' G [1; dw]``."""
        openings, kept = self._openings(states), self._sweeper.trained
        stretches = self._sweeper.stretches(weights, states, terms, openings)
        gram = np.asarray(sum(whole.gram for whole, _ in stretches))
        if openings:
            (mean, precision), damping = self._problem.start_prior, self._start_damping
            gaps = states[self._firsts] - mean
            gram[0, 0] += np.sum(precision * damping / (precision + damping) * gaps**2)
        return gram.take(kept, 0).take(kept, 1)

    def smooth(self, weights: Array, states: Array, terms: Terms) -> tuple[Array, Array]:
        """``Sweeper.settle``, with the starts free if they are."""
        return self._sweeper.settle(weights, states, terms, self._openings(states))

    def _openings(self, states: Array) -> list[Array] | None:
        """Each free start's prior and damping, as P and S."""
        if not self._problem.free_start:
            return None
        (mean, precision), n = self._problem.start_prior, states.shape[1]
        openings = np.tile(np.eye(n, n + 1), (len(self._firsts), 1, 1))
        openings[:, :, -1] = precision * (mean - states[self._firsts])
        return list(openings / np.reshape(precision + self._start_damping, (-1, 1)))

    def _squares(self, at: Primal, variance: float) -> float:
        """The terms of the merit that a sweep models."""
        return at.objective - self._decayed(at.x) + at.roughness / variance

    def _eased_share(self, at: Primal) -> float:
        """How much of the errors' cost the loose defects leave.

        Weight decay starts at that share and grows with the penalty. In full, it would outweigh
        the data and remove the hidden units.
        """
        moves, _ = self.smooth(self._weights(at.x), at.states, Terms(self.variance))
        settled = self.evaluate(at.x, at.states + moves, at.more)
        left, whole = (self._squares(one, self.variance) for one in (settled, at))
        return left / whole if 0 < left < whole < math.inf else 1.0

    def _weights(self, x: Array) -> Array:
        weights = self._given.copy()
        weights[self._free] = x
        return weights

    def _decayed(self, x: Array) -> float:
        return float(self._decay @ self._weights(x) ** 2) if self._decays else 0.0

    def _terms(self, inner: StateIterate, variance: float) -> Terms:
        return Terms(variance, *self._penalties.squares(inner))


def _time_per_weighting(problem: Problem) -> float:
    """The segments' duration over an output's total squared weighting."""
    duration = sum(float(segment.steps.sum()) for segment in problem.segments)
    total = sum(
        float(np.vdot(segment.weighting, segment.weighting)) for segment in problem.segments
    )
    return duration * problem.network.outputs / total if duration and total else 1.0
