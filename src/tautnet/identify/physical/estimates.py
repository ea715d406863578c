"""Each quantity's value, standard error and 95% interval, from the curvature or the profile."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import special

from tautnet.arrays import Array
from tautnet.errors import warn
from tautnet.identify.physical.descents import Optimum
from tautnet.identify.physical.quantities import Quantities
from tautnet.identify.physical.search import Multistart
from tautnet.identify.physical.uncertainty import spread_of
from tautnet.identify.result import Estimate

# A parameter is undetermined if its standard error is this many times its value and its guess.
_USELESS = 10.0
# A profile takes up to so many steps, none longer than this in a coordinate, and ends this near.
_PROFILE_STEPS, _LONGEST, _NEAR = 20, 2.0, 0.01


class Estimates(NamedTuple):
    """By name, and their covariance in that order. That of the undetermined is NaN."""

    named: dict[str, Estimate]
    covariance: Array


def estimated(
    search: Multistart, best: Optimum, quantities: Quantities, profile: bool
) -> Estimates:
    """With a warning of each parameter that ended on a bound."""
    likelihood, point, unknowns = search.likelihood, best.point, search.unknowns
    # Error bars show what these records say of a parameter, whatever an older model said.
    precision = unknowns.precision.copy()
    precision[likelihood.network.layout.parameters] = precision[likelihood.own] = 0.0
    search = replace(search, unknowns=replace(unknowns, precision=precision), history=[])
    slopes, values = quantities.slopes(unknowns, point), quantities.at(point[None])[0]
    total, widening, freedom = spread_of(
        likelihood, search.unknowns, point, search.tempering, slopes
    )
    errors = np.fmin(np.sqrt(total.diagonal()), np.inf)
    for k, one in enumerate(quantities.parameters):
        if not errors[k] < _USELESS * max(abs(values[k]), unknowns.sizes[one.places[0]]):
            errors[k], total[k], total[:, k] = np.inf, np.nan, np.nan
    reach, ends, found = special.stdtrit(freedom, 0.975), dict[int, Array](), {}
    for k, one in enumerate(quantities.every):
        value, error, fitted = values[k], errors[k], one not in quantities.report
        interval = np.clip(value + reach * error * np.array([-1, 1]), one.low, one.high)
        if len(one.places) == 1 and (place := one.places[0]) not in ends and fitted:
            # The entry's own interval, which quantities of it alone inherit.
            per_unit = np.hypot(point, unknowns.knees)[place] / slopes[k, place]
            ends[place] = point[place] + (interval - value) * per_unit
            if profile:
                step = min(reach * error / abs(slopes[k, place]), _LONGEST)
                level = special.ndtri(0.975) * widening[k] ** 0.5
                ends[place] = np.array(
                    [_end(search, best, place, s * step, level) for s in (-1, 1)]
                )
        if len(one.places) == 1 and (profile or not fitted):
            moved = np.tile(point, (2, 1))
            moved[:, one.places[0]] = ends[one.places[0]]
            mapped = np.sort(quantities.at(moved)[:, k])
            interval = mapped if mapped[0] <= value <= mapped[1] else interval
        for bound in (one.low, one.high) if one in quantities.parameters else ():
            if abs(value - bound) <= 1e-6 * error < np.inf:
                value = bound
                warn(
                    f"{one.name} ended on its bound, {bound:g}, so its error bar has one side only"
                )
        found[one.name] = Estimate(float(value), float(error), one.unit, *interval.tolist())
    return Estimates(found, total)


def _end(search: Multistart, best: Optimum, place: int, step: float, level: float) -> float:
    """Where the root of the rise in cost reaches a level, with all the other unknowns refitted.

    That root is close to a line in the coordinate, so secants find it in a few fits.
    """
    unknowns, x = search.unknowns, search.unknowns.coordinates(best.point)[place]
    held, limit = replace(search, unknowns=unknowns.holding(np.array([place]))), int(step > 0)
    least = search.polished(best).cost
    inside, outside, nearest = (x, 0.0), None, best
    for _ in range(_PROFILE_STEPS):
        if search.setting.budget.stop():
            return np.nan
        x = np.clip(x + step, *unknowns.limits[:, place])
        coordinates = unknowns.coordinates(nearest.point)
        coordinates[place] = x
        found = held.polished(nearest._replace(point=unknowns.points(coordinates)))
        root = min(np.sqrt(max(found.cost - least, 0.0)), 3 * level)
        if abs(root - level) < _NEAR * level:
            return float(found.point[place])
        if root > level:
            outside = x, root
        elif x == unknowns.limits[limit, place]:
            break
        else:
            before, inside, nearest = inside, (x, root), found
        (a, low), (b, high) = (inside, outside) if outside else (before, inside)
        step = a + (b - a) * (level - low) / max(high - low, 1e-9) - x
        step = float(np.clip(step, -_LONGEST, _LONGEST))
    return float(found.point[place] if outside else unknowns.bounds[limit, place])
