"""What every export starts from: a model's function, and the words that go with it."""

from dataclasses import dataclass
from typing import Any

from tautnet import __version__
from tautnet.equations.graph import Function
from tautnet.errors import InputError
from tautnet.models.fit import Fit
from tautnet.models.recurrent import RecurrentModel
from tautnet.models.step import Step
from tautnet.models.table import TableModel
from tautnet.models.table_columns import Variable


@dataclass(frozen=True)
class Description:
    """A model as the exports see it.

    Attributes:
        function: ``(x, u) -> (x_next, y)``, or ``u -> y`` for a table model.
        notes: Lines that say what the model is. Each is one line of printable text.
        step: A recurrent model's state, and None for a table model.
    """

    function: Function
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
    codes = ", ".join(f"{code} for {label!r}" for code, label in enumerate(variable.labels))
    return f"{variable.name!r}{unit}" + (f": {codes}" if codes else "")


def _printable(text: str) -> str:
    return repr(text)[1:-1]


def as_model(given: Any) -> RecurrentModel | TableModel:
    """The model itself, or the one that a ``Fit`` or a fitted estimator holds."""
    model = given.model if isinstance(given, Fit) else getattr(given, "model_", given)
    if not isinstance(model, RecurrentModel | TableModel):
        raise InputError(
            "expected a tautnet model, a Fit, or a fitted MLPRegressor or MLPClassifier, "
            f"not this {type(given).__name__}"
        )
    return model


def describe(given: Any) -> Description:
    """Describe any kind of model."""
    model = as_model(given)
    origin = f"Exported by tautnet {__version__}. Inputs and outputs are in the user's own units."
    if isinstance(model, TableModel):
        return _describe_table(model, origin)
    inputs, outputs = (
        tuple(Variable(name, model.units.get(name, "")) for name in names)
        for names in (model.inputs, model.outputs)
    )
    interval = f"{float(model.step)!r} {model.signals.time_unit}".strip()
    notes = (origin, f"A recurrent model: {model.describe()}.", f"One sample lasts {interval}.")
    step = model.graph()
    return Description(step.function, inputs, outputs, tuple(map(_printable, notes)), step)


def _describe_table(model: TableModel, origin: str) -> Description:
    about = model.summary()
    layers = "-".join(map(str, about["layers"]))
    notes = [
        origin,
        f"A table model: {about['networks']} MLP(s) of {layers} units, {about['activation']}.",
        "An input that is NaN, or is no category's code, takes its training mean.",
    ]
    outputs = model.targets
    if model.classes:
        notes.append(f"The outputs are the probabilities of the classes of {outputs[0].name!r}.")
        outputs = tuple(map(Variable, outputs[0].labels))
    return Description(model.graph(), model.inputs, outputs, tuple(notes))
