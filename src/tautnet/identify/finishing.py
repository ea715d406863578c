"""What a refitted member needs to join a model: a start, a noise model and error bars."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tautnet.arrays import Array
from tautnet.identify.dataset import Run
from tautnet.identify.noise import noise_model
from tautnet.identify.process.members import with_deviations
from tautnet.identify.refit import PLACING_ITERATIONS, Refit, Refitted, first_states
from tautnet.identify.regression import least_squares
from tautnet.identify.starts import Members
from tautnet.identify.validation import FREE, NEXT
from tautnet.identify.weighing import expected_error
from tautnet.models.scores import rms
from tautnet.models.trained import LEAST_NOISE, TrainedNetwork
from tautnet.training.batch import Batch
from tautnet.training.trainer import placed
from tautnet.trajectory.grid import Timing
from tautnet.trajectory.problem import Point

# A random walk loses this much in a sample. No run shows that, but it gives the model one
# equilibrium, and so a static gain in any tool.
_LEAK = 1e-7
_FIRST_ROWS = 1000  # after a dead time, which show the inputs before a record


def finished(refit: Refit, one: Refitted, chosen: Sequence[int]) -> list[TrainedNetwork]:
    """Some of a candidate's members, as a model holds them, with a start for each whole run."""
    validated, folds, final = one
    structure, searched, data = final.structure, refit.searched, refit.data
    kind = NEXT if structure.innovation else FREE
    # Training errors are both smaller and whiter than those on a new record.
    breaks = np.flatnonzero(np.diff(searched.judged) > 1) + 1
    errors = np.insert(validated.errors[kind], breaks, np.nan, axis=0)
    expected = expected_error(validated.errors[NEXT:], searched.parts)
    widening = np.fmax(np.fmax.reduce(expected / [*map(rms, validated.errors[NEXT:])]), 1.0)
    if searched.data.timing.step != data.timing.step:
        errors = final.errors[kind]
    members, found = _for_free_runs(refit, one), []
    for k in chosen:
        starts = first_states(folds, k, members[k])
        member = replace(
            members[k],
            initial_state=starts[0],
            starts=starts,
            noise=np.maximum(members[k].noise, 1e-8),
            earlier_input=data.runs[0].u[0].copy(),
            noise_model=noise_model(errors, members[k].gain, members[k].visited, widening),
        )
        if structure.sparsity.walks:
            member = _leaking(member, structure.sparsity.disturbances, data.timing.step)
        if member.delays.any() and not structure.unstable:
            member = _with_earlier_inputs(member, data.timing, data.runs[0])
        found.append(member)
    return found


def with_error_bars(refit: Refit, one: Refitted, members: dict[int, TrainedNetwork]) -> Members:
    """Some of a candidate's finished members, by their folds, with their weights' deviations."""
    if process := one.final.structure.process:
        return tuple(with_deviations(own, process, refit.data) for own in members.values())
    deviations = refit.trial(one, 0, one.final.members).deviations()
    return tuple(replace(own, deviations=deviations[k]) for k, own in members.items())


def _for_free_runs(refit: Refit, one: Refitted) -> Members:
    """Training places a predictor's start, which need not suit a free run."""
    structure, members = one.final.structure, one.final.members
    if structure.unstable or not structure.innovation:
        return members
    data, scales = one.folds.batched(structure.delays), [m.time_scale for m in members]
    points = [Point(np.append(m.weights, 0 * m.gain), m.starts) for m in members]
    precision = refit.method.policy.start_precision
    points = placed(Batch(structure.network, data, scales), points, precision, PLACING_ITERATIONS)
    return tuple(replace(m, starts=at.starts) for m, at in zip(members, points, strict=True))


def _leaking(member: TrainedNetwork, disturbances: int, step: float) -> TrainedNetwork:
    network, weights = member.network, member.weights.copy()
    walks = network.states - disturbances + np.arange(network.outputs)
    weights[walks * (network.states + network.inputs + 2)] -= _LEAK * member.time_scale / step
    return replace(member, weights=weights)


def _with_earlier_inputs(member: TrainedNetwork, timing: Timing, run: Run) -> TrainedNetwork:
    """Nobody logged the inputs that act during the first dead time. Fit them with the start."""
    late, n = np.flatnonzero(member.delays), member.network.states
    head, noise = run[: member.delays.max() + _FIRST_ROWS], np.maximum(member.noise, LEAST_NOISE)
    segment = timing.segment(head.t, head.u, head.y, member.time_scale)[0]

    def moved(change: Array) -> TrainedNetwork:
        start, earlier = member.initial_state + change[:n], member.earlier_input.copy()
        earlier[late] += change[n:]
        starts = np.vstack([start, member.starts[1:]])
        return replace(member, initial_state=start, earlier_input=earlier, starts=starts)

    def residuals(change: Array) -> Array:
        one = moved(change)
        acting = segment.delayed(one.delays * timing.substeps, one.earlier_input)
        errors = member.free_run(timing, acting, one.initial_state)[1] - segment.targets
        return np.append(errors * segment.weighting / noise, change)

    change, best = np.zeros(n + len(late)), residuals(np.zeros(n + len(late)))
    for _ in range(1 if member.network.linear else 3):
        slopes = [(residuals(change + one) - best) / 1e-6 for one in 1e-6 * np.eye(len(change))]
        if not np.isfinite(np.linalg.norm(slopes)):
            break
        tried = change - least_squares(np.transpose(slopes), best)
        if np.linalg.norm(found := residuals(tried)) < np.linalg.norm(best):
            change, best = tried, found
    return moved(change)
