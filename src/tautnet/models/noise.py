"""What a network does not explain, as a model that a filter can run.

With F one sample of the network's free run, g its output and e white noise::

    y[k]     = g(x[k], u[k]) + v[k]
    x[k + 1] = F(x[k], u[k]) + gain v[k] + w[k]
    v[k]     = autoregression[0] v[k - 1] + autoregression[1] v[k - 2] + ... + e[k]

With no autoregression and no w, this is the innovation form. With v = 0 it is the free run.
"""

from dataclasses import dataclass

import numpy as np

from tautnet.arrays import Array


@dataclass(frozen=True)
class NoiseModel:
    """In the network's own units of state, output and time.

    Attributes:
        gain: (states, outputs) for a sample at the model's step.
        autoregression: (lags, outputs, outputs), perhaps of no lags.
        covariance: (outputs, outputs) of e.
        diffusion: (states, states) the covariance that w gains in a unit of the network's time.
        initial_covariance: (states, states) how unsure a new record's first state is.
    """

    gain: Array
    autoregression: Array
    covariance: Array
    diffusion: Array
    initial_covariance: Array

    @classmethod
    def white(cls, gain: Array, deviations: Array) -> "NoiseModel":
        """The innovation form, with independent errors of these sizes."""
        n, p = gain.shape
        return cls(gain, np.zeros((0, p, p)), np.diag(deviations**2), np.zeros((n, n)), np.eye(n))
