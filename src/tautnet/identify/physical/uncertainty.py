"""The parameters' covariance, which allows for coloured residuals and for flat directions.

With H the information and A the errors' slopes, it is the sandwich ``H^-1 (A' R A + ...) H^-1``.
R is the residuals' covariance over time, by an autoregression for each output. If they are white,
and of one size, that is the plain ``H^-1``.
"""

from typing import NamedTuple

import numpy as np

from tautnet.arrays import Array
from tautnet.equations.entries import NORMAL
from tautnet.identify.autocorrelation import Autoregression
from tautnet.identify.physical.likelihood import Likelihood
from tautnet.identify.physical.scoring import Slopes
from tautnet.identify.physical.unknowns import Unknowns

_MOST_LAGS = 100
# A direction is flat below this part of the information of the unknowns that it combines, which
# is about what rounding leaves. A parameter with more than this share in one is undetermined.
_FLAT, _SHARE = 1e-11, 1e-5
# Where the file gives no noise, its variance may be a floor plus a power of the signal, if that
# gains so much in twice the log-likelihood.
_POWERS, _FLOORS, _GROWING = (1.0, 2.0), 10.0 ** np.arange(-4, 0.1, 0.5), 11.0
# With more values than this for each unknown, none has any leverage to speak of.
_MANY = 200


def autoregressions(
    likelihood: Likelihood, residuals: Array, most_lags: int = _MOST_LAGS
) -> list[Autoregression]:
    """One for each output."""
    outputs = range(likelihood.network.outputs)
    return [Autoregression.of(residuals[likelihood.output_of == k], most_lags) for k in outputs]


class Spread(NamedTuple):
    """Of some quantities. The rows and columns of those that lie in a flat direction are NaN.

    Attributes:
        widening: How many times each variance exceeds what the likelihood's curvature gives.
        freedom: The measured values less the unknowns that they determine.
    """

    covariance: Array
    widening: Array
    freedom: float


def spread_of(
    likelihood: Likelihood, unknowns: Unknowns, point: Array, tempering: float, wanted: Array
) -> Spread:
    """Of quantities whose slopes by the coordinates are ``wanted`` (quantities, entries).

    The prior in ``unknowns`` has been strengthened by the factor ``tempering``.
    """
    free, wanted = unknowns.free, np.nan_to_num(wanted[:, unknowns.free])
    if not (len(wanted) and free.any()):
        return Spread(np.zeros((len(wanted),) * 2), np.ones(len(wanted)), len(likelihood.output_of))
    slopes = Slopes.at(likelihood, unknowns, unknowns.coordinates(point), central=True)
    by_errors, by_variances = slopes.gram(slopes.of_errors), slopes.gram(slopes.of_variances) / 2
    prior = np.diag(unknowns.precision[free])
    information = by_errors + by_variances + prior
    own = np.diag(information)
    # What rounding alone puts in a column must not be blown up to the size of the others.
    scale = np.where(own > 1e-18 * own.max(), own, np.inf) ** -0.5
    values, vectors = np.linalg.eigh(information * scale * scale[:, None])
    flat = values < _FLAT
    root = vectors[:, ~flat] * scale[:, None] / np.sqrt(values[~flat])
    inverse, r = root @ root.T, slopes.residuals
    directions = inverse @ wanted.T
    total = directions.T @ (by_variances + tempering * prior) @ directions
    influence, fitted = slopes.spread(directions), np.vdot(inverse, by_errors)
    # A value that is known exactly, as a given first state is, says nothing about the noise.
    telling = (np.abs(r) > 1e-9) | slopes.of_errors.any(axis=0)
    share = max(1 - fitted / max(telling.sum(), 1), 1 / len(r))
    leverage = np.sum(slopes.spread(root) ** 2, axis=1) if len(r) < _MANY * len(own) else 0 * r
    signal = (
        likelihood.measured + slopes.here.errors[0] * likelihood.scaling.scale[likelihood.output_of]
    )
    outputs = likelihood.network.equations.outputs
    noises = [output.noise or name for name, output in outputs.items()]
    for k, output in enumerate(outputs.values()):
        at = likelihood.output_of == k
        alike = np.array([noise == noises[k] for noise in noises])[likelihood.output_of]
        excess = r[alike] @ r[alike] / max((alike & telling).sum(), 1) / share
        sizes, model = (
            np.full(at.sum(), max(excess, 1.0) ** 0.5),
            Autoregression.of(r[at], _MOST_LAGS),
        )
        if output.law == NORMAL and not output.noise and not likelihood.filtered:
            squares = r[at] ** 2 / np.maximum(1 - leverage[at], 0.1)
            if (growing := _growing(np.abs(signal[at]), squares, model)) is not None:
                sizes, model = growing, Autoregression.of(r[at] / growing, _MOST_LAGS)
        total += model.coloured(influence[at] * sizes[:, None])
    scaled = wanted * np.where(scale, scale, 1e9 * scale.max(initial=1.0))
    lost = ((scaled @ vectors[:, flat]) ** 2).sum(axis=1) > _SHARE * (scaled**2).sum(axis=1)
    widening = np.fmax(total.diagonal() / np.sum(wanted.T * directions, axis=0), 1.0)
    total[lost], total[:, lost] = np.nan, np.nan
    return Spread(total, widening, max(telling.sum() - fitted, 1.0))


def _growing(signal: Array, squares: Array, model: Autoregression) -> Array | None:
    """Each residual's deviation, if it clearly grows with the signal, as that of counts does."""
    shapes = [(signal / signal.max()) ** power + floor for power in _POWERS for floor in _FLOORS]
    each = [shape * np.mean(squares / shape) for shape in shapes]
    best = min(each, key=lambda variances: np.log(variances).sum())
    gain = np.log(squares.mean() / best).sum() / max(model.time, 1.0)
    return np.sqrt(best) if gain > _GROWING else None
