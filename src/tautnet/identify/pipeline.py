"""The stages of every fit: prepare, propose, train, validate, weigh and refit.

A job prepares its records when it is made. Jobs differ mainly in what they propose: ``black_box``
linear models and networks grown from them, ``update`` an old model's members under priors of
several strengths, and ``physical`` a user's equations from scattered guesses.
"""

import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Protocol

from tautnet.identify.budget import Budget
from tautnet.identify.options import FitOptions
from tautnet.identify.policy import SEARCH_SHARE, Policy
from tautnet.identify.result import RecordFit
from tautnet.identify.workers import Workers
from tautnet.optimize.status import Reason, Status


@dataclass(frozen=True)
class Setting:
    """What every job is given."""

    options: FitOptions
    policy: Policy
    workers: Workers
    progress: Callable[[str], None] | None

    def say(self, text: str) -> None:
        """Tell the user of work that begins. After Ctrl-C, none does."""
        if self.progress and not self.budget.interrupted:
            self.progress(text)

    @property
    def budget(self) -> Budget:
        return self.workers.budget

    @property
    def max_iter(self) -> int:
        """The most iterations in a round."""
        return self.options.max_iter or sys.maxsize


class Job(Protocol):
    """One kind of fit."""

    @property
    def has_candidates(self) -> bool:
        """Whether the search has come far enough for ``finish``."""

    def search(self) -> None:
        """Propose, train and validate candidates, until that no longer pays or must stop."""

    def finish(self) -> RecordFit:
        """Weigh the candidates, and refit the chosen ones on all the data."""


def run(job: Job, budget: Budget) -> RecordFit:
    """The job's result. After Ctrl-C or at the time limit, that is the best so far."""
    try:
        with budget.share(SEARCH_SHARE):
            job.search()
        stage = (
            f"the search, which may take {SEARCH_SHARE:.0%} of it"
            if budget.cut_short
            else "training"
        )
        result = job.finish()
    except KeyboardInterrupt:
        if budget.interrupted or not job.has_candidates:
            raise
        budget.interrupted = True
        result = job.finish()
    if budget.interrupted:
        status = Status(Reason.INTERRUPTED, "Interrupted; this is the best model so far.")
    elif budget.cut_short:
        status = Status(
            Reason.TIME_LIMIT, f"The time limit cut short {stage}. More may fit better."
        )
    else:
        return result
    return replace(result, status=status)
