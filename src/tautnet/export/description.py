"""What every export starts from: a model's function, and the words that go with it."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from tautnet import __version__
from tautnet.equations.graph import Function
from tautnet.errors import InputError
from tautnet.export.infix import printable
from tautnet.models.fit import Fit
from tautnet.models.observer_step import observer_step
from tautnet.models.recurrent import RecurrentModel
from tautnet.models.step import Step
from tautnet.models.table import TableModel
from tautnet.models.table_columns import Variable


@dataclass(frozen=True)
class Description:
    """A model as the exports see it.

    Attributes:
        function: One sample, or one row.
        arguments: Its arguments' names and sizes: x and u; z, u and y for an observer; or u alone.
        results: Its results' names and sizes.
        notes: Lines that say what the model is. Each is one line of printable text.
        step: A recurrent model's state, and None for a table model.
    """

    function: Function
    arguments: dict[str, int]
    results: dict[str, int]
    inputs: tuple[Variable, ...]
    outputs: tuple[Variable, ...]
    notes: tuple[str, ...]
    step: Step | None = None

    def legend(self, pattern: str, first: int) -> list[str]:
        """A line for each input and output, with its letter and position put into ``pattern``."""
        return [
            f"{pattern.format(letter, position)}  {_quoted(variable)}"
            for letter, variables in (("u", self.inputs), ("y", self.outputs))
            for position, variable in enumerate(variables, start=first)
        ]


def _quoted(variable: Variable) -> str:
    """One line of printable text that ends in no backslash, whatever the name holds."""
    unit = f" in {variable.unit!r}" if variable.unit else ""
    return f"{variable.name!r}{unit}" + (f": {codes(variable)}" if variable.categories else "")


def codes(variable: Variable) -> str:
    """Which number stands for each category."""
    return ", ".join(f"{code} for {label!r}" for code, label in enumerate(variable.labels))


def distinct(names: Iterable[str]) -> list[str]:
    """The names, with underscores after any that would repeat an earlier one."""
    found: list[str] = []
    for name in names:
        while name in found:
            name += "_"
        found.append(name)
    return found


def as_model(given: Any) -> RecurrentModel | TableModel:
    """The model itself, or the one that a ``Fit`` or a fitted estimator holds."""
    model = given.model if isinstance(given, Fit) else getattr(given, "model_", given)
    if not isinstance(model, RecurrentModel | TableModel):
        raise InputError(
            "expected a tautnet model, a Fit, or a fitted MLPRegressor or MLPClassifier, "
            f"not this {type(given).__name__}"
        )
    return model


def describe(
    given: Any,
    *,
    observer: bool = False,
    std: bool = False,
    interval: bool = False,
    dtype: str = "float64",
) -> Description:
    """Describe any kind of model, or its observer for arithmetic in ``dtype``."""
    model = as_model(given)
    if interval and not observer:
        raise InputError("only an observer has an interval to export")
    origin = f"Exported by tautnet {__version__}. Inputs and outputs are in the user's own units."
    if isinstance(model, TableModel):
        if observer:
            raise InputError("a table model has no state, and so no observer")
        return _describe_table(model, origin, std)
    if std:
        raise InputError("only a table model has a standard deviation to export")
    inputs, outputs = (
        tuple(Variable(name, model.units.get(name, "")) for name in names)
        for names in (model.inputs, model.outputs)
    )
    lasts = f"{float(model.step)!r} {model._signals.time_unit}".strip()
    notes = [origin, f"A recurrent model: {model.describe()}.", f"One sample lasts {lasts}."]
    step = observer_step(model._forecaster, dtype, interval) if observer else model._graph()
    if labels := getattr(step.members[0].network, "state_labels", None):
        notes.append(f"The first states are {', '.join(labels(step.members[0].weights))}.")
    n, m, p = len(step.initial), len(inputs), len(outputs)
    arguments = {"z": n, "u": m, "y": p} if observer else {"x": n, "u": m}
    results = {"z_next": n, "predicted": p} if observer else {"x_next": n, "y": p}
    results |= {"low": p, "high": p} if interval else {}
    lines = tuple(map(printable, notes))
    return Description(step.function, arguments, results, inputs, outputs, lines, step)


def _describe_table(model: TableModel, origin: str, std: bool) -> Description:
    about = model.summary()
    layers = "-".join(map(str, about["layers"]))
    notes = [
        origin,
        f"A table model: {about['networks']} MLP(s) of {layers} units, {about['activation']}.",
        "An input that is NaN, or is no category's code, takes its training mean.",
    ]
    inputs, outputs = model.inputs, model.targets
    if model.classes:
        notes.append(f"The outputs are the probabilities of the classes of {outputs[0].name!r}.")
        outputs = tuple(map(Variable, outputs[0].labels))
    results = dict.fromkeys(["y", "std"] if std else ["y"], len(outputs))
    function = model._graph(std=std)
    return Description(function, {"u": len(inputs)}, results, inputs, outputs, tuple(notes))
