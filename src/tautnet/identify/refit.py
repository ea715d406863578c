"""The chosen candidates go on training on all the data, and become the members of a model."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tautnet.arrays import Array
from tautnet.identify.dataset import Dataset
from tautnet.identify.folds import FOLDS, Folds, windows_of
from tautnet.identify.pipeline import Setting
from tautnet.identify.process.members import structure_of
from tautnet.identify.process.search import refined
from tautnet.identify.settling import Fate, HeldInputs
from tautnet.identify.starts import Members, member_at, with_starts
from tautnet.identify.trial import Candidate, Method, Trial
from tautnet.identify.validation import FREE
from tautnet.models.scores import rms
from tautnet.models.trained import TrainedNetwork
from tautnet.threads import spread
from tautnet.trajectory.accuracy import departure
from tautnet.trajectory.problem import Point
from tautnet.trajectory.refinement import refine
from tautnet.trajectory.schemes import SCHEMES

PLACING_ITERATIONS = 8
# A model is continuous if, over this many steps, an error-controlled solver departs from its
# scheme by less than a part of its own error, or of the outputs' spread.
_CHECKED_STEPS = 300
_OF_ERROR, _OF_SPREAD = 0.5, 1e-3
_MOST_HALVINGS = 2
_BUILT_UP = 2.0  # times the error in stretches
_MOST_UNBROKEN = 128_000  # samples. A whole run uses one lane, and takes the memory of all.


class Refitted(NamedTuple):
    """A candidate as it was ``validated``, and as it is after training on these ``folds``."""

    validated: Candidate
    folds: Folds
    final: Candidate


@dataclass
class Refit:
    """Carries candidates from the folds that they were ``searched`` on to all the ``data``.

    Attributes:
        work: The estimated seconds that it may take.
    """

    setting: Setting
    data: Dataset
    searched: Folds
    method: Method
    work: float
    _made: dict[object, Folds] = field(default_factory=dict)

    @property
    def long(self) -> bool:
        """Whether the record is too long to train a candidate's members side by side."""
        return self.data.samples > self.method.policy.screened

    def run(self, chosen: Sequence[Candidate]) -> list[Refitted]:
        """The candidates, trained on all the data."""

        def carried(one: Candidate) -> Refitted:
            with np.errstate(all="ignore"):
                return self._carried_over(one, self.searched, one)

        until = self.setting.budget.spent + self.work
        done = self._trained([*spread(carried, chosen, self.setting.workers.jobs)], until)
        apart = {k: own for k in _in_the_running(done) if (own := self._unbroken(done[k]))}
        again = dict(zip(apart, self._trained([*apart.values()], until), strict=True))
        return [again.get(k, one) for k, one in enumerate(done)]

    @property
    def sampled(self) -> "Refit":
        """On windows of a huge record, which are plenty for a plain forecaster's few weights."""
        if self.data.samples <= _MOST_UNBROKEN:
            return self
        runs = tuple(windows_of(self.data.runs, _MOST_UNBROKEN, long=True))
        return replace(self, data=replace(self.data, runs=runs), _made={})

    def _unbroken(self, one: Refitted) -> Refitted | None:
        """On whole runs, if stretches have hidden an error that builds up along them."""
        budget, structure = self.setting.budget, one.final.structure
        free = not (structure.innovation or budget.stop())
        if not (free and self.long and self.data.samples <= _MOST_UNBROKEN):
            return None
        (member,) = one.final.members
        member = replace(member, starts=first_states(one.folds, 0, member), damping=np.inf)
        folds = self._made.setdefault(self.data.timing, Folds.whole(self.data, 1))
        whole = Refitted(one.validated, folds, replace(one.final, members=(member,)))
        final = self.trial(whole, 0).run(budget)
        built_up = final.log_noise > one.final.log_noise + np.log(_BUILT_UP)
        return whole._replace(final=final) if built_up else None

    def made_continuous(self, done: list[Refitted]) -> tuple[list[Refitted], bool]:
        """Halve the scheme's step and train on, until an error-controlled solver agrees with it."""
        if self.data.timing.scheme == "euler" or any(
            any(one.final.structure.delays) for one in done
        ):
            return done, False  # discrete time by design

        def halve(done: list[Refitted]) -> list[Refitted]:
            timing = replace(self.data.timing, substeps=2 * self.data.timing.substeps)
            self.data = replace(self.data, timing=timing)
            until = self.setting.budget.spent + self.work
            return self._trained([self._carried_over(*one) for one in done], until)

        return refine(done, lambda done: all(map(self._agrees, done)), halve, _MOST_HALVINGS)

    def available(self, candidate: Candidate) -> int:
        """How many members it can give. A linear structure's would all end at the same optimum."""
        alone = self.long or candidate.structure.network.linear
        return 1 if alone else max(int(candidate.admissible.sum()), 1)

    @property
    def least_iterations(self) -> int:
        """What a candidate should get. On a long record, a few well trained ones do best."""
        return self.method.policy.iterations * (8 if self.long else 1)

    def cost(self, candidate: Candidate) -> float:
        """The estimated seconds of an iteration on all the data."""
        return self._folds(1 if self.long else FOLDS).cost(candidate.structure)

    def _folds(self, members: int) -> Folds:
        key = self.data.timing, members
        if key not in self._made:
            whole = Folds.in_stretches(self.data) if self.long else Folds.whole(self.data, members)
            self._made[key] = whole
        return self._made[key]

    def _carried_over(self, validated: Candidate, folds: Folds, old: Candidate) -> Refitted:
        """At the data's own sampling rate, with a start for each run, and not yet trained there."""
        stride = round(folds.data.timing.step / self.data.timing.step)
        if process := old.structure.process:
            late, whole = old.structure.sparsity.strictly_proper, self._folds(1)
            structure = structure_of(refined(process, self.data), old.structure.decay, late)
            return Refitted(validated, whole, replace(old, structure=structure))
        structure = replace(old.structure, delays=tuple(stride * d for d in old.structure.delays))
        ranked = np.lexsort(([np.log(one.noise).sum() for one in old.members], ~old.admissible))
        count = self.available(old)
        whole, members = self._folds(count), []
        for k in ranked[:count]:
            member, starts = old.members[k], first_states(folds, k, old.members[k])
            point = Point(np.append(member.weights, member.gain / stride), starts)
            members.append(member_at(structure, point, member.time_scale, member.visited))
        if self.long or len(starts) != len(self.data.runs):
            precision = self.method.policy.start_precision
            members = [*with_starts(whole, structure, (*members,), precision, PLACING_ITERATIONS)]
        final = replace(old, structure=structure, members=(*members,), settled=False)
        return Refitted(validated, whole, final)

    def _trained(self, carried: list[Refitted], until: float) -> list[Refitted]:
        """In rounds that double, until each has settled or trained about as long again.

        No round after the first takes the budget's spent work past ``until``.
        """
        budget, done = self.setting.budget, list(carried)
        iterations = min(self.method.policy.iterations, self.setting.max_iter)
        going, spent = list(range(len(done))), 0
        while going and iterations > 0:
            self.setting.say(f"Training {len(going)} of the best candidates on all the data")
            # A trial's number tells it from others, should the budget stop some.
            trials = [replace(self.trial(done[k], iterations), restart=k) for k in going]
            found = {one.restart: one for one in self.setting.workers.run(trials)}
            for k in going:
                old = done[k]
                new = self._held(old, found[k]) if k in found else None
                # Training on all the data can go wrong where the search did not.
                if not new or (old.final.admissible.any() and not new.admissible.any()):
                    before = self._held(old, self.trial(old, 0).run(budget))
                    if not new or before.admissible.any():
                        new = replace(before, settled=True)
                done[k] = old._replace(final=new)
            spent += iterations
            going = [
                k
                for k in _in_the_running(done)
                if not done[k].final.settled and spent < len(done[k].validated.history)
            ]
            each = sum(done[k].folds.cost(done[k].final.structure) for k in going) or 1.0
            affordable = 0 if budget.stop() else (until - budget.spent) / each
            iterations = int(min(spent, affordable)) * (iterations < self.setting.max_iter)
        return done

    def _held(self, one: Refitted, final: Candidate) -> Candidate:
        """With the fates that longer runs, at more corners than a search tries, reveal."""
        if final.structure.network.linear and one.folds.held_inputs.exhaustive:
            return final
        harmless = rms(one.validated.errors[FREE])
        fates = self.held_inputs.fates(final.structure, final.members, harmless)
        admissible = final.admissible & (fates < Fate.RUNS_AWAY)
        return replace(final, fates=np.maximum(fates, final.fates), admissible=admissible)

    def trial(self, one: Refitted, iterations: int, members: Members | None = None) -> Trial:
        """More training on all the data."""
        old, method = one.final, self.method
        members = members or (None if old.structure.regressed else old.members)
        return Trial(
            one.folds, old.structure, members, iterations, method, old.restart, old.history
        )

    @cached_property
    def held_inputs(self) -> HeldInputs:
        """Enough to try the members of a model."""
        return HeldInputs(self.data, corners=128, rows=30000, records=4)

    def _agrees(self, one: Refitted) -> bool:
        timing, member = self.data.timing, one.final.members[0]
        k = int(np.argmax([len(run) for run in one.folds.runs[0]]))
        run = one.folds.runs[0][k][:_CHECKED_STEPS]
        segment, _ = timing.segment(run.t, run.u, run.y, member.time_scale)
        scheme, start = SCHEMES[timing.scheme], member.starts[k]
        gap = departure(
            member.network, member.weights, scheme, segment, start, timing.interpolation
        )
        return bool(np.all(gap < np.maximum(_OF_ERROR * member.noise, _OF_SPREAD)))


def _in_the_running(done: Sequence[Refitted]) -> list[int]:
    """Those with an admissible member, or else all. Work on the others would be thrown away."""
    return [k for k, one in enumerate(done) if one.final.admissible.any()] or [*range(len(done))]


def first_states(folds: Folds, fold: int, member: TrainedNetwork) -> Array:
    """(records, states) the member's start in the earliest piece of each record of its fold."""
    origins, first = np.unique([run.origin for run in folds.runs[fold]], return_index=True)
    return member.starts[first[origins >= 0]]
