"""A trial: one structure trained in every fold, and validated."""

import json
import sys
import time
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tautnet.arrays import Array, Indices
from tautnet.identify.autocorrelation import Autoregression, autocorrelation_time
from tautnet.identify.budget import Budget
from tautnet.identify.folds import Folds
from tautnet.identify.knowledge.training import Constraints
from tautnet.identify.options import FitOptions
from tautnet.identify.policy import Policy
from tautnet.identify.settling import Fate
from tautnet.identify.starts import Members, linear_start, member_at, stabilized
from tautnet.identify.structure import Structure
from tautnet.identify.validation import FREE, held_out_errors
from tautnet.models.fit import Row
from tautnet.models.scores import rms
from tautnet.models.trained import visited_states
from tautnet.models.verdict import POOR
from tautnet.training.objective import EXACT, Prior
from tautnet.training.trainer import TOLERANCE, deviations, train
from tautnet.trajectory.problem import Point

# Iterations in which the other weights make up for poles that were moved.
_AFTER_STABILIZING = 3
# What setting a trial up and validating it cost, in iterations.
_OVERHEAD = 3
_LAGS = 20  # at most, by which the errors' colour widens error bars


@dataclass(frozen=True)
class Method:
    """What all the trials of a fit have in common.

    Attributes:
        solver: As ``trainer.train`` takes it, as is ``l1``.
        horizon: The samples ahead at which forecasts are judged, beside the next one.
        constraints: The user's knowledge.
    """

    policy: Policy
    solver: str = "auto"
    l1: float = 0.0
    horizon: int = 10
    constraints: Constraints | None = None

    @classmethod
    def of(cls, options: FitOptions, policy: Policy, constraints: Constraints | None) -> "Method":
        solver = "simultaneous" if options.formulation == "simultaneous" else options.solver
        horizon = (options.horizon or 1) if options.focus == "forecast" else cls.horizon
        return cls(policy, solver, options.l1, horizon, constraints)

    @property
    def lenient(self) -> "Method":
        """For a search: without the L1 penalty, and with the knowledge checked at fewer points."""
        return replace(self, l1=0.0, constraints=self.constraints and self.constraints.lenient)


@dataclass(frozen=True, eq=False)
class Candidate:
    """A structure's members, one for each fold, with their held-out errors.

    Attributes:
        errors: As ``held_out_errors`` gives them.
        admissible: (members,) which neither run away nor creep, and keep to the user's knowledge.
        fates: (members,) what held inputs do to each.
        settled: Whether more iterations would gain nothing.
        history: The iterations that led here, through its ancestors.
        restart: Shared by the candidates that grew from one random start.
    """

    structure: Structure
    members: Members
    errors: Array
    admissible: NDArray[np.bool_]
    fates: Indices
    settled: bool
    history: list[Row]
    restart: int

    @property
    def log_noise(self) -> float:
        """The mean logarithm of its members' training errors."""
        return float(np.log([one.noise + EXACT for one in self.members]).mean())

    @cached_property
    def runs_poorly(self) -> bool:
        """Whether its held-out free runs are of little use for every output."""
        return bool(rms(self.errors[FREE]).min() > POOR)


@dataclass(frozen=True, eq=False)
class Trial:
    """All that decides a candidate, which is so the same wherever and whenever it is trained.

    A linear structure needs no ``members`` to start from.
    """

    folds: Folds
    structure: Structure
    members: Members | None
    iterations: int
    method: Method
    restart: int
    history: list[Row] = field(default_factory=list)

    @property
    def _enforced(self) -> Constraints | None:
        given = self.method.constraints
        return given if given and (given.strict or self.structure.network.linear) else None

    def cost(self, reached: Candidate | None = None) -> float:
        """The estimated seconds that it took to reach a candidate, or that it takes at most."""
        done = len(reached.history) - len(self.history) if reached else self.iterations
        constraints = self.method.constraints
        memory = (
            self.structure.network.states // 2 if self.structure.process else self.structure.lags
        )
        each = self.folds.cost(self.structure) / (1 + memory) ** 2
        return (each + (constraints.cost if constraints else 0.0)) * (
            done + _OVERHEAD * (1 if self.members else 2)
        )

    def run(self, budget: Budget) -> Candidate:
        folds, structure, method, history = self.folds, self.structure, self.method, [*self.history]
        network, iterations = structure.network, 0 if structure.regressed else self.iterations
        with np.errstate(all="ignore"):
            members = self.members or linear_start(folds, structure, method.policy.start_precision)
            members, settled = self._trained(
                members, structure.trained, iterations, budget, history
            )
            if (
                network.linear
                and structure.settles
                and not structure.process
                and (moved := stabilized(folds, structure, members))
            ):
                rows, columns = np.divmod(structure.trained, network.states + network.inputs + 1)
                others = structure.trained[(rows >= network.states) | (columns >= network.states)]
                brief = min(iterations, _AFTER_STABILIZING)
                members = self._trained(moved, others, brief, budget, history)[0]
            errors = held_out_errors(folds, structure, members, method.horizon)
            harmless = rms(errors[FREE]) if folds.holds_out else np.full(network.outputs, np.inf)
            fates = folds.held_inputs.fates(structure, members, harmless)
            admissible = np.isfinite([member.noise.sum() for member in members])
            admissible &= fates < Fate.RUNS_AWAY
            if self._enforced:
                admissible &= self._enforced.hold(folds, members)
        judged = errors, admissible, fates, settled or structure.regressed
        return Candidate(structure, members, *judged, history, self.restart)

    def _trained(
        self,
        members: Members,
        trained: Indices,
        iterations: int,
        budget: Budget,
        history: list[Row],
    ) -> tuple[Members, bool]:
        """The members after training, and whether all have settled. Adds to the history."""
        folds, structure, method = self.folds, self.structure, self.method
        batch, points = folds.batch(structure, members), [member.point for member in members]
        began = time.perf_counter() - (history[-1]["seconds"] if history else 0.0)

        def watch(noise: Array, damping: Array, _settled: NDArray[np.bool_]) -> bool:
            history.append(
                {
                    "iteration": len(history) + 1,
                    "seconds": time.perf_counter() - began,
                    "objective": float((noise**2).mean(axis=1).min()),
                    "damping": float(damping[0]),
                    "samples": folds.data.samples,
                }
            )
            return bool(budget.stop())

        priors = [self._prior] * len(members)
        linear = structure.network.linear and method.solver == "simultaneous"
        reached = train(
            batch,
            points,
            trained,
            method.constraints.added(folds, members, points, priors)
            if method.constraints
            else priors,
            0 if budget.stop() else iterations,
            solver="auto" if linear else method.solver,
            # On a long record, even a tiny part of the error is more than chance.
            tolerance=min(TOLERANCE, 1 / folds.data.samples),
            dampings=[member.damping for member in members],
            l1=method.l1,
            watch=watch,
            overdue=budget.stop,
        )
        if self._enforced:
            reached = self._enforced.enforced(folds, batch, members, priors, reached)
        runs = batch.states([one.point for one in reached])
        members = tuple(
            replace(
                member_at(structure, one.point, member.time_scale, visited_states(states)),
                noise=one.noise,
                damping=one.damping,
            )
            for member, one, states in zip(members, reached, runs, strict=True)
        )
        return members, all(one.settled for one in reached)

    @property
    def _prior(self) -> Prior:
        return replace(self.structure.prior, start_precision=self.method.policy.start_precision)

    def deviations(self) -> list[Array]:
        """Those of the weights of each member that it starts from.

        Errors in a row that are alike say less than independent ones, which widens them.
        """
        members, structure = self.members or (), self.structure
        batch, points = self.folds.batch(structure, members), [member.point for member in members]
        found = deviations(batch, points, structure.trained, [self._prior] * len(members))
        for own, errors, runs in zip(found, batch.errors(points), batch.data.members, strict=True):
            errors = np.nan_to_num(errors * np.vstack([run.weighting for run in runs]))
            each = [Autoregression.of(one, _LAGS) for one in errors.clip(-1e9, 1e9).T]
            own *= autocorrelation_time(each, len(errors)) ** 0.5
        return found

    def identity(self) -> list[object]:
        """What a checkpoint knows it by."""
        numbers = [(*vars(one.point).values(), np.array(one.damping)) for one in self.members or ()]
        given = [part.tobytes() for own in numbers for part in own]
        method = self.method
        training = method.solver, method.l1, method.policy.start_precision
        with np.printoptions(threshold=sys.maxsize, floatmode="unique"):
            wanted = repr((self.structure, training, method.horizon, method.constraints))
        return [self.folds.digest, wanted, given, self.iterations]

    def packed(self, reached: Candidate) -> dict[str, Any]:
        """A candidate as arrays for a checkpoint."""
        notes = json.dumps([reached.settled, reached.history[len(self.history) :]])
        arrays = {"notes": notes} | {name: getattr(reached, name) for name in _JUDGED}
        for k, member in enumerate(reached.members):
            arrays |= {f"{name}{k}": getattr(member, name) for name in _KEPT}
            arrays[f"point{k}"] = member.point.weights
        return arrays

    def unpacked(self, arrays: dict[str, Any]) -> Candidate:
        """The inverse of ``packed``."""
        members = []
        for k in range(len(self.folds.runs)):
            starts, scale, visited, noise, damping = (arrays[f"{name}{k}"] for name in _KEPT)
            point = Point(arrays[f"point{k}"], starts)
            member = member_at(self.structure, point, float(scale), visited)
            members.append(replace(member, noise=noise, damping=float(damping)))
        settled, history = json.loads(arrays["notes"].item())
        judged = arrays["errors"], arrays["admissible"], arrays["fates"], settled
        return Candidate(
            self.structure, tuple(members), *judged, self.history + history, self.restart
        )


_JUDGED = ("errors", "admissible", "fates")
_KEPT = ("starts", "time_scale", "visited", "noise", "damping")
