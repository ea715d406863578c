"""The search: linear models first, then small networks, then rounds that build on the best.

Its course depends on the seed and the data alone, unless the clock ends it.
"""

import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from tautnet.identify.candidates import Candidate, Entry, continued, unrelated
from tautnet.identify.dataset import Dataset
from tautnet.identify.designs import Design, Draft
from tautnet.identify.linear import integrates, linear_start
from tautnet.identify.regression import dead_times
from tautnet.identify.space import Space, shifted
from tautnet.identify.training import EXACT, Effort, iteration_cost
from tautnet.identify.trials import Result, Trial
from tautnet.identify.workers import Runner, results
from tautnet.models.trained import TrainedNetwork

_LINEAR_ITERATIONS = 10
_ITERATIONS = 40
# How many variations of each of the best candidates a round tries.
_LEADERS = (7, 3, 2, 1)
# The first round's part of the budget. It leaves out the highest orders of a large problem.
_FIRST_SHARE = 0.6
# The search ends after this many rounds in which the best score fell by less than this.
_PATIENCE = 2
_PROGRESS = 0.02
# A linear model that leaves more than this part of the outputs' spread is a poor start.
_POOR_START = 0.5


@dataclass(frozen=True)
class Plan:
    """How much to search, and how.

    Attributes:
        restarts: Random starts for each of the first designs.
        budget: The estimated seconds of training after which no more trials begin.
        deadline: The ``time.time()`` at which all training stops.
        folder: Where finished trials are kept.
    """

    seed: int
    formulation: str
    restarts: int
    max_iter: int
    budget: float
    deadline: float
    folder: Path | None = None


@dataclass(frozen=True)
class _Proposal:
    """A design to train, from a candidate's networks or else from a linear model of this order."""

    design: Design
    parent: Candidate | None = None
    order: int = 0


class Search:
    """Fills ``linear`` and ``nonlinear`` with candidates, which stay there if it is cut short."""

    def __init__(
        self, data: Dataset, space: Space, plan: Plan, run: Runner, say: Callable[[str], None]
    ) -> None:
        self.data, self.space, self.plan = data, space, plan
        self.linear: list[Candidate] = []
        self.nonlinear: list[Candidate] = []
        self._run, self._say = run, say
        self._starts: dict[Design, Draft] = {}
        self._tried: set[_Proposal] = set()
        self._spent, self._trials = 0.0, 0

    @property
    def out_of_time(self) -> bool:
        return time.time() >= self.plan.deadline

    def run(self) -> None:
        """Search until nothing improves, or the budget or the time is spent."""
        self._linear_models()
        if not (self.out_of_time and self.space.allows_linear):
            self._evaluate(self._first_networks(), _ITERATIONS)
        # First networks that gain nothing on the linear model count as a stale round.
        stale = int(not self.nonlinear or self.nonlinear[0].score > self.linear[0].score)
        while self.nonlinear and stale < _PATIENCE and self._worth_going_on():
            before = self.nonlinear[0].score
            self._evaluate(self._affordable(self._next_networks()), _ITERATIONS)
            stale = stale + 1 if self.nonlinear[0].score > before - _PROGRESS else 0

    def _worth_going_on(self) -> bool:
        exact = np.nanmax(np.abs(self.nonlinear[0].held_out), initial=0.0) < 100 * EXACT
        return self._spent < self.plan.budget and not self.out_of_time and not exact

    def _linear_models(self) -> None:
        """Every order, with and without the dead times found; then nearby dead times."""
        choices = [self.space.delays or (0,) * self.data.inputs]
        if self.space.delays is None:
            choices.append(tuple(dead_times(self.data.resampled()).tolist()))
        for states in self.space.orders(self.data):
            if self.linear and self.out_of_time:
                return
            designs = [Design("state-space", states, 0, 0, delays) for delays in choices]
            if self.space.cautious:
                designs = [replace(design, integrating=True) for design in designs]
            elif integrates(self._start(designs[0], states), self.data):
                designs += [replace(design, integrating=True) for design in designs]
            self._evaluate_linear(designs)
        leader = None
        while self.space.delays is None and leader is not self.linear[0]:
            leader = self.linear[0]
            self._evaluate_linear(shifted(leader.design))

    def _evaluate_linear(self, designs: Iterable[Design]) -> None:
        proposals = [_Proposal(design, order=design.states) for design in dict.fromkeys(designs)]
        new = [proposal for proposal in proposals if proposal not in self._tried]
        self._tried.update(new)
        if not (self.linear and self.out_of_time):
            self._evaluate(new, _LINEAR_ITERATIONS)

    def _first_networks(self) -> list[_Proposal]:
        """Linear fits say little of a nonlinear plant's order, so every order gets its chance."""
        best = self.linear[0]
        parents = [c.design for c in self.linear if c.design.delays == best.design.delays]
        parents += [c.design for c in self.linear if not any(c.design.delays)]
        if self.space.kind == "ctrnn":
            parents = parents[:2]
        proposals = [
            _Proposal(design, order=parent.states)
            for parent in dict.fromkeys(parents)
            for design in self.space.first(parent)
        ]
        spare = [p for p in proposals if not any(p.design.delays)][1::3] or proposals[:1]
        if _poor(start := best.entries[0].member):
            # Then its higher orders are guesses, and random states do as well.
            proposals += [replace(p, order=1) for p in spare if p.order > 1]
        if self.plan.formulation == "auto" and gains_from_loose_opening(start):
            proposals += [replace(p, design=replace(p.design, loose=True)) for p in spare]
        proposals.sort(key=lambda proposal: proposal.design.states)
        if not self.space.sized:
            proposals = list(self._affordable(proposals, _FIRST_SHARE)) or proposals[:1]
        return proposals * self.plan.restarts

    def _next_networks(self) -> Iterable[_Proposal]:
        """For each leader: more training, a new start, and its neighbours not yet tried."""
        for leader, count in zip(unrelated(self.nonlinear), _LEADERS, strict=False):
            design = replace(leader.design, loose=False)
            proposals = [
                _Proposal(other, leader)
                if _grows(design, other)
                else _Proposal(other, order=min(other.states, leader.order))
                for other in (design, *self.space.around(design, self.data))
            ]
            new = [proposal for proposal in proposals if proposal not in self._tried][:count]
            self._tried.update(new)
            yield from (*new, _Proposal(leader.design, order=leader.order))

    def _affordable(
        self, proposals: Iterable[_Proposal], share: float = 1.0
    ) -> Iterable[_Proposal]:
        spent = self._spent
        for proposal in proposals:
            if spent < share * self.plan.budget:
                spent += self._cost(proposal.design) * _ITERATIONS * self.data.folds
                yield proposal

    def _cost(self, design: Design) -> float:
        return iteration_cost(self.data, design.network(self.data.outputs))

    def _start(self, design: Design, states: int) -> Draft:
        """The linear model that a design grows from."""
        linear = Design("state-space", states, 0, 0, design.delays, integrating=design.integrating)
        if linear not in self._starts:
            self._starts[linear] = linear_start(self.data, linear)
        return self._starts[linear]

    def _evaluate(self, given: Iterable[_Proposal], iterations: int) -> None:
        """Train each proposal in every fold, and file the candidates by score."""
        proposals, folds = list(given), self.data.folds
        trials = [self._trial(p, fold, iterations) for p in proposals for fold in range(folds)]
        done: dict[int, Result] = {}
        try:
            for number, result in results(self._run, trials, self.plan.folder):
                done[number] = result
                self._report(len(done), len(trials))
        finally:
            for position, proposal in enumerate(proposals):
                own = [done.get(position * folds + fold) for fold in range(folds)]
                if all(own):
                    self._file(proposal, [result for result in own if result])

    def _trial(self, proposal: _Proposal, fold: int, iterations: int) -> Trial:
        design, parent = proposal.design, proposal.parent
        draft = (
            parent.entries[fold].trained.draft if parent else self._start(design, proposal.order)
        )
        simultaneous = self.plan.formulation == "simultaneous" and not design.linear
        effort = Effort(min(iterations, self.plan.max_iter), simultaneous, self.plan.deadline)
        self._trials += 1
        return Trial(self.data, fold, design, draft, (self.plan.seed, self._trials), effort)

    def _file(self, proposal: _Proposal, folds: list[Result]) -> None:
        design, parent = proposal.design, proposal.parent
        entries = []
        for fold, result in enumerate(folds):
            earlier = parent.entries[fold].history if parent else []
            entries.append(Entry(design, result, continued(earlier, result.trained.history)))
            self._spent += self._cost(design) * len(result.trained.history)
        ranking = self.linear if design.linear else self.nonlinear
        descent = (parent.family, parent.order) if parent else (len(ranking), proposal.order)
        ranking.append(Candidate(tuple(entries), *descent))
        ranking.sort(key=lambda candidate: candidate.score)

    def _report(self, done: int, total: int) -> None:
        text = f"Searching: network {self._trials - total + done} of {self._trials}"
        if leaders := self.nonlinear or self.linear:
            network = leaders[0].design.network(self.data.outputs)
            error = np.sqrt(np.nanmean(leaders[0].held_out ** 2))
            text += f"; best so far {network}, with a held-out error of {error:.2%}"
        self._say(text)


def _poor(start: TrainedNetwork) -> bool:
    return bool(start.noise.max() > _POOR_START)


def gains_from_loose_opening(start: TrainedNetwork) -> bool:
    """Free runs mislead from a poor start, and where no input keeps them in phase."""
    return _poor(start) or not start.network.inputs


def _grows(parent: Design, child: Design) -> bool:
    """Whether the child can begin as the parent ends."""
    if child.kind == "ctrnn":
        return child.states == parent.states
    return child.states >= parent.states and child.hidden >= parent.hidden
