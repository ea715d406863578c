"""A candidate: one design trained in every fold, and what its held-out errors say of it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tautnet.arrays import Array
from tautnet.identify.dataset import Dataset
from tautnet.identify.designs import Design
from tautnet.identify.training import EXACT, Trained
from tautnet.identify.trials import Result
from tautnet.models.fit import Row
from tautnet.models.scores import rms
from tautnet.models.trained import TrainedNetwork

# Scores are logarithms of errors. Twice the weights must buy this much: about 1% of the error.
_SIZE_PRICE = 0.015
# A dead time adds states that the user did not ask for, so it must buy this much.
_DELAY_PRICE = 0.02
# A network that runs away on new inputs competes as if its error were this many times larger.
_RUNAWAY_PRICE = np.log(20.0)
# One model beats another if its gain over the blocks is this many standard errors, and this large.
_SIGNIFICANT = 2.0
_LEAST_GAIN = 0.01


def log_error(errors: Array) -> float:
    """The mean over outputs of the log RMS error, so that each output counts alike."""
    each = rms(errors)
    each = each[~np.isnan(each)]
    return float(np.log(np.maximum(each, EXACT)).mean()) if len(each) else 0.0


@dataclass(frozen=True, eq=False)
class Entry:
    """One fold's network, with the iterations that led to it through its ancestors."""

    design: Design
    result: Result
    history: list[Row]

    @property
    def trained(self) -> Trained:
        return self.result.trained

    @property
    def member(self) -> TrainedNetwork:
        return self.trained.draft.member

    @cached_property
    def score(self) -> float:
        """Lower is better. It compares with the scores of the same fold only."""
        prices = (
            _SIZE_PRICE * np.log(self.member.network.size)
            + _DELAY_PRICE * any(self.design.delays)
            + _RUNAWAY_PRICE * (not self.result.bounded)
        )
        return float(log_error(self.trained.held_out) + prices)


@dataclass(frozen=True, eq=False)
class Candidate:
    """A design's networks, one for each fold.

    A family shares a random start, which grew from a linear model of the given order.
    """

    entries: tuple[Entry, ...]
    family: int
    order: int

    @property
    def design(self) -> Design:
        return self.entries[0].design

    @property
    def score(self) -> float:
        """Lower is better. A mean of logarithms keeps one unlucky fold from deciding."""
        return float(np.mean([entry.score for entry in self.entries]))

    @property
    def held_out(self) -> Array:
        """The errors of all folds, one after another."""
        return np.vstack([entry.trained.held_out for entry in self.entries])


def unrelated(ranked: list[Candidate]) -> list[Candidate]:
    """The first candidate of each family. Its relatives would mostly repeat its errors."""
    first: dict[int, Candidate] = {}
    for candidate in ranked:
        first.setdefault(candidate.family, candidate)
    return list(first.values())


def beats(data: Dataset, challenger: Array, holder: Array) -> bool:
    """Whether one model's held-out errors are smaller than another's by more than luck."""
    blocks = data.held_blocks
    rows = [blocks == block for block in np.unique(blocks)]
    with np.errstate(invalid="ignore"):
        gains = np.array([log_error(holder[own]) - log_error(challenger[own]) for own in rows])
        luck = _SIGNIFICANT * gains.std() / np.sqrt(max(len(gains) - 1, 1))
        return bool(gains.mean() > max(luck, _LEAST_GAIN))


def continued(earlier: list[Row], later: list[Row]) -> list[Row]:
    """A history that goes on from another, counting iterations and seconds on."""
    last = earlier[-1] if earlier else {"iteration": 0, "seconds": 0.0}
    counted = ("iteration", "seconds")
    return earlier + [row | {name: row[name] + last[name] for name in counted} for row in later]
