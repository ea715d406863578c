"""The multilayer perceptron as an arithmetic graph: its outputs, and their variance."""

from collections.abc import Callable, Sequence

import numpy as np

from tautnet.arrays import Array
from tautnet.equations.graph import Node, affine, argument, constant, entrywise, function, join
from tautnet.networks.mlp import MLP

# Each activation, and its slope as a function of its own value.
_ACTIVATIONS: dict[str, tuple[Callable[[Node], Node], Callable[[Node], Node | float]]] = {
    "tanh": (lambda z: entrywise("tanh", z), lambda h: entrywise("subtract", 1.0, h * h)),
    "logistic": (lambda z: 0.5 * entrywise("tanh", 0.5 * z) + 0.5, lambda h: h - h * h),
    "relu": (
        lambda z: entrywise("relu", z),
        lambda h: entrywise("subtract", 1.0, entrywise("equal", h, 0.0)),
    ),
    "identity": (lambda z: z, lambda _: 1.0),
}


def layer_values(network: MLP, weights: Array, x: Node, prefix: str) -> list[Node]:
    """The values of every layer, from the inputs ``x`` to the outputs."""
    *hidden, (matrix, bias) = network.layers(weights)
    activation, _ = _ACTIVATIONS[network.activation]
    values = [x]
    for depth, (inner, shift) in enumerate(hidden, start=1):
        drive = affine(f"{prefix}layer{depth}", inner, values[-1], shift)
        values.append(activation(drive).named(f"{prefix}h{depth}_"))
    return [*values, affine(f"{prefix}output", matrix, values[-1], bias).named(f"{prefix}z")]


def output_variance(
    network: MLP, weights: Array, root: Array, values: Sequence[Node], prefix: str
) -> Node:
    """Each output's variance if the weights' covariance is root' root, given ``layer_values``.

    It is |root g|^2, with g the output's gradient by the weights, found by backpropagation.
    """
    *sources, z = values
    seed = argument("seed", z.size)
    layers = [argument(f"h{depth}", source.size) for depth, source in enumerate(sources)]
    _, slope = _ACTIVATIONS[network.activation]
    places = network.layers(np.arange(network.size, dtype=np.float64))
    delta, parts, order = seed, [], []
    for depth, (matrix, _) in reversed(list(enumerate(network.layers(weights)))):
        units, inputs = np.indices(matrix.shape).reshape(2, -1)
        parts += [delta[units] * layers[depth][inputs], delta]
        order += [place.ravel().astype(np.int64) for place in places[depth]]
        if depth:
            back = affine(f"{prefix}back{depth}", matrix.T, delta)
            delta = (back * slope(layers[depth])).named(f"{prefix}delta{depth}_")
    gradient = join(*parts).named(f"{prefix}g")
    spread = affine(f"{prefix}root", root[:, np.concatenate(order)], gradient).named(f"{prefix}r")
    total = affine(f"{prefix}sum", np.ones((1, network.size)), spread * spread)
    summary = "The variance that uncertain weights give the output that seed picks."
    variance = function(f"{prefix}variance", [seed, *layers], total, summary)
    # Adding 0 z gives a seed one row for each of z's, where an export takes many rows at once.
    seeds = (0.0 * z + constant("pick", row) for row in np.eye(z.size))
    return join(*(variance(one, *sources) for one in seeds))
