"""Which tags drive an output, copy another tag, follow the output, or do nothing.

A tag is an input if its past helps to predict the output's next value, beyond the output's own
past and the other inputs (Granger's test). The past is summed up in windows that widen with the
lag, so that a few coefficients cover any dead time and lag.

A sensor downstream helps too, as a second look at the output. The output's past explains such a
tag better than its future does. That is also true of a controller's valve, but the valve opposes
the output's surprises, whereas the sensor goes along with them.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tautnet.arrays import Array, Indices
from tautnet.data.record import Mask

FEWEST_ROWS = 60
_LONGEST_LAG, _WIDENING = 400, 1.5
# The regressions see at most so many rows, and so many rows times tags, which bounds their work.
_ROWS, _CELLS = 60_000, 2_000_000
# A chi-square of n degrees passes n + 2 sqrt(n x) + 2 x with a chance below exp(-x). This is x.
_SURPRISE = 11.0
_FOLLOWER, _COPY, _BETWEEN = 0.5, 0.2, 0.05  # what other tags leave of a tag's variance
_LAGGING = 0.6  # the most hindsight of a sensor downstream
_CLEAR = 4.0  # standard errors


@dataclass(frozen=True)
class Role:
    """What a tag is to an output.

    Attributes:
        role: "input", "copy", "follows" or "none".
        strength: Its rank among the tags of that role.
        of: The position of the tag that it copies.
        controlled: Whether a controller sets it from the output.
    """

    role: str
    strength: float = 0.0
    of: int | None = None
    controlled: bool = False


def roles(tags: Array, output: Array, stretch: Indices) -> list[Role]:
    """The role of each column of ``tags`` (samples, tags). NaN marks a missing value.

    ``stretch`` numbers the unbroken stretches of the rows.
    """
    log = _Log(tags, output, stretch)
    if not log.usable:
        return [Role("none")] * tags.shape[1]
    converted = {k for k in log.varying if abs(log.correlation(k, log.output)) > 0.9999}
    followers = converted | set(filter(log.follows, log.varying))
    controlled = [k for k in log.varying if k not in followers and log.opposes(k)]
    # A setpoint foretells the output as well as the valve does, but acts only through that.
    setpoints = {k for k in log.varying if controlled and log.reads_the_same(k)} - {
        *controlled,
        *followers,
    }
    candidates = sorted({*log.varying} - followers - setpoints)

    def passes_on(k: int) -> bool:
        """Whether a tag only lies between another and the output, and so cannot be set."""
        sources = (j for j in candidates if j != k and (j in controlled or k not in controlled))
        return any(log.left(k, [j]) < _BETWEEN and log.lags(k, j) for j in sources)

    while True:
        # The loads explain much of a valve's moves, so it would seem a copy if it came after them.
        inputs = log.chosen([], [k for k in candidates if k in controlled])
        inputs = log.chosen(inputs, [k for k in candidates if k not in inputs])
        if (between := next(filter(passes_on, inputs), None)) is None:
            break
        candidates.remove(between)

    def role(k: int) -> Role:
        if k in inputs:
            return Role("input", log.gain(k, inputs), controlled=k in controlled)
        if k not in log.varying or k in setpoints:
            return Role("none")
        left, source = min(((log.left(k, [j]), j) for j in inputs), default=(1.0, None))
        by_output = log.left(k, [log.output])
        if left < min(_COPY, by_output):
            return Role("copy", -left, source, k in controlled)
        if k in followers or (log.reacts(k) and log.hindsight(k, log.output) < 1):
            return Role("follows", -by_output)
        twins = (j for j in log.varying if j < k and abs(log.correlation(j, k)) > 0.995)
        twin = next(twins, None)
        return Role("none", log.gain(k, inputs)) if twin is None else Role("copy", -1.0, twin)

    return [role(k) for k in range(tags.shape[1])]


def followers(tags: Array, output: Array, stretch: Indices) -> list[int]:
    """The columns of ``tags`` that follow the output and do not drive it."""
    log = _Log(tags, output, stretch)
    close = log.close_to_output() if log.usable else []
    return [k for k in close if _Log(tags[:, [k]], output, stretch).follows(0)]


class _Log:
    """Regressions among the tags. The output counts as the last tag."""

    def __init__(self, tags: Array, output: Array, stretch: Indices) -> None:
        self.output, lengths = tags.shape[1], np.bincount(stretch)
        typical = np.median(lengths[stretch]) if len(stretch) else 0
        reach = int(np.clip(min(len(output) / 20, typical / 6), 2, _LONGEST_LAG))
        lags = np.rint(_WIDENING ** np.arange(np.log(reach) / np.log(_WIDENING) + 1))
        self._edges = np.unique(np.r_[0, np.minimum(lags, reach), reach + 1]).astype(np.int64)
        rows = np.arange(reach, len(output) - reach)
        rows = rows[(stretch[rows - reach] == stretch[rows + reach]) & ~np.isnan(output[rows])]
        self._rows = rows[:: -(-len(rows) // min(_ROWS, _CELLS // (self.output + 1))) or 1]
        self._signals, self._raw = [*map(_held, tags.T), _held(output)], (tags, output)
        self.varying = [k for k in range(self.output) if self._varies(k)]
        self.usable = len(self._rows) >= FEWEST_ROWS // 2 and self._varies(self.output)
        self._width, self._reacting = len(self._edges) - 1, dict[int, bool]()

    def _varies(self, k: int) -> bool:
        """Whether a tag moves in these rows, other than to count them."""
        steps = np.diff(self._signals[k][self._rows]) / np.diff(self._rows)
        return len(steps) > 0 and bool(np.ptp(steps) > 1e-9)

    def _windows(self, k: int, way: int = -1) -> Array:
        """(rows, windows): a tag's present value, then its means further back or further ahead."""
        sums = np.r_[0, np.cumsum(self._signals[k])]
        ends = sums[self._rows[:, None] + way * self._edges + (way < 0)]
        means = way * np.diff(ends, axis=1) / np.diff(self._edges)
        return np.asarray(means - means.mean(axis=0))

    @cached_property
    def _gram(self) -> Array:
        every = np.hstack([self._windows(k) for k in range(self.output + 1)])
        return np.asarray(every.T @ every)

    def _columns(self, k: int, first: int = 0) -> list[int]:
        return list(range(k * self._width + first, (k + 1) * self._width))

    def _squares(self, k: int, columns: Sequence[int]) -> float:
        """The squared error of a tag's present value, predicted from some columns."""
        order = [*columns, k * self._width]
        return _least_squares(self._gram[np.ix_(order, order)])

    def _significant(self, gain: float, coefficients: int) -> bool:
        evidence = (len(self._rows) - coefficients) * gain
        chance = self._width + 2 * np.sqrt(self._width * _SURPRISE) + 2 * _SURPRISE
        return bool(evidence > chance)

    def correlation(self, j: int, k: int) -> float:
        gram = self._gram[:: self._width, :: self._width]
        return float(gram[j, k] / np.sqrt(gram[j, j] * gram[k, k]))

    def left(self, k: int, others: Sequence[int]) -> float:
        """The part of a tag's variance that the present and past of others leave unexplained."""
        columns = [column for j in others for column in self._columns(j)]
        return self._squares(k, columns) / self._squares(k, [])

    def _helps(self, j: int, k: int) -> float:
        """What one tag's past takes off the logarithm of another's squared error."""
        own = self._columns(k, 1)
        return float(np.log(self._squares(k, own) / self._squares(k, own + self._columns(j, 1))))

    def _calm(self, own: Array) -> Mask:
        """The rows without a tag's largest jumps. A setpoint's steps drown a controller's moves."""
        now, past = own[:, 0], own[:, 1:]
        jumps = np.abs(now - past @ np.linalg.solve(_ridged(past.T @ past), past.T @ now))
        return np.asarray(jumps <= np.quantile(jumps, 0.98))

    def reacts(self, k: int) -> bool:
        """Whether the output's past helps to predict a tag."""
        if k not in self._reacting:
            own = self._windows(k)
            columns = np.c_[self._past[:, 1:], np.ones(len(own)), own[:, ::-1]][self._calm(own)]
            gram, first = columns.T @ columns, self._width - 1
            gain = np.log(_least_squares(gram[first:, first:]) / _least_squares(gram))
            self._reacting[k] = self._significant(gain, 2 * self._width)
        return self._reacting[k]

    @cached_property
    def _past(self) -> Array:
        return self._windows(self.output)

    @cached_property
    def _predictors(self) -> dict[int, list[int]]:
        """A tag that reacts to the output may do so at once, so its present value is not used."""
        return {k: self._columns(k, int(self.reacts(k))) for k in self.varying}

    def gain(self, k: int, inputs: Sequence[int]) -> float:
        """What a tag takes off the logarithm of the output's squared error, beside the inputs."""
        known = self._columns(self.output, 1)
        known += [column for j in inputs if j != k for column in self._predictors[j]]
        without, with_it = (
            self._squares(self.output, known + c) for c in ([], self._predictors[k])
        )
        return float(np.log(without / with_it))

    def _repeats(self, k: int, others: Sequence[int]) -> bool:
        """Whether a tag is only another reading of others: what they leave of it is noise."""
        left, columns = self.left(k, others), [c for j in others for c in self._columns(j)]
        new = self._squares(k, columns + self._columns(k, 1)) / self._squares(k, columns)
        return left < _COPY and new > 0.3

    def chosen(self, given: list[int], candidates: Sequence[int]) -> list[int]:
        """The given inputs and the candidates that earn their place, by stepwise regression."""

        def merit(k: int, inputs: list[int]) -> float:
            others = [j for j in inputs if j != k]
            gain, coefficients = self.gain(k, others), (len(others) + 2) * self._width
            return gain * (self._significant(gain, coefficients) and not self._repeats(k, others))

        inputs, waiting = list(given), list(candidates)
        while waiting and (len(inputs) + 2) * self._width < len(self._rows) / 2:
            best = max(waiting, key=lambda k: merit(k, inputs))
            if not merit(best, inputs):
                break
            waiting.remove(best)
            for k in inputs[len(given) :]:
                if not merit(k, [*inputs, best]):
                    inputs.remove(k)
            inputs.append(best)
        return inputs

    def reads_the_same(self, k: int) -> bool:
        """Whether a tag has about the output's values, as a setpoint and a spare sensor do."""
        tags, output = self._raw
        errors = np.nan_to_num(np.abs(tags[self._rows, k] - output[self._rows]), nan=np.inf)
        return bool(np.median(errors) < np.std(output[self._rows]) / 2)

    def _around(self, k: int) -> tuple[Array, Array]:
        return self._windows(k), self._windows(k, 1)

    def close_to_output(self) -> list[int]:
        """The tags that the output mostly explains, found without the products of all pairs."""
        past, now = self._past, np.array(self._signals).T[self._rows]
        left = np.var(now - past @ np.linalg.lstsq(past, now)[0], axis=0)
        return [k for k in self.varying if left[k] < _FOLLOWER * now[:, k].var()]

    def hindsight(self, k: int, source: int) -> float:
        """What a source's past leaves of a tag, over what its future leaves."""
        both = np.c_[self._around(source)[1], self._windows(k)[:, 0]]
        return self._squares(k, self._columns(source)) / _least_squares(both.T @ both)

    def follows(self, k: int) -> bool:
        """Whether a tag is mostly a second look at the output."""
        close = self.left(k, [self.output]) < _FOLLOWER
        second = close and (self.lags(k, self.output) or self._is_spare(k))
        return (second or self._lags_samples(k)) and not self.opposes(k)

    def lags(self, k: int, source: int) -> bool:
        """Whether a tag lags behind a source.

        The past of a plant that responds at once reveals its input too, but is less like it.
        """
        past, future = (_likeness(self._windows(k)[:, 0], own) for own in self._around(source))
        return bool(past[1:].max() > future[1:].max() and self.hindsight(k, source) < _LAGGING)

    def _lags_samples(self, k: int) -> bool:
        """Rare samples have no course to compare with, so ask whether a tag's future shows them."""
        if np.isnan(self._raw[1]).mean() < 0.5:
            return False
        now = self._past[:, 0]
        past, future = (_likeness(now, own) for own in self._around(k))
        return bool(future[1:].max() > max(past.max(), 1 - _COPY))

    def _is_spare(self, k: int) -> bool:
        """Whether a tag is another sensor of the output, and no input of a very fast plant."""
        if abs(self.correlation(k, self.output)) < 0.95 or self.hindsight(k, self.output) > 1.25:
            return False
        helps = self._helps(k, self.output)
        if self.reads_the_same(k) and np.mean(np.diff(self._signals[k]) != 0) > 0.5:
            # The output may be the noisier of the two, and then says nothing new of the spare.
            return helps < 0.5 and (self.reacts(k) or self._significant(helps, 0))
        return self.reacts(k) and helps < self._helps(self.output, k)

    def opposes(self, k: int) -> bool:
        """Whether a tag reacts to the output, against the way in which it drives that."""
        if not self.reacts(k):
            return False
        (past, future), own = self._around(self.output), self._windows(k)
        calm = self._calm(own)
        reaction = _first_effect(np.c_[past, own[:, 1:]][calm], self._windows(k, 1)[calm])
        return reaction * _first_effect(np.c_[own, past], future[:, 1:]) < 0


def _held(signal: Array) -> Array:
    """The signal with unit variance, and its last value in place of a missing one."""
    known: Mask = ~np.isnan(signal)
    if not known.any():
        return np.zeros(len(signal))
    held = signal[known][np.maximum(np.cumsum(known) - 1, 0)]
    held = held / (np.abs(held).max() or 1.0)
    return np.asarray((held - held.mean()) / max(held.std(), 1e-13))


def _likeness(signal: Array, columns: Array) -> Array:
    """The squared correlation of a centred signal with each of some centred columns."""
    return np.asarray((signal @ columns) ** 2 / (np.sum(columns**2, axis=0) * (signal @ signal)))


def _ridged(gram: Array) -> Array:
    """Products of columns that stay positive definite, although the columns may be tied."""
    return np.asarray(gram + np.diag(1e-9 * gram.diagonal() + 1e-12))


def _least_squares(gram: Array) -> float:
    """The squared error of the last column's regression on the others, from their products."""
    return float(np.linalg.cholesky(_ridged(gram))[-1, -1] ** 2)


def _first_effect(regressors: Array, targets: Array) -> float:
    """The sign of the first regressor's effect on the first target that clearly has any."""
    inverse = np.linalg.inv(_ridged(regressors.T @ regressors))
    law = inverse @ (regressors.T @ targets)
    errors = np.sqrt(inverse[0, 0] * np.mean((targets - regressors @ law) ** 2, axis=0))
    clear = law[0][np.abs(law[0]) > _CLEAR * errors]
    return float(np.sign(clear[0])) if len(clear) else 0.0
