"""The warm-up of a network with a noise model: a filter, and then a free run that arrives with it.

A disturbance, or an input from before the record, moves the state during the warm-up. No free run
can follow that, but one can end where the filter does, which is all that the rest of it needs.
"""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from tautnet.arrays import Array
from tautnet.models.filtering import Filter, Samples
from tautnet.models.noise import NoiseModel
from tautnet.optimize.residuals import least_squares
from tautnet.trajectory.grid import Timing

if TYPE_CHECKING:
    from tautnet.models.trained import TrainedNetwork

# The start moves in rounds, each at a price beside 1 for missing the end. At the price p, a mode
# that the warm-up shrinks to less than p is left alone, and the start moves at most 1 / 2p times
# the miss. The second round makes up what the first held back in the slow modes.
_PRICES = (0.2, 0.2, 0.02, 0.002)
# A lower price is paid while the miss exceeds the training error, and the start moves by no more
# than this many of its spreads.
_FURTHEST = 2.0
_ITERATIONS = 10
# A fitted start is unsure by this part of each state's spread, beyond the stored covariance. A
# whole spread lets states part that move together, and gave a building 1.7 times the error.
_DOUBT = 0.1


def arrive_with_filter(
    member: "TrainedNetwork", noise: NoiseModel, timing: Timing, t: Array, u: Array, y: Array
) -> "TrainedNetwork":
    """The member with the start, and the earlier inputs, whose free run ends nearest the filter."""
    n, spread, late = member.network.states, member.spread, np.flatnonzero(member.delays)
    samples = Samples.at(timing, t, u)
    doubt = noise.initial_covariance + np.diag((_DOUBT * spread) ** 2)
    wider = replace(noise, initial_covariance=doubt)

    def filtered(guess: Array, model: NoiseModel, count: int) -> tuple[float, Array]:
        one = Filter(replace(member, initial_state=guess, noise_model=model), timing)
        misfit = one.run(samples.part(slice(count)), y[:count]).negative_log_likelihood
        return np.nan_to_num(misfit, nan=np.inf), one.state

    segment = member.segment(timing, t, u, y)[0]
    segment.weighting[: member.delays.max(initial=0) * timing.substeps] = 0.0
    fitted = member.estimate_start(timing, segment)
    guesses = filtered(fitted, wider, len(y)), filtered(member.initial_state, noise, len(y))
    z = min(guesses, key=lambda pair: pair[0])[1]
    # The last sample's disturbance has yet to reach the state.
    goal = z[:n] + noise.gain @ z[n : n + member.network.outputs]
    # A start that was fitted to a disturbed or delayed response may be far from the first outputs.
    anchor = filtered(fitted, wider, 1)[1][:n]
    undelayed = timing.segment(t, u, y, member.time_scale)[0]

    def moved(move: Array) -> tuple[Array, Array]:
        earlier = member.earlier_input.copy()
        earlier[late] += move[n:]
        return anchor + spread * move[:n], earlier

    def residuals(change: Array, move: Array, price: float) -> Array:
        start, earlier = moved(move + change)
        acting = undelayed.delayed(member.delays * timing.substeps, earlier)
        miss = (member.free_run(timing, acting, start)[0][-1] - goal) / spread
        return np.append(np.where(member.clock, 0.0, miss), price * change)

    move = np.zeros(n + len(late))
    with np.errstate(over="ignore", invalid="ignore"):
        if not np.isfinite(np.linalg.norm(residuals(move, move, 0.0))):
            return replace(member, initial_state=fitted)
        for price in _PRICES:
            cheap, miss = price < _PRICES[0], residuals(0 * move, move, 0.0)
            if cheap and np.abs(miss).max() < member.noise.min():
                break
            change = least_squares(
                residuals, 0 * move, args=(move, price), max_iter=_ITERATIONS, ftol=1e-4
            ).x
            if cheap and np.abs(change).max() > _FURTHEST:
                break
            move = move + change
    start, earlier = moved(move)
    return replace(member, initial_state=start, earlier_input=earlier)
