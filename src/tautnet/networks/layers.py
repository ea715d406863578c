"""An affine map plus one tanh layer: its weights, its graph and its kernels.

With z = [x; u; 1], the map is ``linear @ z + outer @ tanh(inner @ z)``. Its weights are
``linear`` by rows, ``inner`` by columns and ``outer`` by rows, which puts the units on the
innermost axis of every loop.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tautnet.arrays import Array, Indices
from tautnet.compiled import inlined
from tautnet.compiled.elementary import tanh
from tautnet.compiled.lanes import Pointer
from tautnet.equations.graph import Node, dense, entrywise
from tautnet.networks.maps import INPUTS, ROWS, SCRATCH, SIZE, STATES, map_descriptor


@dataclass(frozen=True)
class Layer:
    """One map's weights, or their positions.

    Shapes: ``linear`` (rows, len(z)), ``inner`` (units, len(z)), ``outer`` (rows, units).
    """

    linear: NDArray[Any]
    inner: NDArray[Any]
    outer: NDArray[Any]

    def graph(self, name: str, units: str, z: Node) -> Node:
        """The map of ``[x; u]``, from positions. Its tanh units get a name too."""
        value = dense(name, self.linear[:, :-1], z, self.linear[:, -1])
        if not len(self.inner):
            return value
        drive = dense(f"{name}_inner", self.inner[:, :-1], z, self.inner[:, -1])
        return value + dense(f"{name}_outer", self.outer, entrywise("tanh", drive).named(units))


@inlined
def _forward(
    descriptor: Pointer,
    w: Pointer,
    count: int,
    x: Pointer,
    u: Pointer,
    value: Pointer,
    units: Pointer,
) -> None:
    """Write the value, and leave the units' activations in ``units`` (count, hidden)."""
    n, m, rows, hidden = (
        descriptor[STATES],
        descriptor[INPUTS],
        descriptor[ROWS],
        descriptor[SCRATCH],
    )
    width = n + m + 1
    inner = rows * width
    outer = inner + width * hidden
    for k in range(count):
        for j in range(hidden):
            units[k * hidden + j] = w[outer - hidden + j]
        for i in range(n + m - 1, -1, -1):  # inputs first: a free run is still waiting for x
            z = x[k * n + i] if i < n else u[k * m + i - n]
            for j in range(hidden):
                units[k * hidden + j] += w[inner + i * hidden + j] * z
    for j in range(count * hidden):
        units[j] = tanh(units[j])
    for k in range(count):
        for r in range(rows):
            total = w[r * width + n + m]
            for i in range(n + m):
                total += w[r * width + i] * (x[k * n + i] if i < n else u[k * m + i - n])
            for j in range(hidden):
                total += w[outer + r * hidden + j] * units[k * hidden + j]
            value[k * rows + r] = total


def _value(
    descriptor: Pointer,
    w: Pointer,
    count: int,
    x: Pointer,
    u: Pointer,
    value: Pointer,
    _by_state: Pointer,
    _by_weights: Pointer,
    units: Pointer,
) -> None:
    _forward(descriptor, w, count, x, u, value, units)


def _jacobians(
    descriptor: Pointer,
    w: Pointer,
    count: int,
    x: Pointer,
    u: Pointer,
    value: Pointer,
    by_state: Pointer,
    by_weights: Pointer,
    units: Pointer,
) -> None:
    _forward(descriptor, w, count, x, u, value, units)
    n, m, rows, hidden = (
        descriptor[STATES],
        descriptor[INPUTS],
        descriptor[ROWS],
        descriptor[SCRATCH],
    )
    width = n + m + 1
    inner = rows * width
    outer = inner + width * hidden
    for k in range(count * rows * descriptor[SIZE]):
        by_weights[k] = 0.0
    for k in range(count):
        for r in range(rows):
            for i in range(n):
                total = w[r * width + i]
                for j in range(hidden):
                    unit = units[k * hidden + j]
                    slope = w[outer + r * hidden + j] * (1.0 - unit * unit)
                    total += slope * w[inner + i * hidden + j]
                by_state[(k * rows + r) * n + i] = total
            if not descriptor[SIZE]:
                continue
            row = (k * rows + r) * descriptor[SIZE]
            slopes = row + outer - hidden  # the derivatives by the units' biases
            for j in range(hidden):
                unit = units[k * hidden + j]
                by_weights[row + outer + r * hidden + j] = unit
                by_weights[slopes + j] = w[outer + r * hidden + j] * (1.0 - unit * unit)
            by_weights[row + r * width + n + m] = 1.0
            for i in range(n + m):
                z = x[k * n + i] if i < n else u[k * m + i - n]
                by_weights[row + r * width + i] = z
                for j in range(hidden):
                    by_weights[row + inner + i * hidden + j] = by_weights[slopes + j] * z


@dataclass(frozen=True)
class LayerMap:
    """An affine map plus ``hidden`` tanh units, from state and input to ``rows`` values."""

    states: int
    inputs: int
    rows: int
    hidden: int

    @property
    def size(self) -> int:
        width = self.states + self.inputs + 1
        return self.rows * width + self.hidden * (width + self.rows)

    @property
    def descriptor(self) -> Indices:
        sizes = (self.states, self.inputs, self.rows, self.size, self.hidden)
        return map_descriptor(_value, _jacobians, *sizes)

    def layer(self, weights: NDArray[Any]) -> Layer:
        width = self.states + self.inputs + 1
        first, second = self.rows * width, (self.rows + self.hidden) * width
        linear, inner, outer = weights[:first], weights[first:second], weights[second:]
        return Layer(
            linear.reshape(self.rows, width),
            inner.reshape(width, self.hidden).T,
            outer.reshape(self.rows, self.hidden),
        )


def layer_weights(*layers: Layer) -> Array:
    """The weights of these layers' maps, one after another: the inverse of ``LayerMap.layer``."""
    parts = [part for one in layers for part in (one.linear, one.inner.T, one.outer)]
    return np.concatenate([part.ravel() for part in parts])
