"""The report's charts, one at a time, on matplotlib axes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from tautnet.errors import InputError, require_choice
from tautnet.export.description import as_model
from tautnet.models.table import TableModel
from tautnet.report.drawing import lay_out
from tautnet.report.recurrent import RecurrentStudy
from tautnet.report.study import Study
from tautnet.report.table import TableStudy


def study_of(given: Any, data: Any, warmup: int | None) -> Study:
    """The study of any kind of model."""
    model = as_model(given)
    if not isinstance(model, TableModel):
        return RecurrentStudy(model, data, warmup)
    if warmup:
        raise InputError("a table model has no state, so it takes no warm-up")
    return TableStudy(model, data)


def plot(
    model: Any,
    data: Any = None,
    kind: str | None = None,
    *,
    warmup: int | None = None,
    axes: Axes | Sequence[Axes] | None = None,
) -> list[Axes]:
    """Draw one of the report's charts, and return its axes.

    Args:
        model: Any model, a ``Fit`` or a fitted estimator.
        data: A ``Record`` or a data frame for a recurrent model. For a table model, a file or
            data frame that holds the target too, or a pair ``(X, y)``. Some kinds need none.
        kind: For recurrent models ``simulation``, ``inputs``, ``detail``, ``residuals``,
            ``autocorrelation``, ``cross-correlation``, ``step``, ``gain``, ``phase``, ``poles``,
            ``orbit`` or ``floquet``; for tables ``parity``, ``residuals`` or ``confusion``; for
            both ``history``. A model with a noise model has ``forecast`` and ``horizon``, and one
            from equations ``networks``. By default the first that applies.
        warmup: As in ``RecurrentModel.score``, but 0 by default for an oscillator.
        axes: Where to draw: one for each panel, which for most kinds is one for each output. By
            default a new pyplot figure.
    """
    charts = study_of(model, data, warmup).charts()
    if not charts:
        raise InputError("this model has nothing to plot without data")
    kind = next(iter(charts)) if kind is None else kind
    require_choice(
        f"for this model {'without' if data is None else 'and'} data, kind", kind, charts
    )
    chart = charts[kind]()
    if axes is None:
        from matplotlib import pyplot  # the page needs no window, so only this path picks one

        axes = lay_out(pyplot.figure(), chart)
    given: list[Axes] = np.array(axes, dtype=object).ravel().tolist()
    if len(given) != len(chart.panels):
        raise InputError(f"this chart needs {len(chart.panels)} axes, not {len(given)}")
    for panel, one in zip(chart.panels, given, strict=True):
        panel(one)
    return given
