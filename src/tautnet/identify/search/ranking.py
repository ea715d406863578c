"""Candidates, and what their held-out errors say of them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from tautnet.arrays import Array
from tautnet.identify.search.design import Design
from tautnet.identify.search.layout import BLOCKS
from tautnet.identify.search.policy import Policy
from tautnet.identify.search.trial import Verdict
from tautnet.identify.search.validation import Validation
from tautnet.models.fit import Row
from tautnet.models.trained import combine

# A network that runs away on new inputs competes as if its error were this many times larger.
_RUNAWAY_PRICE = np.log(20.0)
# No gain smaller than this is worth a bolder model, or a larger ensemble.
_LEAST_GAIN = 0.01


@dataclass(frozen=True, eq=False)
class Candidate:
    """A design's networks after a trial.

    Attributes:
        history: The iterations that led here through its ancestors.
        root: The linear candidate that it grew from, or None for that one.
        lineage: Shared by the candidates that grew from one random start.
    """

    design: Design
    verdict: Verdict
    history: list[Row]
    root: "Candidate | None"
    lineage: int


@dataclass(frozen=True, eq=False)
class Ranking:
    """``shares`` are those of the free run and the two forecasts in a score. Lower is better."""

    policy: Policy
    shares: Array
    _scores: dict[Candidate, float] = field(default_factory=dict, init=False)

    def score(self, candidate: Candidate) -> float:
        """A mean of logarithms keeps one unlucky part from deciding."""
        if candidate not in self._scores:
            self._scores[candidate] = self._score(candidate.design, candidate.verdict)
        return self._scores[candidate]

    def _score(self, design: Design, verdict: Verdict) -> float:
        return float(
            self._error(verdict.validation)
            + self.policy.size_price
            * (2 if design.network.linear else 1)
            * np.log(design.parameters)
            + _RUNAWAY_PRICE * np.mean(~verdict.sound) ** 2
        )

    def _error(self, validation: Validation) -> float:
        return float(validation.scores(self.shares, self.policy.parts).mean())

    def best(self, candidates: Iterable[Candidate]) -> list[Candidate]:
        """The best of each lineage, best first. Relatives would mostly repeat its errors."""
        first: dict[int, Candidate] = {}
        for candidate in sorted(candidates, key=self.score):
            first.setdefault(candidate.lineage, candidate)
        return list(first.values())

    def beats(self, bolder: Validation, plainer: Validation, least: float = _LEAST_GAIN) -> bool:
        """Whether one model's held-out errors are smaller than another's by more than luck."""
        gains = plainer.scores(self.shares, BLOCKS) - bolder.scores(self.shares, BLOCKS)
        luck = self.policy.significance * gains.std() / np.sqrt(max(len(gains) - 1, 1))
        return bool(gains.mean() > max(luck, least))

    def team(self, candidates: Iterable[Candidate], most: int) -> list[Candidate]:
        """The best, with those nearly as good if averaging them pays.

        The leader's own score flatters it, so the team is compared with its members' mean.
        """
        leader, *others = self.best(candidates)
        near = self.score(leader) + self.policy.near
        close = [leader, *(one for one in others if self.score(one) < near)]
        # Models that were trained on other errors go wrong in other ways, so each way comes first.
        ways = {(one.design.corrected, one.design.lags > 0): one for one in reversed(close)}
        team = list(dict.fromkeys([*sorted(ways.values(), key=self.score), *close]))[:most]
        alone = np.mean([self._error(one.verdict.validation) for one in team])
        pooled = self._error(together(team))
        worthwhile = alone - pooled > 2 * _LEAST_GAIN and pooled < self.score(leader)
        return team if worthwhile else [leader]


def together(team: Sequence[Candidate]) -> Validation:
    """The errors of the team as an ensemble."""
    first = team[0].verdict.validation
    if len(team) == 1:
        return first
    errors = np.array([one.verdict.validation.errors for one in team])
    return Validation(np.where(np.isnan(errors).any(axis=0), np.nan, combine(errors)), first.blocks)
