"""What training returns."""

from dataclasses import dataclass, field
from html import escape

import numpy as np

from tautnet.arrays import Array
from tautnet.models.recurrent import RecurrentModel
from tautnet.optimize.status import Status

Row = dict[str, float]


@dataclass(frozen=True, eq=False)
class Fit:
    """A trained model, and how the training went.

    Attributes:
        model: The trained model.
        status: Why training stopped: ``str(status)``, ``status.reason`` and ``status.converged``.
        history: A dict per iteration, with at least ``iteration``, ``seconds`` and ``objective``.
        rmse: The error per output of a free run of the model on its training data.
    """

    model: RecurrentModel
    status: Status
    history: list[Row] = field(repr=False)
    rmse: Array

    def _repr_html_(self) -> str:
        """The summary that a notebook shows, with a column for each of a subclass's errors too."""
        model = self.model
        errors = {
            name: value
            for name, value in vars(self).items()
            if name.endswith("rmse") and value is not None
        }
        rows = [["output", "unit", *errors]] + [
            [name, model.units.get(name, ""), *(f"{column[k]:.4g}" for column in errors.values())]
            for k, name in enumerate(model.outputs)
        ]
        cells = ("".join(f"<td>{escape(cell)}</td>" for cell in row) for row in rows)
        inputs = f"Inputs: {', '.join(model.inputs) or 'none'}."
        lines = map(escape, [inputs, str(self.status), "Errors of a free run:"])
        return (
            f"<p><strong>{escape(model.describe())}</strong><br>"
            f"{'<br>'.join(lines)}</p>"
            f"<table>{''.join(f'<tr>{row}</tr>' for row in cells)}</table>"
        )


def history_columns(history: list[Row]) -> dict[str, Array]:
    """A history as a model keeps it: without times, so that one seed gives one file."""
    names = dict.fromkeys(name for row in history for name in row if name != "seconds")
    return {name: np.array([row.get(name, np.nan) for row in history], float) for name in names}
