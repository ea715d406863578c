"""What a search can vary."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from tautnet.arrays import Array, Indices
from tautnet.identify.process.form import ProcessModel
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
        process: If given, it is this process model.
        slow: Whether it grew from a linear model that held inputs take far from its record, or
            nearly.
        doubted: Whether it has a feedthrough that the regression could not show.
    """

    network: Network
    delays: tuple[int, ...]
    decay: float
    innovation: bool = False
    sparsity: Sparsity = Sparsity()  # noqa: RUF009
    lags: int = 0
    unstable: bool = False
    process: ProcessModel | None = None
    slow: bool = False
    doubted: bool = False

    @property
    def regressed(self) -> bool:
        """Whether it has a method of its own, which leaves the trainer nothing to do."""
        return bool(self.lags or self.process)

    @property
    def plain(self) -> "Structure":
        """The same network, for the trainer."""
        return replace(self, lags=0, process=None)

    @property
    def may_be_unstable(self) -> bool:
        """Whether it could predict an unstable plant, which takes a gain on the plant's states."""
        return self.innovation and not self.sparsity.disturbances

    @property
    def may_go_far(self) -> bool:
        """Whether it may leave its record far behind.

        No record shows that of a tanh unit on a state. One on an input has seen its whole range.
        """
        linear_dynamics = self.network.linear or self.sparsity.units == "one input"
        return linear_dynamics or self.slow or not self.settles

    @property
    def settles(self) -> bool:
        """Whether it is meant to come to rest under held inputs."""
        return not (self.unstable or self.sparsity.integrators)

    @property
    def can_grow(self) -> bool:
        """Whether others may start from it. Many states that only remember would be too dear."""
        states = self.network.states - self.sparsity.disturbances
        return not self.regressed or states <= (4 if self.lags else 8)

    @cached_property
    def trained(self) -> Indices:
        """The positions of the trained weights, the gain's among them. The others are zero."""
        n, p, own = self.network.states, self.network.outputs, self.sparsity.disturbances
        if self.process:
            return np.arange(self.network.size + n * p)
        gain = np.full((n, p), self.innovation and not own)
        gain[n - own :] = np.arange(own)[:, None] % p == np.arange(p)
        return np.flatnonzero(np.append(self.network.free(self.sparsity), gain))

    @property
    def parameters(self) -> int:
        """How many numbers are fitted. An ARX model has far fewer than its network has weights."""
        if self.process:
            return sum(sum(one.fitted) for one in self.process.outputs)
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
