"""What a small step in each input does to each output: how far, and how soon."""

import numpy as np
from scipy import sparse

from tautnet.arrays import Array
from tautnet.models.operating_point import Linearization

# A response has settled if it is steady from 2^29 to 2^30 samples, to this part of its size.
_DOUBLINGS, _STEADY = 30, 1e-6
_RISEN = 1 - np.exp(-1)


def step_response(linear: Linearization) -> tuple[Array, Array]:
    """The static gains and the time constants, each (outputs, inputs).

    A time constant is the time to 63% of the final change, with any dead time. Both are NaN where
    the response does not settle, as for an integrator or an unstable plant.
    """
    # The state 2^k samples after the step, and A to that power. Members and delays leave A sparse.
    powers, states = [sparse.csr_array(linear.A)], [linear.B]
    with np.errstate(all="ignore"):
        for _ in range(_DOUBLINGS):
            states.append(states[-1] + powers[-1] @ states[-1])
            powers.append(powers[-1] @ powers[-1])
        outputs = linear.C @ np.array(states) + linear.D
        sizes = np.abs(outputs).max(axis=0)
        steady = np.isfinite(sizes) & (np.abs(outputs[-1] - outputs[-2]) <= _STEADY * sizes)
    gains, times = np.where(steady, outputs[-1], np.nan), np.full(linear.D.shape, np.nan)

    def rise(j: int, i: int) -> float:
        """Bisect for the last sample below 63%, and interpolate to the next."""

        def share(state: Array) -> float:
            return float((linear.C[j] @ state + linear.D[j, i]) / gains[j, i])

        state, samples = np.zeros(len(linear.A)), 0
        if share(state) >= _RISEN:
            return 0.0
        for k in reversed(range(np.argmax(outputs[:, j, i] / gains[j, i] >= _RISEN))):
            later = states[k][:, i] + powers[k] @ state
            if share(later) < _RISEN:
                state, samples = later, samples + 2**k
        before, after = share(state), share(linear.B[:, i] + powers[0] @ state)
        return float(samples + (_RISEN - before) / (after - before))

    for j, i in np.argwhere(np.abs(gains) > _STEADY * sizes):
        times[j, i] = rise(j, i) * linear.step
    return gains, times
