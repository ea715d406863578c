"""Which entries of a point are fitted, and the coordinates in which solvers move them.

Parameters span many decades, and guesses are off by a factor. So a solver's coordinate is
``asinh(value / knee)``: a logarithm for large values, which still reaches a bound at zero.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from tautnet.arrays import Array, Indices
from tautnet.equations.graph import Node, entrywise, join, weights
from tautnet.identify.physical.likelihood import Likelihood
from tautnet.networks.physical import EquationNetwork

Mask = NDArray[np.bool_]

# The knee as a part of the size: of a parameter that keeps its sign, and of a noise's.
_SIGNED_KNEE, _NOISE_KNEE = 1 / 30, 1e-9
# The prior precision of a learnt function's weights. Its arguments and result are of size 1.
_DECAY = 1.0


@dataclass(frozen=True, eq=False)
class Unknowns:
    """Each array has an entry for each of a point's.

    Attributes:
        sizes: What the entry's magnitude is likely to be.
        curved: Whether the coordinate is ``asinh(value / knee)``, and not ``value / knee``.
        noisy: Whether it describes noise and nothing else.
        bounds: (2, entries) as values.
        precision: With ``centre``, the prior on the coordinate.
    """

    free: Mask
    sizes: Array
    knees: Array
    curved: Mask
    noisy: Mask
    bounds: Array
    precision: Array
    centre: Array

    @classmethod
    def of(cls, likelihood: Likelihood, sizes: Array, state_sizes: Array) -> "Unknowns":
        """The unknowns, given the sizes of the parameters and of the states."""
        network, shifts, deviations = likelihood.network, likelihood.shifts, likelihood.deviations
        equations, layout, count = network.equations, network.layout, likelihood.blocks.max() + 1
        parameters = layout.parameters
        free, curved, noisy = np.zeros((3, count), dtype=bool)
        every_size, precision = np.ones(count), np.zeros(count)
        bounds = np.array([[-np.inf], [np.inf]]).repeat(count, axis=1)
        free[parameters] = free[layout.learnt] = curved[parameters] = True
        free[deviations] = [output.noise_is_fitted for output in equations.outputs.values()]
        curved[deviations] = noisy[deviations] = True
        moving = equations.uses(*equations.sides.values(), *network.per_state("initial"))
        noises = [*network.per_state("noise"), *(one.noise for one in equations.outputs.values())]
        only_noise = equations.uses(*noises) - moving
        noisy[parameters] = [name in only_noise for name in equations.parameters]
        for k, own in enumerate(equations.parameters.values()):
            bounds[:, k] = own.low, own.high
        for k, state in enumerate(equations.states.values()):
            free[shifts[:, k]] = [
                not (state.initial and first) for _, first in likelihood.stretches
            ]
            if not state.initial:
                bounds[:, shifts[:, k]] = [[state.low], [state.high]]
        every_size[parameters], every_size[shifts] = sizes, state_sizes
        for per_entry in (free, curved, noisy, every_size, bounds):
            per_entry[..., likelihood.own] = per_entry[..., None, equations.each]
        free[equations.each] = False
        signed = curved & ((bounds[0] >= 0) | (bounds[1] <= 0))
        knees = every_size * np.where(noisy, _NOISE_KNEE, np.where(signed, _SIGNED_KNEE, 1.0))
        precision[layout.learnt] = _DECAY
        return cls(free, every_size, knees, curved, noisy, bounds, precision, np.zeros(count))

    def coordinates(self, points: Array) -> Array:
        ratios = points / self.knees
        return np.where(self.curved, np.arcsinh(ratios), ratios)

    def points(self, coordinates: Array) -> Array:
        values = self.knees * np.where(self.curved, np.sinh(coordinates), coordinates)
        return np.asarray(np.clip(values, *self.bounds))

    @cached_property
    def limits(self) -> Array:
        """The bounds as coordinates."""
        return self.coordinates(self.bounds)

    def penalty(self, coordinates: Array) -> Array:
        """Twice the prior's negative logarithm."""
        return np.asarray((coordinates - self.centre) ** 2 @ self.precision)

    def holding(self, held: Indices | Mask) -> "Unknowns":
        """The unknowns without these."""
        free = self.free.copy()
        free[held] = False
        return replace(self, free=free)


class RelativeNetwork(EquationNetwork):
    """The equations in coordinates, for solvers that move weights and first states alone.

    The parameters' knees follow the other weights. A state counts from its ``initial``.
    """

    @cached_property
    def size(self) -> int:
        return self.layout.size + len(self.layout.parameters)

    def unscaled(self, x: Node) -> tuple[Node, Node]:
        coordinates, states = super().unscaled(x)
        grown = entrywise("exp", coordinates)
        knees = weights("knees", self.layout.size + self.layout.parameters)
        parameters = (grown - entrywise("divide", 1.0, grown)) * (0.5 * knees)
        if not coordinates.size:
            parameters = coordinates
        if any(initial := self.per_state("initial")):
            states += join(*self.of_parameters(parameters, initial))
        return parameters, states

    def weights_at(self, likelihood: Likelihood, unknowns: Unknowns, coordinates: Array) -> Array:
        """(points, size) from the points' coordinates."""
        own, knees = likelihood.weights(coordinates), unknowns.knees[self.layout.parameters]
        own[:, self.layout.units] = unknowns.knees[likelihood.shifts[0]]
        return np.hstack([own, np.tile(knees, (len(own), 1))])
