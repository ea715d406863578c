"""What ``tautnet fit`` prints of the parameters of equations, and of a process model."""

from dataclasses import asdict, astuple
from typing import TYPE_CHECKING, Any

from tautnet.cli.console import print_table

if TYPE_CHECKING:
    from tautnet.identify.physical.result import EquationFit
    from tautnet.identify.process.job import ProcessFit


def parameters_json(fit: "EquationFit") -> dict[str, Any]:
    """The fields that ``--json`` adds."""
    rows = zip(fit.parameters, fit.correlations.tolist(), strict=True)
    return {
        "parameters": {name: asdict(estimate) for name, estimate in fit.parameters.items()},
        "undetermined": fit.undetermined,
        "correlations": {name: dict(zip(fit.parameters, row, strict=True)) for name, row in rows},
        "negative_log_likelihood": fit.negative_log_likelihood,
    }


def print_parameters(fit: "EquationFit") -> None:
    """Print the parameters, their strong correlations and the likelihood."""
    from tautnet.networks.physical import parameter_tables

    names, estimates = list(fit.parameters), list(map(astuple, fit.parameters.values()))
    for header, rows in parameter_tables(names, estimates, fit.correlations):
        if rows:
            print()
            print_table(header, rows)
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
