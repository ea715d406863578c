"""The cycles that one network is to hold: those recorded, and others at inputs between them.

A network trained at three speeds could do anything at a fourth. So the recorded cycles are
aligned, and their shapes and the logarithms of their periods are interpolated by cubic splines.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.interpolate import RBFInterpolator
from scipy.spatial.distance import cdist

from tautnet.arrays import Array
from tautnet.tracking.oscillators.cycle import EVEN, LAP, Cycle
from tautnet.tracking.oscillators.phase import mean_cycle, offset
from tautnet.tracking.oscillators.rhythms import Rhythm

_TRAINED_BETWEEN, _CHECKED_BETWEEN = 4, 8  # for each input
_CLOUD = 2000  # random mixtures of the recorded inputs, from which those are picked
_SMOOTHING = 1e-3  # keeps two records at nearly the same inputs from bending the splines


@dataclass(frozen=True)
class Family:
    """Values of the inputs: the recorded ones, then those trained on, then those only checked.

    Attributes:
        inputs: (values, inputs), of which the first are zero.
        speeds: (values,) the laps made in the time of the slowest one.
        cycles: One for each value that is trained on.
        shifts: (values,) what to add to a cycle's phases to align it with the first.
        shapes: (values, phases, outputs) the aligned cycles at the phases ``EVEN``.
        recorded: How many were recorded.
    """

    inputs: Array
    speeds: Array
    cycles: tuple[Cycle, ...]
    shifts: Array
    shapes: Array
    recorded: int


def family_of(rhythms: Sequence[Rhythm]) -> Family:
    known, cycles = np.array([one.inputs for one in rhythms]), [one.cycle for one in rhythms]
    curves = [mean_cycle(one.phases / LAP, one.values).curve for one in cycles]
    if len(rhythms) == 1:
        return Family(known, np.ones(1), (*cycles,), np.zeros(1), curves[0](EVEN)[None], 1)
    shifts = np.array([offset(curves[0], EVEN, curve(EVEN)) for curve in curves])

    def between(values: Array) -> Array:
        spline = RBFInterpolator(known, values, kernel="cubic", smoothing=_SMOOTHING)
        return np.asarray(spline(new))

    new = _spread(known, (_TRAINED_BETWEEN + _CHECKED_BETWEEN) * known.shape[1])
    aligned = np.array([curve(EVEN - shift) for curve, shift in zip(curves, shifts, strict=True)])
    shapes = between(aligned)
    noise = np.max([one.noise for one in cycles], axis=0)
    cycles += [Cycle(LAP * EVEN, y, noise) for y in shapes[: _TRAINED_BETWEEN * known.shape[1]]]
    periods = np.array([one.period for one in rhythms])
    periods = np.r_[periods, np.exp(between(np.log(periods)))]
    shifts = LAP * np.r_[shifts, np.zeros(len(new))]
    inputs, shapes = np.vstack([known, new]), np.vstack([aligned, shapes])
    return Family(inputs, periods.max() / periods, (*cycles,), shifts, shapes, len(known))


def _spread(known: Array, count: int) -> Array:
    """Mixtures of the known points, each as far as can be from all before it."""
    shares = np.random.default_rng(0).dirichlet(np.full(len(known), 1 / len(known)), _CLOUD)
    cloud, points = shares @ known, known
    for _ in range(count):
        points = np.vstack([points, cloud[cdist(cloud, points).min(axis=1).argmax()]])
    return points[len(known) :]
