"""One row of a table model, as a graph: ``u -> y`` in the user's units.

A text column is one number, its category's position. A classifier gives probabilities.
"""

from collections.abc import Callable
from itertools import groupby

import numpy as np

from tautnet.arrays import Array
from tautnet.equations.graph import (
    Function,
    Node,
    affine,
    argument,
    constant,
    entrywise,
    join,
    middle,
)
from tautnet.models.table import TableModel

_ACTIVATIONS: dict[str, Callable[[Node], Node]] = {
    "tanh": lambda z: entrywise("tanh", z),
    "logistic": lambda z: 0.5 * entrywise("tanh", 0.5 * z) + 0.5,
    "relu": lambda z: entrywise("relu", z),
    "identity": lambda z: z,
}


def _features(model: TableModel, u: Node) -> Node:
    """The scaled features. Those of a missing value or an unknown category are 0, the mean."""
    parts: list[Node] = []

    def scaled(name: str, values: Node) -> Node:
        entries = sum(part.size for part in parts) + np.arange(values.size)
        offset = constant(f"{name}_offset", model._input_scaling.mean[entries])
        return (values - offset) / constant(f"{name}_scale", model._input_scaling.scale[entries])

    for is_text, run in groupby(range(u.size), lambda k: bool(model.inputs[k].categories)):
        if not is_text:
            parts.append(entrywise("fill", scaled("u", u[list(run)]), 0.0))
            continue
        for k in run:
            width = model.inputs[k].width
            flags = entrywise("equal", u[[k]], constant("codes", range(width))).named(f"is{k + 1}_")
            parts.append(scaled("flag", flags) * affine("known", np.ones((1, width)), flags))
    return join(*parts).named("v")


def _member(model: TableModel, weights: Array, values: Node, prefix: str) -> Node:
    *hidden, (matrix, bias) = model._network.layers(weights)
    activation = _ACTIVATIONS[model._network.activation]
    for depth, (inner, shift) in enumerate(hidden, start=1):
        drive = affine(f"{prefix}layer{depth}", inner, values, shift)
        values = activation(drive).named(f"{prefix}h{depth}_")
    values = affine(f"{prefix}output", matrix, values, bias).named(f"{prefix}z")
    return entrywise("softmax", values).named(f"{prefix}p") if model.classes else values


def model_row(model: TableModel) -> Function:
    """The function that repeats ``predict``, or a classifier's ``predict_proba``."""
    u = argument("u", len(model.inputs))
    v = _features(model, u)
    several = len(model._weights) > 1
    members = [
        _member(model, weights, v, f"member{number}_" * several)
        for number, weights in enumerate(model._weights, start=1)
    ]
    y = middle(members, cut=0)
    if not model.classes:
        scaling = model._output_scaling
        y = y * constant("y_scale", scaling.scale) + constant("y_offset", scaling.mean)
    return Function("predict", (u,), (y,))
