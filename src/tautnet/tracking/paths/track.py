"""``track``: train a CTRNN's connections so that some of its neurons follow a path."""

import math
import time

import numpy as np
from numpy.typing import ArrayLike

from tautnet.arrays import Array
from tautnet.errors import InputError, require_choice, require_count, require_positive, warn
from tautnet.networks.ctrnn import CTRNN
from tautnet.threads import serial_blas
from tautnet.tracking.paths.checks import shaped
from tautnet.tracking.paths.method import PathSolver
from tautnet.tracking.paths.path import Limits, Path, describe_path
from tautnet.tracking.paths.result import TrackFit, result
from tautnet.tracking.paths.signals import Source
from tautnet.trajectory.schemes import EULER, SCHEMES

_RESTARTS = 3
# Without a step, the first grid has at least this many steps in the window, and in a time
# constant. It is refined to this tolerance, as a part of the target's size.
_WINDOW_STEPS, _TIME_CONSTANT_STEPS = 48, 8
_TOLERANCE = 1e-4


def track(
    network: CTRNN,
    target: Source,
    *,
    window: tuple[float, float] | None = None,
    step: float | None = None,
    scheme: str | None = None,
    tolerance: float | None = None,
    inputs: Source | None = None,
    l1: float = 0.0,
    mask: ArrayLike | None = None,
    weight_bounds: Limits | None = None,
    state_bounds: Limits | None = None,
    initial_weights: ArrayLike | None = None,
    formulation: str = "simultaneous",
    solver: str = "native",
    hessian: str | None = None,
    stop_at: float | None = None,
    max_iter: int | None = None,
    restarts: int | None = None,
    time_limit: float | None = None,
    seed: int = 0,
) -> TrackFit:
    """Train W in ``dv/dt = W tanh(v) - C v + bias + inputs(t)``, which starts at time 0.

    The objective is ``step * sum |outputs - target|^2`` over the grid points of the window, plus
    ``l1 * sum |W|``. Ctrl-C returns the best network so far.

    Args:
        network: Gives the size, the output neurons, C, the bias and v(0).
        target: A function from times (M,) to values (M, outputs), in which NaN asks for nothing;
            or samples, as a pair (times, values) or a record, which a cubic spline joins.
        window: The times between which the outputs should follow. By default the samples' span.
        step: The grid's step. Without one, it is refined to a tolerance of 1e-4 of the target.
        scheme: "euler", "rk4", "trapezoid" or "hermite-simpson". The last two are collocation
            schemes, whose networks run by rk4. By default the last, or rk4 if nested.
        tolerance: Halve the step and solve again, until DOP853 departs from the outputs that
            training saw by no more than this.
        inputs: An input to each neuron: a function from times to (M, neurons), or samples, which
            straight lines join. The model then takes as many inputs.
        l1: The penalty on the weights' magnitudes. Weights that it removes are exactly zero.
        mask: (neurons, neurons) True where a connection is allowed. The others are zero.
        weight_bounds: (lower, upper): each None, a number or (neurons, neurons).
        state_bounds: (lower, upper) at the grid points: each None, a number or (neurons,).
        initial_weights: (neurons, neurons) the first start. Other starts are random.
        formulation: "simultaneous", in which the states are unknowns too, or "nested".
        solver: "native"; "ipopt", which needs the extra of that name; or, for the nested
            formulation without ``l1`` or bounds, a method of ``optimize.minimize``.
        hessian: "gauss-newton" (default) or "exact" for the native solver; "exact" (default) or
            "limited-memory" for Ipopt.
        stop_at: Stop once the objective of a free run is below this.
        max_iter: The most iterations for each start and grid: 1,000, or 3,000 for Ipopt and 10,000
            for a quasi-Newton method.
        restarts: The starts to try, of which the best is kept: 3, or 1 with ``initial_weights``.
        time_limit: Seconds after which the best network so far is returned.
        seed: Fixes the random starts.
    """
    require_positive(
        step=step, tolerance=tolerance, stop_at=stop_at, time_limit=time_limit, optional=True
    )
    deadline = time.monotonic() + (time_limit or math.inf)
    if scheme is None:
        scheme = "rk4" if formulation == "nested" else "hermite-simpson"
    require_choice("scheme", scheme, SCHEMES)
    require_count("max_iter", max_iter or 0, 0)
    method = PathSolver(SCHEMES[scheme], formulation, solver, hessian, max_iter, stop_at, deadline)
    path = describe_path(
        network,
        target,
        window,
        inputs=inputs,
        l1=l1,
        mask=mask,
        weight_bounds=weight_bounds,
        state_bounds=state_bounds,
    )
    starts = _starts(path, initial_weights, restarts, seed)
    with serial_blas():
        level = method.best(path, float(step or _first_step(path, method)), starts)
        if step is None and tolerance is None:
            tolerance = _TOLERANCE * level.size
        if tolerance is not None:
            level = method.refine(level, tolerance)
        fit = result(level, checked=tolerance is not None or method.scheme is not EULER)
    if tolerance is not None and fit.departure is not None and fit.departure > tolerance:
        warn(
            f"at a step of {fit.model.step:g}, DOP853 still departs from the trained outputs by "
            f"{fit.departure:.2g}, more than the tolerance of {tolerance:.2g}"
        )
    return fit


def _first_step(path: Path, method: PathSolver) -> float:
    if method.scheme is EULER:
        raise InputError("euler makes a discrete-time network, so it needs a step")
    start, end = path.window
    longest = min((end - start) / _WINDOW_STEPS, path.time_scale / _TIME_CONSTANT_STEPS)
    return end / math.ceil(end / longest)


def _starts(path: Path, given: ArrayLike | None, restarts: int | None, seed: int) -> list[Array]:
    """Each start's W. Random ones are the paper's: the difference of two uniform matrices."""
    starts = [] if given is None else [shaped("initial_weights", given, path.mask.shape)]
    restarts = (len(starts) or _RESTARTS) if restarts is None else restarts
    require_count("restarts", restarts, 1)
    require_count("seed", seed, 0)
    for rng in np.random.default_rng(seed).spawn(restarts - len(starts)):
        plus, minus = rng.random((2, *path.mask.shape))
        starts.append((plus - minus) / path.time_scale)
    return starts
