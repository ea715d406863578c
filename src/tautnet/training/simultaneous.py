"""Training by the interior point, one member at a time: on request, and for an L1 penalty."""

from dataclasses import replace

import numpy as np

from tautnet.optimize.status import Reason, Status
from tautnet.training.levenberg import levenberg_marquardt
from tautnet.training.objective import Objective, Reached, Watch
from tautnet.trajectory.problem import Point, Problem, rollout
from tautnet.trajectory.solution import Guess, LogEntry, Settings
from tautnet.trajectory.solve import solve

# The first iterations only tighten the defects, so it takes several for each nested one.
_ITERATIONS_EACH = 3


def simultaneous(objective: Objective, iterations: int, watch: Watch | None) -> list[Reached]:
    """Minimise in the simultaneous formulation."""
    return _solve(objective, Settings(max_iter=_ITERATIONS_EACH * iterations, tol=1e-5), 0.0, watch)


def sparsify(objective: Objective, l1: float, watch: Watch | None) -> list[Reached]:
    """Minimise with ``l1`` times the weights' magnitudes added to the mean squared error."""
    return _solve(objective, Settings(formulation="nested", tol=1e-5), l1, watch)


def _solve(of: Objective, settings: Settings, l1: float, watch: Watch | None) -> list[Reached]:
    network, points, settled = of.batch.network, list(of.points), [True] * len(of.points)
    deviations = of.deviations(of.misfit(of.x0, of.run(of.x0, of.batch.room())))
    for k, (point, prior) in enumerate(zip(of.points, of.priors, strict=True)):
        variance = float(np.exp(2 * np.log(deviations[:, k]).mean()))
        count, factors = of.data.counts[:, k].sum(), variance**0.5 / deviations[:, k]
        segments = tuple(
            replace(
                one, steps=one.steps / of.batch.time_scales[k], weighting=one.weighting * factors
            )
            for one in of.data.members[k]
        )
        problem = Problem(
            network,
            of.data.scheme,
            segments,
            decay=variance * np.broadcast_to(prior.decay, of.batch.size)[: network.size],
            l1=l1 * count,
            free=np.isin(np.arange(network.size), of.trained),
            start_prior=(0.0, variance * float(np.min(prior.start_precision))),
        )
        weights, gain = np.split(point.weights, [network.size])
        first = rollout(problem, Point(weights, point.starts))
        if first.objective == np.inf:
            continue

        def observe(entry: LogEntry, count: float = count) -> Status | None:
            noise = np.full((1, network.outputs), np.sqrt(entry.replayed / count))
            told = watch and watch(noise, np.array([entry.damping]), np.zeros(1, dtype=bool))
            return Status(Reason.STOPPED, "") if told else None

        solved = solve(problem, Guess(weights, first.states), settings, observe)
        if solved.status.reason is Reason.INTERRUPTED:
            raise KeyboardInterrupt
        points[k] = Point(np.append(solved.point.weights, gain), solved.point.starts)
        settled[k] = solved.status.converged
    reached = levenberg_marquardt(Objective(of.batch, points, of.trained, of.priors), 0, 0.0)
    return [one._replace(settled=done) for one, done in zip(reached, settled, strict=True)]
