"""A user's equations on records, integrated with error control.

Steps end on every sample, on every switch and wherever a delayed input changes. Those times may
depend on parameters, so each point has a grid of its own, and its outputs vary smoothly with them.
"""

from collections.abc import Sequence
from functools import cached_property, lru_cache
from itertools import chain, count
from typing import NamedTuple

import numpy as np

from tautnet.arrays import Array, Indices
from tautnet.compiled.lanes import LANES, in_lanes
from tautnet.data.record import Record
from tautnet.equations import tape
from tautnet.equations.expressions import NAME, Expression
from tautnet.equations.graph import Function, argument, constant, entrywise, join, less, where
from tautnet.equations.numeric import side_by_side
from tautnet.equations.specification import TIME, Specification
from tautnet.equations.switches import is_abrupt, switches
from tautnet.networks.physical import EquationNetwork
from tautnet.trajectory.extrapolation import Course, integrate
from tautnet.trajectory.grid import Timing

# A step's relative error: in a fit of noisy records, in a model's run, and in a fit of exact ones.
COARSE, USUAL, FINE = 1e-6, 1e-8, 1e-10
# A rate that jumps with a state can hold it on the jump, where no step passes the error test. Such
# equations take no steps shorter than this part of a sample.
_CHATTER = 1 / 32


class Solution(NamedTuple):
    """Arrays (points, samples, ...), with the samples of all records end to end.

    Attributes:
        outputs: Scaled.
        noise: Each output's stated deviation, or 0.
        states: If they were asked for. A row's doses come after it.
        fastest: The fastest decay that limited a step, per unit of time.
    """

    outputs: Array
    noise: Array
    states: Array
    fastest: float


class _Grid(NamedTuple):
    rows: Array  # as a ``Course`` has them
    edges: Indices
    samples: Indices  # (1 or points, samples) their rows


class Integrator:
    """States are in the user's units, whatever the weights say."""

    def __init__(self, network: EquationNetwork, records: Sequence[Record], timing: Timing) -> None:
        self._network, self._records, self._timing = network, records, timing
        self._shortest = _CHATTER * timing.step * is_abrupt(network.equations)
        self._tapes, self._events, self._moving = _translated(network.equations)

    def run(
        self, weights: Array, shifts: Array, tolerance: float, states: bool = False
    ) -> Solution:
        """At points that differ very little from the first.

        Args:
            weights: (points, 1 or records, size)
            shifts: (points, records, states) how far each record starts from ``initial``.
        """
        network, points, p = self._network, len(weights), self._network.outputs
        padded = np.minimum(np.arange(-(-points // LANES) * LANES), points - 1)
        weights = weights[padded]
        weights[..., network.layout.units] = 1.0
        grid = self._grid(weights) if self._moving else self._fixed_grid
        controlled = len(network.equations.states) * (not network.equations.discrete)
        after = 2 * p + network.states
        course = Course(
            *self._tapes,
            after,
            grid.edges,
            grid.rows,
            network.limits.copy(),
            controlled,
            self._shortest,
        )
        given = _on_lanes(weights), _on_lanes(shifts[padded])
        results, fastest = integrate(course, *given, after if states else 2 * p, tolerance)
        group, lane = np.divmod(np.arange(points)[:, None], LANES)
        read = results[group, grid.samples[:points], :, lane]
        return Solution(read[..., :p], read[..., p : 2 * p], read[..., 2 * p :], fastest)

    @cached_property
    def _fixed_grid(self) -> _Grid:
        return self._grid(np.zeros((1, 1, self._network.size)))

    def _grid(self, weights: Array) -> _Grid:
        parameters = weights[..., self._network.layout.parameters]
        events = side_by_side(self._events, parameters)
        each = [
            self._rows(one, events[:, k % events.shape[1]]) for k, one in enumerate(self._records)
        ]
        edges = np.cumsum([0, *(rows.shape[1] for rows, _ in each)])
        samples = np.hstack([first + own for first, (_, own) in zip(edges, each, strict=False)])
        rows = np.concatenate([rows for rows, _ in each], axis=1)
        return _Grid(_on_lanes(rows) if self._moving else in_lanes(rows[..., None]), edges, samples)

    def _rows(self, record: Record, events: Array) -> tuple[Array, Indices]:
        """One record's (points, rows, entries), and the rows of its samples."""
        equations, t, step = self._network.equations, record.t, self._timing.step
        linear, names = self._timing.interpolation == "linear", [*equations.inputs]
        late = [record.u[:, names.index(str(one.operands[0].value))] for one in equations.delays]
        lags, breaks = events[:, : len(late)].T[..., None], [events[:, len(late) :]]
        for signal, lag in zip(late, lags, strict=True):
            breaks.append(lag + (t if linear else t[1:][np.diff(signal) != 0]))
        if equations.discrete:  # a dropped row takes its step too
            counts = np.append(0, np.cumsum(np.rint(np.diff(t) / step)))
            t = t[0] + step * counts
            breaks = [t[0] + step * np.setdiff1d(np.arange(counts[-1]), counts)[None]]
        breaks = [np.fmin(np.fmax(one, t[0]), t[-1]) for one in breaks]
        times = np.hstack([t[None].repeat(len(events), 0), *breaks])
        order = np.argsort(times, axis=1, kind="stable")
        times, sampled = np.take_along_axis(times, order, 1), order < len(t)
        lengths, latest = np.diff(times, append=times[:, -1:]), np.cumsum(sampled, axis=1) - 1
        middles, u = times + lengths / 2, record.u[latest]
        u[..., equations.doses] *= sampled[..., None]
        signals = np.zeros((*times.shape, 2, len(names) + len(late) + 1))
        signals[..., 0, : len(names)], signals[..., 0, -1] = u, middles
        acting = [(k, record.u[:, k], 0.0) for k in equations.driving if linear]
        for k, signal, lag in [*acting, *zip(count(len(names)), late, lags, strict=False)]:
            if linear:
                begins, ends = (np.interp(at - lag, t, signal) for at in (times, times + lengths))
                signals[..., 0, k], signals[..., 1, k] = begins, ends - begins
            else:
                signals[..., 0, k] = signal[np.searchsorted(t[1:], middles - lag, "right")]
        lengths = np.rint(lengths / step) if equations.discrete else lengths
        rows = np.dstack([lengths, signals.reshape(*times.shape, -1)])
        return rows, np.nonzero(sampled)[1].reshape(len(times), -1)


def _on_lanes(values: Array) -> Array:
    """(groups, ..., lanes) from (points, ...)."""
    grouped = values.reshape(-1, LANES, *values.shape[1:])
    return in_lanes(grouped.transpose(0, *range(2, grouped.ndim), 1))


@lru_cache(maxsize=16)
def _translated(
    equations: Specification,
) -> tuple[tuple[Indices, Indices, Indices], Function, bool]:
    """A ``Course``'s tapes; the delays and then the switches' times; and whether those are fitted.

    The signals are the inputs, the delayed inputs, and the time in the middle of the way to the
    next row. A switch looks at that, so it is the same at both ends of the way.
    """
    network, flips = (
        EquationNetwork.of(equations),
        {} if equations.discrete else switches(equations),
    )
    n, m = network.states, network.inputs
    x, v = argument("x", n), argument("v", m + len(equations.delays) + 1)
    (_, lower), (_, within), (_, midway) = (network.lowering(x, v[:m]) for _ in range(3))
    midway.substitute({Expression(NAME, value=TIME): v[-1:]})
    delayed = {one: v[[m + k]] for k, one in enumerate(equations.delays)}
    lower.substitute(delayed)
    within.substitute(delayed | {one: midway(one) for one in flips})
    rates, after, names = [], [], [*equations.inputs]
    for k, state in enumerate(equations.states.values()):
        rate = within(state.law) - x[[k]] if equations.discrete else within(state.law)
        # A state rests on a bound for as long as its rate presses it there.
        if np.isfinite(state.low) and not equations.discrete:
            rate = where(less(state.low, x[[k]]) + less(0.0, rate), rate, 0.0 * rate)
        if np.isfinite(state.high) and not equations.discrete:
            rate = where(less(x[[k]], state.high) + less(rate, 0.0), rate, 0.0 * rate)
        rates.append(rate)
        after.append(x[[k]] + v[[names.index(state.dose)]] if state.dose else x[[k]])
    rate = join(*rates, *network.ticking)
    noise = join(*(lower(one.noise) if one.noise else _NONE for one in equations.outputs.values()))
    read = join(network.scaled_outputs(lower), noise, x, *after, x[len(after) :])
    start = x + join(*(lower(one) if one else _NONE for one in network.per_state("initial")))
    first, second, third = (
        tape.record(Function("", (x, v), (one,))) for one in (start, rate, read)
    )

    parameters = argument("parameters", len(equations.parameters))
    amounts, lines = [one.operands[1] for one in equations.delays], [*chain(*flips.values())]
    at_0, at_1 = (network.of_parameters(parameters, lines, {TIME: constant("", t)}) for t in (0, 1))
    zeros = [entrywise("divide", a, a - b) for a, b in zip(at_0, at_1, strict=True)]
    events = Function("", (parameters,), (*network.of_parameters(parameters, amounts), *zeros))
    return (first, second, third), events, bool(equations.uses(*amounts, *lines) - {TIME})


_NONE = constant("", 0.0)
