"""The parameters' covariance, which allows for coloured residuals and for flat directions.

With H the information and A the errors' slopes, it is the sandwich ``H^-1 (A' R A + ...) H^-1``.
R is the residuals' covariance over time, by an autoregression for each output. If they are white,
that is the plain ``H^-1``.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from tautnet.arrays import Array
from tautnet.identify.physical.likelihood import Likelihood
from tautnet.identify.physical.scoring import Slopes
from tautnet.identify.physical.unknowns import Unknowns

_MOST_LAGS, _VALUES_PER_LAG = 100, 20
# A direction is flat below this part of the information of the unknowns that it combines, which
# is about what rounding leaves. A parameter with more than this share in one is undetermined.
_FLAT, _SHARE = 1e-11, 1e-5
# So is one whose standard error is this many times both its value and its guess.
_USELESS = 10.0


@dataclass(frozen=True)
class Autoregression:
    """``v[k] = coefficients @ (v[k-1], v[k-2], ...) + e[k]``. e has a ``share`` of v's variance."""

    coefficients: Array
    share: float

    @classmethod
    def of(cls, values: Array, most_lags: int) -> "Autoregression":
        """By Burg's method, which keeps it stable. BIC says whether it has lags, and AIC how many.

        A slow drift under white noise takes many small coefficients, which BIC would drop.
        """
        count, forward, backward = len(values), values[1:], values[:-1]
        found = [cls(np.empty(0), 1.0)]
        for _ in range(min(most_lags, count // _VALUES_PER_LAG)):
            power = forward @ forward + backward @ backward
            reflection = float(2 * forward @ backward / (power * (1 + 1e-9) + 1e-300))
            before = found[-1].coefficients
            coefficients = np.append(before - reflection * before[::-1], reflection)
            found.append(cls(coefficients, found[-1].share * (1 - reflection**2)))
            forward, backward = forward - reflection * backward, backward - reflection * forward
            forward, backward = forward[1:], backward[:-1]
        fits, lags = count * np.log([one.share for one in found]), np.arange(len(found))
        coloured = np.argmin(fits + lags * np.log(count)) > 0
        return found[np.argmin(fits + 2 * lags) if coloured else 0]

    @property
    def memory(self) -> float:
        """How many successive values say as much about a mean as one independent value."""
        return float(self.share / (1 - self.coefficients.sum()) ** 2)

    def coloured(self, weights: Array) -> Array:
        """``W' R W`` for weights W (values, count), with R the correlation matrix."""
        if not len(self.coefficients):
            return weights.T @ weights
        # Innovations from before the record count too, for as long as the record again.
        padded = np.vstack([weights[::-1], np.zeros(weights.shape)])
        bands = np.append(1.0, -self.coefficients)[:, None].repeat(len(padded), axis=1)
        filtered = lapack.dtbtrs(bands, padded, uplo="L")[0]
        return np.asarray(self.share * filtered.T @ filtered)


def autoregressions(
    likelihood: Likelihood, residuals: Array, most_lags: int = _MOST_LAGS
) -> list[Autoregression]:
    """One for each output."""
    outputs = range(likelihood.network.outputs)
    return [Autoregression.of(residuals[likelihood.output_of == k], most_lags) for k in outputs]


def covariance(likelihood: Likelihood, unknowns: Unknowns, point: Array, memory: float) -> Array:
    """Of the parameters, in the user's units. The rows and columns of the undetermined are NaN.

    The prior in ``unknowns`` has been strengthened by the residuals' ``memory``.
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
    total = directions.T @ (by_variances + memory * prior) @ directions
    influence, r = slopes.spread(directions), slopes.residuals
    # A value that is known exactly, as a given first state is, says nothing about the noise.
    telling = (np.abs(r) > 1e-9) | slopes.of_errors.any(axis=0)
    freedom = max(1 - np.vdot(inverse, by_errors) / max(telling.sum(), 1), 1 / len(r))
    outputs = likelihood.network.equations.outputs
    noises = [output.noise or name for name, output in outputs.items()]
    for k, colour in enumerate(autoregressions(likelihood, r)):
        alike = np.array([noise == noises[k] for noise in noises])[likelihood.output_of]
        excess = r[alike] @ r[alike] / max((alike & telling).sum(), 1) / freedom
        total += max(excess, 1.0) * colour.coloured(influence[likelihood.output_of == k])
    total *= per_unit * per_unit[:, None]
    lost = ((vectors[:q, flat] ** 2).sum(axis=1) > _SHARE) | ~(np.sqrt(np.diag(total)) < reach)
    total[lost], total[:, lost] = np.nan, np.nan
    return np.asarray(total)
