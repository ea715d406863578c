"""The ways from a start to an optimum: lock-step, the simultaneous formulation, and scoring."""

import json
import math
import time
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np

from tautnet.arrays import Array
from tautnet.identify.budget import Budget
from tautnet.identify.physical.guesses import measured_states
from tautnet.identify.physical.likelihood import LEAST_VARIANCE, Likelihood
from tautnet.identify.physical.scoring import LogPosterior
from tautnet.identify.physical.unknowns import Mask, RelativeNetwork, Unknowns
from tautnet.models.fit import Row
from tautnet.networks.maps import Map
from tautnet.networks.taped import TapedMap
from tautnet.optimize import levenberg, status
from tautnet.optimize.status import Reason, Status
from tautnet.training.batch import MOST_MEMBERS, Batch
from tautnet.training.objective import Prior
from tautnet.training.trainer import iteration_cost, train
from tautnet.trajectory.problem import Point, Problem
from tautnet.trajectory.schemes import SCHEMES
from tautnet.trajectory.solution import Guess, Settings

# The precisions that hold a given first state, in lock-step and in the simultaneous formulation.
_HELD, _NEARLY_HELD = 1e30, 1e6
_TOLERANCE = 1e-4

Way = Literal["scoring", "polishing", "lock-step", "simultaneous"]


class Optimum(NamedTuple):
    """Costs are twice a negative log-posterior, and compare within one way of descent."""

    cost: float
    point: Array
    status: Status


class Descended(NamedTuple):
    """An optimum for each start, and the iterations that led there."""

    optima: list[Optimum]
    history: list[Row]


@dataclass
class _Log:
    budget: Budget
    rows: list[Row] = field(default_factory=list)
    began: float = field(default_factory=time.perf_counter)

    def note(self, mean_square: float) -> Status | None:
        """Record an iteration by its mean squared scaled error. Say if it must be the last."""
        self.rows.append({"seconds": time.perf_counter() - self.began, "objective": mean_square})
        reason = self.budget.stop()
        return Status(reason, "") if reason else None


@dataclass(frozen=True, eq=False)
class Descent:
    """A trial of equations: from some ``points`` towards an optimum, by one of the ways below.

    The way "polishing" is scoring from a point that is already near the optimum.
    """

    way: Way
    likelihood: Likelihood
    unknowns: Unknowns
    points: Array
    iterations: int

    def run(self, budget: Budget) -> Descended:
        log, given = _Log(budget), (self.likelihood, self.unknowns)
        iterations = 0 if budget.stop() else self.iterations
        if self.way == "lock-step":
            optima = _lock_step(*given, self.points, log, iterations)
        elif self.way == "simultaneous":
            optima = [_simultaneous(*given, point, log, iterations) for point in self.points]
        else:
            near = self.way == "polishing"
            optima = [_scoring(*given, point, log, iterations, near) for point in self.points]
        # The solvers of one network take Ctrl-C themselves, and end where they stand.
        budget.interrupted |= any(one.status.reason is Reason.INTERRUPTED for one in optima)
        return Descended(optima, log.rows)

    def cost(self, reached: Descended) -> float:
        of, stages = self.likelihood, len(SCHEMES[self.likelihood.timing.scheme].table)
        steps = sum(len(one) for one, _ in of.stretches) if of.tolerance else int(of.steps)
        each = iteration_cost(of.network, int(self.unknowns.free.sum()), steps, stages)
        return each * len(reached.history)

    def identity(self) -> list[object]:
        of = self.likelihood
        signals = [part for record, _ in of.stretches for part in (record.t, record.u, record.y)]
        numbers = [one.tobytes() for one in (*signals, *vars(self.unknowns).values(), self.points)]
        return [
            self.way,
            of.network.sizes,
            of.timing,
            of.filtered,
            of.tolerance,
            numbers,
            self.iterations,
        ]

    def packed(self, reached: Descended) -> dict[str, Any]:
        ends = [(one.cost, one.status.reason, one.status.message) for one in reached.optima]
        points = [one.point for one in reached.optima]
        return {"notes": json.dumps([ends, reached.history]), "points": points}

    def unpacked(self, arrays: dict[str, Any]) -> Descended:
        ends, history = json.loads(arrays["notes"].item())
        optima = [
            Optimum(cost, point, Status(Reason(reason), message))
            for (cost, reason, message), point in zip(ends, arrays["points"], strict=True)
        ]
        return Descended(optima, history)


def _scoring(
    likelihood: Likelihood, unknowns: Unknowns, point: Array, log: _Log, iterations: int, near: bool
) -> Optimum:
    """Maximise the likelihood itself, from a point that may be ``near`` the optimum."""
    posterior = LogPosterior(likelihood, unknowns, point)
    outcome = levenberg.levenberg_marquardt(
        posterior,
        posterior.x0,
        max_iter=iterations,
        # The cost is about 30 for each value.
        ftol=(1e-6 if near else 1e-4) / len(likelihood.output_of),
        xtol=1e-10,
        damping=1e-3 if near else 0.1 * len(likelihood.output_of),
        callback=lambda _: log.note(posterior.mean_square),
    )
    return Optimum(outcome.cost, posterior.point(outcome.x), outcome.status)


def _deviations(likelihood: Likelihood, point: Array) -> Array | None:
    """The outputs' deviations, if the file fixes them or their ratios."""
    equations = likelihood.network.equations
    noises = [output.noise for output in equations.outputs.values()]
    fitted = equations.uses(*noises)
    if not all(noises) or (fitted and (len(noises) == 1 or len(set(noises)) > 1)):
        return None
    if not fitted:
        return np.asarray(np.sqrt(likelihood.noise(point[None])[0]))
    scale, errors = likelihood.scaling.scale, likelihood.innovations(point[None]).errors[0]
    level = np.sqrt(np.mean((errors * scale[likelihood.output_of]) ** 2) + LEAST_VARIANCE)
    return np.asarray((level if level < scale.max() else scale.max()) / scale)


def _lock_step(
    likelihood: Likelihood, unknowns: Unknowns, points: Array, log: _Log, iterations: int
) -> list[Optimum]:
    """Minimise the free run's error from a batch of points, until the best has settled."""
    network, count = RelativeNetwork.of(likelihood.network.equations), len(points)
    batch = Batch(network, likelihood.predictor.data, [1.0] * MOST_MEMBERS)
    x = unknowns.coordinates(points[np.arange(MOST_MEMBERS) % count])
    size, shifts, counts = (
        likelihood.network.size,
        likelihood.shifts,
        np.bincount(likelihood.output_of),
    )
    deviations = _deviations(likelihood, points[0])

    def per_weight(values: Array) -> Array:
        return np.append(values, np.zeros(batch.size - len(values)))

    def fit_of(noise: Array) -> Array:
        variances = noise**2 + LEAST_VARIANCE
        if deviations is not None:
            variances[:] = variances @ (counts / deviations**2)[:, None]
        return np.asarray(np.log(variances) @ counts)

    def watch(noise: Array, _damping: Array, settled: Mask) -> bool:
        best = fit_of(noise).argmin()
        return bool(log.note(float(np.mean(noise[best] ** 2))) or settled[best])

    decay, centre, lower, upper = (
        per_weight(one[:size]) for one in (unknowns.precision, unknowns.centre, *unknowns.limits)
    )
    held = np.where(unknowns.free[shifts], 0.0, _HELD)
    priors = [Prior(decay, centre, held, own[shifts], lower, upper, deviations) for own in x]
    pairs = zip(network.weights_at(likelihood, unknowns, x), x, strict=True)
    starts = [Point(per_weight(weights), own[shifts]) for weights, own in pairs]
    trained = np.flatnonzero((unknowns.free & ~unknowns.noisy)[:size])
    reached = train(batch, starts, trained, priors, iterations, tolerance=_TOLERANCE, watch=watch)
    for own, one in zip(x, reached, strict=True):
        own[trained] = one.point.weights[trained]
        own[shifts] = np.where(unknowns.free[shifts], one.point.starts, own[shifts])
    noise, found = np.array([one.noise for one in reached]), unknowns.points(x)
    estimated = unknowns.free[likelihood.deviations]
    found[:, likelihood.deviations[estimated]] = noise[:, estimated]
    settled = Status(
        Reason.CONVERGED, f"Converged: steps gain less than {_TOLERANCE:g} of the error."
    )
    return [
        Optimum(cost, point, settled if one.settled else status.iteration_limit(iterations))
        for cost, point, one in zip(
            fit_of(noise) + unknowns.penalty(x), found, reached, strict=True
        )
    ][:count]


class _UntiedNetwork(RelativeNetwork):
    """The output reads a second copy of the weights, as the solvers of one network expect."""

    @cached_property
    def size(self) -> int:
        return 2 * (self.layout.size + len(self.layout.parameters))

    @cached_property
    def rate(self) -> Map:
        return TapedMap(self.states, self.inputs, self.states, self.size // 2, self.tapes[0])

    @cached_property
    def output(self) -> Map:
        return TapedMap(self.states, self.inputs, self.outputs, self.size // 2, self.tapes[1])


def _simultaneous(
    likelihood: Likelihood, unknowns: Unknowns, point: Array, log: _Log, iterations: int
) -> Optimum:
    """A start for the other descents, found with the states as unknowns.

    Measured states begin on their measurements, so the point need not simulate stably. The outputs'
    equations stay as they are at the point.
    """
    from tautnet.trajectory.solve import solve  # most fits need not wait for this import

    network, x = _UntiedNetwork.of(likelihood.network.equations), unknowns.coordinates(point)
    size, shifts = likelihood.network.size, likelihood.shifts
    weights = np.tile(network.weights_at(likelihood, unknowns, x[None])[0], 2)
    origin = likelihood.starts(point[None])[0, 0] - point[shifts[0]]
    runs = likelihood.states(point)
    bounded = np.abs(likelihood.innovations(point[None]).errors).max() < 10
    states = []
    for (record, _), (segment, _), run in zip(
        likelihood.stretches, likelihood.grids, runs, strict=True
    ):
        t = record.t[0] + np.append(0.0, np.cumsum(segment.steps)) * likelihood.time_scale
        if not bounded:
            run[:] = run[0]
        for k, output in measured_states(likelihood).items():
            if (seen := ~np.isnan(record.y[:, output])).any():
                run[1:, k] = np.interp(t[1:], record.t[seen], record.y[seen, output])
        if network.clock is not None:
            run[:, network.clock] = t
        states.append((run - origin) / unknowns.knees[shifts[0]])

    def per_weight(values: Array, others: float = 0.0) -> Array:
        return np.append(values[:size], np.full(len(weights) - size, others))

    held = ~unknowns.free[shifts].any(axis=0) & (np.ptp(x[shifts], axis=0) == 0)
    problem = Problem(
        network,
        SCHEMES[likelihood.timing.scheme],
        tuple(segment for segment, _ in likelihood.grids),
        # Its errors are not divided by their deviations, which are yet unknown.
        decay=per_weight(unknowns.precision) * 1e-3,
        free=per_weight(np.where(unknowns.free & ~unknowns.noisy, 1.0, 0.0)) > 0,
        start_prior=(x[shifts[0]], _NEARLY_HELD * held),
        weight_bounds=(
            per_weight(unknowns.limits[0], -np.inf),
            per_weight(unknowns.limits[1], np.inf),
        ),
    )
    settings = Settings(max_iter=iterations, tol=1e-4, deadline=time.monotonic() + log.budget.left)
    solution = solve(problem, Guess(weights, states), settings)
    for entry in solution.history:
        log.note(entry.objective / len(likelihood.output_of))
    # A filter can follow a plant that no free run does.
    found = (
        solution.last.point
        if likelihood.filtered or solution.objective == math.inf
        else solution.point
    )
    x[:size] = np.where(problem.trained[:size], found.weights[:size], x[:size])
    x[shifts] = np.where(unknowns.free[shifts], found.starts, x[shifts])
    return Optimum(solution.objective, unknowns.points(x), solution.status)
