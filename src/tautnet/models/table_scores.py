"""How well a table model predicts rows whose targets are known."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from tautnet.arrays import Array
from tautnet.data.names import listed
from tautnet.data.table import Table
from tautnet.errors import InputError, warn
from tautnet.models.table import TableModel
from tautnet.models.table_columns import Variable

INTERVAL = 1.96  # standard deviations either side that hold 95% of a normal distribution
LEAST_PROBABILITY = 1e-15  # keeps the log loss finite


def with_targets(targets: tuple[Variable, ...], table: Table) -> Any:
    """Mark the rows in which no target cell is empty, and say how many others there are."""
    known = np.ones(len(table), dtype=bool)
    for target in targets:
        column = table.column(target.name)
        if target.categories:
            known &= np.array([cell is not None for cell in column.labels()], dtype=bool)
        else:
            known &= ~np.isnan(column.numbers())
    names = listed([target.name for target in targets])
    if not known.any():
        raise InputError(f"no row of {table.source} has a value of {names}")
    if not known.all():
        warn(f"{np.sum(~known)} of {len(known)} rows lack a value of {names} and are left out")
    return known


@dataclass(frozen=True)
class Comparison:
    """A model on encoded rows. ``measured`` is (rows, outputs), with 0 or 1 for each class."""

    model: TableModel
    features: Array
    measured: Array

    @cached_property
    def predicted(self) -> Array:
        """The values or probabilities, (rows, outputs)."""
        return self.model._outputs(self.features)

    @cached_property
    def scores(self) -> dict[str, Any]:
        """What ``--json`` prints."""
        return pooled_scores([self])


def pooled_scores(comparisons: Sequence[Comparison]) -> dict[str, Any]:
    """The scores of all the comparisons' rows together. Their models share their targets."""
    model = comparisons[0].model
    predicted = np.vstack([one.predicted for one in comparisons])
    measured = np.vstack([one.measured for one in comparisons])
    if model.classes:
        figures = [_class_figures(model.targets[0], predicted, measured)]
    else:
        deviations = np.vstack([one.model._deviations(one.features) for one in comparisons])
        columns = zip(predicted.T, deviations.T, measured.T, strict=True)
        figures = [_error_figures(*column) for column in columns]
    named = zip(model.targets, figures, strict=True)
    outputs = [{"name": target.name, "unit": target.unit, **rest} for target, rest in named]
    return {"rows": len(measured), "outputs": outputs}


def compare(model: TableModel, data: Any) -> Comparison:
    """Compare on a file, a frame or ``(X, y)``. A class that the model never saw is a mistake."""
    if not isinstance(data, tuple):
        data = model._table(data, model.inputs + model.targets)
        known = with_targets(model.targets, data)
        measured = np.hstack([target.encode(data, known, 0.0) for target in model.targets])
        return Comparison(model, model._features(data)[known], measured)
    features, y = model._features(data[0]), np.asarray(data[1])
    y = y.reshape(len(y), -1)
    if y.shape != (len(features), len(model.targets)):
        raise InputError(f"y must be {len(features)} rows of {len(model.targets)} target(s)")
    measured = y == np.array(model.classes) if model.classes else y
    return Comparison(model, features, np.asarray(measured, float))


def _error_figures(predicted: Array, deviation: Array, truth: Array) -> dict[str, float]:
    errors = np.abs(predicted - truth)
    square, variance = float(np.mean(errors**2)), float(truth.var())
    return {
        "rmse": square**0.5,
        "mae": float(errors.mean()),
        "r2": 1 - square / variance if variance else np.nan,
        "coverage": float(np.mean(errors <= INTERVAL * deviation)),
    }


def _class_figures(target: Variable, probabilities: Array, truth: Array) -> dict[str, Any]:
    confusion = truth.T @ np.eye(target.width)[probabilities.argmax(axis=1)]
    of_truth = np.maximum((probabilities * truth).sum(axis=1), LEAST_PROBABILITY)
    return {
        "accuracy": float(confusion.trace() / len(truth)),
        "log_loss": float(-np.log(of_truth).mean()),
        "classes": target.labels,
        "confusion": confusion.astype(int).tolist(),
    }
