"""Predictions k samples ahead, for plants whose free run cannot be scored."""

import numpy as np

from tautnet.arrays import Array
from tautnet.errors import InputError
from tautnet.models.scores import default_warmup
from tautnet.models.trained import TrainedNetwork
from tautnet.trajectory.grid import Timing
from tautnet.trajectory.problem import free_run
from tautnet.trajectory.schemes import SCHEMES

# Each prediction costs a warm-up, so a long record is scored at this many evenly spread samples.
_MOST_PREDICTIONS = 250
# Samples per state in a warm-up: few, so that it follows the latest outputs.
_WINDOW_PER_STATE = 5


def k_step_outputs(
    members: tuple[TrainedNetwork, ...], timing: Timing, t: Array, u: Array, y: Array, horizon: int
) -> Array:
    """Each member's outputs, warmed up on samples that end ``horizon`` before the one predicted.

    Returns (members, samples, outputs), with NaN at samples that were not predicted.
    """
    states = max(member.network.states for member in members)
    window = max(min(_WINDOW_PER_STATE * states, default_warmup(len(t))), 1)
    reach = window + horizon - 1
    if reach >= len(t):
        raise InputError(f"a horizon of {horizon} is too long for a record of {len(t)} samples")
    ends = np.unique(np.linspace(reach, len(t) - 1, _MOST_PREDICTIONS).astype(np.int64))
    predicted = np.full((len(members), *y.shape), np.nan)
    for member, outputs in zip(members, predicted, strict=True):
        whole, rows = timing.segment(t, u, y, member.time_scale)
        whole = whole.delayed(member.delays * timing.substeps, u[0])
        for end in ends:
            first, known = rows[end - reach], rows[end - horizon]
            start = member.estimate_start(timing, whole.part(first, known + 1))
            ahead = whole.part(first, rows[end] + 1)
            run = free_run(member.network, SCHEMES[timing.scheme], member.weights, ahead, start)
            outputs[end] = np.nan_to_num(run[1][-1], nan=np.inf)
    return predicted
