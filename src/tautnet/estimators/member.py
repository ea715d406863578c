"""Training one network from one random start."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from tautnet.arrays import Array, Indices
from tautnet.estimators.evidence import TINY, Posterior
from tautnet.estimators.objective import Penalized
from tautnet.estimators.random_effects import GroupedLoss
from tautnet.estimators.settings import TablePlan
from tautnet.networks.mlp_loss import Loss
from tautnet.optimize.levenberg import levenberg_marquardt
from tautnet.optimize.quasi_newton import quasi_newton
from tautnet.optimize.status import Reason, Status, iteration_limit, time_limit
from tautnet.optimize.updates import make_rule

FIRST_DAMPING = 0.01  # per row. Short first steps keep the units out of saturation
LM_ROUND, QUASI_NEWTON_ROUND = 5, 100  # iterations that outweigh one estimate of the decay
EVIDENCE_GAIN = 1.0  # in nats: a smaller Bayes factor is no reason to prefer a model
EVIDENCE_PATIENCE = 4  # rounds

IterationReport = Callable[[int, float], None]  # gets each iteration's number and mean loss

_FINAL = (Reason.STOPPED, Reason.TIME_LIMIT, Reason.DIVERGED)


@dataclass(frozen=True)
class Task:
    """What all members share."""

    plan: TablePlan
    loss: Loss
    validation: Loss | None
    count: float  # the training rows' total weight
    deadline: float  # on the monotonic clock


@dataclass(frozen=True)
class Member:
    """A trained network."""

    weights: Array
    first_alpha: float
    decays: Array | float  # the last, for each weight or for all
    loss: Loss  # the task's, or what the evidence rule made of it
    status: Status
    history: list[float]
    demerit: float  # ranks the members: the validation loss, minus the evidence, or the objective

    @property
    def alpha(self) -> float:
        """The one decay that would give the same penalty."""
        if isinstance(self.decays, np.ndarray):
            return float(np.average(self.decays, weights=self.weights**2 + TINY))
        return self.decays


def train_member(
    task: Task,
    weights: Array,
    alpha: float,
    report: IterationReport = lambda *_: None,
    kinds: Indices | None = None,
) -> Member:
    """Train from these weights and this decay. Each of the weights' ``kinds`` gets its own."""
    trainer = _Trainer(task, weights, alpha, report)
    if task.plan.follows_evidence:
        status, demerit = trainer.follow_evidence(
            np.zeros(len(weights), np.int64) if kinds is None else kinds
        )
    else:
        status = trainer.descend(task.plan.max_iter)
        demerit = trainer.objective.cost(trainer.weights)
    if status.reason is Reason.ITERATION_LIMIT:
        status = iteration_limit(task.plan.max_iter)
    weights, final_alpha = trainer.weights, trainer.objective.alpha
    if trainer.best is not None:
        weights, final_alpha, demerit = trainer.best.weights, trainer.best.alpha, trainer.best.loss
    return Member(
        weights, alpha, final_alpha, trainer.objective.loss, status, trainer.history, demerit
    )


@dataclass(frozen=True)
class _Best:
    loss: float  # on the validation rows
    iteration: int
    weights: Array
    alpha: Array | float


class _Trainer:
    def __init__(self, task: Task, weights: Array, alpha: float, report: IterationReport) -> None:
        self.task, self.plan, self.weights, self.report = task, task.plan, weights, report
        self.objective = Penalized(task.loss, alpha)
        self.damping = FIRST_DAMPING * task.count
        self.history = [task.loss.value(weights) / task.count]
        self.best: _Best | None = None

    def follow_evidence(self, kinds: Indices) -> tuple[Status, float]:
        """Alternate rounds of descent with new estimates of the decay, while the evidence rises."""
        length = LM_ROUND if self.plan.solver == "lm" else QUASI_NEWTON_ROUND
        highest, idle = -math.inf, 0
        while True:
            status = self.descend(min(length, self._iterations_left()))
            objective, evidence = self._reestimate(kinds)
            if status.reason in _FINAL or not self._iterations_left():
                return status, -evidence
            highest, idle = (
                (evidence, 0) if evidence > highest + EVIDENCE_GAIN else (highest, idle + 1)
            )
            if idle == EVIDENCE_PATIENCE:
                message = (
                    f"Converged: the log evidence rose by less than {EVIDENCE_GAIN:g} over "
                    f"{idle} estimates of the weight decay."
                )
                return Status(Reason.CONVERGED, message), -evidence
            self.objective = objective

    def descend(self, iterations: int) -> Status:
        """Run the solver at the present decay."""
        if self.plan.solver == "lm":
            outcome = levenberg_marquardt(
                self.objective,
                self.weights,
                max_iter=iterations,
                ftol=self.plan.tol,
                damping=self.damping,
                callback=lambda at: self._observe(at.x, at.cost),
            )
            self.weights, self.damping, status = outcome.x, outcome.damping, outcome.status
        else:
            descent = quasi_newton(
                self.objective.cost_and_gradient,
                self.weights,
                make_rule(self.plan.solver),
                max_iter=iterations,
                gtol=self.plan.tol * self.task.count,
                callback=lambda x, now: self._observe(x, now.cost),
            )
            self.weights, status = descent.x, descent.status
        if status.reason is Reason.INTERRUPTED:
            raise KeyboardInterrupt
        return status

    def _iterations_left(self) -> int:
        return self.plan.max_iter + 1 - len(self.history)

    def _reestimate(self, kinds: Indices) -> tuple[Penalized, float]:
        """The next round's objective, and the present log evidence."""
        objective, loss, weights = self.objective, self.objective.loss, self.weights
        posterior = Posterior.around(objective.curvature(weights), objective.alpha)
        outputs = self.plan.network.sizes[-1]
        fit = loss.value(weights), self.task.count * outputs if loss.kind == "squared" else None
        noise, evidence = posterior.noise(*fit), posterior.evidence(weights, *fit)
        alpha = posterior.next_alpha(weights, noise, kinds)
        if isinstance(loss, GroupedLoss):
            refitted = loss.refitted(weights, posterior.root, noise)
            return Penalized(refitted, alpha), evidence - loss.log_determinant / 2
        return objective.with_alpha(alpha), evidence

    def _observe(self, weights: Array, cost: float) -> Status | None:
        iteration = len(self.history)
        self.history.append(max(cost - self.objective.penalty(weights), 0.0) / self.task.count)
        self.report(iteration, self.history[-1])
        if self.task.validation is not None:
            loss = self.task.validation.value(weights)
            if self.best is None or loss < self.best.loss:
                self.best = _Best(loss, iteration, weights, self.objective.alpha)
            elif iteration - self.best.iteration == self.plan.patience:
                return Status(
                    Reason.STOPPED,
                    f"Stopped early: the validation loss did not fall for {self.plan.patience} "
                    f"iterations. The weights are those of iteration {self.best.iteration}.",
                )
        if time.monotonic() > self.task.deadline:
            return time_limit(iteration)
        return None
