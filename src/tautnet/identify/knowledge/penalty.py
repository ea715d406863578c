"""The statements as residuals for the trainer."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from tautnet.arrays import Array
from tautnet.identify.knowledge.conditions import Conditions, Violation, reading
from tautnet.models.steady import Plant, Steady

# Of many points, a training watches those that are nearest to breaking a statement when it begins.
_WATCHED = 96
# A penalty sets in over this width, in margins or in spreads, and is dropped so many widths away.
_WIDTH, _BOUND_WIDTH, _REACH = 0.5, 0.01, 10.0
# Deviations, in spreads: of a later record's rest from its first row, and of the equilibria's RMS
# beyond a bound. Neither can be exact: first rows are noisy, and outputs are clipped anyway.
_REST_DEVIATION, _BOUND_DEVIATION = 0.03, 0.1


def _ramp(violation: Violation, width: float) -> Violation:
    """A softplus, so that a step sees a statement before it breaks it. Zeros are left out."""
    near = np.flatnonzero(~(violation.values < -_REACH * width))
    scaled = violation.values[near] / width
    values = np.logaddexp(0, scaled)
    return Violation(
        width * values,
        lambda rows: np.exp(scaled - values)[rows, None] * violation.slopes(near[rows]),
    )


class _Stack:
    """Several violations as one."""

    def __init__(self, parts: Iterable[Violation], size: int) -> None:
        self._parts, self._size = [one for one in parts if len(one.values)], size
        self.values = np.concatenate([[], *(one.values for one in self._parts)])

    def slopes(self) -> Array:
        each = (one.slopes(np.arange(len(one.values))) for one in self._parts)
        return np.vstack([np.zeros((0, self._size)), *each])


class NetworkPenalty:
    """One network's residuals. Its equilibria are tracked from one iterate to the next.

    Attributes:
        stiffness: The residual for a violation of one margin.
        knee: Beyond this violation a residual grows as its logarithm. Otherwise each long step that
            overshoots a statement is refused, and training stalls.
    """

    def __init__(
        self, conditions: Conditions, weights: Array, middle: Array, start: Array | None
    ) -> None:
        """``middle`` is a typical state, and ``start`` the one that is to be at rest."""
        plant, self._start, self.stiffness, self.knee = conditions.plant(weights), start, 1.0, 3.0
        steady, rests = conditions.equilibria(plant, middle), conditions.requirements.rests
        if steady and len(steady.u) > _WATCHED:
            kept = np.argsort(-_nearness(conditions, steady), kind="stable")[:_WATCHED]
            steady = Steady(plant, steady.x[kept], steady.u[kept])
            conditions = replace(
                conditions, requirements=replace(conditions.requirements, points=steady.u)
            )
        resting = None
        if rests and len(rests.u) > 1 and plant.integrators in (0, conditions.network.outputs):
            resting = plant.steady(rests.u[1:], middle, True, rests.y[1:])
        self._conditions, self._near = conditions, (steady, resting)
        self._evaluate(plant, steady, resting)

    @property
    def violations(self) -> Array:
        """Those that are not zero, at the weights that were last asked about."""
        return self._hard.values

    def residuals(self, weights: Array, accepted: bool = False) -> Array:
        conditions, rests = self._conditions, self._conditions.requirements.rests
        if not np.array_equal(weights[: len(self._weights)], self._weights):
            plant = replace(self._plant, weights=weights[: len(self._weights)].copy())
            steady, resting = self._near
            steady = steady and conditions.equilibria(plant, np.nan_to_num(steady.x), False)
            if resting and rests:
                resting = plant.steady(resting.u, np.nan_to_num(resting.x), False, rests.y[1:])
            self._evaluate(plant, steady, resting)
        if accepted:
            self._near = self._found
        bent = self.knee * np.arcsinh(self.violations / self.knee)
        return np.concatenate([self.stiffness * bent, self._soft.values])

    def jacobian(self, weights: Array) -> Array:
        values = self.residuals(weights, accepted=True)
        rows = np.zeros((len(values), len(weights)))
        if np.isfinite(values).all():
            hard, soft = self._hard.slopes(), self._soft.slopes()
            hard = hard * (self.stiffness / np.hypot(1, self.violations / self.knee))[:, None]
            rows[:, : hard.shape[1]] = np.vstack([hard, soft])
        return rows

    def _evaluate(self, plant: Plant, steady: Steady | None, resting: Steady | None) -> None:
        conditions, of, size = self._conditions, self._conditions.requirements, len(plant.weights)
        self._plant, self._weights, self._found = plant, plant.weights, (steady, resting)
        rest = [] if self._start is None else [conditions.unrest(plant, self._start)]
        self._hard = _Stack(
            [*(_ramp(e, _WIDTH) for e in conditions.violations(plant, steady)), *rest], size
        )
        soft = []
        if resting and of.rests:
            moves = reading(resting, 0.0 if plant.integrators else of.rests.y[1:])
            soft.append(
                moves.times((conditions.span if plant.integrators else 1) / _REST_DEVIATION)
            )
        beyond = [
            _ramp(one, _BOUND_WIDTH).times(len(of.points) ** -0.5 / _BOUND_DEVIATION)
            for one in conditions.beyond(steady)
        ]
        self._soft = _Stack([*beyond, *soft], size)


def _nearness(conditions: Conditions, steady: Steady) -> Array:
    """(points,) each one's best rank in any statement, negated, so that each has its share."""
    count, ranks = len(steady.u), []
    for violation in (*conditions.at_points(steady), *conditions.beyond(steady)):
        # Rounding keeps the points in their order, corners first, while a network is still linear.
        worst = np.round(violation.values.reshape(count, -1).max(axis=1), 1)
        ranks.append(np.argsort(np.argsort(-np.nan_to_num(worst, nan=np.inf), kind="stable")))
    return -np.min(ranks, axis=0) if ranks else np.zeros(count)
