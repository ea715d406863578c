"""How far to go along a descent direction.

With f(t) the cost at step length t, one bracketing search serves every set of conditions. A set
says only whether a trial is too short or too long.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from tautnet.errors import InputError

MAX_TRIALS = 40
MARGIN = 0.1  # a trial keeps this share of the bracket from each end, so the bracket shrinks
GROWTH = (2.0, 10.0)  # the least and most that a step grows before there is a bracket
ROUNDING = 1e-14  # two costs this close, relatively, differ by noise alone


class LinePoint(NamedTuple):
    """The step length t, f(t) - f(0) and f'(t)."""

    length: float
    rise: float
    slope: float


@dataclass(frozen=True)
class Wolfe:
    """Sufficient decrease, f(t) <= f(0) + c1 t f'(0), and a flatter slope, f'(t) >= c2 f'(0).

    ``strong`` asks for |f'(t)| <= c2 |f'(0)|. A positive c3 also asks for |f'(t)| >= c3 |f'(0)|,
    which gives the extended conditions of Di Fiore, Fanelli and Zellini.
    """

    c1: float = 1e-4
    c2: float = 0.9
    c3: float = 0.0
    strong: bool = False

    def __post_init__(self) -> None:
        if not (0 < self.c1 < self.c2 < 1 and 0 <= self.c3 < self.c2):
            raise InputError(f"The line search needs 0 < c1 < c2 < 1 and c3 < c2, not {self}.")

    def too_long(self, trial: LinePoint, slope: float) -> bool:
        return (
            trial.rise > self.c1 * trial.length * slope
            or (self.strong and trial.slope > -self.c2 * slope)
            or abs(trial.slope) < -self.c3 * slope
        )

    def too_short(self, trial: LinePoint, slope: float) -> bool:
        return trial.slope < self.c2 * slope

    def aim(self, short: LinePoint, long: LinePoint, slope: float) -> float:
        if abs(long.slope) < -self.c3 * slope:
            # The minimum itself is excluded, so aim at a slope in the middle of those allowed.
            wanted = 0.5 * (self.c2 + self.c3) * slope
            share = (wanted - short.slope) / (long.slope - short.slope)
            return short.length + share * (long.length - short.length)
        return cubic_minimizer(short, long)


@dataclass(frozen=True)
class Goldstein:
    """The Armijo-Goldstein conditions: (1 - c1) t f'(0) <= f(t) - f(0) <= c1 t f'(0)."""

    c1: float = 0.25

    def __post_init__(self) -> None:
        if not 0 < self.c1 < 0.5:
            raise InputError(f"The Goldstein search needs 0 < c1 < 0.5, not {self.c1}.")

    def too_long(self, trial: LinePoint, slope: float) -> bool:
        return trial.rise > self.c1 * trial.length * slope

    def too_short(self, trial: LinePoint, slope: float) -> bool:
        return trial.rise < (1 - self.c1) * trial.length * slope

    def aim(self, short: LinePoint, long: LinePoint, slope: float) -> float:
        return cubic_minimizer(short, long)


Conditions = Wolfe | Goldstein

LINE_SEARCHES: dict[str, Conditions] = {
    "wolfe": Wolfe(),
    "strong_wolfe": Wolfe(strong=True),
    "extended_wolfe": Wolfe(strong=True, c3=1e-4),
    "goldstein": Goldstein(),
}


def search(
    along: Callable[[float], tuple[float, float]],
    cost: float,
    slope: float,
    length: float,
    conditions: Conditions,
) -> float | None:
    """Return an acceptable step length, always the last one tried, or None if none was found.

    ``along(t)`` gives f(t) and f'(t); ``cost`` and ``slope`` are f(0) and f'(0) < 0.
    """
    before = short = LinePoint(0.0, 0.0, slope)
    long = None
    for _ in range(MAX_TRIALS):
        value, new_slope = along(length)
        rise = value - cost
        if abs(rise) <= ROUNDING * abs(cost):
            # The slopes keep their digits after the costs have lost theirs.
            rise = 0.5 * length * (slope + new_slope)
        trial = LinePoint(length, rise, new_slope)
        if not math.isfinite(rise + new_slope) or conditions.too_long(trial, slope):
            long = trial
        elif conditions.too_short(trial, slope):
            before, short = short, trial
        else:
            return length
        if long is None:
            length = _beyond(before, short)
        elif long.length - short.length > ROUNDING * long.length:
            length = _inside(short.length, long.length, conditions.aim(short, long, slope))
        else:
            break
    return None


def cubic_minimizer(a: LinePoint, b: LinePoint) -> float:
    """The local minimum of the cubic through two trials, the shorter first; NaN if it has none."""
    width = b.length - a.length
    d1 = a.slope + b.slope - 3 * (b.rise - a.rise) / width
    square = d1 * d1 - a.slope * b.slope
    d2 = math.sqrt(square) if square >= 0 else math.nan
    denominator = b.slope - a.slope + 2 * d2
    return b.length - width * (b.slope + d2 - d1) / denominator if denominator else math.nan


def _beyond(before: LinePoint, short: LinePoint) -> float:
    least, most = (factor * short.length for factor in GROWTH)
    guess = cubic_minimizer(before, short)
    return min(max(guess, least), most) if guess > short.length else most


def _inside(low: float, high: float, guess: float) -> float:
    if math.isnan(guess):
        return 0.5 * (low + high)
    margin = MARGIN * (high - low)
    return min(max(guess, low + margin), high - margin)
