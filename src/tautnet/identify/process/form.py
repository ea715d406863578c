"""What a process model is, and its state-space form. Time is in samples.

For one output, with held inputs and white noise e::

    y = offset + sum of gain exp(-dead s) / ((lag s + 1) (second s + 1)) u + C(q) / D(q) e

An integrating path has s in place of its first lag. C and D have up to two roots. They are given by
their reflection coefficients, which keep the roots inside the unit circle. With D's first at 1, the
disturbance is a random walk.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy import special

from tautnet.arrays import Array, Indices
from tautnet.identify.linear.system import LinearSystem

# A vector of parameters holds these, and then each input's. The lags are logarithms.
OFFSET, RAMP, D1, D2, C1, C2, FIRST_PATH = range(7)
GAIN, LAG, SECOND, DEAD, EACH = range(5)
NO_LAG = -30.0


@dataclass(frozen=True)
class Process:
    """Asks ``fit`` for a process model.

    Each pair of an input and an output gets a gain, a dead time and one or two lags, or an
    integrator. Each output gets a disturbance model, so a controller in the loop does no harm.
    """


@dataclass(frozen=True)
class Paths:
    """One output's model.

    Attributes:
        values: Its parameters.
        fitted: Which of them are fitted.
        integrates: For each input, whether its path does.
    """

    values: tuple[float, ...]
    fitted: tuple[bool, ...]
    integrates: tuple[bool, ...]

    def at(self, values: Array) -> "Paths":
        return replace(self, values=tuple(values.tolist()))

    def changed(self, fitted: dict[int, float], fixed: dict[int, float]) -> "Paths":
        """With some parameters at other values, which are then fitted or fixed."""
        values, free = list(self.values), list(self.fitted)
        for position, value in (fitted | fixed).items():
            values[position], free[position] = float(value), position in fitted
        return replace(self, values=tuple(values), fitted=tuple(free))

    def of(self, kind: int) -> Array:
        """(inputs,) such as each ``GAIN``."""
        return np.array(self.values[FIRST_PATH + kind :: EACH])

    @property
    def wholes(self) -> Indices:
        """(inputs,) the whole samples of each dead time."""
        return self.of(DEAD).astype(np.int64)

    @property
    def second(self) -> NDArray[np.bool_]:
        """(inputs,) which paths have a second lag."""
        return self.of(SECOND) > NO_LAG

    @property
    def order(self) -> int:
        """That of the disturbance."""
        return self.fitted[C1] + self.fitted[C2]

    @property
    def walks(self) -> bool:
        return self.values[D1] == 1


def place(path: int, kind: int) -> int:
    """Where an input's parameter stands."""
    return FIRST_PATH + EACH * path + kind


def recursions(values: Array, integrates: Sequence[bool], wholes: Indices) -> Array:
    """(inputs, 5, points) from values (parameters, points): a1, a2 and three b's for unit gain.

    ``x2+ = a2 x2 + b0 u[k - whole] + b1 u[k - whole - 1] + b2 u[k - whole - 2]`` and
    ``x1+ = a1 x1 + x2+`` give the exact response to a held input, at any dead time.
    """
    lags, seconds, dead = (values[FIRST_PATH + kind :: EACH] for kind in (LAG, SECOND, DEAD))
    sums = np.array(integrates)[:, None]
    first, second = np.where(sums, 0.0, np.exp(-lags)), np.exp(-seconds)
    t = np.arange(1.0, 4.0)[:, None, None] + wholes[:, None] - dead
    slow, gap, later = np.minimum(first, second), np.abs(second - first), np.maximum(t, 0.0)
    rising = later * special.exprel(-gap * later)
    lagged = -np.expm1(-slow * t) - np.exp(-slow * t) * slow * rising
    g = np.diff(np.where(sums, t - rising, lagged), axis=0, prepend=0.0)
    a1, a2 = np.exp(-first), np.exp(-second)
    b0, b1 = g[0], g[1] - (a1 + a2) * g[0]
    total = np.where(sums, 1.0, -np.expm1(-first)) * -np.expm1(-second)
    last = np.where(seconds > NO_LAG, total - b0 - b1, 0.0)
    return np.stack([a1, a2, b0, total - b0 - last, last], axis=1)


def polynomials(values: Array) -> Array:
    """(4, ...) d1, d2, c1 and c2 of ``D = 1 + d1 / q + d2 / q^2``, and of C."""
    d1, d2, c1, c2 = values[D1:FIRST_PATH]
    return np.array([d1 * (d2 - 1), -d2, c1 * (c2 - 1), -c2])


@dataclass(frozen=True)
class ProcessModel:
    """The paths into each output, for samples that lie ``step`` apart."""

    outputs: tuple[Paths, ...]
    step: float

    @property
    def delays(self) -> Indices:
        """(inputs,) the whole samples of dead time that all of an input's paths share."""
        return np.asarray(np.min([one.wholes for one in self.outputs], axis=0))

    @property
    def integrators(self) -> int:
        return sum(any(one.integrates) for one in self.outputs)

    @property
    def disturbances(self) -> int:
        return len(self.outputs) * max(one.order for one in self.outputs)

    @property
    def states(self) -> int:
        lags = sum((1 - np.array(one.integrates) + one.second).sum() for one in self.outputs)
        return int(self.integrators + lags + self._held.sum() + self.disturbances)

    @property
    def _held(self) -> Indices:
        """(inputs,) how many earlier values of each are states."""
        taps = [one.wholes + 1 + one.second for one in self.outputs]
        return np.asarray(np.max(taps, axis=0) - self.delays)

    def system(self, values: Sequence[Array] | None = None) -> LinearSystem:
        """At each output's parameters, or at others near them.

        The states are the integrators, the lags, the earlier inputs, and the disturbances.
        """
        n, m, p, held = self.states, len(self.delays), len(self.outputs), self._held
        moves, reads, gain = np.zeros((n, n + m + 1)), np.zeros((p, n + m + 1)), np.zeros((n, p))
        firsts = n - self.disturbances - np.cumsum(held[::-1])[::-1]
        taps = [np.r_[n + i, firsts[i] : firsts[i] + held[i]] for i in range(m)]
        for own in taps:
            moves[own[1:], own[:-1]] = 1.0
        integrators, lags = iter(range(n)), iter(range(self.integrators, n))
        for j, paths in enumerate(self.outputs):
            v = np.array(paths.values) if values is None else values[j]
            each = recursions(v[:, None], paths.integrates, paths.wholes)[..., 0]
            reads[j, -1] = v[OFFSET]
            if any(paths.integrates):
                total = next(integrators)
                moves[total, [total, -1]], reads[j, total] = (1.0, v[RAMP]), 1.0
            for i, (a1, a2, *b) in enumerate(each):
                rise, count = np.zeros(n + m + 1), 2 + paths.second[i]
                rise[taps[i][paths.wholes[i] - self.delays[i] :][:count]] = b[:count]
                if paths.second[i]:
                    x2, unit = next(lags), 1.0 if paths.integrates[i] else 1 - a1
                    rise[x2] = a2 * unit
                    moves[x2] = rise / unit
                if paths.integrates[i]:
                    moves[total] += v[place(i, GAIN)] * rise
                else:
                    moves[x1 := next(lags)] = rise
                    moves[x1, x1], reads[j, x1] = a1, v[place(i, GAIN)]
            # In this basis a random walk is the first state alone.
            z, (d1, d2, c1, c2) = np.arange(n - self.disturbances + j, n, p), polynomials(v)
            block = np.array([[-d1 - d2, 1.0], [-d2 * (1 + d1 + d2), d2]])
            moves[z[:, None], z], reads[j, z[:1]] = block[: len(z), : len(z)], 1.0
            gain[z, j] = [c1 - d1, c2 - d2 + d2 * (c1 - d1)][: len(z)]
        a, b, c, d = *np.split(moves, [n], axis=1), *np.split(reads, [n], axis=1)
        return LinearSystem(a - np.eye(n), b, c, d, gain)
