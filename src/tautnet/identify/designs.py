"""What a search can vary, and how a trained network grows into a larger design."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from tautnet.arrays import Array
from tautnet.models.trained import TrainedNetwork
from tautnet.networks.catalog import build_network
from tautnet.networks.ctrnn import additive_weights
from tautnet.networks.network import Network
from tautnet.networks.state_space import Layer, layer_weights

# The affine terms carry the linear model, which decay should barely touch.
_AFFINE_DECAY = 0.01
# A CTRNN starts with its linear model in neurons this small, where tanh is nearly straight.
_SMALL_SIGNAL = 0.25


@dataclass(frozen=True)
class Design:
    """A kind and size of network, and how to train it.

    Attributes:
        decay: The weights' prior precision, in units of the error's variance. So the penalty
            fades by itself as a fit becomes exact.
        delays: Each input's dead time in samples.
        integrating: Whether the first state is a pure integral, which no rate depends on.
        affine: Whether the units ignore the inputs, which then act linearly.
        loose: Whether training opens with simultaneous iterations whose defects stay loose.
    """

    kind: str
    states: int
    hidden: int
    output_hidden: int
    delays: tuple[int, ...]
    decay: float = 1.0
    integrating: bool = False
    affine: bool = False
    loose: bool = False

    @property
    def linear(self) -> bool:
        return self.kind == "state-space" and not self.hidden and not self.output_hidden

    def network(self, outputs: int) -> Network:
        layers = {"hidden": self.hidden, "output_hidden": self.output_hidden}
        sizes = layers if self.kind == "state-space" else {}
        return build_network(self.kind, self.states, len(self.delays), outputs, **sizes)

    def free(self, network: Network) -> NDArray[np.bool_]:
        """Which weights are trained. The others are zero."""
        free = np.ones(network.size)
        if self.kind == "state-space":
            rate, output = network.split(free)
            layers = network.rate.layer(rate), network.output.layer(output)
            if self.integrating:
                layers[0].linear[:, 0] = layers[0].inner[:, 0] = 0.0
            if self.affine:
                layers[0].inner[:, self.states : -1] = layers[1].inner[:, self.states : -1] = 0.0
        return free > 0

    def decays(self, network: Network) -> Array:
        """Each weight's share of the decay."""
        if self.kind != "state-space":
            return np.full(network.size, self.decay * _AFFINE_DECAY)
        shares = np.full(network.size, float(self.decay))
        for function, own in zip(
            (network.rate, network.output), network.split(shares), strict=True
        ):
            function.layer(own).linear[:] *= _AFFINE_DECAY
        return shares


@dataclass(frozen=True)
class Draft:
    """A network, and the initial state (runs, states) of each run that it was trained on."""

    member: TrainedNetwork
    starts: Array


def grown(parent: Draft, design: Design, rng: Generator) -> Draft:
    """A draft of the design, no smaller than the parent, that at first behaves as it does.

    New units and states listen to the old ones, but nothing listens to them yet. A CTRNN grows
    from a linear model, or not at all.
    """
    old = replace(parent.member, delays=np.array(design.delays, dtype=np.int64))
    network = design.network(old.network.outputs)
    if network == old.network:
        return Draft(old, parent.starts)
    n, added = old.network.states, design.states - old.network.states
    mean = np.r_[old.visited.mean(axis=0), np.zeros(added + network.inputs)]
    spread = np.r_[np.maximum(old.visited.std(axis=0), 0.1), np.ones(added + network.inputs)]

    def listeners(count: int) -> Array:
        """Rows over z = [x; u; 1] whose values spread by about one along the parent's run."""
        rows = rng.normal(size=(count, len(mean))) / spread / np.sqrt(len(mean))
        return np.column_stack([rows, rng.uniform(-1, 1, count) - rows @ mean])

    def widened(layer: Layer, units: int) -> Layer:
        linear, inner = (
            np.insert(m, [n] * added, 0.0, axis=1) for m in (layer.linear, layer.inner)
        )
        more = max(units - len(inner), 0)
        outer = np.pad(layer.outer, ((0, 0), (0, more)))
        return Layer(linear, np.vstack([inner, listeners(more)]), outer)

    rate_weights, output_weights = old.network.split(old.weights)
    rate = widened(old.network.rate.layer(rate_weights), design.hidden)
    output = widened(old.network.output.layer(output_weights), design.output_hidden)
    lags = listeners(added)
    lags[:, n : design.states] = -np.eye(added)
    lags *= rng.uniform(0.3, 1.0, (added, 1))
    rate = Layer(
        np.vstack([rate.linear, lags]), rate.inner, np.pad(rate.outer, ((0, added), (0, 0)))
    )
    scale = np.ones(design.states)
    if design.kind == "state-space":
        weights = layer_weights(rate, output) * design.free(network)
    else:
        scale[:n] = _SMALL_SIGNAL
        weights = _as_ctrnn(rate.linear, output.linear, scale)
    initial, visited, starts = (
        np.pad(np.atleast_2d(x), ((0, 0), (0, added))) * scale
        for x in (old.initial_state, old.visited, parent.starts)
    )
    member = replace(
        old, network=network, weights=weights, initial_state=initial[0], visited=visited
    )
    return Draft(member, starts)


def _as_ctrnn(rate: Array, output: Array, scale: Array) -> Array:
    """A CTRNN with unit leaks that matches a linear model while ``v = scale * x`` is small."""
    n = len(rate)
    rate = scale[:, None] * rate
    connections = rate[:, :n] / scale + np.eye(n)
    read_out = np.hstack([output[:, :n] / scale, output[:, n:]])
    return np.append(additive_weights(connections, np.ones(n), rate[:, n:]), read_out)
