"""The errors that equations make on records, and their variances, at many points at once.

A point is a vector: the network's weights, with states in the user's units; then each output's
deviation, where the file gives no ``noise``; then how far each stretch starts from ``initial``.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from tautnet.arrays import Array, Indices
from tautnet.data.record import Record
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
    """Records on a grid. With ``filtered``, the errors are the extended Kalman filter's."""

    network: EquationNetwork
    stretches: Sequence[Stretch]
    scaling: Channels
    timing: Timing
    filtered: bool

    @property
    def time_scale(self) -> float:
        return self.timing.step if self.network.equations.discrete else 1.0

    @cached_property
    def deviations(self) -> Indices:
        """The positions of the outputs' own deviations in a point."""
        return self.network.size + np.arange(self.network.outputs)

    @cached_property
    def shifts(self) -> Indices:
        """(stretches, states) likewise."""
        count, n = len(self.stretches), self.network.states
        return self.network.size + self.network.outputs + np.arange(count * n).reshape(count, n)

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
    def output_of(self) -> Indices:
        """(measured values,) the output that each belongs to."""
        return np.concatenate([np.nonzero(~np.isnan(one.y))[1] for one, _ in self.stretches])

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
        initial = self.network.conditions(points[:, self.network.layout.parameters]).initial
        return np.asarray(points[:, self.shifts] + initial[:, None])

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
        starts = points[:, self.shifts] + given.initial[:, None]
        return self.weights(points), starts, (*noises, noise)

    def innovations(self, points: Array) -> Innovations:
        weights, starts, noises = self._given(points)
        errors, variances = self.predictor.errors(weights, starts, noises if self.filtered else ())
        return Innovations(errors, variances if self.filtered else noises[2][:, self.output_of])

    def states(self, point: Array) -> list[Array]:
        """Each stretch's states (grid points, states)."""
        weights, starts, noises = self._given(point[None])
        states = self.predictor.states(weights, starts, noises if self.filtered else ())
        return np.split(states, np.cumsum([len(segment) for segment, _ in self.grids])[:-1])

    def rms(self, errors: Array) -> Array:
        """(outputs,) of one point's errors."""
        squares, counts = (np.bincount(self.output_of, weights) for weights in (errors**2, None))
        return np.asarray(np.sqrt(squares / counts))
