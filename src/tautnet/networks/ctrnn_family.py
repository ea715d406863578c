"""CTRNNs in a search."""

from collections.abc import Iterator

import numpy as np
from numpy.random import Generator

from tautnet.arrays import Array
from tautnet.errors import InputError
from tautnet.networks.ctrnn import CTRNN, CTRNNetwork, additive_weights
from tautnet.networks.family import Family
from tautnet.networks.network import Network
from tautnet.networks.state_space import StateSpaceNetwork, widened

_NEURONS = (3, 5, 8, 12)
# A CTRNN starts with its linear model in neurons this small, where tanh is nearly straight.
_SMALL_SIGNAL = 0.25


class CTRNNFamily(Family):
    """The sizes that a ``CTRNN`` leaves open. Each grows from a linear model."""

    def __init__(self, given: CTRNN) -> None:
        fixed = [name for name, value in vars(given).items() if value is not None]
        if extra := [name for name in fixed if name != "neurons"]:
            raise InputError(f"fit trains all of a CTRNN; only track takes {', '.join(extra)}")
        self._neurons, self.sized = given.neurons, given.neurons is not None

    def first(self, linear: Network) -> Iterator[Network]:
        larger = [n for n in _NEURONS if n > linear.states][:2]
        for neurons in [self._neurons] if self._neurons else larger:
            if neurons >= linear.states:
                yield CTRNNetwork(neurons, linear.inputs, linear.outputs)

    def inherit(
        self, parent: Network, weights: Array, visited: Array, child: Network, rng: Generator
    ) -> tuple[Array, Array] | None:
        """With unit leaks, it matches the linear model while ``v = scale * x`` is small."""
        if not isinstance(parent, StateSpaceNetwork):
            return None
        n, linear = child.states, StateSpaceNetwork(child.states, child.inputs, child.outputs)
        rate, output = linear.layers(widened(parent, weights, visited, linear, rng))
        scale = np.where(np.arange(n) < parent.states, _SMALL_SIGNAL, 1.0)
        drive = scale[:, None] * rate.linear
        own = additive_weights(drive[:, :n] / scale + np.eye(n), np.ones(n), drive[:, n:])
        read_out = np.hstack([output.linear[:, :n] / scale, output.linear[:, n:]])
        return np.append(own, read_out), np.diag(scale)[:, : parent.states]
