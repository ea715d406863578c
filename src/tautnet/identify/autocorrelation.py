"""How much less errors say when those in a row are alike."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from tautnet.arrays import Array

_VALUES_PER_LAG = 20
# However alike they are, a record's errors count as so many independent ones.
_LEAST_INDEPENDENT = 10


@dataclass(frozen=True)
class Autoregression:
    """``v[k] = coefficients @ (v[k-1], v[k-2], ...) + e[k]``. e has a ``share`` of v's variance."""

    coefficients: Array
    share: float

    @classmethod
    def of(cls, values: Array, most_lags: int) -> "Autoregression":
        """By Burg's method, which keeps it stable. BIC says whether it has lags, and AIC how many.

        A slow drift under white noise takes many small coefficients, which BIC would drop.
        """
        count, forward, backward = len(values), values[1:], values[:-1]
        found = [cls(np.empty(0), 1.0)]
        for _ in range(min(most_lags, count // _VALUES_PER_LAG)):
            power = forward @ forward + backward @ backward
            reflection = float(2 * forward @ backward / (power * (1 + 1e-9) + 1e-300))
            before = found[-1].coefficients
            coefficients = np.append(before - reflection * before[::-1], reflection)
            found.append(cls(coefficients, found[-1].share * (1 - reflection**2)))
            forward, backward = forward - reflection * backward, backward - reflection * forward
            forward, backward = forward[1:], backward[:-1]
        fits, lags = count * np.log([one.share for one in found]), np.arange(len(found))
        coloured = np.argmin(fits + lags * np.log(count)) > 0
        return found[np.argmin(fits + 2 * lags) if coloured else 0]

    @property
    def time(self) -> float:
        """How many successive values say as much about a mean as one independent value."""
        return float(self.share / (1 - self.coefficients.sum()) ** 2)

    def coloured(self, weights: Array) -> Array:
        """``W' R W`` for weights W (values, count), with R the correlation matrix."""
        if not len(self.coefficients):
            return weights.T @ weights
        # Innovations from before the record count too, for as long as the record again.
        padded = np.vstack([weights[::-1], np.zeros(weights.shape)])
        bands = np.append(1.0, -self.coefficients)[:, None].repeat(len(padded), axis=1)
        filtered = lapack.dtbtrs(bands, padded, uplo="L")[0]
        return np.asarray(self.share * filtered.T @ filtered)


def autocorrelation_time(outputs: Iterable[Autoregression], values: int) -> float:
    """A typical output's, in samples, where there are so many ``values`` in all."""
    time = np.exp(np.mean([np.log(one.time) for one in outputs]))
    return float(np.clip(time, 1.0, max(values / _LEAST_INDEPENDENT, 1.0)))
