"""The search: linear models first, then a race of small networks, then rounds that grow the best.

Its course depends on the seed and the data alone, unless the clock ends it.
"""

import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from tautnet.identify.linear.dead_times import dead_times
from tautnet.identify.search.checkpoint import Checkpoint
from tautnet.identify.search.design import Design, grown
from tautnet.identify.search.history import continued
from tautnet.identify.search.layout import Layout
from tautnet.identify.search.policy import Policy
from tautnet.identify.search.ranking import Candidate, Ranking
from tautnet.identify.search.space import Space, can_grow, shifted
from tautnet.identify.search.starts import whitened
from tautnet.identify.search.training import Effort, iteration_cost
from tautnet.identify.search.trial import Trial, Verdict
from tautnet.identify.search.validation import FREE
from tautnet.identify.search.workers import Runner, verdicts
from tautnet.optimize.status import Reason
from tautnet.trajectory.lockstep.objective import EXACT

# The budget's shares that the linear models may spend, and by the end of the first heat.
_LINEAR_SHARE, _FIRST_SHARE = 0.3, 0.55
# What judging a trial and setting it up cost, in iterations.
_OVERHEAD = 2
_PARENTS = 4
# A model that does not settle must do this much better than any that does.
_BOLD_GAIN = 0.1
_FAR_BEHIND = 0.15


@dataclass(frozen=True)
class Plan:
    """How much to search, and how.

    Attributes:
        effort: With the most iterations of a trial.
        restarts: Random starts for each of the first designs.
        budget: The estimated seconds of training after which no more trials begin.
        horizon: The samples ahead at which forecasts are judged, beside the next one.
        forecasting: Whether that horizon decides, and not the free run.
    """

    policy: Policy
    effort: Effort
    seed: int
    restarts: int
    budget: float
    horizon: int
    forecasting: bool
    checkpoint: Checkpoint | None = None


class _Proposal(NamedTuple):
    """A design to train, from a candidate's networks. A linear design needs none."""

    design: Design
    parent: Candidate | None = None


class Search:
    """Fills ``linear`` and ``nonlinear`` with candidates, which stay there if it is cut short."""

    def __init__(
        self, layout: Layout, space: Space, plan: Plan, run: Runner, say: Callable[[str], None]
    ) -> None:
        self.layout, self.space, self.plan = layout, space, plan
        self.linear: list[Candidate] = []
        self.nonlinear: list[Candidate] = []
        self.cut_short = False
        self.ranking = self._ranking(free=not plan.forecasting)
        self._run, self._say = run, say
        self._tried: set[_Proposal] = set()
        self._spent, self._trials = 0.0, 0

    def _ranking(self, free: bool) -> Ranking:
        policy = self.plan.policy
        share = policy.forecast_share if free else 1.0
        ahead = 1.0 if self.plan.forecasting else 0.5
        return Ranking(policy, np.array([1 - share, share * (1 - ahead), share * ahead]))

    def run(self) -> None:
        """Search until nothing improves, or the budget or the time is spent."""
        self._linear_models()
        self._weigh_the_evidence()
        self._damp_slow_modes()
        if self._exact(self.linear) and self.space.family.allows_linear:
            return
        if self._in_time() or not self.space.family.allows_linear:
            self._race(list(self._first_networks()))
        # First networks that gain nothing on the linear model count as a stale round.
        policy, stale = (
            self.plan.policy,
            int(self._score(self.nonlinear) > self._score(self.linear)),
        )
        while self.nonlinear and stale < policy.patience and not self._exact(self.nonlinear):
            before = self._score(self.nonlinear)
            if not self._evaluate(self._affordable(self._next_networks(), 1.0)):
                return
            # Networks that trail the linear model must be closing the gap.
            wanted = max(policy.progress, (before - self._score(self.linear)) / 3)
            stale = stale + 1 if self._score(self.nonlinear) > before - wanted else 0

    def _score(self, candidates: Iterable[Candidate]) -> float:
        return min(map(self.ranking.score, candidates), default=np.inf)

    def _exact(self, candidates: list[Candidate]) -> bool:
        errors = self.ranking.best(candidates)[0].verdict.validation.rms(1)
        return bool(np.all(errors[FREE] < 10 * EXACT))

    def _in_time(self) -> bool:
        self.cut_short |= time.time() >= self.plan.effort.deadline
        return not self.cut_short

    def _linear_models(self) -> None:
        """Each kind of linear model at rising orders while that pays; then nearby dead times."""
        choices = [self.space.delays or (0,) * self.layout.data.inputs]
        if self.space.delays is None:
            choices.append(
                tuple(dead_times([run[:2] for run in self.layout.data.sampled(())]).tolist())
            )
        ladders = [
            ladder for delays in dict.fromkeys(choices) for ladder in self.space.ladders(delays)
        ]
        climbed: list[list[float]] = [[] for _ in ladders]
        for rung in range(max(map(len, ladders))):
            live = [
                (_Proposal(ladder[rung]), scores)
                for ladder, scores in zip(ladders, climbed, strict=True)
                if rung < len(ladder)
                and len(scores) == rung
                and self._worth_a_rung(ladder[rung], scores)
            ]
            found = self._evaluate([proposal for proposal, _ in live])
            for (_, scores), candidate in zip(live, found, strict=False):
                scores.append(self.ranking.score(candidate))
        # A predictor's start reaches orders that a free run's does not.
        orders = {one.design.network for one in self.linear if not one.design.corrected}
        best = self.ranking.best(one for one in self.linear if can_grow(one.design))[0]
        if self.space.corrected is None and best.design.network not in orders:
            self._evaluate([_Proposal(replace(best.design, corrected=False, lags=0), best)])
        if len(set(choices)) > 1:
            self._keep_dead_times_that_pay()
        leader = None
        while self.space.delays is None and leader is not (
            best := self.ranking.best(self.linear)[0]
        ):
            leader = best
            self._evaluate(self._new(map(_Proposal, shifted(leader.design))))

    def _keep_dead_times_that_pay(self) -> None:
        prompt = [one for one in self.linear if not any(one.design.delays)]
        best, plain = (self.ranking.best(own)[0] for own in (self.linear, prompt))
        if not self.ranking.beats(best.verdict.validation, plain.verdict.validation):
            # A linear model makes up for a dead time with states, which networks pay more for.
            smaller = best.design.parameters < plain.design.parameters / 2
            self.linear = self.linear if smaller else prompt

    def _worth_a_rung(self, design: Design, scores: list[float]) -> bool:
        """A linear fit says little of a nonlinear plant's order, so the low ones are all tried."""
        if len(scores) < 4:
            return not scores or min(scores) > np.log(10 * EXACT)
        leader = self.ranking.best(self.linear)[0]
        behind = min(scores) > self.ranking.score(leader) + _FAR_BEHIND
        if behind and design.corrected and not design.lags:
            return design.network.states <= leader.design.network.states
        # Higher orders must have gained, and keep up with the other kinds.
        gain = self.plan.policy.progress
        costly = design.structure.modal or self._spent > _LINEAR_SHARE * self.plan.budget
        recent = 1 if costly else 2
        ahead = min(scores[-recent:]) < min(scores[:-recent]) - gain * (8 if costly else 1)
        return ahead and not behind

    def _weigh_the_evidence(self) -> None:
        """Keep models that integrate or are unstable only if they beat all that settle."""
        settling = self.ranking.best(self.linear)
        if self.space.integrators is not None:
            return
        forecasts = self._ranking(free=False)
        best_forecaster = forecasts.best(settling)[0]
        moved = [one for one in settling if one.verdict.stabilized]
        suspects = [one for one in moved if can_grow(one.design)][:3]
        suspects += [one for one in moved if one.design.corrected][:2]
        proposals = [
            _Proposal(design, None if design.lags else one)
            for one in dict.fromkeys(suspects)
            for design in self.space.bolder(one.design)
        ]
        bolder = [one for one in self._evaluate(proposals) if one.verdict.sound.any()]
        self.linear = settling
        integrating = self.ranking.best(one for one in bolder if not one.design.unstable)
        if integrating and self.ranking.beats(
            integrating[0].verdict.validation, settling[0].verdict.validation, _BOLD_GAIN
        ):
            self.linear = integrating
            best_forecaster = forecasts.best([best_forecaster, *integrating])[0]
        unstable = forecasts.best(one for one in bolder if one.design.unstable)
        if unstable and forecasts.beats(
            unstable[0].verdict.validation, best_forecaster.verdict.validation, _BOLD_GAIN
        ):
            self.linear, self.ranking = unstable, forecasts

    def _damp_slow_modes(self) -> None:
        """Where the record leaves a slow mode open, a faster decay keeps a run from drifting."""
        leaders = [one for one in self.ranking.best(self.linear)[:3] if one.verdict.stabilized]
        self._evaluate(
            _Proposal(replace(one.design, settling=settling), None if one.design.lags else one)
            for one in leaders
            for settling in (4.0, 16.0)
        )

    def _parents(self) -> list[Candidate]:
        """The linear models that networks grow from, the most promising first."""

        def promise(one: Candidate) -> float:
            cost = iteration_cost(self.layout, one.design) * self.plan.policy.heat
            return self.ranking.score(one) + 2 * cost / self.plan.budget

        ranked = sorted((one for one in self.linear if can_grow(one.design)), key=promise)
        free, predictors = (
            [one for one in ranked if one.design.corrected is k] for k in (False, True)
        )
        # A linear fit says little of a nonlinear plant's order, so each low one gets its chance.
        # One state is seldom enough.
        free = [one for one in free if one.design.network.states > 1] or free
        parents = list({one.design.network: one for one in reversed(free)}.values())
        parents = sorted(parents, key=promise)[:_PARENTS]
        # Networks train best on free runs, unless predictors have shown themselves far better.
        if predictors and (not free or promise(predictors[0]) < promise(free[0]) - _FAR_BEHIND):
            return [
                *predictors[:2],
                *(one for one in parents if promise(one) < promise(predictors[0]) + 1),
            ][:_PARENTS]
        return parents

    def _first_networks(self) -> Iterator[_Proposal]:
        parents = self._parents()
        families = [[_Proposal(d, one) for d in self.space.first(one.design)] for one in parents]
        # Every order gets a chance before any gets all of its own.
        ranked = sorted(
            ((rank + 2 * ((k - rank) % len(own)), proposal)
             for rank, own in enumerate(families) for k, proposal in enumerate(own)),
            key=lambda pair: pair[0],
        )  # fmt: skip
        proposals = [proposal for _, proposal in ranked]
        chosen = list(self._affordable(proposals, _FIRST_SHARE)) or proposals[:1]
        return iter(chosen * self.plan.restarts)

    def _race(self, proposals: list[_Proposal]) -> None:
        """A heat for all, another for the better half, and so on."""
        field = self._evaluate(proposals)
        while len(field) > 1:
            better = self.ranking.best(field)[: (len(field) + 1) // 2]
            going = self._new(_Proposal(one.design, one) for one in better if _unsettled(one))
            field = self.ranking.best([*better, *self._evaluate(self._affordable(going, 1.0))])

    def _next_networks(self) -> Iterator[_Proposal]:
        """For each leader: more training, and then its neighbours that have not been tried."""
        leaders = self.ranking.best(self.nonlinear)
        for leader, count in zip(leaders, self.plan.policy.leaders, strict=False):
            designs = [leader.design] * _unsettled(leader) + list(self.space.around(leader.design))
            yield from islice(self._new(_Proposal(one, leader) for one in designs), count)

    def _new(self, proposals: Iterable[_Proposal]) -> Iterator[_Proposal]:
        for proposal in proposals:
            if proposal not in self._tried:
                self._tried.add(proposal)
                yield proposal

    def _affordable(self, proposals: Iterable[_Proposal], share: float) -> Iterator[_Proposal]:
        spent = self._spent
        for proposal in proposals:
            cost = iteration_cost(self.layout, proposal.design) * (
                self.plan.policy.heat + _OVERHEAD
            )
            if spent + cost / 2 < share * self.plan.budget:
                spent += cost
                yield proposal

    def _evaluate(self, given: Iterable[_Proposal]) -> list[Candidate]:
        """Run the proposals' trials, and file the candidates. One of each kind is always run."""
        proposals = list(given)
        if proposals and not self._in_time():
            first = not (self.linear if proposals[0].design.network.linear else self.nonlinear)
            proposals = proposals[: int(first)]
        self._tried.update(proposals)
        started = [self._trial(proposal) for proposal in proposals]
        done: dict[int, Verdict] = {}
        try:
            trials = [trial for trial, _ in started]
            for number, verdict in verdicts(self._run, trials, self.plan.checkpoint):
                done[number] = verdict
                count = self._trials - len(trials) + len(done)
                self._say(f"Searching: candidate {count}{self._best_so_far()}")
                if not self._in_time():
                    break
        finally:
            filed = [self._file(*started[number], done[number]) for number in sorted(done)]
        return filed

    def _trial(self, proposal: _Proposal) -> tuple[Trial, Candidate | None]:
        """The trial, and the candidate that it begins from."""
        (design, parent), draft, plan = proposal, None, self.plan
        self._trials += 1
        rng = np.random.default_rng((plan.seed, self._trials))
        if parent and design.network.linear:
            start = parent.verdict.trained.draft
            draft = whitened(self.layout, design, start)
        while parent and not draft:
            start = parent.verdict.trained.draft
            draft = grown(self.space.family, self.layout, parent.design, start, design, rng)
            parent = parent if draft else parent.root
        effort = replace(plan.effort, iterations=min(plan.policy.heat, plan.effort.iterations))
        return Trial(self.layout, design, draft, effort, plan.horizon), parent

    def _file(self, trial: Trial, parent: Candidate | None, verdict: Verdict) -> Candidate:
        design, history = trial.design, verdict.trained.history
        self._spent += iteration_cost(self.layout, design) * (len(history) + _OVERHEAD)
        self.cut_short |= verdict.trained.reason is Reason.TIME_LIMIT
        root = None if design.network.linear or not parent else parent.root or parent
        lineage = parent.lineage if parent and parent.root else id(verdict)
        history = continued(parent.history if parent else [], history)
        candidate = Candidate(design, verdict, history, root, lineage)
        (self.linear if design.network.linear else self.nonlinear).append(candidate)
        return candidate

    def _best_so_far(self) -> str:
        if not self.linear:
            return ""
        leader = min([*self.linear, *self.nonlinear], key=self.ranking.score)
        error = np.sqrt(np.mean(leader.verdict.validation.rms(1)[FREE] ** 2))
        return f"; best so far {leader.design.network}, with a held-out error of {error:.2%}"


def _unsettled(candidate: Candidate) -> bool:
    return candidate.verdict.trained.reason is not Reason.CONVERGED
