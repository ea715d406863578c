"""From rows of numbers to a TableModel: screen, scale, train several networks, keep the good."""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy.special import softmax
from threadpoolctl import threadpool_info

from tautnet.arrays import Array, Indices
from tautnet.errors import InputError, warn
from tautnet.estimators.budget import affordable_rows, cost
from tautnet.estimators.ensemble import EVIDENCE_MARGIN, FIRST_ALPHAS, Report, train_ensemble
from tautnet.estimators.member import Member, Task, train_member
from tautnet.estimators.pilot import MOST_ROWS
from tautnet.estimators.random_effects import GroupedLoss
from tautnet.estimators.repeats import WIDEST, find_repeats
from tautnet.estimators.rows import CONSTANT, Rows, standard_scaling, without_rounding
from tautnet.estimators.settings import TablePlan, TableSettings, make_plan
from tautnet.estimators.spikes import find_spikes
from tautnet.estimators.uncertainty import noise_shape, uncertainty
from tautnet.models.table import TableModel, Training
from tautnet.models.table_columns import Scaling, Variable
from tautnet.models.table_scores import Comparison, pooled_scores
from tautnet.networks.mlp import MLP
from tautnet.networks.mlp_loss import SHARE_ROWS, Loss
from tautnet.threads import count_jobs, serial_blas

LEAST_HELD_OUT, ENOUGH_HELD_OUT = 2, 200  # rows, and groups
# With more groups for each row than this, rows are as good as independent. With more groups in all,
# a network cannot learn them one by one.
GROUPED, MANY_GROUPS = 0.8, 4000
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
        rows: The encoded table. Without groups, its repeats are taken for them.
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
        repeated = replace(rows, group=find_repeats(rows, inputs))
        rows, spikes = repeated if rows.group is None else rows, np.zeros(len(used), bool)
        # No decay asks for the plain least-squares fit.
        if not (trainer.classify or settings.keep_spikes or settings.alpha == 0):
            _, first, same = np.unique(repeated.keys(), return_index=True, return_inverse=True)
            order = np.argsort(first)
            searched = repeated.merged().take(order)
            found = find_spikes(searched, inputs, settings.seed, _part(SCREENING, deadline))
            spikes = np.isin(same, order[found])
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
        """Train without a fraction of the groups and score on those, if there are enough.

        The fewer and larger the groups, the more folds it takes for a steady score.
        """
        if min(fraction, 1 - fraction) * len(rows.x) < LEAST_HELD_OUT:
            warn(f"{len(rows.x)} distinct rows are too few to give a held-out error")
            return None
        _, groups = rows.numbered()
        fraction = min(max(fraction, 1 / groups), 1 - 1 / groups)
        wanted = min(round(len(rows.x) / groups), math.ceil(ENOUGH_HELD_OUT / (fraction * groups)))
        folds = min(wanted, int(1 / fraction))
        comparisons: list[Comparison] = []
        for fold in range(folds):
            seen, held = rows.split(fraction, self.settings.seed, classify=self.classify, fold=fold)
            if len(held.x) and (not comparisons or time.monotonic() < deadline):
                held = held.take(np.repeat(np.arange(len(held.x)), held.weight.astype(np.int64)))
                model = self.train(seen.merged(), _part(1 / (folds - fold), deadline), report)
                comparisons.append(Comparison(model, held.x, held.y))
        if not comparisons:
            warn("every class has too few rows or groups to give a held-out error")
        return pooled_scores(comparisons) if comparisons else None

    def task(self, plan: TablePlan, rows: Rows, held: Rows | None, deadline: float) -> Task:
        """What to minimise. The evidence rule must not count related rows as independent."""
        groups, outputs = rows.numbered()[1], rows.y.shape[1]
        loss = None
        if plan.follows_evidence and rows.group is not None:
            if not self.classify:
                rows = replace(rows, weight=rows.weight / rows.weight.mean())
            if 1 < groups <= min(GROUPED * rows.count, MANY_GROUPS / outputs):
                if self.classify:
                    rows = _discounted(plan, rows, self.settings.seed, _part(SCREENING, deadline))
                else:
                    loss = _grouped(plan, rows, self.settings.seed, _part(SCREENING, deadline))
        validation = None if held is None else _loss(plan, held, self.classify)
        return Task(
            plan, loss or _loss(plan, rows, self.classify), validation, rows.count, deadline
        )

    def train(self, rows: Rows, deadline: float, report: Report) -> TableModel:
        """Train on distinct rows."""
        settings, classify, outputs = self.settings, self.classify, rows.y.shape[1]
        plan = self.plan(len(rows.x))
        ranges = np.array([np.fmin.reduce(rows.x), np.fmax.reduce(rows.x)])
        scale_x = standard_scaling(rows.x, rows.weight, self.inputs)
        unscaled = Scaling(np.zeros(outputs), np.ones(outputs))
        scale_y = unscaled if classify else standard_scaling(rows.y, rows.weight, self.targets)
        rows, held = replace(rows, x=scale_x.apply(rows.x), y=scale_y.apply(rows.y)), None
        if plan.patience is not None:
            share = settings.validation_fraction
            rows, held = rows.split(share, settings.seed, classify=classify)
            if not (len(rows.x) and len(held.x)):
                raise InputError(f"The rows, or their groups, are too few to hold out {share:.0%}.")
        stop = max(deadline - cost(plan, 0).on(len(rows.x)), _part(0.5, deadline))
        task = self.task(plan, rows, held, stop)
        rows = replace(rows, weight=rows.weight * (task.count / rows.count))
        # Few groups leave most inputs in doubt. Among many rows, a decay for each only overfits.
        kinds = _kinds(plan.network, self.inputs) if isinstance(task.loss, GroupedLoss) else None
        members = train_ensemble(task, settings.seed, settings.average, report, kinds)
        spread = uncertainty(task, members, rows, held)
        best = members[0]
        if plan.follows_evidence and best.alpha > CRUSHING_ALPHA and rows.y.any():
            warn(
                "The rows show no pattern that stands out from noise, so the model is nearly "
                "constant. If they are exact, set the weight decay to 0"
            )
        weights = [_deaf_to_constants(plan.network, member.weights, rows.x) for member in members]
        model = TableModel(
            inputs=self.inputs,
            targets=self.targets,
            _network=plan.network,
            _weights=np.array(weights),
            _input_scaling=scale_x,
            _output_scaling=scale_y,
            _noise=spread.noise,
            _covariance_roots=spread.roots,
            _training=Training(plan.solver, best.status, float(best.alpha), np.array(best.history)),
            _input_ranges=np.nan_to_num(ranges),
        )
        if classify or settings.alpha == 0 or time.monotonic() > deadline:
            return model
        sample = rows if plan.curvature else held or rows
        return _with_noise_shape(model, sample, best, settings.seed, deadline)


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


def _grouped(plan: TablePlan, rows: Rows, seed: int, deadline: float) -> GroupedLoss:
    """A regression's loss. The evidence says whether small differences within groups are real.

    If they are errors of measurement, the target does not follow them. That would pass for proof
    that the input has no effect, so each group's mean of it then stands in.
    """
    loss, means = GroupedLoss.first(plan.network, rows, plan.threads), rows.group_means(rows.x)
    within = (rows.x - means).std(axis=0)
    steady = (within > CONSTANT) & (within < WIDEST * rows.x.std(axis=0))
    if not steady.any():
        return loss
    start = plan.network.initial_weights(np.random.default_rng(seed))

    def demerit(loss: GroupedLoss) -> float:
        task = Task(plan, loss, None, rows.count, deadline)
        return train_member(task, start, FIRST_ALPHAS[0]).demerit

    averaged = replace(rows, x=np.where(steady, means, rows.x))
    other = GroupedLoss.first(plan.network, averaged, plan.threads)
    return loss if demerit(loss) < demerit(other) - EVIDENCE_MARGIN * rows.count else other


def _discounted(plan: TablePlan, rows: Rows, seed: int, deadline: float) -> Rows:
    """A classifier's rows, with the weight of as many independent ones as they are worth.

    Groups of m rows whose errors correlate by r are worth 1 / (1 + (m - 1) r) of their number. The
    errors are those of a network that was trained as if r were 1, and so has not learnt the groups.
    """
    group, count = rows.numbered()
    size = rows.count / count
    loss = _loss(plan, replace(rows, weight=rows.weight / size), classify=True)
    start = plan.network.initial_weights(np.random.default_rng(seed))
    member = train_member(Task(plan, loss, None, count, deadline), start, FIRST_ALPHAS[0])
    errors = softmax(plan.network.outputs(member.weights, rows.x), axis=1) - rows.y
    shared = sum(np.sum(np.bincount(group, rows.weight * e) ** 2) for e in errors.T)
    design_effect = shared / np.sum(rows.weight @ errors**2)
    return replace(rows, weight=rows.weight / np.clip(design_effect, 1, size))


def _kinds(network: MLP, inputs: Sequence[Variable]) -> Indices:
    """Sort the weights into those from each input, the first biases, and all later ones."""
    kinds = np.zeros(network.size)
    matrix, bias = network.layers(kinds)[0]
    matrix[:] = 2 + np.repeat(np.arange(len(inputs)), [variable.width for variable in inputs])
    bias[:] = 1
    return kinds.astype(np.int64)


def _with_noise_shape(
    model: TableModel, rows: Rows, best: Member, seed: int, deadline: float
) -> TableModel:
    """Let the noise vary with the inputs, if the errors on these scaled rows show that it does."""
    rng = np.random.default_rng(seed)
    rows = rows.take(rng.permutation(len(rows.x))[:MOST_ROWS])
    fitted = np.mean(
        [model._network.outputs(weights, rows.x) for weights in model._weights], axis=0
    )
    group, _ = rows.numbered()
    # Squared errors correlate as the square of the errors' correlation.
    shared = best.loss.correlation**2 if isinstance(best.loss, GroupedLoss) else 0.0
    evidence = np.minimum(rows.weight, 1) / (1 + shared * (np.bincount(group)[group] - 1))
    errors = Rows(np.hstack([rows.x, fitted]), fitted - rows.y, evidence)
    leverage = model._leverage(rows.x) * rows.weight[:, None]
    return replace(model, _noise_shape=noise_shape(errors, leverage, rng, deadline))


def _deaf_to_constants(network: MLP, weights: Array, x: Array) -> Array:
    """Zero the weights from inputs that never varied, which training could not set."""
    weights = weights.copy()
    network.layers(weights)[0][0][:, np.abs(x).max(axis=0) == 0] = 0.0
    return weights
