"""The search for a black box: linear models by an order sweep, and then networks grown from them.

Networks compete by successive halving, in rounds that go on while they pay for their work. The
course depends on the seed and the data alone, unless the clock ends it.
"""

import hashlib
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, count, cycle, islice, zip_longest
from typing import NamedTuple

import numpy as np

from tautnet.identify.folds import Folds
from tautnet.identify.pipeline import Setting
from tautnet.identify.settling import Fate
from tautnet.identify.space import Space
from tautnet.identify.starts import disturbed, grown, whitened
from tautnet.identify.structure import Structure
from tautnet.identify.trial import Candidate, Method, Trial
from tautnet.identify.validation import FREE
from tautnet.identify.weighing import Ranking
from tautnet.training.objective import EXACT

_LOW_ORDER = 4  # states


class Proposal(NamedTuple):
    """A structure to train, from a candidate's members. A linear one needs none."""

    structure: Structure
    parent: Candidate | None = None
    repeat: object = 0  # which tells it from the same proposal with other random numbers


class Search:
    """Proposes trials, and keeps the candidates in ``found``."""

    def __init__(
        self, setting: Setting, space: Space, folds: Folds, method: Method, ranking: Ranking
    ) -> None:
        self.space, self.folds, self.method, self.ranking = space, folds, method, ranking
        self.found: list[Candidate] = []
        self._setting, self._policy, self._budget = setting, setting.policy, setting.budget
        self._tried: set[tuple[Structure, int | None]] = set()
        self._origins: dict[int, Candidate] = {}  # the linear model that each restart grew from
        # The score that an estimated second of work must gain.
        self._price = self._policy.progress / self._policy.budget

    def run(self) -> None:
        """Search until it no longer pays, or the budget or the time is spent."""
        if self.space.processes == "only":
            self._train([Proposal(one) for one in self.space.process()])
            return
        # However short a time limit is, networks get their turn.
        with self._budget.share(0.5):
            self._order_sweep()
            if not self._finished():
                self._train([Proposal(one) for one in self.space.process()])
            self._linear_variations()
            self._allow_for_instability()
            self._allow_for_integrator()
        self._allow_for_drift()
        self.ranking = self.ranking.given(self.found, self.space.family.allows_linear)
        if not (self.space.family.allows_linear and self._finished()):
            self._grow_networks()
            self._restart_networks()

    def forecasters(self) -> list[Candidate]:
        """Plain forecasters to stand beside an ensemble. They do not compete with its members."""
        trials = [self._trial(Proposal(one), 0) for one in self.space.forecasters()]
        return [] if self._budget.stop() else self._setting.workers.run(trials)

    def worthwhile(self, candidate: Candidate, ranking: Ranking | None = None) -> bool:
        """A network that is no better than its linear parent would only repeat its errors."""
        origin, score = self._origins.get(candidate.restart), (ranking or self.ranking).score
        return not origin or score(candidate) < score(origin)

    def without_knowledge(self, held: Candidate) -> Candidate:
        """The best that a candidate becomes once it need not keep to the user's statements."""
        space, loose = (
            replace(self.space, integrators=None),
            held.structure.sparsity._replace(integrators=0),
        )
        free = Search(
            self._setting, space, self.folds, replace(self.method, constraints=None), self.ranking
        )
        structure = replace(held.structure, sparsity=loose)
        free._train(
            [Proposal(structure, None if structure.lags else held)], 4 * self._policy.iterations
        )
        if structure.network.linear and free.found[0].structure.can_grow:
            free._linear_variations()
        return self.ranking.best(free.found)[0]

    def _best_score(self) -> float:
        return min(map(self.ranking.score, self.found))

    def _finished(self) -> bool:
        """Whether a model is exact, or the time is up."""
        exact = self.found and self._best_score() < math.log(100 * EXACT)
        return bool(exact or self._budget.stop())

    def _pays(self, gain: float, work: float) -> bool:
        """Whether this gain is worth so many estimated seconds, and the search may go on."""
        return gain > self._price * work and self._left > 0 and not self._finished()

    @property
    def _left(self) -> float:
        return self._policy.budget - self._budget.spent

    def _grow_networks(self) -> None:
        """Vary the best, while the later half of the work so far has gained what it cost."""
        course, proposals = [(self._budget.spent, self._best_score())], self._first_networks()
        while proposals:
            self._successive_halving(proposals)
            spent, score = self._budget.spent, self._best_score()
            then, before = max(one for one in course if one[0] <= spent / 2 or one is course[0])
            course.append((spent, score))
            proposals = self._variations() if self._pays(before - score, spent - then) else []

    def _restart_networks(self) -> None:
        """Train the best structures afresh, which gives the ensemble members that err differently.

        The more a network learns beyond the linear models, the more it depends on its start.
        """
        for number in count(1) if self._leaders() and not self.space.family.sized else ():
            turns = enumerate(islice(cycle(self._leaders()), self._policy.variations))
            proposals = self._affordable(
                Proposal(one.structure, self._origins[one.restart], (number, k)) for k, one in turns
            )
            gain = self._policy.restart_gain * self._beyond_linear() / number**2
            if not self._pays(gain, sum(map(self._halving_cost, proposals))):
                return
            self._successive_halving(proposals)

    def _leaders(self) -> list[Candidate]:
        networks = (one for one in self.found if not one.structure.network.linear)
        return self.ranking.for_growth(self.found).best(networks)[: self._policy.parents]

    def _beyond_linear(self) -> float:
        """What the best candidate gains in training on linear ones with the same kind of error."""
        best = min(self.found, key=self.ranking.score)
        linear = [
            one.log_noise
            for one in self.found
            if one.structure.network.linear
            and one.structure.innovation == best.structure.innovation
        ]
        return min(linear, default=-math.inf) - best.log_noise

    def _order_sweep(self) -> None:
        """Each kind of linear model at rising orders, while two gain what the next costs."""
        sweeps = [(iter(orders), list[float]()) for orders in self.space.sweeps()]
        while sweeps and not (self.found and self._finished()):
            going = []
            for orders, scores in sweeps:
                if not (structure := next(orders, None)):
                    continue
                # A linear fit says little of a nonlinear plant's order, so the low ones all run.
                network = structure.network
                if network.states > max(_LOW_ORDER, network.outputs) and scores[2:]:
                    behind = min(scores) - self._best_score()
                    gain = min(scores[:-2]) - min(scores) - behind / 2
                    if gain < self._price * self._cost(structure):
                        continue
                going.append((structure, orders, scores))
            found = self._train([Proposal(structure) for structure, *_ in going])
            sweeps = [(orders, scores) for _, orders, scores in going]
            for (_, scores), candidate in zip(sweeps, found, strict=False):
                scores.append(self.ranking.score(candidate))

    def _linear_variations(self) -> None:
        """Vary the best linear models, and again while that gives a new best one."""
        leader = None
        while not self._budget.stop() and leader is not self.ranking.best(self.found)[0]:
            ranked = self.ranking.best(self.found)
            leader = ranked[0]
            growing = next((one for one in ranked if one.structure.can_grow), leader)
            predictor = next((one for one in ranked if one.structure.may_be_unstable), leader)
            self._train(
                self._untried(
                    Proposal(structure, None if structure.lags else one)
                    for one in dict.fromkeys([leader, growing, predictor])
                    for structure in self.space.linear_variations(one.structure)
                )
            )

    def _allow_for_instability(self) -> None:
        """No free run follows an unstable plant. If its model forecasts best, forecasts decide."""
        forecasts = Ranking.of(self._policy, self.folds.parts, forecasting=True)
        if forecasts.best(self.found)[0].structure.unstable:
            self.ranking = forecasts
        else:
            self.found = [one for one in self.found if not one.structure.unstable]

    def _allow_for_integrator(self) -> None:
        """If the best model all but integrates, an exact integrator stands for all such models.

        Their slowest pole, and with it every long run, would otherwise depend on luck.
        """
        leader = self.ranking.best(self.found)[0]
        free = (
            self.space.integrators is None
            and self.space.data.inputs
            and not leader.structure.unstable
        )
        if free and np.median(leader.fates) == Fate.INTEGRATES and not self._budget.stop():
            kept = [
                one
                for one in self.found
                if one.structure.sparsity.integrators or np.median(one.fates) < Fate.INTEGRATES
            ]
            self.space, self.found = replace(self.space, integrators=1), kept
            self._order_sweep()

    def _allow_for_drift(self) -> None:
        """If a random walk leads, the record drifts. Other models would take that for plant."""
        if self.ranking.best(self.found)[0].structure.sparsity.walks:
            self.found = [one for one in self.found if one.structure.sparsity.walks]

    def _first_networks(self) -> list[Proposal]:
        """The smallest networks on the linear models that promise most for their cost."""
        linear = [one for one in self.found if one.structure.can_grow]
        ranking = self.ranking.for_growth(linear)

        def promise(one: Candidate) -> float:
            cost = self._price * self._cost(one.structure)
            return ranking.score(one) + self._policy.outlook * cost

        linear.sort(key=promise)
        orders = {
            one.structure.network: one for one in linear[::-1] if not one.structure.innovation
        }
        parents = [*sorted(orders.values(), key=promise)[: self._policy.parents]]
        parents += [one for one in linear if one.structure.innovation][
            : max(self._policy.parents - len(parents), 1)
        ]
        each = [
            [Proposal(one, own) for one in self.space.first(own.structure, self._slow(own))]
            for own in parents
        ]
        if ranking is not self.ranking:
            each.insert(1, self._wide_predictors(linear))
        # A small budget pays for only the first few. Variations add states, but keep the shape.
        first = self._affordable(chain(*each[:1], _interleaved(each[1:])))
        repeats = self._setting.options.restarts or 1
        return [one._replace(repeat=repeat) for repeat in range(repeats) for one in first]

    def _wide_predictors(self, linear: list[Candidate]) -> list[Proposal]:
        """Few states and many units, for a plant that no linear free run follows.

        A linear model then spends states on harmonics. A network has no use for those, and lets
        them become unstable behind its gain.
        """
        best = {
            one.structure.network.states: one
            for one in linear[::-1]
            if one.structure.may_be_unstable
        }
        return [
            Proposal(one, best[states])
            for states in range(2, _LOW_ORDER + 1)
            if states in best
            for one in self.space.wide(best[states].structure, self._slow(best[states]))
        ]

    def _slow(self, linear: Candidate) -> bool:
        far = np.median(linear.fates) >= Fate.SETTLES_FAR
        return bool(far) or self.folds.held_inputs.go_nearly_far(linear.structure, linear.members)

    def _variations(self) -> list[Proposal]:
        """More training and untried neighbours, for the best networks in turn."""
        each = [
            [Proposal(one.structure, one)] * (not (one.settled or self._setting.options.max_iter))
            + [Proposal(structure, one) for structure in self.space.neighbours(one.structure)]
            for one in self._leaders()
        ]
        fresh = [[one for one in own if self._key(one) not in self._tried] for own in each]
        # The best network has two turns for each of the others'.
        turns = _interleaved([fresh[0][::2], fresh[0][1::2], *fresh[1:]]) if fresh else iter(())
        return self._affordable(islice(turns, self._policy.variations))

    def _successive_halving(self, proposals: list[Proposal]) -> None:
        """Train all a little, the better half as much again, and so on.

        Of those that have not yet beaten their linear parent, only the best of all goes on. The
        last one left goes on while its latest round gained what the next would cost.
        """
        field, iterations, pays = self._train(proposals), self._policy.iterations, False
        while (field[1:] or pays) and not self._budget.stop():
            ranking, spent = self.ranking.for_growth(self.found), self._budget.spent
            best, *others = sorted(field, key=ranking.score)[: len(field) // 2 or 1]
            field = [best, *(one for one in others if self.worthwhile(one, ranking))]
            going = [Proposal(one.structure, one) for one in field if not one.settled]
            field = [one for one in field if one.settled] + self._train(going, iterations)
            gain = ranking.score(best) - ranking.score(field[0])
            work = 2 * (self._budget.spent - spent)
            pays = (
                self.worthwhile(field[0], ranking) and work < self._left and self._pays(gain, work)
            )
            iterations *= 2

    def _affordable(self, proposals: Iterable[Proposal]) -> list[Proposal]:
        """Those that a third of the budget that is left pays for, and at least the first."""
        chosen, left = list[Proposal](), self._left / 3
        for proposal in proposals:
            cost = self._halving_cost(proposal)
            if cost < left or not chosen:
                chosen.append(proposal)
                left -= cost
        return chosen

    def _halving_cost(self, proposal: Proposal) -> float:
        """Successive halving gives the average proposal about three rounds."""
        return 3 * self._cost(proposal.structure)

    def _cost(self, structure: Structure) -> float:
        return Trial(self.folds, structure, None, self._policy.iterations, self.method, 0).cost()

    def _key(self, proposal: Proposal) -> tuple[Structure, int | None]:
        """A linear structure is tried once, and a network once in each restart."""
        structure, parent, _ = proposal
        if structure.network.linear or not parent:
            return structure, None
        return structure, id(parent) if structure == parent.structure else parent.restart

    def _untried(self, proposals: Iterable[Proposal]) -> list[Proposal]:
        return [
            one
            for key, one in {self._key(p): p for p in proposals}.items()
            if key not in self._tried
        ]

    def _train(self, proposals: Sequence[Proposal], iterations: int = 0) -> list[Candidate]:
        iterations = min(iterations or self._policy.iterations, self._setting.max_iter)
        trials = [self._trial(proposal, iterations) for proposal in proposals]
        found = self._setting.workers.run(trials, self._tell)
        for (_, parent, _), trial in zip(proposals, trials, strict=True):
            if parent and not trial.structure.network.linear:
                self._origins.setdefault(trial.restart, parent)
        self._tried |= {
            *map(self._key, proposals),
            *((one.structure, one.restart) for one in found),
        }
        self.found += found
        return found

    def _tell(self, latest: Candidate) -> None:
        best = min([latest, *self.found], key=self.ranking.score)
        error = np.sqrt(np.nanmean(best.errors[FREE] ** 2))
        self._setting.say(
            f"Searching: the best of {len(self.found) + 1} or more candidates has a held-out error "
            f"of {error:.2%} ({best.structure.network})"
        )

    def _trial(self, proposal: Proposal, iterations: int) -> Trial:
        """Its random numbers depend on what it is, and not on what was tried before it."""
        structure, parent, repeat = proposal
        goes_on = parent and not parent.structure.network.linear
        name = structure, parent and (parent.restart, len(parent.history)), repeat
        number = int.from_bytes(hashlib.sha256(repr(name).encode()).digest()[:7])
        trial = Trial(self.folds, structure, None, iterations, self.method, number)
        if not parent:
            return trial
        members, old = parent.members, parent.structure
        if structure.sparsity.disturbances > old.sparsity.disturbances:
            step = self.folds.data.timing.step
            members = tuple(disturbed(one, structure, step) for one in members)
        elif structure != old and (structure.network != old.network or not old.network.linear):
            rng = np.random.default_rng((self._setting.options.seed, number))
            members = tuple(grown(self.space.family, one, structure, rng) for one in members)
        if structure.network.linear:
            members = whitened(self.folds, structure, members)
        restart = parent.restart if goes_on else number
        return replace(trial, members=members, restart=restart, history=parent.history)


def _interleaved(lists: Sequence[Sequence[Proposal]]) -> Iterator[Proposal]:
    """The first of each list, then the second of each, and so on."""
    return (one for row in zip_longest(*lists) for one in row if one)
