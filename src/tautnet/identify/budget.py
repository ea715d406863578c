"""The one clock of a fit: its time limit, its interruption, and the work that it has spent."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from tautnet.optimize.status import Reason


@dataclass
class Budget:
    """Threads share one, so an interruption reaches them all. A worker elsewhere gets a copy.

    Attributes:
        deadline: A ``time.time()``, as other machines must read it too.
        spent: The estimated seconds of all trials so far. They do not depend on the clock.
        cut_short: Whether a deadline has ended any work.
    """

    deadline: float = math.inf
    spent: float = 0.0
    interrupted: bool = False
    cut_short: bool = False

    @classmethod
    def of(cls, time_limit: float | None) -> "Budget":
        """One that begins now."""
        return cls(time.time() + (time_limit or math.inf))

    @property
    def left(self) -> float:
        """The seconds until the deadline."""
        return self.deadline - time.time()

    def stop(self) -> Reason | None:
        """Why work must end now, if it must."""
        if self.interrupted:
            return Reason.INTERRUPTED
        if self.left > 0:
            return None
        self.cut_short = True
        return Reason.TIME_LIMIT

    @contextmanager
    def share(self, part: float) -> Iterator[None]:
        """Give the block only this part of the time that is left."""
        whole, self.deadline = self.deadline, time.time() + part * self.left
        try:
            yield
        finally:
            self.deadline = whole
