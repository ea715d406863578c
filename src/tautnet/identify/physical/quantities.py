"""The named numbers that a fit of equations gives: parameters, derived ones, and noises."""

from typing import NamedTuple

import numpy as np

from tautnet.arrays import Array
from tautnet.equations.entries import NEGATIVE_BINOMIAL, NORMAL
from tautnet.identify.physical.likelihood import Likelihood
from tautnet.identify.physical.unknowns import Unknowns
from tautnet.models.signals import Signals

_NUDGE = 1e-6


class Named(NamedTuple):
    """A number that depends on a point's entries at some ``places``."""

    name: str
    unit: str
    places: tuple[int, ...]
    low: float = -np.inf
    high: float = np.inf


class Quantities:
    """The ``parameters``, then those of the ``report``, and then the ``noises``."""

    def __init__(self, likelihood: Likelihood, signals: Signals) -> None:
        self._likelihood, equations = likelihood, likelihood.network.equations
        self._suffixes = [f"[{record._label}]" for record, _ in likelihood.stretches]
        self._places = np.tile(likelihood.network.layout.parameters, (len(self._suffixes), 1))
        self._places[:, equations.each] = likelihood.own
        self.parameters = [
            Named(name + suffix, one.unit, (*places,), one.low, one.high)
            for k, (name, one) in enumerate(equations.parameters.items())
            for suffix, places in self._copies([k])
        ]
        self.report, self._reported = list[Named](), list[tuple[int, int]]()
        for column, (name, value) in enumerate(equations.report.items()):
            used = [k for k, one in enumerate(equations.parameters) if one in equations.uses(value)]
            for row, (suffix, places) in enumerate(self._copies(used)):
                self.report.append(Named(name + suffix, "", (*places,)))
                self._reported.append((row, column))
        self.noises, self._scaling = list[Named](), list[tuple[float, float]]()
        for k, (name, output) in enumerate(equations.outputs.items()):
            if output.noise_is_fitted:
                counts, normal = output.law == NEGATIVE_BINOMIAL, output.law == NORMAL
                label, unit = (
                    "dispersion" if counts else "noise",
                    signals.units.get(name, "") * normal,
                )
                self.noises.append(
                    Named(f"{label}[{name}]", unit, (likelihood.deviations[k],), 0.0)
                )
                self._scaling.append((signals.outputs.scale[k] if normal else 1.0, 1.0 + counts))
        self.every = [*self.parameters, *self.report, *self.noises]

    def _copies(self, used: list[int]) -> list[tuple[str, list[int]]]:
        """One for each stretch if any of these parameters is, with the places of the parameters."""
        each = {*used} & {*self._likelihood.network.equations.each}
        return [
            *zip(self._suffixes if each else [""], self._places[:, used].tolist(), strict=False)
        ]

    def at(self, points: Array) -> Array:
        """(points, quantities)."""
        own, noises = ([one.places[0] for one in part] for part in (self.parameters, self.noises))
        parts = [points[:, own]]
        if self.report:
            rows, columns = np.transpose(self._reported)
            reported = self._likelihood.network.reported(points[:, self._places[: rows.max() + 1]])
            parts.append(reported[:, rows, columns])
        factors, powers = np.reshape(self._scaling, (-1, 2)).T
        return np.hstack([*parts, factors * points[:, noises] ** powers])

    def slopes(self, unknowns: Unknowns, point: Array) -> Array:
        """(quantities, entries) by the coordinates."""
        places = sorted({place for one in self.every for place in one.places})
        moves, slopes = np.zeros((len(places), len(point))), np.zeros((len(self.every), len(point)))
        moves[np.arange(len(places)), places] = _NUDGE * np.hypot(point, unknowns.knees)[places]
        slopes[:, places] = (self.at(point + moves) - self.at(point - moves)).T / (2 * _NUDGE)
        return slopes
