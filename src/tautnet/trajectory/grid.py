"""From sample times to the grid that a scheme steps over."""

from dataclasses import dataclass

import numpy as np

from tautnet.arrays import Array, Indices
from tautnet.data import limits
from tautnet.data.sampling import DRIFT, stray_step, whole_steps
from tautnet.errors import InputError, require_choice, require_count, require_positive
from tautnet.trajectory.problem import Segment
from tautnet.trajectory.schemes import INTERPOLATIONS, SCHEMES, Scheme, stage_inputs

# How far the usual step may differ for a model that saw uneven steps but is not continuous.
_SPREAD = 0.25


@dataclass(frozen=True)
class Timing:
    """How a model moves through time.

    Attributes:
        scheme: The scheme's name.
        step: The usual interval between samples, in the user's unit of time.
        substeps: The scheme's steps in one such interval.
        interpolation: How inputs move between samples.
        even: Whether every training interval was ``step``, but for dropped rows.
        continuous: Whether an error-controlled solver agrees with the scheme, so that the model
            holds at any step.
    """

    scheme: str
    step: float
    substeps: int = 1
    interpolation: str = "hold"
    even: bool = True
    continuous: bool = False

    def __post_init__(self) -> None:
        require_choice("scheme", self.scheme, SCHEMES)
        require_choice("interpolation", self.interpolation, INTERPOLATIONS)
        require_count("substeps", self.substeps, 1)
        require_positive(step=self.step)

    def segment(
        self, t: Array, inputs: Array, targets: Array, time_scale: float = 1.0
    ) -> tuple[Segment, Indices]:
        """The samples on the grid, with time in units of ``time_scale``, and each one's row."""
        intervals = np.diff(t)
        if not self.continuous and len(intervals):
            intervals = self._at_its_step(intervals)
        counts = np.maximum(np.ceil(intervals / self.step * self.substeps - DRIFT), 1)
        limits.check(limits.SAMPLES, counts.sum(), f"at a step of {self.step:g}, the run")
        parts = counts.astype(np.int64)
        rows = np.concatenate([[0], np.cumsum(parts)])
        if rows[-1] >= len(t):
            inputs, targets = self._fill(rows, inputs, targets)
        steps = np.repeat(intervals / parts / time_scale, parts)
        scheme = SCHEMES[self.scheme]
        return sampled_segment(scheme, steps, inputs, targets, self.interpolation), rows

    def _at_its_step(self, intervals: Array) -> Array:
        """The intervals as a discrete-time model takes them, or the reason why it cannot."""
        usual = float(np.median(intervals))
        off = usual if abs(usual / self.step - 1) > _SPREAD else None
        if (found := stray_step(intervals, self.step) if self.even else off) is not None:
            raise InputError(
                f"this model ({self.scheme}, discrete time) is valid only at its training step of "
                f"{self.step:.6g}, but the record has a step of {found:.6g}. Resample the record, "
                "or train with the scheme rk4 for a model that holds at any step"
            )
        return whole_steps(intervals, self.step) * self.step if self.even else intervals

    def _fill(self, rows: Indices, inputs: Array, targets: Array) -> tuple[Array, Array]:
        """Signals on a grid finer than the samples. The points between have no targets."""
        position = np.interp(np.arange(rows[-1] + 1), rows, np.arange(len(rows)))
        before = position.astype(np.int64)
        filled = inputs[before]
        if self.interpolation == "linear":
            after = np.minimum(before + 1, len(rows) - 1)
            filled = filled + (position - before)[:, None] * (inputs[after] - filled)
        spread = np.full((len(position), targets.shape[1]), np.nan)
        spread[rows] = targets
        return filled, spread


def sampled_segment(
    scheme: Scheme, steps: Array, inputs: Array, targets: Array, interpolation: str = "hold"
) -> Segment:
    """A segment that weighs all targets alike. A target that is NaN is left out."""
    inputs = np.array(inputs, dtype=np.float64, order="C")
    seen = ~np.isnan(targets)
    return Segment(
        np.array(steps, dtype=np.float64),
        inputs,
        stage_inputs(scheme, inputs, interpolation),
        np.ascontiguousarray(np.where(seen, targets, 0.0)),
        np.ascontiguousarray(seen, dtype=np.float64),
    )
