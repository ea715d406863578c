"""``fit`` for a black box: a search, and an ensemble of its best candidates."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from tautnet.data.record import Record
from tautnet.errors import InputError, TrainingError, warn
from tautnet.identify import dataset
from tautnet.identify.assembly import Entrant, assembled, entrants
from tautnet.identify.dataset import Dataset
from tautnet.identify.diagnosis import findings
from tautnet.identify.finishing import finished
from tautnet.identify.folds import Folds
from tautnet.identify.knowledge import outcome
from tautnet.identify.knowledge.statements import Knowledge
from tautnet.identify.knowledge.training import Constraints
from tautnet.identify.linear.dead_times import dead_times
from tautnet.identify.linear.drift import drifts
from tautnet.identify.pipeline import Setting
from tautnet.identify.policy import SEARCH_SHARE
from tautnet.identify.refit import Refit, Refitted
from tautnet.identify.result import RecordFit
from tautnet.identify.search import Search
from tautnet.identify.selection import Selection
from tautnet.identify.settling import Fate
from tautnet.identify.space import Space
from tautnet.identify.starts import system_of
from tautnet.identify.trial import Candidate, Method
from tautnet.identify.validation import FREE
from tautnet.identify.weighing import (
    Ranking,
    expected_error,
)
from tautnet.models.trained import TrainedNetwork
from tautnet.models.verdict import POOR, Training
from tautnet.networks.catalog import family_of
from tautnet.networks.ctrnn import CTRNN
from tautnet.networks.state_space import StateSpace

_RESTLESS = {
    Fate.SETTLES_FAR: "held inputs can take the model over ten spreads from its record: either the "
    "plant all but integrates, or its inputs were never held at their extremes",
    Fate.OSCILLATES: "no model that settles does as well, so this one is unstable at rest: some "
    "held inputs make it oscillate",
    Fate.INTEGRATES: "no model that settles does as well, so this one integrates: held inputs make "
    "it drift",
}


class BlackBoxJob:
    """Searches the networks that the user's request leaves open."""

    def __init__(
        self,
        setting: Setting,
        given: list[Record],
        validation: list[Record],
        network: StateSpace | CTRNN,
        knowledge: Knowledge,
    ) -> None:
        options, policy = setting.options, setting.policy
        family, records = family_of(network), dataset.as_records(given)
        apart = dataset.as_records(validation, records[0]) if validation else []
        signals, controlled = dataset.signals_of(records), tuple[int, ...]()
        for finding in (found := findings(records)):
            warn(finding.message)
            controlled += finding.controlled
        timing = dataset.timing_of(records, options.scheme, options.interpolation or "hold")
        data, knowledge = (
            Dataset(dataset.scaled_runs(records, signals), timing),
            knowledge._named(signals),
        )
        if family.disturbed and not (knowledge._dynamic or options.by_interior_point):
            data = replace(data, drifts=drifts(data.sampled(dead_times(data.sampled(())).tolist())))
        outcome.warn_of_values_outside(knowledge, records)
        matched = [
            one._matched(records[0].inputs, records[0].outputs, records[0].units) for one in given
        ]
        method = Method.of(options, policy, Constraints.of(knowledge, matched, signals))
        integrators = _integrators(knowledge, network, data.outputs)
        space = Space.of(options, family, data, policy, knowledge, integrators, controlled)
        space = self._narrowed(space)
        forecasting = options.focus == "forecast"
        coarsen = not (
            forecasting or controlled or any(space.delays or ()) or space.processes == "only"
        )
        folds = Folds.held_out(data, dataset.scaled_runs(apart, signals), policy, coarsen)
        ranking = Ranking.of(policy, folds.parts, forecasting)
        if controlled and space.innovation and not forecasting:
            ranking = Ranking.under_feedback(policy, folds.parts)
        ranking = replace(ranking, drifts=data.drifts)
        self._search = Search(
            setting, replace(space, data=folds.data), folds, method.lenient, ranking.hopeful
        )
        work = policy.budget * (1 - SEARCH_SHARE) / SEARCH_SHARE
        self._refit = Refit(setting, data, folds, method, work)
        self._findings = (*(one.kind for one in found), *["drift"] * data.drifts)
        self._setting, self._signals, self._knowledge = setting, signals, knowledge

    def _narrowed(self, space: Space) -> Space:
        return space

    @property
    def has_candidates(self) -> bool:
        return bool(self._search.found)

    @cached_property
    def _ranking(self) -> Ranking:
        """The search's, once it is over, with no allowance for a free run that fails."""
        return replace(self._search.ranking, ceiling=np.inf)

    def search(self) -> None:
        self._search.run()

    def finish(self) -> RecordFit:
        search, refit, policy = self._search, self._refit, self._setting.policy
        ranking, family = self._ranking, search.space.family
        ranked = ranking.best(search.found)
        linear = next(one for one in ranked if one.structure.network.linear)
        networks = [one for one in ranked if not one.structure.network.linear]
        allowed = [*filter(search.worthwhile, ranked)] if family.allows_linear else networks
        allowed, most = allowed or [linear], self._setting.options.ensemble
        most = most or (1 if family.sized else policy.members)
        selection = Selection(ranking, ranking.temperature(allowed), most)
        best, pool, continuous = self._refitted(selection, allowed)
        baseline = next((one for one in pool if one.source.validated is linear), None)
        if not baseline or refit.method.l1:
            plain = replace(refit, method=replace(refit.method, l1=0.0), work=0.0)
            baseline = next(iter(entrants(plain, plain.run([linear])[0], 1)), None)
            # It stands in, should training on all the data have gone wrong for the others.
            pool += [baseline] if baseline and family.allows_linear and not refit.method.l1 else []
        chosen, mean = selection.ensemble(self._keeping_to_knowledge(pool, baseline))
        self._chosen = chosen
        # A plain forecaster would not keep to the user's statements, nor to a kind of network.
        plain_too = most > 1 and family.allows_linear and not self._knowledge._dynamic
        forecasters = self._forecasters() if plain_too else []
        result = assembled(refit, chosen, mean, baseline, forecasters, self._signals, continuous)
        result = replace(
            result, model=replace(result.model, _training=Training((), self._findings))
        )
        if mean:
            single = expected_error(best.errors[FREE], ranking.parts)
            result = replace(result, single_held_out_rmse=single * self._signals.outputs.scale)
        self._warn_of_weaknesses(result, chosen)
        constraints = refit.method.constraints
        if constraints and self._knowledge._dynamic and not self._setting.budget.stop():
            free = search.without_knowledge(best)
            requirements = constraints.lenient.requirements
            outcome.warn_of_cost(best, free, result.model, self._knowledge, requirements)
        return outcome.stated(
            result, self._knowledge, constraints.requirements if constraints else None
        )

    def _refitted(
        self, selection: Selection, ranked: list[Candidate]
    ) -> tuple[Candidate, list[Entrant], bool]:
        """The shortlist's leader, its members, and whether they are continuous.

        If most are left out once trained on all the data, the next candidates get a turn too.
        """
        refit, counts, done = self._refit, dict[Candidate, int](), list[Refitted]()
        for _ in range(2):
            more = selection.shortlist([one for one in ranked if one not in counts], refit)
            counts |= more
            done, continuous = refit.made_continuous(done + refit.run(list(more)))
            pool = [new for one in done for new in entrants(refit, one, counts[one.validated])]
            kept = sum(one.admissible for one in selection.ensemble(pool)[0])
            failed = 2 * kept < max(len(pool), 1)
            if not failed or len(counts) == len(ranked) or self._setting.budget.stop():
                break
        return done[0].validated, pool, continuous

    def _forecasters(self) -> list[TrainedNetwork]:
        refit = self._refit.sampled
        sound = (m for m in refit.run(self._search.forecasters()) if m.final.log_noise < np.inf)
        return [member for one in sound for member in finished(refit, one, [0])]

    def _keeping_to_knowledge(self, pool: list[Entrant], baseline: Entrant | None) -> list[Entrant]:
        """No gain in score excuses a member from the user's statements."""
        if not self._knowledge._dynamic:
            return pool
        if kept := [one for one in pool if one.admissible]:
            return kept
        if not (baseline and baseline.admissible):
            raise TrainingError("no usable model keeps to what you stated. Try fewer statements")
        warn("no network kept to what you stated, so the linear model is returned")
        return [baseline]

    def _warn_of_weaknesses(self, result: RecordFit, chosen: list[Entrant]) -> None:
        model, leader = result.model, chosen[0]
        growth = np.inf if leader.source.final.structure.unstable else 0.0
        if growth and leader.member.network.linear:
            growth = system_of(leader.member, model.step).growth(model.scheme == "euler")
        # A mode that hardly grows over the whole record is an integrator.
        unstable = growth * self._refit.data.samples > 1
        if unstable:
            size = f" (a pole of size {np.exp(growth):.4g} per sample)" if growth < np.inf else ""
            warn(
                f"the record shows an unstable plant{size}: no model that settles forecasts as "
                "well. No free run can follow it for long, so judge the model by its forecasts "
                "(horizon)"
            )
        elif not leader.admissible:
            warn("the model is unstable under some held inputs, or goes far beyond its record")
        else:
            for name, left in zip(
                model.outputs, result.rmse / self._signals.outputs.scale, strict=True
            ):
                if left > POOR:
                    warn(
                        f"the model explains little of {name!r}: "
                        f"its error is {left:.0%} of the spread"
                    )
        worst = max(one.fate for one in chosen)
        if worst in _RESTLESS and not (unstable or self._knowledge.integrates):
            warn(_RESTLESS[worst])
        if model.scheme != "euler" and not model.continuous:
            warn(f"the model holds only near its training step of {model.step:.6g}")


def _integrators(knowledge: Knowledge, network: StateSpace | CTRNN, outputs: int) -> int | None:
    """How many the knowledge asks for. None leaves that, and instability, to the record."""
    if not knowledge.integrates:
        return 0 if knowledge.stable or knowledge.gains else None
    if not (isinstance(network, StateSpace) and (network.states or outputs) >= outputs):
        raise InputError(f"to integrate, a state-space network needs {outputs} state(s) or more")
    return outputs
