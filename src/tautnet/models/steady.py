"""A network under constant inputs: its equilibria and poles, and their slopes by the weights.

With f the rate and g the output, an equilibrium solves ``f = 0``, and its reading is ``g``. If the
first states are integrators, one for each output, it solves ``g = level`` and ``f = 0`` for the
other states, and its reading is the drift ``dg/dt``. Either way ``dx/dw`` follows from the implicit
function theorem.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tautnet.arrays import Array, Indices
from tautnet.networks import maps
from tautnet.networks.network import Network

_NEWTON_STEPS, _CLOSE = 10, 1e-6
# From a poor guess the first steps are implicit Euler's, which go where the network would.
_CAUTIOUS_STEPS = 6
_DIFFERENCE = 1e-6
# So far out, bounded units are nothing beside the linear part.
_FAR = 1e14


class Local(NamedTuple):
    """A map's value (points, rows), and its slopes by the state and by all the weights."""

    value: Array
    by_state: Array
    by_weights: Array


class Poles(NamedTuple):
    """Poles (count,) in the network's time, and the slopes (chosen, weights) of some of them."""

    values: NDArray[Any]
    slopes: Callable[[Indices], NDArray[Any]]


@dataclass(frozen=True, eq=False)
class Plant:
    """A network with its weights, and how many of its first states are integrators."""

    network: Network
    weights: Array
    integrators: int

    def at(self, x: Array, u: Array, by_weights: bool = False) -> tuple[Local, Local]:
        """The rate and the output."""
        network, x, u = self.network, np.ascontiguousarray(x), np.ascontiguousarray(u)
        found = []
        for (shape, rows, own), weights in zip(_maps(network), self._halves, strict=True):
            value, by_state = np.empty((len(x), rows)), np.empty((len(x), rows, network.states))
            slopes = np.empty((len(x), rows, len(weights) * by_weights))
            maps.differentiate_into(shape[by_weights], weights, x, u, value, by_state, slopes)
            if by_weights:
                every = np.zeros((len(x), rows, network.size))
                every[..., own], slopes = slopes, every
            found.append(Local(value, by_state, slopes))
        return found[0], found[1]

    @cached_property
    def _halves(self) -> tuple[Array, Array]:
        return self.network.split(self.weights)

    def balance(self, rate: Array, output: Array) -> Array:
        """The rows of each that an equilibrium sets to zero."""
        return np.hstack([-output, rate[:, self.integrators :]]) if self.integrators else rate

    def steady(self, u: Array, guess: Array, cautious: bool, level: Array | float = 0) -> "Steady":
        """The equilibria for inputs (points, inputs). States are NaN where none is found."""
        x, identity = guess + np.zeros((len(u), 1)), np.eye(self.network.states)
        damped = _CAUTIOUS_STEPS * (cautious and not self.network.linear)
        for k in range(_NEWTON_STEPS * (3 if cautious else 1)):
            rate, output = self.at(x, u)
            slope = self.balance(rate.by_state, output.by_state)
            if k < damped:
                slope[:, self.integrators :] -= identity[self.integrators :] / 3.0**k
            left = self.balance(rate.value, output.value - level)
            step = _solved(slope, left[..., None])[..., 0]
            sizes, reach = np.abs(step).max(axis=1), 1 + np.abs(x).max(axis=1)
            x = x - step * (1 if self.network.linear else (reach / np.fmax(sizes, reach))[:, None])
            if k >= damped and not (sizes > _CLOSE * reach).any():
                break
        # A singular slope gives a small step even where the state drifts for good.
        unexplained = np.abs(left - (slope @ step[..., None])[..., 0]).max(axis=1)
        found = np.maximum(sizes, unexplained / _CLOSE) <= _CLOSE * reach
        return Steady(self, np.where(found[:, None], x, np.nan), u)

    def linear_poles(self) -> Poles:
        """Those of the linear part, which is all that is left of the rate far from the origin."""
        far = _FAR * np.eye(self.network.states)[self.integrators :]
        u = np.zeros((len(far), self.network.inputs))
        matrix = self.at(far, u)[0].value[:, self.integrators :].T / _FAR

        def slopes(chosen: Indices) -> NDArray[Any]:
            left, right = _modes(matrix[None], 0 * chosen, chosen)
            columns = self.at(far, u, True)[0].by_weights[:, self.integrators :] / _FAR
            return np.asarray(np.einsum("ki,kj,jiw->kw", left, right, columns))

        return Poles(_eigenvalues(matrix[None]), slopes)


@dataclass(frozen=True, eq=False)
class Steady:
    """Equilibria: the states (points, states) for the inputs (points, inputs)."""

    plant: Plant
    x: Array
    u: Array

    @cached_property
    def local(self) -> tuple[Local, Local]:
        return self.plant.at(self.x, self.u)

    @cached_property
    def reading(self) -> Array:
        """(points, outputs)"""
        rate, output = self.local
        if self.plant.integrators:
            return np.asarray(np.einsum("kpn,kn->kp", output.by_state, rate.value))
        return output.value

    def nudged(self, changes: Array) -> "Steady":
        """For each point, the equilibria after each of some tiny changes (count, inputs)."""
        (rate, output), plant, count = self.local, self.plant, len(changes)
        x, u = self.x.repeat(count, 0), (self.u[:, None] + changes).reshape(-1, changes.shape[1])
        left = plant.balance(*(one.value for one in plant.at(x, u))).reshape(len(self.x), count, -1)
        left = (left - plant.balance(rate.value, output.value)[:, None]).transpose(0, 2, 1)
        steps = _solved(plant.balance(rate.by_state, output.by_state), left)
        return Steady(plant, x - steps.transpose(0, 2, 1).reshape(x.shape), u)

    def state_slopes(self, points: Indices) -> Array:
        """(points, states, weights)"""
        rate, output = self.plant.at(self.x[points], self.u[points], True)
        by_state = self.plant.balance(rate.by_state, output.by_state)
        return -_solved(by_state, self.plant.balance(rate.by_weights, output.by_weights))

    def _total(self, points: Indices, slopes: Array, shift: Array | float = 0.0) -> list[Array]:
        """The rate's and the output's slopes by the weights, as the state moves with those."""
        both = self.plant.at(self.x[points] + shift, self.u[points], True)
        return [one.by_weights + one.by_state @ slopes for one in both]

    def reading_slopes(self, points: Indices) -> Array:
        """(points, outputs, weights)"""
        slopes = self.state_slopes(points)
        rate, output = self._total(points, slopes)
        if not self.plant.integrators:
            return output
        later = self._total(points, slopes, _DIFFERENCE * self.local[0].value[points])[1]
        return np.asarray((later - output) / _DIFFERENCE + self.local[1].by_state[points] @ rate)

    def poles(self) -> Poles:
        """At every point, but for the integrators'. A pole's slope is ``left dA right``."""
        first = self.plant.integrators
        matrices = self.local[0].by_state[:, first:, first:]

        def slopes(chosen: Indices) -> NDArray[Any]:
            points, modes = np.divmod(chosen, matrices.shape[1])
            left, right = _modes(matrices, points, modes)
            right, moved = np.pad(right, [(0, 0), (first, 0)]), self.state_slopes(points)
            here, real, imaginary = (
                self._total(points, moved, _DIFFERENCE * way)[0][:, first:]
                for way in (0.0, right.real, right.imag)
            )
            along = (real - here + 1j * (imaginary - here)) / _DIFFERENCE
            return np.asarray(np.einsum("ki,kiw->kw", left, along))

        return Poles(_eigenvalues(matrices), slopes)


@lru_cache(maxsize=64)
def _maps(network: Network) -> list[tuple[tuple[Indices, Indices], int, slice]]:
    """For the rate and the output: shapes without and with the weights, rows, and their weights."""
    rate, output = network.rate, network.output
    own = slice(rate.size), slice(network.size - output.size, None)
    return [
        (
            (maps.without_weights(one.descriptor), one.descriptor),
            int(one.descriptor[maps.ROWS]),
            weights,
        )
        for one, weights in zip((rate, output), own, strict=True)
    ]


def _solved(matrices: Array, right: Array) -> Array:
    try:
        return np.asarray(np.linalg.solve(matrices, right))
    except np.linalg.LinAlgError:
        return np.asarray(np.linalg.pinv(np.nan_to_num(matrices, posinf=0, neginf=0)) @ right)


def _eigenvalues(matrices: Array) -> NDArray[Any]:
    """Each matrix's in order, end to end. They are NaN if it is not finite."""
    finite = np.isfinite(matrices).all(axis=(1, 2))
    values = np.full(matrices.shape[:2], np.nan, complex)
    values[finite] = np.sort(np.linalg.eigvals(matrices[finite]))
    return values.ravel()


def _modes(matrices: Array, which: Indices, ranks: Indices) -> tuple[NDArray[Any], NDArray[Any]]:
    """The left and right eigenvectors of some matrices, for the eigenvalue of each rank."""
    values, vectors = np.linalg.eig(matrices[which])
    each = np.arange(len(which))
    modes = np.argsort(values)[each, ranks]
    return np.linalg.pinv(vectors)[each, modes], vectors[each, :, modes]
