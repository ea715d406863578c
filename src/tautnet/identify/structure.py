"""What a search can vary."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tautnet.arrays import Array, Indices
from tautnet.networks.network import Network, Sparsity
from tautnet.training.objective import Prior


@dataclass(frozen=True)
class Structure:
    """A network, and how to train it.

    Attributes:
        delays: Each input's dead time in samples.
        decay: The weights' prior precision, in units of the error's variance.
        innovation: Whether a gain on the measured outputs is trained too, so that the errors are
            those of a one-step forecast and not of a free run.
        lags: If not zero, it is an ARX model of this order.
        unstable: Whether it may keep modes that do not decay.
    """

    network: Network
    delays: tuple[int, ...]
    decay: float
    innovation: bool = False
    sparsity: Sparsity = Sparsity()  # noqa: RUF009
    lags: int = 0
    unstable: bool = False

    @property
    def settles(self) -> bool:
        """Whether it is meant to come to rest under held inputs."""
        return not (self.unstable or self.sparsity.integrators)

    @property
    def can_grow(self) -> bool:
        """Whether others may start from it. A large ARX model has too many states for that."""
        return not self.lags or self.network.states <= 4

    @cached_property
    def trained(self) -> Indices:
        """The positions of the trained weights, the gain's among them. The others are zero."""
        gain = np.full(self.network.states * self.network.outputs, self.innovation)
        return np.flatnonzero(np.concatenate([self.network.free(self.sparsity), gain]))

    @property
    def parameters(self) -> int:
        """How many numbers are fitted. An ARX model has far fewer than its network has weights."""
        inputs, outputs = self.network.inputs, self.network.outputs
        arx = outputs * (self.lags * (inputs + outputs) + inputs + 1)
        return arx if self.lags else len(self.trained)

    @property
    def prior(self) -> Prior:
        """That of the weights. A gain has as little decay as any of them."""
        shares, network = self.network.decays, self.network
        gain = np.full(network.states * network.outputs, shares.min())
        return Prior(self.decay * np.append(shares, gain))

    def masked(self, weights: Array) -> Array:
        """Weights and gain, with zeros for those that are not trained."""
        kept = np.zeros_like(weights)
        kept[self.trained] = weights[self.trained]
        return kept
