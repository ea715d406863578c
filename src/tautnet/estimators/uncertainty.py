"""What a regressor's standard deviation is made of: its noise, and its weights' covariance.

The noise may vary with the inputs. A small network then gives the logarithm of its variance,
relative to the mean variance, from the inputs and the fitted values. It is fitted to the squared
errors by Fisher scoring: each round is a least-squares fit of ``log + square / exp(log) - 1``.
"""

import time
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tautnet.arrays import Array
from tautnet.estimators import pilot
from tautnet.estimators.budget import cost
from tautnet.estimators.evidence import Posterior
from tautnet.estimators.member import Member, Task, train_member
from tautnet.estimators.random_effects import GroupedLoss
from tautnet.estimators.rows import Rows
from tautnet.estimators.settings import EVIDENCE_WEIGHTS
from tautnet.models.table_noise import NoiseShape
from tautnet.networks.mlp_loss import Loss

POSTERIORS = 3  # members whose covariance is kept; each adds weights^2 / 2 numbers to the file
NOISE_WIDTH = 4
LARGEST_SQUARE = 16.0  # in local variances: beyond four standard deviations, a row counts no more
LEAST_FREEDOM = 0.1  # of a row's error that the fit is taken to have left


@dataclass(frozen=True)
class Uncertainty:
    """Each output's mean noise variance, and the best members' packed covariance roots."""

    noise: Array
    roots: NDArray[np.float32]


def uncertainty(task: Task, members: list[Member], rows: Rows, held: Rows | None) -> Uncertainty:
    """Take the noise from the training rows, or without a curvature from any held out."""
    network, size = task.plan.network, task.plan.network.size
    outputs = network.sizes[-1]
    noises, roots = [], []
    for member in members[:POSTERIORS] if task.loss.kind == "squared" else ():
        sample = rows if task.plan.curvature else held or rows
        freedom = sample.count
        if task.plan.curvature:
            posterior = Posterior.around(member.loss.gauss_newton(member.weights), member.decays)
            freedom = max(freedom - posterior.determined / outputs, 1.0)
            if size <= EVIDENCE_WEIGHTS:
                roots.append(posterior.root[np.tri(size, dtype=bool)])
        if isinstance(member.loss, GroupedLoss):
            squares = member.loss.squares(member.weights)
        else:
            squares = sample.weight @ (network.outputs(member.weights, sample.x) - sample.y) ** 2
        noises.append(squares / freedom)
        if time.monotonic() > task.deadline:
            break
    packed = np.array(roots, dtype=np.float32).reshape(len(roots), size * (size + 1) // 2)
    return Uncertainty(np.mean(noises, axis=0) if noises else np.zeros(outputs), packed)


def noise_shape(
    errors: Rows, leverage: Array, rng: np.random.Generator, deadline: float
) -> NoiseShape | None:
    """How the noise varies, or None if an even noise explains the errors about as well.

    Args:
        errors: The inputs and fitted values, the errors, and how much evidence each row is.
        leverage: (rows, outputs) the share of each error that the fit absorbed.
    """
    plan = pilot.pilot_plan(errors.x.shape[1], errors.y.shape[1], NOISE_WIDTH)
    squares = errors.y**2 / np.maximum(1 - leverage, LEAST_FREEDOM)
    if plan is None or not squares.any(axis=0).all():
        return None
    if cost(plan, pilot.ROUNDS * pilot.ITERATIONS).on(len(squares)) > deadline - time.monotonic():
        return None
    squares /= np.average(squares, axis=0, weights=errors.weight)
    weights, alpha = plan.network.initial_weights(rng), pilot.FIRST_ALPHA
    log = np.zeros_like(squares)
    for _ in range(pilot.ROUNDS):
        wanted = log + np.minimum(squares * np.exp(-log), LARGEST_SQUARE) - 1
        loss = Loss(plan.network, errors.x, wanted, errors.weight)
        member = train_member(Task(plan, loss, None, errors.count, np.inf), weights, alpha)
        weights, alpha = member.weights, member.alpha
        log = plan.network.outputs(weights, errors.x)
    # The Bayesian information criterion, against one level for each output.
    gain = 0.5 * np.sum(errors.weight @ (squares - log - squares * np.exp(-log)))
    unknowns = Posterior.around(loss.gauss_newton(weights), alpha).determined
    is_uneven = gain > 0.5 * max(unknowns, 1.0) * np.log(errors.count + 1)
    return NoiseShape(plan.network, weights) if is_uneven else None
