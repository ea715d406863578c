"""The training problem that both formulations solve, and its rollout: a free run.

Over the weights w and the states x, subject to every step of the scheme, minimise::

    sum (weighting * (output(x, u) - target))^2  +  sum decay * w^2  +  sum l1 * |w|
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from tautnet.arrays import Array, Indices
from tautnet.networks.maps import plain, without_weights
from tautnet.networks.network import Network
from tautnet.trajectory.schemes import RK4, Scheme
from tautnet.trajectory.stepping import PackedRun, run_scored

Bounds = tuple[Array | float, Array | float]
UNBOUNDED: Bounds = (-np.inf, np.inf)


@dataclass(frozen=True)
class Segment:
    """One unbroken run over M grid points, in the network's own units of signal and time.

    Attributes:
        steps: (M - 1,) each interval's length.
        inputs: (M, inputs) at the grid points.
        stage_inputs: (stages, M - 1, inputs) at the scheme's stages.
        targets: (M, outputs), finite everywhere.
        weighting: (M, outputs), zero where there is no target.
    """

    steps: Array
    inputs: Array
    stage_inputs: Array
    targets: Array
    weighting: Array

    def __len__(self) -> int:
        return len(self.inputs)

    @cached_property
    def arrays(self) -> list[Array]:
        """The fields as kernels read them."""
        return plain(self.steps, self.stage_inputs, self.inputs, self.targets, self.weighting)

    def part(self, first: int, last: int) -> "Segment":
        """Grid points ``first`` up to, but not including, ``last``."""
        points, steps = slice(first, last), slice(first, min(last, len(self)) - 1)
        stages = np.ascontiguousarray(self.stage_inputs[:, steps])
        signals = (self.targets[points], self.weighting[points])
        return Segment(self.steps[steps], self.inputs[points], stages, *signals)

    def delayed(self, delays: Indices, earlier: Array) -> "Segment":
        """The segment with each input acting some grid points late, and ``earlier`` till then."""
        if not delays.any():
            return self
        inputs, stages = self.inputs.copy(), self.stage_inputs.copy()
        for column, delay in enumerate(delays):
            for signal in (inputs[:, column], *stages[:, :, column]):
                signal[delay:] = signal[: max(len(signal) - delay, 0)].copy()
                signal[:delay] = earlier[column]
        return replace(self, inputs=inputs, stage_inputs=stages)


@dataclass(frozen=True)
class Problem:
    """A network, a scheme, the segments to follow and the penalties on the weights.

    Attributes:
        decay: The factor of each weight's square: one for all, or (size,).
        l1: The factor of each weight's magnitude: one for all, or (size,).
        free: (size,) which weights are trained; all by default.
        free_start: Whether each segment's initial state is trained too.
        start_prior: A mean and a precision, each (states,). The objective gains
            ``sum precision * (start - mean)^2`` for each segment.
        weight_bounds: Lower and upper limits of the free weights, each one for all or (size,).
        state_bounds: Lower and upper limits of the states, each one for all or (states,).
    """

    network: Network
    scheme: Scheme
    segments: tuple[Segment, ...]
    decay: Array | float = 0.0
    l1: Array | float = 0.0
    free: NDArray[np.bool_] | None = None
    free_start: bool = True
    start_prior: tuple[Array | float, Array | float] = (0.0, 0.0)
    weight_bounds: Bounds = UNBOUNDED
    state_bounds: Bounds = UNBOUNDED

    @cached_property
    def trained(self) -> NDArray[np.bool_]:
        """(size,) which weights are trained."""
        return np.ones(self.network.size, dtype=bool) if self.free is None else self.free

    @cached_property
    def bounds_states(self) -> bool:
        """Whether any state has a finite limit."""
        return any(np.isfinite(limit).any() for limit in self.state_bounds)

    def explicit(self) -> "Problem":
        """The problem as it is replayed: a collocation scheme gives way to rk4 on the same grid."""
        if self.scheme.explicit:
            return self
        nodes = self.scheme.nodes
        # The polynomial through the scheme's own stage inputs, at rk4's nodes.
        mix = np.vander(RK4.nodes, len(nodes)) @ np.linalg.inv(np.vander(nodes))
        segments = tuple(
            replace(segment, stage_inputs=np.tensordot(mix, segment.stage_inputs, 1))
            for segment in self.segments
        )
        return replace(self, scheme=RK4, segments=segments)

    def penalty(self, point: "Point") -> float:
        """The part of the objective that needs no run."""
        (mean, precision), weights = self.start_prior, point.weights
        factors, gaps = self.decay * weights + np.copysign(self.l1, weights), point.starts - mean
        return float(factors @ weights + np.vdot(precision * gaps, gaps))


@dataclass(frozen=True)
class Point:
    """Weights (size,) and each segment's initial state (segments, states)."""

    weights: Array
    starts: Array


@dataclass(frozen=True)
class Rollout:
    """A free run of every segment: its states, its outputs, and the objective they give."""

    states: list[Array]
    outputs: list[Array]
    objective: float


def free_run(
    network: Network, scheme: Scheme, weights: Array, segment: Segment, start: Array
) -> tuple[Array, Array]:
    """States (M, states) and outputs (M, outputs) from ``start``, by an explicit scheme."""
    run = rollout(Problem(network, scheme, (segment,)), Point(weights, start[None]))
    return run.states[0], run.outputs[0]


def pack(
    problem: Problem,
    segment: Segment,
    weights: Array,
    states: Array,
    widths: tuple[int, int] | None = None,
) -> PackedRun:
    """A run that is differentiated by so many of each map's weights; by default all."""
    rate, output = problem.network.rate, problem.network.output
    widths = widths or (rate.size, output.size)
    return PackedRun(
        rate.descriptor if widths[0] else without_weights(rate.descriptor),
        output.descriptor if widths[1] else without_weights(output.descriptor),
        *widths,
        not problem.scheme.explicit,
        problem.network.size - output.size,
        problem.scheme.table,
        *segment.arrays,
        *plain(weights, states),
    )


def rollout(problem: Problem, point: Point) -> Rollout:
    """Run freely from the weights and initial states alone. A diverging run scores infinity."""
    problem = problem.explicit()
    states, outputs, objective = [], [], problem.penalty(point)
    for segment, start in zip(problem.segments, point.starts, strict=True):
        x, y = np.empty((len(segment), len(start))), np.empty(segment.targets.shape)
        x[0] = start
        objective += run_scored(pack(problem, segment, point.weights, x), y)
        states.append(x)
        outputs.append(y)
    return Rollout(states, outputs, objective if math.isfinite(objective) else math.inf)
