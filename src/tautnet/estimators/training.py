"""From rows of numbers to a TableModel: screen, scale, train several networks, keep the good."""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_info

from tautnet.arrays import Array, Indices
from tautnet.errors import warn
from tautnet.estimators.budget import affordable_rows, cost
from tautnet.estimators.ensemble import Report, train_ensemble
from tautnet.estimators.evidence import Posterior
from tautnet.estimators.member import Member, Task
from tautnet.estimators.rows import Rows, standard_scaling, without_rounding
from tautnet.estimators.settings import EVIDENCE_WEIGHTS, TablePlan, TableSettings, make_plan
from tautnet.estimators.spikes import find_spikes
from tautnet.models.table import TableModel, Training
from tautnet.models.table_columns import Scaling, Variable
from tautnet.models.table_scores import Comparison
from tautnet.networks.mlp import MLP
from tautnet.networks.mlp_loss import SHARE_ROWS, Loss
from tautnet.threads import count_jobs, serial_blas

POSTERIORS = 3  # members whose covariance is kept; each adds weights^2 / 2 numbers to the file
LEAST_HELD_OUT = 2
CRUSHING_ALPHA = 1e3  # a decay that leaves a constant
SCREENING = 0.25  # the most of a time limit that the search for spikes takes
TRIAL = 0.45  # of the rest, as the trial model has fewer rows
MOST_NAMED = 20


@dataclass(frozen=True)
class TableFit:
    """What training on a table gives."""

    model: TableModel
    rows: int  # how many it was trained on
    spikes: Indices  # the positions of those left out
    held_out: dict[str, Any] | None  # a trial model's scores


def fit_table(
    rows: Rows,
    inputs: Sequence[Variable],
    targets: Sequence[Variable],
    settings: TableSettings,
    holdout: float = 0.0,
    report: Callable[..., None] = lambda *_: None,
    reading: Mapping[str, Any] | None = None,
) -> TableFit:
    """Train on rows in the user's units. A target with categories makes a classifier.

    Args:
        rows: The encoded table.
        inputs: What its features stand for.
        targets: What its outputs stand for.
        settings: The user's choices. The time limit covers all that is done here but compiling.
        holdout: The share of rows on which to score a trial model that is trained without them.
        report: Gets the stage's name, and then what an ensemble's ``Report`` gets.
        reading: The flags that read the table, for the model to remember.
    """
    limit = settings.time_limit or math.inf
    if settings.time_limit:
        _compile()
    deadline = time.monotonic() + limit
    threads = _threads(len(rows.x)) if settings.jobs is None else count_jobs(settings.jobs)
    trainer = _TableTrainer(tuple(inputs), tuple(targets), settings, threads)
    with serial_blas():
        used = np.flatnonzero(rows.weight)
        if settings.time_limit:
            used = trainer.affordable(used, limit / (2 if holdout else 1))
        rows = rows.take(used) if len(used) < len(rows.x) else rows
        rows = replace(rows, x=without_rounding(rows.x))
        distinct, spikes = rows.merged(), np.zeros(len(used), bool)
        # No decay asks for the plain least-squares fit.
        if not (trainer.classify or settings.keep_spikes or settings.alpha == 0):
            found = find_spikes(distinct, inputs, settings.seed, _part(SCREENING, deadline))
            if len(found):
                spikes = np.isin(rows.keys(), distinct.take(found).keys())
                distinct = rows.take(~spikes).merged()
        held_out = None
        if holdout:
            held_out = trainer.trial(
                distinct, holdout, _part(TRIAL, deadline), partial(report, "Trial")
            )
        model = trainer.train(distinct, deadline, partial(report, "All rows"))
    return TableFit(replace(model, _reading=reading), int(np.sum(~spikes)), used[spikes], held_out)


def warn_of_spikes(numbers: Indices, counted: str, remedy: str) -> None:
    """Name the rows that were left out, as the caller's user counts them."""
    if len(numbers):
        more = f" and {len(numbers) - MOST_NAMED} more" * (len(numbers) > MOST_NAMED)
        warn(
            f"left out {len(numbers)} row(s) whose target is a spike, far from what the other rows "
            f"suggest: {counted} {', '.join(map(str, numbers[:MOST_NAMED]))}{more}. If they are "
            f"real, {remedy}"
        )


@dataclass(frozen=True)
class _TableTrainer:
    inputs: tuple[Variable, ...]
    targets: tuple[Variable, ...]
    settings: TableSettings
    threads: int

    @property
    def classify(self) -> bool:
        return bool(self.targets[0].categories)

    def plan(self, rows: int) -> TablePlan:
        widths = (sum(one.width for one in side) for side in (self.inputs, self.targets))
        return make_plan(self.settings, rows, *widths, classify=self.classify, threads=self.threads)

    def affordable(self, positions: Indices, seconds: float) -> Indices:
        """The positions, or a random part of them if there is no time for all."""
        total = len(positions)
        if (count := affordable_rows(self.plan(total), total, seconds)) == total:
            return positions
        warn(f"The time limit allows training on only {count:,} of the {total:,} rows")
        return np.sort(np.random.default_rng(self.settings.seed).choice(positions, count, False))

    def trial(
        self, rows: Rows, fraction: float, deadline: float, report: Report
    ) -> dict[str, Any] | None:
        """Train without a fraction of the distinct rows and score on those, if there are enough."""
        if min(fraction, 1 - fraction) * len(rows.x) < LEAST_HELD_OUT:
            warn(f"{len(rows.x)} distinct rows are too few to give a held-out error")
            return None
        seen, held = rows.split(fraction, self.settings.seed, classify=self.classify)
        held = held.take(np.repeat(np.arange(len(held.x)), held.weight.astype(np.int64)))
        return Comparison(self.train(seen.merged(), deadline, report), held.x, held.y).scores

    def train(self, rows: Rows, deadline: float, report: Report) -> TableModel:
        """Train on distinct rows."""
        settings, classify, outputs = self.settings, self.classify, rows.y.shape[1]
        plan = self.plan(len(rows.x))
        ranges = np.array([np.fmin.reduce(rows.x), np.fmax.reduce(rows.x)])
        scale_x = standard_scaling(rows.x, rows.weight, self.inputs)
        unscaled = Scaling(np.zeros(outputs), np.ones(outputs))
        scale_y = unscaled if classify else standard_scaling(rows.y, rows.weight, self.targets)
        rows, held = Rows(scale_x.apply(rows.x), scale_y.apply(rows.y), rows.weight), None
        if plan.patience is not None:
            rows, held = rows.split(settings.validation_fraction, settings.seed, classify=classify)
        validation = None if held is None else _loss(plan, held, classify)
        stop = max(deadline - cost(plan, 0).on(len(rows.x)), _part(0.5, deadline))
        task = Task(plan, _loss(plan, rows, classify), validation, rows.count, stop)
        members = train_ensemble(task, settings.seed, settings.average, report)
        noise, roots = _uncertainty(task, members[:POSTERIORS], rows, held)
        best = members[0]
        if plan.follows_evidence and best.alpha > CRUSHING_ALPHA and rows.y.any():
            warn(
                "The rows show no pattern that stands out from noise, so the model is nearly "
                "constant. If they are exact, set the weight decay to 0"
            )
        weights = [_deaf_to_constants(plan.network, member.weights, rows.x) for member in members]
        return TableModel(
            inputs=self.inputs,
            targets=self.targets,
            _network=plan.network,
            _weights=np.array(weights),
            _input_scaling=scale_x,
            _output_scaling=scale_y,
            _noise=noise,
            _covariance_roots=roots,
            _training=Training(plan.solver, best.status, float(best.alpha), np.array(best.history)),
            _input_ranges=np.nan_to_num(ranges),
        )


def _part(share: float, deadline: float) -> float:
    """When this share of the time that is left will have passed."""
    return (1 - share) * time.monotonic() + share * deadline


def _compile() -> None:
    """Compile or load the kernels, which one network shares with all others."""
    loss = Loss(MLP((1, 1)), np.zeros((1, 1)), np.zeros((1, 1)))
    loss.value(np.zeros(2))
    loss.gauss_newton(np.zeros(2))


def _threads(rows: int) -> int:
    """As many as BLAS may use, which OMP_NUM_THREADS and a parallel grid search both limit."""
    pools = threadpool_info() if rows > SHARE_ROWS else []  # asking takes as long as a small fit
    return min((pool["num_threads"] for pool in pools if pool["user_api"] == "blas"), default=1)


def _loss(plan: TablePlan, rows: Rows, classify: bool) -> Loss:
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
        if time.monotonic() > task.deadline:
            break
    packed = np.array(roots, dtype=np.float32).reshape(len(roots), size * (size + 1) // 2)
    return np.mean(noises, axis=0) if noises else np.zeros(outputs), packed


def _deaf_to_constants(network: MLP, weights: Array, x: Array) -> Array:
    """Zero the weights from inputs that never varied, which training could not set."""
    weights = weights.copy()
    network.layers(weights)[0][0][:, np.abs(x).max(axis=0) == 0] = 0.0
    return weights
