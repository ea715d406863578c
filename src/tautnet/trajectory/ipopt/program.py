"""A trajectory problem written out as a nonlinear program, in CasADi's scalar expressions.

The variables are the free weights, then the negative parts of those under an L1 penalty (whose
first entry is then the positive part), then each segment's states in time order. The nested
formulation has only the first state of a segment, and only if that is free.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from tautnet.arrays import Array
from tautnet.equations.graph import interpret
from tautnet.equations.symbolic import rules
from tautnet.errors import import_extra
from tautnet.networks.network import Network
from tautnet.trajectory.problem import Point, Problem, Segment, rollout
from tautnet.trajectory.solution import Guess, Multipliers

casadi: Any = import_extra("casadi", "ipopt")
Symbolic = Any
Columns = Callable[[Symbolic, Array], Symbolic]
Step = Callable[[Segment, Symbolic, Symbolic], Symbolic]


class NonlinearProgram:
    """The expressions, and the translation between their variables and a ``Guess``.

    Weights that are not free enter as the constants in ``weights``, so their zeros cost nothing.
    """

    def __init__(self, problem: Problem, weights: Array, nested: bool) -> None:
        self._problem, self._weights, self._nested = problem, weights.copy(), nested
        self._l1 = np.broadcast_to(problem.l1, weights.shape)
        free = np.ones(len(weights), dtype=bool) if problem.free is None else problem.free
        self._free, self._split = np.flatnonzero(free), np.flatnonzero(free & (self._l1 > 0))
        self._rows = [1 if nested else len(segment) for segment in problem.segments]
        counts = [len(self._free), len(self._split), *np.multiply(self._rows, self._n)]
        self._edges = np.cumsum([0, *counts]).tolist()
        self.expressions = self._write()

    @property
    def _n(self) -> int:
        return self._problem.network.states

    @property
    def variables(self) -> int:
        """How many there are. A nested run's fixed start is not counted."""
        fixed = self._nested and not self._problem.free_start
        return int(self._edges[2 if fixed else -1])

    def arguments(self, guess: Guess, overlap: Array | float = 0.0) -> dict[str, Any]:
        """The start and the bounds. ``overlap`` is added to both parts of each split weight."""
        problem, weights = self._problem, guess.weights
        states = [np.array(x[:rows]) for x, rows in zip(guess.states, self._rows, strict=True)]
        low, high = (np.broadcast_to(limit, weights.shape) for limit in problem.weight_bounds)
        floors, ceilings = (
            [np.full(x.shape, limit) for x in states] for limit in problem.state_bounds
        )
        if not problem.free_start:
            for floor, ceiling, x in zip(floors, ceilings, states, strict=True):
                floor[0] = ceiling[0] = x[0]

        def pack(first: Array, second: Array, rest: list[Array], extra: Any = 0.0) -> Array:
            plus, minus = (np.maximum(part, 0) + extra for part in (first, -second))
            return self._pack(np.where(self._l1 > 0, plus, first), minus, rest)

        return {
            "x0": pack(weights, weights, states, overlap),
            "lbx": pack(low, high, floors),
            "ubx": pack(high, low, ceilings),
            "lbg": 0.0,
            "ubg": 0.0,
        }

    def warm_arguments(self, guess: Guess, multipliers: Multipliers) -> dict[str, Any]:
        """``arguments`` with multipliers. Those of the split follow from stationarity."""
        arguments = self.arguments(guess)
        x, f, g = (self.expressions[name] for name in "xfg")
        defects = [] if self._nested else [rows.ravel() for rows in multipliers.defects]
        arguments["lam_g0"] = np.concatenate([*defects, np.empty(0)])
        lagrangian = f + casadi.dot(g, casadi.DM(arguments["lam_g0"]))
        gradient = casadi.Function("gradient", [x], [casadi.gradient(lagrangian, x)])
        arguments["lam_x0"] = -gradient(arguments["x0"]).full().ravel()
        return arguments

    def point(self, x: Array) -> Point:
        """The weights and initial states at x."""
        first, minus, states = self._unpack(x, self._weights)
        return Point(first - minus, np.array([rows[0] for rows in states]))

    def guess(self, x: Array, of_bounds: Array, of_defects: Array) -> Guess:
        """The iterate, from the variables and the multipliers of their bounds and constraints."""
        point, (_, _, states) = self.point(x), self._unpack(x, self._weights)
        first, minus, on_states = self._unpack(of_bounds, np.zeros_like(self._weights))
        # The multipliers that hold a part at zero belong to the penalty, not to the user's bounds.
        on_weights = np.where(self._l1 > 0, np.maximum(first, 0) - np.maximum(minus, 0), first)
        if self._nested:
            states = rollout(self._problem, point).states
            on_states = [np.zeros_like(rows) for rows in states]
            defects = [rows[1:] for rows in on_states]
        else:
            ends = np.cumsum([rows - 1 for rows in self._rows])
            defects = np.split(of_defects.reshape(-1, self._n), ends[:-1])
        return Guess(point.weights, states, Multipliers(defects, on_weights, on_states))

    def pruned(self, x: Array, of_bounds: Array, floors: Array) -> Array:
        """Put each part of a split weight on its floor, if that is nearer than its multiplier.

        Multipliers are measured in units of the penalty, as those of two parts sum to twice it.
        """
        no_states = [np.zeros(self._edges[-1] - self._edges[2])]
        penalty = self._pack(self._l1, self._l1, no_states)
        held = (penalty > 0) & (x - floors <= -of_bounds / np.where(penalty > 0, penalty, 1.0))
        return np.where(held, floors, x)

    def _pack(self, first: Array, minus: Array, states: list[Array]) -> Array:
        return np.concatenate([first[self._free], minus[self._split], *(x.ravel() for x in states)])

    def _unpack(self, x: Array, fixed: Array) -> tuple[Array, Array, list[Array]]:
        first, minus = fixed.copy(), np.zeros_like(fixed)
        first[self._free], minus[self._split], *states = np.split(x, self._edges[1:-1])
        return first, minus, [rows.reshape(-1, self._n) for rows in states]

    def _write(self) -> dict[str, Symbolic]:
        problem = self._problem
        x = casadi.SX.sym("x", self._edges[-1])
        first, minus, *blocks = casadi.vertsplit(x, self._edges)
        signed, sizes = casadi.SX(self._weights), casadi.SX(np.abs(self._weights))
        signed[self._free.tolist()] = sizes[self._free.tolist()] = first
        if split := self._split.tolist():
            signed[split] -= minus
            sizes[split] += minus
        decay = np.broadcast_to(problem.decay, self._weights.shape)
        objective = casadi.dot(signed**2, np.array(decay)) + casadi.dot(sizes, np.array(self._l1))
        mean, precision = (np.full(self._n, part) for part in problem.start_prior)
        step, defects = _stepper(problem, signed), []
        output = _function(problem.network, 1, signed)
        for segment, block in zip(problem.segments, blocks, strict=True):
            states = casadi.reshape(block, self._n, -1)
            if self._nested:
                states = _run(step, segment, states)
            else:
                reached = step(segment, states[:, :-1], states[:, 1:])
                defects.append(casadi.vec(states[:, 1:] - reached))
            y = output(states, segment.inputs)
            objective += casadi.sumsqr((y - segment.targets.T) * segment.weighting.T)
            objective += casadi.dot((states[:, 0] - mean) ** 2, precision)
        return {"x": x, "f": objective, "g": casadi.vertcat(casadi.SX(0, 1), *defects)}


def _function(network: Network, which: int, weights: Symbolic) -> Columns:
    """The rate or the output, as a function of x (states, count) and inputs (count, inputs)."""
    x, v = casadi.SX.sym("x", network.states), casadi.SX.sym("v", network.inputs)
    w, function = casadi.SX.sym("w", network.size), network.functions[which]
    [value] = interpret(function, [x, v][: len(function.arguments)], rules(casadi, w))
    one = casadi.Function("map", [x, v, w], [value])
    return lambda states, u: one.map(len(u))(states, u.T, weights)


def _stepper(problem: Problem, weights: Symbolic) -> Step:
    """A function that gives where each step of a segment leads, from both of its ends."""
    scheme, rate = problem.scheme, _function(problem.network, 0, weights)

    def step(segment: Segment, start: Symbolic, end: Symbolic) -> Symbolic:
        steps = np.tile(segment.steps, (start.shape[0], 1))
        slopes: list[Symbolic] = []

        def moved(base: Symbolic, shares: tuple[float, ...]) -> Symbolic:
            return base + sum(k * (share * steps) for k, share in zip(slopes, shares, strict=True))

        for u, blend, row in zip(segment.stage_inputs, scheme.blend, scheme.coupling, strict=True):
            slopes.append(rate(moved((1 - blend) * start + blend * end, row), u))
        return moved(start, scheme.quadrature)

    return step


def _run(step: Step, segment: Segment, start: Symbolic) -> Symbolic:
    """The states (states, M) of a free run."""
    states = [start]
    for k in range(len(segment) - 1):
        states.append(step(segment.part(k, k + 2), states[-1], states[-1]))
    return casadi.horzcat(*states)
