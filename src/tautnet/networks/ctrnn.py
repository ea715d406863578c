"""The continuous-time recurrent network: ``dv/dt = W tanh(v) - C v + B u + bias``.

Its rate's weights are W by rows, then the square roots of C's diagonal (so that no step can make
a leak negative), then ``[B, bias]`` by rows. Its output is an affine read-out of v and u.
"""

from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numba import carray
from numpy.random import Generator
from numpy.typing import ArrayLike, NDArray

from tautnet.arrays import Array, Indices
from tautnet.compiled import inlined
from tautnet.compiled.elementary import tanh
from tautnet.compiled.lanes import Pointer
from tautnet.equations import graph
from tautnet.equations.graph import Node, dense, entrywise, join
from tautnet.errors import InputError, require_count
from tautnet.networks.family import Family
from tautnet.networks.layers import LayerMap
from tautnet.networks.maps import INPUTS, SIZE, STATES, map_descriptor
from tautnet.networks.network import Network, Sparsity
from tautnet.networks.state_space import AFFINE_DECAY, StateSpaceNetwork, widened

_NEURONS = (3, 5, 8, 12)
# A CTRNN starts with its linear model in neurons this small, where tanh is nearly straight.
_SMALL_SIGNAL = 0.25


@inlined
def _forward(
    descriptor: Pointer,
    w: Pointer,
    count: int,
    v: Pointer,
    u: Pointer,
    value: Pointer,
    firing: Pointer,
) -> None:
    """Write the rate, and leave tanh(v) in ``firing`` (count, neurons)."""
    n, m = descriptor[STATES], descriptor[INPUTS]
    for i in range(count * n):
        firing[i] = tanh(v[i])
    for k in range(count):
        for r in range(n):
            drive = n * n + n + r * (m + 1)
            total = w[drive + m] - w[n * n + r] ** 2 * v[k * n + r]
            for i in range(m):
                total += w[drive + i] * u[k * m + i]
            for i in range(n):
                total += w[r * n + i] * firing[k * n + i]
            value[k * n + r] = total


def _value(
    descriptor: Pointer,
    w: Pointer,
    count: int,
    v: Pointer,
    u: Pointer,
    value: Pointer,
    _by_state: Pointer,
    _by_weights: Pointer,
    firing: Pointer,
) -> None:
    _forward(descriptor, w, count, v, u, value, firing)


def _jacobians(
    descriptor: Pointer,
    w: Pointer,
    count: int,
    v: Pointer,
    u: Pointer,
    value: Pointer,
    by_state: Pointer,
    by_weights: Pointer,
    firing: Pointer,
) -> None:
    _forward(descriptor, w, count, v, u, value, firing)
    n, m = descriptor[STATES], descriptor[INPUTS]
    carray(by_weights, count * n * descriptor[SIZE]).fill(0.0)
    for k in range(count):
        for r in range(n):
            for i in range(n):
                rate = firing[k * n + i]
                by_state[(k * n + r) * n + i] = w[r * n + i] * (1.0 - rate * rate)
            root = w[n * n + r]
            by_state[(k * n + r) * n + r] -= root * root
            if not descriptor[SIZE]:
                continue
            row = (k * n + r) * descriptor[SIZE]
            for i in range(n):
                by_weights[row + r * n + i] = firing[k * n + i]
            by_weights[row + n * n + r] = -2.0 * root * v[k * n + r]
            drive = row + n * n + n + r * (m + 1)
            for i in range(m):
                by_weights[drive + i] = u[k * m + i]
            by_weights[drive + m] = 1.0


@dataclass(frozen=True)
class AdditiveMap:
    """The rate of a CTRNN."""

    states: int
    inputs: int

    @property
    def size(self) -> int:
        return self.states * (self.states + self.inputs + 2)

    @property
    def descriptor(self) -> Indices:
        n = self.states
        return map_descriptor(_value, _jacobians, n, self.inputs, n, self.size, n)


def additive_weights(connections: Array, leak: Array, drive: Array) -> Array:
    """The rate's weights from W (n, n), C's diagonal (n,) and ``[B, bias]`` (n, inputs + 1)."""
    return np.concatenate([connections.ravel(), np.sqrt(leak), drive.ravel()])


@dataclass(frozen=True)
class CTRNNetwork(Network):
    """A CTRNN with as many neurons as states."""

    kind = "ctrnn"

    def __str__(self) -> str:
        return f"CTRNN of {self.states} neurons"

    @cached_property
    def size(self) -> int:
        return self.rate.size + self.output.size

    @cached_property
    def rate(self) -> AdditiveMap:
        return AdditiveMap(self.states, self.inputs)

    @cached_property
    def output(self) -> LayerMap:
        return LayerMap(self.states, self.inputs, self.outputs, 0)

    @property
    def decays(self) -> Array:
        return np.full(self.size, AFFINE_DECAY)

    def parts(self, weights: NDArray[Any]) -> tuple[NDArray[Any], ...]:
        """Views of W (n, n), the leaks' roots (n,), ``[B, bias]`` (n, m + 1) and the read-out."""
        n = self.states
        connections, roots, drive, read_out = np.split(weights, [n * n, n * n + n, self.rate.size])
        matrices = drive.reshape(n, -1), read_out.reshape(self.outputs, -1)
        return connections.reshape(n, n), roots, *matrices

    def graph(self, x: Node, v: Node) -> tuple[Node, Node]:
        connections, roots, drive, read_out = self.parts(np.arange(self.size))
        root, firing = graph.weights("leak_root", roots), entrywise("tanh", x).named("h")
        rate = dense("connections", connections, firing, drive[:, -1]) - root * root * x
        if self.inputs:
            rate += dense("drive", drive[:, :-1], v)
        return rate, dense("output", read_out[:, :-1], join(x, v), read_out[:, -1])

    def free(self, sparsity: Sparsity) -> NDArray[np.bool_]:
        free = np.ones(self.size, dtype=bool)
        self.parts(free)[3][:, [self.states + late for late in sparsity.strictly_proper]] = False
        return free

    def shown(self, weights: Array, time_scale: float) -> Array:
        """W, per unit of the user's time."""
        return np.asarray(self.parts(weights)[0] / time_scale)


@dataclass(frozen=True, eq=False)
class CTRNN:
    """A fully connected network of leaky neurons: ``dv/dt = W tanh(v) - C v + bias + inputs``.

    ``track`` trains W alone and takes the rest from here. ``fit`` takes only ``neurons``, and
    trains everything, with a linear read-out.

    Attributes:
        neurons: The length of v. ``fit`` chooses it when it is ``None``.
        outputs: Which neurons are the outputs, counted from 0.
        bias: A constant input to each neuron; zero by default.
        leak: The positive diagonal of C; one by default.
        initial_state: v(0); zero by default.
    """

    neurons: int | None = None
    _: KW_ONLY
    outputs: Sequence[int] | None = None
    bias: ArrayLike | None = None
    leak: ArrayLike | None = None
    initial_state: ArrayLike | None = None

    def __post_init__(self) -> None:
        if self.neurons is not None:
            require_count("neurons", self.neurons, 1)


class CTRNNFamily(Family):
    """The sizes that a ``CTRNN`` leaves open. Each grows from a linear model."""

    def __init__(self, given: CTRNN) -> None:
        fixed = [name for name, value in vars(given).items() if value is not None]
        if extra := [name for name in fixed if name != "neurons"]:
            raise InputError(f"fit trains all of a CTRNN; only track takes {', '.join(extra)}")
        self._neurons, self.sized = given.neurons, given.neurons is not None

    def first(self, linear: Network, sparsity: Sparsity) -> Iterator[tuple[Network, Sparsity]]:
        larger = [n for n in _NEURONS if n > linear.states][:2]
        for neurons in [self._neurons] if self._neurons else larger:
            if neurons >= linear.states:
                yield CTRNNetwork(neurons, linear.inputs, linear.outputs), sparsity

    def inherit(
        self,
        parent: Network,
        weights: Array,
        visited: Array,
        child: Network,
        sparsity: Sparsity,
        rng: Generator,
    ) -> tuple[Array, Array]:
        """With unit leaks, it matches the linear model while ``v = scale * x`` is small."""
        assert isinstance(parent, StateSpaceNetwork)
        n, linear = child.states, StateSpaceNetwork(child.states, child.inputs, child.outputs)
        rate, output = linear.layers(widened(parent, weights, visited, linear, Sparsity(), rng))
        scale = np.where(np.arange(n) < parent.states, _SMALL_SIGNAL, 1.0)
        drive = scale[:, None] * rate.linear
        own = additive_weights(drive[:, :n] / scale + np.eye(n), np.ones(n), drive[:, n:])
        read_out = np.hstack([output.linear[:, :n] / scale, output.linear[:, n:]])
        return np.append(own, read_out), np.diag(scale)[:, : parent.states]
