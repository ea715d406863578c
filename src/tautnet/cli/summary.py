"""What ``fit`` and ``demo`` print of a trained model."""

import math
from pathlib import Path
from typing import TYPE_CHECKING

from tautnet.cli.console import print_json, print_table
from tautnet.cli.parameters import parameters_json, print_parameters

if TYPE_CHECKING:
    from tautnet import RecordFit, RecurrentModel
    from tautnet.arrays import Array

_ERRORS = {
    "rmse": "training",
    "linear_rmse": "(linear model)",
    "held_out_rmse": "held out",
    "linear_held_out_rmse": "(linear model)",
    "single_held_out_rmse": "(--ensemble 1)",
    "earlier_held_out_rmse": "(before the update)",
}
_MOST_PAIRS = 24  # of an input and an output, whose gains are worth a table in a terminal


def summarize(result: "RecordFit", path: Path, seconds: float, as_json: bool = False) -> None:
    """Print what was trained, its free-run errors beside a linear model's, and why it stopped."""
    from tautnet import EquationFit

    model, physical = result.model, result if isinstance(result, EquationFit) else None
    errors = {key: getattr(result, key) for key in _ERRORS if getattr(result, key) is not None}
    gains, times = _responses(model)
    outputs = [
        {"name": name, "unit": model.units.get(name, "")}
        | {key: float(column[k]) for key, column in errors.items()}
        | {
            key: dict(zip(model.inputs, values[k].tolist(), strict=True))
            for key, values in (("static_gains", gains), ("time_constants", times))
        }
        for k, name in enumerate(model.outputs)
    ]
    if as_json:
        summary = {
            "model": str(path),
            "description": model.describe(),
            "outputs": outputs,
            "status": result.status.reason,
            "message": result.status.message,
            "iterations": len(result.history),
            "seconds": seconds,
        }
        print_json(summary | (parameters_json(physical) if physical else {}))
        return
    shown = [key for key, column in errors.items() if not all(map(math.isnan, column))]
    print(f"Model: {model.describe()}\n\nFree-run RMS error:")
    rows = [[output[key] for key in ("name", "unit", *shown)] for output in outputs]
    print_table(["output", "unit", *(_ERRORS[key] for key in shown)], rows)
    pairs = [
        [source, name, float(gains[j, i]), "" if math.isnan(times[j, i]) else float(times[j, i])]
        for j, name in enumerate(model.outputs)
        for i, source in enumerate(model.inputs)
        if math.isfinite(gains[j, i])
    ]
    if 0 < len(pairs) <= _MOST_PAIRS:
        unit = model._signals.time_unit
        print("\nA small step from the mean inputs:")
        print_table(
            ["input", "output", "static gain", "time to 63%" + f" [{unit}]" * bool(unit)], pairs
        )
    if physical:
        print_parameters(physical)
    print(f"\n{result.status}\nSaved {path} after {seconds:.1f} s.")


def _responses(model: "RecurrentModel") -> tuple["Array", "Array"]:
    """Static gains and time constants (outputs, inputs) at the mean inputs; NaN without a rest."""
    import numpy as np

    from tautnet.errors import TrainingError
    from tautnet.models.operating_point import linearized, rest_state
    from tautnet.models.response import step_response

    none = np.full((len(model.outputs), len(model.inputs)), np.nan)
    if not model.inputs:
        return none, none
    step = model._graph()
    # One guess for each network is far cheaper than the search that ``equilibrium`` makes.
    middles = [member.visited.mean(axis=0) for member in step.members]
    guess = step.started(middles, model._signals.inputs.offset).initial
    try:
        return step_response(linearized(step, x=rest_state(step, guess=guess)))
    except TrainingError:
        return none, none
