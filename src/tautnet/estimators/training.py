"""From rows of numbers to a TableModel: scale, train several networks, keep the good ones."""

import math
import time
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_info

from tautnet.arrays import Array
from tautnet.errors import warn
from tautnet.estimators.ensemble import Report, train_ensemble
from tautnet.estimators.evidence import Posterior
from tautnet.estimators.member import Member, Task
from tautnet.estimators.rows import Rows, standard_scaling
from tautnet.estimators.settings import EVIDENCE_WEIGHTS, Plan, Settings, make_plan
from tautnet.models.table import TableModel, Training
from tautnet.models.table_columns import Scaling, Variable
from tautnet.models.table_scores import Comparison
from tautnet.networks.mlp import MLP
from tautnet.networks.mlp_loss import SHARE_ROWS, Loss
from tautnet.threads import count_jobs, serial_blas

POSTERIORS = 3  # members whose covariance is kept; each adds weights^2 / 2 numbers to the file
LEAST_HELD_OUT = 2
CRUSHING_ALPHA = 1e3  # a decay that leaves a constant


def train_table(
    rows: Rows,
    inputs: Sequence[Variable],
    targets: Sequence[Variable],
    settings: Settings,
    report: Report = lambda *_: None,
) -> TableModel:
    """Train on rows in the user's units. A target with categories makes a classifier."""
    deadline = time.monotonic() + (settings.time_limit or math.inf)
    classify = bool(targets[0].categories)
    threads = _threads(len(rows.x)) if settings.jobs is None else count_jobs(settings.jobs)
    rows = rows.merged()
    features, outputs = rows.x.shape[1], rows.y.shape[1]
    plan = make_plan(settings, len(rows.x), features, outputs, classify=classify, threads=threads)
    with serial_blas():
        scale_x = standard_scaling(rows.x, rows.weight, inputs)
        unscaled = Scaling(np.zeros(outputs), np.ones(outputs))
        scale_y = unscaled if classify else standard_scaling(rows.y, rows.weight, targets)
        rows, held = Rows(scale_x.apply(rows.x), scale_y.apply(rows.y), rows.weight), None
        if plan.patience is not None:
            rows, held = rows.split(settings.validation_fraction, settings.seed, classify=classify)
        validation = None if held is None else _loss(plan, held, classify)
        task = Task(plan, _loss(plan, rows, classify), validation, rows.count, deadline)
        members = train_ensemble(task, settings.seed, settings.average, report)
        noise, roots = _uncertainty(task, members[:POSTERIORS], rows, held)
    best = members[0]
    if plan.follows_evidence and best.alpha > CRUSHING_ALPHA and rows.y.any():
        warn(
            "The rows show no pattern that stands out from noise, so the model is nearly constant. "
            "If they are exact, set the weight decay to 0"
        )
    return TableModel(
        inputs=tuple(inputs),
        targets=tuple(targets),
        _network=plan.network,
        _weights=np.array([_deaf_to_constants(plan.network, m.weights, rows.x) for m in members]),
        _input_scaling=scale_x,
        _output_scaling=scale_y,
        _noise=noise,
        _covariance_roots=roots,
        _training=Training(plan.solver, best.status, float(best.alpha), np.array(best.history)),
    )


def trial_score(
    rows: Rows,
    inputs: Sequence[Variable],
    targets: Sequence[Variable],
    settings: Settings,
    fraction: float,
    report: Report,
) -> dict[str, Any] | None:
    """Train without a fraction of the rows and score on those. None if there are too few."""
    # Copies of a row stay on one side of the split.
    distinct = rows.merged()
    if min(fraction, 1 - fraction) * len(distinct.x) < LEAST_HELD_OUT:
        warn(f"{len(distinct.x)} distinct rows are too few to give a held-out error")
        return None
    seen, held = distinct.split(fraction, settings.seed, classify=bool(targets[0].categories))
    held = held.take(np.repeat(np.arange(len(held.x)), held.weight.astype(np.int64)))
    return Comparison(train_table(seen, inputs, targets, settings, report), held.x, held.y).scores


def _threads(rows: int) -> int:
    """As many as BLAS may use, which OMP_NUM_THREADS and a parallel grid search both limit."""
    pools = threadpool_info() if rows > SHARE_ROWS else []  # asking takes as long as a small fit
    return min((pool["num_threads"] for pool in pools if pool["user_api"] == "blas"), default=1)


def _loss(plan: Plan, rows: Rows, classify: bool) -> Loss:
    kind = "cross_entropy" if classify else "squared"
    return Loss(plan.network, rows.x, rows.y, rows.weight, kind=kind, threads=plan.threads)


def _uncertainty(
    task: Task, members: list[Member], rows: Rows, held: Rows | None
) -> tuple[Array, NDArray[np.float32]]:
    """Return each output's noise variance, and the members' packed covariance roots."""
    network, size = task.plan.network, task.plan.network.size
    outputs = network.sizes[-1]
    noises, roots = [], []
    for member in members if task.loss.kind == "squared" else ():
        if task.plan.curvature:
            posterior = Posterior.around(task.loss.gauss_newton(member.weights), member.alpha)
            sample, freedom = rows, max(rows.count - posterior.determined / outputs, 1.0)
            if size <= EVIDENCE_WEIGHTS:
                roots.append(posterior.root[np.tri(size, dtype=bool)])
        else:
            sample = held or rows
            freedom = sample.count
        errors = network.outputs(member.weights, sample.x) - sample.y
        noises.append(sample.weight @ np.square(errors) / freedom)
    packed = np.array(roots, dtype=np.float32).reshape(len(roots), size * (size + 1) // 2)
    return np.mean(noises, axis=0) if noises else np.zeros(outputs), packed


def _deaf_to_constants(network: MLP, weights: Array, x: Array) -> Array:
    """Zero the weights from inputs that never varied, which training could not set."""
    weights = weights.copy()
    network.layers(weights)[0][0][:, np.abs(x).max(axis=0) == 0] = 0.0
    return weights
