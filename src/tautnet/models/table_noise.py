"""How a regressor's noise varies from row to row."""

from dataclasses import dataclass

import numpy as np

from tautnet.arrays import Array
from tautnet.equations.graph import Node, entrywise, join
from tautnet.networks.mlp import MLP
from tautnet.networks.mlp_graph import layer_values


@dataclass(frozen=True)
class NoiseShape:
    """A network from the scaled inputs and predictions to log(variance / mean variance)."""

    network: MLP
    weights: Array

    def factors(self, x: Array, predicted: Array) -> Array:
        """Return the noise's variance over its mean, (rows, outputs)."""
        return np.exp(self.network.outputs(self.weights, np.hstack([x, predicted])))

    def graph(self, x: Node, predicted: Node) -> Node:
        """``factors`` for one row."""
        layers = layer_values(self.network, self.weights, join(x, predicted), "noise_")
        return entrywise("exp", layers[-1])
