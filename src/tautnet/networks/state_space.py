"""The state-space network: an affine map plus one tanh layer, for the rate and for the output."""

from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, astuple, dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from tautnet.arrays import Array, Indices
from tautnet.equations.graph import Node, join
from tautnet.errors import require_count
from tautnet.networks.family import Family
from tautnet.networks.layers import Layer, LayerMap
from tautnet.networks.network import Network, Sparsity

# The affine terms carry the linear model, which decay should barely touch.
AFFINE_DECAY = 0.01
# The first networks have about so many units. They are few: good candidates grow.
_FIRST_UNITS = 5
# In each map of a wide one. With three, a gait's free run nearly always diverges.
_WIDE_UNITS = 8


@dataclass(frozen=True)
class StateSpace:
    """The default network for measured data. Sizes left as ``None`` are chosen from the data.

    ``dx/dt = A x + B u + b + W2 tanh(W1 [x; u] + b1)`` and ``y = C x + D u + c``, to which
    ``output_hidden`` adds a tanh layer of the same form.

    Attributes:
        states: The length of the hidden state x.
        hidden: Tanh units in the state equation. With none, the dynamics are linear.
        output_hidden: Tanh units in the output, for sensors that saturate or rectify. When
            ``states`` and ``hidden`` are both given, ``None`` means none.
    """

    states: int | None = None
    hidden: int | None = None
    _: KW_ONLY
    output_hidden: int | None = None

    def __post_init__(self) -> None:
        for name, least in (("states", 1), ("hidden", 0), ("output_hidden", 0)):
            if getattr(self, name) is not None:
                require_count(name, getattr(self, name), least)


@dataclass(frozen=True)
class StateSpaceNetwork(Network):
    """With so many tanh units in the rate, and in the output."""

    kind = "state-space"

    hidden: int = 0
    output_hidden: int = 0

    def __post_init__(self) -> None:
        require_count("hidden", self.hidden, 0)
        require_count("output_hidden", self.output_hidden, 0)

    def __str__(self) -> str:
        parts = {"state": self.states, "unit": self.hidden, "output unit": self.output_hidden}
        words = ", ".join(f"{n} {name}{'s' * (n > 1)}" for name, n in parts.items() if n)
        return f"linear, {words}" if self.linear else words

    @property
    def linear(self) -> bool:
        return not (self.hidden or self.output_hidden)

    @cached_property
    def size(self) -> int:
        return self.rate.size + self.output.size

    @cached_property
    def rate(self) -> LayerMap:
        return LayerMap(self.states, self.inputs, self.states, self.hidden)

    @cached_property
    def output(self) -> LayerMap:
        return LayerMap(self.states, self.inputs, self.outputs, self.output_hidden)

    @property
    def decays(self) -> Array:
        shares = np.ones(self.size)
        for layer in self.layers(shares):
            layer.linear[:] = AFFINE_DECAY
        return shares

    def layers(self, weights: NDArray[Any]) -> tuple[Layer, Layer]:
        """Views of the rate's and the output's weights."""
        rate, output = self.split(weights)
        return self.rate.layer(rate), self.output.layer(output)

    def graph(self, x: Node, v: Node) -> tuple[Node, Node]:
        rate, output = self.layers(np.arange(self.size))
        z = join(x, v)
        return rate.graph("rate", "h", z), output.graph("output", "g", z)

    def free(self, sparsity: Sparsity) -> NDArray[np.bool_]:
        free, n, m = np.ones(self.size, dtype=bool), self.states, self.inputs
        rate, output = self.layers(free)
        for units in (rate.inner, output.inner):
            if sparsity.units == "states":
                units[:, n:-1] = False
            elif sparsity.units == "one input":
                units[:, :-1] = n + np.arange(len(units))[:, None] % m == np.arange(n + m)
        if sparsity.modal:
            pair = np.arange(n) // 2
            rate.linear[:, :n] = pair[:, None] == pair
        rate.linear[:, : sparsity.integrators] = rate.inner[:, : sparsity.integrators] = False
        for late in sparsity.strictly_proper:
            output.linear[:, n + late] = output.inner[:, n + late] = False
        first, whose = n - sparsity.disturbances, np.arange(sparsity.disturbances) % self.outputs
        rate.linear[first:] = rate.outer[first:] = False
        rate.linear[:, first:n] = rate.inner[:, first:n] = output.inner[:, first:n] = False
        rate.linear[first:, first:n] = whose[:, None] == whose
        rate.linear[:, first : first + self.outputs * sparsity.walks] = False
        output.linear[:, first:n] = np.eye(self.outputs, sparsity.disturbances, dtype=bool)
        return free

    def can_join(self, other: Network) -> bool:
        return isinstance(other, StateSpaceNetwork)

    def common(self, members: Sequence[tuple[Network, Array]]) -> tuple[Network, list[Array]]:
        sizes = (max(own) for own in zip(*(astuple(one) for one, _ in members), strict=True))
        largest = StateSpaceNetwork(*sizes)
        return largest, [largest.holding(one, w, np.arange(one.states)) for one, w in members]

    def holding(self, smaller: Network, weights: Array, places: Indices) -> Array:
        """The weights of a smaller network, whose states take these places. The others are zero."""
        assert isinstance(smaller, StateSpaceNetwork)
        held, columns = (
            np.zeros(self.size),
            np.r_[places, self.states : self.states + self.inputs + 1],
        )
        both = zip(smaller.layers(weights), self.layers(held), strict=True)
        for (old, new), rows in zip(both, (places, np.arange(self.outputs)), strict=True):
            units = len(old.inner)
            new.linear[rows[:, None], columns] = old.linear
            new.inner[:units, columns], new.outer[rows, :units] = old.inner, old.outer
        return held


class StateSpaceFamily(Family):
    """The sizes that a ``StateSpace`` leaves open."""

    def __init__(self, given: StateSpace) -> None:
        self.order, self._hidden, self._output_hidden = vars(given).values()
        if self._output_hidden is None and (given.hidden == 0 or (given.states and given.hidden)):
            self._output_hidden = 0
        self.sized = None not in (self.order, self._hidden, self._output_hidden)
        self.allows_linear = not (self._hidden or self._output_hidden)
        self.disturbed = self.order is None

    def first(self, linear: Network, sparsity: Sparsity) -> Iterator[tuple[Network, Sparsity]]:
        """Units in the rate, in both maps, and around linear dynamics: Hammerstein and Wiener."""
        m, p = linear.inputs, linear.outputs
        both, each = _FIRST_UNITS // 2 + 1, max(2 * m, _FIRST_UNITS // 2 + 1)
        shapes: list[tuple[int, int, Sparsity]] = [
            (_FIRST_UNITS, 0, sparsity),
            (both, both, sparsity),
        ]
        if m and not self.sized:
            shapes += [
                (each, 0, sparsity._replace(units="one input")),
                (_FIRST_UNITS, 0, sparsity._replace(units="states")),
            ]
        shapes.append((0, max(2 * p, both), sparsity))
        return self._as_given(linear, shapes)

    def wide(self, linear: Network, sparsity: Sparsity) -> Iterator[tuple[Network, Sparsity]]:
        return self._as_given(linear, [] if self.sized else [(_WIDE_UNITS, _WIDE_UNITS, sparsity)])

    def _as_given(
        self, linear: Network, shapes: list[tuple[int, int, Sparsity]]
    ) -> Iterator[tuple[Network, Sparsity]]:
        """With each shape's units in the rate and in the output, unless the user gave them."""
        for *units, own in shapes:
            pairs = zip((self._hidden, self._output_hidden), units, strict=True)
            sizes = [usual if given is None else given for given, usual in pairs]
            if any(sizes):
                yield StateSpaceNetwork(linear.states, linear.inputs, linear.outputs, *sizes), own

    def neighbours(
        self, network: Network, sparsity: Sparsity
    ) -> Iterator[tuple[Network, Sparsity]]:
        assert isinstance(network, StateSpaceNetwork)

        def more(units: int) -> int:
            least = network.inputs if sparsity.units == "one input" else 1
            return units + max(units * 2 // 3, _FIRST_UNITS // 2 + 1, least)

        if self._hidden is None:
            yield replace(network, hidden=more(network.hidden)), sparsity
        if self.order is None:
            yield replace(network, states=network.states + 1), sparsity
        if sparsity.units != "all":
            yield network, sparsity._replace(units="all")
        if self._output_hidden is None:
            yield replace(network, output_hidden=more(network.output_hidden)), sparsity

    def inherit(
        self,
        parent: Network,
        weights: Array,
        visited: Array,
        child: Network,
        sparsity: Sparsity,
        rng: Generator,
    ) -> tuple[Array, Array]:
        assert isinstance(parent, StateSpaceNetwork)
        assert isinstance(child, StateSpaceNetwork)
        grown = widened(parent, weights, visited, child, sparsity, rng)
        return grown, np.eye(child.states)[:, _places(parent, child, sparsity)]


def _places(parent: Network, child: Network, sparsity: Sparsity) -> Indices:
    """Those of the parent's states in the child. New ones come before the disturbances'."""
    last = sparsity.disturbances
    return np.delete(np.arange(child.states), slice(parent.states - last, child.states - last))


def widened(
    parent: StateSpaceNetwork,
    weights: Array,
    visited: Array,
    child: StateSpaceNetwork,
    sparsity: Sparsity,
    rng: Generator,
) -> Array:
    """The child's weights. New units and states listen to the old, but nothing listens to them."""
    places, width = _places(parent, child, sparsity), child.states + child.inputs
    added, mean, spread = (
        np.delete(np.arange(child.states), places),
        np.zeros(width),
        np.ones(width),
    )
    mean[places], spread[places] = visited.mean(axis=0), np.maximum(visited.std(axis=0), 0.1)

    def listen(rows: Array, heard: NDArray[np.bool_]) -> None:
        """Fill rows over z, so that their values spread by about one along the parent's run."""
        counts = np.maximum(heard.sum(axis=1, keepdims=True), 1)
        rows[:, :-1] = heard * rng.normal(size=heard.shape) / spread / np.sqrt(counts)
        rows[:, -1] = rng.uniform(-1, 1, len(rows)) - rows[:, :-1] @ mean

    grown, masks = child.holding(parent, weights, places), child.layers(child.free(sparsity))
    for old, new, free in zip(parent.layers(weights), child.layers(grown), masks, strict=True):
        units = len(old.inner)
        listen(new.inner[units:], free.inner[units:, :-1])
    lags = np.zeros((len(added), width + 1))
    listen(lags, masks[0].linear[added, :-1])
    lags[:, added] = -np.eye(len(added))
    child.layers(grown)[0].linear[added] = lags * rng.uniform(0.3, 1.0, (len(added), 1))
    return grown
