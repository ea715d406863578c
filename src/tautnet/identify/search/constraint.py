"""What a search asks of the user's knowledge. This base class knows nothing."""

import numpy as np
from numpy.typing import NDArray

from tautnet.identify.search.design import Design, Draft
from tautnet.identify.search.layout import Layout
from tautnet.trajectory.lockstep.objective import Prior


class Constraint:
    """It must pickle, since trials carry it to workers and checkpoints are named by it.

    Attributes:
        integrators: How many pure integrators every design has. None leaves it to the evidence,
            and allows unstable models on evidence too.
        budget_share: The part of the usual search that is made, where each trial is dearer.
    """

    integrators: int | None = None
    budget_share: float = 1.0

    def prior(self, layout: Layout, design: Design, draft: Draft, prior: Prior) -> Prior:
        """The prior of a training that begins at the draft, with any penalty."""
        return prior

    def enforced(self, layout: Layout, design: Design, draft: Draft) -> Draft:
        """A trained draft, moved on until it keeps to the knowledge."""
        return draft

    def holds(self, layout: Layout, design: Design, draft: Draft) -> NDArray[np.bool_]:
        """(lanes,) which trained networks may join a model."""
        return np.ones(draft.weights.shape[-1], dtype=bool)
