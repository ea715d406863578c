"""What ``fit`` and ``demo`` print of a trained model."""

import math
import textwrap
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tautnet.cli.console import print_json, print_table
from tautnet.cli.parameters import parameters_json, paths_json, print_parameters, print_paths

if TYPE_CHECKING:
    from tautnet import RecordFit, RecurrentModel, Response

_ERRORS = {
    "rmse": "training",
    "linear_rmse": "(linear model)",
    "held_out_rmse": "held out",
    "linear_held_out_rmse": "(linear model)",
    "single_held_out_rmse": "(--ensemble 1)",
    "earlier_held_out_rmse": "(before the update)",
}
_FIGURES: dict[str, Callable[["Response"], Any]] = {
    "static_gains": lambda one: one.gain and one.gain.value,
    "time_constants": lambda one: one.lag and one.dead_time and one.dead_time.value + one.lag.value,
    "responses": lambda one: {key: own for key, own in asdict(one).items() if key != "remark"},
}


def summarize(result: "RecordFit", path: Path, seconds: float, as_json: bool = False) -> None:
    """Print what was trained, its free-run errors beside a linear model's, and why it stopped."""
    from tautnet import EquationFit, ProcessFit
    from tautnet.models.verdict import WRONG_EQUATIONS

    model, physical = result.model, result if isinstance(result, EquationFit) else None
    errors = {key: getattr(result, key) for key in _ERRORS if getattr(result, key) is not None}
    process, responses = result if isinstance(result, ProcessFit) else None, model.responses()
    outputs = [
        {"name": name, "unit": model.units.get(name, "")}
        | {key: float(column[k]) for key, column in errors.items()}
        | {
            key: {source: figure(one) for source, one in responses[name].items()}
            for key, figure in _FIGURES.items()
        }
        | ({"paths": paths_json(process, name)} if process else {})
        for k, name in enumerate(model.outputs)
    ]
    treatments = model._signals.treatments or ()
    if as_json:
        summary = {
            "model": str(path),
            "description": model.describe(),
            "outputs": outputs,
            "verdict": model.verdict,
            "treatments": [*map(str, treatments)],
            "status": result.status.reason,
            "message": result.status.message,
            "iterations": len(result.history),
            "seconds": seconds,
        }
        print_json(summary | (parameters_json(physical) if physical else {}))
        return
    shown = [key for key, column in errors.items() if not all(map(math.isnan, column))]
    wrong = model._training and WRONG_EQUATIONS in model._training.findings
    verdict = textwrap.fill(model.verdict, 100, break_on_hyphens=False)
    if wrong:
        print(f"{verdict}\n")
    for treatment in treatments:
        print(f"Treated: {treatment}.")
    print(f"Model: {model.describe()}\n\nFree-run RMS error:")
    rows = [[output[key] for key in ("name", "unit", *shown)] for output in outputs]
    print_table(["output", "unit", *(_ERRORS[key] for key in shown)], rows)
    if not model._unstepped:
        _print_responses(model, responses)
    if physical:
        print_parameters(physical)
    if process:
        print_paths(process)
    print(f"\n{result.status}\nSaved {path} after {seconds:.1f} s.")
    if not wrong:
        print(f"\n{verdict}")


def _print_responses(model: "RecurrentModel", responses: dict[str, dict[str, "Response"]]) -> None:
    unit, physical = model._signals.time_unit, model._physical
    acting = [model.inputs[k] for k in physical.equations.driving] if physical else model.inputs
    if not acting:
        return
    rows = [
        [name, output, *(str(own or "-") for own in (one.gain, one.dead_time, one.lag)), one.remark]
        for output, each in responses.items()
        for name, one in each.items()
        if name in acting
    ]
    times = (name + f" [{unit}]" * bool(unit) for name in ("dead time", "lag"))
    print("\nA small step from the mean inputs, with 95% intervals:")
    print_table(["input", "output", "static gain", *times, ""], rows)
