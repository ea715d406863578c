"""What ``fit`` and ``demo`` print of a trained model."""

import math
from pathlib import Path
from typing import TYPE_CHECKING

from tautnet.cli.console import print_json, print_table
from tautnet.cli.parameters import parameters_json, print_parameters

if TYPE_CHECKING:
    from tautnet import RecordFit

_ERRORS = {
    "rmse": "training",
    "linear_rmse": "(linear model)",
    "held_out_rmse": "held out",
    "linear_held_out_rmse": "(linear model)",
    "earlier_held_out_rmse": "(before the update)",
}


def summarize(result: "RecordFit", path: Path, seconds: float, as_json: bool = False) -> None:
    """Print what was trained, its free-run errors beside a linear model's, and why it stopped."""
    from tautnet import EquationFit

    model, physical = result.model, result if isinstance(result, EquationFit) else None
    errors = {key: getattr(result, key) for key in _ERRORS if getattr(result, key) is not None}
    outputs = [
        {"name": name, "unit": model.units.get(name, "")}
        | {key: float(column[k]) for key, column in errors.items()}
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
    if physical:
        print_parameters(physical)
    print(f"\n{result.status}\nSaved {path} after {seconds:.1f} s.")
