"""What a kind of recurrent network must say of itself. No other code asks which kind it has.

A network is two functions of its state x and input v, which share one vector of weights::

    dx/dt = rate(x, v)        y = output(x, v)

Its ``graph`` is the one description from which the lock-step trainer, Ipopt and every export work.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property, lru_cache
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tautnet.arrays import Array, Indices
from tautnet.equations import tape
from tautnet.equations.graph import Function, Node, argument, function, weights_of
from tautnet.networks.maps import Map
from tautnet.networks.taped import TapedMap


class Sparsity(NamedTuple):
    """Wishes for weights to stay zero. A kind grants those that it can.

    Attributes:
        integrators: So many first states are pure integrals, on which no rate depends.
        modal: The linear part couples the states only in pairs.
        units: What each nonlinear unit sees: "all", the "states" alone, or "one input" alone.
        strictly_proper: These inputs do not reach the output in the same sample.
        disturbances: So many last states only add to one output each, the outputs taking turns.
            They model its disturbance (Box-Jenkins), and nothing but its errors drives them.
        walks: The first of those for each output is a random walk.
    """

    integrators: int = 0
    modal: bool = False
    units: Literal["all", "states", "one input"] = "all"
    strictly_proper: tuple[int, ...] = ()
    disturbances: int = 0
    walks: bool = False


@dataclass(frozen=True)
class Network(ABC):
    """A kind with its sizes. A kind's further fields are whole numbers, and are saved with it."""

    kind: ClassVar[str]  # its name in model files

    states: int
    inputs: int
    outputs: int

    @abstractmethod
    def graph(self, x: Node, v: Node) -> tuple[Node, Node]:
        """The rate and the output. The rate's weights come first."""

    def __str__(self) -> str:
        """The network in a few words."""
        return f"{self.kind} of {self.states} states"

    @property
    def sizes(self) -> dict[str, Any]:
        """The arguments, other than inputs and outputs, that build this network again."""
        own = (one.name for one in fields(self) if one.name not in ("inputs", "outputs"))
        return {"kind": self.kind} | {name: int(getattr(self, name)) for name in own}

    @property
    def linear(self) -> bool:
        """Whether both functions are affine in the state and the input."""
        return False

    @property
    def decays(self) -> Array:
        """(size,) each weight's share of the weight decay."""
        return np.ones(self.size)

    def free(self, sparsity: Sparsity) -> NDArray[np.bool_]:
        """(size,) which weights are trained under this sparsity."""
        return np.ones(self.size, dtype=bool)

    @property
    def deviations(self) -> Array:
        """As ``TrainedNetwork.deviations``, for a kind that knows its weights' covariance."""
        return np.empty((0, self.size))

    def can_join(self, other: "Network") -> bool:
        """Whether ``common`` takes the two together."""
        return self == other

    def common(self, members: Sequence[tuple["Network", Array]]) -> tuple["Network", list[Array]]:
        """One network, and weights with which it acts as each member. Added states stay still."""
        return self, [weights for _, weights in members]

    def shown(self, weights: Array, time_scale: float) -> Array:
        """The weights as the user of a single network sees them."""
        return weights.copy()

    @property
    def functions(self) -> tuple[Function, Function]:
        """The rate and the output, as functions of x and v. ``graph.bind`` gives them weights."""
        return _functions(self)

    @property
    def tapes(self) -> tuple[Indices, Indices]:
        """The two functions as instructions."""
        return _tapes(self)

    @cached_property
    def size(self) -> int:
        """The number of weights."""
        return max(int(weights_of(one).max(initial=-1)) for one in self.functions) + 1

    @cached_property
    def rate(self) -> Map:
        """The rate for the solvers of one network. A kind may supply kernels of its own."""
        rate = self.functions[0]
        size = int(weights_of(rate).max(initial=-1)) + 1
        return TapedMap(self.states, self.inputs, self.states, size, tape.record(rate))

    @cached_property
    def output(self) -> Map:
        """The output, likewise."""
        output = self.functions[1]
        first = int(weights_of(output).min(initial=self.size))
        code = tape.record(output, first)
        return TapedMap(self.states, self.inputs, self.outputs, self.size - first, code)

    def split(self, weights: Array) -> tuple[Array, Array]:
        """Views of the rate's and the output's weights."""
        return weights[: self.rate.size], weights[self.size - self.output.size :]


# A search builds the same few networks again and again.
@lru_cache(maxsize=256)
def _functions(network: Network) -> tuple[Function, Function]:
    arguments = argument("x", network.states), argument("v", network.inputs)
    rate, output = network.graph(*arguments)
    return (
        function("rate", arguments, rate, "dx/dt, in the network's unit of time"),
        function("output", arguments, output, "The scaled outputs"),
    )


@lru_cache(maxsize=256)
def _tapes(network: Network) -> tuple[Indices, Indices]:
    rate, output = map(tape.record, network.functions)
    return rate, output
