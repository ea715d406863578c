"""The task that ``track`` is given, checked, and as a trajectory problem on any grid."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tautnet.arrays import Array, Indices
from tautnet.data import limits
from tautnet.data.record import Record
from tautnet.errors import InputError, require_size
from tautnet.networks.catalog import build_network
from tautnet.networks.ctrnn import CTRNN, additive_weights
from tautnet.networks.network import Network
from tautnet.tracking.paths.checks import bounds, numbers, shaped
from tautnet.tracking.paths.signals import Signal, Source, input_signal, target_signal
from tautnet.trajectory.problem import Problem, Segment
from tautnet.trajectory.schemes import Scheme
from tautnet.trajectory.solution import Guess

Limits = tuple[ArrayLike | None, ArrayLike | None]


@dataclass(frozen=True)
class Path:
    """Follow ``target`` over ``window`` with some neurons of a CTRNN, by training W alone.

    Solvers work in units of ``time_scale``, the neurons' usual time constant, so that their
    objective is the user's divided by it. It is a power of two, which keeps the conversions exact.

    Attributes:
        given: (size,) the network's weights in the solvers' time, with zeros for W, which is first.
        mask: (n, n) the allowed connections.
    """

    network: Network
    time_scale: float
    given: Array
    outputs: Indices
    start: Array
    target: Signal
    inputs: Signal
    window: tuple[float, float]
    l1: float
    mask: NDArray[np.bool_]
    weight_bounds: tuple[Array, Array]
    state_bounds: tuple[Array, Array]

    def segment(self, scheme: Scheme, step: float, substeps: int = 1) -> Segment:
        """The run, whose squared errors sum to the rectangle rule over the window.

        The window's ends move to the nearest multiples of ``step``. Substeps add no targets.
        """
        start, end = self.window
        limits.check(limits.SAMPLES, end / step * substeps, f"at a step of {step:g}, the grid")
        if step > (end - start) * (1 + 1e-9):
            raise InputError(f"the step, {step:g}, is longer than the window {self.window}")
        h = step / substeps
        t = np.arange(round(end / step) * substeps + 1, dtype=np.float64) * h
        wanted = slice(math.ceil(start / step - 0.5) * substeps, None, substeps)
        targets = np.full((len(t), len(self.outputs)), np.nan)
        targets[wanted] = self.target.at(t[wanted])
        seen = ~np.isnan(targets)
        if not seen.any(axis=0).all():
            raise InputError(f"an output of the target has no value in the window {self.window}")
        return Segment(
            np.full(len(t) - 1, h / self.time_scale),
            self.inputs.at(t),
            np.array([self.inputs.at(t[:-1] + node * h) for node in scheme.nodes]),
            np.where(seen, targets, 0.0),
            math.sqrt(step / self.time_scale) * seen,
        )

    def problem(self, scheme: Scheme, step: float, substeps: int = 1) -> Problem:
        """The discrete problem."""
        low, high = (limit * self.time_scale for limit in self.weight_bounds)
        return Problem(
            self.network,
            scheme,
            (self.segment(scheme, step, substeps),),
            l1=self._spread(self.l1 / self.time_scale**2 * self.mask, 0.0),
            free=self._spread(self.mask & (low < high), False),
            free_start=False,
            weight_bounds=(self._spread(low, -np.inf), self._spread(high, np.inf)),
            state_bounds=self.state_bounds,
        )

    def guess(self, problem: Problem, connections: Array) -> Guess:
        """The paper's start: outputs on the target, and the other neurons at rest.

        Before the window the target may be undefined, so the window's own path is repeated.
        """
        (segment,) = problem.segments
        rows = np.arange(len(segment))
        first = int(np.argmax(segment.weighting.any(axis=1)))
        repeated = first + (rows - first) % max(rows[-1] - first, 1)
        states = np.zeros((len(segment), self.network.states))
        states[:, self.outputs] = segment.targets[np.where(rows < first, repeated, rows)]
        states[0] = self.start
        allowed = np.where(self.mask, np.clip(connections, *self.weight_bounds), 0.0)
        weights = self._spread(allowed * self.time_scale, self.given)
        return Guess(weights, [np.clip(states, *self.state_bounds)])

    def _spread(self, on_connections: NDArray[Any], elsewhere: ArrayLike) -> NDArray[Any]:
        values = np.full(self.network.size, elsewhere)
        values[: on_connections.size] = on_connections.ravel()
        return values


def describe_path(
    network: CTRNN,
    target: Source,
    window: tuple[float, float] | None,
    *,
    inputs: Source | None = None,
    l1: float = 0.0,
    mask: ArrayLike | None = None,
    weight_bounds: Limits | None = None,
    state_bounds: Limits | None = None,
) -> Path:
    """Check the arguments of ``track`` that say what is to be learned."""
    if not isinstance(network, CTRNN) or network.neurons is None or network.outputs is None:
        raise InputError("track needs a network such as CTRNN(neurons=5, outputs=[3, 4])")
    if inputs is None and isinstance(target, Record) and target.inputs:
        inputs = target
    n = network.neurons
    built = build_network("ctrnn", n, 0 if inputs is None else n, np.size(network.outputs))
    outputs = _output_neurons(network.outputs, n)
    signal = target_signal(target, len(outputs))
    span = _window(window, signal)
    start = shaped("initial_state", _given(network.initial_state, 0.0), (n,))
    allowed = shaped("mask", _given(mask, True), (n, n))
    if not np.isin(allowed, (0, 1)).all():
        raise InputError("mask must hold only True and False")
    require_size("l1", l1)
    path = Path(
        built,
        *_given_weights(network, built, outputs),
        outputs,
        start,
        signal,
        input_signal(inputs, n, span[1]),
        span,
        float(l1),
        allowed > 0,
        bounds("weight_bounds", weight_bounds, (n, n)),
        bounds("state_bounds", state_bounds, (n,)),
    )
    if (np.clip(start, *path.state_bounds) != start).any():
        raise InputError("the initial state lies outside state_bounds")
    if inputs is None and not (start.any() or np.any(network.bias)):
        raise InputError(
            "the network can never leave v = 0: give it a bias, inputs or initial_state"
        )
    if not (path.mask & np.less(*path.weight_bounds)).any():
        raise InputError("mask and weight_bounds leave no connection to train")
    return path


def _given(value: ArrayLike | None, default: float) -> ArrayLike:
    return default if value is None else value


def _output_neurons(outputs: Any, neurons: int) -> Indices:
    chosen = np.atleast_1d(numbers("outputs", outputs))
    if chosen.ndim > 1 or not 0 < len(chosen) == len(np.intersect1d(chosen, np.arange(neurons))):
        raise InputError(
            f"outputs must be different neurons from 0 to {neurons - 1}, not {outputs}"
        )
    return chosen.astype(np.int64)


def _given_weights(network: CTRNN, built: Network, outputs: Indices) -> tuple[float, Array]:
    """The time scale and the weights. Each input drives one neuron; the read-out picks some."""
    n = built.states
    leak = shaped("leak", _given(network.leak, 1.0), (n,))
    if (leak <= 0).any():
        raise InputError(f"every leak must be positive, not {leak.min():g}")
    bias = shaped("bias", _given(network.bias, 0.0), (n,))
    drive = np.column_stack([np.eye(n, built.inputs), bias])
    read_out = np.eye(n, n + built.inputs + 1)[outputs]
    scale = 2.0 ** -round(np.log2(leak).mean())
    rate = additive_weights(np.zeros((n, n)), scale * leak, scale * drive)
    return scale, np.concatenate([rate, read_out.ravel()])


def _window(window: tuple[float, float] | None, target: Signal) -> tuple[float, float]:
    if window is None and target.samples is None:
        raise InputError("a target function needs a window (start, end)")
    span = numbers("window", target.span if window is None else window)
    if span.shape != (2,) or not 0 <= span[0] < span[1] < np.inf:
        raise InputError(f"the window must be (start, end) with 0 <= start < end, not {span}")
    target.require_cover(*span)
    return float(span[0]), float(span[1])
