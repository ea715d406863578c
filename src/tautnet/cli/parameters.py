"""What ``tautnet fit`` prints of a fit to equations."""

from dataclasses import asdict, astuple
from typing import TYPE_CHECKING, Any

from tautnet.cli.console import print_table

if TYPE_CHECKING:
    from tautnet.identify.physical.result import EquationFit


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
