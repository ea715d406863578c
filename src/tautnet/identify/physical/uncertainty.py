"""The parameters' covariance, which allows for coloured residuals and for flat directions.

With H the information and A the errors' slopes, it is the sandwich ``H^-1 (A' R A + ...) H^-1``.
R is the residuals' covariance over time, by an autoregression for each output. If they are white,
that is the plain ``H^-1``.
"""

import numpy as np

from tautnet.arrays import Array
from tautnet.identify.autocorrelation import Autoregression
from tautnet.identify.physical.likelihood import Likelihood
from tautnet.identify.physical.scoring import Slopes
from tautnet.identify.physical.unknowns import Unknowns

_MOST_LAGS = 100
# A direction is flat below this part of the information of the unknowns that it combines, which
# is about what rounding leaves. A parameter with more than this share in one is undetermined.
_FLAT, _SHARE = 1e-11, 1e-5
# So is one whose standard error is this many times both its value and its guess.
_USELESS = 10.0


def autoregressions(
    likelihood: Likelihood, residuals: Array, most_lags: int = _MOST_LAGS
) -> list[Autoregression]:
    """One for each output."""
    outputs = range(likelihood.network.outputs)
    return [Autoregression.of(residuals[likelihood.output_of == k], most_lags) for k in outputs]


def covariance(likelihood: Likelihood, unknowns: Unknowns, point: Array, tempering: float) -> Array:
    """Of the parameters, in the user's units. The rows and columns of the undetermined are NaN.

    The prior in ``unknowns`` has been strengthened by the factor ``tempering``.
    """
    q, free = len(likelihood.network.layout.parameters), unknowns.free
    if not q:
        return np.empty((0, 0))
    slopes = Slopes.at(likelihood, unknowns, unknowns.coordinates(point), central=True)
    per_unit = np.hypot(point, unknowns.knees)[:q]
    reach = _USELESS * np.maximum(np.abs(point), unknowns.sizes)[:q]
    by_errors, by_variances = slopes.gram(slopes.of_errors), slopes.gram(slopes.of_variances) / 2
    prior = np.diag(unknowns.precision[free])
    information = by_errors + by_variances + prior
    own = np.diag(information)
    # What rounding alone puts in a column must not be blown up to the size of the others.
    scale = np.where(own > 1e-18 * own.max(), own, np.inf) ** -0.5
    values, vectors = np.linalg.eigh(information * scale * scale[:, None])
    flat = values < _FLAT
    kept = vectors[:, ~flat] * scale[:, None]
    inverse = kept / values[~flat] @ kept.T
    directions = inverse[:, :q]
    total = directions.T @ (by_variances + tempering * prior) @ directions
    influence, r = slopes.spread(directions), slopes.residuals
    # A value that is known exactly, as a given first state is, says nothing about the noise.
    telling = (np.abs(r) > 1e-9) | slopes.of_errors.any(axis=0)
    freedom = max(1 - np.vdot(inverse, by_errors) / max(telling.sum(), 1), 1 / len(r))
    outputs = likelihood.network.equations.outputs
    noises = [output.noise or name for name, output in outputs.items()]
    for k, model in enumerate(autoregressions(likelihood, r)):
        alike = np.array([noise == noises[k] for noise in noises])[likelihood.output_of]
        excess = r[alike] @ r[alike] / max((alike & telling).sum(), 1) / freedom
        total += max(excess, 1.0) * model.coloured(influence[likelihood.output_of == k])
    total *= per_unit * per_unit[:, None]
    lost = ((vectors[:q, flat] ** 2).sum(axis=1) > _SHARE) | ~(np.sqrt(np.diag(total)) < reach)
    total[lost], total[:, lost] = np.nan, np.nan
    return np.asarray(total)
