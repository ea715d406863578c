"""The designs that a search may try: where it begins, and where it goes from a good one."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from tautnet.identify.dataset import Dataset
from tautnet.identify.search.design import Design
from tautnet.identify.search.policy import Policy
from tautnet.networks.family import Family
from tautnet.networks.network import Structure
from tautnet.networks.state_space import StateSpaceNetwork

_ORDERS = (1, 2, 3, 4, 6, 8, 12, 16, 22, 28, 36, 48)
_LAGS = (1, 2, 3, 4, 6, 8, 10)
_MOST_ARX_STATES = 32
# Up to this order, an ARX model is as good a parent as one whose every weight was trained.
_MOST_GROWN_ARX = 4
# From this order on, a dense state matrix would hold most of the weights.
_MODAL = 12
_DECAYS = (1e-2, 1e3)
# An iteration costs the square of the weights, so past this many a search learns too little.
_MOST_WEIGHTS = 1500


@dataclass(frozen=True)
class Space:
    """What the user and the record have fixed. What is None is free.

    Attributes:
        corrected: Whether networks are trained on one-step errors.
        lagging: The inputs that a controller sets from the outputs. Any feedthrough of theirs
            would be the controller's inverse.
    """

    data: Dataset
    family: Family
    policy: Policy
    decay: float | None
    delays: tuple[int, ...] | None
    corrected: bool | None
    integrators: int | None
    lagging: tuple[int, ...]

    def ladders(self, delays: tuple[int, ...]) -> Iterator[list[Design]]:
        """Each kind of linear model, at rising orders."""
        data, fixed, integrators = self.data, self.family.order, self.integrators or 0
        decay = self.policy.decay if self.decay is None else self.decay

        def design(states: int, corrected: bool, lags: int = 0) -> Design:
            modal = states >= _MODAL and not (lags or fixed or integrators)
            network = StateSpaceNetwork(states, data.inputs, data.outputs)
            structure = Structure(integrators, modal, lagging=self.lagging)
            return Design(network, delays, decay, corrected, structure, lags)

        # Each state should have some samples to its name.
        most = max(data.samples // 8, 2, integrators + 2)
        orders = [fixed] if fixed else [n for n in _ORDERS if integrators <= n <= most]
        for corrected in (False, True) if self.corrected is None else (self.corrected,):
            yield [design(states, corrected) for states in orders]
        measured = np.mean([np.mean(~np.isnan(run.y)) for run in data.runs]) > 0.8
        if (
            data.timing.scheme == "euler"
            and measured
            and self.corrected is not False
            and not integrators
        ):
            most = min(
                data.samples // (3 * (data.inputs + data.outputs)), _MOST_ARX_STATES // data.outputs
            )
            lags = [k for k in _LAGS if k <= most and fixed in (None, k * data.outputs)]
            yield [design(k * data.outputs, True, k) for k in lags]

    def bolder(self, design: Design) -> Iterator[Design]:
        """A linear design with an integrator, and without any limit on its poles."""
        if can_grow(design) and not design.structure.modal and self.data.inputs:
            yield replace(design, lags=0, structure=design.structure._replace(integrators=1))
        if design.corrected:
            yield replace(design, unstable=True)

    def first(self, linear: Design) -> list[Design]:
        """The smallest nonlinear designs that grow from a linear model."""
        designs = [
            replace(linear, network=one, lags=0) for one in self.family.first(linear.network)
        ]
        designs = list(dict.fromkeys(designs))
        if designs and self.data.inputs and not self.family.sized:
            # Inputs often act linearly, as a force does.
            designs.append(replace(designs[0], structure=linear.structure._replace(affine=True)))
        return designs

    def around(self, design: Design) -> Iterator[Design]:
        """The neighbours of a design that the data can support, the likeliest gains first."""
        most = min(_MOST_WEIGHTS, self.data.samples * self.data.outputs // 2)
        most = max(most, len(design.trained))
        return (other for other in self._moves(design) if len(other.trained) <= most)

    def _moves(self, design: Design) -> Iterator[Design]:
        sizes = [replace(design, network=one) for one in self.family.neighbours(design.network)]
        yield from sizes[:1]
        if self.decay is None and design.decay < _DECAYS[1]:
            yield replace(design, decay=design.decay * self.policy.decay_factor)
        if design.structure.affine:
            yield replace(design, structure=design.structure._replace(affine=False))
        yield from sizes[1:3]
        if self.corrected is None and not design.unstable:
            yield replace(design, corrected=not design.corrected)
        if self.decay is None and design.decay > _DECAYS[0]:
            yield replace(design, decay=design.decay / self.policy.decay_factor)
        yield from sizes[3:]
        if self.delays is None:
            yield from shifted(design)


def can_grow(design: Design) -> bool:
    """Whether a linear design may be the parent of others."""
    return not design.lags or design.network.states <= _MOST_GROWN_ARX


def shifted(design: Design) -> Iterator[Design]:
    """The design with one input's dead time a sample shorter or longer, if it has any."""
    for k, delay in enumerate(design.delays):
        for other in (delay - 1, delay + 1) if delay else ():
            yield replace(design, delays=(*design.delays[:k], other, *design.delays[k + 1 :]))
