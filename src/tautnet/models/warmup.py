"""The warm-up: a member's initial state, from the first outputs of a new record."""

from dataclasses import replace

import numpy as np

from tautnet.arrays import Array
from tautnet.models.filtering import FilterBatch, Samples
from tautnet.models.noise import NoiseModel
from tautnet.models.trained import FIXED, LEAST_NOISE, TrainedNetwork
from tautnet.optimize.levenberg import Outcome
from tautnet.optimize.residuals import least_squares
from tautnet.trajectory.grid import Timing
from tautnet.trajectory.nested.shooting import Nested
from tautnet.trajectory.problem import Point, Problem, Segment
from tautnet.trajectory.schemes import SCHEMES
from tautnet.trajectory.sensitivities import misfits, pack

# The width of the prior around each visited state, as a part of their spread.
_BUMP = 0.5
# First guesses refined in a warm-up. More than one, as a sensor may hide the state's sign.
_GUESSES = 3
_WARMUP_ITERATIONS = 25
# A stated start is rejected by three standard errors, beyond what freeing it gains by chance.
_REJECTED = 9.0
# The start moves in rounds, each at a price beside 1 for missing the end. At the price p, a mode
# that the warm-up shrinks to less than p is left alone, and the start moves at most 1 / 2p times
# the miss. The second round makes up what the first held back in the slow modes.
_PRICES = (0.2, 0.2, 0.02, 0.002)
# A lower price is paid while the miss exceeds the training error, and the start moves by no more
# than this many of its spreads.
_FURTHEST = 2.0
# The price of changing the first outputs. At 1, a slow plant's run was 30% worse than its filter's.
_MEASURED = 0.5
_ITERATIONS = 10
# A fitted start is unsure by this part of each state's spread, beyond the stored covariance. A
# whole spread lets states part that move together, and gave a building 1.7 times the error.
_DOUBT = 0.1


def warmed_up(
    member: TrainedNetwork, timing: Timing, t: Array, u: Array, known: Array
) -> TrainedNetwork:
    """The member that starts where the first outputs, ``known`` (warm-up, outputs), put it."""
    warmup, noise = len(known), member.noise_model
    if not warmup:
        return member
    member = replace(member.starting_at(t[0]), earlier_input=u[0])
    first = t[:warmup], u[:warmup], known
    if noise and (noise.gain.any() or noise.diffusion.any() or member.delays.any()):
        return _arriving_with_filter(member, noise, timing, *first)
    start = _estimated_start(member, timing, member.segment(timing, *first)[0])
    return replace(member, initial_state=start)


def _estimated_start(member: TrainedNetwork, timing: Timing, segment: Segment) -> Array:
    """The likeliest initial state, given the segment's targets.

    The prior is a bump around each state seen in training. It decides what a few samples
    cannot show, such as a slow hidden state, and keeps to states that the network knows.
    A first value that a user's equations state is kept, unless the targets reject it.
    """
    spread = member.spread
    weighted = replace(segment, weighting=segment.weighting / np.maximum(member.noise, LEAST_NOISE))
    fixed = np.zeros(member.network.size, dtype=bool)
    problem = Problem(member.network, SCHEMES[timing.scheme], (weighted,), free=fixed)

    def refined(state: Array, spread: Array = spread) -> Outcome:
        near = replace(problem, start_prior=(state, (_BUMP * spread) ** -2.0))
        nested = Nested(near, Point(member.weights, state[None]))
        return nested.minimize(state, max_iter=_WARMUP_ITERATIONS, ftol=1e-6)

    known = np.vstack([member.initial_state, member.visited])
    run = pack(problem, weighted, member.weights, np.empty((len(segment), len(spread))))
    guesses = known[np.argsort(misfits(run, known), kind="stable")[:_GUESSES]]
    best = min(map(refined, guesses), key=lambda outcome: outcome.cost)
    stated = np.asarray(getattr(member.network, "stated", False))
    if stated.any():
        kept = refined(member.initial_state, np.where(stated, FIXED, spread))
        values = int(np.count_nonzero(segment.weighting))
        if keeps_stated_start(member, kept.cost - best.cost, values, stated.sum()):
            return kept.x
    return best.x


def keeps_stated_start(member: TrainedNetwork, gain: float, values: int, stated: int) -> bool:
    """Whether chance explains what freeing so many ``stated`` states gains on so many values."""
    # Coloured errors are the model's own, and a whole warm-up may share one.
    coloured = member.noise_model is not None and len(member.noise_model.autoregression) > 0
    return not gain >= (max(values, 1) if coloured else 1) * (_REJECTED + 2 * stated)


def _arriving_with_filter(
    member: TrainedNetwork, noise: NoiseModel, timing: Timing, t: Array, u: Array, y: Array
) -> TrainedNetwork:
    """The member with the start, and the earlier inputs, whose free run ends nearest the filter.

    A disturbance, or an input from before the record, moves the state during the warm-up. No free
    run can follow that, but one can end where the filter does, which is all that the rest needs.
    """
    n, spread, late = member.network.states, member.spread, np.flatnonzero(member.delays)
    samples = Samples.at(timing, t, u)
    doubt = noise.initial_covariance + np.diag((_DOUBT * spread) ** 2)
    wider = replace(noise, initial_covariance=doubt)

    def filtered(guess: Array, model: NoiseModel, count: int) -> tuple[float, Array]:
        one = FilterBatch([replace(member, initial_state=guess, noise_model=model)], timing)
        with np.errstate(all="ignore"):
            misfit = one.run(samples.part(slice(count)), y[:count]).negative_log_likelihood[0]
        return np.nan_to_num(misfit, nan=np.inf), one.state[0]

    segment = member.segment(timing, t, u, y)[0]
    segment.weighting[: member.delays.max(initial=0) * timing.substeps] = 0.0
    fitted = _estimated_start(member, timing, segment)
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

    def ends(move: Array) -> tuple[Array, Array]:
        """The first outputs, and the miss at the end."""
        start, earlier = moved(move)
        acting = undelayed.delayed(member.delays * timing.substeps, earlier)
        states, outputs = member.free_run(timing, acting, start)
        return outputs[0], np.where(member.clock, 0.0, (states[-1] - goal) / spread)

    def residuals(change: Array, move: Array, price: float, kept: Array) -> Array:
        first, miss = ends(move + change)
        return np.concatenate([miss, price * change, _MEASURED * (first - kept)])

    move = np.zeros(n + len(late))
    with np.errstate(over="ignore", invalid="ignore"):
        if not np.isfinite(np.linalg.norm(ends(move)[1])):
            return replace(member, initial_state=fitted)
        for price in _PRICES:
            cheap, (first, miss) = price < _PRICES[0], ends(move)
            if cheap and np.abs(miss).max() < member.noise.min():
                break
            change = least_squares(
                residuals, 0 * move, args=(move, price, first), max_iter=_ITERATIONS, ftol=1e-4
            ).x
            if cheap and np.abs(change).max() > _FURTHEST:
                break
            move = move + change
    start, earlier = moved(move)
    return replace(member, initial_state=start, earlier_input=earlier)
