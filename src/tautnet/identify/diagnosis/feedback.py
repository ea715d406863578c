"""Whether a controller sets an input from an output. There are two signs of that.

In open loop the past outputs say nothing of the next input that the past inputs do not (Granger's
test). They also do if the input is measured with noise, or moves between samples. But then the
input seems to go along with the output's surprises, whereas a controller opposes them.

A precise log of a controller's moves gives its measurements away, which leaves that test no power.
But those moves follow the output by an exact law, which breaks only where the setpoint moves.
"""

import numpy as np
from numpy.typing import NDArray

from tautnet.arrays import Array
from tautnet.identify.regression import (
    coupling,
    lagged,
    least_squares,
    robust_spread,
    standardized,
)

_LAGS, _OWN_LAGS = 4, 30  # An output also recalls the input's distant past, so that is given too.
_OTHERS, _PAIRS = 4, 24  # the other inputs that are allowed for, and the pairs that are tested
_FEWEST = 100  # samples
# The output must explain this part of what is new in the input, with a chi-square of _LAGS degrees
# of freedom that chance passes once in 20,000 times.
_SHARE, _EVIDENCE = 0.05, 25.0
# Surprises in the input and the output that are as alike as this may be the plant's feedthrough.
_ALIKE = 0.95
# An input is very smooth if its own past leaves this part of its spread, and follows a law if the
# output leaves this part of that.
_SMOOTH, _EXACT = 0.02, 0.2
_REWEIGHTINGS, _ROUNDING = 12, 1e-6


def loops(u: Array, y: Array, share: float = _SHARE) -> list[tuple[int, int]]:
    """The pairs (input, output) that are in a loop. NaN marks a missing output.

    The output must explain this ``share`` of what is new in the input.
    """
    outputs = [k for k in range(y.shape[1]) if np.mean(np.isnan(y[:, k])) < 0.1]
    if len(y) < _FEWEST or not outputs or not u.shape[1]:
        return []
    u, rows, filled = standardized(u), np.arange(len(y)), []
    for signal in y.T[outputs]:
        known = ~np.isnan(signal)
        filled.append(standardized(np.interp(rows, rows[known], signal[known])))
    strengths = np.array([coupling(u, signal) for signal in filled])
    found: dict[int, int] = {}
    for pair in np.argsort(-strengths, axis=None)[:_PAIRS]:
        j, i = divmod(int(pair), u.shape[1])
        others = [k for k in np.argsort(-strengths[j]) if k != i][: min(_OTHERS, len(y) // 100)]
        missing = np.isnan(y[:, outputs[j]])
        signals = u[:, i], filled[j], u[:, others], missing
        if i not in found and (_follows_a_law(*signals) or _opposes(*signals, share)):
            found[i] = outputs[j]
    return sorted(found.items())


def _robust(
    regressors: Array, targets: Array, first: Array, floor: float = 0.0
) -> tuple[Array, Array]:
    """The residuals and weights of a regression that discounts its large residuals.

    It starts from the ``first`` ones. None below a ``floor``, as a part of their RMS, is large.
    """
    residual, before = first, np.zeros(len(first))
    for _ in range(_REWEIGHTINGS):
        scale = max(robust_spread(residual), floor * residual.std(), 1e-9)
        weights = (1 + (residual / (4 * scale)) ** 2) ** -2
        if np.abs(weights - before).max() < 0.01:
            break
        residual, before = (
            targets - regressors @ least_squares(regressors, targets, weights),
            weights,
        )
    return residual, weights


def _follows_a_law(u: Array, y: Array, others: Array, missing: NDArray[np.bool_]) -> bool:
    """Whether the output all but fixes the input, in a way that no feedthrough would."""
    start = min(_OWN_LAGS, len(u) // 10)
    usable = np.convolve(missing, np.ones(_LAGS + 1))[start : len(u)] == 0
    usable &= np.diff(u)[start - 1 :] != 0  # or else it is held by hand, or at a limit
    if usable.sum() < max(_FEWEST // 2, len(u) / 4):
        return False
    known = np.c_[lagged(others, 0, _LAGS, start), np.ones(len(usable)), lagged(u, 1, start, start)]
    now, known, outputs = u[start:][usable], known[usable], lagged(y, 0, _LAGS, start)[usable]
    # A law for the input's changes holds at every setpoint.
    changes = np.diff(lagged(u, 0, _LAGS, start)[usable], axis=1)
    law, jumps = np.c_[outputs, known[:, :-start], changes[:, 1:]], np.diff(changes)[:, 0]
    breaks = -_robust(law, changes[:, 0], jumps)[0]
    if robust_spread(breaks) > _EXACT * np.std(now - known @ least_squares(known, now)):
        return False
    usual = robust_spread(_robust(known, now, jumps)[0])
    if robust_spread(breaks) > _EXACT * usual or usual < _ROUNDING:
        return False
    if robust_spread(_robust(law[:, 1:], changes[:, 0], jumps)[0]) < _EXACT * usual:
        return True  # it needs only earlier outputs
    # Where a setpoint breaks the law, the output does nothing unusual. Where a disturbance or a
    # saturation breaks a feedthrough, it does.
    past = np.c_[outputs[:, 1:], known]
    called_for = now - breaks - past @ least_squares(past, now - breaks)
    usual = robust_spread(called_for)
    broken = np.abs(breaks) > max(usual, 10 * robust_spread(breaks))
    shown, moved = called_for[broken], (called_for + breaks)[broken]
    along = np.sign(breaks[broken]) @ np.clip(shown / usual, -2, 2)
    evidence = (moved @ moved - 4 * shown @ shown) / usual**2
    return bool(evidence > _EVIDENCE and along**2 < 9 * broken.sum())


def _opposes(u: Array, y: Array, others: Array, missing: NDArray[np.bool_], share: float) -> bool:
    """Whether the input reacts to the output, against the way in which it drives that output."""
    start = min(_OWN_LAGS, len(u) // 10)
    usable = np.convolve(missing, np.ones(_LAGS + 1))[start : len(u)] == 0
    others = np.c_[others, _a_period_away(u, start)]
    inputs = lagged(u, 1, start, start), lagged(others, 0, _LAGS, start)
    past = np.column_stack([lagged(y, 1, _LAGS, start), *inputs, np.ones(len(usable))])[usable]
    now = np.c_[u, y][start:][usable]
    coefficients = least_squares(past, now)
    residual, surprise = (now - past @ coefficients).T
    if (residual @ surprise) ** 2 >= _ALIKE**2 * (residual @ residual) * (surprise @ surprise):
        return False
    # An output is a second look at a very smooth input, and so helps to foretell it in open loop
    # too. There only the exact law of a controller counts.
    own, law = (
        now[:, 0] - known @ least_squares(known, now[:, 0])
        for known in (past[:, _LAGS:], np.c_[past, now[:, 1]])
    )
    if own.std() < _SMOOTH and robust_spread(law) > _EXACT * robust_spread(own):
        return False
    drive = _response(coefficients[:_LAGS, 1], coefficients[_LAGS : _LAGS + start, 1])
    if drive * _reaction(past, now[:, 0], surprise, np.ones(len(past)), share) < 0:
        return True
    # A setpoint's steps drown the controller's small moves, so try again with those discounted.
    weights = _robust(past, now[:, 0], residual, 0.02)[1]
    return drive * _reaction(past, now[:, 0], surprise, weights, share) < 0


def _a_period_away(u: Array, shortest: int) -> Array:
    """An input that repeats, a period earlier or later: that foretells it as the output would."""
    steps, half = standardized(np.diff(u)), len(u) // 2
    products = np.fft.irfft(np.abs(np.fft.rfft(steps, 2 * len(u))) ** 2)[: half + 1]
    period = shortest + 1 + int(products[shortest + 1 :].argmax())
    if products[period] < 0.8 * (len(u) - period):
        return np.zeros((len(u), 0))
    return np.asarray(np.r_[u[period : 2 * period], u[:-period]])


def _reaction(past: Array, u: Array, surprise: Array, weights: Array, share: float) -> float:
    """The input's move over two samples after a unit surprise; 0 unless the output matters.

    The first columns of ``past`` are the output's. The score test has White's variance, so that
    a few large steps are not taken for many.
    """
    both, inputs = np.c_[u, past[:, :_LAGS]], past[:, _LAGS:]
    left = both - inputs @ least_squares(inputs, both, weights)
    scores = (weights * left[:, 0])[:, None] * left[:, 1:]
    if scores.sum(axis=0) @ least_squares(scores, np.ones(len(u))) < _EVIDENCE:
        return 0.0
    law = least_squares(past, u, weights)
    residual = u - past @ law
    if weights @ residual**2 + 1e-8 * len(u) > (1 - share) * (weights @ left[:, 0] ** 2):
        return 0.0
    at_once = least_squares(surprise[:, None], residual, weights)[0]
    return float(at_once + law[0] + law[_LAGS] * at_once)


def _response(own: Array, driven: Array) -> float:
    """The largest value of an ARX model's step response."""
    steps = np.zeros(len(driven) + _LAGS)
    for k, push in enumerate(np.cumsum(driven)):
        steps[k + _LAGS] = own[::-1] @ steps[k : k + _LAGS] + push
    return float(steps[np.abs(steps).argmax()])
