"""Whether a trained network stays bounded on inputs that it has not seen."""

from dataclasses import replace

import numpy as np

from tautnet.arrays import Array
from tautnet.identify.dataset import Dataset
from tautnet.models.trained import TrainedNetwork

# Standardised outputs this large are far outside any record, yet within an integrator's drift.
_BOUND = 30.0
_LOUDER = 1.3
_MOST_SAMPLES = 50000
# A nudge to the initial state must not end up amplified, and still growing faster than a double
# integrator's, which doubles from the first half of a run to the second.
_NUDGE, _AMPLIFIED, _GROWTH = 1e-7, 10.0, 2.5


def stays_bounded(member: TrainedNetwork, data: Dataset) -> bool:
    """Run on the longest run's input played louder and backwards, then mirrored, then as it is."""
    run = max(data.runs, key=len)[:_MOST_SAMPLES]

    def outputs(u: Array, nudge: float = 0.0) -> Array:
        moved = replace(member, initial_state=member.initial_state + nudge)
        return moved.run(data.timing, run.t, u, run.y[:0])[1]

    mirrored = np.clip(-run.u, run.u.min(axis=0), run.u.max(axis=0))
    bound = _BOUND + np.nanmax(np.abs(run.y), initial=0.0)
    if not all(np.abs(outputs(u)).max() < bound for u in (_LOUDER * run.u[::-1], mirrored)):
        return False
    # A slowly unstable network can follow its own record, balanced on the edge. A nudge shows it.
    gap = np.abs(outputs(run.u, _NUDGE) - outputs(run.u)).max(axis=1) / _NUDGE
    half = len(gap) // 2
    return bool(gap[half:].max() <= max(_GROWTH * gap[: half + 1].max(), _AMPLIFIED))
