"""A model as a python-control system."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tautnet.arrays import Array
from tautnet.equations.numeric import evaluate
from tautnet.errors import import_extra
from tautnet.export.description import describe, distinct
from tautnet.models.operating_point import Linearization


def to_control(model: Any) -> Any:
    """A ``control.NonlinearIOSystem`` in discrete time, at the model's step.

    Start it from ``initial_state(model)``. A table model gives a system without states.
    Signals keep their names, with an underscore for each full stop, which python-control reserves.

    Args:
        model: Any model, or a fitted estimator. A ``Linearization`` gives a ``control.StateSpace``.
    """
    control = import_extra("control", "export")
    if isinstance(model, Linearization):
        named = _signals(model.inputs, model.outputs) if model.outputs else {}
        return control.ss(model.A, model.B, model.C, model.D, model.step, **named)
    description = describe(model)
    function, step = description.function, description.step
    signals = _signals(
        *([one.name for one in side] for side in (description.inputs, description.outputs))
    )

    def update(_t: float, x: Array, u: Array, _parameters: object) -> Array:
        return evaluate(function, *_vectors(x, u))[0]

    def output(_t: float, x: Array, u: Array, _parameters: object) -> Array:
        return evaluate(function, *(_vectors(x, u) if step else _vectors(u)))[-1]

    if step is None:
        return control.nlsys(None, output, **signals)
    return control.nlsys(update, output, states=len(step.initial), dt=step.interval, **signals)


def _vectors(*values: Any) -> list[Array]:
    return [np.asarray(value, dtype=np.float64).ravel() for value in values]


def _signals(inputs: Sequence[str], outputs: Sequence[str]) -> dict[str, list[str]]:
    sides = {"inputs": inputs, "outputs": outputs}
    return {side: distinct(name.replace(".", "_") for name in sides[side]) for side in sides}
