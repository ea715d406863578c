"""The quasi-Newton methods on a batch, for networks too large for a Gram matrix.

The members' costs are summed, so they share one line search.
"""

from collections.abc import Callable

import numpy as np

from tautnet.arrays import Array
from tautnet.compiled.lanes import LANES, in_lanes
from tautnet.optimize.quasi_newton import quasi_newton
from tautnet.optimize.status import Reason, Status
from tautnet.optimize.updates import make_rule
from tautnet.training.objective import Mask, Objective, Reached, Watch

# An iteration of Levenberg-Marquardt gains about as much as this many quasi-Newton steps.
STEPS = 100


def descend(
    objective: Objective,
    rule: str,
    rounds: int,
    tolerance: float,
    watch: Watch | None,
    overdue: Callable[[], object],
) -> list[Reached]:
    """Take rounds of ``STEPS`` steps by one of ``updates.RULES``. ``watch`` sees each round.

    A round ends early once it is ``overdue``.
    """
    data, q, run = objective.data, len(objective.trained), objective.batch.room()
    # The unknowns hold one copy of what several lanes repeat.
    places = np.arange(objective.x0.size).reshape(-1, LANES)
    repeated = slice(q if data.shared else None)
    places[repeated] = places[repeated][:, data.owners]
    _, first, places = np.unique(places, return_index=True, return_inverse=True)
    places, copies = places.reshape(-1, LANES), np.bincount(data.owners)[data.owners]

    def progress(unknowns: Array, before: Array | float) -> tuple[Array, Array, Mask]:
        x = in_lanes(unknowns[places])
        noise = objective.noise(objective.misfit(x, objective.run(x, run)))
        return noise, np.ones(LANES), np.log(before / noise).mean(axis=0) < tolerance

    def cost(unknowns: Array) -> tuple[float, Array]:
        """With each deviation at its best, that is the sum of count * log(deviation^2)."""
        x = in_lanes(unknowns[places])
        misfit = objective.misfit(x, objective.run(x, run))
        deviations = objective.deviations(misfit)
        costs = misfit.cost(deviations) + 2 * (data.counts * np.log(deviations)).sum(axis=0)
        gradient = 2 * objective.gradient(x, run, deviations) / (1 if data.shared else copies)
        summed = np.bincount(places.ravel(), gradient.ravel())
        return float((costs / copies).sum()), np.asarray(summed, dtype=np.float64)

    x0 = objective.x0.ravel()[first]
    seen = progress(x0, np.inf)

    def observe(unknowns: Array, now: tuple[float, ...]) -> Status | None:
        nonlocal seen
        if now[0] % STEPS and not overdue():
            return None
        seen = progress(unknowns, seen[0])
        return Status(Reason.STOPPED, "") if objective.show(watch, *seen) or seen[2].all() else None

    found = quasi_newton(cost, x0, make_rule(rule), max_iter=rounds * STEPS, callback=observe)
    if found.status.reason is Reason.INTERRUPTED:
        raise KeyboardInterrupt
    last = progress(found.x, seen[0]) if found.iterations % STEPS else seen
    return objective.reached(in_lanes(found.x[places]), *last)
