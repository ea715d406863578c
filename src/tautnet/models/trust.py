"""When a free run deserves less trust than usual."""

import numpy as np

from tautnet.arrays import Array
from tautnet.errors import warn
from tautnet.models.signals import Channels, Signals

# A new record of the same kind exceeds the old extremes by chance. This part of the range does not
# count as leaving it.
_MARGIN = 0.1
# An output this many training ranges away has diverged, though it may still be finite. It leaves
# room for an integrator that runs far longer than it did in training.
_FAR = 1e6
_FASTER = 2.0


def warn_outside_range(channels: Channels, values: Array, role: str) -> None:
    """Warn of each signal that leaves the range seen in training."""
    for name, column, low, high in zip(
        channels.names, values.T, channels.low, channels.high, strict=True
    ):
        margin = _MARGIN * (high - low) + 1e-9 * abs(high)
        outside = (column < low - margin) | (column > high + margin)
        if outside.any():
            warn(
                f"the {role} {name!r} spans {column.min():.4g} to {column.max():.4g}, outside the "
                f"training range {low:.4g} to {high:.4g}, in {outside.sum()} of {len(column)} "
                "samples. The model extrapolates there"
            )


def warn_of_new_inputs(signals: Signals, t: Array, u: Array, step: float) -> None:
    """Warn of inputs that leave their trained range, or whose usual change exceeds any trained."""
    warn_outside_range(signals.inputs, u, "input")
    if signals.fastest is None or len(t) < 2:
        return
    paces = np.sqrt(np.mean((np.diff(u, axis=0).T * np.fmin(step / np.diff(t), 1)) ** 2, axis=1))
    for name, pace, most in zip(signals.inputs.names, paces, signals.fastest, strict=True):
        if pace > _FASTER * most > 0:
            warn(
                f"the input {name!r} moves {pace / most:.0f} times faster than it ever did in "
                "training. The model extrapolates at such frequencies"
            )


def first_diverged(signals: Signals, inputs: Array, outputs: Array) -> int | None:
    """The first sample at which the outputs are beyond anything that the inputs explain."""
    drive = max(1.0, float(np.abs(signals.inputs.to_network(inputs)).max(initial=0.0)))
    distance = np.abs(outputs - signals.outputs.offset)
    lost = ~(distance < _FAR * drive * signals.outputs.scale).all(axis=1)
    return int(lost.argmax()) if lost.any() else None
