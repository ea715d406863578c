"""Which of a search's networks make up the model."""

import numpy as np

from tautnet.arrays import Array
from tautnet.identify.candidates import Candidate, Entry, log_error, unrelated
from tautnet.models.trained import combine

# Networks join an ensemble if their error is within this factor of their fold's best.
_NEAR = np.log(1.6)
# With one fold the held-out error is trusted, and more networks must lower it by this much.
_ENSEMBLE_GAIN = 0.02


def choose(candidates: list[Candidate], most: int) -> tuple[list[Entry], Array]:
    """Up to ``most`` networks, the best first, and their held-out errors as an ensemble."""
    best, folds = candidates[0], len(candidates[0].entries)
    if most == 1:
        return [min(best.entries, key=_overall)], best.held_out
    teams = [_near_best(candidates, fold) for fold in range(folds)]
    size = -(-most // folds)
    if folds == 1:
        sizes = range(1, min(size, len(teams[0])) + 1)
        size = min(
            sizes, key=lambda k: log_error(_errors(teams[0][:k])) + _ENSEMBLE_GAIN * np.log(k)
        )
    # Each fold's best comes before any fold's second best.
    chosen = [team[rank] for rank in range(size) for team in teams if rank < len(team)]
    return chosen[:most], np.vstack([_errors(team[:size]) for team in teams])


def _overall(entry: Entry) -> tuple[bool, float]:
    """An error over held-out and training samples alike, which compares across folds."""
    trained = entry.trained
    squares = np.exp(2 * log_error(trained.held_out)) + 3 * np.mean(trained.draft.member.noise**2)
    return not entry.result.bounded, float(squares)


def _near_best(candidates: list[Candidate], fold: int) -> list[Entry]:
    by_fold = sorted(candidates, key=lambda candidate: candidate.entries[fold].score)
    ranked = [candidate.entries[fold] for candidate in unrelated(by_fold)]
    return [entry for entry in ranked if entry.score <= ranked[0].score + _NEAR]


def _errors(entries: list[Entry]) -> Array:
    return combine(np.array([entry.trained.held_out for entry in entries]))
