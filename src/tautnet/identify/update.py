"""``fit`` from an old model: its members go on training, under a prior about their old weights."""

import warnings
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from tautnet.arrays import Array, Indices
from tautnet.data.record import Record
from tautnet.errors import InputError, TrainingError, noting_warnings, warn
from tautnet.identify import dataset
from tautnet.identify.assembly import assembled, combined, entrants
from tautnet.identify.dataset import Dataset
from tautnet.identify.folds import FOLDS, Folds
from tautnet.identify.knowledge import outcome
from tautnet.identify.knowledge.statements import Knowledge
from tautnet.identify.knowledge.training import Constraints
from tautnet.identify.pipeline import Setting
from tautnet.identify.refit import Refit
from tautnet.identify.result import RecordFit
from tautnet.identify.starts import with_starts
from tautnet.identify.structure import Structure
from tautnet.identify.tether import elsewhere, require_live_sensors, tether
from tautnet.identify.trial import Candidate, Method, Trial
from tautnet.identify.validation import FREE, NEXT, held_out_errors
from tautnet.identify.weighing import Ranking, expected_error
from tautnet.models.recurrent import RecurrentModel
from tautnet.models.scores import rms
from tautnet.models.trained import TrainedNetwork
from tautnet.training.objective import Prior

# The precisions of the weights about their old values, the firmest first. As in a search, those of
# the affine terms are a hundredth of these. States are whitened and time is natural, so the last
# lets a gain or a time constant move by some tenths.
_PRECISIONS = (3e7, 1e6, 3e4, 1e3)
_CHOOSING = 4  # members. One alone may follow a change under a prior that holds the others back.
_EVIDENCE = 10.0  # twice the gain in log-likelihood, which chance seldom gives


@dataclass(frozen=True)
class _Anchored(Structure):
    """An old member's structure. Its ``decay`` is about the old weights, and zeros stay zero."""

    centre: Array = field(kw_only=True, compare=False)
    tether: Array | None = field(kw_only=True, compare=False)

    @classmethod
    def of(cls, member: TrainedNetwork, precision: float, tied: Array | None) -> "_Anchored":
        delays, centre = tuple(member.delays.tolist()), member.point.weights
        return cls(
            member.network,
            delays,
            precision,
            bool(member.gain.any()),
            unstable=True,
            centre=centre,
            tether=tied,
        )

    @cached_property
    def trained(self) -> Indices:
        kept = self.centre != 0
        kept[self.network.size :] &= self.innovation
        return np.flatnonzero(kept)

    @property
    def prior(self) -> Prior:
        return replace(super().prior, centre=self.centre, tether=self.tether)


class UpdateJob:
    """The leading members choose the prior's strength. The ensemble keeps its weighting."""

    def __init__(
        self,
        setting: Setting,
        given: list[Record],
        validation: list[Record],
        old: RecurrentModel,
        knowledge: Knowledge,
    ) -> None:
        options, policy, signals = setting.options, setting.policy, old._signals
        known, duration = Knowledge._of_json(old.knowledge)
        if knowledge.integrates != known.integrates:
            raise InputError("an update cannot change whether the model integrates. Fit anew")
        if knowledge.feedthrough not in (None, known.feedthrough):
            raise InputError("an update cannot change whether the model has feedthrough. Fit anew")
        if options.by_interior_point and any(one.gain.any() for one in old._members):
            raise InputError(
                "formulation cannot be given for an update of a model in innovation form"
            )
        given, validation = ([old._record(one, None) for one in own] for own in (given, validation))
        dataset.require_samples(given)
        with warnings.catch_warnings(action="ignore"), noting_warnings():
            self._before = [old.run(one) for one in given]
        for run in self._before if old.inputs else ():
            require_live_sensors(old, run.record, run.y)
        runs, apart = (
            dataset.scaled_runs([part for one in own for part in one._segments()], signals)
            for own in (given, validation)
        )
        data, self._knowledge = Dataset(runs, old._timing), knowledge._named(signals)
        outcome.warn_of_values_outside(self._knowledge, given)
        method = Method.of(
            options, policy, Constraints.of(self._knowledge, given, signals, duration)
        )
        self._folds = Folds.held_out(data, apart, policy, coarsen=False)
        self._ranking = Ranking.of(policy, self._folds.parts, options.focus == "forecast")
        self._refit = Refit(setting, data, self._folds, method, policy.budget)
        self._signals = signals.spanning(
            *(np.vstack([getattr(one, z) for one in given]) for z in "uy")
        )
        self._setting, self._old = setting, old
        self._members = [*old._members, *([old._baseline] if old._baseline else [])]
        steps, self._same = elsewhere(old, given), self._knowledge == known
        self._tethers = [steps and tether(one, old._timing, *steps) for one in self._members]
        self._precision, self._found = _PRECISIONS[0], dict[int, Candidate]()

    @property
    def has_candidates(self) -> bool:
        return bool(self._found)

    def search(self) -> None:
        workers, price = self._setting.workers, self._setting.policy.size_price
        self._setting.say("Choosing how far the weights may move")
        each = list[list[Candidate]]()
        for k in range(min(len(self._old._members), _CHOOSING)):
            tried = workers.run([self._trial(k, precision) for precision in _PRECISIONS])
            if each and self._setting.budget.stop():
                break
            each.append(tried)
        scores = np.mean([[*map(self._ranking.score, own)] for own in each], axis=0)
        # Each weaker prior must gain a little, as more weights must in a search.
        best = int(np.argmin(scores + price * np.arange(len(scores))))
        self._found = {k: own[best] for k, own in enumerate(each)}
        self._precision = self._found[0].structure.decay
        self._setting.say(f"Updating {len(self._members)} network(s)")
        others = [self._trial(k, self._precision) for k in range(len(each), len(self._members))]
        self._found |= {one.restart: one for one in workers.run(others)}

    def _trial(self, number: int, precision: float) -> Trial:
        member, policy = self._members[number], self._setting.policy
        structure = _Anchored.of(member, precision, self._tethers[number])
        iterations = 4 * policy.iterations
        members = with_starts(
            self._folds, structure, (member,) * FOLDS, policy.start_precision, policy.iterations
        )
        iterations, method = min(iterations, self._setting.max_iter), self._refit.method.lenient
        return Trial(self._folds, structure, members, iterations, method, number)

    def finish(self) -> RecordFit:
        refit, old, folds = self._refit, self._old, self._folds
        trials = [self._trial(k, self._precision) for k in range(len(self._members))]
        found = [self._found.get(one.restart) or one.run(self._setting.budget) for one in trials]
        each = [entrants(refit, one, 1) for one in refit.run(found)]
        if not all(each):
            raise TrainingError("no usable model: the old one diverges on these records. Fit anew")
        # The new records may show only a part of the states that a network knows.
        pool = [
            new._replace(
                member=replace(
                    new.member, visited=np.vstack([new.member.visited[::2], was.visited[::2]])
                )
            )
            for [new], was in zip(each, self._members, strict=True)
        ]
        count, baseline = len(old._members), pool[-1] if old._baseline else None
        kept = [k for k in range(count) if pool[k].admissible]
        if not kept:
            raise TrainingError("no usable model keeps to what you stated. Try fewer statements")
        mean = old._weighted.among(kept) if old._weighted and kept[1:] else None
        # Plain forecasters stay as they are. If they have aged, their errors cost them their say.
        forecasters = (
            old._adaptation.forecasters if old._adaptation and not self._knowledge._dynamic else ()
        )
        result = assembled(
            refit,
            [pool[k] for k in kept],
            mean,
            baseline,
            forecasters,
            self._signals,
            old.continuous,
        )
        before = [held_out_errors(folds, t.structure, t.members or (), 1) for t in trials[:count]]
        free = combined(old._mean, [errors[FREE] for errors in before])
        earlier = expected_error(free, folds.parts) * self._signals.outputs.scale
        if doubt := self._doubt(result.held_out_rmse / earlier, found[0].errors, before[0]):
            warn(f"{doubt}, so the old model is kept" if self._same else doubt)
            if self._same:
                return self._unchanged(result, earlier)
        result, constraints = (
            replace(result, earlier_held_out_rmse=earlier),
            refit.method.constraints,
        )
        return outcome.stated(
            result, self._knowledge, constraints.requirements if constraints else None
        )

    def _doubt(self, ratios: Array, after: Array, before: Array) -> str:
        """Why the update is no gain, from the free runs' ratios and the leader's held-out errors.

        At one operating point a passing load looks like a change, unless it shows one step ahead.
        """
        if np.log(ratios).mean() > 0:
            return "on the held-out parts of the record, the update did worse than the old model"
        counts = np.sum(~np.isnan(after[NEXT]), axis=0)
        evidence = np.nansum(2 * counts * np.log(rms(before[NEXT]) / rms(after[NEXT])))
        if self._tethers[0] is not None and evidence < _EVIDENCE:
            return "the record is narrow, and a slow disturbance would explain what is new in it"
        return ""

    def _unchanged(self, updated: RecordFit, held_out: Array) -> RecordFit:
        """The old model, with its own errors."""
        errors = np.vstack([(run.y - run.record.y)[run.warmup :] for run in self._before])
        none = np.full(len(held_out), np.nan)
        return RecordFit(
            self._old, updated.status, [], rms(errors), none, held_out, none,
            earlier_held_out_rmse=held_out,
        )  # fmt: skip
