"""A recurrent model's signals: their names, and the scaling between the user and the networks."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from tautnet.arrays import Array
from tautnet.data.record import Record
from tautnet.logs.treatments import Treatment, renamed


@dataclass(frozen=True)
class Channels:
    """The inputs or the outputs. A network sees ``(value - offset) / scale``.

    ``low`` and ``high`` bound the values seen in training. Each array has one entry per name.
    """

    names: tuple[str, ...]
    offset: Array
    scale: Array
    low: Array
    high: Array

    @classmethod
    def standardizing(cls, names: tuple[str, ...], values: Array) -> "Channels":
        """Channels that give ``values`` (samples, names) zero mean and unit variance."""
        low, high = np.nanmin(values, axis=0), np.nanmax(values, axis=0)
        # Dividing by the largest value first keeps the squares of any finite signal in range.
        size = np.where(high > low, np.maximum(np.abs(low), np.abs(high)), 1.0)
        offset = np.where(high > low, np.nanmean(values / size, axis=0) * size, low)
        scale = np.where(high > low, np.nanstd(values / size, axis=0) * size, 1.0)
        return cls(names, offset, scale, low, high)

    @classmethod
    def unscaled(cls, names: tuple[str, ...], values: Array) -> "Channels":
        """Channels that pass ``values`` (samples, names) as they are."""
        low, high = np.nanmin(values, axis=0), np.nanmax(values, axis=0)
        return cls(names, np.zeros(len(names)), np.ones(len(names)), low, high)

    def spanning(self, values: Array) -> "Channels":
        """With the same scaling, and a range that takes in these values too."""
        every = np.vstack([self.low, self.high, values])
        return replace(self, low=np.nanmin(every, axis=0), high=np.nanmax(every, axis=0))

    def to_network(self, values: Array) -> Array:
        """Scale values given in the user's units."""
        return (values - self.offset) / self.scale

    def to_user(self, values: Array) -> Array:
        """Undo the scaling."""
        return values * self.scale + self.offset


@dataclass(frozen=True)
class Signals:
    """All that a model remembers of its training record's columns.

    Attributes:
        reading: The flags that read the record.
        bounds: For some outputs by name, the lowest and the highest value. None is an open end.
        treatments: What was done about the record's faults. None takes every record as logged.
        fastest: (inputs,) the largest change of each from one training sample to the next.
        epoch: For equations that were fitted to dates, the one at which their time is 0.
    """

    inputs: Channels
    outputs: Channels
    units: Mapping[str, str]
    time_name: str = "t"
    time_unit: str = ""
    reading: Mapping[str, Any] = field(default_factory=dict)
    bounds: Mapping[str, tuple[float | None, float | None]] = field(default_factory=dict)
    treatments: tuple[Treatment, ...] | None = ()
    fastest: Array | None = None
    epoch: str = ""

    @property
    def limits(self) -> tuple[Array, Array]:
        """Each output's lower and upper bound, which is infinite at an open end."""
        ends = [self.bounds.get(name, (None, None)) for name in self.outputs.names]
        lower, upper = np.array(ends, dtype=np.float64).T
        return np.fmax(lower, -np.inf), np.fmin(upper, np.inf)

    def spanning(self, u: Array, y: Array) -> "Signals":
        """With ranges that take in these inputs and outputs too."""
        return replace(self, inputs=self.inputs.spanning(u), outputs=self.outputs.spanning(y))

    def paced(self, records: Sequence[Record]) -> "Signals":
        """With the changes of these training records' inputs."""
        names = self.inputs.names, self.outputs.names
        inputs = (one._matched(*names, self.units).u for one in records)
        each = [np.fmax.reduce(np.abs(np.diff(u, axis=0)), axis=0, initial=0.0) for u in inputs]
        earlier = [] if self.fastest is None else [self.fastest]
        return replace(self, fastest=np.max(each + earlier, axis=0))

    def treated(self, treatments: Sequence[Treatment] | None, record: Record) -> "Signals":
        """With the treatments that this training record had."""
        names = self.inputs.names + self.outputs.names
        own = None if treatments is None else renamed(treatments, record, names)
        return replace(self, treatments=own)

    def clipped(self, outputs: Array) -> Array:
        """Outputs in the user's units, within their bounds."""
        return np.asarray(np.clip(outputs, *self.limits))
