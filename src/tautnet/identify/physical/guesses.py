"""The points that training starts from: the user's own guess, and others around it."""

import numpy as np

from tautnet.arrays import Array
from tautnet.equations.expressions import NAME, Expression
from tautnet.errors import InputError
from tautnet.identify.physical.likelihood import Likelihood
from tautnet.identify.physical.unknowns import Unknowns

# Successive starts lie within these factors of the guess.
_FACTORS = (3.0, 10.0, 2.0, 30.0)
_AVERAGED = 3
_MAGNITUDES = 10.0 ** np.arange(-15, 10, 3)
_FIRST_DEVIATION = 0.1  # of a scaled output
# The spread of a learnt function's first hidden weights. Its outer ones start at zero.
_INNER_SPREAD = 1.0


def measured_states(likelihood: Likelihood) -> dict[int, int]:
    """For each state that an output measures directly, that output."""
    equations = likelihood.network.equations
    states = {Expression(NAME, value=name): k for k, name in enumerate(equations.states)}
    outputs = enumerate(equations.outputs.values())
    return {states[output.value]: r for r, output in outputs if output.value in states}


def first_guess(likelihood: Likelihood, weights: Array | None = None) -> Array:
    """The file's guess as a point, or else that of an older model's weights."""
    network, point = likelihood.network, np.zeros(likelihood.blocks.max() + 1)
    equations, layout = network.equations, network.layout
    if weights is None:
        for k, own in enumerate(equations.parameters.values()):
            point[k] = np.clip(own.start or 0.0, own.low, own.high)
        for layers in layout.layers.values():
            point[layers.width] = 1.0
    else:
        point[: network.size] = weights
    point[layout.offsets], point[layout.scales] = (
        likelihood.scaling.offset,
        likelihood.scaling.scale,
    )
    point[layout.units] = 1.0
    unstated = [output.noise_is_fitted for output in equations.outputs.values()]
    point[likelihood.deviations[unstated]] = _FIRST_DEVIATION
    point, measured = likelihood.alike(point), measured_states(likelihood)
    each = likelihood.stretches, likelihood.shifts, likelihood.starts(point[None])[0]
    for (record, first), shifts, initial in zip(*each, strict=True):
        for k, state in enumerate(equations.states.values()):
            if state.initial and first:
                continue
            start = initial[k] if state.start is None else state.start
            if k in measured and not np.isnan(record.y[:, measured[k]]).all():
                column = record.y[:, measured[k]]
                start = column[np.isnan(column).argmin()]
            point[shifts[k]] = np.clip(start, state.low, state.high) - initial[k]
        if equations.timed:
            point[shifts[-1]] = record.t[0]
    return point


def check_start(likelihood: Likelihood, point: Array) -> None:
    """Refuse equations that have no value where they start."""
    network, equations = likelihood.network, likelihood.network.equations
    given = network.conditions(point[None, network.layout.parameters])
    inputs = np.array([record.u[0] for record, _ in likelihood.stretches])
    initial, found = network.initial(point[network.layout.parameters], inputs), dict[str, Array]()
    for key, values in zip(("initial", "initial_sd", "noise"), (initial, *given), strict=False):
        found |= {f"states.{name}.{key}": values[:, k] for k, name in enumerate(equations.states)}
    for name, value in zip(equations.outputs, given.measurement_noise[0], strict=True):
        found[f"outputs.{name}.noise"] = value
    sides = network.sides(likelihood.weights(point), likelihood.starts(point[None])[0], inputs)[0]
    for key, values in (found | dict(zip(equations.sides, sides, strict=True))).items():
        if not np.isfinite(values).all():
            raise InputError(
                f"{equations.sources[key]}: it is not finite at the start. Look for a division by "
                "zero, or a root or logarithm of a negative number, and change a start or initial"
            )
    for name, state in equations.states.items():
        key = f"states.{name}.initial"
        if state.initial and np.any((found[key] < state.low) | (found[key] > state.high)):
            bounds = f"{state.low:g} to {state.high:g}"
            raise InputError(f"{equations.sources[key]}: it starts outside its bounds, {bounds}")


def sized(likelihood: Likelihood, guess: Array) -> tuple[Unknowns, Array]:
    """The unknowns, and the guess with each parameter that was zero at a likely value.

    That is the value at which it would change the outputs by their spread. One that has no effect
    is tried again once the others have theirs.
    """
    network, likely = likelihood.network, guess.copy()
    owns = list(network.equations.parameters.values())
    waiting = [k for k in network.layout.parameters if guess[k] == 0]
    while waiting:
        signs = np.array([1.0 if owns[k].high > 0 else -1.0 for k in waiting])
        points = np.tile(likely, (len(waiting), len(_MAGNITUDES), 1))
        points[np.arange(len(waiting)), :, waiting] = signs[:, None] * _MAGNITUDES
        errors, variances = likelihood.innovations(likelihood.alike(np.vstack([likely, *points])))
        moved = np.abs(errors[1:] - errors[0]) + np.abs(variances[1:] ** 0.5 - variances[0] ** 0.5)
        change = moved.max(axis=1).reshape(len(waiting), -1)
        sizes = np.where((change > 1e-10) & (change < 1), _MAGNITUDES / change, np.inf).min(axis=1)
        if np.isinf(sizes).all():
            sizes[0] = 1.0
        for k, value in zip(waiting, signs * sizes, strict=True):
            if np.isfinite(value):
                likely[k] = np.clip(value, owns[k].low / 2, owns[k].high / 2)
        waiting = [k for k in waiting if likely[k] == 0]
    likely = likelihood.alike(likely)
    states = np.nan_to_num(np.abs(np.vstack(likelihood.states(likely))), posinf=0.0)
    starts = np.abs(likelihood.starts(likely[None])[0]).max(axis=0)
    typical = np.median(states, axis=0)
    # A run that diverges says nothing of the states' sizes.
    bounded = np.abs(likelihood.misses(likely)).max() < 1e3
    state_sizes = np.maximum(starts, typical * bounded)
    state_sizes[state_sizes == 0] = 1.0
    parameters = np.abs(likely[network.layout.parameters])
    return Unknowns.of(likelihood, parameters, state_sizes), likely


def scattered(
    likelihood: Likelihood, unknowns: Unknowns, guess: Array, count: int, rng: np.random.Generator
) -> Array:
    """(count, entries) points whose parameters and first states are the guess's, times factors."""
    points, varied = np.tile(guess, (count, 1)), np.zeros(len(guess), dtype=bool)
    varied[likelihood.network.layout.parameters] = varied[likelihood.shifts] = True
    states = list(likelihood.network.equations.states.values())
    for k, output in measured_states(likelihood).items():
        varied[likelihood.shifts[:, k]] = False
        # Noise may give a first measurement the wrong sign, so some starts average a few.
        for (record, _), place in zip(likelihood.stretches, likelihood.shifts[:, k], strict=True):
            seen = record.y[~np.isnan(record.y[:, output]), output][:_AVERAGED]
            if len(seen) and not states[k].initial:
                means = np.cumsum(seen) / np.arange(1, len(seen) + 1)
                options = [one for one in (*means, states[k].start) if one is not None]
                points[:, place] = np.clip(
                    rng.choice(np.array(options), count), *unknowns.bounds[:, place]
                )
    varied &= unknowns.free
    varied[likelihood.network.equations.each] = True
    low, high = np.sort(guess[varied] * np.resize(_FACTORS, count)[:, None] ** [[[-1]], [[1]]], 0)
    low, high = (np.clip(end, *unknowns.bounds[:, varied]) for end in (low, high))
    between = low * (high / low) ** rng.uniform(size=low.shape)
    points[:, varied] = np.where(np.isfinite(between), between, guess[varied])
    return likelihood.alike(points)


def argument_ranges(likelihood: Likelihood, point: Array) -> dict[str, tuple[Array, Array]]:
    """The lowest and highest arguments of each learnt function, along the point's run."""
    states = np.vstack(likelihood.states(point))
    calls = likelihood.network.sides(likelihood.weights(point), states, likelihood.inputs)[1]
    return {name: (values.min(axis=0), values.max(axis=0)) for name, values in calls.items()}


def centred(likelihood: Likelihood, point: Array, ranges: dict[str, tuple[Array, Array]]) -> Array:
    """The same functions, with weights that see these ranges as -1 to 1."""
    point = point.copy()
    for name, (low, high) in ranges.items():
        layers = likelihood.network.layout.layers[name]
        centre, width = np.nan_to_num([(low + high) / 2, (high - low) / 2], posinf=0.0, neginf=0.0)
        width = np.where(width > 1e-9 * np.abs(centre), width, np.where(centre, np.abs(centre), 1))
        slopes = point[layers.inner] / point[layers.width]
        point[layers.inner_bias] += slopes @ (centre - point[layers.centre])
        point[layers.inner], point[layers.centre], point[layers.width] = (
            slopes * width,
            centre,
            width,
        )
    return point


def with_functions(
    likelihood: Likelihood, point: Array, count: int, rng: np.random.Generator
) -> Array:
    """Copies of the point whose learnt functions are still constant, with random hidden units."""
    points = np.tile(centred(likelihood, point, argument_ranges(likelihood, point)), (count, 1))
    for layers in likelihood.network.layout.layers.values():
        for part in (layers.inner, layers.inner_bias):
            points[:, part] = rng.normal(0.0, _INNER_SPREAD, (count, *part.shape))
    return points
