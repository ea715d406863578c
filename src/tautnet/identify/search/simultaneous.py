"""Training by the interior point, one network at a time: on request, and for an L1 penalty."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from tautnet.compiled.lanes import LANES
from tautnet.identify.dataset import KEPT
from tautnet.identify.search.design import Design, Draft
from tautnet.identify.search.layout import Layout
from tautnet.optimize.status import Reason, Status
from tautnet.trajectory.lockstep.objective import Likelihood
from tautnet.trajectory.lockstep.training import Progress, levenberg_marquardt
from tautnet.trajectory.problem import Point, Problem, rollout
from tautnet.trajectory.schemes import SCHEMES
from tautnet.trajectory.solution import Guess, LogEntry, Settings
from tautnet.trajectory.solve import solve

Watch = Callable[[Progress], bool]

# The first iterations only tighten the defects, so it takes several for each nested one.
_ITERATIONS_EACH = 3


def train(
    layout: Layout, design: Design, draft: Draft, cost: Likelihood, iterations: int, watch: Watch
) -> Progress:
    """Minimise in the simultaneous formulation."""
    settings = Settings(max_iter=_ITERATIONS_EACH * iterations, tol=1e-5)
    return _solve(layout, design, draft, cost, settings, 0.0, watch)


def sparsify(
    layout: Layout, design: Design, draft: Draft, cost: Likelihood, l1: float, watch: Watch
) -> Progress:
    """Minimise with ``l1`` times the weights' magnitudes added to the mean squared error."""
    return _solve(layout, design, draft, cost, Settings(formulation="nested", tol=1e-5), l1, watch)


def _solve(
    layout: Layout,
    design: Design,
    draft: Draft,
    cost: Likelihood,
    settings: Settings,
    l1: float,
    watch: Watch,
) -> Progress:
    network, now = design.network, levenberg_marquardt(cost, 0, 0.0)
    deviations = cost.deviations(cost.misfit(cost.x0, cost.run(cost.x0, cost.cohort.room())))
    weights, starts, settled = draft.weights.copy(), draft.starts.copy(), np.ones(LANES, bool)
    for own in range(layout.networks):
        lanes = range(LANES) if layout.shared else [own]
        slots = [(k, lane) for lane in lanes for k in range(len(layout.lanes[lane]))]
        variance = float(np.exp(2 * np.log(deviations[:, own]).mean()))
        count, segments = cost.tracks.counts[:, own].sum(), []
        for run in layout.runs(own):
            kept = replace(run, y=np.where(run.blocks[:, None] == KEPT, run.y, np.nan))
            segment, _ = layout.segment(kept, design.delays)
            weighting = segment.weighting * variance**0.5 / deviations[:, own]
            segments.append(
                replace(segment, steps=segment.steps / draft.time_scale, weighting=weighting)
            )
        precision = np.broadcast_to(cost.prior.decay, weights.shape)[:, own]
        problem = Problem(
            network,
            SCHEMES[layout.timing.scheme],
            tuple(segments),
            decay=variance * precision[: network.size],
            l1=l1 * count,
            free=network.free(design.structure),
            start_prior=(0.0, variance * cost.precision[-1, own]),
        )
        point = Point(
            weights[: network.size, own].copy(), np.array([starts[k, :, j] for k, j in slots])
        )
        first = rollout(problem, point)
        if first.objective == np.inf:
            continue

        def observe(entry: LogEntry, count: float = count) -> Status | None:
            noise = np.full(now.noise.shape, np.sqrt(entry.replayed / count))
            told = watch(replace(now, noise=noise, damping=np.full(LANES, entry.damping)))
            return Status(Reason.STOPPED, "") if told else None

        solved = solve(problem, Guess(point.weights, first.states), settings, observe)
        if solved.status.reason is Reason.INTERRUPTED:
            raise KeyboardInterrupt
        weights[: network.size, lanes] = solved.point.weights[:, None]
        settled[lanes] = solved.status.converged
        for (k, lane), start in zip(slots, solved.point.starts, strict=True):
            starts[k, :, lane] = start
    reached = Likelihood(cost.cohort, weights, starts, cost.trained, cost.prior)
    return replace(levenberg_marquardt(reached, 0, 0.0), settled=settled)
