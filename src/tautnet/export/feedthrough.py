"""Which inputs each output depends on within one sample."""

from collections import defaultdict
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tautnet.equations.graph import Node, interpret
from tautnet.export.description import Description

Reach = NDArray[np.bool_]  # (a vector's entries, inputs): whether the input affects the entry
_ENTRYWISE = "add subtract multiply divide power equal less where fill middle"
_ENTRYWISE += " tanh relu sqrt exp log sin cos"


def feedthrough(description: Description) -> Reach:
    """(outputs, inputs) False where the graph has no path, or only one through zero weights."""
    inputs = len(description.inputs)

    def none(size: int) -> Reach:
        return np.zeros((size, inputs), bool)

    def entrywise(node: Node, *operands: Reach) -> Reach:
        return reduce(np.logical_or, operands, none(node.size))

    def mixing(node: Node, *operands: Reach) -> Reach:
        return entrywise(node, *(np.any(one, axis=0, keepdims=True) for one in operands))

    rules: dict[str, Any] = defaultdict(
        lambda: mixing, dict.fromkeys(_ENTRYWISE.split(), entrywise)
    )
    rules["product"] = lambda node, vector: (node.data[1] != 0) @ vector
    rules["take"] = lambda node, vector: vector[node.data]
    rules["join"] = lambda _, *parts: np.vstack(parts)
    arguments = [
        np.eye(inputs, dtype=bool) if name == "u" else none(size)
        for name, size in description.arguments.items()
    ]
    return interpret(description.function, arguments, rules)[-1]
