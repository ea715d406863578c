"""The simultaneous formulation: every state is an unknown, and defects are penalised.

The merit is the objective plus ``sum |c|^2 / (h slack)`` over the defects c, plus the states'
``Restraints``. As the slack falls to zero its minimisers tend to the problem's own, with
multipliers ``2 c / (h slack)``. The weights' step allows for the states' response
(``Bordered.reduce``). The states then respond at the new weights (``Bordered.settle``), up to a
few times, which corrects the step to second order.
"""

import math
from dataclasses import dataclass

import numpy as np

from tautnet.arrays import Array
from tautnet.errors import InputError
from tautnet.trajectory.problem import Problem
from tautnet.trajectory.simultaneous.bordered import Bordered
from tautnet.trajectory.simultaneous.elimination import Terms
from tautnet.trajectory.simultaneous.formulation import Quadratic, Trial
from tautnet.trajectory.simultaneous.restraints import Held, Restraints
from tautnet.trajectory.solution import Guess, Settings

# At first the states follow the targets up to this many radians per unit of time. Rates are of
# order one, so a poor network's errors cannot build up.
_BANDWIDTH = 20.0
# A constraint is stiffened, by the factor below, once an iteration gains less than this share of
# what the constraint costs. Until then its looseness is not what holds the objective up.
_STALL = 0.1
_STIFFENING = 4.0
# Slacks as shares of the first: of a warm start; at which a stable network's free run follows its
# states; and below which rounding errors in the defects would swamp the merit.
_WARM, _TIGHT, _TIGHTEST = 1e-6, 1e-10, 1e-18
# What the restraints first cost, as a share of the objective, from a cold start and a warm one.
_COLD_SHARE, _WARM_SHARE = 1e-1, 1e-4
# Steps of the states for one step of the weights, and how often one that overshoots is quartered.
_PASSES = 2
_BACKTRACKS = 3
# Each correction about squares the distance from a constraint.
_CORRECTIONS = 3
# The least share of the objective that constraints on states are made to cost. Multipliers are
# defects over the slack, so beyond this they would be rounding errors.
_FINEST = 1e-9
# Bounds the variance of a start that no output can see, and with it the sweep's rounding errors.
_LEAST_DAMPING = 1e-4
# Steps in a row that bounds may cut short: each goes most of the way to one more bound.
_BLOCKED_STEPS = 12


@dataclass(frozen=True)
class Path(Trial):
    """A trial with defects c.

    Attributes:
        roughness: ``sum |c|^2 / h``.
        decay: The weight decay's part of the objective.
    """

    held: Held
    roughness: float
    decay: float


class Simultaneous:
    """A ``Formulation`` whose x is the free weights."""

    def __init__(self, problem: Problem, guess: Guess, settings: Settings) -> None:
        if list(map(len, guess.states)) != list(map(len, problem.segments)):
            raise InputError("the guess needs a state for every grid point")
        self._problem, self._loose = problem, settings.loose
        self.corrections = _CORRECTIONS if problem.constrains_states else 0
        self._bordered = Bordered(problem, settings.jobs)
        spans, warm = self._bordered.spans, guess.multipliers is not None
        self._firsts = [span.start for span in spans]
        self._free = np.flatnonzero(problem.trained)
        self._decay = np.full(problem.network.size, problem.decay, dtype=np.float64)
        self._decays, self._decay_share = bool(self._decay.any()), 1.0
        self._finest = _FINEST * problem.constrains_states
        self._first_slack = _BANDWIDTH**2 * _time_per_emphasis(problem)
        self._slack = self._first_slack * (_WARM if warm else 1.0)
        self._restraints = Restraints(problem, spans)
        states = self._restraints.admit(np.concatenate(guess.states, dtype=np.float64), warm)
        objective, *_ = self._bordered.measure(guess.weights, states)
        duals = self._restraints.begin(states, objective * (_WARM_SHARE if warm else _COLD_SHARE))
        self.start = self._path(guess.weights, states, duals)
        self.damp(0.0)
        if self._decays and not warm:
            self._decay_share = self._eased_share(self.start)

    @property
    def tight(self) -> bool:
        return self._slack <= _TIGHT * self._first_slack

    def damp(self, damping: float) -> None:
        self._bordered.start_damping = max(damping / 2, _LEAST_DAMPING)

    def penalty(self, trial: Path) -> float:
        return trial.roughness / self._slack

    def merit(self, trial: Path) -> float:
        restraints = self._restraints.cost(trial.held)
        return self._squares(trial) + self._decay_share * trial.decay + restraints

    def linearize(self, trial: Path) -> Quadratic:
        terms, squares = self._terms(trial.held), self._squares(trial)
        gram = self._bordered.reduce(trial.weights, trial.held.states, terms)
        gradient, matrix = 2 * gram[0, 1:], 2 * gram[1:, 1:]
        if self._decays:
            curvature = 2 * self._decay_share * self._decay[self._free]
            gradient += curvature * trial.x
            matrix += np.diag(curvature)
        if len(terms.offset):
            squares += float(np.vdot(terms.stiffness * terms.offset, terms.offset))
        return Quadratic(matrix, gradient, max(squares - float(gram[0, 0]), 0.0))

    def gradient(self, trial: Path, x: Array) -> Array:
        weights = self._weights(trial, x)
        moves, duals = self._settle(weights, trial.held)
        return self.linearize(self._path(weights, trial.held.states + moves, duals)).gradient

    def move(self, trial: Path, x: Array, goal: float) -> Path:
        weights, limit, least = self._weights(trial, x), self.merit(trial), math.inf
        for _ in range(_PASSES):
            moves, duals = self._settle(weights, trial.held)
            moved = self._path(weights, trial.held.states + moves, duals)
            merit = self.merit(moved)
            if not merit < limit and least == math.inf:
                trial = self._path(weights, trial.held.states, trial.held.duals)
                least = self.merit(trial)
            for _ in range(_BACKTRACKS):
                if merit < max(least, limit):
                    break
                moves /= 4
                moved = self._path(weights, trial.held.states + moves, duals)
                merit = self.merit(moved)
            if not merit < least:
                break
            trial, least = moved, merit
            if merit <= goal:
                break
        return trial

    def tighten(self, trial: Path, progress: float, enough: float) -> bool:
        worth = max(progress / _STALL, enough, self._finest * trial.objective)
        stiffen = self.penalty(trial) > worth and self._slack > _TIGHTEST * self._first_slack
        waived = (1 - self._decay_share) * trial.decay
        changes = not self._loose and (stiffen or waived > worth >= self.penalty(trial))
        if changes:
            self._slack /= _STIFFENING**stiffen
            self._decay_share = min(self._decay_share * _STIFFENING, 1.0)
        return self._restraints.tighten(self.penalty(trial), worth, _STIFFENING) or changes

    def multipliers(self, trial: Path) -> tuple[list[Array], list[Array]]:
        held, spans = trial.held, self._bordered.spans
        moves, costates = self._bordered.settle(trial.weights, held.states, self._terms(held))
        bounds = self._restraints.multipliers(self._restraints.shorten(held, moves)[1])
        return [-2 * costates[span][:-1] for span in spans], [bounds[span] for span in spans]

    def _squares(self, path: Path) -> float:
        """The terms of the merit that ``Bordered`` models."""
        return path.objective - path.decay + path.roughness / self._slack

    def _eased_share(self, path: Path) -> float:
        """How much of the errors' cost the loose defects leave.

        Weight decay starts at that share and grows with the penalty. In full, it would outweigh
        the data and remove the hidden units.
        """
        terms = Terms(self._slack, path.held.states[:0], path.held.states[:0])
        moves, _ = self._bordered.settle(path.weights, path.held.states, terms)
        left = self._squares(self._path(path.weights, path.held.states + moves, path.held.duals))
        return left / self._squares(path) if 0 < left < self._squares(path) < math.inf else 1.0

    def _weights(self, trial: Path, x: Array) -> Array:
        weights = trial.weights.copy()
        weights[self._free] = x
        return weights

    def _terms(self, held: Held) -> Terms:
        return Terms(self._slack, *self._restraints.squares(held))

    def _settle(self, weights: Array, start: Held) -> tuple[Array, Array]:
        """A move of the states and its duals. A step that a bound cuts short is followed up."""
        held = start
        for _ in range(_BLOCKED_STEPS):
            moves, _ = self._bordered.settle(weights, held.states, self._terms(held))
            share, duals = self._restraints.shorten(held, moves)
            if share == 1.0:
                return moves if held is start else held.states + moves - start.states, duals
            held = self._restraints.hold(held.states + share * moves, duals)
        return held.states - start.states, held.duals

    def _path(self, weights: Array, states: Array, duals: Array) -> Path:
        objective, roughness, squares, violation = self._bordered.measure(weights, states)
        decay = float(self._decay @ weights**2) if self._decays else 0.0
        if self._problem.free_start:
            mean, precision = self._problem.start_prior
            objective += float(np.sum(precision * (states[self._firsts] - mean) ** 2))
        segments = [states[span] for span in self._bordered.spans]
        summary = (objective + decay, math.sqrt(squares / states.size), violation)
        x, held = weights[self._free], self._restraints.hold(states, duals)
        return Path(x, weights, segments, *summary, held, roughness, decay)


def _time_per_emphasis(problem: Problem) -> float:
    """The segments' duration over an output's total squared emphasis."""
    duration = sum(float(segment.steps.sum()) for segment in problem.segments)
    total = sum(float(np.vdot(segment.emphasis, segment.emphasis)) for segment in problem.segments)
    return duration * problem.network.outputs / total if duration and total else 1.0
