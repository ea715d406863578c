"""How far a scheme's run lies from the differential equation that it stands for."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np

from tautnet.arrays import Array
from tautnet.networks.maps import evaluate
from tautnet.networks.network import Network
from tautnet.trajectory.problem import Segment, free_run
from tautnet.trajectory.schemes import Scheme

# "hold" or "linear" between the grid points, or the input itself: times (M,) -> (M, inputs),
# with time counted from the segment's start.
Between = str | Callable[[Array], Array]

_TOLERANCE = 1e-10
# An equation that needs this many of the solver's steps for one of the scheme's is too stiff,
# or too near blowing up, for the scheme to stand for it.
_MOST_STEPS = 200


def reference_run(
    network: Network, weights: Array, segment: Segment, start: Array, between: Between = "hold"
) -> Array:
    """The outputs (M, outputs) by DOP853. They are NaN from where the solver gives up."""
    rate, output = network.split(weights)
    t = np.concatenate([[0.0], np.cumsum(segment.steps)])
    states = np.full((len(t), network.states), np.nan)
    states[0] = start
    for first, last in pairwise(_breaks(segment, between)):
        if not np.isfinite(states[first]).all():
            break
        drive = between if callable(between) else _piece(segment, t, first, between)

        def slope(time: float, x: Array, drive: Callable[[Array], Array] = drive) -> Array:
            return np.asarray(evaluate(network.rate, rate, x[None], drive(np.array([time])))[0])

        with np.errstate(all="ignore"):
            _integrate(slope, t[first : last + 1], states[first : last + 1])
    return evaluate(network.output, output, states, segment.inputs)


def departure(
    network: Network,
    weights: Array,
    scheme: Scheme,
    segment: Segment,
    start: Array,
    between: Between = "hold",
) -> Array:
    """The largest gap (outputs,) between an explicit scheme's free run and DOP853's.

    It is infinite if either run fails.
    """
    _, outputs = free_run(network, scheme, weights, segment, start)
    with np.errstate(all="ignore"):
        gaps = np.abs(outputs - reference_run(network, weights, segment, start, between))
    return np.asarray(np.where(np.isnan(gaps), np.inf, gaps).max(axis=0))


def _breaks(segment: Segment, between: Between) -> list[int]:
    """The grid points at which the solver starts afresh, as the input may jump or bend there."""
    if callable(between):
        return [0, len(segment) - 1]
    moving = np.count_nonzero(np.diff(segment.inputs, axis=0), axis=1) > 0
    inner = moving[:-1] if between == "hold" else moving[:-1] | moving[1:]
    return [0, *(np.flatnonzero(inner) + 1).tolist(), len(segment) - 1]


def _piece(segment: Segment, t: Array, first: int, between: str) -> Callable[[Array], Array]:
    """The input from grid point ``first`` to the next break."""
    level = segment.inputs[first : first + 1]
    if between == "hold" or len(segment) == 1:
        return lambda _times: level
    slope = (segment.inputs[first + 1] - level) / segment.steps[first]
    return lambda times: level + (times[:, None] - t[first]) * slope


def _integrate(slope: Callable[[float, Array], Array], t: Array, states: Array) -> None:
    """Fill ``states`` at the times t from its first row, as far as the solver gets."""
    if len(t) == 1:
        return
    from scipy.integrate import DOP853  # slow to import, and most fits never need it

    solver = DOP853(
        slope, t[0], states[0], t[-1], rtol=_TOLERANCE, atol=_TOLERANCE, first_step=t[1] - t[0]
    )
    done, attempts = 1, 0
    while done < len(t) and attempts < _MOST_STEPS and solver.status == "running":
        solver.step()
        passed = int(np.searchsorted(t, solver.t, side="right"))
        attempts += 1
        if passed > done:
            at_end = t[done] == solver.t
            states[done:passed] = solver.y if at_end else solver.dense_output()(t[done:passed]).T
            done, attempts = passed, 0
