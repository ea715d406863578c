"""The errors that equations make on records, and their variances, at many points at once.

A point is a vector: the network's weights, with states in the user's units; then each output's
deviation, where the file gives no ``noise``; then for each stretch how far it starts from
``initial``, and its own parameters.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from tautnet.arrays import Array, Indices
from tautnet.data.record import Mask, Record
from tautnet.data.sampling import DRIFT
from tautnet.equations.entries import LOG, NORMAL
from tautnet.identify.physical.observations import of_counts, on_log_scale
from tautnet.models.integration import Integrator, Solution
from tautnet.models.signals import Channels
from tautnet.networks.physical import EquationNetwork
from tautnet.training.innovations import Predictor
from tautnet.trajectory.grid import Timing
from tautnet.trajectory.problem import Segment
from tautnet.trajectory.schemes import SCHEMES

# No scaled output counts as more exact than the square root of this.
LEAST_VARIANCE = 1e-16


class Stretch(NamedTuple):
    """An unbroken part of a record. Only a ``first`` one starts at the states' ``initial``."""

    record: Record
    first: bool


class Innovations(NamedTuple):
    """Scaled errors (points, measured values) of a free run or the filter, and their variances."""

    errors: Array
    variances: Array

    @property
    def cost(self) -> Array:
        """(points,) twice the negative log-likelihood, plus a constant that keeps it positive."""
        terms = self.errors**2 / self.variances + np.log(self.variances / LEAST_VARIANCE)
        return np.asarray(np.fmin(terms.sum(axis=1), np.inf))


@dataclass(frozen=True, eq=False)
class Likelihood:
    """Equations on records.

    Attributes:
        filtered: Whether the errors are the extended Kalman filter's.
        tolerance: That of the error control. With 0, the timing's fixed steps take its place.
    """

    network: EquationNetwork
    stretches: Sequence[Stretch]
    scaling: Channels
    timing: Timing
    filtered: bool
    tolerance: float = 0.0
    _latest: dict[bytes, Solution] = field(default_factory=dict, init=False)

    @property
    def time_scale(self) -> float:
        return self.timing.step if self.network.equations.discrete else 1.0

    @cached_property
    def deviations(self) -> Indices:
        """The positions of the outputs' own deviations in a point."""
        return self.network.size + np.arange(self.network.outputs)

    @cached_property
    def blocks(self) -> Indices:
        """(stretches, entries) those of each stretch's ``shifts`` and ``own`` parameters."""
        count, n = len(self.stretches), self.network.states + len(self.network.equations.each)
        return self.network.size + self.network.outputs + np.arange(count * n).reshape(count, n)

    @property
    def shifts(self) -> Indices:
        return self.blocks[:, : self.network.states]

    @property
    def own(self) -> Indices:
        return self.blocks[:, self.network.states :]

    def alike(self, points: Array) -> Array:
        """The points, with the common value for every stretch's own parameters."""
        points = points.copy()
        points[..., self.own] = points[..., None, self.network.equations.each]
        return points

    @cached_property
    def steps(self) -> float:
        """How many fixed steps the records take."""
        intervals = np.concatenate([np.diff(one.t) for one, _ in self.stretches])
        counts = np.ceil(intervals / self.timing.step * self.timing.substeps - DRIFT)
        return float(np.maximum(counts, 1).sum())

    @cached_property
    def inputs(self) -> Array:
        """(rows, inputs) beside the ``states``."""
        if self.tolerance:
            return np.vstack([one.u for one, _ in self.stretches])
        return np.vstack([segment.inputs for segment, _ in self.grids])

    @cached_property
    def finer(self) -> "Likelihood":
        """The same records at half the step."""
        return replace(self, timing=replace(self.timing, substeps=2 * self.timing.substeps))

    @cached_property
    def grids(self) -> list[tuple[Segment, Indices]]:
        """Each stretch on the grid, and its samples' rows."""
        return [
            self.timing.segment(one.t, one.u, self.scaling.to_network(one.y), self.time_scale)
            for one, _ in self.stretches
        ]

    @cached_property
    def predictor(self) -> Predictor:
        segments, scheme = [segment for segment, _ in self.grids], SCHEMES[self.timing.scheme]
        return Predictor(self.network, segments, scheme, self.timing.interpolation)

    @cached_property
    def _integrator(self) -> Integrator:
        return Integrator(self.network, [one for one, _ in self.stretches], self.timing)

    @cached_property
    def _seen(self) -> Mask:
        return np.asarray(~np.isnan(np.vstack([one.y for one, _ in self.stretches])))

    @cached_property
    def measured(self) -> Array:
        """(measured values,) in the user's units."""
        return np.asarray(np.vstack([one.y for one, _ in self.stretches])[self._seen])

    @cached_property
    def output_of(self) -> Indices:
        """(measured values,) the output that each belongs to."""
        return np.nonzero(self._seen)[1]

    @cached_property
    def parts(self) -> list[slice]:
        """Each stretch's measured values."""
        counts = (np.count_nonzero(~np.isnan(one.y)) for one, _ in self.stretches)
        return [slice(*pair) for pair in pairwise(accumulate(counts, initial=0))]

    def weights(self, points: Array) -> Array:
        """The network's weights (..., size) on this grid."""
        weights = points[..., : self.network.size].copy()
        weights[..., self.network.layout.substep] = self.timing.step / self.timing.substeps
        return weights

    def starts(self, points: Array) -> Array:
        """(points, stretches, states) the first states."""
        parameters = self._each_weights(points)[..., self.network.layout.parameters]
        inputs = np.array([one.u[0] for one, _ in self.stretches])
        return np.asarray(points[:, self.shifts] + self.network.initial(parameters, inputs))

    def _each_weights(self, points: Array) -> Array:
        """(points, 1 or stretches, size)."""
        weights, each = self.weights(points)[:, None], self.network.equations.each
        if each:
            weights = weights.repeat(len(self.stretches), axis=1)
            weights[..., each] = points[:, self.own]
        return weights

    def noise(self, points: Array) -> Array:
        """(points, outputs) the scaled measurements' variances."""
        given = self.network.conditions(points[:, self.network.layout.parameters])
        return self._noise(points, given.measurement_noise)

    def _noise(self, points: Array, given: Array) -> Array:
        variances = (given / self.scaling.scale) ** 2 + points[:, self.deviations] ** 2
        return np.asarray(variances + LEAST_VARIANCE)

    def _given(self, points: Array) -> tuple[Array, Array, tuple[Array, Array, Array]]:
        """The weights, the first states and the noises, as the predictor takes them."""
        given = self.network.conditions(points[:, self.network.layout.parameters])
        noises = given.initial_sd**2, given.process_noise**2
        noise = self._noise(points, given.measurement_noise)
        return self.weights(points), self.starts(points), (*noises, noise)

    def solution(self, points: Array) -> Solution:
        """With error control, at points that lie very close together. A single one has states."""
        key, weights, shifts = points.tobytes(), self._each_weights(points), points[:, self.shifts]
        if len(points) > 1:
            return self._integrator.run(weights, shifts, self.tolerance)
        if key not in self._latest:  # which is often asked for again
            self._latest.clear()
            self._latest[key] = self._integrator.run(weights, shifts, self.tolerance, states=True)
        return self._latest[key]

    def _observed(self, points: Array) -> Innovations:
        found, measured, of = self.solution(points), self.measured, self.output_of
        offset, scale = self.scaling.offset[of], self.scaling.scale[of]
        values, noise = found.outputs[:, self._seen], found.noise[:, self._seen]
        own = points[:, self.deviations][:, of]
        errors, variances = values - (measured - offset) / scale, (noise / scale) ** 2 + own**2
        for k, output in enumerate(self.network.equations.outputs.values()):
            if output.law != NORMAL:
                at = of == k
                given = values[:, at] * scale[at] + offset[at], measured[at]
                if output.law == LOG:
                    e, v = on_log_scale(*given, noise[:, at] + own[:, at])
                else:
                    e, v = of_counts(*given, own[:, at] ** 2)
                errors[:, at], variances[:, at] = e / scale[at], v / scale[at] ** 2
        return Innovations(errors, variances + self._least)

    @cached_property
    def _least(self) -> Array:
        """On a log scale, it is beside the value and not the spread."""
        logs = np.array([one.law == LOG for one in self.network.equations.outputs.values()])
        sizes = np.where(
            logs[self.output_of], self.measured / self.scaling.scale[self.output_of], 1
        )
        return np.asarray(LEAST_VARIANCE * sizes**2)

    def misses(self, point: Array) -> Array:
        """(measured values,) the scaled differences, whatever the outputs' laws."""
        if not self.tolerance:
            return np.asarray(self.innovations(point[None]).errors[0])
        scaled = self.scaling.to_network(np.vstack([one.y for one, _ in self.stretches]))
        return np.asarray((self.solution(point[None]).outputs[0] - scaled)[self._seen])

    def innovations(self, points: Array, close: bool = False) -> Innovations:
        """Points that lie ``close`` together share their steps, so differences give slopes."""
        if self.tolerance:
            each = [self._observed(own) for own in (points[None] if close else points[:, None])]
            return Innovations(*map(np.vstack, zip(*each, strict=True)))
        weights, starts, noises = self._given(points)
        errors, variances = self.predictor.errors(weights, starts, noises if self.filtered else ())
        return Innovations(errors, variances if self.filtered else noises[2][:, self.output_of])

    def states(self, point: Array) -> list[Array]:
        """Each stretch's states, at its samples or else on the fixed grid."""
        if self.tolerance:
            edges = np.cumsum([len(one) for one, _ in self.stretches])[:-1]
            return np.split(self.solution(point[None]).states[0].copy(), edges)
        weights, starts, noises = self._given(point[None])
        states = self.predictor.states(weights, starts, noises if self.filtered else ())
        return np.split(states, np.cumsum([len(segment) for segment, _ in self.grids])[:-1])

    def rms(self, errors: Array) -> Array:
        """(outputs,) of one point's errors."""
        squares, counts = (np.bincount(self.output_of, weights) for weights in (errors**2, None))
        return np.asarray(np.sqrt(squares / counts))
