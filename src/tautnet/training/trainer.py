"""Train a batch's members by the solver that suits them, and say what that costs."""

from collections.abc import Callable, Sequence

import numpy as np

from tautnet.arrays import Array, Indices
from tautnet.networks.network import Network
from tautnet.training import quasi_newton
from tautnet.training.batch import Batch
from tautnet.training.levenberg import levenberg_marquardt, posterior_draws
from tautnet.training.objective import Objective, Prior, Reached, Watch
from tautnet.trajectory.problem import Point

# Training has converged when a few iterations lower the error by less than this part of it.
TOLERANCE = 1e-3
# Levenberg-Marquardt is worth its price until it costs this many times its quasi-Newton equal.
_PREFERENCE = 3.0
# Initial states are placed on as many first rows as this many operations allow.
_PLACING_WORK = 30_000_000
_DRAWS = 16  # which give an error bar to within a fifth
_MOST_UNCERTAIN = 600  # weights. More would cost more than their error bars are worth


def _costs(network: Network, trained: int, rows: int, stages: int) -> tuple[float, float]:
    """Rough seconds for an iteration of Levenberg-Marquardt, and for its quasi-Newton equal."""
    n, p = network.states, network.outputs
    q, run = trained + n, rows * stages * (40 + 1.1 * network.size)
    sampled = min(rows, 12 * q / p)
    backward = (n + 1) * (rows - 2 * sampled / 3) * stages * (40 + 1.1 * trained)
    sweep = run + backward + 0.3 * sampled * (n + p) * (n + 3) * q
    gram = 0.17 * sampled * p * q * (q + 20) + 0.2 * q**3
    return 1e-9 * (7e5 + 3 * run + sweep + gram), 1e-9 * (1e5 + 4 * run) * quasi_newton.STEPS


def iteration_cost(network: Network, trained: int, rows: int, stages: int) -> float:
    """Estimated seconds for an iteration of a full batch whose members each have so many rows.

    Budgets count these, so that results depend on neither a clock nor the processor.
    """
    newton, others = _costs(network, trained, rows, stages)
    return min(newton, _PREFERENCE * others)


def train(
    batch: Batch,
    points: Sequence[Point],
    trained: Indices,
    priors: Sequence[Prior],
    iterations: int,
    *,
    solver: str = "lm",
    tolerance: float = TOLERANCE,
    dampings: Sequence[float] | None = None,
    l1: float = 0.0,
    watch: Watch | None = None,
    overdue: Callable[[], object] = bool,
) -> list[Reached]:
    """Train the weights at the positions ``trained``, and every initial state.

    Args:
        solver: "lm", "simultaneous", a quasi-Newton rule, or "auto" to choose by cost.
        dampings: Where an earlier training left them.
        l1: If not zero, training ends with a stage that has this penalty.
        overdue: Whether the time is up, asked between the steps of a quasi-Newton round.
    """
    objective = Objective(batch, points, trained, priors)
    if solver == "auto":
        rows = sum(map(len, batch.data.members[0]))
        newton, others = _costs(batch.network, len(trained), rows, len(batch.data.table))
        solver = "lm" if newton < _PREFERENCE * others else "hartley"
    if solver == "lm" or not iterations:
        reached = levenberg_marquardt(objective, iterations, tolerance, dampings, watch)
    elif solver == "simultaneous":
        from tautnet.training.simultaneous import simultaneous  # most fits need not wait for it

        reached = simultaneous(objective, iterations, watch)
    else:
        reached = quasi_newton.descend(objective, solver, iterations, tolerance, watch, overdue)
    if not (l1 and iterations):
        return reached
    from tautnet.training.simultaneous import sparsify

    return sparsify(Objective(batch, [one.point for one in reached], trained, priors), l1, watch)


def deviations(
    batch: Batch, points: Sequence[Point], trained: Indices, priors: Sequence[Prior]
) -> list[Array]:
    """For each member, rows whose outer products sum to about its network's weights' covariance."""
    count = _DRAWS * (len(trained) <= _MOST_UNCERTAIN)
    rows = np.zeros((len(points), count, batch.size))
    if count:
        objective = Objective(batch, points, trained, priors)
        rows[..., trained] = posterior_draws(objective, count) / count**0.5
    return [own[: count * np.isfinite(own).all(), : batch.network.size] for own in rows]


def placed(batch: Batch, points: Sequence[Point], precision: float, iterations: int) -> list[Point]:
    """The points with initial states that suit the batch's data, under a prior about zero."""
    network, none = batch.network, np.empty(0, dtype=np.int64)
    work = network.states * network.size * len(batch.data.members[0])
    heads = batch.data.heads(max(_PLACING_WORK // work, network.states))
    priors, dampings = [Prior(start_precision=precision)] * len(points), [1e-3] * len(points)
    short = Batch(network, heads, batch.time_scales)
    return [one.point for one in train(short, points, none, priors, iterations, dampings=dampings)]
