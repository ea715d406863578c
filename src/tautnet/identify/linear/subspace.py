"""The poles and read-out of a linear model, by a subspace method.

Future outputs are regressed on the past and on future inputs. What the past explains spans the
observability matrix [C; CA; CA^2; ...], whose shift structure gives A and C. The other matrices
enter a free run linearly, so the caller finds them by least squares.
"""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import linalg

from tautnet.arrays import Array

# Windows in the regression. More would sharpen a first guess that is refined anyway.
_MOST_WINDOWS = 6000
# Keeps the regression solvable on noise-free signals and on constant inputs.
_RIDGE = 1e-11
# A pole at the origin has no logarithm, and one this small is gone within a step.
_FASTEST = 0.02
# Rates per sample up to this keep a Runge-Kutta step stable.
_STIFFEST = 2.0


@dataclass(frozen=True)
class Subspace:
    """The leading directions of the observability matrix, at ``stride`` samples a step."""

    directions: Array  # (horizon * outputs, most states)
    outputs: int
    stride: int

    def realize(self, states: int, euler: bool) -> tuple[Array, Array]:
        """A stable A, with time in samples, and C. For Euler, ``I + A`` takes the exact step."""
        observability = self.directions[:, :states]
        shift = linalg.lstsq(observability[: -self.outputs], observability[self.outputs :])[0]
        poles, modes = linalg.eig(shift)
        radii = np.maximum(np.abs(poles), _FASTEST)
        angles = np.where(poles.imag == 0, 0.0, np.angle(poles))
        rates = (-np.abs(np.log(radii)) + 1j * angles) / self.stride
        rates = np.expm1(rates) if euler else rates / np.maximum(np.abs(rates) / _STIFFEST, 1)
        return ((modes * rates) @ linalg.pinv(modes)).real, observability[: self.outputs]


def subspace(runs: list[tuple[Array, Array]], horizon: int, stride: int) -> Subspace | None:
    """Analyse evenly sampled (inputs, outputs) pairs; None if they are too short for it."""
    inputs, outputs = runs[0][0].shape[1], runs[0][1].shape[1]
    coarse = [_block_means(np.hstack(run), stride) for run in runs]
    views = [sliding_window_view(z, 2 * horizon, axis=0) for z in coarse if len(z) >= 2 * horizon]
    count = sum(map(len, views))
    if count < horizon * (2 * inputs + outputs) + 2:
        return None
    windows = np.concatenate([view[:: count // _MOST_WINDOWS + 1] for view in views])
    windows = (windows - windows.mean(axis=0)).transpose(0, 2, 1)
    parts = (windows[:, horizon:, :inputs], windows[:, :horizon], windows[:, horizon:, inputs:])
    stacked = np.hstack([part.reshape(len(windows), -1) for part in parts])
    moments = stacked.T @ stacked / len(windows)
    ridge = _RIDGE * max(moments.max(), 1.0)
    factor = linalg.cholesky(moments + ridge * np.eye(len(moments)), lower=True)
    past = slice(horizon * inputs, horizon * (2 * inputs + outputs))
    directions, strengths, _ = linalg.svd(factor[past.stop :, past], full_matrices=False)
    return Subspace(directions * np.sqrt(strengths + _RIDGE), outputs, stride)


def _block_means(signals: Array, stride: int) -> Array:
    blocks = len(signals) // stride
    return np.asarray(signals[: blocks * stride].reshape(blocks, stride, signals.shape[1]).mean(1))
