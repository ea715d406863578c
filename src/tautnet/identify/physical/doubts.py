"""What a user must hear about a fit of equations."""

from collections.abc import Mapping, Sequence

import numpy as np

from tautnet.arrays import Array
from tautnet.errors import warn
from tautnet.identify.physical.descents import Optimum
from tautnet.identify.physical.likelihood import Likelihood
from tautnet.identify.physical.quantities import Quantities
from tautnet.identify.result import Estimate
from tautnet.models.scores import independence
from tautnet.models.verdict import POOR

_CHANCE = 1e-4  # that right equations fail the test of one output
_EXACT = 1e-4  # of an output's spread. Smaller errors may be the integrator's
_DIFFERENT = 4.0  # standard errors
_MOST_SHOWN = 8


def misses_inputs(likelihood: Likelihood, residuals: Array, errors: Array) -> bool:
    """Whether the inputs still explain some output's residuals, of which it warns."""
    records, equations = [one for one, _ in likelihood.stretches], likelihood.network.equations
    each, u = np.vstack([one.y for one in records]), np.vstack([one.u for one in records])
    each[~np.isnan(each)] = residuals
    pairs = zip(equations.outputs, each.T, likelihood.rms(errors), strict=True)
    names = [
        repr(name)
        for name, own, size in pairs
        if size > _EXACT and independence(own, u[:, equations.driving]) < _CHANCE
    ]
    if names:
        warn(
            f"the errors of {', '.join(names)} still depend on the inputs, so the equations miss "
            "something, such as a dead time or a lag. Their parameters' error bars do not hold"
        )
    return bool(names)


def alternatives(
    tied: Sequence[Optimum], quantities: Quantities, estimates: Mapping[str, Estimate]
) -> list[dict[str, float]]:
    """The distinct optima that fit as well, of which it warns. A noise's sign means nothing."""
    names = [one.name for one in quantities.parameters]
    values, errors = (
        np.array([getattr(estimates[n], key) for n in names]) for key in ("value", "standard_error")
    )
    each = [quantities.at(one.point[None])[0, : len(names)] for one in tied]
    known, found = each[:1], []
    for own in each[1:]:
        apart = [
            np.abs(np.abs(own) - np.abs(one)) > _DIFFERENT * errors + 1e-3 * np.abs(one)
            for one in known
        ]
        if all(one.any() for one in apart):
            known.append(own)
            moved = np.abs(own - values) > errors
            found.append({n: float(v) for n, v, far in zip(names, own, moved, strict=True) if far})
    for other in found[:1]:
        shown = [f"{name} = {value:.4g}" for name, value in other.items()]
        warn(
            f"other values fit as well: {', '.join(shown[:_MOST_SHOWN])}"
            f"{', ...' * (len(shown) > _MOST_SHOWN)}. A min or max can rule one set out"
        )
    return found


def warn_of_weaknesses(
    likelihood: Likelihood, errors: Array, undetermined: list[str], updated: bool
) -> None:
    """A poor fit says little of what the record could determine."""
    left = dict(zip(likelihood.network.equations.outputs, likelihood.rms(errors), strict=True))
    poor = {name: own for name, own in left.items() if own > POOR}
    for name, own in poor.items():
        warn(
            f"the equations leave {own:.0%} of the spread of {name!r} unexplained. Unless that is "
            "noise, check the starts and the unit of time"
        )
    if not undetermined:
        return
    names = ", ".join(undetermined)
    if len(poor) == len(left):
        warn(f"{names} had no effect where this poor fit ended. Try other starts for them")
    elif updated:
        warn(f"the record does not determine {names}. They stay near their old values")
    else:
        warn(
            f"the record does not determine {names}. Other values fit as well. Fix some as "
            "constants, or record more"
        )
