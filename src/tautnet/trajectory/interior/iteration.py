"""The interior-point iteration: Levenberg-Marquardt on a merit whose barrier and penalty tighten.

On a short run, Python would take most of the time. So these functions are ``shared``. In a kernel,
``form`` is a box and ``loop`` is None, which drops the branches that need Python. Otherwise they
are the ``Formulation`` and the ``InteriorPoint``.

The simultaneous formulation can be fooled: defects too small to see will steer an unstable network
along any data. So iterates are judged by free runs, and the best is kept.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from tautnet.arrays import Array
from tautnet.compiled.boxes import shared
from tautnet.compiled.dense import assign, dot, magnitude, moved
from tautnet.optimize.levenberg import MAX_RETRIES, MIN_DAMPING, ROUNDING, next_damping
from tautnet.trajectory.interior import short_run  # noqa: F401  (the box's methods)
from tautnet.trajectory.interior.barrier import Barrier, descend, expand
from tautnet.trajectory.interior.formulation import Primal

FIRST_DAMPING = 1e-2
# A cost below this is an exact fit, whatever the tolerance.
NOTHING = 1e-24
# The largest defect of a point that counts as a solution.
FEASIBLE = 1e-6
# A constraint is stiffened by this factor, once an iteration gains less than this share of what
# the constraint costs. Until then its looseness is not what holds the objective up.
STIFFENING, _STALL = 4.0, 0.1
# Variances as shares of the first: at which a stable network's free run follows its states, and
# below which rounding errors in the defects would swamp the merit.
_TIGHT, _TIGHTEST = 1e-10, 1e-18
# The least share of the objective that bounds on states are made to cost. Multipliers are defects
# over the variance, so beyond this they would be rounding errors.
_FINEST = 1e-9
# The fall of mu in each iteration. It need not wait for progress, as each step sees the barrier
# itself and not just its curvature.
_FALL = 0.5
# Steps of the states for one step of the weights, and how often one that overshoots is quartered.
_PASSES, _BACKTRACKS = 2, 3
# States need no more work once they realise this share of the predicted decrease.
_GOOD_GAIN = 0.1
# Second derivatives pay only near a solution: once a step gains less than this share of the merit.
_NEAR = 1e-2
# While even the solver's own objective is above ``stop_at``, few iterations are worth a free run.
_REPLAY_EVERY = 16
# A free run disagrees with the states if its objective is this many times theirs, and that is
# suspect once the defects cost less than this share of the objective.
_DISAGREEMENT, _SUSPECT = 2.0, 0.1
# Scaled signals cannot be followed more closely than this in double precision.
_EXACT_FIT = 1e-20

shared(next_damping)

GOES_ON, CONVERGED, STALLED, STEERED, REACHED = range(5)


@dataclass
class LoopState:
    """The loop's numbers. A kernel gets them as a record."""

    tol: float
    stop_at: float  # NaN for none
    loose: bool
    guarded: bool  # whether a free run must agree with the states
    bounds_states: bool
    inequalities: int
    first_variance: float
    variance: float
    mu: float
    damping: float = FIRST_DAMPING
    iterations: int = 0
    progress: float = math.inf  # what the latest step gained
    decrease: float = 0.0  # that, or what it promised if more
    found_for: float = 0.0  # the mu of the current point
    replayed: float = math.nan  # its free run's objective, if that is known
    best: float = math.inf  # the least such objective, and the mu of its point
    best_found_for: float = 0.0


# x, the barrier's duals and the states: where a kernel leaves a point.
Kept = tuple[Array, ...]


def iterate(
    form: Any,
    loop: Any,
    barrier: Barrier,
    s: LoopState,
    at: Primal,
    now: Kept,
    best: Kept,
    log: Array,
) -> int:
    """Go on until the loop ends or ``log`` is full, and return the ending.

    ``now`` holds the point's duals. A kernel leaves its last point there.
    """
    ending, first, duals = GOES_ON, s.iterations, now[1]
    while ending == GOES_ON and s.iterations < first + len(log):
        tightened = False
        ending, at, duals, progress = _step(form, loop, barrier, s, at, duals)
        if not math.isnan(progress):
            s.found_for, s.replayed = s.mu, math.nan
            if loop is not None:
                loop.move_to(at, duals)
            tightened = tighten(form, loop, barrier, s, at, progress)
            row = log[s.iterations - first]
            ending = observe(form, loop, barrier, s, at, duals, best, row) or ending
        if GOES_ON < ending < REACHED and (tightened or tighten(form, loop, barrier, s, at, 0.0)):
            # A high damping would make the next short step look like the end.
            ending, s.damping, s.decrease = GOES_ON, min(s.damping, FIRST_DAMPING), 0.0
    if loop is None:
        keep(now, at, duals)
    return ending


@shared
def _step(
    form: Any, loop: Any, barrier: Barrier, s: LoopState, at: Primal, duals: Array
) -> tuple[int, Primal, Array, float]:
    """Raise the damping until a step lowers the merit.

    Returns the ending, the point with its duals, and what the step or the states alone gain. If no
    step is found, that is the point given and NaN.
    """
    if loop is not None:
        form.damp(s.damping)
    matrix, gradient, settling = form.model(at, s.variance)
    before, exact = merit(form, loop, s, at) + barrier_cost(barrier, s, at.x, duals), matrix
    if loop is not None and loop.exact and s.progress < _NEAR * abs(before):
        exact = form.hessian(at, matrix, s.variance)
    ending, boldest, damping, x = STALLED, True, s.damping, at.x
    for retry in range(MAX_RETRIES):
        step, pushed = np.empty(len(x)), duals.copy()
        cost, predicted = descend(barrier, s.mu, x, pushed, exact, gradient, damping, step)
        if loop is not None:
            form.damp(damping)
            if math.isnan(predicted) and exact is not matrix:
                pushed = duals.copy()
                cost, predicted = descend(barrier, s.mu, x, pushed, matrix, gradient, damping, step)
        predicted += settling
        if 0.0 <= predicted < math.inf:
            goal = before - _GOOD_GAIN * predicted
            tried = respond(form, loop, s, at, moved(x, 1.0, step), goal - cost)
            after = merit(form, loop, s, tried) + cost
            if loop is not None and s.bounds_states:
                tried, pushed, after = loop.rescue(tried, pushed, after, damping, goal)
            if -math.inf < after < before and predicted > 0.0:
                s.progress = before - after
                s.damping = next_damping(damping, s.progress / predicted)
                # Steps that are small only because the damping is high grow as it falls.
                enough, s.decrease = min(s.decrease, s.tol * abs(after)), max(predicted, s.progress)
                ending = CONVERGED if s.decrease <= enough else GOES_ON
                return ending, tried, pushed, max(s.progress, settling)
            tiny = dot(step, step) <= ROUNDING**2 * (ROUNDING**2 + dot(x, x))
            if boldest and (tiny or predicted <= max(s.tol, ROUNDING) * abs(before)):
                ending, s.decrease = CONVERGED, predicted
            boldest = False
            if predicted <= ROUNDING * abs(before):
                break
        damping = max(damping, MIN_DAMPING) * 2.0 ** (retry + 1)
    return ending, at, duals, math.nan


@shared
def respond(form: Any, loop: Any, s: LoopState, at: Primal, x: Array, goal: float) -> Primal:
    """Go to x, and let the states respond until the merit is below ``goal``.

    That corrects the step, which allowed for their response, to second order.
    """
    if loop is not None and s.variance == math.inf:
        return form.evaluate(x, at.states, at.more)  # type: ignore[no-any-return]
    limit, least = merit(form, loop, s, at), math.inf
    for _ in range(_PASSES):
        moves, more = form.settle(x, at, s.variance)
        tried, value, states = at, math.inf, at.states
        for backtrack in range(_BACKTRACKS + 1):
            tried = form.evaluate(x, moved(states, 0.25**backtrack, moves), more)
            value = merit(form, loop, s, tried)
            if not value < limit and least == math.inf and not backtrack:
                at = form.evaluate(x, states, at.more)
                least = merit(form, loop, s, at)
            if value < max(least, limit):
                break
        if not value < least:
            break
        at, least = tried, value
        if value <= goal:
            break
    return at


@shared
def merit(form: Any, loop: Any, s: LoopState, at: Primal) -> float:
    """The objective with what the formulation charges for its constraints."""
    charge: float = 0.0 if loop is None else form.charge(at)
    return at.objective + at.roughness / s.variance + charge


@shared
def barrier_cost(barrier: Barrier, s: LoopState, x: Array, duals: Array) -> float:
    """What the barrier adds to the merit."""
    return expand(barrier, s.mu, x, duals, np.empty(len(x)), np.empty(len(x)))


@shared
def objective(barrier: Barrier, at: Primal) -> float:
    """The objective at a point's own states."""
    return at.objective + magnitude(barrier.l1, at.x)


@shared
def tighten(
    form: Any, loop: Any, barrier: Barrier, s: LoopState, at: Primal, progress: float
) -> bool:
    """Lower the barrier, and stiffen what holds up progress. Returns whether either changed."""
    value = objective(barrier, at)
    enough = max(s.tol, ROUNDING) * value + NOTHING
    falls = s.mu * s.inequalities > enough
    s.mu *= _FALL if falls else 1.0
    # Below ``stop_at``, only the defects stand between this point and the goal.
    return (
        _stiffen(form, loop, s, at, enough if value < s.stop_at else max(progress / _STALL, enough))
        or falls
    )


@shared
def _stiffen(form: Any, loop: Any, s: LoopState, at: Primal, worth: float) -> bool:
    worth = max(worth, _FINEST * s.bounds_states * at.objective)
    allowed = not s.loose and s.variance > _TIGHTEST * s.first_variance
    changed = allowed and at.roughness / s.variance > worth
    s.variance /= STIFFENING if changed else 1.0
    if loop is not None:
        changed = form.tighten(at, worth, s.variance, changed) or changed
    return changed


@shared
def observe(
    form: Any,
    loop: Any,
    barrier: Barrier,
    s: LoopState,
    at: Primal,
    duals: Array,
    best: Kept,
    row: Array,
) -> int:
    """Count and log an iteration. While its free run disagrees, hurry the defects to zero."""
    s.iterations += 1
    value = objective(barrier, at)
    if not value >= s.stop_at or s.iterations % _REPLAY_EVERY == 0:
        judge(s, form.replayed(at), at, duals, best)
    row[0], row[1], row[2], row[3] = value, s.replayed, at.feasibility, s.damping
    if reached(s, at):
        return REACHED
    if s.guarded and disagrees(s.replayed, value):
        if s.variance <= _TIGHT * s.first_variance or value > s.best:
            return STEERED
        if at.roughness / s.variance < _SUSPECT * value:
            _stiffen(form, loop, s, at, 0.0)
    return GOES_ON


@shared
def judge(s: LoopState, replayed: float, at: Primal, duals: Array, best: Kept) -> None:
    """Note the current point's free run, and keep the point if none was better."""
    s.replayed = replayed
    if replayed <= s.best:
        s.best, s.best_found_for = replayed, s.found_for
        keep(best, at, duals)


@shared
def keep(kept: Kept, at: Primal, duals: Array) -> None:
    """Copy a point."""
    assign(kept[0], at.x)
    assign(kept[1], duals)
    assign(kept[2], at.states)


@shared
def reached(s: LoopState, at: Primal) -> bool:
    """A free run shows nothing of the states' bounds unless the states are that run."""
    return s.replayed < s.stop_at and (not s.bounds_states or at.violation <= FEASIBLE)


@shared
def disagrees(replayed: float, value: float) -> bool:
    """Whether a free run is far worse than the solver's own states."""
    return replayed > _DISAGREEMENT * value + _EXACT_FIT
