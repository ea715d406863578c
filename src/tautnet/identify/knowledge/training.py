"""Knowledge in a search: train under a lenient penalty, and then stiffen it."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from tautnet.arrays import Array
from tautnet.compiled.lanes import LANES, in_lanes
from tautnet.identify.knowledge.conditions import Inspector, Requirements
from tautnet.identify.knowledge.penalty import CohortPenalty, NetworkPenalty
from tautnet.identify.search.constraint import Constraint
from tautnet.identify.search.design import Design, Draft
from tautnet.identify.search.layout import Layout
from tautnet.identify.search.training import cohort_of, prior_of
from tautnet.trajectory.lockstep.objective import Likelihood, Prior
from tautnet.trajectory.lockstep.training import levenberg_marquardt

# Candidates are held to the statements at so many constant inputs, and the chosen ones at more.
SEARCH_POINTS, FINAL_POINTS = 48, 1024
# An excess of one margin costs this part of a record's errors. A stiffer penalty stalls training.
_PRICE = 0.01
# A penalty far above the errors buys its first step with the whole fit. So enforcing starts level
# with them, and stiffens by this factor after each few iterations.
_STIFFENING, _ITERATIONS, _MOST_ROUNDS = 3.0, 3, 10
_START_PRECISION = 1e5  # of the state that is to be at rest
_NEAR_ENOUGH, _NO_KNEE = 0.8, 1e12  # in margins


@dataclass(frozen=True, eq=False)
class KnowledgeConstraint(Constraint):
    """The constraint of a search that has the user's knowledge."""

    conditions: Requirements
    integrators: int | None
    budget_share: float

    def _inspector(self, layout: Layout, design: Design, draft: Draft) -> Inspector:
        return self.conditions.on(design.network, layout.timing, draft.time_scale)

    def _resting(self, layout: Layout, draft: Draft) -> tuple[Array, list[Array | None]]:
        """(spans, 1, lanes) which initial states are to be at rest, and that of each network."""
        rests, slots = self.conditions.rests, np.zeros((len(draft.starts), 1, LANES))
        starts: list[Array | None] = [None] * layout.networks
        for lane, runs in enumerate(layout.lanes):
            for k, run in enumerate(runs):
                if rests and (run.origin, run.t[0]) == (rests.origin, rests.time):
                    slots[k, 0, lane] = 1
                    starts[lane % layout.networks] = draft.starts[k, :, lane].copy()
        return slots, starts

    def prior(self, layout: Layout, design: Design, draft: Draft, prior: Prior) -> Prior:
        """The penalty. A record at rest keeps its first state, which the penalty makes steady."""
        inspector, (slots, starts) = (
            self._inspector(layout, design, draft),
            self._resting(layout, draft),
        )
        counts, networks = layout.laid(design.delays).tracks.counts.sum(axis=0), []
        for own, start in enumerate(starts):
            networks.append(
                NetworkPenalty(inspector, draft.weights[:, own], _middle(draft, own), start)
            )
            networks[-1].stiffness = np.sqrt(_PRICE * counts[own])
        return replace(
            prior,
            penalty=CohortPenalty(networks),
            start_precision=np.where(slots, _START_PRECISION, prior.start_precision),
            start_centre=slots * draft.starts,
        )

    def enforced(self, layout: Layout, design: Design, draft: Draft) -> Draft:
        """Train on under a penalty that stiffens, until no excess is left."""
        if not (self.conditions.settles or self.conditions.rests):
            return draft
        cohort, used = cohort_of(layout, design, draft), np.flatnonzero(draft.weights.any(axis=1))
        near, shares = replace(prior_of(design), centre=draft.weights.copy()), None
        for _ in range(_MOST_ROUNDS):
            prior = self.prior(layout, design, draft, near)
            assert isinstance(prior.penalty, CohortPenalty)
            excesses = [one.excesses for one in prior.penalty.networks]
            broken = np.array([np.abs(one).max(initial=0.0) > _NEAR_ENOUGH for one in excesses])
            if not broken.any():
                break
            if shares is None:
                shares = np.array(
                    [1 / max(float(_PRICE * one @ one) ** 0.5, 0.5) for one in excesses]
                )
            else:
                shares = shares * np.where(broken, _STIFFENING, 1.0)
            for one, share in zip(prior.penalty.networks, shares, strict=True):
                one.stiffness, one.knee = one.stiffness * share, _NO_KNEE
            likelihood = Likelihood(cohort, draft.weights, draft.starts, used, prior)
            found = levenberg_marquardt(likelihood, _ITERATIONS, 0.0, draft.damping)
            moved = np.resize(broken, LANES)
            weights = np.where(moved, found.weights, draft.weights)
            starts = np.where(moved, found.starts, draft.starts)
            draft = replace(draft, weights=weights, starts=starts, damping=found.damping)
        inspector, weights = self._inspector(layout, design, draft), in_lanes(draft.weights)
        for own, start in enumerate(self._resting(layout, draft)[1]):
            if start is not None:
                moved = inspector.put_to_rest(inspector.plant(weights[:, own]), start).weights
                weights[: len(moved), slice(None) if layout.shared else [own]] = moved[:, None]
        return replace(draft, weights=weights)

    def holds(self, layout: Layout, design: Design, draft: Draft) -> NDArray[np.bool_]:
        inspector = self._inspector(layout, design, draft)
        kept = [
            inspector.holds(draft.weights[:, own], draft.visited[..., own], start)
            for own, start in enumerate(self._resting(layout, draft)[1])
        ]
        return np.resize(kept, LANES)


def _middle(draft: Draft, lane: int) -> Array:
    """A typical state. A first guess has visited none, but is centred."""
    visited = draft.visited[..., lane]
    fresh = not len(visited) or not np.isfinite(visited).all()
    return np.zeros(draft.starts.shape[1]) if fresh else np.asarray(visited.mean(axis=0))
