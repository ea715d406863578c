"""The free run of fitted equations that need error control, or that start by their record."""

from dataclasses import replace

import numpy as np

from tautnet.arrays import Array
from tautnet.data.record import Mask, Record
from tautnet.errors import warn
from tautnet.models.experiments import all_rows, from_start
from tautnet.models.integration import USUAL, Integrator
from tautnet.models.trained import LEAST_NOISE, TrainedNetwork
from tautnet.models.warmup import keeps_stated_start
from tautnet.networks.physical import EquationNetwork
from tautnet.optimize.residuals import least_squares
from tautnet.trajectory.grid import Timing

_NUDGE = 1e-6  # of a state's spread


class ControlledRun:
    """A member on one unbroken record, which has the model's signals and time."""

    def __init__(
        self, member: TrainedNetwork, network: EquationNetwork, timing: Timing, record: Record
    ) -> None:
        equations, self._network, self._timing = network.equations, network, timing
        self._member = replace(member, weights=network.weights_for(member.weights, record._label))
        if equations.each and not network.knows(record._label):
            names = ", ".join(name for name, one in equations.parameters.items() if one.each)
            warn(f"the model does not know this record's own {names}, and takes the median")
        self._rows = from_start(all_rows(record, equations), equations)
        self._samples = np.searchsorted(self._rows.t, record.t, "right") - 1
        self._units = member.weights[network.layout.units]
        self._stated = np.array([one is not None for one in network.per_state("initial")])
        stored = member.starting_at(self._rows.t[0]).initial_state
        self._shift = np.where(self._stated, 0.0, stored * self._units)

    def run(self, known: Array) -> tuple[Array, Array]:
        """States and scaled outputs at the samples, after a warm-up on the ``known`` ones."""
        shift = self._warmed_up(known) if (~np.isnan(known)).any() else self._shift
        integrator = Integrator(self._network, [self._rows], self._timing)
        found = integrator.run(self._member.weights[None, None], shift[None, None], USUAL, True)
        return found.states[0, self._samples] / self._units, found.outputs[0, self._samples]

    def started(self) -> TrainedNetwork:
        """The member as it stands at the record's first row."""
        return replace(self._member, initial_state=self.run(np.empty(0))[0][0])

    def _warmed_up(self, known: Array) -> Array:
        member, samples, seen = self._member, self._samples[: len(known)], ~np.isnan(known)
        integrator = Integrator(self._network, [self._rows[: samples[-1] + 1]], self._timing)
        noise, spread = np.maximum(member.noise, LEAST_NOISE), member.spread * self._units

        def fitted(free: Mask) -> tuple[float, Array]:
            axes = np.diag(spread)[free]

            def residuals(moves: Array) -> Array:
                weights = np.tile(member.weights, (len(moves), 1, 1))
                y = integrator.run(weights, (self._shift + moves @ axes)[:, None], USUAL).outputs
                return np.hstack([((y[:, samples] - known) / noise)[:, seen], moves])

            def slopes(move: Array) -> Array:
                each = residuals(move + _NUDGE * np.eye(len(move) + 1, len(move), -1))
                return np.asarray((each[1:] - each[0]).T / _NUDGE)

            move = np.zeros(len(axes))
            if len(move) and np.isfinite(residuals(move[None])).all():
                move = least_squares(
                    lambda x: residuals(x[None])[0], move, slopes, max_iter=25, ftol=1e-6
                ).x
            return float(np.sum(residuals(move[None]) ** 2) / 2), self._shift + move @ axes

        cost, kept = fitted(~(self._stated | member.clock))
        if self._network.equations.start is None and self._stated.any():
            lower, freed = fitted(~member.clock)
            if not keeps_stated_start(member, cost - lower, seen.sum(), self._stated.sum()):
                return freed
        return kept
