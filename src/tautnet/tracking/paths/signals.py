"""A target or an input of ``track``, given as a function or as samples, read at any times."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.interpolate import make_interp_spline

from tautnet.arrays import Array
from tautnet.data.arguments import default_names
from tautnet.data.record import Record
from tautnet.errors import InputError
from tautnet.tracking.paths.checks import numbers

Source = Callable[[Array], ArrayLike] | tuple[ArrayLike, ArrayLike] | Record


@dataclass(frozen=True)
class Signal:
    """A function from times (M,) to values (M, width), and the samples behind it, if any."""

    role: str
    width: int
    function: Callable[[Array], ArrayLike]
    samples: Record | None = None

    @property
    def span(self) -> tuple[float, float]:
        """The times between which the signal is known."""
        return (0.0, np.inf) if self.samples is None else (self.samples.t[0], self.samples.t[-1])

    @property
    def names(self) -> tuple[str, ...]:
        """The samples' own names, or those that a record would give."""
        if self.samples is not None:
            return self.samples.outputs if self.role == "target" else self.samples.inputs
        return default_names("outputs" if self.role == "target" else "inputs", self.width)

    def require_cover(self, start: float, end: float) -> None:
        """Refuse to extrapolate samples by more than their own spacing."""
        if self.samples is None:
            return
        (first, last), margin = self.span, 1.001 * np.median(np.diff(self.samples.t))
        if start < first - margin or end > last + margin:
            raise InputError(
                f"the samples of the {self.role} run from {first:g} to {last:g}, but are needed "
                f"from {start:g} to {end:g}"
            )

    def at(self, t: Array) -> Array:
        """The values (M, width). A target is NaN where it asks for nothing."""
        values = numbers(f"the {self.role}", self.function(t.copy()))
        if values.shape == t.shape and self.width == 1:
            values = values[:, None]
        if values.shape != (len(t), self.width):
            raise InputError(
                f"for {len(t)} times the {self.role} must give an array of shape "
                f"{(len(t), self.width)}, not {values.shape}"
            )
        bad = np.isinf(values) if self.role == "target" else ~np.isfinite(values)
        if bad.any():
            raise InputError(f"the {self.role} is not finite at t = {t[np.argwhere(bad)[0, 0]]:g}")
        return values


def target_signal(target: Source, outputs: int) -> Signal:
    """A target. Samples are joined by a cubic spline."""
    return _signal("target", target, outputs, degree=3)


def input_signal(inputs: Source | None, neurons: int, end: float) -> Signal:
    """An input to each neuron, or none. Samples are joined by straight lines."""
    if inputs is None:
        return Signal("input", 0, lambda t: np.empty((len(t), 0)))
    signal = _signal("input", inputs, neurons, degree=1)
    signal.require_cover(0.0, end)
    return signal


def _signal(role: str, source: Any, width: int, degree: int) -> Signal:
    if callable(source):
        return Signal(role, width, source)
    if isinstance(source, tuple | list) and len(source) == 2:
        source = Record(t=source[0], **{"y" if role == "target" else "u": source[1]})
    if not isinstance(source, Record):
        raise InputError(
            f"the {role} must be a function of time, a pair (times, values) or a Record, not "
            f"{type(source).__name__}"
        )
    values = source.y if role == "target" else source.u
    if values.shape[1] != width:
        raise InputError(f"the {role} has {values.shape[1]} signal(s); the network needs {width}")
    counts = np.sum(~np.isnan(values), axis=0)
    if counts.min() < 2:
        raise InputError(f"each signal of the {role} needs at least 2 samples")
    splines = [
        make_interp_spline(source.t[~np.isnan(y)], y[~np.isnan(y)], k=min(degree, count - 1))
        for y, count in zip(values.T, counts, strict=True)
    ]
    return Signal(role, width, lambda t: np.column_stack([one(t) for one in splines]), source)
