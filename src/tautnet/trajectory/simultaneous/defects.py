"""The simultaneous formulation: every state is an unknown, and defects are penalised.

The merit is the objective plus ``sum |c|^2 / (h variance)`` over the defects c, plus the states'
``StatePenalties``. As the variance falls to zero its minimisers tend to the problem's own, with
multipliers ``2 c / (h variance)``. The weights' step allows for the states' response
(``Sweeper.stretches``). The states then respond at the new weights (``Sweeper.settle``), up to a
few times, which corrects the step to second order.
"""

import math
from dataclasses import dataclass
from functools import reduce

import numpy as np

from tautnet.arrays import Array
from tautnet.errors import InputError
from tautnet.networks.maps import plain
from tautnet.optimize.levenberg import NormalEquations
from tautnet.trajectory.interior.barrier import Barrier
from tautnet.trajectory.interior.formulation import Formulation, Primal
from tautnet.trajectory.interior.loop import InteriorPoint
from tautnet.trajectory.problem import Problem
from tautnet.trajectory.simultaneous.state_penalties import StateIterate, StatePenalties
from tautnet.trajectory.solution import Guess, Settings
from tautnet.trajectory.sweeps.elimination import Terms
from tautnet.trajectory.sweeps.sweeper import Sweeper

# At first the states follow the targets up to this many radians per unit of time. Rates are of
# order one, so a poor network's errors cannot build up.
_BANDWIDTH = 20.0
# A constraint is stiffened, by the factor below, once an iteration gains less than this share of
# what the constraint costs. Until then its looseness is not what holds the objective up.
_STALL = 0.1
_STIFFENING = 4.0
# Variances as shares of the first: of a warm start; at which a stable network's free run follows
# its states; and below which rounding errors in the defects would swamp the merit.
_WARM, _TIGHT, _TIGHTEST = 1e-6, 1e-10, 1e-18
# What the states' penalties first cost, as a share of the objective: cold, and from a warm start.
_COLD_SHARE, _WARM_SHARE = 1e-1, 1e-4
# Steps of the states for one step of the weights, and how often one that overshoots is quartered.
_PASSES = 2
_BACKTRACKS = 3
# Each correction about squares the distance from a constraint.
_CORRECTIONS = 3
# The least share of the objective that constraints on states are made to cost. Multipliers are
# defects over the variance, so beyond this they would be rounding errors.
_FINEST = 1e-9
# Bounds the variance of a start that no output can see, and with it the sweep's rounding errors.
_LEAST_DAMPING = 1e-4
# Steps in a row that bounds may cut short: each goes most of the way to one more bound.
_BLOCKED_STEPS = 12


@dataclass(slots=True)
class Trajectory(Primal):
    """A point with defects c.

    Attributes:
        roughness: ``sum |c|^2 / h``.
        decay: The weight decay's part of the objective.
    """

    inner: StateIterate
    roughness: float
    decay: float


class Simultaneous(Formulation[Trajectory]):
    """Its x is the free weights. ``loop`` starts at the guess, put inside its bounds."""

    def __init__(self, problem: Problem, guess: Guess, settings: Settings) -> None:
        if list(map(len, guess.states)) != list(map(len, problem.segments)):
            raise InputError("the guess needs a state for every grid point")
        self._problem, self._loose, self._start_damping = problem, settings.loose, _LEAST_DAMPING
        self.corrections = _CORRECTIONS if problem.bounds_states else 0
        self._sweeper = Sweeper(problem, settings.jobs)
        spans, warm = self._sweeper.spans, guess.multipliers is not None
        self._firsts = [span.start for span in spans]
        self._free = np.flatnonzero(problem.trained)
        barrier, weights = Barrier.on_weights(problem), guess.weights.copy()
        weights[self._free] = barrier.inside(weights[self._free], warm)
        self._decay = np.full(problem.network.size, problem.decay, dtype=np.float64)
        self._decays, self._decay_share = bool(self._decay.any()), 1.0
        self._finest = _FINEST * problem.bounds_states
        self._first_variance = _BANDWIDTH**2 * _time_per_emphasis(problem)
        self._variance = self._first_variance * (_WARM if warm else 1.0)
        self._penalties = StatePenalties(problem, spans)
        states = self._penalties.admit(plain(np.concatenate(guess.states))[0], warm)
        objective, *_ = self._sweeper.measure(weights, states)
        duals = self._penalties.begin(states, objective * (_WARM_SHARE if warm else _COLD_SHARE))
        start = self._trajectory(weights, states, duals)
        if self._decays and not warm:
            self._decay_share = self._eased_share(start)
        self.loop = InteriorPoint(self, barrier, start, settings.hessian == "exact", warm)

    @property
    def tight(self) -> bool:
        """Whether a stable network's free run would by now follow the states."""
        return self._variance <= _TIGHT * self._first_variance

    def damp(self, damping: float) -> None:
        self._start_damping = max(damping / 2, _LEAST_DAMPING)

    def penalty(self, at: Trajectory) -> float:
        """What the defects cost."""
        return at.roughness / self._variance

    def merit(self, at: Trajectory) -> float:
        penalties = self._penalties.cost(at.inner)
        return self._squares(at) + self._decay_share * at.decay + penalties

    def model(self, at: Trajectory) -> tuple[NormalEquations, float]:
        terms, squares = self._terms(at.inner), self._squares(at)
        gram = self.reduce(at.weights, at.inner.states, terms)
        gradient, matrix = 2 * gram[0, 1:], 2 * gram[1:, 1:]
        if self._decays:
            curvature = 2 * self._decay_share * self._decay[self._free]
            gradient += curvature * at.x
            matrix += np.diag(curvature)
        if len(terms.offset):
            squares += float(np.vdot(terms.stiffness * terms.offset, terms.offset))
        return NormalEquations(matrix, gradient), max(squares - float(gram[0, 0]), 0.0)

    def gradient_near(self, at: Trajectory, x: Array) -> Array:
        if x is at.x:
            return self.model(at)[0].gradient
        weights = self._weights(at, x)
        moves, duals = self._settle(weights, at.inner)
        return self.model(self._trajectory(weights, at.inner.states + moves, duals))[0].gradient

    def move(self, at: Trajectory, x: Array, goal: float) -> Trajectory:
        weights, limit, least = self._weights(at, x), self.merit(at), math.inf
        for _ in range(_PASSES):
            moves, duals = self._settle(weights, at.inner)
            moved = self._trajectory(weights, at.inner.states + moves, duals)
            merit = self.merit(moved)
            if not merit < limit and least == math.inf:
                at = self._trajectory(weights, at.inner.states, at.inner.duals)
                least = self.merit(at)
            for _ in range(_BACKTRACKS):
                if merit < max(least, limit):
                    break
                moves /= 4
                moved = self._trajectory(weights, at.inner.states + moves, duals)
                merit = self.merit(moved)
            if not merit < least:
                break
            at, least = moved, merit
            if merit <= goal:
                break
        return at

    def tighten(self, at: Trajectory, progress: float, enough: float) -> bool:
        worth = max(progress / _STALL, enough, self._finest * at.objective)
        stiffen = self.penalty(at) > worth and self._variance > _TIGHTEST * self._first_variance
        waived = (1 - self._decay_share) * at.decay
        changes = not self._loose and (stiffen or waived > worth >= self.penalty(at))
        if changes:
            self._variance /= _STIFFENING**stiffen
            self._decay_share = min(self._decay_share * _STIFFENING, 1.0)
        return self._penalties.tighten(self.penalty(at), worth, _STIFFENING) or changes

    def multipliers(self, at: Trajectory) -> tuple[list[Array], list[Array]]:
        inner, spans = at.inner, self._sweeper.spans
        moves, costates = self.settle(at.weights, inner.states, self._terms(inner))
        bounds = self._penalties.multipliers(self._penalties.shorten(inner, moves)[1])
        return [-2 * costates[span][:-1] for span in spans], [bounds[span] for span in spans]

    def reduce(self, weights: Array, states: Array, terms: Terms) -> Array:
        """G such that the model, minimised over all states, is ``[1; dw]' G [1; dw]``."""
        openings, kept = self._openings(states), self._sweeper.trained
        stretches = self._sweeper.stretches(weights, states, terms, openings)
        gram: Array = reduce(np.add, (whole.gram for whole, _ in stretches))
        if openings:
            (mean, precision), damping = self._problem.start_prior, self._start_damping
            gaps = states[self._firsts] - mean
            gram[0, 0] += np.sum(precision * damping / (precision + damping) * gaps**2)
        return gram if len(gram) == len(kept) else gram.take(kept, 0).take(kept, 1)

    def settle(self, weights: Array, states: Array, terms: Terms) -> tuple[Array, Array]:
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

    def _squares(self, at: Trajectory) -> float:
        """The terms of the merit that ``Sweeper`` models."""
        return at.objective - at.decay + at.roughness / self._variance

    def _eased_share(self, at: Trajectory) -> float:
        """How much of the errors' cost the loose defects leave.

        Weight decay starts at that share and grows with the penalty. In full, it would outweigh
        the data and remove the hidden units.
        """
        terms = Terms(self._variance)
        moves, _ = self.settle(at.weights, at.inner.states, terms)
        left = self._squares(self._trajectory(at.weights, at.inner.states + moves, at.inner.duals))
        return left / self._squares(at) if 0 < left < self._squares(at) < math.inf else 1.0

    def _weights(self, at: Trajectory, x: Array) -> Array:
        weights = at.weights.copy()
        weights[self._free] = x
        return weights

    def _terms(self, inner: StateIterate) -> Terms:
        return Terms(self._variance, *self._penalties.squares(inner))

    def _settle(self, weights: Array, start: StateIterate) -> tuple[Array, Array]:
        """A move of the states and its duals. A step that a bound cuts short is followed up."""
        inner = start
        for _ in range(_BLOCKED_STEPS):
            moves, _ = self.settle(weights, inner.states, self._terms(inner))
            share, duals = self._penalties.shorten(inner, moves)
            if share == 1.0:
                return (
                    moves if inner is start else inner.states + moves - start.states,
                    duals,
                )
            inner = self._penalties.hold(inner.states + share * moves, duals)
        return inner.states - start.states, inner.duals

    def _trajectory(self, weights: Array, states: Array, duals: Array) -> Trajectory:
        objective, roughness, squares, violation = self._sweeper.measure(weights, states)
        decay = float(self._decay @ weights**2) if self._decays else 0.0
        if self._problem.free_start:
            mean, precision = self._problem.start_prior
            objective += float(np.sum(precision * (states[self._firsts] - mean) ** 2))
        segments = [states[span] for span in self._sweeper.spans]
        summary = (objective + decay, math.sqrt(squares / states.size), violation)
        x, inner = weights[self._free], self._penalties.hold(states, duals)
        return Trajectory(x, weights, segments, *summary, inner, roughness, decay)


def _time_per_emphasis(problem: Problem) -> float:
    """The segments' duration over an output's total squared emphasis."""
    duration = sum(float(segment.steps.sum()) for segment in problem.segments)
    total = sum(float(np.vdot(segment.emphasis, segment.emphasis)) for segment in problem.segments)
    return duration * problem.network.outputs / total if duration and total else 1.0
