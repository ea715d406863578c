"""What fitting equations returns, and how it is made from the optimum."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from html import escape

import numpy as np

from tautnet.arrays import Array
from tautnet.identify.physical.likelihood import Likelihood
from tautnet.identify.physical.uncertainty import autoregressions
from tautnet.identify.result import Estimate, RecordFit
from tautnet.models.noise import NoiseModel
from tautnet.models.trained import TrainedNetwork
from tautnet.networks.physical import EquationNetwork

# Each is a state of the observer, for each output.
_OBSERVER_LAGS = 8


@dataclass(frozen=True, eq=False)
class EquationFit(RecordFit):
    """What ``fit`` returns for equations. It has no linear model.

    Attributes:
        parameters: By name, and then the quantities of ``[report]``. One record's own is called
            ``name[record]``.
        undetermined: The parameters that the records do not show, or cannot tell apart.
        correlations: (parameters, parameters) in the order of ``parameters``; NaN for those.
        negative_log_likelihood: Of all measured values, in their own units.
        noises: Those that were estimated: ``noise[output]``, or for counts ``dispersion[output]``.
        alternatives: For each other optimum that fits as well, the parameters that differ there.
    """

    parameters: Mapping[str, Estimate]
    undetermined: list[str]
    correlations: Array = field(repr=False)
    negative_log_likelihood: float
    noises: Mapping[str, Estimate]
    alternatives: list[dict[str, float]]

    def _repr_html_(self) -> str:
        rows = [["parameter", "value", "standard error", "unit"]] + [
            [name, f"{one.value:.6g}", f"{one.standard_error:.2g}", one.unit]
            for name, one in self.parameters.items()
        ]
        lines = ("".join(f"<td>{escape(cell)}</td>" for cell in row) for row in rows)
        return (
            f"{super()._repr_html_()}<table>{''.join(f'<tr>{one}</tr>' for one in lines)}</table>"
        )


def trained_network(
    likelihood: Likelihood, network: EquationNetwork, point: Array, units: Array | None
) -> TrainedNetwork:
    """The model's one member. Its states have these ``units``, or else convenient ones."""
    runs, weights = likelihood.states(point), likelihood.weights(point)
    states = np.clip(np.vstack(runs), *network.limits)
    states[0] = likelihood.starts(point[None])[0, 0]
    if units is None:
        # The warm-up and the search for an equilibrium need states of moderate size.
        sizes = np.abs(states).max(axis=0)
        units = 1000.0 ** np.trunc(np.log10(np.where(sizes > 1e-100, sizes, 1.0)) / 3)
    units = units.copy()
    if network.clock is not None:
        units[network.clock], states[:, network.clock] = 1.0, states[0, network.clock]
    weights[network.layout.units] = units
    errors = likelihood.misses(point)
    free = replace(likelihood, filtered=False).misses(point) if likelihood.filtered else errors
    noise = np.fmin(likelihood.rms(free), 1.0)
    member = TrainedNetwork.trained(network, weights, likelihood.time_scale, states / units, noise)
    return replace(member, noise_model=_noise_model(likelihood, point, errors, states, units))


def _noise_model(
    likelihood: Likelihood, point: Array, errors: Array, states: Array, units: Array
) -> NoiseModel:
    """The file's own, if it has process noise. Otherwise the residuals' autoregressions."""
    network, p = likelihood.network, likelihood.network.outputs
    given = network.conditions(point[None, network.layout.parameters])
    variances, lags = likelihood.noise(point[None])[0], np.empty((0, p, p))
    if not likelihood.filtered:
        colours = autoregressions(likelihood, errors, _OBSERVER_LAGS)
        lags = np.zeros((max(len(one.coefficients) for one in colours), p, p))
        for k, colour in enumerate(colours):
            if len(colour.coefficients) or not network.equations.steady_noise:
                lags[: len(colour.coefficients), k, k] = colour.coefficients
                variances[k] = colour.share * likelihood.rms(errors)[k] ** 2
    # A first state that was fitted for each record may be any that training has seen.
    stated = zip(network.per_state("initial"), network.per_state("initial_sd"), strict=True)
    unsure = np.where([any(pair) for pair in stated], given.initial_sd[0], states.std(axis=0))
    diagonals = variances, (given.process_noise[0] / units) ** 2, (unsure / units) ** 2
    return NoiseModel(np.zeros((network.states, p)), lags, *map(np.diag, diagonals))
