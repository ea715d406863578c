"""From the members' forecasts to the model's, by how well each has forecast lately.

It is written once, as a graph. Exports keep its fading means in their state, and ``Combiner``
evaluates it for many rows at a time. For each output, with V a filter's own variance::

    expected = V * fading mean of (error^2 / V)        for each member
    weight   = expected^-sharpness
    forecast = trimmed weighted mean + any lasting offset
    variance = weighted (expected + spread), rescaled by its own errors in the same way
"""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from tautnet.arrays import Array
from tautnet.compiled import kernel
from tautnet.equations import graph
from tautnet.equations.graph import Function, Node, argument, constant, join, less, where
from tautnet.equations.numeric import evaluate
from tautnet.models.ensemble import TrimmedMean, for_each, sorted_mean, total, trimmed_mean
from tautnet.models.trained import TrainedNetwork
from tautnet.training.kalman import MOST_RATIO

_LEAST_VARIANCE = 1e-16
# The errors' quickly fading mean is an offset once it is this many of its own deviations from zero.
_OFFSET_MEMORY, _OFFSET_EVIDENCE = 0.7, 5.0
_LEAST_GATE = 6.0  # in standard deviations
# A member that strays shows it in its errors only a horizon later. Until then it is doubted for
# lying over so many of the members' usual errors from their median.
_ASTRAY, _MEDIAN = 3.0, 0.45
_ABSURD = 10.0  # times the size of the readings, or of those in training
# Members share a training record, so their spread understates their error. With 1 here, the
# intervals of a plant with 120 training samples held 79%.
_SPREAD = 2.0
_LEAST_FREEDOM = 8.0  # of a variance, which the held-out errors alone provide
_CELLS = 50_000  # in the largest array of one batch of rows

# From values, where they count, a memory, a first value and a few words on what they are, to the
# fading mean of those that are known by now.
Fading = Callable[[Node, Node, float, float, str], Node]


@dataclass(frozen=True, eq=False)
class Adaptation:
    """How a model's forecasts follow their own errors. A model without any keeps fixed weights.

    Attributes:
        gate: (outputs,) a single reading that is more deviations off than this is left out.
        forecasters: Further members, which have no say in the free run.
        leaders: So many first members of the model forecast too. All twelve would take twice
            as long, for an error that is 1% smaller.
        memory: What each measurement leaves of a fading mean.
        sharpness: The power by which a smaller error earns a larger weight.
    """

    gate: Array
    forecasters: tuple[TrainedNetwork, ...] = ()
    memory: float = 0.97
    sharpness: float = 3.0
    leaders: int = 6

    @classmethod
    def of(cls, errors: Sequence[Array], forecasters: Sequence[TrainedNetwork]) -> "Adaptation":
        """From each output's one-step errors. Jumps like those that it has shown are not wild.

        The heavier their tail, the further the next record's largest may exceed this one's.
        """
        sizes = [np.abs(own[np.isfinite(own)]) for own in errors]
        tails = [own.max() / np.sqrt(np.mean(own**2)) if own.any() else 0.0 for own in sizes]
        return cls(np.fmax(np.square(tails) / 2, _LEAST_GATE), tuple(forecasters))


def is_known(y: Node) -> Node:
    """1 where y is not NaN. Tools simplify y == y, the usual test, to true."""
    return graph.entrywise("equal", *(graph.entrywise("fill", y, other) for other in (0.0, 1.0)))


def squared_ratio(error: Node, variance: Node) -> Node:
    """The squared error over its variance, or the most that it may be if that is not a number."""
    ratio = error * error / variance
    return where(less(ratio, MOST_RATIO), ratio, MOST_RATIO)


def combined(
    members: Sequence[Node],
    y: Node,
    mean: TrimmedMean,
    adaptation: Adaptation | None,
    fading: Fading,
    horizon: int = 1,
    trimmed: Callable[[Node, Node, int, float], Node] = trimmed_mean,
) -> tuple[Node, Node, Node]:
    """The forecast and the ends of its 95% interval. A member that is not finite has no say.

    Args:
        members: For each, its forecasts, their variances, and 1 where it left y out as wild.
        y: The scaled measurements, which reach the result only through ``fading``.
    """
    count, p = len(members), y.size
    means, variances, wild = (join(*(one[k * p :][:p] for one in members)) for k in range(3))
    sound = less(means * means + variances, np.inf) * less(-_LEAST_VARIANCE, variances)
    if adaptation:
        counted = is_known(y) * less(total(wild, count), count / 2)
        variances += _LEAST_VARIANCE
        ratios = squared_ratio(for_each(y, count) - means, variances)
        lately = fading(ratios, for_each(counted, count), adaptation.memory, 1.0, "members' errors")
        expected = variances * lately + _LEAST_VARIANCE
        doubted = expected + _absurdity(means, y, counted, fading, adaptation.memory)
        if horizon > 1 and count > 2:
            even = _shares(sound, count)
            middle, usual = (trimmed(own, even, count, _MEDIAN) for own in (means, expected))
            gaps = means - for_each(middle, count)
            doubted += _beyond(gaps * gaps, _ASTRAY**2 * usual)
        precisions = where(sound, constant("", 1.0) / doubted, 0.0)
        weights = graph.entrywise("power", _shares(precisions, count), adaptation.sharpness)
    else:
        expected, weights = variances, sound * constant("weights", mean.weights.repeat(p))
    forecast, promised, variance, freedom = means, variances, expected, np.inf
    if count > 1:
        weights = _shares(weights, count)
        forecast = trimmed(means, weights, count, mean.trim)
        gaps = means - for_each(forecast, count)
        promised, variance = (
            total(where(sound, weights * own, 0.0), count)
            for own in (variances, expected + (_SPREAD if adaptation else 1.0) * gaps * gaps)
        )
    if adaptation:
        counted *= less((y - forecast) * (y - forecast) + promised, np.inf)
        forecast += _offset(y - forecast, promised, counted, fading, horizon)
        ratios = squared_ratio(y - forecast, variance)
        # Forecasts that overlap share their errors, so it takes more of them to show a variance.
        memory = adaptation.memory ** (horizon**-0.5)
        variance *= fading(ratios, counted, memory, 1.0, "forecast's errors")
        freedom = (1 + memory) / max(1 - memory, 1e-12) / horizon
    half = float(special.stdtrit(max(freedom, _LEAST_FREEDOM), 0.975)) * graph.entrywise(
        "sqrt", variance
    )
    bounded = less(forecast * forecast + half, np.inf)
    return (
        forecast,
        where(bounded, forecast - half, -np.inf),
        where(bounded, forecast + half, np.inf),
    )


def _absurdity(means: Node, y: Node, counted: Node, fading: Fading, memory: float) -> Node:
    """How far each squared forecast is beyond anything like the latest readings."""
    level = fading(y * y, counted * less(y * y, np.inf), memory, 1.0, "readings' size")
    return _beyond(means * means, _ABSURD**2 * (level + 1.0))


def _beyond(values: Node, limit: Node) -> Node:
    """By how much each member's values exceed a limit that all share, or 0."""
    excess = values - for_each(limit, values.size // limit.size)
    return where(less(0.0, excess), excess, 0.0)


def _shares(values: Node, count: int) -> Node:
    return values / for_each(total(values, count), count)


def _offset(errors: Node, variances: Node, counted: Node, fading: Fading, horizon: int) -> Node:
    """The errors' latest mean, shrunk so that it is zero while chance or one jolt explains it."""
    values, p = join(errors, errors * errors, variances), errors.size
    means = fading(values, for_each(counted, 3), _OFFSET_MEMORY, 0.0, "offset")
    offset, share = means[:p], min(horizon * (1 - _OFFSET_MEMORY) / (1 + _OFFSET_MEMORY), 1.0)
    chance, scatter = _OFFSET_EVIDENCE**2 * share * means[2 * p :], means[p:][:p] - offset * offset
    doubt = where(less(chance, scatter), scatter, chance)
    return where(less(doubt, offset * offset), offset - doubt / offset, 0.0)


@kernel
def _fade(values: Array, counted: Array, memory: float, means: Array, first: int) -> None:
    """Fill the rows of ``means`` from ``first`` on, one for each row of the values."""
    for t in range(len(values)):
        for j in range(values.shape[1]):
            old = means[first + t - 1, j]
            new = memory * old + (1.0 - memory) * values[t, j]
            means[first + t, j] = new if counted[t, j] else old


def _sorted(node: Node, values: Array, weights: Array) -> Array:
    """The trimmed mean by sorting, which is quicker than comparing every pair."""
    shape = len(values), -1, node.size
    return sorted_mean(
        values.reshape(shape).swapaxes(0, 1), weights.reshape(shape).swapaxes(0, 1), node.data
    )


class Combiner:
    """Evaluates ``combined`` on one stretch of rows after another.

    A row's forecast uses the errors that were known ``horizon`` rows earlier.
    """

    def __init__(
        self, members: int, outputs: int, mean: TrimmedMean, how: Adaptation | None, horizon: int
    ) -> None:
        def fading(values: Node, counted: Node, memory: float, first: float, _: str) -> Node:
            node = Node("fading", values.size, (values, counted), memory)
            self._latest[node] = np.full((horizon, values.size), first)
            return node

        def trimmed(values: Node, weights: Node, _members: int, trim: float) -> Node:
            return Node("sorted", outputs, (values, weights), trim)

        self._latest: dict[Node, Array] = {}
        *each, y = (argument("", size * outputs) for size in [3] * members + [1])
        results = combined(each, y, mean, how, fading, horizon, trimmed)
        self._function = Function("", (*each, y), results)
        self._rows = _CELLS // (members * outputs) + 1

    def copy(self) -> "Combiner":
        """One that goes on from here without changing this one."""
        other = copy.copy(self)
        other._latest = dict(self._latest)
        return other

    def run(self, members: Sequence[Array], y: Array) -> Array:
        """(3, rows, outputs) from y and each member's (rows, 3 outputs)."""
        parts = (
            [one[first : first + self._rows] for one in (*members, y)]
            for first in range(0, len(y), self._rows)
        )
        rules = {"fading": self._fade, "sorted": _sorted}
        found = [evaluate(self._function, *part, further=rules) for part in parts]
        return np.concatenate(found, axis=1)

    def _fade(self, node: Node, values: Array, counted: Array) -> Array:
        latest = self._latest[node]
        means = np.vstack([latest, values])
        values, counted = np.ascontiguousarray(values), np.ascontiguousarray(counted)
        _fade(values, counted, node.data, means, len(latest))
        self._latest[node] = means[len(values) :]
        return means[: len(values)]
