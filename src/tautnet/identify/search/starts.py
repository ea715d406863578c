"""Linear models on a layout: their first guesses, in whitened states and a natural time."""

from dataclasses import replace

import numpy as np

from tautnet.arrays import Array
from tautnet.compiled.lanes import LANES, aligned, in_lanes
from tautnet.identify.dataset import Dataset
from tautnet.identify.linear.arx import arx, predictor_subspace
from tautnet.identify.linear.subspace import subspace
from tautnet.identify.linear.system import LinearSystem
from tautnet.identify.search.design import Design, Draft
from tautnet.identify.search.layout import Layout
from tautnet.identify.search.training import cohort_of, placed, prior_of
from tautnet.trajectory.lockstep.objective import Likelihood
from tautnet.trajectory.lockstep.training import levenberg_marquardt

# Slow modes show only in windows that span them, so the record is analysed at several strides.
_STRIDES = (1, 4, 16, 64)
# A longer stride must lower the error by this factor. Where a linear model fits badly, slow modes
# gain a little by chance, and networks grown from them learn nothing.
_CLEARLY_BETTER = 1.22
_HORIZON = 10


def linear_start(layout: Layout, design: Design) -> Draft:
    """A linear design's first guess in every lane. For an ARX model it is the last word too."""
    network, lagging = design.network, design.structure.lagging
    if design.lags:
        folds = (Dataset(tuple(layout.runs(k)), layout.timing) for k in range(layout.networks))
        systems = [
            arx(one.sampled(design.delays), design.lags, lagging, design.decay) for one in folds
        ]
        return whitened(layout, design, _placed(layout, design, systems))
    runs = layout.data.sampled(design.delays)
    least = -(-network.states // network.outputs) + 1
    if design.corrected and layout.timing.scheme == "euler":
        for lags in (max(2 * least, _HORIZON), least):
            if system := predictor_subspace(runs, network.states, lags, lagging):
                predictor = replace(system, A=system.A - system.K @ system.C)
                if predictor.growth(euler=True) < 0:
                    return whitened(layout, design, _placed(layout, design, [system]))
    pairs = [(u, y) for u, y, _ in runs]
    spaces = [subspace(pairs, max(2 * least, _HORIZON), stride) for stride in _STRIDES]
    spaces = [space for space in spaces if space] or [subspace(pairs, least, 1)]
    poles = [s.realize(network.states, layout.timing.scheme == "euler") for s in spaces if s]
    lagged = -np.diag(0.5 ** np.arange(1.0, network.states + 1))
    guesses = [
        _driven(layout, design, a, c)
        for a, c in poles or [(lagged, 1 + np.eye(network.outputs, network.states))]
    ]
    best = min(error for error, _ in guesses)
    return whitened(layout, design, next(d for e, d in guesses if e <= _CLEARLY_BETTER * best))


def systems_of(layout: Layout, design: Design, draft: Draft) -> list[LinearSystem]:
    """Each of a linear draft's networks."""
    sizes = design.network.states, design.network.outputs, layout.timing.step / draft.time_scale
    return [LinearSystem.of(draft.weights[:, k], *sizes) for k in range(layout.networks)]


def stabilized(layout: Layout, design: Design, draft: Draft) -> Draft | None:
    """The draft with every mode seen to decay within a run, or None if it is so already."""
    systems, euler = systems_of(layout, design, draft), layout.timing.scheme == "euler"
    longest = max(run.t[-1] - run.t[0] for run in layout.data.runs)
    most = -design.settling * layout.timing.step / longest
    if not np.isfinite(draft.weights).all() or all(one.growth(euler) <= most for one in systems):
        return None
    slowed = [system.slowed(most, euler) for system in systems]
    return replace(
        draft, weights=design.masked(_weights(slowed, layout.timing.step / draft.time_scale))
    )


def _weights(systems: list[LinearSystem], pace: float) -> Array:
    return np.column_stack([one.weights(pace) for one in systems] * (LANES // len(systems)))


def _draft(layout: Layout, design: Design, systems: list[LinearSystem]) -> Draft:
    starts = aligned(len(layout.laid(design.delays).tracks.spans), design.network.states)
    return Draft(_weights(systems, 1.0), starts, layout.timing.step, starts[:0])


def _placed(layout: Layout, design: Design, systems: list[LinearSystem]) -> Draft:
    draft = _draft(layout, design, systems)
    return placed(cohort_of(layout, design, draft), draft, 2)


def _driven(layout: Layout, design: Design, a: Array, c: Array) -> tuple[float, Draft]:
    """Complete (A, C) by the terms that enter the free run linearly, and give its error."""
    b, d = (np.zeros((len(matrix), design.network.inputs + 1)) for matrix in (a, c))
    draft = _draft(layout, design, [LinearSystem(a, b, c, d, 0 * c.T)])
    drives = np.flatnonzero(LinearSystem(0 * a, b + 1, 0 * c, d + 1, 0 * c.T).weights(1.0))
    trained, cohort = np.intersect1d(drives, design.trained), cohort_of(layout, design, draft)
    likelihood = Likelihood(cohort, draft.weights, draft.starts, trained, prior_of(design))
    found = levenberg_marquardt(likelihood, 1, 0.0, np.full(LANES, 1e-6))
    error = float(np.exp(np.log(found.noise + 1e-300).mean()))
    return error, replace(draft, weights=found.weights, starts=found.starts)


def whitened(layout: Layout, design: Design, draft: Draft) -> Draft:
    """A linear draft in the states that the design's structure needs, and in its natural time."""
    cohort, structure = cohort_of(layout, design, draft), design.structure
    states = cohort.run(in_lanes(draft.weights), in_lanes(draft.starts), design.corrected).states
    states, measured = np.nan_to_num(states.clip(-1e50, 1e50)), cohort.tracks.gates.max(axis=1) > 0
    systems, starts, paces = [], draft.starts.copy(), []
    for own, system in enumerate(systems_of(layout, design, draft)):
        lanes = list(range(LANES)) if layout.shared else [own]
        x = np.vstack([states[measured[:, lane], :, lane] for lane in lanes])
        mean = x.mean(axis=0)
        x = x - mean
        system = system.integrating(structure.integrators)
        basis = system.whitening(x.T @ x / len(x), structure.integrators, structure.modal)
        inverse = np.linalg.inv(basis)
        systems.append(system.moved(basis, mean))
        starts[..., lanes] = inverse @ (starts[..., lanes] - mean[:, None])
        paces.append(np.sqrt(np.mean((np.diff(x, axis=0, prepend=x[:1]) @ inverse.T) ** 2, axis=0)))
    # In the natural time, a typical state moves by its own spread in one unit.
    pace = float(np.exp(np.log(np.clip(paces, 1e-6, 1.0)).mean()))
    weights = design.masked(_weights(systems, pace))
    return Draft(weights, starts, layout.timing.step / pace, draft.visited)
