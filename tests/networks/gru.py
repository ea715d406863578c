"""A new kind of network in one file: a gated recurrent unit, as CONTRIBUTING.md describes."""

from dataclasses import dataclass

import numpy as np

from tautnet.equations.graph import dense, entrywise, join
from tautnet.networks.catalog import register
from tautnet.networks.family import Family
from tautnet.networks.network import Network


def gate(drive):
    return 0.5 * entrywise("tanh", 0.5 * drive) + 0.5


@register
@dataclass(frozen=True)
class GRU(Network):
    """``dx/dt = update * (tanh(W [reset * x; v]) - x)``, with an affine read-out."""

    kind = "gru"

    def matrices(self):
        """The weights' positions: update, reset, candidate and read-out, each over [x; v; 1]."""
        n, width = self.states, self.states + self.inputs + 1
        rows = np.arange((3 * n + self.outputs) * width).reshape(-1, width)
        return np.split(rows, [n, 2 * n, 3 * n])

    def graph(self, x, v):
        def layer(name, matrix, state):
            return dense(name, matrix[:, :-1], join(state, v), matrix[:, -1])

        update, reset, candidate, read_out = self.matrices()
        kept = gate(layer("reset", reset, x)) * x
        target = entrywise("tanh", layer("candidate", candidate, kept))
        return gate(layer("update", update, x)) * (target - x), layer("output", read_out, x)


class GRUs(Family):
    def first(self, linear, sparsity):
        return [(GRU(linear.states, linear.inputs, linear.outputs), sparsity)]

    def inherit(self, parent, weights, visited, child, sparsity, rng):
        """With both gates half open and small states, it is its linear parent."""
        rate, output = (layer.linear for layer in parent.layers(weights))
        n, small, own = parent.states, 0.2, np.zeros(child.size)
        _, _, candidate, read_out = child.matrices()
        own[candidate] = np.hstack([4 * rate[:, :n] + 2 * np.eye(n), 2 * small * rate[:, n:]])
        own[read_out] = np.hstack([output[:, :n] / small, output[:, n:]])
        return own, small * np.eye(n)
