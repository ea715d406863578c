"""The fixed step that suits some equations, for the filter, lock-step training and exports."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tautnet.arrays import Array
from tautnet.equations.specification import TIME
from tautnet.equations.switches import is_abrupt, switches
from tautnet.errors import InputError
from tautnet.identify.budget import Budget
from tautnet.identify.physical.likelihood import Likelihood
from tautnet.models.integration import COARSE

# A finer step may change the errors by this part of their size: in the search, and at its end.
ROUGH, ACCURATE = 0.1, 0.003
_NEGLIGIBLE = 1e-7  # of an output's spread
_LEAST_STEPS = 64  # of the last grid: a shorter one saves no time that a user would notice
_MOST_STEPS, _MOST_PER_SAMPLE = 2**17, 8
# So many steps that resolve the fastest decay follow all that is slower, and need no check.
_PLENTY = 4096


def needs_fixed_steps(likelihood: Likelihood) -> bool:
    """The filter does, networks train faster on them, and friction would stall error control."""
    equations = likelihood.network.equations
    lines = [line for own in switches(equations).values() for line in own]
    if (likelihood.filtered or equations.discrete) and equations.uses(*lines) - {TIME}:
        raise InputError(
            "a switch's time cannot be fitted with process noise or a next, which take fixed "
            "steps. Make it a constant, or write a ramp such as tanh((t - t_on) / width)"
        )
    if likelihood.filtered or not equations.plain or lines:
        return likelihood.filtered
    return bool(equations.networks) or (is_abrupt(equations) and not equations.discrete)


def with_substeps(likelihood: Likelihood, substeps: int) -> Likelihood:
    """On fixed steps: so many in a sample, or as many as cost no time."""
    timing, span = likelihood.timing, sum(np.ptp(one.t) for one, _ in likelihood.stretches)
    least = math.ceil(_LEAST_STEPS * timing.step / span)
    substeps = 1 if likelihood.network.equations.discrete else max(substeps, least)
    return replace(likelihood, timing=replace(timing, substeps=substeps), tolerance=0.0)


def affordable(likelihood: Likelihood, most: int = _MOST_STEPS) -> bool:
    samples = sum(len(record) for record, _ in likelihood.stretches)
    return likelihood.steps <= max(most, _MOST_PER_SAMPLE * samples)


def _gap(likelihood: Likelihood, errors: Array, better: Array) -> float:
    sizes = np.maximum(likelihood.rms(better), _NEGLIGIBLE / ACCURATE)
    return float(np.fmin((likelihood.rms(errors - better) / sizes).max(), np.inf))


def gaps(likelihood: Likelihood, points: Array) -> Array:
    """For each point, how much halving the step changes its errors, beside their size."""
    if likelihood.tolerance or likelihood.network.equations.discrete:
        return np.zeros(len(points))
    better = likelihood.finer
    if switches(likelihood.network.equations):  # half the step may miss the same pulse
        likelihood = replace(likelihood, filtered=False)
        better = replace(likelihood, tolerance=COARSE)
    coarse, fine = (one.innovations(points).errors for one in (likelihood, better))
    return np.array([_gap(likelihood, a, b) for a, b in zip(coarse, fine, strict=True)])


def refined(
    likelihood: Likelihood, point: Array, tolerance: float, exact: Array | None = None
) -> tuple[Likelihood, float]:
    """With its step halved until it suits the point, and the gap that is left.

    That is the gap to the ``exact`` errors, or else to those at half the step.
    """

    def gap_of(one: Likelihood) -> float:
        return gaps(one, point[None])[0] if exact is None else _gap(one, one.misses(point), exact)

    gap = gap_of(likelihood)
    while gap > tolerance and affordable(likelihood.finer):
        likelihood, last = likelihood.finer, gap
        gap = gap_of(likelihood)
        # Where a rate jumps, each halving gains little.
        if last / 5 < gap < ROUGH / 3:
            tolerance = ROUGH
    return likelihood, gap


def stabilized(
    likelihood: Likelihood, points: Array, budget: Budget, most: int = _MOST_STEPS
) -> Likelihood | None:
    """On the coarsest grid that suits the first point, or half of them, or else the most."""
    count, chosen = 0, None
    while True:
        suited = gaps(likelihood, points) < ROUGH
        if suited[0] or suited.mean() >= 0.5:
            return likelihood
        if suited.sum() > count:
            count, chosen = suited.sum(), likelihood
        if not affordable(likelihood.finer, most) or budget.stop():
            return chosen
        likelihood = likelihood.finer


class Stepping(NamedTuple):
    """The likelihood as a model of the equations runs. ``EquationNetwork`` has the rest."""

    likelihood: Likelihood
    controlled: bool
    unstepped: str = ""


def for_model(likelihood: Likelihood, point: Array) -> Stepping:
    """Fixed steps wherever they agree with the error control, since exports can take those."""
    equations = likelihood.network.equations
    by_record = (
        bool(equations.each) or equations.starts_by_inputs or isinstance(equations.start, float)
    )
    if equations.doses or equations.delays:
        return Stepping(likelihood, True, "have doses" if equations.doses else "have a dead time")
    if equations.discrete or not likelihood.tolerance:
        return Stepping(likelihood, by_record)
    point, switched = likelihood.alike(point), bool(switches(equations))
    needed = math.ceil(likelihood.solution(point[None]).fastest * likelihood.timing.step)
    fixed = with_substeps(likelihood, min(needed, 2**40))
    if not affordable(fixed):
        return Stepping(likelihood, True, "are too stiff")
    gap = ROUGH
    if switched or needed < fixed.timing.substeps or affordable(fixed, _PLENTY):
        fixed, gap = refined(fixed, point, ACCURATE, likelihood.misses(point))
    if gap > ROUGH:
        return Stepping(likelihood, True, "change too abruptly")
    controlled = by_record or switched or gap > ACCURATE
    if not controlled and equations.steady_noise:
        return Stepping(fixed, False)
    return Stepping(replace(likelihood, timing=fixed.timing), controlled)
