"""What single precision costs a model, and what a step of it costs a microcontroller.

The graph runs in float32 and in float64 on the same random inputs, so no compiler is needed. Such
runs are too short for a slow pole to show, so its share is worked out from the linear model.
"""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from tautnet.arrays import Array
from tautnet.equations.graph import Function
from tautnet.equations.numeric import evaluate, jacobians
from tautnet.errors import warn
from tautnet.export import infix
from tautnet.export.description import Description, describe
from tautnet.models.recurrent import RecurrentModel
from tautnet.models.step import Step
from tautnet.models.table import TableModel

# The runs hold each input for these many samples.
_HOLDS = np.repeat([1, 4, 16, 64], 2)
_SAMPLES, _OBSERVED, _ROWS = 256, 128, 1000
# Rounding matters once it passes a tenth of the model's own error. A model without any, such as a
# classifier, is granted this part of its output's spread.
_SHARE, _LEAST_ERROR = 0.1, 1e-4
# An integrator gathers rounding for ever, so it counts as forgetting it after this many samples.
_LONGEST = 1e6


def single_precision(
    model: RecurrentModel | TableModel, descriptions: Sequence[Description]
) -> list[str]:
    """Lines that give the error and the work of each function. It warns of too much error."""
    first, *others = descriptions
    if isinstance(model, TableModel):
        u = model._random_rows(_ROWS)
        exact, rounded = (evaluate(first.function, u, dtype=t)[0] for t in ("float64", "float32"))
        own, error = (
            np.maximum(model.noise, _LEAST_ERROR * exact.std(axis=0)),
            _rms(rounded - exact),
        )
        _check(first, error, own, "the error that it adds to {} is")
        return [f"A prediction: {_cost(first)}", _measured(first, error)]
    step = model._graph()
    scale, u = step.signals.outputs.scale, _random_inputs(step)
    own = scale * np.maximum(np.mean([one.noise for one in step.members], axis=0), _LEAST_ERROR)
    states, exact = _run(step, "float64", u)
    error = _typical(step, exact, _run(step, "float32", u)[1])
    lines = [f"A step: {_cost(first)}", _measured(first, error)]
    gathered = _gathered(step, states, u[-1])
    lines.append(f"Slow poles can gather rounding, up to: {_listed(first, gathered)}.")
    if _check(first, error, own, "the error that it adds to {} is"):
        _check(first, gathered, own, "a pole is so near 1 that rounding can move {} by")
    for observer in others:
        error = _observer_error(model, observer, u[:_OBSERVED], exact[:_OBSERVED])
        lines += [f"The observer: {_cost(observer)}", _measured(observer, error)]
        _check(observer, error, own, "the error that it adds to the observer's {} is")
    return lines


def operations(function: Function) -> Counter[str]:
    """The "arithmetic" of one call, comparisons included, and its "calls" to ``math.h``."""
    count = Counter[str]()
    for node in function.nodes:
        operation, size = node.operation, node.size
        if operation == "call":
            count.update({kind: node.times * n for kind, n in operations(node.data).items()})
        elif operation in ("product", "matmul"):
            inner = node.data[1] if operation == "matmul" else node.operands[0].size
            count["arithmetic"] += 2 * size * inner
        elif operation in (*infix.FUNCTIONS, "power", "softmax"):
            count["calls"] += size
        elif operation not in ("constant", "take", "join"):
            count["arithmetic"] += size * (len(node.operands) ** 2 // 2 if node.data else 1)
    return count


def _cost(description: Description) -> str:
    count = operations(description.function)
    return f"{count['arithmetic']:,} operations and {count['calls']:,} calls to math.h."


def _listed(description: Description, errors: Array) -> str:
    pairs = zip(description.outputs, errors, strict=True)
    return ", ".join(
        infix.printable(f"{error:.2g} {one.unit}".strip()) + f" in {one.name!r}"
        for one, error in pairs
    )


def _measured(description: Description, errors: Array) -> str:
    return f"Its RMS error against float64, on random inputs: {_listed(description, errors)}."


def _check(description: Description, errors: Array, own: Array, cause: str) -> bool:
    """Whether the errors are small enough. If not, warn of the worst."""
    worst = int(np.argmax(errors / own))  # NaN counts as the largest
    if errors[worst] <= _SHARE * own[worst]:
        return True
    warn(
        "single precision is not enough for this model: "
        f"{cause.format(repr(description.outputs[worst].name))} {errors[worst]:.2g}, which is "
        "more than a tenth of the model's own error. Export it in float64"
    )
    return False


def _rms(values: Array) -> Array:
    return np.asarray(np.sqrt(np.mean(values**2, axis=0)))


def _random_inputs(step: Step) -> Array:
    """(samples, runs, inputs) levels within the training range."""
    inputs, runs = step.signals.inputs, np.arange(len(_HOLDS))
    levels = np.random.default_rng(0).normal(size=(_SAMPLES, len(runs), len(inputs.names)))
    held = levels[np.arange(_SAMPLES)[:, None] // _HOLDS, runs]
    return np.asarray(np.clip(inputs.to_user(held), inputs.low, inputs.high))


def _run(step: Step, dtype: str, *signals: Array) -> tuple[Array, Array]:
    """The last states (runs, states), and the outputs (samples, runs, outputs)."""
    state, outputs = np.tile(step.initial, (len(_HOLDS), 1)), []
    for sample in zip(*signals, strict=True):
        state, y, *_ = evaluate(step.function, state, *sample, dtype=dtype)
        outputs.append(y)
    return state, np.array(outputs)


def _typical(step: Step, exact: Array, rounded: Array) -> Array:
    """The median run's RMS error, as long as the model keeps near the outputs that it knows."""
    outputs = step.signals.outputs
    with np.errstate(all="ignore"):
        off = np.abs(exact - (outputs.low + outputs.high) / 2)
        far = 2 * (outputs.high - outputs.low) + outputs.scale
        near = np.asarray((off <= far).all(axis=2, keepdims=True))
        near[0] = True
        squares = np.sum((rounded - exact) ** 2, axis=0, where=near)
        return np.asarray(np.sqrt(np.median(squares / near.sum(axis=0), axis=0)))


def _gathered(step: Step, states: Array, u: Array) -> Array:
    """How far the outputs move if each substep loses half of every state's last digit.

    That is what happens once a slow state's change in a substep is too small to register.
    """
    moves = []
    for x, inputs in zip(states, u, strict=True):
        (a, _), (c, _) = jacobians(step.function, x, inputs)
        if np.isfinite(a).all() and np.abs(x).max() < np.finfo(np.float32).max:
            gains = np.linalg.solve((1 + 1 / _LONGEST) * np.eye(len(x)) - a.T, c.T).T
            lost = step.timing.substeps * np.finfo(np.float32).eps / 2 * np.abs(x)
            moves.append(np.abs(gains) @ lost)
    return np.asarray(np.median(moves or [np.full(len(c), np.inf)], axis=0))


def _observer_error(model: RecurrentModel, rounded: Description, u: Array, y: Array) -> Array:
    """On the free run's outputs with noise, once the observer has had some samples to settle."""
    exact = describe(model, observer=True).step
    assert exact
    assert rounded.step
    noise = exact.signals.outputs.scale * exact.members[0].noise
    y = y + noise * np.random.default_rng(1).normal(size=y.shape)
    runs = _run(exact, "float64", u, y)[1], _run(rounded.step, "float32", u, y)[1]
    return _typical(exact, *(one[len(u) // 2 :] for one in runs))
