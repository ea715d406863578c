"""The last stage: the chosen candidates go on training on all the data, and become networks."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tautnet.arrays import Array
from tautnet.compiled.lanes import LANES, aligned, in_lanes
from tautnet.identify.dataset import Dataset
from tautnet.identify.noise import noise_model
from tautnet.identify.search.design import Design, Draft
from tautnet.identify.search.history import continued
from tautnet.identify.search.layout import Layout, whole_layout
from tautnet.identify.search.ranking import Candidate
from tautnet.identify.search.training import (
    Effort,
    Trained,
    cohort_of,
    iteration_cost,
    placed,
    train,
)
from tautnet.identify.search.trial import soundness, train_soundly
from tautnet.identify.search.validation import FREE, NEXT, Validation
from tautnet.models.fit import Row
from tautnet.models.trained import TrainedNetwork
from tautnet.optimize.status import Reason
from tautnet.trajectory.accuracy import departure
from tautnet.trajectory.grid import Timing
from tautnet.trajectory.lockstep.cohort import Cohort
from tautnet.trajectory.lockstep.objective import Prior
from tautnet.trajectory.refinement import refine
from tautnet.trajectory.schemes import SCHEMES

# Iterations on all the data, whatever the budget. They take in the held-out parts.
_LEAST_ITERATIONS, _MOST_ITERATIONS = 6, 200
_PLACING_ITERATIONS = 8
_FIRM = 1e6  # a prior's precision
_MOST_UNBROKEN = 200_000  # samples that each lane can hold whole
# A network whose log error exceeds its design's best by this much is stuck in a poor minimum.
_STUCK = 0.25
_MOST_WIDENING = 10.0
# A model is continuous if, over this many steps, an error-controlled solver departs from its
# scheme by less than a part of its own error, or of the outputs' spread.
_CHECKED_STEPS = 300
_OF_ERROR, _OF_SPREAD = 0.5, 1e-3
_MOST_HALVINGS = 2


class Finished(NamedTuple):
    """A design trained on a layout. ``sound`` (lanes,) marks the networks fit for a model."""

    layout: Layout
    design: Design
    trained: Trained
    sound: NDArray[np.bool_]
    validation: Validation | None = None
    validated: Timing | None = None  # as the search stepped

    @classmethod
    def of(cls, layout: Layout, candidate: Candidate) -> "Finished":
        trained = candidate.verdict.trained._replace(history=candidate.history)
        return cls(
            layout,
            candidate.design,
            trained,
            candidate.verdict.sound,
            candidate.verdict.validation,
            layout.timing,
        )

    def networks(self, most: int) -> list[tuple[TrainedNetwork, Array]]:
        """The best networks, each with its initial state (records, states) for each record."""
        layout, design, (draft, noise, *_), sound, *_ = self
        usable = np.flatnonzero(sound if sound.any() else np.isfinite(noise).all(axis=0))
        errors = np.log(noise[:, usable] + 1e-300).mean(axis=0)
        ranked = np.argsort(errors, kind="stable")
        usable = usable[ranked[errors[ranked] <= errors.min(initial=np.inf) + _STUCK]]
        cohort, size = cohort_of(layout, design, draft), design.network.size
        errors, widening = self._errors(cohort)
        if any(design.delays) or design.corrected:
            draft = replace(draft, starts=self._free_run_starts())
        found = []
        for lane in usable[: 1 if layout.shared or design.network.linear else most]:
            lanes = range(LANES) if layout.shared else [lane]
            slots = {
                (run.origin, run.t[0]): draft.starts[k, :, own]
                for own in lanes
                for k, run in enumerate(layout.lanes[own])
            }
            starts = {origin: slots[origin, t] for origin, t in sorted(slots, reverse=True)}
            weights, gain = np.split(draft.weights[:, lane].copy(), [size])
            visited = draft.visited[..., lane].copy()
            network = TrainedNetwork(
                design.network,
                weights,
                draft.time_scale,
                starts[0].copy(),
                visited,
                np.maximum(noise[:, lane], 1e-8),
                np.array(design.delays, dtype=np.int64),
                min(layout.runs(), key=lambda run: (run.origin, run.t[0])).u[0].copy(),
                noise_model(errors, gain.reshape(design.network.states, -1), visited, widening),
            )
            found.append((network, np.array([starts[origin] for origin in sorted(starts)])))
        return found

    def _free_run_starts(self) -> Array:
        """Training places neither a predictor's start nor one before a dead time for a free run."""
        design, draft = self.design, self.trained.draft
        if not design.unstable:
            draft = replace(draft, weights=replace(design, corrected=False).masked(draft.weights))
        cohort = cohort_of(self.layout, design, draft, whole=True)
        return placed(cohort, draft, _PLACING_ITERATIONS).starts

    def _errors(self, cohort: Cohort) -> tuple[Array, Array]:
        """The errors that a noise model is to explain, and how much larger new ones will be.

        Training errors are both smaller and whiter than those on a new record.
        """
        draft, timing, validation = self.trained.draft, self.layout.timing, self.validation
        same_step = self.validated and self.validated.step == timing.step
        if validation and same_step:
            kind = NEXT if self.design.corrected else FREE
            return validation.held_out(kind), _widening(validation, validation.rms(1)[:, 0])
        run = cohort.run(in_lanes(draft.weights), in_lanes(draft.starts), self.design.corrected)
        errors = np.where(cohort.tracks.gates > 0, run.errors, np.nan)[:: timing.substeps]
        lanes = range(LANES) if self.layout.shared else [int(self.sound.argmax())]
        widening = np.ones(cohort.network.outputs)
        if validation:
            widening = _widening(validation, validation.trained_rms())
        return np.vstack([errors[..., lane] for lane in lanes]), widening


@dataclass
class Finisher:
    """Trains candidates on ``data``.

    Attributes:
        effort: With the most iterations that the caller allows.
        budget: Estimated seconds for a whole team.
        interrupted: Once set, networks are carried over without more training.
    """

    data: Dataset
    effort: Effort
    budget: float
    say: Callable[[str], None]
    interrupted: bool = False

    def finish(self, team: Sequence[Finished], share: float = 1.0) -> list[Finished]:
        """Train each on all the data, in this share of the budget and of the time that is left."""
        layout, done = whole_layout(self.data), list[Finished]()
        deadline = time.time() + share * (self.effort.deadline - time.time())
        for one in team:
            until = time.time() + (deadline - time.time()) / (len(team) - len(done))
            label = f"Training design {len(done) + 1} of {len(team)} on all data"
            done.append(self._refit(layout, one, share * self.budget / len(team), until, label))
        return done

    def make_continuous(self, team: list[Finished]) -> tuple[list[Finished], bool]:
        """Halve the scheme's step and retrain until an error-controlled solver agrees."""
        if self.data.timing.scheme == "euler" or any(any(one.design.delays) for one in team):
            return team, False  # discrete time by design

        def halve(team: list[Finished]) -> list[Finished]:
            timing = replace(self.data.timing, substeps=2 * self.data.timing.substeps)
            self.data = replace(self.data, timing=timing)
            return self.finish(team)

        return refine(team, lambda team: all(map(self._agrees, team)), halve, _MOST_HALVINGS)

    def _agrees(self, finished: Finished) -> bool:
        timing, run = self.data.timing, max(self.data.runs, key=len)[:_CHECKED_STEPS]
        for member, starts in finished.networks(1):
            segment, _ = timing.segment(run.t, run.u, run.y, member.time_scale)
            scheme, start = SCHEMES[timing.scheme], starts[run.origin]
            gap = departure(
                member.network, member.weights, scheme, segment, start, timing.interpolation
            )
            if not np.all(gap < np.maximum(_OF_ERROR * member.noise, _OF_SPREAD)):
                return False
        return True

    def _refit(
        self, layout: Layout, old: Finished, budget: float, deadline: float, label: str
    ) -> Finished:
        design, draft = _carried_over(old, layout)
        affordable = np.clip(
            budget / iteration_cost(layout, design), _LEAST_ITERATIONS, _MOST_ITERATIONS
        )
        iterations = 0 if self.interrupted else min(int(affordable), self.effort.iterations)
        effort = replace(self.effort, iterations=iterations, deadline=deadline)

        def watch(row: Row) -> bool:
            self.say(
                f"{label}: iteration {row['iteration']}, error {math.sqrt(row['objective']):.3%}"
            )
            return False

        try:
            trained, _ = train_soundly(layout, design, draft, effort, watch)
        except KeyboardInterrupt:
            self.interrupted = True
            return self._refit(layout, old, budget, deadline, label)
        coarse = old.layout.timing.step > layout.timing.step
        if coarse and design.corrected and design.structure.integrators:
            done = _without_drift(Finished(layout, design, trained, old.sound), effort)
            sound = soundness(*done[:3], effort) & (np.arange(LANES) == 0)  # they are all alike
            if sound.any():
                history = continued(old.trained.history, done.trained.history)
                return done._replace(trained=done.trained._replace(history=history), sound=sound)
        sound = soundness(layout, design, trained, effort)
        if old.sound.any() and not sound.any() and iterations:  # it was better left as it was
            trained, _ = train_soundly(layout, design, draft, replace(effort, iterations=0), None)
            trained = trained._replace(reason=Reason.STALLED)
            sound = soundness(layout, design, trained, effort)
        history = continued(old.trained.history, trained.history)
        return Finished(layout, design, trained._replace(history=history), sound, *old[-2:])


def _without_drift(done: Finished, effort: Effort) -> Finished:
    """One-step errors at a fine step hardly show an integrator's drift, so unbroken runs set it.

    A firm prior leaves the rest as it was: left free, a run would learn to recite its motion.
    """
    data, design, draft = done.layout.data, done.design, done.trained.draft
    layout, free = (
        Layout((data.runs,) * LANES, data.timing, False, data),
        replace(design, corrected=False),
    )
    found = done.networks(1) if data.samples <= _MOST_UNBROKEN else []
    if not found:
        return done
    [(_, starts)] = found
    start = replace(
        draft, weights=free.masked(draft.weights), starts=in_lanes(starts[..., None]), damping=None
    )
    prior = Prior(_FIRM, start.weights)
    brief = replace(effort, iterations=min(effort.iterations, _PLACING_ITERATIONS))
    return Finished(layout, free, train(layout, free, start, brief, prior=prior), done.sound)


def _widening(validation: Validation, explained: Array) -> Array:
    """(outputs,) the factor from the errors that a noise model explains to the next forecasts'."""
    ratios = np.fmax.reduce(validation.expected()[NEXT:] / explained[NEXT:])
    return np.asarray(np.fmin(np.fmax(ratios, 1.0), _MOST_WIDENING))


def _carried_over(old: Finished, layout: Layout) -> tuple[Design, Draft]:
    """A draft at another layout's sampling rate, with a start for each of its runs."""
    stride, draft = round(old.layout.timing.step / layout.timing.step), old.trained.draft
    design = replace(old.design, delays=tuple(stride * delay for delay in old.design.delays))
    spans = len(layout.laid(design.delays).tracks.spans)
    if not layout.shared:
        starts = np.empty((spans, *draft.starts.shape[1:]))
        for lane, runs in enumerate(old.layout.lanes):
            for k, run in sorted(enumerate(runs), key=lambda slot: -slot[1].t[0]):
                if run.origin >= 0:  # a record's earliest part comes last, and stands
                    starts[run.origin, :, lane] = draft.starts[k, :, lane]
        chosen = np.flatnonzero(old.sound) if old.sound.any() else np.arange(LANES)
        return design, replace(draft, starts=starts).lanes(chosen)
    weights = design.masked(draft.weights)
    weights[design.network.size :] /= stride
    starts = aligned(spans, design.network.states)
    draft = replace(draft, weights=weights, starts=starts, damping=None)
    return design, placed(cohort_of(layout, design, draft), draft, _PLACING_ITERATIONS)
