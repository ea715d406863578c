"""What ``tautnet fit`` prints of the parameters of equations, and of a process model."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from tautnet.cli.console import print_table

if TYPE_CHECKING:
    from tautnet.identify.physical.result import EquationFit
    from tautnet.identify.process.job import ProcessFit


def parameters_json(fit: "EquationFit") -> dict[str, Any]:
    """The fields that ``--json`` adds."""
    rows = zip(fit.parameters, fit.correlations.tolist(), strict=True)
    return {
        "parameters": {name: asdict(one) for name, one in {**fit.parameters, **fit.noises}.items()},
        "alternatives": fit.alternatives,
        "time_unit": fit.model._signals.time_unit,
        "interpolation": fit.model._timing.interpolation,
        "undetermined": fit.undetermined,
        "correlations": {name: dict(zip(fit.parameters, row, strict=True)) for name, row in rows},
        "negative_log_likelihood": fit.negative_log_likelihood,
    }


def print_parameters(fit: "EquationFit") -> None:
    """Print the parameters, their strong correlations and the likelihood."""
    from tautnet.networks.physical import standard_error, strong_correlations

    header = ["parameter", "value", "standard error", "95% interval", "unit"]
    rows = [
        [
            name,
            f"{one.value:.6g}",
            standard_error(one.standard_error),
            f"{one.low:.4g} to {one.high:.4g}",
            one.unit,
        ]
        + [f"{other[name]:.6g}" if name in other else "" for other in fit.alternatives]
        for name, one in {**fit.parameters, **fit.noises}.items()
    ]
    physical = fit.model._physical
    assert physical
    equations = physical.equations
    fitted = sum(name.partition("[")[0] in equations.parameters for name in fit.parameters)
    pairs = strong_correlations([*fit.parameters], fit.correlations[:fitted, :fitted])
    for table in ((header + ["or, as well"] * len(fit.alternatives), rows), pairs):
        if table[1]:
            print()
            print_table(*table)
    unit = fit.model._signals.time_unit or "unit of the record's time"
    held = "held" if fit.model._timing.interpolation == "hold" else "linear"
    if not equations.discrete:
        between = f" Inputs are {held} between their samples." * bool(equations.driving)
        print(f"\nRates are per {unit}.{between}", end="")
    print(f"\nNegative log-likelihood: {fit.negative_log_likelihood:.3f}")


def paths_json(fit: "ProcessFit", output: str) -> dict[str, Any]:
    """The parameters of the paths into one output."""
    return {
        source: {name: asdict(estimate) for name, estimate in path.items()}
        for source, path in fit.parameters[output].items()
    }


def print_paths(fit: "ProcessFit") -> None:
    """Print a process model's parameters."""
    rows = [
        [source, output, name.replace("_", " "), one.value, f"{one.standard_error:.2g}", one.unit]
        for output, paths in fit.parameters.items()
        for source, path in paths.items()
        for name, one in path.items()
    ]
    print("\nThe process model:")
    print_table(["input", "output", "parameter", "value", "standard error", "unit"], rows)
