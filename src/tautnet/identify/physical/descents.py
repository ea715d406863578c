"""The ways from a start to an optimum: lock-step, the simultaneous formulation, and scoring."""

import math
import time
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tautnet.arrays import Array
from tautnet.compiled.lanes import LANES, in_lanes
from tautnet.identify.physical.guesses import measured_states
from tautnet.identify.physical.likelihood import LEAST_VARIANCE, Evidence
from tautnet.identify.physical.scoring import LogPosterior
from tautnet.identify.physical.unknowns import RelativeNetwork, Unknowns
from tautnet.models.fit import Row
from tautnet.networks.maps import Map
from tautnet.networks.taped import TapedMap
from tautnet.optimize import levenberg, status
from tautnet.optimize.status import Reason, Status
from tautnet.trajectory.lockstep.cohort import Cohort
from tautnet.trajectory.lockstep.objective import Likelihood, Prior
from tautnet.trajectory.lockstep.training import Progress, levenberg_marquardt
from tautnet.trajectory.problem import Problem
from tautnet.trajectory.schemes import SCHEMES
from tautnet.trajectory.solution import Guess, Settings

# The precisions that hold a given first state, in lock-step and in the simultaneous formulation.
_HELD, _NEARLY_HELD = 1e30, 1e6
_TOLERANCE = 1e-4


class Optimum(NamedTuple):
    """Costs are twice a negative log-posterior, and compare within one way of descent."""

    cost: float
    point: Array
    status: Status


@dataclass
class Watch:
    """Keeps the history, and knows when to stop."""

    max_iter: int | None
    deadline: float
    began: float = field(default_factory=time.monotonic)
    history: list[Row] = field(default_factory=list)
    interrupted: bool = False

    def note(self, mean_square: float) -> Status | None:
        """Record an iteration, by the mean square of its scaled errors."""
        seconds, iteration = time.monotonic() - self.began, len(self.history) + 1
        self.history.append({"iteration": iteration, "seconds": seconds, "objective": mean_square})
        return self.stop

    @property
    def stop(self) -> Status | None:
        if self.interrupted:
            return status.interrupted(len(self.history))
        return status.time_limit(len(self.history)) if time.monotonic() > self.deadline else None


def scoring(
    evidence: Evidence,
    unknowns: Unknowns,
    point: Array,
    watch: Watch,
    iterations: int,
    near: bool = False,
) -> Optimum:
    """Maximise the likelihood itself, from a point that may be ``near`` the optimum."""
    posterior = LogPosterior(evidence, unknowns, point)
    outcome = levenberg.levenberg_marquardt(
        posterior,
        posterior.x0,
        max_iter=0 if watch.stop else watch.max_iter or iterations,
        # The cost is about 30 for each value.
        ftol=(1e-6 if near else 1e-4) / len(evidence.output_of),
        xtol=1e-10,
        damping=1e-3 if near else 0.1 * len(evidence.output_of),
        callback=lambda _: watch.note(posterior.mean_square),
    )
    watch.interrupted |= outcome.status.reason is Reason.INTERRUPTED
    return Optimum(outcome.cost, posterior.point(outcome.x), outcome.status)


def _deviations(evidence: Evidence, point: Array) -> Array | None:
    """The outputs' deviations, if the file fixes them or their ratios."""
    equations = evidence.network.equations
    noises = [output.noise for output in equations.outputs.values()]
    fitted = equations.uses(*noises)
    if not all(noises) or (fitted and (len(noises) == 1 or len(set(noises)) > 1)):
        return None
    if not fitted:
        return np.asarray(np.sqrt(evidence.noise(point[None])[0]))
    scale, errors = evidence.scaling.scale, evidence.innovations(point[None]).errors[0]
    level = np.sqrt(np.mean((errors * scale[evidence.output_of]) ** 2) + LEAST_VARIANCE)
    return np.asarray((level if level < scale.max() else scale.max()) / scale)


def lock_step(
    evidence: Evidence,
    unknowns: Unknowns,
    points: Array,
    watch: Watch,
    iterations: int,
) -> list[Optimum]:
    """Minimise the free run's error from up to ``LANES`` points, until the best has settled."""
    network = RelativeNetwork.of(evidence.network.equations)
    x = unknowns.coordinates(points[np.minimum(np.arange(LANES), len(points) - 1)])
    size, shifts, gains = evidence.network.size, evidence.shifts, network.states * network.outputs
    weights = np.vstack([network.weights_at(evidence, unknowns, x).T, np.zeros((gains, LANES))])
    starts, deviations = (
        in_lanes(np.moveaxis(x[:, shifts], 0, -1)),
        _deviations(evidence, points[0]),
    )

    def per_weight(values: Array) -> Array:
        return np.append(values[:size], np.zeros(len(weights) - size))[:, None]

    prior = Prior(
        decay=per_weight(unknowns.precision),
        centre=per_weight(unknowns.centre),
        start_precision=np.where(unknowns.free[shifts], 0.0, _HELD)[..., None],
        start_centre=starts.copy(),
        lower=per_weight(unknowns.limits[0]),
        upper=per_weight(unknowns.limits[1]),
        deviations=None if deviations is None else in_lanes(deviations[:, None]),
    )
    trained = np.flatnonzero((unknowns.free & ~unknowns.noisy)[:size])
    cohort = Cohort(network, evidence.tracks, np.ones(LANES))
    counts = np.bincount(evidence.output_of)

    def costs(now: Progress) -> Array:
        x[:, trained], variances = now.weights[trained].T, now.noise**2 + LEAST_VARIANCE
        if deviations is not None:
            variances[:] = counts / deviations**2 @ variances
        return np.asarray(counts @ np.log(variances) + unknowns.penalty(x))[: len(points)]

    latest: list[Progress] = []

    def see(now: Progress) -> bool:
        latest[:], own = [now], costs(now)
        stop = watch.note(float(np.mean(now.noise[:, own.argmin()] ** 2)))
        return bool(stop or now.settled[own.argmin()])

    iterations = watch.max_iter or iterations
    try:
        likelihood = Likelihood(cohort, weights, starts, trained, prior)
        last = levenberg_marquardt(likelihood, iterations, _TOLERANCE, watch=see)
    except KeyboardInterrupt:
        if not latest:
            raise
        last, watch.interrupted = latest[0], True
    own = costs(last)
    x[:, shifts] = np.where(unknowns.free[shifts], np.moveaxis(last.starts, -1, 0), x[:, shifts])
    reached = unknowns.points(x)
    estimated = unknowns.free[evidence.deviations]
    reached[:, evidence.deviations[estimated]] = last.noise[estimated].T
    settled = Status(
        Reason.CONVERGED, f"Converged: steps gain less than {_TOLERANCE:g} of the error."
    )
    return [
        Optimum(cost, point, settled if done else status.iteration_limit(iterations))
        for cost, point, done in zip(own, reached, last.settled, strict=False)
    ]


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


def simultaneous(
    evidence: Evidence, unknowns: Unknowns, point: Array, watch: Watch, iterations: int, jobs: int
) -> Array:
    """A start for the other descents, found with the states as unknowns.

    Measured states begin on their measurements, so the point need not simulate stably. The outputs'
    equations stay as they are at the point.
    """
    from tautnet.trajectory.solve import solve  # most fits need not wait for this import

    network, x = _UntiedNetwork.of(evidence.network.equations), unknowns.coordinates(point)
    size, shifts = evidence.network.size, evidence.shifts
    weights = np.tile(network.weights_at(evidence, unknowns, x[None])[0], 2)
    origin = evidence.starts(point[None])[0, 0] - point[shifts[0]]
    runs = evidence.states(point)
    bounded = np.abs(evidence.innovations(point[None]).errors).max() < 10
    states = []
    for (record, _), (segment, _), run in zip(
        evidence.stretches, evidence.grids, runs, strict=True
    ):
        t = record.t[0] + np.append(0.0, np.cumsum(segment.steps)) * evidence.time_scale
        if not bounded:
            run[:] = run[0]
        for k, output in measured_states(evidence).items():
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
        SCHEMES[evidence.timing.scheme],
        tuple(segment for segment, _ in evidence.grids),
        # Its errors are not divided by their deviations, which are yet unknown.
        decay=per_weight(unknowns.precision) * 1e-3,
        free=per_weight(np.where(unknowns.free & ~unknowns.noisy, 1.0, 0.0)) > 0,
        start_prior=(x[shifts[0]], _NEARLY_HELD * held),
        weight_bounds=(
            per_weight(unknowns.limits[0], -np.inf),
            per_weight(unknowns.limits[1], np.inf),
        ),
    )
    settings = Settings(
        max_iter=watch.max_iter or iterations, tol=1e-4, deadline=watch.deadline, jobs=jobs
    )
    solution = solve(problem, Guess(weights, states), settings)
    watch.interrupted |= solution.status.reason is Reason.INTERRUPTED
    for entry in solution.history:
        watch.note(entry.objective / len(evidence.output_of))
    # A filter can follow a plant that no free run does.
    found = (
        solution.last.point
        if evidence.filtered or solution.objective == math.inf
        else solution.point
    )
    x[:size] = np.where(problem.trained[:size], found.weights[:size], x[:size])
    x[shifts] = np.where(unknowns.free[shifts], found.starts, x[shifts])
    return unknowns.points(x)
