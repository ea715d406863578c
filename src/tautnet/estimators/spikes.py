"""Spikes in a regression's targets: rows far from anything that the other rows suggest.

Least squares bends towards a spike and so hides it. A small network is therefore fitted by
iteratively reweighted least squares with Cauchy weights, starting from the median. A row is a spike
if its inputs lie among the other rows', and its error

- is far beyond the tail of the other errors, allowing for the network's uncertainty at that row,
- is no small part of the target's spread, nor of a fitted value beyond that spread, as at a pole,
- is not shared by its nearest neighbours, as the error at a real peak or step would be.

A fault that lasts spoils successive rows, which are often neighbours too. Such a run is judged as a
whole against the rows around it. It starts and ends with a jump, where a real peak has flanks.
"""

import time
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from tautnet.arrays import Array, Indices
from tautnet.estimators.budget import cost
from tautnet.estimators.evidence import Posterior
from tautnet.estimators.member import Task, train_member
from tautnet.estimators.pilot import FIRST_ALPHA, ITERATIONS, MOST_ROWS, ROUNDS, pilot_plan
from tautnet.estimators.rows import Rows, standard_scaling
from tautnet.estimators.settings import WIDTH, TablePlan
from tautnet.models.table_columns import Variable
from tautnet.networks.mlp_loss import Loss

FEWEST_ROWS = 30  # fewer show no tail to stand out from
CAUCHY = 2.0  # the error that halves a row's weight, in units of the errors' 90th percentile

# The tail is carried on from the 70th and 90th percentiles as a power law. For normal errors their
# ratio is 1.59 and the bound is 8 standard deviations; heavier tails raise it, up to twofold.
TAIL_POWER, TAIL_RATIOS = 3.4, (1.55, 1.9)
# Errors in units of the target's spread, which is its 90th percentile about the median.
SMALL = 0.2
WITH_GAPS = 4.0  # what a missing input may explain
LARGEST = 1e6  # keeps squares finite
BEYOND = 0.25  # of the other rows' range: no row vouches for inputs there, or for a new category
COMMON = 0.1  # a value that more of the rows share is a level, such as a grade or a zero
NEIGHBOURS, APART = 6, 4.0  # a spike's error is this many times its neighbours' second largest
SHORTEST_RUN = 3  # fewer rows cannot vouch for each other
CLEAR_JUMP = 4.0  # no flank starts so high


def find_spikes(rows: Rows, inputs: Sequence[Variable], seed: int, deadline: float) -> Indices:
    """Return the positions of the spikes among distinct rows, given in the table's order."""
    centred = rows.y - np.median(rows.y, axis=0)
    spread = _percentile(centred, 90)
    plan = pilot_plan(rows.x.shape[1], int(np.sum(spread > 0)), WIDTH) if spread.any() else None
    if plan is None or len(centred) < FEWEST_ROWS:
        return np.empty(0, np.int64)
    if cost(plan, ROUNDS * ITERATIONS).on(FEWEST_ROWS) > deadline - time.monotonic():
        return np.empty(0, np.int64)
    x = standard_scaling(rows.x, rows.weight, inputs).apply(rows.x)
    y = (centred[:, spread > 0] / spread[spread > 0]).clip(-LARGEST, LARGEST)
    trust = np.minimum(rows.weight, 1.0)
    rng = np.random.default_rng(seed)
    sample = np.argsort(rows.keys())[rng.permutation(len(x))[:MOST_ROWS]]
    group, _ = rows.numbered()  # repeats count once, or the network would learn each batch
    counted = Rows(x, y, trust / np.bincount(group)[group])
    weights, root = _robust_fit(plan, counted.take(sample), rng, deadline)
    fitted = plan.network.outputs(weights, x)
    errors = np.abs(fitted - y) * np.sqrt(trust)[:, None]
    ratio = _percentile(errors, 90) / _percentile(errors, 70).clip(1e-12)
    bound = _percentile(errors, 90) * ratio.clip(*TAIL_RATIOS) ** TAIL_POWER
    suspect = (errors > np.maximum(bound, SMALL)) & ~np.apply_along_axis(_is_common, 0, y)
    far = np.flatnonzero(suspect.any(axis=1))
    if not len(far):
        return far
    leverage = Loss(plan.network, x[far], y[far]).output_variance(weights, root)
    near = KDTree(x).query(x[far], NEIGHBOURS + 1)[1]
    local = np.sort(errors[near], axis=1)[:, -3]  # the row itself is among them
    local = np.minimum(local, _around_runs(x, errors, far))
    extreme = np.abs(fitted[far]) - 1
    least = np.maximum(bound * np.sqrt(1 + leverage), APART * np.maximum(local, extreme)).clip(
        SMALL
    )
    least = np.maximum(least, WITH_GAPS * np.isnan(rows.x[far]).any(axis=1, keepdims=True))
    others = np.delete(x, far, axis=0)
    low, high = others.min(axis=0, initial=np.inf), others.max(axis=0, initial=-np.inf)
    inside = np.maximum(low - x[far], x[far] - high) <= BEYOND * (high - low)
    return np.compress((suspect[far] & (errors[far] > least)).any(axis=1) & inside.all(axis=1), far)


def _around_runs(x: Array, errors: Array, far: Indices) -> Array:
    """For each far row, the largest error around its run, or infinity if it is in no clear run."""
    around = np.full((len(far), errors.shape[1]), np.inf)
    rest = np.delete(np.arange(len(x)), far)
    if len(rest) < NEIGHBOURS:
        return around
    outside = errors[rest[KDTree(x[rest]).query(x[far], NEIGHBOURS)[1]]].max(axis=1)
    for run in np.split(np.arange(len(far)), np.flatnonzero(np.diff(far) > 1) + 1):
        if len(run) >= SHORTEST_RUN:
            inside, level = errors[far[run]], outside[run].max(axis=0)
            jump = np.minimum(np.median(inside, axis=0) / 2, CLEAR_JUMP)
            is_clear = inside.min(axis=0) > np.maximum(APART * level, jump)
            around[run] = np.where(is_clear, level, np.inf)
    return around


def _is_common(values: Array) -> NDArray[np.bool_]:
    _, level, counts = np.unique(values, return_inverse=True, return_counts=True)
    return np.asarray(counts[level] > COMMON * len(values))


def _percentile(errors: Array, percent: float) -> Array:
    return np.asarray(np.percentile(np.abs(errors), percent, axis=0))


def _robust_fit(
    plan: TablePlan, rows: Rows, rng: np.random.Generator, deadline: float
) -> tuple[Array, Array]:
    """Return the weights, and the root of their covariance in units of the noise."""
    weights, alpha, errors = plan.network.initial_weights(rng), FIRST_ALPHA, rows.y
    for _ in range(ROUNDS):
        scale = CAUCHY * _percentile(errors, 90).clip(1e-12)
        weight = rows.weight * np.hypot(1, np.abs(errors / scale).max(axis=1)) ** -2.0
        loss = Loss(plan.network, rows.x, rows.y, weight)
        task = Task(plan, loss, None, float(weight.sum()), deadline)
        member = train_member(task, weights, alpha)
        weights, alpha = member.weights, member.alpha
        errors = plan.network.outputs(weights, rows.x) - rows.y
        if time.monotonic() > deadline:
            break
    return weights, Posterior.around(loss.gauss_newton(weights), alpha).root
