"""The last stage: the chosen networks go on training on all the data, and become a model."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from tautnet.arrays import Array
from tautnet.errors import TrainingError
from tautnet.identify.candidates import Entry, continued
from tautnet.identify.dataset import Dataset
from tautnet.identify.designs import Draft
from tautnet.identify.stability import stays_bounded
from tautnet.identify.training import Effort, iteration_cost, train
from tautnet.identify.trials import Result
from tautnet.models.fit import Row
from tautnet.models.trained import TrainedNetwork
from tautnet.optimize.status import Reason
from tautnet.trajectory.accuracy import departure
from tautnet.trajectory.schemes import SCHEMES

# Enough iterations to take in the held-out parts. More, with nothing held out, would overfit.
_SHORT_ITERATIONS = 30
# If there is this many times the screening set to learn from, what the budget allows in a range.
_MUCH_MORE = 2.0
_LONG_ITERATIONS = (10, 100)
# Samples from which a network's start on a new run is first guessed.
_WARMUP = 50
# A model is continuous if, over this many steps, an error-controlled solver departs from its
# scheme by less than a part of its own error, or of the outputs' spread.
_CHECKED_STEPS = 300
_OF_ERROR, _OF_SPREAD = 0.5, 1e-3
_MOST_SUBSTEPS = 4
_BASELINE_SHARE = 0.1


@dataclass
class Finisher:
    """Trains networks from the screening set on ``data``.

    Attributes:
        effort: With the most iterations that the caller allows.
        budget: Estimated seconds for all of an ensemble's networks on a long record.
        interrupted: Once set, networks are carried over without more training.
    """

    data: Dataset
    screening: Dataset
    effort: Effort
    budget: float
    say: Callable[[str], None]
    interrupted: bool = False

    def finish(self, entries: list[Entry]) -> list[Entry]:
        """The networks that survive, leaving out any that run away while others do not."""
        done = [self._refit(entry, len(entries), k) for k, entry in enumerate(entries)]
        usable = [entry for entry in done if entry.trained.status.usable]
        if not usable:
            raise TrainingError(
                "no usable model: the free run diverged on the training record. "
                "Try fewer units, more restarts or another seed"
            )
        return [entry for entry in usable if entry.result.bounded] or usable

    def finish_baseline(self, linear: list[Entry]) -> list[Entry]:
        """The linear model as a yardstick: without the L1 penalty, and in little of the time."""
        deadline = time.time() + _BASELINE_SHARE * (self.effort.deadline - time.time())
        effort = replace(self.effort, l1=0.0, deadline=deadline)
        apart = replace(self, effort=effort, budget=0.0)
        done = apart.finish(linear)
        self.interrupted = apart.interrupted
        return done

    def make_continuous(self, entries: list[Entry]) -> tuple[list[Entry], bool]:
        """Halve the scheme's step and retrain until an error-controlled solver agrees."""
        if self.data.timing.scheme == "euler" or any(any(e.design.delays) for e in entries):
            return entries, False  # discrete time by design
        while not all(self._agrees(entry.member) for entry in entries):
            timing = self.data.timing
            if timing.substeps >= _MOST_SUBSTEPS:
                return entries, False
            self.screening = self.data
            self.data = replace(self.data, timing=replace(timing, substeps=2 * timing.substeps))
            entries = self.finish(entries)
        return entries, True

    def _agrees(self, member: TrainedNetwork) -> bool:
        timing, run = self.data.timing, max(self.data.runs, key=len)[:_CHECKED_STEPS]
        segment, _ = timing.segment(run.t, run.u, run.y, member.time_scale)
        scheme, start = SCHEMES[timing.scheme], member.initial_state
        gap = departure(
            member.network, member.weights, scheme, segment, start, timing.interpolation
        )
        return bool(np.all(gap < np.maximum(_OF_ERROR * member.noise, _OF_SPREAD)))

    def _refit(self, entry: Entry, count: int, position: int) -> Entry:
        draft = self._carried_over(entry.trained.draft)
        affordable = self.budget / count / iteration_cost(self.data, draft.member.network)
        iterations = int(np.clip(affordable, *_LONG_ITERATIONS))
        if (
            self.data.samples * self.data.timing.step
            < _MUCH_MORE * self.screening.samples * self.screening.timing.step
        ):
            iterations = _SHORT_ITERATIONS
        left = self.effort.deadline - time.time()
        effort = replace(
            self.effort,
            iterations=0 if self.interrupted else min(iterations, self.effort.iterations),
            deadline=time.time() + left / (count - position),
            simultaneous=self.effort.simultaneous and not entry.design.linear,
        )

        def watch(row: Row) -> None:
            self.say(
                f"Training network {position + 1} of {count} on all data: iteration "
                f"{row['iteration']}, error {math.sqrt(row['objective']):.3%}"
            )

        design = replace(entry.design, loose=False)
        trained = train(self.data, None, design, draft, effort, watch)
        self.interrupted |= trained.status.reason is Reason.INTERRUPTED
        result = Result(trained, stays_bounded(trained.draft.member, self.data))
        return Entry(design, result, continued(entry.history, trained.history))

    def _carried_over(self, draft: Draft) -> Draft:
        """A draft of the screening set, at the full sampling rate and with every run's start."""
        stride = round(self.screening.timing.step / self.data.timing.step)
        member = replace(draft.member, delays=draft.member.delays * stride)
        # Windows that open where a run does have found its start already.
        found = {
            (run.origin, run.t[0]): x
            for run, x in zip(self.screening.runs, draft.starts, strict=True)
        }
        starts: list[Array] = []
        for run in self.data.runs:
            start, head = found.get((run.origin, run.t[0])), run[: _WARMUP * stride]
            if start is None:
                start = member.run(self.data.timing, head.t, head.u, head.y)[0][0]
            starts.append(start)
        return Draft(member, np.array(starts))
