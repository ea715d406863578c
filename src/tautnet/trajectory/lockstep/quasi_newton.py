"""The quasi-Newton methods on a cohort, for networks too large for a Gram matrix.

The lanes' costs are summed, so they share one line search.
"""

import time
from collections.abc import Callable

import numpy as np

from tautnet.arrays import Array
from tautnet.compiled.lanes import LANES, in_lanes
from tautnet.optimize.quasi_newton import quasi_newton
from tautnet.optimize.status import Reason, Status
from tautnet.optimize.updates import make_rule
from tautnet.trajectory.lockstep.objective import Likelihood
from tautnet.trajectory.lockstep.training import Progress


def descend(
    likelihood: Likelihood,
    rule: str,
    rounds: int,
    steps: int,
    tolerance: float,
    watch: Callable[[Progress], bool],
    deadline: float,
) -> Progress:
    """Take rounds of so many steps by one of ``updates.RULES``. ``watch`` sees each round.

    A round ends early once ``time.time()`` passes the deadline.
    """
    tracks, q, run = likelihood.tracks, len(likelihood.trained), likelihood.cohort.room()
    # Shared lanes have one copy of the weights among the unknowns.
    places = np.arange(likelihood.x0.size).reshape(-1, LANES)
    places[: q * tracks.shared] = places[: q * tracks.shared, :1]
    _, first, places = np.unique(places, return_index=True, return_inverse=True)
    places, copies = places.reshape(-1, LANES), LANES if tracks.shared else 1

    def progress(unknowns: Array, before: Array | float) -> Progress:
        x = in_lanes(unknowns[places])
        noise = likelihood.noise(likelihood.misfit(x, likelihood.run(x, run)))
        settled = np.log(before / noise).mean(axis=0) < tolerance
        weights, starts = likelihood.point(x)
        return Progress(in_lanes(weights), starts, noise, np.ones(LANES), settled)

    def objective(unknowns: Array) -> tuple[float, Array]:
        """The cost with each deviation at its best: the sum of count * log(deviation^2)."""
        x = in_lanes(unknowns[places])
        misfit = likelihood.misfit(x, likelihood.run(x, run))
        deviations = likelihood.deviations(misfit)
        costs = misfit.cost(deviations) + 2 * (tracks.counts * np.log(deviations)).sum(axis=0)
        gradient = 2 * likelihood.gradient(x, run, deviations)
        summed = np.bincount(places.ravel(), gradient.ravel())
        return float(costs.sum() / copies), np.asarray(summed, dtype=np.float64)

    seen = [progress(likelihood.x0.ravel()[first], np.inf)]

    def observe(unknowns: Array, now: tuple[float, ...]) -> Status | None:
        if now[0] % steps and time.time() < deadline:
            return None
        seen[0] = progress(unknowns, seen[0].noise)
        return Status(Reason.STOPPED, "") if watch(seen[0]) or seen[0].settled.all() else None

    x0, most = likelihood.x0.ravel()[first], rounds * steps
    found = quasi_newton(objective, x0, make_rule(rule), max_iter=most, callback=observe)
    if found.status.reason is Reason.INTERRUPTED:
        raise KeyboardInterrupt
    return progress(found.x, seen[0].noise) if found.iterations % steps else seen[0]
