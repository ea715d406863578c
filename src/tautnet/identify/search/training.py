"""Training a design's networks on all that a layout does not hold out."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from tautnet.arrays import Array, Indices
from tautnet.compiled.lanes import LANES, in_lanes
from tautnet.identify.search import simultaneous
from tautnet.identify.search.constraint import Constraint
from tautnet.identify.search.design import Design, Draft
from tautnet.identify.search.layout import Layout
from tautnet.models.fit import Row
from tautnet.optimize.status import Reason
from tautnet.trajectory.lockstep.cohort import Cohort
from tautnet.trajectory.lockstep.objective import Likelihood, Prior
from tautnet.trajectory.lockstep.quasi_newton import descend
from tautnet.trajectory.lockstep.training import Progress, levenberg_marquardt

# Training has converged when a few iterations lower the error by less than this part of it.
TOLERANCE = 1e-3
# The prior on initial states, relative to the decay. It keeps a few early samples from being
# explained by a state that the plant never visits.
_START_DECAY = 0.3
# States kept from the training run. They are the first guesses of a warm-up, and its prior.
_VISITED = 64
# Initial states are placed on as many first rows as this many operations allow.
_PLACING_WORK = 30_000_000
# An iteration of Levenberg-Marquardt gains about as much as this many quasi-Newton ones,
_GRADIENTS = 100
# and is worth its price until it costs this many times as much as they do.
_PREFERENCE = 3.0


@dataclass(frozen=True)
class Effort:
    """How to train.

    Attributes:
        solver: "lm", "simultaneous", a quasi-Newton rule, or "auto" to choose by cost.
        deadline: A ``time.time()``, as other machines must read it too.
        colour: The power of the errors' correlation time by which priors grow.
    """

    iterations: int
    solver: str = "auto"
    deadline: float = math.inf
    constraint: Constraint = field(default_factory=Constraint)
    l1: float = 0.0
    colour: float = 1.0


class Trained(NamedTuple):
    """A draft after training, its RMS errors (outputs, lanes), and how it went."""

    draft: Draft
    noise: Array
    reason: Reason
    history: list[Row]


def _costs(layout: Layout, design: Design) -> tuple[float, float]:
    """Rough seconds for an iteration of Levenberg-Marquardt, and for a gradient."""
    tracks, network = layout.laid(design.delays).tracks, design.network
    n, p, rows = network.states, network.outputs, len(tracks.steps)
    q = len(design.trained) + n
    run = rows * len(tracks.table) * (40 + 1.1 * network.size)
    sweep = run * (1 + n / 3) + 0.3 * rows * (n + p) * (n + 3) * q
    gram = 0.17 * min(rows * p, (24 if design.corrected else 8) * q) * q * (q + 20) + 0.2 * q**3
    return 1e-9 * (7e5 + (4 if design.corrected else 3) * run + sweep + gram), 1e-9 * (
        1e5 + 4 * run
    )


def iteration_cost(layout: Layout, design: Design) -> float:
    """Budgets count these estimated seconds, so results do not depend on a clock."""
    newton, gradient = _costs(layout, design)
    return 3 * gradient if design.lags else min(newton, _PREFERENCE * _GRADIENTS * gradient)


def cohort_of(layout: Layout, design: Design, draft: Draft, whole: bool = False) -> Cohort:
    tracks = layout.laid(design.delays, whole).tracks
    return Cohort(design.network, tracks, np.full(LANES, draft.time_scale))


def prior_of(design: Design) -> Prior:
    network = design.network
    shares = np.append(
        network.decays, np.full(network.states * network.outputs, network.decays.min())
    )
    return Prior(design.decay * shares[:, None], start_precision=_START_DECAY)


def _correlation_span(cohort: Cohort, design: Design, draft: Draft) -> Array:
    """(lanes,) how many errors in a row say no more than one does.."""
    run = cohort.run(in_lanes(draft.weights), in_lanes(draft.starts), design.corrected)
    errors, total = run.errors * cohort.tracks.weighting, cohort.tracks.total
    likeness = total((errors[1:] * errors[:-1]).sum(axis=0)) / total((errors**2).sum(axis=0))
    likeness = np.fmax(likeness, 0.0).mean(axis=0)
    longest = cohort.tracks.counts.mean(axis=0) / 10 + 1
    return np.asarray(np.fmin((1 + likeness) / (1 - likeness), longest))


def train(
    layout: Layout,
    design: Design,
    draft: Draft,
    effort: Effort,
    *,
    trained: Indices | None = None,
    prior: Prior | None = None,
    watch: Callable[[Row], bool] | None = None,
) -> Trained:
    """Train the design's weights, or only some. ``watch`` interrupts by returning True."""
    cohort, began = cohort_of(layout, design, draft), time.perf_counter()
    prior, span = (
        prior or prior_of(design),
        _correlation_span(cohort, design, draft) ** effort.colour,
    )
    prior = replace(prior, decay=prior.decay * span, start_precision=prior.start_precision * span)
    prior = effort.constraint.prior(layout, design, draft, prior)
    trained = design.trained if trained is None else trained
    history: list[Row] = []
    reason = Reason.ITERATION_LIMIT

    def record(now: Progress) -> bool:
        nonlocal reason
        history.append(
            {
                "iteration": len(history) + 1,
                "seconds": time.perf_counter() - began,
                "objective": float((now.noise**2).mean(axis=0).min()),
                "damping": float(now.damping[0]),
                "samples": layout.data.samples,
            }
        )
        if watch and watch(history[-1]):
            reason = Reason.INTERRUPTED
        elif time.time() >= effort.deadline:
            reason = Reason.TIME_LIMIT
        return reason is not Reason.ITERATION_LIMIT

    iterations, solver = effort.iterations, effort.solver
    if iterations and time.time() >= effort.deadline:
        iterations, reason = 0, Reason.TIME_LIMIT
    if solver == "auto":
        newton, gradient = _costs(layout, design)
        solver = "lm" if newton < _PREFERENCE * _GRADIENTS * gradient else "hartley"
    likelihood = Likelihood(cohort, draft.weights, draft.starts, trained, prior)
    if solver == "lm" or not iterations:
        found = levenberg_marquardt(likelihood, iterations, TOLERANCE, draft.damping, record)
    elif solver == "simultaneous":
        found = simultaneous.train(layout, design, draft, likelihood, iterations, record)
    else:
        found = descend(
            likelihood, solver, iterations, _GRADIENTS, TOLERANCE, record, effort.deadline
        )
    if effort.l1 and reason is not Reason.INTERRUPTED:
        draft = replace(draft, weights=found.weights, starts=found.starts)
        likelihood = Likelihood(cohort, found.weights, found.starts, trained, prior)
        found = simultaneous.sparsify(layout, design, draft, likelihood, effort.l1, record)
    reached = replace(draft, weights=found.weights, starts=found.starts, damping=found.damping)
    if (kept := effort.constraint.enforced(layout, design, reached)) is not reached:
        now = levenberg_marquardt(
            Likelihood(cohort, kept.weights, kept.starts, trained, prior), 0, 0
        )
        found = replace(found, weights=now.weights, starts=now.starts, noise=now.noise)
    states = cohort.run(found.weights, in_lanes(found.starts), design.corrected).states
    draft = Draft(
        found.weights, found.starts, draft.time_scale, _visited(cohort, states), found.damping
    )
    return Trained(draft, found.noise, Reason.CONVERGED if found.settled.all() else reason, history)


def _visited(cohort: Cohort, states: Array) -> Array:
    measured = cohort.tracks.weighting.max(axis=1) > 0
    pools = [states[measured[:, lane], :, lane] for lane in range(LANES)]
    if cohort.tracks.shared:
        pools = [np.vstack(pools)] * LANES
    picks = [pool[np.arange(_VISITED) * len(pool) // _VISITED] for pool in pools]
    return np.stack(picks, axis=-1)


def placed(cohort: Cohort, draft: Draft, iterations: int) -> Draft:
    """The draft with initial states that suit the cohort's tracks."""
    prior, none = Prior(start_precision=_START_DECAY), np.empty(0, dtype=np.int64)
    tracks, network = cohort.tracks, cohort.network
    rows = max(_PLACING_WORK // (network.states * network.size * len(tracks.spans)), network.states)
    weighting = in_lanes(tracks.weighting)
    for first, last in tracks.spans:
        weighting[first + rows : last] = 0.0
    heads = Cohort(network, replace(tracks, weighting=weighting), np.full(LANES, draft.time_scale))
    likelihood = Likelihood(heads, draft.weights, draft.starts, none, prior)
    found = levenberg_marquardt(likelihood, iterations, TOLERANCE, np.full(LANES, 1e-3))
    return replace(draft, starts=found.starts)
