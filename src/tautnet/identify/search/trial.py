"""A trial: one design trained in every lane, and judged."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tautnet.identify.search.design import Design, Draft
from tautnet.identify.search.history import continued
from tautnet.identify.search.layout import Layout
from tautnet.identify.search.starts import linear_start, stabilized
from tautnet.identify.search.training import Effort, Trained, iteration_cost, train
from tautnet.identify.search.validation import Validation, stays_bounded, validate
from tautnet.models.fit import Row

# Iterations in which the other weights make up for poles that were moved.
_AFTER_STABILIZING = 3


class Verdict(NamedTuple):
    """What came of a trial.

    Attributes:
        sound: (lanes,) which networks stay bounded and keep to the user's knowledge.
        stabilized: Whether a linear model had modes that did not decay, until they were made to.
    """

    trained: Trained
    validation: Validation
    sound: NDArray[np.bool_]
    stabilized: bool


@dataclass(frozen=True)
class Trial:
    """All that decides a verdict, which is so the same wherever and whenever it is reached.

    A linear design needs no draft.
    """

    layout: Layout
    design: Design
    draft: Draft | None
    effort: Effort
    horizon: int

    @property
    def cost(self) -> float:
        """The estimated seconds that it takes at most."""
        return iteration_cost(self.layout, self.design) * self.effort.iterations

    def run(self, watch: Callable[[Row], bool] | None = None) -> Verdict:
        layout, design = self.layout, self.design
        with np.errstate(all="ignore"):
            trained, moved = train_soundly(layout, design, self.draft, self.effort, watch)
            validation = validate(layout, design, trained.draft, self.horizon)
            return Verdict(
                trained, validation, soundness(layout, design, trained, self.effort), moved
            )


def train_soundly(
    layout: Layout,
    design: Design,
    draft: Draft | None,
    effort: Effort,
    watch: Callable[[Row], bool] | None,
) -> tuple[Trained, bool]:
    """Train, and make a linear model decay if its design says so. Returns whether it had to."""
    network = design.network
    if network.linear and effort.solver == "simultaneous":
        effort = replace(effort, solver="auto")
    if design.lags:
        draft, effort = None, replace(effort, iterations=0)
    trained = train(layout, design, draft or linear_start(layout, design), effort, watch=watch)
    draft = stabilized(layout, design, trained.draft) if network.linear and design.settles else None
    if draft is None:
        return trained, False
    rows, columns = np.divmod(design.trained, network.states + network.inputs + 1)
    others = design.trained[(rows >= network.states) | (columns >= network.states)]
    brief = replace(effort, iterations=min(effort.iterations, _AFTER_STABILIZING))
    again = train(layout, design, draft, brief, trained=others, watch=watch)
    history = continued(trained.history, again.history)
    return again._replace(reason=trained.reason, history=history), True


def soundness(
    layout: Layout, design: Design, trained: Trained, effort: Effort
) -> NDArray[np.bool_]:
    """(lanes,) which networks may join a model."""
    sound = np.isfinite(trained.noise).all(axis=0)
    if not (design.network.linear or design.unstable):
        sound &= stays_bounded(layout, design, trained.draft)
    return np.asarray(sound & effort.constraint.holds(layout, design, trained.draft))
