"""The kind of network that a user's equations describe.

Its weights are the parameters in the user's units, then the learnt functions' weights, and then
numbers that no solver moves: how signals, states and the functions' arguments are scaled.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from tautnet.arrays import Array, Indices
from tautnet.equations.entries import LearntFunction
from tautnet.equations.expressions import NUMBER, Expression, Lowering, larger, smaller
from tautnet.equations.graph import (
    Function,
    Node,
    argument,
    bind,
    constant,
    dense,
    entrywise,
    join,
    weights,
)
from tautnet.equations.numeric import evaluate, side_by_side
from tautnet.equations.specification import TIME, Specification
from tautnet.errors import InputError
from tautnet.networks.network import Network

_ZERO = Expression(NUMBER, value=0.0)
_PLOTTED = 101
# A report lists the pairs of parameters that are correlated by more than this.
_CORRELATED = 0.9


class Layers(NamedTuple):
    """The positions of a learnt function's weights. It sees ``(arguments - centre) / width``."""

    inner: Indices
    inner_bias: Indices
    outer: Indices
    outer_bias: Indices
    centre: Indices
    width: Indices


class Positions:
    """Where each of the weights lies.

    Attributes:
        learnt: The weights of all learnt functions, without their centres and widths.
        offsets: With ``scales``, the outputs' scaling.
        units: What 1 in each of the network's states stands for.
        substep: The scheme's step, in the user's unit of time.
    """

    def __init__(self, equations: Specification) -> None:
        self.size = 0
        self.parameters = self.take(len(equations.parameters))
        self.layers = {
            name: Layers(
                self.take(one.hidden, one.arguments), self.take(one.hidden),
                self.take(1, one.hidden), self.take(1),
                self.take(one.arguments), self.take(one.arguments),
            )
            for name, one in equations.networks.items()
        }  # fmt: skip
        learnt = [part.ravel() for layers in self.layers.values() for part in layers[:4]]
        self.learnt = np.concatenate([self.take(0), *learnt])
        self.offsets, self.scales = (self.take(len(equations.outputs)) for _ in range(2))
        self.units = self.take(len(equations.states) + equations.timed)
        self.substep = self.take(1)

    def take(self, *shape: int) -> Indices:
        """The next free positions."""
        first, self.size = self.size, self.size + int(np.prod(shape))
        return np.arange(first, self.size).reshape(shape)


class Conditions(NamedTuple):
    """The noise that parameters alone decide, in the user's units. It is 0 where none is given."""

    initial_sd: Array
    process_noise: Array
    measurement_noise: Array


@dataclass(frozen=True)
class EquationNetwork(Network):
    """Equations with a ``next`` are Euler's rate over one sample, which is their unit of time.

    Attributes:
        equations: A ``Specification``, or its text.
        covariance: Of the parameters that all records share. NaN marks the undetermined.
        estimates: By name, the fitted and the derived ones: value, standard error and unit.
        controlled: Whether a free run has error control, and starts as the record says.
        unstepped: Why no fixed step can follow them, if none can.
    """

    kind: ClassVar[str] = "equations"

    equations: Specification
    covariance: Any = field(default=None, compare=False)
    estimates: Any = field(default=None, compare=False)
    controlled: bool = False
    unstepped: str = ""

    def __post_init__(self) -> None:
        if not isinstance(self.equations, Specification):
            object.__setattr__(self, "equations", Specification(json.loads(self.equations)))
        if (self.states, self.inputs, self.outputs) != _counts(self.equations):
            raise InputError("the equations do not have the model's states, inputs and outputs")
        if self.covariance is not None:
            shape = (len(self.equations.parameters),) * 2
            object.__setattr__(self, "covariance", np.array(self.covariance, float).reshape(shape))
        if self.estimates is not None:
            checked = {
                name: (float(value), np.inf if error is None else float(error), str(unit))
                for name, (value, error, unit) in dict(self.estimates).items()
            }
            object.__setattr__(self, "estimates", checked)

    @classmethod
    def of(cls, equations: Specification, covariance: Array | None = None) -> Self:
        return cls(*_counts(equations), equations, covariance)

    def __str__(self) -> str:
        parts = self.equations
        functions = f" and the learnt {', '.join(parts.networks)}" * bool(parts.networks)
        counts = f"{len(parts.states)} states, {len(parts.parameters)} parameters"
        return f"equations of {counts}{functions}"

    @property
    def deviations(self) -> Array:
        """Those of the parameters that the records determine."""
        if self.covariance is None:
            return super().deviations
        known = np.flatnonzero(self.covariance.diagonal() > 0)
        own = self.covariance[known[:, None], known]
        variances, axes = np.linalg.eigh(correlations(own))
        rows = np.zeros((len(known), self.size))
        rows[:, known] = (axes * np.sqrt(np.abs(variances))).T * np.sqrt(own.diagonal())
        return rows

    @property
    def sizes(self) -> dict[str, Any]:
        text, rows = self.equations.text, self.covariance
        if rows is not None:
            rows = [[one if np.isfinite(one) else None for one in row] for row in rows.tolist()]
        sizes = {"kind": self.kind, "states": self.states, "equations": text, "covariance": rows}
        if self.estimates is None:
            return sizes
        estimates = {
            name: [value, error if error < np.inf else None, unit]
            for name, (value, error, unit) in self.estimates.items()
            if np.isfinite(value)
        }
        return sizes | {
            "estimates": estimates,
            "controlled": self.controlled,
            "unstepped": self.unstepped,
        }

    def knows(self, label: str) -> bool:
        """Whether the record with this label has fitted parameters of its own."""
        return any(name.endswith(f"[{label}]") for name in self.estimates or ())

    def weights_for(self, weights: Array, label: str) -> Array:
        """With that record's own parameters."""
        names, own = [*self.equations.parameters], weights.copy()
        for k in self.equations.each:
            own[k] = (self.estimates or {}).get(f"{names[k]}[{label}]", [own[k]])[0]
        return own

    @cached_property
    def layout(self) -> Positions:
        return Positions(self.equations)

    @cached_property
    def size(self) -> int:
        return self.layout.size

    @property
    def clock(self) -> int | None:
        """The state that counts the time."""
        return self.states - 1 if self.equations.timed else None

    @property
    def stated(self) -> NDArray[np.bool_]:
        """(states,) whether the file gives the state's first value as an exact number."""
        pairs = zip(self.per_state("initial"), self.per_state("initial_sd"), strict=True)
        uses = self.equations.uses
        return np.array([bool(x and not uses(x) and sd in (None, _ZERO)) for x, sd in pairs])

    @cached_property
    def limits(self) -> Array:
        """(2, states) the states' lower and upper bounds, in the user's units."""
        bounds = [(one.low, one.high) for one in self.equations.states.values()]
        return np.array(bounds + [(-np.inf, np.inf)] * self.equations.timed).T

    def graph(self, x: Node, v: Node) -> tuple[Node, Node]:
        equations, layout = self.equations, self.layout
        states, lower = self.lowering(x, v)
        substep, rates = weights("substep", layout.substep), []
        for k, state in enumerate(equations.states.values()):
            rate = lower(state.law) - states[[k]] if equations.discrete else lower(state.law)
            # No step can cross a bound at these rates, and they keep the cost continuous.
            for bound, keep in ((state.low, larger), (state.high, smaller)):
                if np.isfinite(bound):
                    gap = bound - states[[k]]
                    rate = keep(rate, gap if equations.discrete else gap / substep)
            rates.append(rate)
        rate = join(*rates, *self.ticking) / weights("units", layout.units)
        return rate, self.scaled_outputs(lower)

    @property
    def ticking(self) -> list[Node]:
        """The clock's rate, if there is one."""
        step = weights("substep", self.layout.substep)
        return [step if self.equations.discrete else constant("", 1.0)] * self.equations.timed

    def scaled_outputs(self, lower: Lowering) -> Node:
        values, layout = (one.value for one in self.equations.outputs.values()), self.layout
        offsets, scales = weights("offsets", layout.offsets), weights("scales", layout.scales)
        return (join(*map(lower, values)) - offsets) / scales

    def unscaled(self, x: Node) -> tuple[Node, Node]:
        """The parameters and the states, in the user's units."""
        units = weights("units", self.layout.units)
        return weights("parameters", self.layout.parameters), x * units

    def lowering(
        self, x: Node, v: Node, calls: dict[str, list[Node]] | None = None
    ) -> tuple[Node, Lowering]:
        """The states in the user's units, and what builds expressions. It notes the ``calls``."""
        equations, (parameters, states) = self.equations, self.unscaled(x)
        names = _entries(equations.parameters, parameters) | _entries(equations.inputs, v)
        names |= _entries([*equations.states, *[TIME] * equations.timed], states)
        for name, state in equations.states.items():
            for bound, keep in ((state.low, larger), (state.high, smaller)):
                if np.isfinite(bound):
                    names[name] = keep(names[name], bound)

        def call(name: str, *arguments: Node) -> Node:
            joined = join(*arguments)
            if calls is not None:
                calls.setdefault(name, []).append(joined)
            return self._learnt(name, joined)

        networks = {name: partial(call, name) for name in equations.networks}
        return states, Lowering(names, equations.definitions, networks)

    def _learnt(self, name: str, arguments: Node) -> Node:
        own: LearntFunction = self.equations.networks[name]
        layers = self.layout.layers[name]
        # The user's own name might mean something else in an export's language.
        label = f"function{list(self.equations.networks).index(name) + 1}"
        centre, width = (weights(f"{label}_{n}", getattr(layers, n)) for n in ("centre", "width"))
        sums = dense(
            f"{label}_inner", layers.inner, (arguments - centre) / width, layers.inner_bias
        )
        hidden = entrywise("tanh", sums).named(f"{label}_hidden")
        return (
            dense(f"{label}_outer", layers.outer, hidden, layers.outer_bias) * own.scale + own.start
        )

    def conditions(self, parameters: Array) -> Conditions:
        """The conditions (count, entries) of some sets of parameters (count, parameters)."""
        values, n = side_by_side(self._conditions, parameters), self.states
        return Conditions(values[:, :n], values[:, n : 2 * n], values[:, 2 * n :])

    @cached_property
    def _conditions(self) -> Function:
        parameters = argument("parameters", len(self.equations.parameters))
        wanted = [*self.per_state("initial_sd"), *self.per_state("noise")]
        steady = self.equations.steady_noise
        wanted += [one.noise if steady else None for one in self.equations.outputs.values()]
        return Function("conditions", (parameters,), self.of_parameters(parameters, wanted))

    def initial(self, parameters: Array, inputs: Array) -> Array:
        """(..., states) from parameters (..., count) and records' first inputs (records, count)."""
        return side_by_side(self._initial, parameters, inputs)

    @cached_property
    def _initial(self) -> Function:
        given = argument("parameters", len(self.equations.parameters)), argument("v", self.inputs)
        inputs = _entries(self.equations.inputs, given[1])
        return Function("", given, self.of_parameters(given[0], self.per_state("initial"), inputs))

    def reported(self, parameters: Array) -> Array:
        """(..., quantities) those of ``[report]``."""
        given, wanted = argument("", parameters.shape[-1]), [*self.equations.report.values()]
        return side_by_side(Function("", (given,), self.of_parameters(given, wanted)), parameters)

    def of_parameters(
        self,
        parameters: Node,
        expressions: Sequence[Expression | None],
        others: Mapping[str, Node] | None = None,
    ) -> tuple[Node, ...]:
        """Expressions that depend on parameters and these other names only. None counts as zero."""
        names = _entries(self.equations.parameters, parameters) | dict(others or {})
        lower = Lowering(names, self.equations.definitions, {})
        return tuple(lower(one or _ZERO) for one in expressions)

    def per_state(self, key: str) -> list[Expression | None]:
        """Each state's expression of this name. The clock has none."""
        given = [getattr(state, key) for state in self.equations.states.values()]
        return given + [None] * self.equations.timed

    def sides(self, values: Array, x: Array, v: Array) -> tuple[list[Array], dict[str, Array]]:
        """Along a run: each state's law and output's value, and each function's arguments."""
        given, calls = (argument("x", self.states), argument("v", self.inputs)), dict[str, Any]()
        lower = self.lowering(*given, calls)[1]

        def along(nodes: list[Node]) -> list[Array]:
            results = evaluate(bind(Function("", given, tuple(nodes)), values), x, v)
            return [np.atleast_2d(result) for result in results]

        sides = along([lower(side) for side in self.equations.sides.values()])
        return sides, {name: np.vstack(along(nodes)) for name, nodes in calls.items()}

    def shown(self, weights: Array, time_scale: float) -> Array:
        return weights[np.r_[self.layout.parameters, self.layout.learnt]]

    def named_states(self, weights: Array, x: Array) -> dict[str, Array]:
        """A run's states (samples, states) by name, in the user's units."""
        states = np.clip(x * weights[self.layout.units], *self.limits)
        return dict(zip(self.equations.states, states.T, strict=False))

    def state_labels(self, weights: Array) -> list[str]:
        """What each of the network's states holds."""
        names = [*self.equations.states, *[TIME] * self.equations.timed]
        pairs = zip(names, weights[self.layout.units].tolist(), strict=True)
        return [name + f" / {unit!r}" * (unit != 1) for name, unit in pairs]

    def report(self, weights: Array) -> tuple[list[Any], list[Any]]:
        """Tables (title, caption, header, rows), and curves (title, x label, y label, x, y)."""
        curves = [
            self._curve(weights, name, k)
            for name, own in self.equations.networks.items()
            for k in range(own.arguments)
        ]
        return self._tables(weights), curves

    def _tables(self, values: Array) -> list[Any]:
        content, equations = json.loads(self.equations.text), self.equations
        rows = [[name, str(text)] for name, text in content.get("define", {}).items()]
        for section in ("states", "outputs"):
            for name, entry in content.get(section, {}).items():
                rows += [[f"{name}: {key}", str(text)] for key, text in entry.items()]
        tables = [("Equations", "As the model holds them.", ["name", "expression"], rows)]
        if self.covariance is None:
            return tables
        errors, names = np.sqrt(np.diag(self.covariance)), [*equations.parameters]
        units = (own.unit for own in equations.parameters.values())
        shared = zip(names, zip(values, errors, units, strict=False), strict=True)
        rows = [
            [name, f"{value:.6g}", standard_error(error), unit]
            for name, (value, error, unit) in (self.estimates or dict(shared)).items()
        ]
        both = (
            (["parameter", "value", "standard error", "unit"], rows),
            strong_correlations(names, correlations(self.covariance)),
        )
        captions = {
            "Parameters": "About 95% of the time, the truth is within two standard errors.",
            "Correlations": "The record shows a combination of each pair better than either alone.",
        }
        pairs = zip(captions.items(), both, strict=True)
        return [(*heading, *table) for heading, table in pairs if table[1]] + tables

    def _curve(self, values: Array, name: str, k: int) -> tuple[str, str, str, Array, Array]:
        """A learnt function along one argument's training range, with the others at mid-range."""
        layers = self.layout.layers[name]
        points = np.tile(values[layers.centre], (_PLOTTED, 1))
        points[:, k] += values[layers.width[k]] * np.linspace(-1, 1, _PLOTTED)
        given = argument("z", len(layers.centre))
        y = evaluate(bind(Function("", (given,), (self._learnt(name, given),)), values), points)[0]
        others = ", with its other arguments at mid-range" * (len(layers.centre) > 1)
        label = self.equations.argument_names(name)[k]
        return f"The learnt function {name}{others}", label, name, points[:, k], y[:, 0]


def correlations(covariance: Array) -> Array:
    """The correlation matrix. NaN stays NaN."""
    errors = np.sqrt(np.diag(covariance))
    with np.errstate(all="ignore"):
        return np.asarray(covariance / errors / errors[:, None])


def standard_error(error: float) -> str:
    return f"{error:.2g}" if error < np.inf else "undetermined"


def strong_correlations(names: list[str], matrix: Array) -> tuple[list[str], list[list[str]]]:
    """A table's header and rows."""
    strong = np.argwhere(np.triu(np.abs(matrix) > _CORRELATED, 1))
    pairs = [[names[a], names[b], f"{matrix[a, b]:.3f}"] for a, b in strong]
    return ["parameter", "with", "correlation"], pairs


def _counts(equations: Specification) -> tuple[int, int, int]:
    return len(equations.states) + equations.timed, len(equations.inputs), len(equations.outputs)


def _entries(names: Any, vector: Node) -> dict[str, Node]:
    return {name: vector[[k]] for k, name in enumerate(names)}
