"""From held-out errors to scores, and from scores to an ensemble. These are pure functions."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from tautnet.arrays import Array, Indices
from tautnet.identify.folds import PARTS
from tautnet.identify.policy import Policy
from tautnet.identify.settling import Fate
from tautnet.identify.trial import Candidate
from tautnet.identify.validation import FREE, HOPELESS, NEXT
from tautnet.models.ensemble import TrimmedMean
from tautnet.training.objective import EXACT

# Beside the heaviest member, a lighter one than this is not worth running.
NEGLIGIBLE = 0.02
_LEAST_TEMPERATURE = 0.01


def rms_by_part(errors: Array, parts: Indices) -> Array:
    """(..., PARTS, outputs) from errors (..., samples, outputs). NaN where a part has none."""
    seen, among = ~np.isnan(errors), np.eye(PARTS)[:, parts]
    with np.errstate(invalid="ignore"):
        return np.asarray(np.sqrt(among @ np.where(seen, errors**2, 0.0) / (among @ seen)))


@dataclass(frozen=True, eq=False)
class Ranking:
    """Scores candidates, of which lower is better.

    Attributes:
        shares: Those of the free run and the two forecasts in a score.
        parts: The part that each held-out sample belongs to.
        in_a_loop: Whether the record is under feedback.
        ceiling: The most that the logarithm of a free run's error counts for.
        free_floor: (PARTS, outputs) the least that it counts for.
        drifts: Whether the record is known to, so that a random walk pays no price.
    """

    policy: Policy
    shares: Array
    parts: Indices
    in_a_loop: bool = False
    ceiling: float = np.inf
    free_floor: Array | float = -np.inf
    drifts: bool = False
    _scores: dict[Candidate, float] = field(default_factory=dict, init=False)

    @classmethod
    def of(cls, policy: Policy, parts: Indices, forecasting: bool) -> "Ranking":
        """By the forecasts at the horizon alone, or else mostly by the free run."""
        share = policy.forecast_share
        shares = [0.0, 0.0, 1.0] if forecasting else [1 - share, share / 2, share / 2]
        return cls(policy, np.array(shares), parts)

    @classmethod
    def under_feedback(cls, policy: Policy, parts: Indices) -> "Ranking":
        """By one-step errors. Others reward a model that reads the disturbance off the input."""
        free = policy.free_share
        return cls(policy, np.array([free, 1 - free, 0.0]), parts, in_a_loop=True)

    @property
    def hopeful(self) -> "Ranking":
        """For a search, where a free run that is worse than a constant counts as a constant.

        While no free run is of any use, forecasts then show which network is learning the plant.
        """
        return replace(self, ceiling=0.0)

    def given(self, linear: Sequence[Candidate], competing: bool) -> "Ranking":
        """Once these linear models have shown what free runs and forecasts can tell.

        Under feedback, a free run that beats the best one-step predictor's earns nothing, as it
        may come from learning the controller. The forecasts' floor keeps linear predictors from
        crowding out networks, so it needs ``competing`` ones, with free runs of some use.
        """
        if self.in_a_loop:
            leader = self._one_step.best(linear)[0]
            return replace(
                self, free_floor=np.log(rms_by_part(leader.errors[FREE], self.parts) + EXACT)
            )
        if competing and _some_run_well(linear):
            return self
        return replace(self, policy=replace(self.policy, forecast_floor=0.0))

    def for_growth(self, found: Sequence[Candidate]) -> "Ranking":
        """Free runs that are all poor favour small models. One-step errors show what learns."""
        return self._one_step if self.by_free_run and not _some_run_well(found) else self

    @cached_property
    def _one_step(self) -> "Ranking":
        return replace(self, shares=np.eye(3)[NEXT])

    @property
    def by_free_run(self) -> bool:
        """Whether free runs make up most of a score."""
        return bool(self.shares[FREE] > 0.5)

    @property
    def _scale(self) -> float:
        """That of the gaps between scores, beside those between free runs."""
        return self.policy.loop_scale if self.in_a_loop else 1.0

    def _logs(self, errors: Array, runaway: float = 0.0) -> Array:
        """The logarithm of the error in each part that has any, with all outputs counted alike."""
        sizes = np.maximum(rms_by_part(errors, self.parts), EXACT)
        if self.by_free_run:
            sizes[1:] = np.hypot(sizes[1:], self.policy.forecast_floor * np.minimum(sizes[FREE], 1))
        logs = np.log(sizes)
        seen = ~np.isnan(logs[0])
        logs[0] = np.minimum(np.fmax(logs[0], self.free_floor) + runaway, self.ceiling)
        sums = np.tensordot(self.shares, np.where(seen, logs, 0.0), 1).sum(axis=1)
        counts = seen.sum(axis=1)
        return np.asarray(sums[counts > 0] / counts[counts > 0]) if seen.any() else np.zeros(1)

    def score(self, candidate: Candidate) -> float:
        """A mean of logarithms keeps one unlucky part from deciding."""
        if candidate not in self._scores:
            structure = candidate.structure
            runaway = self.policy.runaway_price * np.mean(~candidate.admissible) ** 2
            restless = np.isin(candidate.fates, (Fate.OSCILLATES, Fate.INTEGRATES)).mean()
            prices = self.policy.size_price * np.log(structure.parameters)
            prices += self.policy.drift_price * max(
                restless, structure.sparsity.walks > self.drifts
            )
            prices += self.policy.drift_price * structure.doubted
            prices += runaway * self.in_a_loop
            errors = self._logs(candidate.errors, runaway).mean()
            self._scores[candidate] = float(errors + self._scale * prices)
        return self._scores[candidate]

    def best(self, candidates: Iterable[Candidate]) -> list[Candidate]:
        """The best of each restart, best first. Its relatives would mostly repeat its errors."""
        first: dict[int, Candidate] = {}
        for candidate in sorted(candidates, key=self.score):
            first.setdefault(candidate.restart, candidate)
        return list(first.values())

    def typical(self, candidate: Candidate) -> Array:
        """(outputs,) the mean logarithm of the free run's error in a held-out part."""
        logs = np.log(np.maximum(rms_by_part(candidate.errors[FREE], self.parts), EXACT))
        return np.asarray(np.ma.masked_invalid(logs).mean(axis=0).filled(np.inf))

    def after_refit(self, candidate: Candidate, error: Array) -> float:
        """The score of one of its members, given that member's RMS error over the whole record.

        Held-out parts are short and well started, so they hide a drift and a touchy start. A run
        that is worse than a typical part promised raises the score by as much.
        """
        promised = self.typical(candidate)
        broken = np.fmax(np.log(np.minimum(error, HOPELESS) + EXACT) - promised, 0.0).mean()
        return self.score(candidate) + float(broken if self.heeds_whole_runs(candidate) else 0.0)

    def heeds_whole_runs(self, candidate: Candidate) -> bool:
        """Not where forecasts decide, nor for a model that itself says that the record drifts."""
        return self.by_free_run and not candidate.structure.sparsity.walks

    def temperature(self, ranked: Sequence[Candidate]) -> float:
        """The gap in scores that makes a weight e times smaller.

        A gap counts for less, the more the leading candidates change places from part to part.
        """
        logs = np.array([self._logs(one.errors) for one in ranked[:PARTS]])
        gaps = logs - logs.mean(axis=0)
        scatter = np.sqrt(np.mean((gaps - gaps.mean(axis=1, keepdims=True)) ** 2))
        return self.policy.temperature * float(scatter) + self._scale * _LEAST_TEMPERATURE


def _some_run_well(candidates: Sequence[Candidate]) -> bool:
    return not all(one.runs_poorly for one in candidates)


def weights_of(scores: Sequence[float] | Array, temperature: float) -> Array:
    """Each candidate's weight in an ensemble. They sum to 1."""
    weights = np.exp((np.min(scores) - np.array(scores)) / temperature)
    return np.asarray(weights / weights.sum())


def quantile(values: Sequence[float] | Array, weights: Array, part: float) -> float:
    """The lowest of the values that this part of the weight does not exceed."""
    order = np.argsort(values, kind="stable")
    return float(values[order[np.argmax(np.cumsum(weights[order]) >= part * weights.sum())]])


def mean_of(weights: Array, trim: float) -> TrimmedMean:
    """It trims enough that no one member, short of about half the weight, can take it along."""
    weights = weights / weights.sum()
    return TrimmedMean(weights, float(weights[weights < 0.49].max(initial=trim)) if trim else 0.0)


def apportioned(weights: Array, available: Sequence[int], members: int) -> Indices:
    """How many of an ensemble's members each candidate gives, by D'Hondt's rule."""
    counts = np.zeros(len(weights), dtype=np.int64)
    for _ in range(members):
        claims = np.where(counts < available, weights / (counts + 1), 0.0)
        counts[claims.argmax()] += claims.max() > NEGLIGIBLE * weights.max()
    return counts


def expected_error(errors: Array, parts: Indices) -> Array:
    """(..., outputs) for the next record: that in the worst quarter of the held-out samples.

    Their mean would flatter, since the same samples chose the candidates, and plants change.
    """
    return np.asarray(np.fmax.reduce(rms_by_part(errors, parts * 4 // PARTS), axis=-2))
